//! Matches the tests whose names have gone with those that run in their place, after a move or a rename.

use std::collections::BTreeMap;

use super::results::{Results, Test};
use super::source::tokens;
use super::survey::Survey;

#[derive(Default)]
pub struct Heirs {
    /// The new name of each, by its old one.
    by_old_name: BTreeMap<String, String>,
    by_new_name: BTreeMap<String, Test>,
}

fn parameters(name: &str) -> &str {
    let start = name.find('[').filter(|_| name.ends_with(']'));
    start.map_or("", |start| &name[start..])
}

impl Heirs {
    pub fn of(
        old: impl IntoIterator<Item = Test>,
        base: &Results,
        now: &Results,
        survey: &Survey,
    ) -> Self {
        // The names that are new, by function.
        let mut newcomers: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for test in now.ran().filter(|it| base.status(&it.name).is_none()) {
            newcomers.entry(test.function).or_default().push(test.name);
        }
        let mut heirs = Self::default();
        for test in old.into_iter().filter(|it| now.status(&it.name).is_none()) {
            if let Some(heir) = take_heir(&test, &mut newcomers, survey) {
                heirs.by_old_name.insert(test.name.clone(), heir.clone());
                heirs.by_new_name.insert(heir, test);
            }
        }
        heirs
    }

    /// What the test that was called `name` is called now.
    pub fn new_name<'a>(&'a self, name: &'a str) -> &'a str {
        self.by_old_name.get(name).map_or(name, String::as_str)
    }

    /// `test` as the base knows it.
    pub fn old_self<'a>(&'a self, test: &'a Test) -> &'a Test {
        self.by_new_name.get(&test.name).unwrap_or(test)
    }
}

fn take_heir(
    old: &Test,
    newcomers: &mut BTreeMap<String, Vec<String>>,
    survey: &Survey,
) -> Option<String> {
    let renames = &survey.renames;
    let mut functions = vec![old.function.clone()];
    functions.extend(
        survey
            .renamed
            .get(&old.function)
            .into_iter()
            .flatten()
            .cloned(),
    );
    // A doctest, or a title, can hold the name of something that the code has renamed.
    let words = tokens(&old.function);
    if renames.touches(&words) {
        let following = newcomers
            .keys()
            .filter(|it| renames.is_same(&words, &tokens(it)));
        functions.extend(following.cloned());
    }
    // Parameters can come from the code, or from chance. Where the change has edited them, others are other cases.
    let is_edited =
        !survey.support.is_empty() || survey.changed.iter().any(|it| it.name == old.function);
    functions.iter().find_map(|function| {
        let names = newcomers.get_mut(function)?;
        let same = names
            .iter()
            .position(|it| parameters(it) == parameters(&old.name));
        let any = (!is_edited && !names.is_empty()).then_some(0);
        same.or(any).map(|index| names.remove(index))
    })
}
