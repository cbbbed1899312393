//! `demo --improve`, which shows the improvement loop from end to end. Its stand-in model makes mistakes that depend
//! on its prompt.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use axum::routing::post;
use axum::{Json, Router};
use chrono::Utc;
use futures_util::future::try_join_all;
use ratchetd_core::event::Request;
use ratchetd_core::id::digest;
use ratchetd_core::run::{Run, Status};
use serde_json::{Value, json};

use super::fixtures::write_files;
use super::model::{completion, says};
use crate::app::daemon::Daemon;
use crate::app::terminal::Terminal;
use crate::config::{Config, DaemonRole};
use crate::improve::{self, ImproveOptions, Improver, cases, review, versions};
use crate::net::json::{items, text};
use crate::runtime::ops::{Operator, WatchedRun};
use crate::runtime::worker::AgentVersions;

const AGENT: &str = "notes";
const AGENT_SETTINGS: &str =
    "model = 'main'\nmax_attempts = 1\nimprove = { rounds = 3, concurrency = 8 }";
const PROMPT: &str = "You write one line for the release notes.\n";
const RUBRIC: &str = "[[criteria]]\nid = 'cites-ticket'\nmatches = '\\(#\\d+\\)'\n";

/// Starts the stand-in model, and a daemon in `folder` whose one agent uses it.
pub async fn start_daemon(folder: &Path) -> anyhow::Result<Daemon> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let settings = format!(
        "listen = '127.0.0.1:0'\nmodels.main = {{ api = 'openai-chat', name = 'stand-in', base_url = 'http://{}' }}",
        listener.local_addr()?
    );
    let complete = async |Json(request)| Json(completion(reply(&request)));
    let routes = Router::new().route("/chat/completions", post(complete));
    tokio::spawn(axum::serve(listener, routes).into_future());

    write_files(folder, &[("ratchetd.toml", &settings)])?;
    let agent_files = [
        ("agent.toml", AGENT_SETTINGS),
        ("prompt.md", PROMPT),
        ("rubric.toml", RUBRIC),
    ];
    write_files(&folder.join("agents").join(AGENT), &agent_files)?;
    let config = Config::load(&folder.join("ratchetd.toml"))?;
    Daemon::start(Arc::new(config), DaemonRole::All).await
}

pub async fn show(daemon: &Daemon) -> anyhow::Result<()> {
    let terminal = Terminal::default();
    let config = &daemon.config();
    let store = daemon.store();
    let operator = Operator {
        name: "you".to_owned(),
        config,
        store,
    };
    terminal.print("This is the real daemon and the real trial, with a stand-in model that often forgets what its prompt does not ask for.");
    terminal.print("It shows the mechanism, and not a real model's gain.");

    terminal.print(format!(
        "\n== 1. An agent works. Its rubric wants the ticket cited, and its prompt is: {:?}",
        PROMPT.trim()
    ));
    for run in run_tickets(&operator, &terminal, 100..150).await? {
        cases::add(store, &run).await?;
    }
    terminal.print("Each is kept as a case.");

    terminal.print("\n== 2. ratchetd improve notes");
    let agent_versions = AgentVersions::read(config, store).await?;
    let on_progress = |line: String| terminal.print(line);
    let improver = Improver::new(config, store, &agent_versions, AGENT, &on_progress)?;
    let outcome = improve::improve(&improver, &ImproveOptions::default(), true).await?;
    drop(improver);
    let proposal = outcome.proposal.context("no candidate won")?;
    let id = &proposal.id;

    terminal.print(format!("\n== 3. ratchetd proposals show {id}"));
    terminal.print(improve::describe(&proposal));

    terminal.print(format!(
        "\n== 4. A person decides: ratchetd proposals accept {id}"
    ));
    terminal.print(review::accept(&operator, id).await?.message);
    run_tickets(&operator, &terminal, 200..220).await?;

    terminal.print("\n== 5. It can be undone: ratchetd harness rollback notes");
    let rolled_back = review::roll_back_agent(&operator, AGENT, None).await?;
    terminal.print(rolled_back.message);
    run_tickets(&operator, &terminal, 220..240).await?;
    let agent_versions = AgentVersions::read(config, store).await?;
    let from = versions::resolve(&agent_versions, store, AGENT, "previous", false).await?;
    let to = versions::resolve(&agent_versions, store, AGENT, versions::CURRENT, false).await?;
    terminal.print_verbatim(&versions::diff(&from, &to));
    Ok(())
}

/// Runs the agent on each ticket, and prints how many runs passed.
async fn run_tickets(
    operator: &Operator<'_>,
    terminal: &Terminal,
    tickets: Range<u32>,
) -> anyhow::Result<Vec<Run>> {
    let runs = try_join_all(tickets.map(|ticket| run_ticket(operator, ticket))).await?;
    let passed = runs
        .iter()
        .filter(|run| run.status() == Status::Passed)
        .count();
    terminal.print(format!("{passed} of {} live runs passed.", runs.len()));
    Ok(runs)
}

async fn run_ticket(operator: &Operator<'_>, ticket: u32) -> anyhow::Result<Run> {
    let task = format!(
        "Write the note for ticket {ticket}, which makes the export of large tables about twice as fast."
    );
    let request = Request::direct(AGENT, "demo", &ticket.to_string(), task, false, Utc::now());
    operator.submit(&request).await?;
    let mut watched = WatchedRun::find(operator.store, request.run_id().as_str()).await?;
    watched
        .until(operator.store, |run| run.ending.is_some())
        .await?;
    Ok(watched.run)
}

/// Answers as the proposer if the question is JSON, and otherwise as the agent.
fn reply(request: &Value) -> Value {
    let system = text(&request["messages"][0]["content"]);
    // The stand-in heeds only the operator's prompt, and not the list of checks that follows it.
    let system = system.split("\n\n<ground-rules>").next().unwrap_or(system);
    let message = text(&request["messages"][1]["content"]);
    let (_, question) = message
        .split_once("</situation>\n\n")
        .unwrap_or(("", message));
    match question.parse::<Value>() {
        Ok(brief) => says(propose(&brief)),
        Err(_) => says(write_note(system, question)),
    }
}

/// Writes a release note, whose chance of citing the ticket depends on the prompt.
fn write_note(prompt: &str, task: &str) -> String {
    let citing_percent = if prompt.contains("ticket") {
        95
    } else if prompt.contains("five words") {
        10
    } else {
        40
    };
    // A hash replaces a random draw, so that the same prompt and task always give the same note.
    let byte = u8::from_str_radix(&digest(&[prompt, task])[..2], 16).unwrap_or_default();
    let draw = u32::from(byte) * 100 / 256;
    if draw >= citing_percent {
        return "Export is faster.".to_owned();
    }
    let ticket: String = task.chars().filter(char::is_ascii_digit).collect();
    format!("Export is faster (#{ticket}).")
}

/// Proposes first a harmful edit, then one that copies an example, and then a good one.
fn propose(brief: &Value) -> Value {
    let (reason, new) = match items(&brief["already_rejected"]).len() {
        0 => (
            "Shorter notes may have fewer faults.",
            "Use at most five words.".to_owned(),
        ),
        1 => (
            "An example may help.",
            format!("When asked {}, cite it.", brief["examples"][0]["request"]),
        ),
        _ => (
            "The prompt never asks for what the rubric wants.",
            "End the line with the ticket's number, as (#123).".to_owned(),
        ),
    };
    json!({ "reason": reason, "target": "prompt.md", "old": "", "new": new })
}
