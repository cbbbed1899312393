//! The decisions of `ratchetd`, with no I/O, clock or randomness.
//!
//! The daemon passes in what happened and when, and performs what this crate returns. Only [`controller`] is a
//! stable interface, and other programs should reach it as `ratchetd::controller`.

pub mod attempts;
pub mod backtest;
pub mod command;
pub mod compare;
#[deny(missing_docs)]
pub mod controller;
pub mod conversation;
pub mod decision;
pub mod edit;
pub mod event;
pub mod fault;
#[cfg(test)]
mod fuzz;
pub mod harness;
pub mod id;
pub mod markdown;
pub mod markup;
pub mod merge;
pub mod message;
pub mod project;
pub mod redact;
pub mod replay;
mod review_finding;
pub mod run;
pub mod schedule;
pub mod text;
pub mod trial;
