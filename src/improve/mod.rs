//! Loop 4: from traces to findings, to a change that has won on unseen cases, to a person's decision.
//!
//! Nothing here makes a change live but [`review`], and that only at a person's word or to undo one.

mod asking;
mod brief;
pub mod cases;
mod decisions;
pub mod eval;
mod forge;
mod job;
mod judging;
mod keeper;
mod lab;
mod proposer;
pub mod review;
mod round;
mod search;
pub mod signals;
mod traces;
pub mod versions;
mod wording;

pub use keeper::keep;
pub use lab::Lab;
pub use round::{Aim, Outcome, improve};
pub use traces::Window;
pub use wording::describe;
