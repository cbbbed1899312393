//! What loop 4 stores, and the arithmetic by which it decides. There is no I/O here.

mod case;
mod climb;
mod decision;
mod finding;
mod opinion;
mod promotions;
mod proposal;
mod score;
pub mod stats;
mod version;

pub use case::{Case, is_seen};
pub use climb::{Bench, Climb, Rules, Set, Tried, climb};
pub use decision::Decision;
pub use finding::{Finding, Kind};
pub use opinion::Opinion;
pub use promotions::{Overlay, Promotions, merge};
pub use proposal::{Change, Proposal, State};
pub use score::{Comparison, Report, Score};
pub use version::Version;
