//! How far a review has come, and which piece of work is next.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::case::{Outcome, Standing};
use super::{Case, Checks, CommandRun, Criterion, EarlierFinding, Finding, Side, Verdict};
use crate::event::ReviewComment;
use crate::run::Changes;

/// How many times the judge is asked for a verdict that can be read.
const MAX_VERDICT_TRIES: u32 = 3;

/// What is reviewed, as it was found before the agent's first turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scope {
    /// Where the pull request left its base. It is `None` if the request is not about an open pull request.
    pub base: Option<String>,
    /// The head at our last review.
    pub last_head: Option<String>,
    /// The files that differ from `last_head`. It is `None` if that commit is not there to compare with.
    pub changed_since: Option<BTreeSet<String>>,
    pub earlier: Vec<EarlierFinding>,
}

/// What a piece of verification is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// An index into [`Reviewing::cases`].
    Reported(usize),
    /// An index into [`Scope::earlier`].
    Earlier(usize),
}

/// One piece of a review's work. Each is safe to repeat.
#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    /// Find the [`Scope`].
    Open,
    Run(Subject, Side),
    /// Run the repository's checks with the suggestion of the case with this index.
    CheckSuggestion(usize),
    Judge(Subject, Vec<Criterion>),
    Conclude,
}

/// The result of a [`Task`], as the journal stores it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    /// `briefing` is what the agent is told of the scope.
    Opened {
        scope: Scope,
        briefing: String,
    },
    Ran {
        subject: Subject,
        side: Side,
        run: CommandRun,
    },
    SuggestionChecked {
        case: usize,
        checks: Checks,
    },
    Judged {
        subject: Subject,
        verdict: Verdict,
    },
    /// The judge's reply held no verdict.
    VerdictUnreadable {
        subject: Subject,
        problem: String,
    },
    Concluded(Conclusion),
}

/// A finished review.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Conclusion {
    pub summary: String,
    pub comments: Vec<ReviewComment>,
    /// A line for each finding, which tells an operator what became of it and why.
    pub outcomes: Vec<String>,
}

/// A run's review. It stays empty for an agent that is not a reviewer.
#[derive(Clone, Debug, Default)]
pub struct Reviewing {
    pub scope: Option<Scope>,
    /// The findings, in the order in which they were reported.
    pub cases: Vec<Case>,
    /// What was wrong with the judge's last reply, if it is to be asked again.
    pub last_problem: Option<String>,
    /// The finished reviews, by the index of the attempt whose answer each is.
    pub conclusions: BTreeMap<usize, Conclusion>,
    /// Whether each earlier finding that has been looked at is fixed, by its index.
    pub(super) rechecked: BTreeMap<usize, bool>,
    unreadable_verdicts: u32,
    /// The reviewer's files, as they were when the evidence in `cases` was gathered.
    files: Changes,
}

impl Reviewing {
    /// Takes in a finding. The same claim about the same line replaces the first, so that the agent can correct it.
    pub fn report(&mut self, finding: Finding) {
        match self.replaced_by(&finding) {
            Some(index) => self.cases[index] = Case::new(finding),
            None => self.cases.push(Case::new(finding)),
        }
    }

    /// Forgets the runs and the verdicts if the reviewer's `files` have changed, since they were about other tests.
    ///
    /// It takes the head to tell which changes are tests, so any change counts. The checks of a suggestion run without
    /// the reviewer's files, so their result is kept.
    pub fn note_files(&mut self, files: &Changes) {
        if self.cases.is_empty() || self.files == *files {
            return;
        }
        self.files.clone_from(files);
        for case in &mut self.cases {
            case.runs.clear();
            case.verdict = None;
        }
    }

    /// Returns the index of the case that `finding` would replace.
    pub fn replaced_by(&self, finding: &Finding) -> Option<usize> {
        let mut known = self.cases.iter().map(|case| &case.finding);
        known.position(|known| known.place() == finding.place() && known.body == finding.body)
    }

    pub fn earlier(&self) -> &[EarlierFinding] {
        self.scope.as_ref().map_or(&[], |scope| &scope.earlier)
    }

    /// The next piece of work, once the agent has answered. `head` is the commit under review.
    pub fn next_task(&self, head: &str) -> Task {
        // A finding may be about a fault that has come back, so it must be known first which ones are fixed.
        let task = self.next_recheck(head).or_else(|| self.decide().1);
        task.unwrap_or(Task::Conclude)
    }

    /// Returns `None` if `progress` is about a finding that is not there.
    pub fn apply(&mut self, progress: &Progress, attempt: usize) -> Option<()> {
        match progress {
            Progress::Opened { scope, .. } => self.scope = Some(scope.clone()),
            Progress::Ran { subject, side, run } => match *subject {
                Subject::Reported(index) => {
                    self.cases.get_mut(index)?.runs.insert(*side, run.clone());
                }
                Subject::Earlier(index) => {
                    self.rechecked.insert(index, run.has_passed);
                }
            },
            Progress::SuggestionChecked { case, checks } => {
                self.cases.get_mut(*case)?.checks = Some(checks.clone());
            }
            Progress::Judged { subject, verdict } => self.settle(*subject, verdict.clone())?,
            Progress::VerdictUnreadable { subject, problem } => {
                self.unreadable_verdicts += 1;
                self.last_problem = Some(problem.clone());
                if self.unreadable_verdicts >= MAX_VERDICT_TRIES {
                    self.settle(*subject, Verdict::new())?;
                }
            }
            Progress::Concluded(conclusion) => {
                self.conclusions.insert(attempt, conclusion.clone());
            }
        }
        Some(())
    }

