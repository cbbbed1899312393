//! What was checked of a run's best attempt, and what was not. Code writes all of it, from the grades.
//!
//! Its fields are public, in a run's JSON. Their texts are Markdown, in which no one else's words can be markup.

mod escape;
mod row;
mod strength;
mod table;

use escape::{code, plain};
pub use row::Row;
use row::{altered_in_markdown, first_sentences};
use serde::Serialize;
use strength::Strength;
use table::table;

use super::{Decider, Grade, GradeOutcome, Run};
use crate::harness::Criterion;
use crate::text::{count, join};

#[derive(Debug, PartialEq, Serialize)]
pub struct Report {
    /// The commit that was checked. It is `None` if the change was not pushed.
    pub commit: Option<String>,
    /// The commit that it was compared with.
    pub base: Option<String>,
    pub by_code: Vec<Row>,
    /// The rows that judges and people decided.
    pub opinions: Vec<Row>,
    pub not_checked: Vec<String>,
    /// The lines of `not_checked` that no reader should miss.
    #[serde(skip)]
    serious_gaps: Vec<String>,
    /// A sentence for each old test that was not kept.
    #[serde(skip)]
    altered: Vec<String>,
    #[serde(skip)]
    strength: Strength,
}

impl Report {
    /// Returns `None` if the run has made no attempt.
    pub fn of(run: &Run) -> Option<Self> {
        let attempt = run.best()?;
        let pushed = run.publishing.pushed.as_ref();
        let mut report = Self {
            commit: pushed.map(|push| push.commit.clone()),
            base: base_commit(run).cloned(),
            by_code: Vec::new(),
            opinions: Vec::new(),
            not_checked: Vec::new(),
            serious_gaps: Vec::new(),
            altered: Vec::new(),
            strength: Strength::of(&attempt.grades),
        };
        if !attempt.diff.is_empty() && !report.strength.has_run_tests() {
            report.add_serious_gap(report.strength.to_string());
        }
        for grade in &attempt.grades {
            report.add(grade);
        }
        if attempt.error.is_none() && !attempt.grades.is_empty() {
            let gap = "The other criteria, since grading did not finish.";
            report.not_checked.push(gap.to_owned());
        }
        Some(report)
    }

    fn add(&mut self, grade: &Grade) {
        let id = code(&grade.id);
        for proof in &grade.proof {
            for gap in &proof.not_checked {
                self.not_checked.push(format!("{id}: {}.", plain(gap)));
            }
            let altered = proof.altered.iter().map(altered_in_markdown);
            self.altered.extend(altered);
        }
        let reason = plain(&grade.reason);
        let gap = match grade.outcome {
            GradeOutcome::Passed | GradeOutcome::Failed | GradeOutcome::Unverified => {
                return self.add_row(grade);
            }
            GradeOutcome::Skipped if grade.id == Criterion::REVIEW => {
                format!("{id} was not done: {reason}.")
            }
            GradeOutcome::Skipped => format!("{id} was skipped: {reason}."),
            GradeOutcome::NotReached => format!("{id} was {reason}."),
        };
        if grade.is_missed_review() {
            self.add_serious_gap(gap);
        } else {
            self.not_checked.push(gap);
        }
    }

    fn add_row(&mut self, grade: &Grade) {
        match grade.by {
            Some(Decider::Code | Decider::Ci) => self.by_code.push(Row::by_code(grade)),
            Some(Decider::Judge | Decider::Person) | None => {
                self.opinions.push(Row::opinion(grade));
            }
        }
    }

    fn add_serious_gap(&mut self, gap: String) {
        self.serious_gaps.push(gap.clone());
        self.not_checked.push(gap);
    }

    /// What a reply says even where it only links to the rest.
    pub fn warnings(&self) -> Option<String> {
        let mut warnings = Vec::new();
        if !self.altered.is_empty() {
            let tests = first_sentences(&self.altered);
            warnings.push(format!("**Old tests were not kept:** {tests}."));
        }
        warnings.extend_from_slice(&self.serious_gaps);
        (!warnings.is_empty()).then(|| warnings.join("\n\n"))
    }

    /// The report in one line, for a commit's status.
    pub fn summary(&self) -> String {
        let rows = self.by_code.iter().chain(&self.opinions);
        let failed = rows.filter(|row| row.outcome != GradeOutcome::Passed);
        let failed = join(failed.map(|row| row.id.as_str()), ", ");
        if !failed.is_empty() {
            return format!("Not met: {failed}.");
        }
        let mut summary = format!(
            "{} Passed {} by code, and {} by opinion.",
            self.strength,
            count(self.by_code.len(), "check"),
            self.opinions.len()
        );
        if !self.altered.is_empty() {
            summary += &format!(" {} not kept.", count(self.altered.len(), "old test"));
        }
        summary
    }

    pub fn markdown(&self) -> String {
        let short = |commit: &str| code(&format!("{commit:.12}"));
        let place = match (&self.commit, &self.base) {
            (Some(commit), Some(base)) => {
                format!("Result on {}, compared with {}", short(commit), short(base))
            }
            (None, Some(base)) => format!("Result on {}, with the change", short(base)),
            (_, None) => "Result".to_owned(),
        };
        let mut sections = Vec::new();
        sections.extend(table("Checked by code", &place, &self.by_code));
        sections.extend(table("Opinion, and no proof", "Judged by", &self.opinions));
        if !self.not_checked.is_empty() {
            let gaps = self.not_checked.iter().map(|gap| format!("- {gap}"));
            sections.push(format!("**Not checked**\n\n{}", join(gaps, "\n")));
        }
        sections.join("\n\n")
    }
}

/// What is added to our own pull request is compared with the point at which that left its base.
fn base_commit(run: &Run) -> Option<&String> {
    let pin = run.pin.as_ref()?;
    let remote = pin.remote.as_ref();
    let branch_point = remote.and_then(|remote| remote.branch_point.as_ref());
    Some(branch_point.unwrap_or(&pin.commit))
}
