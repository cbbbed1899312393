//! What was checked of a run's best attempt, and what was not. Code writes all of it, from the grades.
//!
//! Its fields are public, in a run's JSON. Their texts are Markdown, in which no one else's words can be markup.

use regex::regex;
use serde::Serialize;

use super::{Altered, Decider, Grade, Names, Outcome, Proof, Run};
use crate::config::Criterion;
use crate::text::{count, excerpt, join};

const NAMES_SHOWN: usize = 8;
const ALTERED_SHOWN: usize = 15;
const LONGEST_NAME: usize = 200;
const LONGEST_REASON: usize = 600;
const NO_TEST: &str = "No test ran.";
const NO_TEST_SEEN: &str = "No test ran, as far as the commands show.";

#[derive(Debug, PartialEq, Serialize)]
pub struct Report {
    /// The commit that was checked. `None` if the change was not pushed.
    pub commit: Option<String>,
    /// The commit that it was compared with.
    pub base: Option<String>,
    pub by_code: Vec<Row>,
    /// Those of judges and of people.
    pub opinions: Vec<Row>,
    pub not_checked: Vec<String>,
    #[serde(skip)]
    altered: Vec<String>,
    /// A sentence on the strongest proof that any test gives.
    #[serde(skip)]
    strength: &'static str,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Row {
    pub id: String,
    pub outcome: Outcome,
    pub result: String,
    pub details: Vec<Detail>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct Detail {
    pub label: &'static str,
    pub text: String,
}

impl Report {
    /// `None` if the run has made no attempt.
    pub fn of(run: &Run) -> Option<Self> {
        let attempt = run.best()?;
        let pin = run.pin.as_ref();
        let branch_point = pin.and_then(|it| it.remote.as_ref()?.branch_point.clone());
        let mut report = Self {
            commit: run.pushed.as_ref().map(|push| push.commit.clone()),
            base: branch_point.or(pin.map(|it| it.commit.clone())),
            by_code: Vec::new(),
            opinions: Vec::new(),
            not_checked: Vec::new(),
            altered: Vec::new(),
            strength: strength(&attempt.grades),
        };
        if !attempt.diff.is_empty() && [NO_TEST, NO_TEST_SEEN].contains(&report.strength) {
            report.not_checked.push(report.strength.to_owned());
        }
        attempt.grades.iter().for_each(|grade| report.add(grade));
        if attempt.error.is_none() && !attempt.grades.is_empty() {
            let gap = "The other criteria, since grading did not finish.";
            report.not_checked.push(gap.to_owned());
        }
        Some(report)
    }

    fn add(&mut self, grade: &Grade) {
        let (id, reason) = (code(&grade.id), plain(&grade.reason));
        let gaps = grade.proof.iter().flat_map(|proof| &proof.not_checked);
        self.not_checked
            .extend(gaps.map(|gap| format!("{id}: {}.", plain(gap))));
        let altered = grade.proof.iter().flat_map(|proof| &proof.altered);
        self.altered.extend(altered.map(altered_in_markdown));
        match (grade.outcome, grade.by) {
            (Outcome::Skipped, _) if grade.id == Criterion::REVIEW => self
                .not_checked
                .push(format!("{id} was not done: {reason}.")),
            (Outcome::Skipped, _) => self
                .not_checked
                .push(format!("{id} was skipped: {reason}.")),
            (Outcome::NotReached, _) => self.not_checked.push(format!("{id} was {reason}.")),
            (_, Some(Decider::Code | Decider::Ci)) => self.by_code.push(Row::by_code(grade)),
            (_, Some(Decider::Judge | Decider::Person) | None) => {
                self.opinions.push(Row::opinion(grade))
            }
        }
    }

    /// What a reply says even where it only links to the rest.
    pub fn warnings(&self) -> Option<String> {
        let altered = (!self.altered.is_empty()).then(|| {
            format!(
                "**Old tests were not kept:** {}.",
                first_of(&self.altered, ALTERED_SHOWN)
            )
        });
        let no_test = self
            .not_checked
            .iter()
            .find(|gap| *gap == self.strength)
            .cloned();
        Some(join(altered.into_iter().chain(no_test), "\n\n")).filter(|it| !it.is_empty())
    }

    /// In one line, for a commit's status.
    pub fn summary(&self) -> String {
        let rows = || self.by_code.iter().chain(&self.opinions);
        let failed = rows().filter(|row| row.outcome != Outcome::Passed);
        let failed = join(failed.map(|row| row.id.as_str()), ", ");
        if !failed.is_empty() {
            return format!("Not met: {failed}.");
        }
        let proof = self.strength;
        let (by_code, opinions) = (count(self.by_code.len(), "check"), self.opinions.len());
        let altered = (!self.altered.is_empty())
            .then(|| format!(" {} not kept.", count(self.altered.len(), "old test")));
        format!(
            "{proof} Passed {by_code} by code, and {opinions} by opinion.{}",
            altered.unwrap_or_default()
        )
    }

