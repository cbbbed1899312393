//! Words a review. The agent's own answer has no part in it, because that could repeat a finding that was dropped.

use regex::regex;

use super::case::Outcome;
use super::command::as_typed;
use super::{
    Case, Checks, Conclusion, EarlierFinding, Finding, KeptFinding, Progress, Reproduction,
    Reviewing, Scope, Side, Subject, excerpt_of_tests,
};
use crate::event::ReviewComment;
use crate::id::digest;
use crate::markdown::closed_markdown;
use crate::project::name_of;
use crate::run::{Changes, Run};
use crate::text::{self, clip, count, excerpt, fenced, join, tail};

const MAX_OUTPUT_LINES: usize = 25;
const LINES_BEFORE_FAILURE: usize = 3;
const MAX_OUTPUT_BYTES: usize = 2_000;
const MAX_TEST_BYTES: usize = 4_000;
const MAX_CLAIM_BYTES: usize = 160;
const MAX_BRIEFED_CLAIM_BYTES: usize = 600;

impl Reviewing {
    /// Words the review of `run`, and returns with it what to keep of each posted finding, by its ID.
    ///
    /// `tests` are the reviewer's tests, and `patches` has the patch of each of their files, by its path.
    pub fn conclude(
        &self,
        run: &Run,
        tests: &Changes,
        patches: &[(String, String)],
    ) -> (Conclusion, Vec<(String, KeptFinding)>) {
        let (outcomes, _) = self.decide();
        let mut conclusion = Conclusion {
            summary: self.summary(run, &outcomes),
            comments: Vec::new(),
            outcomes: Vec::new(),
        };
        let mut kept = Vec::new();
        for (index, outcome) in &outcomes {
            let case = &self.cases[*index];
            conclusion.outcomes.push(describe_outcome(case, outcome));
            if !outcome.is_posted() {
                continue;
            }
            let finding = &case.finding;
            let id = digest(&[&run.id.to_string(), &finding.place(), &finding.body]);
            let proof = finding
                .reproduce
                .clone()
                .filter(|_| *outcome == Outcome::Proven);
            let is_suggestion_sound = case.objection_to_suggestion().is_none();
            conclusion.comments.push(ReviewComment {
                finding: id.clone(),
                path: finding.path.clone(),
                line: finding.line,
                body: match &proof {
                    Some(command) => proven(case, command, patches),
                    None => format!("**Unproven.**\n\n{}", claim(finding)),
                },
                suggestion: finding.suggestion.clone().filter(|_| is_suggestion_sound),
            });
            let record = KeptFinding {
                finding: finding.clone(),
                head: run.reviewed_commit().to_owned(),
                proof: proof.map(|command| Reproduction {
                    command,
                    tests: tests.clone(),
                }),
                is_fixed: false,
            };
            kept.push((id, record));
        }
        for earlier in self.newly_fixed() {
            conclusion
                .outcomes
                .push(format!("{}: an earlier finding is fixed", earlier.place()));
            if let Some(record) = &earlier.kept {
                let record = KeptFinding {
                    is_fixed: true,
                    ..record.clone()
                };
                kept.push((earlier.posted.finding.clone(), record));
            }
        }
        (conclusion, kept)
    }

    /// Tells an operator what a piece of the work came to.
    pub fn describe(&self, progress: &Progress) -> Vec<String> {
        let line = match progress {
            Progress::Opened { scope, .. } => match &scope.last_head {
                Some(head) => format!(
                    "the last review was of {head:.12}; {} so far",
                    count(scope.earlier.len(), "finding")
                ),
                None => return Vec::new(),
            },
            Progress::Ran { subject, side, run } => {
                let result = if run.has_passed { "passes" } else { "fails" };
                format!(
                    "{}: its command {result} {}",
                    self.place_of(*subject),
                    on(*side)
                )
            }
            Progress::SuggestionChecked { case, checks } => {
                let result = match checks {
                    Checks::NoWorse => "are no worse",
                    Checks::Worse(_) => "are worse",
                    Checks::Unknown(_) => "show nothing",
                };
                let place = self.place_of(Subject::Reported(*case));
                format!("{place}: the checks {result} with its suggestion")
            }
            Progress::Judged { subject, verdict } => {
                let answers = verdict.iter().map(|(criterion, answer)| {
                    let ruling = if answer.pass { "" } else { "not " };
                    format!("{ruling}{}", text::name_of(criterion))
                });
                format!(
                    "{}: the judge finds it {}",
                    self.place_of(*subject),
                    join(answers, ", ")
                )
            }
            Progress::VerdictUnreadable { subject, problem } => {
                format!(
                    "{}: the judge's reply was no verdict: {problem}",
                    self.place_of(*subject)
                )
            }
            Progress::Concluded(conclusion) => return conclusion.outcomes.clone(),
        };
        vec![line]
    }

