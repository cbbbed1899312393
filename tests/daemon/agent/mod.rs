//! The agent's loop, its prompt and its memory.

mod acp;
mod acp_approvals;
mod acp_faults;
mod context;
mod engine_mcp;
mod engine_traces;
mod engines;
mod gateway;
mod hooks;
mod instructions;
mod memory;
mod steps;
mod subagents;
