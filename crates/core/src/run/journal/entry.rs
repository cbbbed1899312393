//! What the journal records about a run: one entry for each thing that happened.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{
    Audience, Changes, CommandRecord, Differences, Ending, EngineCall, EngineUpdate, Grade, Memory,
    Pin, Pull, Push, Question, Stop, Vote, Withheld,
};
use crate::controller::Weighing;
use crate::conversation::{Attachment, LostCall, Reply, ToolResult, ToolSpec, Turn, Usage};
use crate::event::ReviewPart;
use crate::event::{Answer, Discussion, RepoName, Timestamp};
use crate::harness::Point;
use crate::id::{HarnessId, RunId};
use crate::run::review::Progress;

/// The newest version of the stored format. A build refuses a higher one.
pub const FORMAT: u32 = 2;
/// A value is stored as this version unless it needs a later one, so that an older daemon can read all that it
/// understands while a cluster is upgraded.
pub const FIRST_FORMAT: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The oldest [`FORMAT`] that can hold it.
    pub v: u32,
    pub run: RunId,
    /// Where the step stands in the run: its attempt, then its model call, counted from 1. What comes before
    /// an attempt's first call has the call 0. For a sub-agent, its number and its own path follow.
    pub path: Vec<u32>,
    pub at: Timestamp,
    pub took_ms: u64,
    pub fact: Fact,
    /// Files that belong among the fact's `changes`, each as a difference from the one that the run had before.
    #[serde(default, skip_serializing_if = "Differences::is_empty")]
    pub differences: Differences,
}

impl Entry {
    pub fn took(&self) -> Duration {
        Duration::from_millis(self.took_ms)
    }
}

/// Something that happened to a run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fact {
    Started {
        harness: HarnessId,
        /// The thread's conversation so far.
        earlier: Vec<Turn>,
        /// The pull request that the thread's earlier runs made or added to.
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
    /// The run is authorized, and there is more for the model to know. The requests in `merged` share this run.
    #[serde(rename = "framed")]
    AuthorizedWithContext {
        context: String,
        merged: Vec<u64>,
    },
    /// The run is authorized, and is to answer all these parts of a review.
    AuthorizedForReview {
        parts: Vec<ReviewPart>,
    },
    /// The thread is under its hourly cap.
    Admitted,
    DiscussionRead(Box<Discussion>),
    /// A model decided whether the message is a request.
    #[serde(rename = "screened")]
    IntentChecked {
        is_request: bool,
        reason: String,
        usage: Usage,
    },
    Attached(Vec<Attachment>),
    Pinned(Box<Pin>),
    /// This is what the run learned before its first model call. `tools` are those of its MCP servers.
    #[serde(rename = "oriented")]
    ContextGathered {
        notes: String,
        tools: Vec<ToolSpec>,
        is_tainted: bool,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        audience: Option<Audience>,
        /// The tools whose results count as outside text for this agent.
        #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
        outside_tools: BTreeSet<String>,
        /// The repository's conventions and checks. They are apart from `notes`, because they seldom change.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        repository: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        folder_conventions: Option<ConventionFiles>,
    },
    /// A model drafted criteria for a `/goal`. There are none if its reply was of no use.
    Drafted {
        criteria: Vec<String>,
        usage: Usage,
    },
    GoalSet(Vec<String>),
    /// The request is about this one of the agent's repositories.
    #[serde(rename = "chose")]
    RepositoryChosen(RepoName),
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
    /// A sub-agent starts for each of the next calls.
    Spawned(Vec<SubagentTask>),
    /// Something happened to the sub-agent with this index.
    #[serde(rename = "within")]
    InSubagent {
        child: usize,
        entry: Box<Entry>,
    },
    Voted {
        vote: Vote,
        usage: Usage,
    },
    Replied(Reply),
    /// It only counts what the call cost. What became of the step is the next fact.
    CallLost(LostCall),
    /// An engine began a model call. If a crash leaves the call with no end, it is counted as `estimate`.
    EngineCallBegan {
        number: u64,
        model: String,
        estimate: Usage,
    },
    EngineCall(Box<EngineCall>),
    EngineUpdate(Box<EngineUpdate>),
    /// An engine made a whole attempt. If it failed, `answer` says how. `usage` is what no `EngineCall` has counted.
    EngineRan {
        answer: Result<String, String>,
        changes: Changes,
        commands: Vec<CommandRecord>,
        usage: Usage,
    },
    /// The next call is about to run. With no result after this, its outcome is unknown.
    #[serde(rename = "began")]
    CallBegan,
    ToolReturned {
        result: ToolResult,
        changes: Changes,
        commands: Vec<CommandRecord>,
        /// What the call asked to remember.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        memory: Option<Box<Memory>>,
    },
    /// The daemon gave the model a warning or feedback. The files go back to those of the attempt `restored`, if any.
    Told {
        text: String,
        restored: Option<usize>,
        /// The files of conventions that `text` holds.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        conventions: Vec<String>,
    },
    /// One piece of a review's work is done.
    Reviewed {
        progress: Box<Progress>,
        commands: Vec<CommandRecord>,
        usage: Usage,
    },
    /// The model's last reply is an attempt, and this is what it changed.
    Attempted {
        diff: String,
    },
    /// These are some of the attempt's grades. Each replaces an earlier grade with the same ID.
    Graded {
        grades: Vec<Grade>,
        commands: Vec<CommandRecord>,
        usage: Usage,
        is_last: bool,
    },
    /// The judge's reply held no verdict.
    #[serde(rename = "misgraded")]
    VerdictUnreadable {
        reply: String,
        problem: String,
        usage: Usage,
    },
    /// An attempt fell short with attempts left, and the controller decided whether to go on.
    #[serde(rename = "weighed")]
    ControllerDecided(Weighing),
    /// The attempt is on a scratch branch, for the forge's checks.
    #[serde(rename = "submitted")]
    PushedForChecks(Push),
    Waiting {
        until: Timestamp,
        why: String,
    },
    /// A step failed, and will be tried again.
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
    #[serde(rename = "decided")]
    PublishingDecided(Stop),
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
    /// The push is in this pull request.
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

/// What the hooks at one point decided, taken together.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct HookRuling {
    /// What they add for the model to know.
    pub context: Vec<String>,
    /// These replace the arguments of the next call.
    pub arguments: Option<String>,
    /// Why the step at hand must not go ahead.
    pub refusal: Option<String>,
    /// Why the attempt fails.
    pub failure: Option<String>,
}