    fn place_of(&self, subject: Subject) -> String {
        let place = match subject {
            Subject::Reported(index) => self.cases.get(index).map(|case| case.finding.place()),
            Subject::Earlier(index) => self.earlier().get(index).map(EarlierFinding::place),
        };
        place.unwrap_or_default()
    }

    fn summary(&self, run: &Run, outcomes: &[(usize, Outcome)]) -> String {
        let number = |is_wanted: fn(&Outcome) -> bool| {
            outcomes
                .iter()
                .filter(|(_, outcome)| is_wanted(outcome))
                .count()
        };
        let proven = number(|outcome| *outcome == Outcome::Proven);
        let unproven = number(|outcome| matches!(outcome, Outcome::Unproven(_)));
        let is_follow_up = self
            .scope
            .as_ref()
            .is_some_and(|scope| scope.last_head.is_some());
        let mut sentences = vec![match (proven, unproven) {
            (0, 0) if is_follow_up => "I found nothing new to report.".to_owned(),
            (0, 0) => "I found nothing to report.".to_owned(),
            (_, 0) => format!("I have {}.", count(proven, "proven finding")),
            (0, _) => format!("I have {}.", count(unproven, "unproven finding")),
            _ => format!(
                "I have {} and {unproven} unproven.",
                count(proven, "proven finding")
            ),
        }];
        let over_limit = number(|outcome| *outcome == Outcome::OverLimit);
        if over_limit > 0 {
            sentences.push(format!(
                "I left out {over_limit} more that I could not prove."
            ));
        }
        let unjudged = number(|outcome| *outcome == Outcome::Unjudged);
        if unjudged > 0 {
            let findings = count(unjudged, "possible finding");
            sentences.push(format!(
                "I left out {findings}, because the judge gave no verdict."
            ));
        }
        if run.is_review_cut_short() {
            sentences.push("I reached a limit before I had looked at everything.".to_owned());
        }
        if !run.gaps().is_empty() {
            sentences
                .push("This may be incomplete, because I could not read everything.".to_owned());
        }
        let open = self
            .unfixed()
            .filter(|earlier| !earlier.posted.is_dismissed)
            .count();
        if open > 0 {
            let verb = if open == 1 { "is" } else { "are" };
            sentences.push(format!(
                "{} {verb} still open.",
                count(open, "earlier finding")
            ));
        }
        let mut summary = sentences.join(" ");
        let fixed = join(self.newly_fixed().map(describe_fixed), "\n");
        if !fixed.is_empty() {
            summary += &format!("\n\nNow fixed:\n\n{fixed}");
        }
        summary
    }
}

impl Conclusion {
    /// The whole review as one text, for a reader who has no diff to put comments on.
    pub fn text(&self) -> String {
        let mut parts = vec![self.summary.clone()];
        for comment in &self.comments {
            parts.push(format!("### {}:{}", comment.path, comment.line));
            parts.push(comment.body.clone());
            match comment.suggestion.as_deref() {
                None => {}
                Some("") => parts.push("I suggest deleting that line.".to_owned()),
                Some(text) => parts.push(format!(
                    "I suggest this for that line:\n\n{}",
                    fenced("", text)
                )),
            }
        }
        parts.join("\n\n")
    }
}

/// Tells the agent what there is to review. `new_diff` is what has changed since the last review.
pub fn briefing(scope: &Scope, new_diff: Option<&str>) -> String {
    if scope.base.is_none() {
        return "This request is not about an open pull request, so review what it names. There is no base to \
                compare with, and a finding is proven only if its command passes with your suggestion."
            .to_owned();
    }
    let mut parts = Vec::new();
    if let Some(head) = &scope.last_head {
        parts.push(format!(
            "You last reviewed this pull request at commit {head:.12}."
        ));
        parts.push(match new_diff {
            None => "That commit is gone, so look at all of the pull request.".to_owned(),
            Some("") => "None of the pull request's files has changed since.".to_owned(),
            Some(diff) => format!("Look at what is new since then:\n{}", fenced("diff", diff)),
        });
    }
    let lines = scope.earlier.iter().map(|earlier| {
        let state = match (earlier.posted.is_dismissed, earlier.is_fixed()) {
            (true, _) => "dismissed",
            (false, true) => "fixed",
            (false, false) => "reported",
        };
        let claim = excerpt(earlier.claim(), MAX_BRIEFED_CLAIM_BYTES);
        format!("- {} ({state}): {claim}", earlier.place())
    });
    if !scope.earlier.is_empty() {
        parts.push(format!(
            "These are your earlier findings, with the lines that they had then. Report none of them again, unless a \
             fixed one has come back. Which are fixed now is checked for you.\n{}",
            join(lines, "\n")
        ));
    }
    parts.join("\n\n")
}

