//! How a run's start and a snapshot's size depend on the size of its repository.

#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../tests/support/mod.rs"]
mod support;

use std::time::{Duration, Instant};

use futures_util::TryStreamExt;
use support::model::{reads, runs, says};
use support::slack::message;
use support::{REMOTE, World, nats};

const WARM_RUNS: u32 = 21;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    println!(
        "| Files | Repository | First read, cold | First read, warm | Journal of a one-line change |"
    );
    for files in [500, 50_000] {
        let mut world = World::new().await;
        let server = nats::Server::start_for(&mut world).await;
        for index in 0..files {
            world.write(
                &format!("repo/pages/{}/{index}.md", index / 100),
                format!("Page {index}.\n").repeat(80),
            );
        }
        world.commit("repo");
        measure(&mut world, &server, files, "local", 0).await;
        world.use_github("");
        world.git(REMOTE, &["gc", "--quiet"]);
        measure(&mut world, &server, files, "GitHub", 100).await;
    }
}

async fn measure(
    world: &mut World,
    server: &nats::Server,
    files: usize,
    kind: &str,
    first_thread: u32,
) {
    world.start().await;
    world.model.script([reads("pages/0/0.md"), says("Done.")]);
    let mut times = Vec::new();
    for thread in first_thread..=first_thread + WARM_RUNS {
        times.push(until_first_result(world, thread).await);
    }
    let cold = times.remove(0);
    times.sort();

    world
        .model
        .script([runs("echo More. >> pages/0/0.md"), says("Done.")]);
    let before = journal_bytes(server).await;
    until_first_result(world, first_thread + WARM_RUNS + 1).await;
    let stored = journal_bytes(server).await - before;
    println!(
        "| {files} | {kind} | {cold:.0?} | {:.0?} | {stored} bytes |",
        times[times.len() / 2]
    );
    world.settle().await;
    world.stop(support::Signal::TERM).await;
}

/// Measures the time from sending the webhook until the model has its first tool result.
async fn until_first_result(world: &World, thread: u32) -> Duration {
    let began = Instant::now();
    world.send(message(thread, "Go.")).await;
    world.slack.next_reply(thread).await;
    world.model.calls().pop().unwrap().at - began
}

async fn journal_bytes(server: &nats::Server) -> u64 {
    let holds_runs = |name: &str| name.starts_with("JOURNAL") || name.starts_with("OBJ_");
    let streams: Vec<_> = server.jetstream.streams().try_collect().await.unwrap();
    streams
        .iter()
        .filter(|stream| holds_runs(&stream.config.name))
        .map(|stream| stream.state.bytes)
        .sum()
}
