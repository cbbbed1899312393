//! A run as a fold over its journal entries, with no I/O.
//!
//! A live run and a resumed one go through the same [`Run::apply`], and [`Run::next`] names the step that
//! follows. Whatever is not in an entry does not survive a crash, and nothing here needs it to.

mod audience;
mod calls;
mod changes;
mod command;
mod dead_letter;
mod decide;
mod effect;
mod entry;
mod family;
mod fold;
#[cfg(test)]
mod fuzz;
mod goal;
mod head;
mod health;
mod incidents;
mod memory;
mod outline;
mod proof;
mod question;
mod repeats;
mod report;
mod room;
mod spending;
mod step;
mod stop;
mod target;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

pub use audience::{Audience, Readers};
pub use changes::{Changes, Edit, Edits, File, Mode, as_text};
pub use command::CommandRecord;
pub use dead_letter::{DeadItem, DeadLetter};
pub use decide::Experience;
pub use effect::{Effect, Notes, Repeat};
pub use entry::{Decider, Ending, Entry, FORMAT, Fact, Grade, GradeOutcome, HookRuling, Vote};
pub use family::{Ready, SubagentTask};
pub use head::{Awaited, Claim, Head, Record, RunRef};
pub use health::{Health, Sample};
pub use incidents::{Incident, Incidents, Troubles};
pub use memory::{Memory, MemoryView};
pub use outline::Outline;
pub use proof::{Alteration, Altered, Names, Proof, Ruling};
pub use question::{Asking, Question, Subject};
use repeats::Repeats;
pub use report::{Report, Row};
pub use spending::{Day, Spent};
pub use step::{Action, NOTHING_TO_REPORT, Notice, Step};
pub use stop::{Halt, Status, Stop};
pub use target::{BRANCH_PREFIX, Fate, Pin, Pull, Push, Remote, Withheld};

use crate::command::Goal;
use crate::controller::{self, best_index};
use crate::conversation::{Attachment, ToolCall, ToolResult, ToolSpec, Turn, Usage};
use crate::event::{Answer, Origin, RepoName, Request, Timestamp};
use crate::harness::Point;
use crate::id::{HarnessId, RunId};
use crate::text::{join, numbered};

/// Why a run waits, when it is for room under `limits.thread_runs_per_hour`.
pub const THREAD_IS_AT_CAP: &str = "the thread is at its limit of runs an hour";

