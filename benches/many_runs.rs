//! How the API and a start fare with many stored runs. They are real ones, so making them takes minutes.

#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use futures_util::{StreamExt, stream};
use serde_json::json;
use support::admin::Admin;
use support::model::{fails, says};
use support::{Signal, World};

const TRIES: usize = 21;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let runs: u32 = std::env::var("RUNS").map_or(100_000, |runs| runs.parse().unwrap());
    let mut world = World::new().await;
    world.configure("worker.concurrency = 64");
    world.agent("model = 'main'");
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
        "/api/runs?agent=docs&status=done&since=1d",
        "/api/overview",
        "/api/status",
    ] {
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
    for command in [&["runs", "list"][..], &["runs", "list", "--status", "dead"]] {
        let began = Instant::now();
        assert_eq!(world.cli(command).await.code, Some(0));
        println!("ratchetd {}: {:.2?}", command.join(" "), began.elapsed());
    }
    world.finish().await;
}
