//! How a run ends: the status that a stop leads to, and where a run goes on when it is reopened.

use super::{Consumption, Ending, Fact, Grade, Halt, Notice, Phase, Run, Status, Stop};
use crate::fault::Diagnosis;
use crate::harness::{Criterion, Point};

impl Stop {
    /// The status of `run` if it ends with this stop.
    pub fn status(&self, run: &Run) -> Status {
        match self {
            Self::Passed => Status::Passed,
            Self::Answered | Self::NothingToReport | Self::Noted => Status::Done,
            Self::FellShort { .. } => Status::Unmet,
            Self::Halted(Halt::Hook { .. }) => Status::Dead,
            Self::Halted(_) if run.best_index().is_some() => Status::Unmet,
            Self::Halted(_) if run.best().is_some() => Status::Ungraded,
            Self::Halted(_)
            | Self::Failed(_)
            | Self::ThreadCapped { .. }
            | Self::PastLimit { .. }
            | Self::Damaged => Status::Dead,
            Self::GraderFailed { .. } => Status::Ungraded,
            Self::NotARequest { .. }
            | Self::Refused { .. }
            | Self::Superseded
            | Self::Merged { .. }
            | Self::Repeat { .. } => Status::Ignored,
            Self::Cancelled { .. } | Self::Rejected { .. } => Status::Cancelled,
        }
    }

    /// Whether the best attempt of `run` is published if the run ends with this stop.
    pub fn publishes(&self, run: &Run) -> bool {
        self.status(run).has_answer()
            && !matches!(self, Self::NothingToReport | Self::Noted)
            && run.best().is_some()
            && run.rejection().is_none()
    }
}

impl Run {
    /// Returns `stop`, or a halt in its place if a hook has failed the attempt that it would deliver.
    pub(super) fn final_stop(&self, stop: Stop) -> Stop {
        match self.hook_failure_of_best() {
            Some(grade) if stop.status(self).has_answer() => Stop::Halted(Halt::Hook {
                why: grade.reason.clone(),
            }),
            _ => stop,
        }
    }

    fn hook_failure_of_best(&self) -> Option<&Grade> {
        let mut failures = self.best()?.failed();
        failures.find(|grade| grade.id == Criterion::HOOK)
    }

    /// The fact that ends a sub-agent. A sub-agent publishes nothing, and replies only to its parent.
    pub fn ending_as_subagent(&self, stop: Stop) -> Fact {
        let stop = self.final_stop(stop);
        Fact::Ended(Ending {
            status: stop.status(self),
            stop,
            reply: None,
        })
    }

    /// What goes in the dead letter, if ending with `stop` calls for one. A trial never does.
    pub fn dead_letter_diagnosis(&self, stop: &Stop) -> Option<Diagnosis> {
        if stop.status(self) != Status::Dead || self.request.is_trial() {
            return None;
        }
        stop.diagnosis()
    }

    /// Whether the run has ended with an answer that was not held back.
    pub fn has_answered(&self) -> bool {
        self.status().has_answer() && self.rejection().is_none()
    }

    /// Whether later runs of the thread see this one as a part of the conversation.
    pub fn is_part_of_conversation(&self) -> bool {
        let status = self.status();
        // An event that was cancelled before any work must not reach the model as history.
        let is_withdrawn =
            self.is_from_webhook() && status == Status::Cancelled && !self.is_admitted();
        // Nobody saw a dry run's answer.
        status != Status::Ignored && !self.request.is_dry && !is_withdrawn
    }

    /// The phase is kept, because the run goes on from there if it is reopened.
    pub(super) fn fold_ending(&mut self, ending: &Ending, phase: Phase) -> Phase {
        self.ending = Some(ending.clone());
        self.questions.open = None;
        phase.with_no_call_begun()
    }

    pub(super) fn fold_reopening(&mut self, phase: Phase) -> Phase {
        self.generation += 1;
        self.ending = None;
        // Every limit that could have stopped the run starts again.
        self.consumed = Consumption::default();
        self.models.unusable_replies = 0;
        self.current_attempt.repeats.clear();
        self.thread_goal.drafts = 0;
        match phase {
            // The hook that refused is asked again, so a retry is no way around it.
            Phase::Stopping(Stop::Halted(Halt::Hook { .. })) => {
                self.hooks.rearm(Point::BeforeRun);
                self.hooks.rearm(Point::BeforeModel);
                Phase::Thinking
            }
            Phase::Deciding | Phase::GivingUp(_) if self.hook_failure_of_best().is_some() => {
                Phase::Continuing
            }
            Phase::Stopping(Stop::GraderFailed { .. }) => Phase::GRADING,
            Phase::Stopping(_) => Phase::Warning(Notice::Resumed),
            phase => phase,
        }
    }
}
