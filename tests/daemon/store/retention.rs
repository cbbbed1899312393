//! What retention removes, and what it keeps.

use std::ops::RangeInclusive;

use async_nats::jetstream;
use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::support::model::{fails, held, reads, says};
use crate::support::slack::{message, reply, ts};
use crate::support::{
    AGENT, Daemon, ON_SLACK, Signal, World, eventually, kill, nats, text, wait_until,
};

#[tokio::test]
async fn finished_runs_are_swept_and_their_keys_outlast_them() {
    let mut world = World::new().await;
    world.shorten_lease();
    let server = nats::Server::start_for(&mut world).await;
    world.configure("retention.runs = '1s'");
    world.model.acts(|call| match call.last_user_message() {
        "dead" => fails(400, json!("no")),
        "running" => held(says("At last.")),
        _ => says("Done."),
    });
    world.start().await;
    let large = "large ".repeat(120_000);
    for (number, words) in [(1, large.as_str()), (2, "dead"), (3, "running")] {
        world.send(message(number, words)).await;
    }
    world.until_statuses(&["dead", "running"]).await;
    world.send(message(1, &large)).await;
    world.send(reply(1, 4, "a late follow-up")).await;
    for _ in 0..2 {
        assert_eq!(world.slack.next_reply(1).await, "Done.");
    }
    assert_eq!(
        world.model.calls().last().unwrap().user_messages,
        ["a late follow-up"]
    );

    world.model.release();
    world.cli(&["dlq", "drop", "--agent", "docs"]).await;
    world.until_statuses(&[]).await;
    world.stop(Signal::TERM).await;
    world.configure("retention.keys = '1s'\nmissed_events.look_back = '0s'");
    world.start().await;
    wait_until("an empty store", async || {
        let mut left = server.messages("").await;
        left.retain(|(subject, _)| {
            !subject.starts_with("$O.LARGE.M")
                && (!subject.starts_with("state.") || subject.contains("asked"))
        });
        left.is_empty()
    })
    .await;
    assert_eq!(world.model.calls().len(), 4);
    assert_eq!(world.slack.state().posts.len(), 4);
    world.slack.expect_replies([2], "could not finish").await;
    world.slack.expect_replies([3], "At last.").await;
    world.finish().await;
}

#[tokio::test]
async fn a_rare_schedules_last_run_is_kept_so_that_it_never_fires_again() {
    let mut world = World::new().await;
    world.model.echoes();
    world.configure(
        "retention = { runs = '1s', keys = '1s' }\nmissed_events.look_back = '0s'\nworker.lease = '500ms'",
    );
    let cron = (chrono::Utc::now() + chrono::TimeDelta::seconds(8)).format("%S %M %H * * *");
    world.agent(&format!(
        "{AGENT}{ON_SLACK}[[on.schedule]]\ncron = '{cron}'\ntask = 'Report.'"
    ));
    world.start().await;
    world.until_statuses(&["done"]).await;
    world.send(message(1, "swept")).await;
    world.slack.next_reply(1).await;
    world.until_statuses(&["done"]).await;
    assert_eq!(world.runs().await[0]["request"], "Report.");
    world.finish().await;
}

const SHORT_RETENTION: &str =
    "retention = { runs = '1s', keys = '1s' }\nmissed_events.look_back = '0s'";

async fn count_messages(jetstream: &jetstream::Context, stream: &str) -> u64 {
    let stream = jetstream.get_stream(stream).await.unwrap();
    stream.cached_info().state.messages
}

async fn finish_runs(world: &World, numbers: RangeInclusive<u32>) {
    for number in numbers.clone() {
        world.send(message(number, &format!("task {number}"))).await;
    }
    world.slack.expect_replies(numbers, "Done.").await;
    world.settle().await;
}

