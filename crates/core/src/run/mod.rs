//! A run as a fold over its journal entries, with no I/O.
//!
//! A worker asks [`Run::next_round`] what to do, does it, and passes the resulting [`Fact`] to [`Run::record`].
//! A live run and a resumed one go through the same [`Run::apply`], so only what is in an entry survives a crash,
//! and nothing else has to.
//!
//! Read `round`, `next` and `fold` first. Each of them hands the details to the file of a subject.

// The loop: what to do next, and how the result changes the run.
mod ending;
mod fold;
mod next;
mod phase;
mod retry;
mod round;
mod step;

// The subjects. Each has its part of the run's state, of the fold, and of the choice of the next step.
mod attempts;
mod base_merge;
mod budget;
mod calls;
mod charges;
mod context;
mod conventions;
mod engine;
mod engine_account;
mod goal;
mod grading;
mod hooks;
mod memory;
mod models;
mod publishing;
mod questions;
mod repeats;
mod repository;
pub mod review;
mod review_answer;
mod reviewing;
mod start;
mod subagents;

// What is stored about a run, its thread and its agent, and what is reported to people.
mod journal;
mod oversight;
mod own_pull;
mod report;
mod thread;

#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod tests;

pub use attempts::Attempt;
use attempts::CurrentAttempt;
pub use base_merge::BaseMerge;
use budget::Consumption;
pub use calls::ToolUse;
pub use charges::Charge;
pub use context::ModelContext;
pub use conventions::Conventions;
pub use engine::{Clearance, EngineState, Refusal};
pub use engine_account::{CallStatus, ReportedCall};
pub use fold::IllegalEntry;
pub use goal::ThreadGoal;
pub use grading::Grading;
pub use hooks::HookState;
pub use journal::{
    Alteration, Altered, Audience, BRANCH_PREFIX, Changes, CommandRecord, ConventionFiles, Decider,
    Edit, Edits, Ending, EngineCall, EngineMessage, EngineTool, EngineUpdate, Entry, FIRST_FORMAT,
    FORMAT, Fact, File, Grade, GradeOutcome, Halt, HookRuling, Memory, Mode, Names, Pin, PlanItem,
    Proof, Pull, PullState, Push, Question, Readers, Remote, Ruling, Status, Stop, SubagentTask,
    Subject, Vote, Withheld, WorkStatus, as_text,
};
pub use memory::{MemoryState, MemoryView};
use models::ModelState;
pub use next::NOTHING_TO_REPORT;
pub use oversight::{Day, Experience, Health, Incident, Incidents, Sample, Spent, Symptoms};
pub use own_pull::{CheckResults, Chore, Condition, OwnPull, PullChange, PullNews, Sighting};
use phase::Phase;
pub use publishing::{CiWait, Publishing};
pub use questions::Questions;
pub use report::{Report, Row};
pub use repository::RepositoryChoice;
pub use retry::FailedTry;
pub use review_answer::ReviewAnswer;
pub use round::Round;
pub use step::{Action, Job, Notice, Step};
pub use subagents::{Role, Subagents};
pub use thread::{
    AwaitedAnswer, Claim, DeadItem, DeadLetter, Effect, GradeCount, Head, Notes, OpenQuestion,
    Outline, OutlineDetails, Record, Repeat, RunRef, SignalEffect, Standing,
};

use crate::conversation::Usage;
use crate::event::{Request, Timestamp};
use crate::id::{HarnessId, RunId};
use review::Reviewing;

/// The work on one request, as far as its journal tells.
#[derive(Clone, Debug)]
pub struct Run {
    pub id: RunId,
    /// The agent that does the work. For a sub-agent, this differs from the agent that the request names.
    pub agent: String,
    pub request: Request,
    pub entries: Vec<Entry>,
    /// How many times the run has been reopened after it ended.
    pub generation: u32,
    /// This is `None` until the run has started.
    pub harness: Option<HarnessId>,
    pub pin: Option<Pin>,
    /// The files that differ from the pinned commit.
    pub changes: Changes,
    pub attempts: Vec<Attempt>,
    pub commands: Vec<CommandRecord>,
    pub usage: Usage,
    /// The same by day and model, with the most recently used last.
    pub charges: Vec<Charge>,
    /// The number of faults since the last step that worked.
    pub faults: u32,
    pub ending: Option<Ending>,

    pub context: ModelContext,
    pub engine: EngineState,
    pub grading: Grading,
    pub hooks: HookState,
    pub memory: MemoryState,
    pub publishing: Publishing,
    pub questions: Questions,
    pub repository: RepositoryChoice,
    pub reviewing: Reviewing,
    pub role: Role,
    pub subagents: Subagents,
    pub thread_goal: ThreadGoal,
    pub tool_use: ToolUse,

    phase: Phase,
    /// The run takes no step before this time.
    wake_at: Option<Timestamp>,
    consumed: Consumption,
    current_attempt: CurrentAttempt,
    models: ModelState,
}

impl Run {
    pub fn new(request: Request) -> Self {
        Self {
            id: request.run_id(),
            agent: request.agent().to_owned(),
            request,
            entries: Vec::new(),
            generation: 0,
            harness: None,
            pin: None,
            changes: Changes::new(),
            attempts: Vec::new(),
            commands: Vec::new(),
            usage: Usage::default(),
            charges: Vec::new(),
            faults: 0,
            ending: None,
            context: ModelContext::default(),
            engine: EngineState::default(),
            grading: Grading::default(),
            hooks: HookState::default(),
            memory: MemoryState::default(),
            publishing: Publishing::default(),
            questions: Questions::default(),
            repository: RepositoryChoice::default(),
            reviewing: Reviewing::default(),
            role: Role::default(),
            subagents: Subagents::default(),
            thread_goal: ThreadGoal::default(),
            tool_use: ToolUse::default(),
            phase: Phase::Queued,
            wake_at: None,
            consumed: Consumption::default(),
            current_attempt: CurrentAttempt::default(),
            models: ModelState::default(),
        }
    }

    pub fn status(&self) -> Status {
        if let Some(ending) = &self.ending {
            return ending.status;
        }
        if self.questions.open.is_some() {
            return Status::Waiting;
        }
        match self.entries.last().map(|entry| entry.fact.innermost()) {
            None | Some(Fact::Reopened { .. }) => Status::Queued,
            Some(Fact::Faulted { .. } | Fact::Waiting { .. }) => Status::Waiting,
            Some(_) => Status::Running,
        }
    }

    /// The facts of the run's entries, oldest first.
    fn facts(&self) -> impl DoubleEndedIterator<Item = &Fact> {
        self.entries.iter().map(|entry| &entry.fact)
    }
}
