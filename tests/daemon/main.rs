//! Drives the real binary, as Slack, GitHub and an operator would.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod admin;
mod agent_loop;
mod approvals;
mod attachments;
mod briefing;
mod budgets;
mod calendars;
mod chaos;
mod checkouts;
mod clusters;
mod commands;
mod configuration;
mod controller;
mod criteria;
mod downloads;
mod engines;
mod environments;
mod evaluating;
mod extensions;
mod failures;
mod github_intake;
mod github_polling;
mod goals;
mod grading;
mod improving;
mod limits;
mod links;
mod local_loop;
mod long_work;
mod mail;
mod manual;
mod memory;
mod missed_events;
mod operating;
mod organisations;
mod post_replies;
mod projects;
mod proof;
mod publishing;
mod pull_requests;
mod recovery;
mod replies;
mod runner;
mod sandbox;
mod schedules;
mod server;
mod setting_up;
mod signals;
mod slack_intake;
mod socket_mode;
mod steering;
mod storage;
mod subagents;
mod surface;
mod telemetry;
mod threads;
mod tools;
mod watchdog;
mod webhooks;
mod workspaces;