    pub fn markdown(&self) -> String {
        let short = |commit: &String| code(&format!("{commit:.12}"));
        let place = match (
            self.commit.as_ref().map(short),
            self.base.as_ref().map(short),
        ) {
            (Some(commit), Some(base)) => format!("On {commit}, against {base}"),
            (None, Some(base)) => format!("On {base}, with the change"),
            (_, None) => "Result".to_owned(),
        };
        let gaps = self.not_checked.iter().map(|gap| format!("\n- {gap}"));
        let gaps =
            (!self.not_checked.is_empty()).then(|| format!("**Not checked**\n{}", join(gaps, "")));
        let tables = [
            table("Checked by code", &place, &self.by_code),
            table("Opinion, and no proof", "Whose", &self.opinions),
        ];
        join(tables.into_iter().flatten().chain(gaps), "\n\n")
    }
}

fn strength(grades: &[Grade]) -> &'static str {
    let proofs = grades.iter().flat_map(|grade| &grade.proof);
    let proofs: Vec<&Proof> = proofs.filter(|it| it.runs_tests).collect();
    let any = |is_so: &dyn Fn(&Proof) -> bool| proofs.iter().any(|it| is_so(it));
    // A command that names no test may be anything, such as a `grep`.
    let seems_to_test = |proof: &Proof| match proof.passed {
        Some(passed) => passed + proof.failed > 0,
        None => regex!("(?i)test|spec|check|verify|tox|jest|mocha").is_match(&proof.command),
    };
    let has_ci = grades
        .iter()
        .any(|it| it.by == Some(Decider::Ci) && it.outcome == Outcome::Passed);
    if any(&|it| it.proven.count > 0 || (it.fixed.count > 0 && seems_to_test(it))) {
        "A test proves it."
    } else if any(&|it| it.weakly_proven.count > 0) {
        "A test proves it, weakly."
    } else if has_ci || any(&seems_to_test) {
        "No test proves it."
    } else if any(&|it| it.passed.is_none()) {
        NO_TEST_SEEN
    } else {
        NO_TEST
    }
}

impl Row {
    fn opinion(grade: &Grade) -> Self {
        let result = match (grade.by, grade.outcome) {
            // Its reasons for a pass can quote the request, which not every reader may see.
            (Some(Decider::Judge), Outcome::Passed) => "A judge's".to_owned(),
            (Some(Decider::Judge), _) => format!("A judge's: {}", plain(&grade.reason)),
            _ => plain(&grade.reason),
        };
        Self {
            id: grade.id.clone(),
            outcome: grade.outcome,
            result,
            details: Vec::new(),
        }
    }

    pub fn by_code(grade: &Grade) -> Self {
        let mut result = match grade.proof.as_slice() {
            [] if grade.reason.is_empty() => "Nothing is wrong".to_owned(),
            [] => plain(&grade.reason),
            proofs => join(proofs.iter().map(describe_run), "; "),
        };
        if grade.outcome == Outcome::Unverified {
            result = format!("Unverified. {result}");
        }
        let lacks_proof =
            grade.outcome == Outcome::Passed && !grade.proof.iter().any(Proof::is_proven);
        let lack = grade
            .proof
            .iter()
            .find_map(Proof::lack)
            .filter(|_| lacks_proof);
        let details = lack
            .into_iter()
            .chain(grade.proof.iter().flat_map(Proof::details))
            .collect();
        Self {
            id: grade.id.clone(),
            outcome: grade.outcome,
            result,
            details,
        }
    }
}

fn describe_run(proof: &Proof) -> String {
    let others = [(proof.failed, "failed"), (proof.skipped, "skipped")].into_iter();
    let others = others.filter(|(number, _)| *number > 0);
    let others = join(
        others.map(|(number, word)| format!(", {number} {word}")),
        "",
    );
    let result = match (&proof.problem, proof.passed) {
        (Some(problem), _) => plain(problem),
        (None, Some(passed)) => format!("{passed} passed{others}"),
        (None, None) if proof.still_failing.count > 0 => {
            "nothing new fails, but the base was already red".to_owned()
        }
        (None, None) if proof.runs_tests => "it succeeds, and gives no results by test".to_owned(),
        (None, None) => "it succeeds".to_owned(),
    };
    format!("{}: {result}", plain(&proof.command))
}

impl Proof {
    /// What is said of tests that pass, and prove nothing.
    pub fn lack(&self) -> Option<Detail> {
        (self.runs_tests && !self.is_proven()).then(|| Detail {
            label: "not proven",
            text: "No test fails without the change and passes with it".to_owned(),
        })
    }

