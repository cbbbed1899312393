//! What the journal records about a run. These types are the stored format.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Audience, Changes, CommandRecord, Memory, Pin, Proof, Pull, Push, Question, Status, Stop,
    SubagentTask, Withheld,
};
use crate::controller::Weighing;
use crate::conversation::{Attachment, Reply, ToolResult, ToolSpec, Turn, Usage};
use crate::event::{Answer, RepoName, Timestamp};
use crate::harness::{Category, Point};
use crate::id::{HarnessId, RunId};

/// The version of everything stored. A build refuses a higher one.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub v: u32,
    pub run: RunId,
    /// Where the step stands in the run: its attempt, then its model call, counted from 1. A sub-agent's
    /// goes on with its number, and its own path.
    pub path: Vec<u32>,
    pub at: Timestamp,
    pub took_ms: u64,
    pub fact: Fact,
}

impl Entry {
    pub fn took(&self) -> Duration {
        Duration::from_millis(self.took_ms)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    /// `pull` is the pull request that the thread's earlier runs made or added to.
    Started {
        harness: HarnessId,
        earlier: Vec<Turn>,
        pull: Option<Pull>,
        /// The criteria that people have set for the thread.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        goal: Vec<String>,
        /// An outsider's text has been in the thread.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_tainted: bool,
        /// The repository that the thread's last run chose.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        repo: Option<RepoName>,
    },
    /// The author may ask this agent for work.
    Authorized,
    /// As `Authorized`, with more for the model to know. The requests in `merged` share this run.
    Framed {
        context: String,
        merged: Vec<u64>,
    },
    /// The thread is under its hourly cap.
    Admitted,
    Screened {
        is_request: bool,
        reason: String,
        usage: Usage,
    },
    Attached(Vec<Attachment>),
    Pinned(Box<Pin>),
    /// What the run learnt before its first model call. `tools` are those of its MCP servers.
    Oriented {
        notes: String,
        tools: Vec<ToolSpec>,
        is_tainted: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        audience: Option<Audience>,
        /// The tools whose results count as outside text for this agent.
        #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
        outside_tools: BTreeSet<String>,
    },
    /// Criteria for a `/goal`. There are none if the model's reply was of no use.
    Drafted {
        criteria: Vec<String>,
        usage: Usage,
    },
    GoalSet(Vec<String>),
    /// The one of the agent's repositories that the request is about.
    Chose(RepoName),
    /// The requester wrote again. That request has no run of its own.
    Steered {
        request: u64,
        text: String,
    },
    Asked(Box<Question>),
    Answered {
        answer: Answer,
    },
    Hooked {
        point: Point,
        ruling: HookRuling,
    },
    /// A new conversation starts here. `context_tokens` is what an overflow showed the limit to be.
    Compacted {
        summary: String,
        context_tokens: Option<usize>,
        usage: Usage,
    },
    /// One for each of the next calls.
    Spawned(Vec<SubagentTask>),
    /// An entry of the run's sub-agent with this index.
    Within {
        child: usize,
        entry: Box<Entry>,
    },
    Voted {
        vote: Vote,
        usage: Usage,
    },
    Replied(Reply),
    /// An engine made a whole attempt, or this is how it failed.
    EngineRan {
        answer: Result<String, String>,
        changes: Changes,
        commands: Vec<CommandRecord>,
        usage: Usage,
    },
    /// The next call is about to run. With no result after this, its outcome is unknown.
    Began,
    ToolReturned {
        result: ToolResult,
        changes: Changes,
        commands: Vec<CommandRecord>,
        /// What the call asked to remember.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        memory: Option<Box<Memory>>,
    },
    /// The daemon spoke to the model: a warning, or feedback. With that, the files may go back to an attempt's.
    Told {
        text: String,
        restored: Option<usize>,
    },
    /// The model's last reply is an attempt, and this is what it changed.
    Attempted {
        diff: String,
    },
    /// Some of the attempt's grades, or the last of them. One takes the place of an earlier one with its ID.
    Graded {
        grades: Vec<Grade>,
        commands: Vec<CommandRecord>,
        usage: Usage,
        is_last: bool,
    },
    /// The judge's reply was no verdict.
    Misgraded {
        reply: String,
        problem: String,
        usage: Usage,
    },
    /// The controller's decision on an attempt that fell short, with attempts left.
    Weighed(Weighing),
    /// The attempt is on a scratch branch, for GitHub's checks.
    Submitted(Push),
    Waiting {
        until: Timestamp,
        why: String,
    },
    Faulted {
        cause: String,
        retry_at: Timestamp,
        /// What an engine had used when it asked for a later try.
        usage: Usage,
    },
    /// The fallback model takes over, from the start of the current attempt.
    FellBack {
        cause: String,
    },
    /// There will be no more attempts, and the best is about to be pushed.
    Decided(Stop),
    /// The branch had moved. This is the best attempt carried over, as a new one on a new commit.
    Rebased {
        commit: String,
        changes: Changes,
        diff: String,
        /// Where our own pull request now leaves its base.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        branch_point: Option<String>,
    },
    Pushed(Push),
    Withheld(Withheld),
    Proposed(Pull),
    Ended(Ending),
    /// A dead run was retried. Its generation rises, and its limits start again.
    Reopened {
        by: String,
    },
    /// The store lost a part of the run's journal, so the entries before this one no longer count. The numbers keep
    /// the names of its later messages and questions apart from those that it has used.
    Salvaged {
        generation: u32,
        questions: u32,
    },
}

/// What the hooks at one point made of it, together.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HookRuling {
    pub context: Vec<String>,
    /// In place of the next call's.
    pub arguments: Option<String>,
    pub refusal: Option<String>,
    /// Why the attempt fails.
    pub failure: Option<String>,
}

