//! Drives the real binary, as Slack, GitHub and an operator would.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod agent_loop;
mod commands;
mod configuration;
mod github_intake;
mod grading;
mod recovery;
mod replies;
mod schedules;
mod server;
mod slack_intake;
mod threads;
mod tools;