fn on(side: Side) -> &'static str {
    match side {
        Side::Head => "on the head",
        Side::Base => "on the base",
        Side::Suggestion => "with the suggestion",
    }
}

/// A forge offers to apply any block that is marked `suggestion`, and one in the claim has not been checked.
fn claim(finding: &Finding) -> String {
    let marked = regex!(r"(?i)(```|~~~)[ \t]*suggestion");
    closed_markdown(&marked.replace_all(&finding.body, "${1}text"))
}

fn proven(case: &Case, command: &[String], patches: &[(String, String)]) -> String {
    let passes = join(case.passing_sides().into_iter().map(on), " and ");
    let typed = as_typed(command);
    let (output, ending) = match case.runs.get(&Side::Head) {
        Some(run) => (run.output.as_str(), run.ending.as_str()),
        None => ("", ""),
    };
    let transcript = format!("$ {typed}\n{}[{ending}]", telling_part(output));
    let mut parts = vec![
        "**Proven.**".to_owned(),
        claim(&case.finding),
        format!("This fails here, and passes {passes}:"),
        fenced("console", &transcript),
    ];
    // The reviewer may have written tests for other findings too.
    let is_named = |path: &str| typed.contains(name_of(path)) || output.contains(name_of(path));
    let has_named = patches.iter().any(|(path, _)| is_named(path));
    let shown = patches
        .iter()
        .filter(|(path, _)| !has_named || is_named(path));
    let tests = excerpt_of_tests(case, &Vec::from_iter(shown.cloned()), MAX_TEST_BYTES);
    if !tests.is_empty() {
        parts.push("It runs with this test:".to_owned());
        parts.push(fenced("diff", &tests));
    }
    parts.join("\n\n")
}

/// Returns the lines around the first sign of a failure, or else the last ones. Each ends with a line break.
pub(super) fn telling_part(output: &str) -> String {
    let lines = Vec::from_iter(output.trim_end().lines());
    let sign = regex!(
        r"^E  |panicked at|--- FAIL|^\s*not ok|\w*(?:Error|Exception)\b:|^\s*(?:FAIL|●|✖)|(?i:assertion.* failed)"
    );
    let last_start = lines.len().saturating_sub(MAX_OUTPUT_LINES);
    let start = match lines.iter().position(|line| sign.is_match(line)) {
        Some(first) => first.saturating_sub(LINES_BEFORE_FAILURE).min(last_start),
        None => last_start,
    };
    let shown = lines[start..].iter().take(MAX_OUTPUT_LINES);
    let text = join(shown.map(|line| format!("{}\n", clip(line, 200))), "");
    let cut = if start > 0 { "…\n" } else { "" };
    format!("{cut}{}", tail(&text, MAX_OUTPUT_BYTES))
}

fn describe_fixed(earlier: &EarlierFinding) -> String {
    let how = match earlier.proof() {
        Some(_) => "its command now passes",
        None => "as far as I can tell by reading",
    };
    let claim = excerpt(&earlier.claim().replace(['`', '*'], ""), MAX_CLAIM_BYTES);
    format!("- `{}` ({how}): {claim}", earlier.place())
}

fn describe_outcome(case: &Case, outcome: &Outcome) -> String {
    let mut fate = match outcome {
        Outcome::Proven => "proven".to_owned(),
        Outcome::Unproven(why) => format!("unproven, because {why}"),
        Outcome::Dropped(why) => format!("dropped, because {why}"),
        Outcome::OverLimit => "dropped, because the review has enough unproven findings".to_owned(),
        Outcome::Unjudged => "dropped, because the judge gave no verdict".to_owned(),
    };
    if outcome.is_posted()
        && let Some(why) = case.objection_to_suggestion()
    {
        fate += &format!("; its suggestion is left out, because {why}");
    }
    let claim = excerpt(&case.finding.body, MAX_CLAIM_BYTES);
    format!(
        "{} \"{claim}\": {}",
        case.finding.place(),
        excerpt(&fate, 600)
    )
}