    /// Describes each finding that a new one must not repeat: the earlier ones that stand, and those accepted so far.
    pub fn said_already(&self) -> Vec<(String, &str)> {
        self.said_with(&self.decide().0)
    }

    /// Lists the earlier findings that this review has found to be fixed.
    pub fn newly_fixed(&self) -> impl Iterator<Item = &EarlierFinding> {
        let fixed = self.rechecked.iter().filter(|(_, is_fixed)| **is_fixed);
        fixed.filter_map(|(index, _)| self.earlier().get(*index))
    }

    /// Lists the earlier findings that are not fixed. Those that were dismissed are among them.
    pub(super) fn unfixed(&self) -> impl Iterator<Item = &EarlierFinding> {
        let earlier = self.earlier().iter().enumerate();
        let unfixed = earlier.filter(|(index, earlier)| {
            let is_fixed = earlier.is_fixed() || self.rechecked.get(index) == Some(&true);
            earlier.posted.is_dismissed || !is_fixed
        });
        unfixed.map(|(_, earlier)| earlier)
    }

    /// Returns the outcomes of the cases, by index, as far as the first one that needs work, and that work.
    pub(super) fn decide(&self) -> (Vec<(usize, Outcome)>, Option<Task>) {
        let has_base = self
            .scope
            .as_ref()
            .is_some_and(|scope| scope.base.is_some());
        // Of two findings that say the same, the one with a command is to be kept.
        let mut order = Vec::from_iter(self.cases.iter().enumerate());
        order.sort_by_key(|(_, case)| case.finding.reproduce.is_none());
        let mut outcomes = Vec::new();
        for (index, case) in order {
            let is_unproven =
                |(_, outcome): &&(usize, Outcome)| matches!(outcome, Outcome::Unproven(_));
            let unproven = outcomes.iter().filter(is_unproven).count();
            let standing = match self.plain_repeat(&case.finding, &outcomes) {
                Some(why) => Standing::Decided(Outcome::Dropped(why)),
                None => case.standing(has_base, unproven),
            };
            let subject = Subject::Reported(index);
            let task = match standing {
                Standing::Decided(outcome) => {
                    outcomes.push((index, outcome));
                    continue;
                }
                Standing::NeedsRun(side) => Task::Run(subject, side),
                Standing::NeedsChecks => Task::CheckSuggestion(index),
                Standing::NeedsJudge => Task::Judge(subject, self.criteria_for(case, &outcomes)),
            };
            return (outcomes, Some(task));
        }
        (outcomes, None)
    }

    fn criteria_for(&self, case: &Case, outcomes: &[(usize, Outcome)]) -> Vec<Criterion> {
        let mut criteria = vec![Criterion::Real];
        if !case.passing_sides().is_empty() {
            criteria.push(Criterion::Shown);
        }
        if !self.said_with(outcomes).is_empty() {
            criteria.push(Criterion::New);
        }
        criteria
    }

    fn said_with(&self, outcomes: &[(usize, Outcome)]) -> Vec<(String, &str)> {
        let earlier = self
            .unfixed()
            .map(|earlier| (earlier.place(), earlier.claim()));
        let accepted = self.accepted(outcomes);
        let accepted = accepted.map(|finding| (finding.place(), finding.body.as_str()));
        earlier.chain(accepted).collect()
    }

    fn accepted(&self, outcomes: &[(usize, Outcome)]) -> impl Iterator<Item = &Finding> {
        let posted = outcomes.iter().filter(|(_, outcome)| outcome.is_posted());
        posted.map(|(index, _)| &self.cases[*index].finding)
    }

    /// Says which finding `finding` repeats, if code can tell.
    fn plain_repeat(&self, finding: &Finding, outcomes: &[(usize, Outcome)]) -> Option<String> {
        if let Some(earlier) = self
            .unfixed()
            .find(|earlier| earlier.is_repeated_by(finding))
        {
            let kind = if earlier.posted.is_dismissed {
                "dismissed"
            } else {
                "earlier"
            };
            return Some(format!(
                "it repeats the {kind} finding at {}",
                earlier.place()
            ));
        }
        // Within one review, two claims about one line are meant to differ, so those are left to the judge.
        let mut accepted = self.accepted(outcomes);
        let first = accepted.find(|first| first.line != finding.line && finding.repeats(first))?;
        Some(format!("it repeats the finding at {}", first.place()))
    }

    /// A proven finding is fixed if its command now passes. The judge rules on another, if its file has changed.
    fn next_recheck(&self, head: &str) -> Option<Task> {
        let scope = self.scope.as_ref()?;
        if scope.last_head.as_deref() == Some(head) {
            return None;
        }
        for (index, earlier) in scope.earlier.iter().enumerate() {
            if earlier.posted.is_dismissed
                || earlier.is_fixed()
                || self.rechecked.contains_key(&index)
            {
                continue;
            }
            let subject = Subject::Earlier(index);
            if earlier.proof().is_some() {
                return Some(Task::Run(subject, Side::Head));
            }
            let changed = scope.changed_since.as_ref();
            if changed.is_none_or(|files| files.contains(&earlier.posted.path)) {
                return Some(Task::Judge(subject, vec![Criterion::Fixed]));
            }
        }
        None
    }

    fn settle(&mut self, subject: Subject, verdict: Verdict) -> Option<()> {
        self.unreadable_verdicts = 0;
        self.last_problem = None;
        match subject {
            Subject::Reported(index) => self.cases.get_mut(index)?.verdict = Some(verdict),
            Subject::Earlier(index) => {
                let answer = verdict.get(&Criterion::Fixed);
                self.rechecked
                    .insert(index, answer.is_some_and(|answer| answer.pass));
            }
        }
        Some(())
    }
}