#[derive(Clone, Debug)]
pub struct Run {
    pub id: RunId,
    /// A sub-agent's is not its request's.
    pub agent: String,
    pub request: Request,
    pub entries: Vec<Entry>,
    pub generation: u32,
    pub harness: Option<HarnessId>,
    pub earlier: Vec<Turn>,
    pub thread_pull: Option<Pull>,
    /// For an agent that has several: the one that the thread last worked in, and the one that this run does.
    pub thread_repo: Option<RepoName>,
    pub chosen_repo: Option<RepoName>,
    pub attachments: Vec<Attachment>,
    pub pin: Option<Pin>,
    pub changes: Changes,
    pub attempts: Vec<Attempt>,
    pub commands: Vec<CommandRecord>,
    pub trial: Option<CiWait>,
    pub rebases: u32,
    /// The index of the entry at which the fallback model took over.
    pub fell_back_at: Option<usize>,
    /// For a sub-agent, the changes that its parent had made when it began. It is not graded on those.
    pub inherited: Changes,
    /// Its writes to memory, which are stored when it has answered.
    remembered: Vec<Memory>,
    /// The files as the current attempt found them.
    attempt_began_with: Changes,
    pub pushed: Option<Push>,
    pub proposed: Option<Pull>,
    pub withheld: Option<Withheld>,
    pub usage: Usage,
    /// Faults since the last step that worked.
    pub faults: u32,
    pub ending: Option<Ending>,
    pub goal: Vec<String>,
    /// The criteria that wait to be accepted.
    pub draft: Vec<String>,
    /// What the requester has added since.
    pub steers: Vec<String>,
    pub question: Option<Question>,
    pub questions_asked: u32,
    /// On the criteria that are being judged.
    pub votes: Vec<Vote>,
    pub mcp_tools: Vec<ToolSpec>,
    /// The agent's to-do list, as people see it.
    pub plan: String,
    /// `STATE.md`, if the run has written it.
    pub state: Option<String>,
    /// The index of the entry at which the conversation was last started afresh.
    pub compacted_at: Option<usize>,
    /// The model's limit, if it was learnt from an overflow.
    pub context_tokens: Option<usize>,
    /// What hooks have added, for the next model call.
    pub notes: Vec<String>,
    /// It has read an outsider's text, so it cannot write memory that others see.
    pub is_tainted: bool,
    /// Who reads its answer, if its agent has memory.
    pub audience: Option<Audience>,
    /// The tools whose results are outside text, beside those built-in ones whose results always are.
    outside_tools: BTreeSet<String>,
    pub is_subagent: bool,
    /// False for a sub-agent that reads a repository of its own.
    pub shares_files: bool,
    pub children: Vec<Run>,
    /// The tools that it was warned about repeating.
    pub repeated: BTreeSet<String>,
    /// How many of them have given their result.
    collected: usize,
    drafts: u32,
    is_goal_set: bool,
    is_oriented: bool,
    /// Nobody graded a `human` criterion, so another attempt is of no use.
    is_unattended: bool,
    rulings: Vec<(Subject, Answer)>,
    /// The digest of the answer and the diff that may be published.
    approved: Option<String>,
    /// The points whose hooks have run for the step at hand.
    hooked: BTreeSet<Point>,
    /// Why a hook refused the next call.
    denial: Option<String>,
    /// Why a hook failed the current attempt.
    doom: Option<String>,
    /// What the model is told beside the request's own context.
    frame: Vec<String>,
    /// Each with the call that met it. The same call can mend it.
    gaps: Vec<(String, String)>,
    phase: Phase,
    used: Allowance,
    wake_at: Option<Timestamp>,
    /// Attempts before this one were made on a commit that the branch has left behind.
    first_eligible: usize,
    /// Model calls in the current attempt.
    turn: u32,
    unusable_replies: u32,
    repeats: Repeats,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Attempt {
    pub answer: String,
    pub diff: String,
    pub grades: Vec<Grade>,
    /// `None` until every criterion has its grade.
    pub error: Option<f64>,
    #[serde(skip)]
    pub changes: Changes,
    /// The date of its commit.
    #[serde(skip)]
    pub at: Timestamp,
}

impl Attempt {
    fn new(answer: String, diff: String, changes: Changes, at: Timestamp) -> Self {
        Self {
            answer,
            diff,
            grades: Vec::new(),
            error: None,
            changes,
            at,
        }
    }

    pub fn failed(&self) -> impl Iterator<Item = &Grade> {
        self.grades.iter().filter(|grade| {
            matches!(
                grade.outcome,
                GradeOutcome::Failed | GradeOutcome::Unverified | GradeOutcome::NotReached
            )
        })
    }
}

/// An attempt that is waiting for GitHub's checks.
#[derive(Clone, Debug)]
pub struct CiWait {
    pub push: Push,
    pub since: Timestamp,
    pub last_seen: Option<String>,
}

#[derive(Clone, Debug)]
enum Phase {
    Queued,
    Authorizing,
    Screening,
    Admitting,
    Thinking,
    /// Every call gets a result before anything else happens, or the vendor refuses the conversation.
    Calling {
        calls: VecDeque<ToolCall>,
        state: Calls,
        then: Box<Phase>,
    },
    Warning(Notice),
    Answering(String),
    Grading {
        tries: u32,
        problem: Option<String>,
    },
    Deciding,
    /// The controller wants another attempt.
    Continuing,
    GivingUp(controller::Outcome),
    Pushing(Stop),
    Proposing(Stop, Push),
    Stopping(Stop),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Calls {
    Ready,
    /// The first has begun.
    Begun,
    Refused,
}

impl Calls {
    fn settled(self) -> Self {
        if self == Self::Begun {
            Self::Ready
        } else {
            self
        }
    }
}

impl Phase {
    /// With no call under way.
    fn settled(self) -> Self {
        match self {
            Self::Calling { calls, state, then } => Self::Calling {
                calls,
                state: state.settled(),
                then,
            },
            phase => phase,
        }
    }
}

/// What this generation has used of the run's limits.
#[derive(Clone, Copy, Debug, Default)]
struct Allowance {
    steps: u32,
    spent: Spent,
    time: Duration,
}

#[derive(Debug, thiserror::Error)]
#[error("entry {index} of run {run} cannot follow the entries before it")]
pub struct IllegalEntry {
    run: RunId,
    index: usize,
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
            earlier: Vec::new(),
            thread_pull: None,
            thread_repo: None,
            chosen_repo: None,
            attachments: Vec::new(),
            pin: None,
            commands: Vec::new(),
            trial: None,
            rebases: 0,
            fell_back_at: None,
            inherited: Changes::new(),
            remembered: Vec::new(),
            attempt_began_with: Changes::new(),
            pushed: None,
            proposed: None,
            withheld: None,
            changes: Changes::new(),
            attempts: Vec::new(),
            usage: Usage::default(),
            faults: 0,
            ending: None,
            goal: Vec::new(),
            draft: Vec::new(),
            steers: Vec::new(),
            question: None,
            questions_asked: 0,
            votes: Vec::new(),
            mcp_tools: Vec::new(),
            plan: String::new(),
            state: None,
            compacted_at: None,
            context_tokens: None,
            notes: Vec::new(),
            is_tainted: false,
            audience: None,
            outside_tools: BTreeSet::new(),
            is_subagent: false,
            shares_files: true,
            children: Vec::new(),
            repeated: BTreeSet::new(),
            collected: 0,
            drafts: 0,
            is_goal_set: false,
            is_oriented: false,
            is_unattended: false,
            rulings: Vec::new(),
            approved: None,
            hooked: BTreeSet::new(),
            denial: None,
            doom: None,
            frame: Vec::new(),
            gaps: Vec::new(),
            phase: Phase::Queued,
            used: Allowance::default(),
            wake_at: None,
            first_eligible: 0,
            turn: 0,
            unusable_replies: 0,
            repeats: Repeats::default(),
        }
    }

