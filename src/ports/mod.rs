//! The traits through which the runtime, the tools and the workspace reach a service.
//!
//! The folders of `integrations` implement them. A method that fails returns a `Fault`, which says whether to try
//! again. After a transient one, the call may or may not have taken effect.

mod chat;
mod forge;
mod merged_change;
mod review_parts;
mod reviews;
mod senders;
mod services;

pub use chat::{Chat, Directory, Files, Posts, Publication, Threads, Visibility};
pub use forge::{
    Background, ChangedFile, CheckState, Checks, CiCheck, Comments, Discussions, Forge, GitAccess,
    NewPull, PullDetails, Pulls, Repositories, Thumb,
};
pub use review_parts::ReviewParts;
pub use reviews::{NewReview, OwnReviews, ReviewHistory};
pub use senders::{Mailer, WebhookSender};
pub use services::{Services, not_configured};

/// Whether someone may ask an agent for work.
#[derive(Debug, PartialEq)]
pub enum Access {
    Granted,
    Refused(String),
}