/// The files of conventions that a repository's folders have on its base branch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ConventionFiles {
    pub commit: String,
    pub paths: Vec<String>,
}

/// What a `task` call asks of a sub-agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SubagentTask {
    pub agent: String,
    pub task: String,
    pub shares_files: bool,
}

impl Fact {
    /// The sub-agent's fact that this one wraps, or else this one.
    pub fn innermost(&self) -> &Self {
        if let Self::InSubagent { entry, .. } = self {
            entry.fact.innermost()
        } else {
            self
        }
    }

    /// What a model was paid for this.
    pub fn usage(&self) -> Option<Usage> {
        match self {
            Self::Replied(Reply { usage, .. })
            | Self::CallLost(LostCall { usage, .. })
            | Self::Faulted { usage, .. }
            | Self::EngineRan { usage, .. }
            | Self::IntentChecked { usage, .. }
            | Self::Graded { usage, .. }
            | Self::Reviewed { usage, .. }
            | Self::Drafted { usage, .. }
            | Self::Compacted { usage, .. }
            | Self::Voted { usage, .. }
            | Self::VerdictUnreadable { usage, .. } => Some(*usage),
            Self::EngineCall(call) => Some(call.usage),
            Self::InSubagent { entry, .. } => entry.fact.usage(),
            _ => None,
        }
    }

    /// The inbox sequences of the requests that it takes into its run, and that need no run of their own.
    pub fn merged_requests(&self) -> &[u64] {
        match self {
            Self::AuthorizedWithContext { merged, .. } => merged,
            Self::Steered { request, .. } => std::slice::from_ref(request),
            Self::Answered { answer } => answer.request.as_slice(),
            _ => &[],
        }
    }

    /// Whether it must be stored before anything slow begins, because it was expensive or announces an effect outside.
    pub fn needs_flush(&self) -> bool {
        match self {
            Self::IntentChecked { .. }
            | Self::Replied(_)
            | Self::CallLost(_)
            | Self::EngineCallBegan { .. }
            | Self::EngineCall(_)
            | Self::EngineUpdate(_)
            | Self::EngineRan { .. }
            | Self::ControllerDecided(_)
            | Self::CallBegan
            | Self::FellBack { .. }
            | Self::Graded { .. }
            | Self::Reviewed { .. }
            | Self::VerdictUnreadable { .. }
            | Self::PushedForChecks(_)
            | Self::PublishingDecided(_)
            | Self::Rebased { .. }
            | Self::Drafted { .. }
            | Self::Compacted { .. }
            | Self::Voted { .. }
            | Self::Asked(_)
            | Self::Answered { .. }
            | Self::Hooked { .. }
            | Self::Pushed(_) => true,
            Self::InSubagent { entry, .. } => entry.fact.needs_flush(),
            Self::ToolReturned { commands, .. } => !commands.is_empty(),
            Self::Started { .. }
            | Self::Authorized
            | Self::AuthorizedWithContext { .. }
            | Self::AuthorizedForReview { .. }
            | Self::Admitted
            | Self::DiscussionRead(_)
            | Self::ContextGathered { .. }
            | Self::GoalSet(_)
            | Self::RepositoryChosen(_)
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
