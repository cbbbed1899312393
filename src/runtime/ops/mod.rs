//! What operators can see and do: runs, approvals, dead letters, schedules, spend and health.
//!
//! The command line and the admin API both go through this module, so they act alike and share their JSON.

mod actions;
pub mod approvals;

mod dead_letters;
mod engine_trace;
mod error;
pub mod export;
pub mod figures;
mod filter;
mod find;
pub mod grades;
pub mod index;
pub mod model_calls;
pub mod model_input;
mod operator;
pub mod page;
mod row;
mod scan;
mod schedules;
pub mod spend;
mod status;
pub mod steps;
mod summary;
pub mod time;
pub mod trace;
mod watched;

pub use actions::ActionReport;
pub use error::{Missing, Refused};
pub use filter::Filter;
pub use find::{find_by_prefix, find_dead_letter};
pub use operator::Operator;
pub use scan::{for_each_run, list};
pub use schedules::{AgentSchedule, ScheduleSummary};
pub use status::{AgentStatus, SystemStatus};
pub use summary::{DeadLetterSummary, Detail, Summary};
pub use time::parse_time;
pub use watched::WatchedRun;
