//! What a thread's inbox holds: requests, which run in order, and signals, which skip the line.

mod bookmark;
mod chat;
mod destination;
mod discussion;
mod fixture;
mod forge;
mod mention;
mod origin;
mod repository;
mod request;
mod review;
mod review_request;
mod service;
mod signal;
mod tick;

pub use bookmark::{Bookmark, MailCursor, TriggerLog};
pub use chat::{AuthorRule, ChatAuthor, ChatFile, ChatMessage, Quote};
pub use destination::{Conversation, Destination, Envelope};
pub use discussion::{Comment, Discussion, Standing};
pub use fixture::{Recording, TrialFixture};
pub use forge::{CHECKS, ForgeEvent, ForgeEventKind, MergedPull, Permission, RedBranch};
pub use mention::mentioned_repositories;
pub use origin::Origin;
pub use repository::{RepoName, RepoPattern, Repository};
pub use request::{Post, Request};
pub use review::{EarlierReviews, PostedFinding, Review, ReviewComment};
pub use review_request::{LeftOut, ReviewLine, ReviewPart, ReviewRequest};
pub use service::Service;
pub use signal::{Answer, Signal, SignalKind, StoredCommand, Verdict};
pub use tick::Tick;

pub type Timestamp = chrono::DateTime<chrono::Utc>;
