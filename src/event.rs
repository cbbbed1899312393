//! What a thread's inbox holds: requests, which run in order, and signals, which skip the line.

use std::fmt;

use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::chat::Goal;
use crate::conversation::{ToolCall, Turn};
use crate::id::{EventId, HarnessId, QuestionId, RunId, ThreadId};
use crate::message::{Destination, Envelope};

pub type Timestamp = DateTime<Utc>;

/// Stands for the author when a check has failed. No login can be this.
pub const CHECKS: &str = "(checks)";

/// Something an agent was asked to do. It carries the rules of the trigger that matched, so a worker needs
/// nothing else to vet it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub event: EventId,
    pub thread: ThreadId,
    pub received_at: Timestamp,
    pub origin: Origin,
    pub text: String,
    /// The person's own words, if a template made `text` of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub said: Option<String>,
    /// What the model should know about where the request was made.
    pub context: Option<String>,
    /// When set, a model first decides by this sentence whether the text is a request at all.
    pub intent: Option<String>,
    /// It is worked on and graded, and nothing of it is shown on Slack or GitHub.
    pub is_dry: bool,
}

impl Request {
    pub fn new(event: EventId, thread: ThreadId, origin: Origin, text: String, is_dry: bool) -> Self {
        Self {
            event,
            thread,
            received_at: Utc::now(),
            origin,
            text,
            said: None,
            context: None,
            intent: None,
            is_dry,
        }
    }

    /// One that an operator makes. The same `key` is the same request.
    pub fn direct(agent: &str, source: &str, key: &str, text: String, is_dry: bool) -> Self {
        let (event, thread) = (
            EventId::new(source, "run", format_args!("{key}")),
            ThreadId::new(agent, source, format_args!("{key}")),
        );
        Self::new(event, thread, Origin::Terminal, text, is_dry)
    }

    pub fn with_context(self, context: String) -> Self {
        Self { context: Some(context), ..self }
    }

    pub fn agent(&self) -> &str {
        self.thread.agent()
    }

    /// As an answer, or as a word to a run that is under way.
    pub fn words(&self) -> &str {
        self.said.as_ref().unwrap_or(&self.text)
    }

    pub fn is_trial(&self) -> bool {
        self.origin.setting().is_some()
    }

    pub fn run_id(&self) -> RunId {
        RunId::new(self.agent(), &self.event)
    }

    /// Whether a person wrote its text, in a conversation.
    pub fn is_from_person(&self) -> bool {
        match &self.origin {
            Origin::Slack(message) => message.author.is_some(),
            Origin::Github(comment) => matches!(
                comment.kind,
                CommentKind::Conversation | CommentKind::Line { .. } | CommentKind::Review
            ),
            Origin::SlackCommand { .. } | Origin::Mail(_) | Origin::Terminal => true,
            Origin::RedBranch(_)
            | Origin::Schedule(_)
            | Origin::Calendar { .. }
            | Origin::Webhook { .. }
            | Origin::Trial { .. } => false,
        }
    }

    /// Whether it can be taken into a run that is under way. A command of its own cannot, nor an operator's rerun.
    pub fn is_follow_up(&self) -> bool {
        self.is_from_person() && !self.event.is_from("operator") && Goal::parse(&self.text).is_none()
    }