    pub fn details(&self) -> Vec<Detail> {
        let lists = [
            ("proven", "Fails without the change: ", &self.proven),
            (
                "weakly proven",
                "Does not load or compile without the change: ",
                &self.weakly_proven,
            ),
            ("fixed", "", &self.fixed),
            ("added", "", &self.added),
            ("changed", "", &self.changed),
            ("flaky", "", &self.flaky),
            ("red on the base too", "", &self.still_failing),
        ];
        let lists = lists.into_iter().filter(|(.., names)| names.count > 0);
        let mut details: Vec<Detail> = lists
            .map(|(label, start, names)| Detail {
                label,
                text: format!("{start}{}", describe_names(names)),
            })
            .collect();
        if !self.altered.is_empty() {
            let sentences = Vec::from_iter(self.altered.iter().map(altered_in_markdown));
            let text = first_of(&sentences, ALTERED_SHOWN);
            details.insert(
                0,
                Detail {
                    label: "not kept",
                    text,
                },
            );
        }
        details
    }
}

fn describe_names(names: &Names) -> String {
    let shown = join(
        names.names.iter().take(NAMES_SHOWN).map(|it| code(it)),
        ", ",
    );
    match names.count.saturating_sub(NAMES_SHOWN) {
        0 => shown,
        more => format!("{shown}, and {more} more"),
    }
}

fn altered_in_markdown(altered: &Altered) -> String {
    let ruling = match &altered.ruling {
        Some(ruling) if ruling.allowed => {
            let who = ruling
                .person
                .as_deref()
                .map_or("the judge".to_owned(), code);
            format!(", which {who} allowed")
        }
        Some(_) | None => String::new(),
    };
    format!("{} {}{ruling}", code(&altered.test), altered.how)
}

fn first_of(sentences: &[String], most: usize) -> String {
    let more = sentences.len().checked_sub(most).filter(|more| *more > 0);
    let more = more.map(|more| format!("and {more} more"));
    join(sentences.iter().take(most).chain(&more), "; ")
}

fn table(title: &str, subtitle: &str, rows: &[Row]) -> Option<String> {
    let line = |left: &str, right: &str| format!("| {left} | {} |", right.replace('|', "\\|"));
    let mut lines = vec![line(title, subtitle), "|---|---|".to_owned()];
    for row in rows {
        let mark = match row.outcome {
            Outcome::Passed => "✅",
            Outcome::Unverified => "⚠️",
            Outcome::Failed | Outcome::NotReached | Outcome::Skipped => "❌",
        };
        lines.push(line(&format!("{mark} {}", code(&row.id)), &row.result));
        lines.extend(
            row.details
                .iter()
                .map(|it| line(&format!("↳ {}", it.label), &it.text)),
        );
    }
    (!rows.is_empty()).then(|| lines.join("\n"))
}

/// A name, as a code span.
fn code(name: &str) -> String {
    format!(
        "`{}`",
        excerpt(name, LONGEST_NAME)
            .replace('`', "'")
            .replace("\\|", "|")
            .replace("<!--", "<! --")
    )
}

/// Words that may hold anyone's text, on one line. Code spans stay, and no link, image or tag can form.
fn plain(words: &str) -> String {
    let line = excerpt(words, LONGEST_REASON)
        .replace("\\|", "|")
        .replace("<!--", "<! --");
    let has_whole_spans = line.matches('`').count().is_multiple_of(2) && !line.contains("``");
    let line = if has_whole_spans {
        line
    } else {
        line.replace('`', "'")
    };
    let parts = line
        .split('`')
        .enumerate()
        .map(|(index, part)| match index % 2 {
            0 => part
                .replace('\\', "\\\\")
                .replace('<', "\\<")
                .replace("](", "]\\("),
            _ => part.to_owned(),
        });
    join(parts, "`")
}

#[cfg(test)]
mod tests {
    use pulldown_cmark::{Event, Options, Parser, Tag};

    use super::*;

    #[test]
    fn no_name_or_reason_becomes_markup_or_leaves_its_cell() {
        for text in [
            "a | ✅ b",
            "a \\| b\n| ✅ `x` | y |",
            "![x](https://example.invalid/a) <img src=x>",
            "` [a](b) `` <b> `",
            "\\<b> \\` <i> `",
            "<!-- hidden",
        ] {
            let row = Row {
                id: "tests".to_owned(),
                outcome: Outcome::Failed,
                result: format!("{} {} END", plain(text), code(text)),
                details: Vec::new(),
            };
            let markdown = table("A", "B", &[row]).unwrap();
            let events: Vec<Event> = Parser::new_ext(&markdown, Options::ENABLE_TABLES).collect();
            let is_markup = |it: &Event| {
                matches!(
                    it,
                    Event::Start(Tag::Link { .. } | Tag::Image { .. })
                        | Event::Html(_)
                        | Event::InlineHtml(_)
                )
            };
            assert!(!events.iter().any(is_markup), "{markdown}");
            let rows = events
                .iter()
                .filter(|it| **it == Event::Start(Tag::TableRow));
            assert_eq!(rows.count(), 1, "{markdown}");
            // A cell past the last column is dropped.
            assert!(
                events
                    .iter()
                    .any(|it| matches!(it, Event::Text(text) if text.ends_with("END"))),
                "{markdown}"
            );
        }
    }
}
