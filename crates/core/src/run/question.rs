//! What a run asks of people. Every gate is one of these, and a run has at most one open.

use serde::{Deserialize, Serialize};

use super::{Attempt, Decider, Grade, Halt, Notice, Phase, Run, Status, Stop};
use crate::event::{Answer, RepoName, Timestamp, Verdict};
use crate::harness::{Criterion, Harness};
use crate::id::{QuestionId, ThreadId, digest};
use crate::message::Destination;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub id: QuestionId,
    /// The way down to the sub-agent that asks.
    pub lineage: Vec<usize>,
    pub subject: Subject,
    /// What is being decided, in Markdown.
    pub text: String,
    pub to: Option<Destination>,
    /// Beside operators.
    pub deciders: Vec<String>,
    pub since: Timestamp,
    pub until: Timestamp,
    pub approves_in_the_end: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// The next call.
    Tool,
    /// `judged` is what the judges made of it, if they were asked.
    Criterion {
        id: String,
        judged: Option<bool>,
    },
    /// The best attempt. A rejection with a note leads to another, if `may_retry`.
    Publishing {
        stop: Stop,
        may_retry: bool,
    },
    /// The last attempt, before the criterion `id` pushes it for CI. An approval covers publishing it too.
    Pushing {
        id: String,
    },
    /// What the agent asked with its next call.
    User,
    Goal,
    /// Which one a request is about. `more` counts those that are not offered by name.
    Repository {
        offered: Vec<RepoName>,
        more: usize,
    },
}

impl Subject {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Tool => "tool",
            Self::Criterion { judged: None, .. } => "criterion",
            Self::Criterion { id, .. } if id == Criterion::REVIEW => "review",
            Self::Criterion { .. } => "split",
            Self::Publishing { .. } | Self::Pushing { .. } => "publish",
            Self::User => "question",
            Self::Goal => "goal",
            Self::Repository { .. } => "repository",
        }
    }

    /// Whether the thread's next message is its answer.
    pub fn takes_words(&self) -> bool {
        matches!(self, Self::User | Self::Goal | Self::Repository { .. })
    }
}

impl Run {
    /// An answer that the step which asked for it has not yet used.
    pub fn ruling(&self, is_meant: impl Fn(&Subject) -> bool) -> Option<&Answer> {
        self.rulings
            .iter()
            .find(|(subject, _)| is_meant(subject))
            .map(|(_, answer)| answer)
    }

    /// Oldest first.
    pub fn answers_on_repository(&self) -> Vec<&Answer> {
        let rulings = self.rulings.iter();
        let rulings = rulings.filter(|(subject, _)| matches!(subject, Subject::Repository { .. }));
        rulings.map(|(_, answer)| answer).collect()
    }

    pub fn ruling_on(&self, criterion: &str) -> Option<&Answer> {
        self.ruling(|subject| matches!(subject, Subject::Criterion { id, .. } | Subject::Pushing { id } if id == criterion))
    }

    /// `stop`, unless a hook has failed the attempt that it would publish.
    pub fn unless_barred(&self, stop: Stop) -> Stop {
        match self
            .best()
            .and_then(|best| best.failed().find(|grade| grade.id == Criterion::HOOK))
        {
            Some(grade) if stop.status(self).has_answer() => Stop::Halted(Halt::Hook {
                why: grade.reason.clone(),
            }),
            _ => stop,
        }
    }

    /// What to ask before ending with `stop`.
    pub fn publishing_gate(&self, stop: &Stop, harness: &Harness) -> Option<Subject> {
        let is_gated = harness.approvals.publish && !self.request.is_dry && stop.publishes(self);
        let was_graded_whole = matches!(stop, Stop::Passed | Stop::Answered | Stop::Short { .. });
        (is_gated && self.approved != self.best_digest()).then(|| Subject::Publishing {
            stop: stop.clone(),
            may_retry: was_graded_whole
                && self.attempts.len() < harness.max_attempts.get() as usize,
        })
    }

    /// Whether the publishing gate, if there is one, has opened for the last attempt.
    pub fn may_push_for_checks(&self, harness: &Harness) -> bool {
        !harness.approvals.publish || self.approved == self.attempts.last().map(Attempt::digest)
    }

    /// The grade by which a person turned down the best attempt, or the same work in another, unless the best passed.
    pub fn rejection(&self) -> Option<&Grade> {
        let best = self.best().filter(|best| best.error != Some(0.0))?;
        let is_same_work = |it: &&Attempt| {
            it.diff == best.diff && (!it.diff.is_empty() || it.answer == best.answer)
        };
        let attempts = self.attempts.iter().filter(is_same_work);
        attempts
            .flat_map(Attempt::failed)
            .find(|it| it.is_rejection())
    }

    fn best_digest(&self) -> Option<String> {
        self.best().map(Attempt::digest)
    }

    /// The phase that follows `answer`, in the run that asked.
    pub(super) fn take_ruling(&mut self, subject: Subject, answer: &Answer) -> Option<Phase> {
        self.is_tainted |= answer.verdict == Verdict::Said && answer.by != self.request.requester();
        if let Subject::Pushing { .. } = subject {
            if answer.verdict == Verdict::Approved {
                self.approved = self.attempts.last().map(Attempt::digest);
                return Some(self.phase.clone());
            } else if answer.note.is_empty() {
                return Some(Phase::Stopping(Stop::Rejected {
                    story: answer.story(),
                }));
            }
        }
        let Subject::Publishing { stop, may_retry } = subject else {
            self.is_unattended |= answer.verdict == Verdict::Expired
                && matches!(subject, Subject::Criterion { judged: None, .. });
            self.rulings.push((subject, answer.clone()));
            return Some(self.phase.clone());
        };
        if answer.verdict == Verdict::Approved {
            self.approved = self.best_digest();
            return Some(Phase::Stopping(stop));
        } else if answer.note.is_empty() || !may_retry {
            return Some(Phase::Stopping(Stop::Rejected {
                story: answer.story(),
            }));
        }
        self.changes = self.best()?.changes.clone();
        self.first_eligible = self.attempts.len();
        self.begin_attempt();
        Some(Phase::Warning(Notice::Rejected {
            story: answer.story(),
        }))
    }
}

impl Attempt {
    /// Names what an approver is shown of it.
    fn digest(&self) -> String {
        digest(&[&self.answer, &self.diff])
    }
}

impl Grade {
    /// Whether this failure is a person's no. A question that nobody answered counts as one.
    fn is_rejection(&self) -> bool {
        let altered = self.proof.iter().flat_map(|proof| proof.unallowed());
        let mut rulings = altered.filter_map(|test| test.ruling.as_ref());
        self.by == Some(Decider::Person) || rulings.any(|ruling| ruling.person.is_some())
    }
}

impl Status {
    pub fn has_answer(self) -> bool {
        matches!(
            self,
            Self::Passed | Self::Done | Self::Unmet | Self::Ungraded
        )
    }
}

impl Stop {
    /// Whether an attempt goes out with it.
    pub fn publishes(&self, run: &Run) -> bool {
        self.status(run).has_answer()
            && !matches!(self, Self::NothingToReport | Self::Noted)
            && run.best().is_some()
            && run.rejection().is_none()
    }
}

/// A question, with what it takes to find its run.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Asking {
    pub question: Question,
    pub thread: ThreadId,
    pub request: u64,
    pub generation: u32,
    pub requester: String,
}