/// One judge's answers, by criterion: whether it passed, and why.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Vote {
    pub judge: String,
    pub answers: BTreeMap<String, (bool, String)>,
}

impl Fact {
    /// Itself, or the sub-agent's that it holds.
    pub fn innermost(&self) -> &Self {
        if let Self::Within { entry, .. } = self {
            entry.fact.innermost()
        } else {
            self
        }
    }

    /// What a model was paid for this.
    pub fn usage(&self) -> Option<Usage> {
        match self {
            Self::Replied(Reply { usage, .. })
            | Self::Faulted { usage, .. }
            | Self::EngineRan { usage, .. }
            | Self::Screened { usage, .. }
            | Self::Graded { usage, .. }
            | Self::Drafted { usage, .. }
            | Self::Compacted { usage, .. }
            | Self::Voted { usage, .. }
            | Self::Misgraded { usage, .. } => Some(*usage),
            Self::Within { entry, .. } => entry.fact.usage(),
            _ => None,
        }
    }

    /// Whether it must be stored before anything slow begins: it was dear, or it announces an effect outside.
    pub fn is_precious(&self) -> bool {
        match self {
            Self::Screened { .. }
            | Self::Replied(_)
            | Self::EngineRan { .. }
            | Self::Weighed(_)
            | Self::Began
            | Self::FellBack { .. }
            | Self::Graded { .. }
            | Self::Misgraded { .. }
            | Self::Submitted(_)
            | Self::Decided(_)
            | Self::Rebased { .. }
            | Self::Drafted { .. }
            | Self::Compacted { .. }
            | Self::Voted { .. }
            | Self::Asked(_)
            | Self::Answered { .. }
            | Self::Hooked { .. }
            | Self::Pushed(_) => true,
            Self::Within { entry, .. } => entry.fact.is_precious(),
            Self::ToolReturned { commands, .. } => !commands.is_empty(),
            Self::Started { .. }
            | Self::Authorized
            | Self::Framed { .. }
            | Self::Admitted
            | Self::Oriented { .. }
            | Self::GoalSet(_)
            | Self::Chose(_)
            | Self::Steered { .. }
            | Self::Spawned(_)
            | Self::Attached(_)
            | Self::Pinned(_)
            | Self::Told { .. }
            | Self::Attempted { .. }
            | Self::Waiting { .. }
            | Self::Faulted { .. }
            | Self::Withheld(_)
            | Self::Proposed(_)
            | Self::Ended(_)
            | Self::Salvaged { .. }
            | Self::Reopened { .. } => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grade {
    pub id: String,
    pub outcome: GradeOutcome,
    /// What it adds to the attempt's error.
    pub error: f64,
    pub reason: String,
    /// The end of a failed command's or check's output, for the agent.
    pub output: String,
    pub base_was_red: bool,
    /// It failed without showing how badly, as a broken build does. The criterion's worst count in any attempt
    /// is then added to its error, so that it never looks better than one that was counted.
    #[serde(rename = "uncounted")]
    pub is_uncounted: bool,
    pub category: Option<Category>,
    /// `None` if it was not graded.
    #[serde(default)]
    pub by: Option<Decider>,
    /// One for each command that it ran.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub proof: Vec<Proof>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decider {
    Code,
    /// The repository's own CI.
    Ci,
    Judge,
    Person,
}

impl GradeOutcome {
    /// Whether it was checked, and did not pass.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::Unverified)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GradeOutcome {
    Passed,
    Failed,
    /// It was checked, and the result settles nothing. It counts as failed.
    Unverified,
    /// It does not apply to this attempt.
    Skipped,
    /// It applies, and was not worth its cost. It counts as failed.
    NotReached,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub status: Status,
    pub stop: Stop,
    /// What the requester is told. `None` is silence.
    pub reply: Option<String>,
}
