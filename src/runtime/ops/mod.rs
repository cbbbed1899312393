//! What people do to runs: list, show, cancel and retry them.

mod actions;
pub mod approvals;
mod audit;
pub mod export;
mod filter;
mod find;
pub mod grades;
pub mod index;
mod letters;
mod schedules;
pub mod spend;
mod status;
pub mod steps;
mod stored;
mod summary;
pub mod trace;
mod watched;

pub use actions::{Done, Operator};
pub use audit::Refused;
pub use filter::{Filter, parse_time};
pub use find::{Missing, by_start, find_dead_letter};
pub use schedules::{ScheduleSummary, Scheduled};
pub use status::{AgentStatus, Overall};
pub use stored::{each_run, list};
pub use summary::{Detail, LetterSummary, Summary};
pub use watched::Watched;
