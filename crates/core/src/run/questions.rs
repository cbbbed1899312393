//! What a run asks of people, and what their answers lead to. A run has at most one question open.

use super::{Fact, Phase, Question, Run, Stop, Subject};
use crate::event::{Answer, Verdict};

#[derive(Clone, Debug, Default)]
pub struct Questions {
    /// The question that waits for an answer. A sub-agent's question is kept here, in the top run.
    pub open: Option<Question>,
    /// How many have been asked, which numbers the next.
    pub asked: u32,
    /// Nobody graded a `human` criterion in time, so another attempt is of no use.
    pub(super) is_unattended: bool,
    /// The answers that the step which asked for them has not yet used, oldest first.
    answers: Vec<(Subject, Answer)>,
}

impl Questions {
    /// An answer holds for one step. So an approval, say, cannot be used for a second call.
    pub(super) fn discard_answers(&mut self) {
        self.answers.clear();
    }

    fn answers_on(&self, is_wanted: impl Fn(&Subject) -> bool) -> impl Iterator<Item = &Answer> {
        self.answers
            .iter()
            .filter(move |(subject, _)| is_wanted(subject))
            .map(|(_, answer)| answer)
    }
}

impl Run {
    /// The first answer on a wanted subject that has not been used yet.
    pub fn ruling(&self, is_wanted: impl Fn(&Subject) -> bool) -> Option<&Answer> {
        self.questions.answers_on(is_wanted).next()
    }

    pub fn ruling_on(&self, criterion: &str) -> Option<&Answer> {
        self.ruling(|subject| match subject {
            Subject::Criterion { id, .. } | Subject::Pushing { id } => id == criterion,
            _ => false,
        })
    }

    /// What the requester has said on which repository is meant, oldest first.
    pub fn answers_on_repository(&self) -> Vec<&Answer> {
        let is_on_repository = |subject: &Subject| matches!(subject, Subject::Repository { .. });
        self.questions.answers_on(is_on_repository).collect()
    }

    pub(super) fn fold_question(&mut self, fact: &Fact, phase: Phase) -> Option<Phase> {
        match fact {
            Fact::Asked(question) if self.questions.open.is_none() => {
                self.questions.open = Some((**question).clone());
                self.questions.asked += 1;
                Some(phase)
            }
            Fact::Answered { answer } => {
                let open = &mut self.questions.open;
                let question = open.take_if(|question| question.id == answer.question)?;
                let asker = self.descendant_mut(&question.lineage)?;
                asker.phase = asker.fold_answer(question.subject, answer)?;
                // The asker may be this run, so `phase` may be out of date.
                Some(self.phase.clone())
            }
            _ => None,
        }
    }

    /// Returns the phase that follows `answer` in the run that asked.
    fn fold_answer(&mut self, subject: Subject, answer: &Answer) -> Option<Phase> {
        if answer.verdict == Verdict::Said && answer.by != self.request.requester() {
            self.memory.is_tainted = true;
        }
        let is_approved = answer.verdict == Verdict::Approved;
        let has_note = !answer.note.is_empty();
        match subject {
            Subject::Publishing { stop, .. } if is_approved => {
                self.approve_best_attempt();
                Some(Phase::Stopping(stop))
            }
            Subject::Publishing { may_retry, .. } if may_retry && has_note => {
                self.rework_best_attempt(answer.describe())
            }
            Subject::Publishing { .. } => Some(rejected(answer)),
            Subject::Pushing { .. } if is_approved => {
                self.approve_last_attempt();
                Some(self.phase.clone())
            }
            Subject::Pushing { .. } if !has_note => Some(rejected(answer)),
            Subject::Tool if self.engine.take_answer(answer) => Some(self.phase.clone()),
            // The step that asked is taken again, and finds the answer.
            Subject::Pushing { .. }
            | Subject::Criterion { .. }
            | Subject::Tool
            | Subject::User
            | Subject::Goal
            | Subject::Repository { .. } => {
                let needs_person = matches!(subject, Subject::Criterion { judged: None, .. });
                self.questions.is_unattended |= needs_person && answer.verdict == Verdict::Expired;
                self.questions.answers.push((subject, answer.clone()));
                Some(self.phase.clone())
            }
        }
    }
}

fn rejected(answer: &Answer) -> Phase {
    Phase::Stopping(Stop::Rejected {
        explanation: answer.describe(),
    })
}
