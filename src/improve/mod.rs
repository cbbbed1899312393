//! Loop 4: from traces to findings, to a change that has won on unseen cases, to a person's decision.
//!
//! `round.rs` is one whole `ratchetd improve`, and the place to start reading. It reads `traces`, finds the faults
//! that they share (`signals`), and has the `search` try what the `proposer` drafts on the agent's `cases`.
//!
//! Nothing here makes a change live but [`review`], and that only at a person's word or to undo one.

mod background;
pub mod backtest;
mod backtest_traces;
mod brief;
pub mod cases;
mod decisions;
pub mod eval;
mod forge;
mod held_out;
mod history;
mod improver;
mod job;
mod model_calls;
mod other_engine;
mod proposer;
pub mod review;
mod round;
mod search;
pub mod signals;
mod traces;
mod verdicts;
pub mod versions;
mod wording;

pub use background::start_background_tasks;
pub use improver::Improver;
pub use round::{ImproveOptions, Outcome, improve};
pub use traces::Window;
pub use wording::describe;
