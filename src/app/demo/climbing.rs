//! `demo --improve`: loop 4 from end to end, with a stand-in model whose mistakes depend on its prompt.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use axum::routing::post;
use axum::{Json, Router};
use chrono::Utc;
use ratchetd_core::event::Request;
use ratchetd_core::id::digest;
use ratchetd_core::run::{Run, Status};
use serde_json::{Value, json};

use super::model::{completion, says};
use super::stage::write;
use crate::app::daemon::Daemon;
use crate::app::terminal::Terminal;
use crate::config::{Config, DaemonRole};
use crate::improve::{self, Aim, Lab, cases, review, versions};
use crate::runtime::ops::{Operator, Watched};
use crate::runtime::worker::AgentVersions;

const AGENT: &str = "notes";
const PROMPT: &str = "You write one line for the release notes.\n";
const RUBRIC: &str = "[[criteria]]\nid = 'cites-ticket'\nmatches = '\\(#\\d+\\)'\n";

pub async fn run(folder: &Path) -> anyhow::Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let settings = format!(
        "listen = '127.0.0.1:0'\nmodels.main = {{ api = 'openai-chat', name = 'stand-in', base_url = 'http://{}' }}",
        listener.local_addr()?
    );
    let routes = Router::new().route(
        "/chat/completions",
        post(async |Json(request)| Json(completion(reply(&request)))),
    );
    tokio::spawn(axum::serve(listener, routes).into_future());
    write(folder, &[("ratchetd.toml", settings.as_str())])?;
    write(
        &folder.join("agents").join(AGENT),
        &[
            (
                "agent.toml",
                "model = 'main'\nmax_attempts = 1\nimprove = { rounds = 3, concurrency = 8 }",
            ),
            ("prompt.md", PROMPT),
            ("rubric.toml", RUBRIC),
        ],
    )?;
    let config = Arc::new(Config::load(&folder.join("ratchetd.toml"))?);
    let daemon = Daemon::start(config.clone(), DaemonRole::All).await?;
    let result = super::unless_interrupted(show(&config, &daemon)).await;
    daemon.stop(async {}).await;
    result
}

async fn show(config: &Arc<Config>, daemon: &Daemon) -> anyhow::Result<()> {
    let (terminal, store) = (Terminal::default(), daemon.store());
    let (say, operator) = (
        |line: String| terminal.say(line),
        Operator {
            name: "you".to_owned(),
            config,
            store,
        },
    );
    let live = async |tickets: std::ops::Range<u32>| {
        let runs = futures_util::future::try_join_all(tickets.map(|ticket| ask(&operator, ticket)))
            .await?;
        say(format!(
            "{} of {} live runs passed.",
            runs.iter()
                .filter(|run| run.status() == Status::Passed)
                .count(),
            runs.len()
        ));
        anyhow::Ok(runs)
    };
    terminal.say("This is the real daemon and the real trial, with a stand-in model that often forgets what its prompt does not ask for.");
    terminal.say("It shows the mechanism, and not a real model's gain.");

    terminal.say(format!(
        "\n== 1. An agent works. Its rubric wants the ticket cited, and its prompt is: {:?}",
        PROMPT.trim()
    ));
    for run in live(100..150).await? {
        cases::add(store, &run).await?;
    }
    terminal.say("Each is kept as a case.\n\n== 2. ratchetd improve notes");
    let edition = AgentVersions::read(config, store).await?;
    let outcome = improve::improve(
        &Lab::new(config, store, &edition, AGENT, &say)?,
        &Aim::default(),
        true,
    )
    .await?;
    let proposal = outcome.proposal.context("no candidate won")?;
    terminal.say(format!(
        "\n== 3. ratchetd proposals show {}\n{}",
        proposal.id,
        improve::describe(&proposal)
    ));

    terminal.say(format!(
        "\n== 4. A person decides: ratchetd proposals accept {}",
        proposal.id
    ));
    terminal.say(review::accept(&operator, &proposal.id).await?.message);
    live(200..220).await?;

    terminal.say("\n== 5. It can be undone: ratchetd harness rollback notes");
    terminal.say(
        review::roll_back_agent(&operator, AGENT, None)
            .await?
            .message,
    );
    live(220..240).await?;
    let edition = AgentVersions::read(config, store).await?;
    let resolve = async |version| versions::resolve(&edition, store, AGENT, version, false).await;
    terminal.patch(&versions::diff(
        &resolve("previous").await?,
        &resolve(versions::CURRENT).await?,
    ));
    Ok(())
}

async fn ask(operator: &Operator<'_>, ticket: u32) -> anyhow::Result<Run> {
    let task = format!(
        "Write the note for ticket {ticket}, which makes the export of large tables about twice as fast."
    );
    let request = Request::direct(AGENT, "demo", &ticket.to_string(), task, false, Utc::now());
    operator.submit(&request).await?;
    let mut watched = Watched::find(operator.store, request.run_id().as_str()).await?;
    watched
        .until(operator.store, |run| run.ending.is_some())
        .await?;
    Ok(watched.run)
}

fn reply(request: &Value) -> Value {
    let [system, question] = [0, 1].map(|index| {
        request["messages"][index]["content"]
            .as_str()
            .unwrap_or_default()
    });
    if let Ok(brief) = question.parse::<Value>() {
        return says(propose(&brief));
    }
    // The same prompt and task give the same luck, and another prompt gives other luck.
    let luck = u8::from_str_radix(&digest(&[system, question])[..2], 16).unwrap_or_default();
    let in_hundred = match () {
        () if system.contains("ticket") => 95,
        () if system.contains("five words") => 10,
        () => 40,
    };
    let ticket: String = question.chars().filter(char::is_ascii_digit).collect();
    says(if u32::from(luck) * 100 / 256 < in_hundred {
        format!("Export is faster (#{ticket}).")
    } else {
        "Export is faster.".to_owned()
    })
}

/// A harmful edit, one that copies an example, and then a good one.
fn propose(brief: &Value) -> Value {
    let (reason, new) = match brief["already_rejected"].as_array().map_or(0, Vec::len) {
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
