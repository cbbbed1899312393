//! How the API, the commands and a start fare with many stored runs, and with one of many edits.
//!
//! `RUNS` sets how many. They are real ones, so making them takes minutes.

#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../tests/support/mod.rs"]
mod support;

use std::path::Path;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use serde_json::json;
use support::admin::Admin;
use support::model::{calls, fails, says};
use support::{AGENT, Signal, World};

const TRIES: usize = 21;
const EDITS: usize = 100;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    many_edits().await;
    many_runs().await;
}

/// One run makes one-line edits of a file of 1 MB.
async fn many_edits() {
    let mut world = World::new().await;
    let line = |number| format!("old {number:05} {}\n", "-".repeat(39));
    let file: String = (0..20_000).map(line).collect();
    world.commit_files(&[("big.txt", &file)]);
    world.agent(AGENT);
    world.model.acts(|call| {
        if call.turn == EDITS {
            return says("Done.");
        }
        let [old, new] = ["old", "new"].map(|word| format!("{word} {:05}", call.turn * 100));
        let edit = json!({ "path": "big.txt", "old": old, "new": new });
        calls("edit_file", edit)
    });
    let admin = Admin::start(&mut world).await;
    assert_eq!(world.run_task().await["status"], "done");
    let megabytes = folder_bytes(&world.path("data/nats/jetstream")) as f64 / 1e6;
    println!("stored for {EDITS} edits of a 1 MB file: {megabytes:.1} MB");
    time_request(&admin, "/api/runs").await;
    time_request(&admin, &format!("/api/runs/{}", world.run_id(0).await)).await;
    world.finish().await;
}

async fn many_runs() {
    let runs: u32 = std::env::var("RUNS").map_or(100_000, |runs| runs.parse().unwrap());
    let mut world = World::new().await;
    world.configure("worker.concurrency = 64");
    world.agent("model = 'main'");
    world.rubric("[[criteria]]\nid = 'tone'\njudge = 'It is polite.'");
    world.model.passes_rubric();
    world.model.acts(|call| {
        if call.last_user_message() == "task 7" {
            fails(400, json!("no"))
        } else {
            says("Done.")
        }
    });
    let admin = &Admin::start(&mut world).await;
    let submit = async |number| {
        let task = json!({ "agent": "docs", "task": format!("task {number}") });
        admin
            .request(reqwest::Method::POST, "/api/runs")
            .json(&task)
            .send()
            .await
            .unwrap()
            .error_for_status()
            .unwrap();
    };
    stream::iter(0..runs).for_each_concurrent(32, submit).await;
    let ended = async || {
        let days = admin.get("/api/overview").await["days"].take();
        days.as_array()
            .unwrap()
            .iter()
            .map(|day| day["runs"].as_u64().unwrap())
            .sum::<u64>()
    };
    while ended().await < runs.into() {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    world.stop(Signal::TERM).await;

    let began = Instant::now();
    world.start().await;
    while world.get("/readyz").await.0 != 200 {}
    println!("start to ready, with {runs} runs: {:.2?}", began.elapsed());
    world.stop(Signal::TERM).await;
    let began = Instant::now();
    let admin = Admin::start(&mut world).await;
    admin.get("/api/overview").await;
    println!("start to the first overview: {:.2?}", began.elapsed());

    for path in [
        "/api/runs",
        "/api/runs?status=dead",
        "/api/runs?agent=docs&status=passed&since=1d",
        "/api/runs?search=done",
        "/api/runs?search=nowhere",
        "/api/overview",
        "/api/status",
    ] {
        time_request(&admin, path).await;
    }
    for command in [
        "runs list",
        "runs list --status passed",
        "runs list --status dead",
        "runs list --status cancelled",
        "runs list --search done",
        "runs list --search nowhere",
        "spend",
        "grades",
    ] {
        time_command(&world, command).await;
    }
    world.stop(Signal::TERM).await;
    println!("with no daemon, so that the command starts the server and builds an index:");
    time_command(&world, "runs list --status dead").await;
    world.finish().await;
}

async fn time_request(admin: &Admin, path: &str) {
    let mut times = Vec::new();
    for _ in 0..TRIES {
        let began = Instant::now();
        admin.get(path).await;
        times.push(began.elapsed());
    }
    times.sort();
    println!(
        "{path}: median {:.1?}, worst {:.1?}",
        times[TRIES / 2],
        times[TRIES - 1]
    );
}

async fn time_command(world: &World, command: &str) {
    let arguments: Vec<&str> = command.split(' ').collect();
    let began = Instant::now();
    assert_eq!(world.cli(&arguments).await.code, Some(0));
    println!("ratchetd {command}: {:.2?}", began.elapsed());
}

fn folder_bytes(folder: &Path) -> u64 {
    let mut bytes = 0;
    for entry in std::fs::read_dir(folder).unwrap().flatten() {
        bytes += match entry.metadata() {
            Ok(metadata) if metadata.is_dir() => folder_bytes(&entry.path()),
            Ok(metadata) => metadata.len(),
            // The server has just replaced the file.
            Err(_) => 0,
        };
    }
    bytes
}
