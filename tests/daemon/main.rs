//! Drives the real binary, as Slack, GitHub and an operator would.
//!
//! The modules follow those of `src/`. `manual` checks the documentation, and `surface` the names that users rely on.
//! Every test starts from the `World` of `tests/support/`.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod admin;
mod agent;
mod app;
mod config;
mod grade;
mod improve;
mod integrations;
mod manual;
mod model;
mod runtime;
mod sandbox;
mod store;
mod surface;
mod tools;
mod workspace;