    /// Who is charged for it.
    pub fn requester(&self) -> String {
        match &self.origin {
            Origin::Slack(message) => {
                format!("slack:{}", message.author.as_ref().map_or("bots", |author| &author.user))
            }
            Origin::SlackCommand { author, .. } => format!("slack:{}", author.user),
            Origin::Github(comment) => format!("github:{}", comment.author.to_lowercase()),
            Origin::RedBranch(_) => format!("github:{CHECKS}"),
            Origin::Mail(reply) => format!("mail:{}", reply.to.to_lowercase()),
            Origin::Calendar { name, .. } => format!("calendar:{name}"),
            Origin::Webhook { name, .. } => format!("webhook:{name}"),
            Origin::Schedule(Tick { name, .. }) => format!("schedule:{name}"),
            Origin::Terminal => "terminal".to_owned(),
            Origin::Trial { .. } => "trial".to_owned(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Slack(SlackMessage),
    /// A slash command leaves no message to answer under.
    SlackCommand {
        author: SlackAuthor,
        to: Destination,
    },
    Github(GithubComment),
    RedBranch(RedBranch),
    /// How to answer it.
    Mail(Envelope),
    Schedule(Tick),
    Calendar {
        name: String,
        to: Option<Destination>,
    },
    /// Later events of the thread that have come by `merge_at` share this one's run.
    Webhook {
        name: String,
        to: Option<Destination>,
        merge_at: Option<Timestamp>,
    },
    Terminal,
    /// A case, on the stored `harness`. `memory` is an entry that is on trial.
    Trial {
        setting: Box<Setting>,
        harness: HarnessId,
        memory: Option<String>,
    },
}

impl Origin {
    /// The one that the request brings with it.
    pub fn repository(&self) -> Option<&Repository> {
        match self {
            Self::Github(GithubComment { repo, .. }) | Self::RedBranch(RedBranch { repo, .. }) => Some(repo),
            Self::Trial { setting, .. } => setting.repo.as_ref(),
            Self::Slack(_)
            | Self::SlackCommand { .. }
            | Self::Mail(_)
            | Self::Schedule(_)
            | Self::Calendar { .. }
            | Self::Webhook { .. }
            | Self::Terminal => None,
        }
    }

    pub fn setting(&self) -> Option<&Setting> {
        if let Self::Trial { setting, .. } = self { Some(setting) } else { None }
    }

    pub fn tick(&self) -> Option<&Tick> {
        if let Self::Schedule(tick) = self { Some(tick) } else { None }
    }
}

/// What a case's request met, which each of its trials meets again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    /// If the request brought its own.
    pub repo: Option<Repository>,
    pub commit: Option<String>,
    pub is_fork: bool,
    pub earlier: Vec<Turn>,
    /// The thread's own.
    pub criteria: Vec<String>,
    /// Of memory.
    pub scopes: Vec<String>,
    pub recorded: Vec<Recording>,
}

/// One answer of a tool that reaches outside.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Recording {
    pub tool: String,
    #[serde(default)]
    pub arguments: serde_json::Value,
    pub result: String,
    #[serde(default)]
    pub is_error: bool,
}

impl Setting {
    /// The same tool's with the nearest arguments, since another prompt will not ask in quite the same words.
    pub fn answer_to(&self, call: &ToolCall) -> Option<&Recording> {
        let canonical = |mut arguments: serde_json::Value| {
            arguments.sort_all_objects();
            arguments.to_string()
        };
        let asked = canonical(call.arguments.parse().unwrap_or_default());
        let likeness = |it: &Recording| strsim::sorensen_dice(&asked, &canonical(it.arguments.clone()));
        self.recorded
            .iter()
            .rev()
            .filter(|it| it.tool == call.name)
            .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
    }
}

/// One instant of a schedule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tick {
    pub name: String,
    pub due: Timestamp,
    pub zone: Tz,
    pub to: Option<Destination>,
    /// The thread whose run must end first.
    pub after: Option<ThreadId>,
    /// The agent may find nothing to report, and then nothing is posted.
    pub is_quiet: bool,
}

impl Tick {
    /// `time` as people in the schedule's zone say it.
    pub fn local(&self, time: Timestamp) -> String {
        time.with_timezone(&self.zone).format("%A %-d %B %Y at %H:%M").to_string()
    }

    /// How late `now` is, if that is enough to mention.
    pub fn lateness(&self, now: Timestamp) -> Option<String> {
        match (now - self.due).num_minutes() {
            ..10 => None,
            minutes @ ..120 => Some(format!("{minutes} minutes")),
            minutes => Some(format!("{} hours", minutes / 60)),
        }
    }
}

/// A branch whose head failed a check.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RedBranch {
    pub repo: Repository,
    pub name: String,
    pub head: String,
    pub to: Option<Destination>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlackMessage {
    pub channel: String,
    pub ts: String,
    pub thread_ts: String,
    /// `None` for a bot that the trigger lists.
    pub author: Option<SlackAuthor>,
    pub files: Vec<SlackFile>,
}

