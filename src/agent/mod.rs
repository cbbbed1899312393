//! Loop 1: writes everything that the agent's model is told. There is no I/O here.
//!
//! [`system_prompt`] is fixed for a harness, [`prompt`] rebuilds the conversation from a run's entries, and [`tell`]
//! words the feedback and warnings that the daemon adds to it.

pub mod context;
mod conversation;
pub mod engine;
mod feedback;
pub mod goal;
mod instructions;
pub mod intent;

pub use conversation::{prompt, turns_after};
pub use feedback::{tell, with_repeat_warning};
pub use instructions::{about_tick, system_prompt};
