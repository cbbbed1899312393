//! Collects the old tests that a change did not keep, and words them for people.

use std::collections::BTreeMap;

use super::MAX_NAMES_SHOWN;
use super::results::Results;
use super::source::TestDefinition;
use crate::project::is_within;
use crate::run::{Alteration, Altered};

/// What happened to each test, by its name. The first alteration that is noted for a test is the one reported.
#[derive(Default)]
pub struct Alterations(BTreeMap<String, Alteration>);

impl Alterations {
    pub fn note(&mut self, test: &str, how: Alteration) {
        self.0.entry(test.to_owned()).or_insert(how);
    }

    /// Notes those of `tests` that are in `folder`. Each is named as the runner named it on the base, if it did.
    pub fn note_each(
        &mut self,
        tests: &[TestDefinition],
        folder: &str,
        base: &Results,
        how: Alteration,
    ) {
        let by_function = base.by_function();
        for test in tests.iter().filter(|test| is_within(&test.path, folder)) {
            let cases = test.cases(&test.name, &by_function);
            if cases.is_empty() {
                self.note(&test.label(), how);
            }
            for name in cases {
                self.note(name, how);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Groups the cases of a test with parameters, so that they are shown, and asked about, as one.
    pub fn into_grouped(self) -> Vec<Altered> {
        let mut groups: Vec<Altered> = Vec::new();
        for (test, how) in self.0 {
            let function = without_parameters(&test);
            match groups.last_mut() {
                Some(last)
                    if last.how == how
                        && test.ends_with(']')
                        && without_parameters(&last.test) == function =>
                {
                    last.test = format!("{function}[…]");
                    last.cases += 1;
                }
                _ => groups.push(Altered {
                    test,
                    how,
                    cases: 1,
                    ruling: None,
                }),
            }
        }
        groups
    }
}

fn without_parameters(name: &str) -> &str {
    name.split('[').next().unwrap_or(name)
}

/// Says what happened to each of the first few tests, and counts the rest.
pub fn describe_altered<'a>(altered: impl Iterator<Item = &'a Altered>) -> String {
    let sentence = |Altered {
                        test, how, ruling, ..
                    }: &Altered| match ruling {
        Some(ruling) if !ruling.reason.is_empty() => format!("{test} {how} ({})", ruling.reason),
        _ => format!("{test} {how}"),
    };
    let mut sentences: Vec<String> = altered.map(sentence).collect();
    if sentences.len() > MAX_NAMES_SHOWN {
        let more = sentences.len() - MAX_NAMES_SHOWN;
        sentences.truncate(MAX_NAMES_SHOWN);
        sentences.push(format!("and {more} more"));
    }
    sentences.join("; ")
}
