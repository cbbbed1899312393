//! What was checked of a run's best attempt, and what was not. Code writes all of it, from the grades.
//!
//! Its fields are public, in a run's JSON. Their texts are Markdown, in which no one else's words can be markup.

mod markdown;
mod row;

use markdown::{code, plain, table};
use regex::regex;
pub use row::Row;
use row::{altered_in_markdown, first_of};
use serde::Serialize;

use super::{Decider, Grade, GradeOutcome, Proof, Run};
use crate::harness::Criterion;
use crate::text::{count, join};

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
            (GradeOutcome::Skipped, _) if grade.id == Criterion::REVIEW => self
                .not_checked
                .push(format!("{id} was not done: {reason}.")),
            (GradeOutcome::Skipped, _) => self
                .not_checked
                .push(format!("{id} was skipped: {reason}.")),
            (GradeOutcome::NotReached, _) => self.not_checked.push(format!("{id} was {reason}.")),
            (_, Some(Decider::Code | Decider::Ci)) => self.by_code.push(Row::by_code(grade)),
            (_, Some(Decider::Judge | Decider::Person) | None) => {
                self.opinions.push(Row::opinion(grade))
            }
        }
    }

    /// What a reply says even where it only links to the rest.
    pub fn warnings(&self) -> Option<String> {
        let altered = (!self.altered.is_empty())
            .then(|| format!("**Old tests were not kept:** {}.", first_of(&self.altered)));
        let is_grave = |gap: &&String| {
            *gap == self.strength || gap.ends_with(&format!("{}.", Criterion::UNREVIEWED))
        };
        let gaps = self.not_checked.iter().filter(is_grave).cloned();
        Some(join(altered.into_iter().chain(gaps), "\n\n")).filter(|it| !it.is_empty())
    }

    /// In one line, for a commit's status.
    pub fn summary(&self) -> String {
        let rows = || self.by_code.iter().chain(&self.opinions);
        let failed = rows().filter(|row| row.outcome != GradeOutcome::Passed);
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
        .any(|it| it.by == Some(Decider::Ci) && it.outcome == GradeOutcome::Passed);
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
