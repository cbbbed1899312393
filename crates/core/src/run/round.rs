//! What a worker does next for a run, taking its thread and its sub-agents into account.
//!
//! A [`Step`] is what one run needs next, and most steps hold an [`Action`], which is work with I/O. A [`Job`] pairs an
//! action with the run or the sub-agent that it is for. A [`Round`] is one turn of the worker's loop: a single job, or one
//! for each sub-agent that is at work, or else a piece of bookkeeping.

use super::thread::Admission;
use super::{Action, Fact, Halt, Head, Job, Run, Step, Stop, Subject};
use crate::event::Timestamp;
use crate::harness::Harness;

/// One turn of the worker's loop.
#[derive(Clone, Debug)]
pub enum Round<'h> {
    /// Perform these together, and record their results. There is at least one.
    Perform(Vec<Job<'h>>),
    /// Record a fact of the descendant at `lineage`, which takes no work.
    Record { lineage: Vec<usize>, fact: Fact },
    /// Put a question to people for the descendant at `lineage`, whose harness this is.
    Ask {
        lineage: Vec<usize>,
        harness: &'h Harness,
        subject: Subject,
    },
    /// Look for the answer to the open question.
    AwaitAnswer,
    /// Count the run against its thread's hourly cap, and record that it is admitted.
    Admit,
    /// Record that the run waits for room under that cap.
    Delay { until: Timestamp },
    /// Let the thread go until this time.
    Park { until: Timestamp },
    /// End the run. Nothing is left to approve or to publish.
    End(Stop),
}

/// The next step of the descendant at `lineage`.
pub(super) struct NextStep<'h> {
    pub lineage: Vec<usize>,
    pub harness: &'h Harness,
    pub step: Step<'h>,
}

impl Run {
    pub fn next_round<'h>(&self, harness: &'h Harness, thread: &Head, now: Timestamp) -> Round<'h> {
        if self.questions.open.is_some() {
            return Round::AwaitAnswer;
        }
        let mut jobs = Vec::new();
        let mut wake_times = Vec::new();
        // A step that is neither work nor a wait changes the run at once, so it makes a round of its own.
        for next in self.next_steps(harness, now) {
            let lineage = next.lineage;
            match next.step {
                Step::Do(action) => {
                    let job = Job {
                        lineage,
                        harness: next.harness,
                        action,
                    };
                    if let Some(round) = self.instead_of(&job, harness, thread, now) {
                        return round;
                    }
                    jobs.push(job);
                }
                Step::Wait { until } => wake_times.push(until),
                Step::SetGoal(criteria) => {
                    let fact = Fact::GoalSet(criteria);
                    return Round::Record { lineage, fact };
                }
                Step::Spawn(tasks) => {
                    let fact = Fact::Spawned(tasks);
                    return Round::Record { lineage, fact };
                }
                Step::Ask(subject) => {
                    return Round::Ask {
                        lineage,
                        harness: next.harness,
                        subject,
                    };
                }
                Step::Admit => return self.admission_round(harness, thread, now),
                Step::End(stop) if lineage.is_empty() => return self.ending_round(stop, harness),
                Step::End(stop) => return self.subagent_ending_round(lineage, stop),
            }
        }
        match wake_times.into_iter().min() {
            Some(until) if jobs.is_empty() => Round::Park { until },
            _ => Round::Perform(jobs),
        }
    }

    /// The next round of a run that is to stop. Its best attempt may have to be approved and published first.
    pub fn ending_round<'h>(&self, stop: Stop, harness: &'h Harness) -> Round<'h> {
        let stop = self.final_stop(stop);
        if let Some(subject) = self.publishing_gate(&stop, harness) {
            Round::Ask {
                lineage: Vec::new(),
                harness,
                subject,
            }
        } else if self.has_change_to_publish(&stop) {
            Round::Record {
                lineage: Vec::new(),
                fact: Fact::PublishingDecided(stop),
            }
        } else {
            Round::End(stop)
        }
    }

    /// The run's own next step, or else one for each sub-agent that is at work. The list is never empty.
    pub(super) fn next_steps<'h>(&self, harness: &'h Harness, now: Timestamp) -> Vec<NextStep<'h>> {
        let mut steps = Vec::new();
        for (index, child) in self.open_children() {
            if child.ending.is_some() {
                continue;
            }
            for mut next in child.next_steps(harness.for_subagent(&child.agent), now) {
                next.lineage.insert(0, index);
                steps.push(next);
            }
        }
        if steps.is_empty() {
            steps.push(NextStep {
                lineage: Vec::new(),
                harness,
                step: self.next(harness, now),
            });
        }
        steps
    }

    /// The round that takes the place of `job`, if a limit keeps the job from being performed.
    fn instead_of<'h>(
        &self,
        job: &Job<'_>,
        harness: &Harness,
        thread: &Head,
        now: Timestamp,
    ) -> Option<Round<'h>> {
        if !job.lineage.is_empty() && job.action.is_agent_turn() {
            let halt = self.halt_for_subagents(harness)?;
            return Some(self.subagent_ending_round(job.lineage.clone(), Stop::Halted(halt)));
        }
        // Authorizing a webhook's event merges its burst. It waits for room before that, so that it can also take
        // in the events that come meanwhile.
        if matches!(job.action, Action::Authorize) && self.is_from_webhook() {
            let until = thread.delay_for(self, harness, now)?;
            return Some(Round::Delay { until });
        }
        None
    }

    /// Sub-agents spend the top run's allowance, so they halt when it is used up.
    fn halt_for_subagents(&self, harness: &Harness) -> Option<Halt> {
        self.over_budget(harness)
            .or_else(|| self.time_left(harness).err())
    }

    fn admission_round<'h>(
        &self,
        harness: &'h Harness,
        thread: &Head,
        now: Timestamp,
    ) -> Round<'h> {
        match thread.admission(self, harness, now) {
            Admission::Granted => Round::Admit,
            Admission::Delayed { until } => Round::Delay { until },
            Admission::Refused(stop) => self.ending_round(stop, harness),
        }
    }

    fn subagent_ending_round<'h>(&self, lineage: Vec<usize>, stop: Stop) -> Round<'h> {
        let fact = self.descendant(&lineage).ending_as_subagent(stop);
        Round::Record { lineage, fact }
    }
}