    /// Folds those of a thread's entries that belong to `request`.
    pub fn fold<'a>(
        request: Request,
        entries: impl IntoIterator<Item = &'a Entry>,
    ) -> Result<Self, IllegalEntry> {
        let mut run = Self::new(request);
        let id = run.id.clone();
        let own = Vec::from_iter(entries.into_iter().filter(|entry| entry.run == id));
        let is_fresh_start = |entry: &&Entry| matches!(entry.fact, Fact::Salvaged { .. });
        for entry in &own[own.iter().rposition(is_fresh_start).unwrap_or(0)..] {
            run.apply((*entry).clone())?;
        }
        Ok(run)
    }

    fn entry(&self, fact: Fact, at: Timestamp, took: Duration) -> Entry {
        let attempts = self.attempts.len() as u32;
        let path = match (&fact, &self.phase) {
            (Fact::Decided(_) | Fact::Ended(_) | Fact::Reopened { .. }, _)
            | (_, Phase::Pushing(_) | Phase::Proposing(..))
            | (
                _,
                Phase::Queued
                | Phase::Authorizing
                | Phase::Screening
                | Phase::Admitting
                | Phase::Stopping(_)
                | Phase::GivingUp(_),
            ) => vec![],
            (_, Phase::Thinking) => vec![attempts + 1, self.turn + 1],
            (_, Phase::Calling { .. } | Phase::Warning(_)) => vec![attempts + 1, self.turn],
            (_, Phase::Answering(_)) => vec![attempts + 1],
            (_, Phase::Grading { .. } | Phase::Deciding | Phase::Continuing) => vec![attempts],
        };
        Entry {
            v: FORMAT,
            run: self.id.clone(),
            path,
            at,
            took_ms: took.as_millis() as u64,
            fact,
        }
    }

    /// The request's text, without a `/goal` or a `/rubric` around it.
    pub fn asked_for(&self) -> String {
        match self.goal_command() {
            Some(Goal::Draft(task) | Goal::Set { task, .. }) => task,
            _ => self.request.text.clone(),
        }
    }

    /// The request as a model reads it.
    pub fn task(&self) -> String {
        let text = self.asked_for();
        let goal = (!self.goal.is_empty()).then(|| {
            format!(
                "The requester will accept an answer only if:\n{}",
                numbered(&self.goal)
            )
        });
        match join(
            self.request.context.iter().chain(&self.frame).chain(&goal),
            "\n\n",
        ) {
            context if context.is_empty() => text,
            context => format!("{text}\n\n<context>\n{context}\n</context>"),
        }
    }

    /// Its time at work.
    pub fn time_used(&self) -> Duration {
        self.used.time
    }

    /// The calls that have no result yet.
    pub fn pending_calls(&self) -> impl Iterator<Item = &ToolCall> {
        let calls = if let Phase::Calling { calls, .. } = &self.phase {
            Some(calls)
        } else {
            None
        };
        calls.into_iter().flatten()
    }

    pub fn results(&self) -> impl DoubleEndedIterator<Item = &ToolResult> {
        self.entries.iter().filter_map(|entry| {
            if let Fact::ToolReturned { result, .. } = &entry.fact {
                Some(result)
            } else {
                None
            }
        })
    }

    /// Each call that has a result, with it.
    pub fn exchanges(&self) -> impl Iterator<Item = (&ToolCall, &ToolResult)> {
        let replies = self.entries.iter().filter_map(|entry| {
            if let Fact::Replied(reply) = &entry.fact {
                Some(reply)
            } else {
                None
            }
        });
        replies.flat_map(|reply| &reply.calls).zip(self.results())
    }

    /// As it stood when the attempt with this index had been made, and not yet graded.
    pub fn at_attempt(&self, index: usize) -> Result<Self, IllegalEntry> {
        let mut then = Self::new(self.request.clone());
        for entry in &self.entries {
            if then.attempts.len() > index {
                break;
            }
            then.apply(entry.clone())?;
        }
        Ok(then)
    }

    /// What its tools could not read.
    pub fn gaps(&self) -> BTreeSet<&str> {
        self.gaps.iter().map(|(_, gap)| gap.as_str()).collect()
    }

    pub fn status(&self) -> Status {
        match (
            &self.ending,
            self.entries.last().map(|entry| entry.fact.innermost()),
        ) {
            (Some(ending), _) => ending.status,
            (None, _) if self.question.is_some() => Status::Waiting,
            (None, None | Some(Fact::Reopened { .. })) => Status::Queued,
            (None, Some(Fact::Faulted { .. } | Fact::Waiting { .. })) => Status::Waiting,
            (None, Some(_)) => Status::Running,
        }
    }

    /// Whether nobody has yet confirmed that the author may ask.
    pub fn is_unvetted(&self) -> bool {
        matches!(self.phase, Phase::Queued | Phase::Authorizing)
    }

    pub fn is_admitted(&self) -> bool {
        !self.is_unvetted() && !matches!(self.phase, Phase::Admitting | Phase::Screening)
    }

    /// Whether later runs of the thread take it for a part of the conversation. Nobody saw a dry run's answer.
    pub fn is_a_turn(&self) -> bool {
        let is_webhook = matches!(self.request.origin, Origin::Webhook { .. });
        // An event that was cancelled before any work must not reach the model as history.
        let is_withdrawn = is_webhook && self.status() == Status::Cancelled && !self.is_admitted();
        self.status() != Status::Ignored && !self.request.is_dry && !is_withdrawn
    }

    /// Whether it had to wait because its thread had reached the hourly cap.
    pub fn was_delayed(&self) -> bool {
        let is_delay =
            |fact: &Fact| matches!(fact, Fact::Waiting { why, .. } if why == THREAD_IS_AT_CAP);
        self.entries.iter().any(|entry| is_delay(&entry.fact))
    }

    /// Whether the last entry settled that this is a request to work on.
    pub fn was_just_taken(&self) -> bool {
        let last = self.entries.last().map(|entry| &entry.fact);
        matches!(
            (&self.phase, last),
            (
                Phase::Thinking,
                Some(Fact::Admitted | Fact::Screened { .. })
            )
        )
    }

    /// One number for each graded attempt.
    pub fn errors(&self) -> Vec<f64> {
        self.attempts
            .iter()
            .map_while(|attempt| attempt.error)
            .collect()
    }

    /// Of the graded attempts on the commit that the run is pinned to.
    pub fn best_index(&self) -> Option<usize> {
        best_index(self.errors().get(self.first_eligible..)?)
            .map(|index| self.first_eligible + index)
    }

    /// The attempt to answer with. One that was not graded never displaces one that was.
    pub fn best(&self) -> Option<&Attempt> {
        self.attempts
            .get(self.best_index().unwrap_or(self.first_eligible))
    }

    /// The open pull request whose head the run works on.
    pub fn pinned_pull(&self) -> Option<&Pull> {
        self.pin.as_ref()?.remote.as_ref()?.pull.as_ref()
    }
}

#[cfg(test)]
mod tests;
