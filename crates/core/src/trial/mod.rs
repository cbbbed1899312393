//! The records and the statistics by which an agent is improved.
//!
//! A [`Finding`] is a fault that several runs share. A search drafts changes that might fix it, and scores each on
//! stored [`Case`]s. A change that wins becomes a [`Proposal`], and one that a person accepts joins the [`Promotions`].

mod case;
mod decision;
mod finding;
mod hidden;
mod promotions;
mod proposal;
mod rating;
mod score;
mod search;
pub mod stats;
mod version;

pub use case::{Case, is_seen};
pub use decision::Decision;
pub use finding::{Finding, Kind};
pub use hidden::{HiddenTests, RequestSource, Suite};
pub use promotions::{Overlay, Promotions, merge};
pub use proposal::{Change, Proposal, State};
pub use rating::Rating;
pub use score::{Comparison, Report, Score};
pub use search::{Climb, Evaluator, Rules, Set, Tried, climb};
pub use version::Version;
