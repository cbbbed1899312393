//! What waits while an agent is paused, and what goes on.

use async_nats::jetstream::consumer;
use serde_json::json;

use crate::support::model::{held, reads, says};
use crate::support::slack::{message, ts};
use crate::support::{AGENT, Daemon, ON_SLACK, Signal, World, nats, wait_until};

async fn consumer(server: &nats::Server, name: &str) -> Option<consumer::Info> {
    let events = server.jetstream.get_stream("EVENTS").await.unwrap();
    events.consumer_info(name).await.ok()
}

/// Waits until the daemons have looked at every message of the paused agent, and returns how many looks that took.
async fn until_all_seen(server: &nats::Server) -> u64 {
    wait_until("every request to be seen", async || {
        let preview = consumer(server, "paused-docs").await;
        preview.is_some_and(|info| info.num_pending == 0 && info.num_ack_pending == 0)
    })
    .await;
    let mut deliveries = 0;
    for name in ["agent-docs", "paused-docs"] {
        let info = consumer(server, name).await.unwrap();
        deliveries += info.delivered.consumer_sequence;
    }
    deliveries
}

#[tokio::test]
async fn a_paused_agents_requests_are_left_alone_and_then_taken_in_order() {
    let mut world = World::new().await;
    let server = nats::Server::start_for(&mut world).await;
    world.configure("worker.concurrency = 1");
    world.model.echoes();
    world.start().await;
    world.cli(&["agents", "pause", "docs"]).await;
    let requests = Vec::from_iter((1..=30).map(|number| format!("task {number}")));
    for (words, number) in requests.iter().zip(1..) {
        world.send(message(number, words)).await;
    }
    let deliveries = until_all_seen(&server).await;
    assert!(deliveries <= 32, "{deliveries} deliveries");

    world.stop(Signal::KILL).await;
    world.start().await;
    assert_eq!(world.statuses().await, ["queued"; 30]);
    assert_eq!(until_all_seen(&server).await, deliveries);

    world.cli(&["agents", "resume", "docs"]).await;
    world.slack.expect_replies(1..=30, "Answer to: task").await;
    let calls = world.model.calls();
    let asked = Vec::from_iter(calls.iter().map(|call| call.last_user_message().to_owned()));
    assert_eq!(asked, requests);
    assert!(consumer(&server, "paused-docs").await.is_none());
    world.finish().await;
}

#[tokio::test]
async fn a_run_goes_on_behind_a_paused_queue_and_the_resume_does_not_repeat_its_step() {
    let mut world = World::new().await;
    let server = nats::Server::start_for(&mut world).await;
    world.agent(&format!(
        "{AGENT}{ON_SLACK}[approvals]\napprovers = ['slack:U0LEAD']\ntools = ['read_file']"
    ));

    world
        .model
        .acts(|call| match (call.turn, call.last_user_message()) {
            (0, "one") => reads("README.md"),
            (0, _) => says("Second."),
            _ => held(says("First.")),
        });
    world.start().await;
    let _second = Daemon::start(world.another_daemon("second", &[])).await;
    world.send(message(1, "one")).await;
    let question = world.slack.next_post(json!(ts(1))).await;
    world.cli(&["agents", "pause", "docs"]).await;
    world.send(message(2, "two")).await;
    until_all_seen(&server).await;
    // A daemon that is still pulling the queue takes the waiting request again at once.
    wait_until("the queue to be left alone", async || {
        consumer(&server, "agent-docs").await.unwrap().num_waiting == 0
    })
    .await;

    world.press(&question, "U0LEAD", "approve").await;
    world.model.until_called(2).await;
    world.cli(&["agents", "resume", "docs"]).await;
    assert_eq!(world.slack.next_reply(2).await, "Second.");
    wait_until("the queue to offer the wake-up twice", async || {
        let info = consumer(&server, "agent-docs").await.unwrap();
        info.num_pending == 0 && info.num_ack_pending == 1 && info.num_redelivered == 1
    })
    .await;
    world.model.release();
    assert_eq!(world.slack.next_reply(1).await, "First.");
    assert_eq!(world.model.calls().len(), 3);
    world.finish().await;
}
