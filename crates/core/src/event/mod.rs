//! What a thread's inbox holds: requests, which run in order, and signals, which skip the line.

mod bookmark;
mod github;
mod origin;
mod repository;
mod request;
mod setting;
mod signal;
mod slack;
mod tick;

pub use bookmark::{Bookmark, MailCursor, TriggerLog};
pub use github::{CHECKS, CommentKind, GithubComment, Permission, RedBranch};
pub use origin::Origin;
pub use repository::{RepoName, RepoPattern, Repository};
pub use request::{Post, Request};
pub use setting::{Recording, Setting};
pub use signal::{Answer, Signal, SignalKind, Verdict};
pub use slack::{SlackAuthor, SlackFile, SlackMessage, SlackRule};
pub use tick::Tick;

pub type Timestamp = chrono::DateTime<chrono::Utc>;
