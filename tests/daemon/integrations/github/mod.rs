//! GitHub. Opening a pull request is tested in `workspace::publishing`.

mod discussion;
mod intake;
mod merges;
mod missed_events;
mod organisations;
mod permissions;
mod polling;
mod pull_requests;
mod tools;