impl SlackMessage {
    pub fn thread_url(&self) -> String {
        format!("https://slack.com/archives/{}/p{}", self.channel, self.thread_ts.replace('.', ""))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlackFile {
    pub name: String,
    pub media_type: String,
    pub size: u64,
    pub url: Option<String>,
}

/// A person on Slack.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlackAuthor {
    pub user: String,
    /// The event itself placed them in another workspace.
    pub foreign: bool,
    /// One for each trigger that matched.
    pub rules: Vec<SlackRule>,
}

/// What a trigger asks of an author that only Slack can confirm.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SlackRule {
    pub allow_guests: bool,
    pub allow_external: bool,
    /// They must be in one of these user groups, unless there is none.
    pub groups: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct GithubComment {
    pub repo: Repository,
    pub number: u64,
    pub on_pull_request: bool,
    pub id: u64,
    pub kind: CommentKind,
    pub author: String,
    /// The least that the author must have.
    pub permission: Permission,
    /// The issue or the pull request was opened by somebody who belongs to the repository.
    pub is_subject_ours: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommentKind {
    Conversation,
    /// On a line of a diff. Replies go under `root`, the first comment on that line.
    Line {
        root: u64,
    },
    Review,
    /// No comment, but a push to the pull request. It counts if `head` is still the head at `settled_at`.
    Push {
        head: String,
        settled_at: Timestamp,
    },
    /// No comment, but the issue was opened, or was given this label.
    Issue {
        label: Option<String>,
    },
    /// No comment, but a check failed. It counts if `head` is still the head.
    FailedCheck {
        head: String,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Permission {
    Read,
    #[default]
    Write,
    Admin,
}

impl fmt::Display for Permission {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Admin => "admin",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Repository {
    pub name: RepoName,
    /// The App's installation, when a webhook named it.
    pub installation: Option<u64>,
}

/// `owner/name`, checked so that it is safe in a URL and in a path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct RepoName(String);

impl RepoName {
    pub fn owner_and_name(&self) -> (&str, &str) {
        self.0.split_once('/').unwrap_or_default()
    }

    /// GitHub ignores letter case in names.
    pub fn is(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl TryFrom<String> for RepoName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_name = |part: &str| {
            !matches!(part, "" | "." | "..")
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        match text.trim().split_once('/') {
            Some((owner, name)) if is_name(owner) && is_name(name) => Ok(Self(format!("{owner}/{name}"))),
            _ => Err("not a repository; write it as \"owner/name\""),
        }
    }
}

impl fmt::Display for RepoName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// How far a channel's or a repository's history has been searched for events that never arrived.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Bookmark {
    /// When the agent first listened there. Nothing earlier is ever replayed.
    pub began: Timestamp,
    pub read_to: Timestamp,
}

/// How far a mail folder has been read.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct MailCursor {
    /// The folder's `UIDVALIDITY`, without which `next_uid` means nothing.
    pub validity: u32,
    pub next_uid: u32,
    pub times: Bookmark,
}

/// An order about one generation of one run. It does nothing once that generation is past.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Signal {
    pub run: RunId,
    /// The request's sequence in the inbox.
    pub request: u64,
    pub generation: u32,
    pub kind: SignalKind,
    pub by: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SignalKind {
    Cancel,
    /// Cancels in silence, because another run's ending says it.
    Withdraw,
    Answer(Answer),
    /// Reopens a dead run as its next generation.
    Retry,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repository_name_cannot_steer_a_url_or_a_path() {
        for text in ["acme", "acme/", "../x", "acme/..", "acme/docs/extra", "acme/do?cs", "acme/do cs"] {
            assert!(RepoName::try_from(text.to_owned()).is_err(), "{text}");
        }
        assert_eq!(RepoName::try_from(" Acme/my.docs ".to_owned()).unwrap().to_string(), "Acme/my.docs");
    }
}

/// What a person said to a run's question.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub question: QuestionId,
    pub verdict: Verdict,
    pub note: String,
    pub by: String,
    pub at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Approved,
    Rejected,
    /// In words, which are the note.
    Said,
    /// Nobody answered in time.
    Expired,
}

impl Answer {
    /// Stands for the person when the time ran out.
    pub const CLOCK: &str = "the time-out";

    /// Completes a sentence that begins "It was".
    pub fn story(&self) -> String {
        let note = if self.note.is_empty() { String::new() } else { format!(": {}", self.note) };
        match self.verdict {
            Verdict::Approved => format!("approved by {}{note}", self.by),
            Verdict::Rejected => format!("rejected by {}{note}", self.by),
            Verdict::Said => format!("answered by {}{note}", self.by),
            Verdict::Expired => "not answered in time".to_owned(),
        }
    }
}
