//! A question that a run puts to people. Every approval is one of these.

use serde::{Deserialize, Serialize};

use super::Stop;
use crate::event::{Destination, RepoName, Timestamp};
use crate::harness::Criterion;
use crate::id::QuestionId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Question {
    pub id: QuestionId,
    /// The way down to the sub-agent that asks. It is empty if the top run does.
    pub lineage: Vec<usize>,
    pub subject: Subject,
    /// What is being decided, in Markdown.
    pub text: String,
    pub to: Option<Destination>,
    /// The people who may answer. Operators always may.
    pub deciders: Vec<String>,
    pub since: Timestamp,
    pub until: Timestamp,
    /// Whether it counts as approved if nobody answers in time.
    #[serde(rename = "approves_in_the_end")]
    pub approves_on_timeout: bool,
    /// Whether no attempt can follow the one that it is about. This only serves to warn whoever decides.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_last_attempt: bool,
}

/// What a question is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    /// May the next tool call run?
    Tool,
    /// Is this criterion met? `judged` is the judges' verdict, if they were asked.
    Criterion { id: String, judged: Option<bool> },
    /// May the best attempt be published? If `may_retry` is set, a rejection with a note leads to another attempt.
    Publishing { stop: Stop, may_retry: bool },
    /// May the criterion `id` push the last attempt for CI? An approval covers publishing it too.
    Pushing { id: String },
    /// The agent asks the requester something, with its next tool call.
    User,
    /// Are the drafted criteria right?
    Goal,
    /// Which repository is the request about? `more` counts those that are not offered by name.
    Repository { offered: Vec<RepoName>, more: usize },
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
    pub fn accepts_text_answer(&self) -> bool {
        matches!(self, Self::User | Self::Goal | Self::Repository { .. })
    }
}