#[tokio::test]
async fn what_lies_behind_waiting_runs_is_purged_and_they_go_on_afterwards() {
    let mut world = World::new().await;
    world.shorten_lease();
    let server = nats::Server::start_for(&mut world).await;
    world.agent(&format!(
        "{AGENT}{ON_SLACK}[approvals]\napprovers = ['slack:U0LEAD']\ntools = ['read_file']"
    ));

    world.model.acts(|_| reads("README.md"));
    world.start().await;
    let mut questions = Vec::new();
    for number in 1..=4 {
        world.send(message(number, &format!("wait {number}"))).await;
        questions.push(world.slack.next_post(json!(ts(number))).await);
    }
    let steps = async |world: &World| {
        let run = world.json(&["runs", "show", &world.run_id(0).await]).await;
        run[0]["steps"].clone()
    };
    let steps_before = steps(&world).await;
    world.model.acts(|_| says("Done."));
    finish_runs(&world, 5..=84).await;
    world.stop(Signal::TERM).await;

    let client = server.jetstream.client();
    let mut deletes = client
        .subscribe("$JS.API.STREAM.MSG.DELETE.*")
        .await
        .unwrap();
    client.flush().await.unwrap();
    world.configure(SHORT_RETENTION);
    world.start().await;
    wait_until("only the waiting runs to be left", async || {
        count_messages(&server.jetstream, "EVENTS").await == 4
            && count_messages(&server.jetstream, "OUTBOX").await <= 4 * 3
    })
    .await;
    deletes.drain().await.unwrap();
    let subjects: Vec<String> = deletes
        .map(|delete| delete.subject.to_string())
        .collect()
        .await;
    let count = |stream| {
        subjects
            .iter()
            .filter(|subject| subject.contains(stream))
            .count()
    };
    assert_eq!(count("EVENTS"), 80);
    // One by one, these would take at least 80 times three deletes each.
    assert!(count("JOURNAL") < 80, "{} deletes", count("JOURNAL"));
    assert!(count("OUTBOX") < 80, "{} deletes", count("OUTBOX"));

    world.stop(Signal::KILL).await;
    world.start().await;
    assert_eq!(steps(&world).await, steps_before);
    world.send(message(1, "wait 1")).await;
    for (question, number) in questions.iter().zip(1..) {
        world.press(question, "U0LEAD", "approve").await;
        assert_eq!(world.slack.next_reply(number).await, "Done.");
    }
    assert_eq!(world.model.calls().len(), 2 * 4 + 80);
    wait_until("an empty store", async || {
        let mut left = 0;
        for stream in server.names("").await {
            if stream != "STATE" {
                left += count_messages(&server.jetstream, &stream).await;
            }
        }
        left == 0
    })
    .await;
    assert_eq!(world.json(&["status"]).await[0]["incidents"], json!([]));
    world.finish().await;
}

#[tokio::test]
async fn what_was_purged_does_not_come_back_after_the_server_crashes() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.model.acts(|call| match call.last_user_message() {
        "dead" => fails(400, json!("no")),
        _ => says("Done."),
    });
    world.start().await;
    finish_runs(&world, 1..=12).await;
    world.send(message(13, "dead")).await;
    world.slack.expect_replies([13], "could not finish").await;
    let until_one_request = async |world: &World| {
        let endpoint = std::fs::read_to_string(world.path("data/nats/endpoint.json")).unwrap();
        let endpoint: Value = endpoint.parse().unwrap();
        let options = async_nats::ConnectOptions::with_token(text(&endpoint["token"]));
        let jetstream = jetstream::new(options.connect(text(&endpoint["url"])).await.unwrap());
        wait_until("one request", async || {
            count_messages(&jetstream, "EVENTS").await == 1
        })
        .await;
    };
    world.stop(Signal::TERM).await;
    world.configure(SHORT_RETENTION);
    world.start().await;
    until_one_request(&world).await;

    world.stop(Signal::KILL).await;
    world.configure("retention.runs = '1d'");
    world.start().await;
    until_one_request(&world).await;
    assert_eq!(world.statuses().await, ["dead"]);
    assert_eq!(world.model.calls().len(), 13);
    world.finish().await;
}

#[tokio::test]
async fn one_daemon_sweeps_until_it_is_lost_and_then_another() {
    let mut world = World::new().await;
    let server = nats::Server::start_for(&mut world).await;
    world.configure("retention = { runs = '4s', keys = '4s' }\nmissed_events.look_back = '0s'");
    world.shorten_lease();
    world.model.echoes();
    let state = server.jetstream.get_stream_no_info("STATE").await.unwrap();
    let sweeper = async || {
        let lease = state
            .get_last_raw_message_by_subject("state.sweep")
            .await
            .ok()?;
        let lease: Value = serde_json::from_slice(&lease.payload).unwrap();
        Some(text(&lease["data"]["daemon"]))
    };
    let first = Daemon::start(world.another_daemon("first", &[])).await;
    let first_id = eventually("a sweeper", async || sweeper().await).await;
    world.start().await;
    world.send(message(1, "one")).await;
    world.slack.next_reply(1).await;
    world.until_statuses(&[]).await;
    assert_eq!(sweeper().await.as_ref(), Some(&first_id));

    kill(first.pid(), Signal::KILL);
    world.send(message(2, "two")).await;
    world.slack.next_reply(2).await;
    world.until_statuses(&[]).await;
    assert_ne!(sweeper().await.unwrap(), first_id);
    world.finish().await;
}
