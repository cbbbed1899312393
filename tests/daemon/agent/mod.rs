//! The agent's loop, its prompt and its memory.

mod context;
mod engines;
mod hooks;
mod instructions;
mod memory;
mod steps;
mod subagents;
