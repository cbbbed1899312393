//! A daemon that turns Slack messages, GitHub comments and cron ticks into checked agent work.
//!
//! The product is the `ratchetd` program, and this library is its entry point and its [`controller`]. The
//! modules are listed from the top layer down, and each imports only from the layers below it.

#[cfg(not(target_os = "linux"))]
compile_error!("ratchetd runs on Linux only: it relies on the kernel to end its child processes with it");

mod cli;

mod demo;
mod doctor;
mod init;
mod local_loop;

mod daemon;

mod admin;
mod improve;
mod watchdog;

mod intake;
mod outbox;
mod telemetry;
mod worker;

mod activity;
mod ops;
mod replay;
mod terminal;

mod agent;
mod grade;
mod publish;

mod tools;

mod workspace;

mod exec;
mod model;
mod services;
mod store;

mod net;

mod trial;

mod run;

mod config;

mod chat;
#[deny(missing_docs)]
pub mod controller;
mod conversation;
mod event;
mod fault;
mod id;
mod jsonl;
mod message;
mod redact;
mod shutdown;
mod text;

pub use cli::main;
