//! Loop 1: writes everything that the agent's model is told. There is no I/O here but in [`acp`], which talks to an engine.
//!
//! [`system_prompt`] and [`ground_rules`] are fixed for a harness, [`prompt`] rebuilds the conversation from a run's entries, and [`tell`]
//! words the feedback and warnings that the daemon adds to it.

pub mod acp;
pub mod context;
mod conversation;
pub mod engine;
mod feedback;
pub mod goal;
mod ground_rules;
mod instructions;
pub mod intent;
mod results;

pub use conversation::{prompt, turns_after};
pub use feedback::{tell, with_repeat_warning};
pub use ground_rules::ground_rules;
pub use instructions::{about_tick, system_prompt};
pub use results::fit_result;

/// Where Copilot keeps a repository's instructions. They are read if it has none for other agents.
pub const COPILOT_FILE: &str = ".github/copilot-instructions.md";
