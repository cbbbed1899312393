//! A daemon that turns Slack messages, GitHub comments and cron ticks into checked agent work.
//!
//! The product is the `ratchetd` program, and this library is its entry point and its [`controller`]. The
//! modules are listed from the top layer down, and each imports only from the layers below it.

#[cfg(not(target_os = "linux"))]
compile_error!(
    "ratchetd runs on Linux only: it relies on the kernel to end its child processes with it"
);

mod app;

mod admin;

mod improve;

mod integrations;

mod runtime;

mod agent;
mod grade;

mod tools;

mod workspace;

mod ports;

mod model;
mod sandbox;
mod store;

mod net;

mod config;

mod os;

pub use app::main;
pub use ratchetd_core::controller;
