//! A store whose files were damaged, or whose server hangs.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{calls, fails, held, says};
use crate::support::pager::Pager;
use crate::support::slack::{message, reply, ts};
use crate::support::{
    AGENT, ON_SLACK, Signal, World, eventually, kill, nats, text, wait_until, with,
};

#[derive(Clone, Copy, Debug)]
enum Corruption {
    /// Where messages are of one size, this hits the length of one.
    Flip,
    FlipWithinMessage,
    Cut,
}

fn stream_file(world: &World, stream: &str, name: &str) -> PathBuf {
    world.path(&format!("data/nats/jetstream/$G/streams/{stream}/{name}"))
}

/// Changes the file in place, since a running server may have it open.
fn corrupt(path: &Path, how: Corruption) {
    let mut bytes = std::fs::read(path).unwrap();
    let middle = bytes.len() / 2 + 7;
    match how {
        Corruption::Flip => bytes[middle] ^= 1,
        Corruption::FlipWithinMessage => bytes[middle + 200] ^= 1,
        Corruption::Cut => bytes.truncate(middle),
    }
    std::fs::write(path, bytes).unwrap();
}

/// Delivers a message that a search of the channel finds too, and returns its `ts`.
async fn send_findable(world: &World, words: &str) -> Value {
    let now = chrono::Utc::now();
    let ts = format!("{}.{:06}", now.timestamp(), now.timestamp_subsec_micros());
    let event = with(message(0, words), json!({ "ts": ts }));
    world.slack.state().history.push(event.clone());
    world.send(event).await;
    json!(ts)
}

async fn next_reply(world: &World, thread: &Value) -> String {
    text(&world.slack.next_post(thread.clone()).await["blocks"][0]["text"])
}

async fn damage_incidents(world: &World) -> Vec<String> {
    let status = world.json(&["status"]).await.remove(0);
    let incidents = status["incidents"].as_array().unwrap().iter();
    let damage = incidents.filter(|incident| text(&incident["key"]).starts_with("damage/"));
    damage.map(|incident| text(&incident["text"])).collect()
}

/// Every stream gets messages. The last four threads wait for a decision.
async fn world_with_every_stream_used() -> (World, Vec<Value>) {
    let mut world = World::new().await;
    world.shorten_lease();
    world.agent(&format!(
        "{AGENT}memory = ['channel']\napprovals = {{ tools = ['list_files'], approvers = ['slack:U0LEAD'] }}\n{ON_SLACK}"
    ));
    world.model.acts(|call| {
        let words = call.last_user_message().lines().next().unwrap();
        match (words.split(' ').next().unwrap(), call.turn) {
            ("die", _) => fails(400, json!("no")),
            ("ask", 0) => calls("list_files", json!({})),
            ("note", 0) => calls(
                "remember",
                json!({ "scope": "channel", "key": words, "text": "So." }),
            ),
            _ => says("Done."),
        }
    });
    world.start().await;
    let mut questions = Vec::new();
    for kind in ["die", "note", "ask"] {
        for number in 0..4 {
            let thread = send_findable(&world, &format!("{kind} {number}")).await;
            let post = world.slack.next_post(thread).await;
            questions.extend((kind == "ask").then_some(post));
        }
    }
    for number in 0..4 {
        let thread = send_findable(&world, &format!("ask again {number}")).await;
        let question = world.slack.next_post(thread.clone()).await;
        world.press(&question, "U0LEAD", "approve").await;
        assert_eq!(next_reply(&world, &thread).await, "Done.");
        world.cli(&["agents", "resume", "docs"]).await;
    }
    world.settle().await;
    (world, questions)
}

async fn assert_survives(streams: &[&str], how: Corruption) {
    let (mut world, questions) = world_with_every_stream_used().await;
    let statuses = world.statuses().await;
    let calls = world.model.calls().len();
    world.stop(Signal::KILL).await;
    let mut damaged = Vec::new();
    for stream in streams {
        let block = stream_file(&world, stream, "msgs/1.blk");
        if block.metadata().is_ok_and(|metadata| metadata.len() > 0) {
            corrupt(&block, how);
            damaged.push(stream);
        }
    }
    world.start().await;

    let incidents = damage_incidents(&world).await;
    assert_eq!(incidents.len(), 1, "{incidents:?}");
    for stream in damaged {
        assert_has!(incidents[0], format!("of {stream} "));
    }
    wait_until("every run to be listed", async || {
        world.runs().await.len() == statuses.len()
    })
    .await;
    world.settle().await;
    assert_eq!(
        world.model.calls().len(),
        calls,
        "{how:?}: a run was paid for again"
    );
    let has_lost_journals = streams.len() > 1;
    if !has_lost_journals {
        assert_eq!(world.slack.untaken(), Vec::<Value>::new());
        assert_eq!(world.json(&["dlq", "list"]).await.len(), 4);
        assert_eq!(world.json(&["approvals", "list"]).await.len(), 4);
    }
    assert_eq!(world.json(&["memory", "list"]).await.len(), 4);
    let count = |all: &[String]| all.iter().filter(|status| *status == "done").count();
    assert_eq!(count(&world.statuses().await), count(&statuses));

    for question in questions {
        let thread = &question["thread_ts"];
        let is_told = world
            .slack
            .untaken()
            .iter()
            .any(|post| post["thread_ts"] == *thread);
        if is_told {
            assert_has!(next_reply(&world, thread).await, "I could not finish this");
        } else {
            world.press(&question, "U0LEAD", "approve").await;
            assert_eq!(next_reply(&world, thread).await, "Done.");
        }
        let again = with(
            message(0, "more"),
            json!({ "thread_ts": thread, "ts": format!("2{}", text(thread)) }),
        );
        world.send(again).await;
        assert_eq!(next_reply(&world, thread).await, "Done.");
    }
    for number in 1..=12 {
        world.send(message(number, &format!("new {number}"))).await;
        assert_eq!(world.slack.next_reply(number).await, "Done.");
    }
    world.stop(Signal::KILL).await;
    world.start().await;
    assert_eq!(damage_incidents(&world).await, incidents);
    world.finish().await;
}

macro_rules! each_stream {
    ($($test:ident: $($stream:literal)+;)+) => {$(
        #[tokio::test]
        async fn $test() {
            tokio::join!(assert_survives(&[$($stream),+], Corruption::Flip), assert_survives(&[$($stream),+], Corruption::Cut));
        }
    )+};
}

each_stream! {
    lost_requests_are_found_again_and_not_run_again: "EVENTS";
    lost_signals_do_not_hide_new_ones: "SIGNALS";
    lost_timers_block_no_thread: "TIMERS";
    lost_steps_end_no_run_twice_and_block_no_thread: "JOURNAL_0" "JOURNAL_1" "JOURNAL_2" "JOURNAL_3";
    a_power_cut_that_takes_requests_and_steps_runs_nothing_twice: "EVENTS" "JOURNAL_0" "JOURNAL_1" "JOURNAL_2" "JOURNAL_3";
    lost_replies_and_receipts_post_nothing_twice: "OUTBOX";
    lost_dead_letters_are_rebuilt: "DLQ";
    lost_state_blocks_no_thread: "STATE";
    lost_run_summaries_are_rebuilt: "RUNS";
    lost_audit_entries_are_reported: "AUDIT";
    lost_memory_is_rebuilt: "MEMORY";
}

#[tokio::test]
async fn a_last_record_that_cannot_be_read_blocks_nothing() {
    let mut world = World::new().await;
    world.model.echoes();
    world.start().await;
    world.send(message(1, "first")).await;
    world.slack.next_reply(1).await;
    world.settle().await;
    world.stop(Signal::TERM).await;
    for shard in 0..4 {
        let path = stream_file(&world, &format!("JOURNAL_{shard}"), "msgs/1.blk");
        let mut bytes = std::fs::read(&path).unwrap_or_default();
        if let Some(place) = bytes.len().checked_sub(30) {
            bytes[place] ^= 1;
            std::fs::write(path, bytes).unwrap();
        }
    }
    world.start().await;
    assert_has!(damage_incidents(&world).await[0], "1 run had ended");
    world.send(reply(1, 2, "second")).await;
    assert_eq!(world.slack.next_reply(1).await, "Answer to: second");
    assert_eq!(world.statuses().await, ["done", "done"]);
    assert_eq!(world.model.calls().len(), 2);
    world.finish().await;
}

#[tokio::test]
async fn a_question_whose_timer_was_lost_still_times_out() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.model.echoes();
    world.agent(&format!(
        "{AGENT}approvals = {{ publish = true, timeout = '4s' }}\n{ON_SLACK}"
    ));
    world.start().await;
    world.send(message(1, "Go.")).await;
    world.slack.next_reply(1).await;
    world.settle().await;
    world.stop(Signal::KILL).await;
    std::fs::write(stream_file(&world, "TIMERS", "msgs/1.blk"), "").unwrap();
    world.start().await;
    assert_has!(world.slack.next_reply(1).await, "published nothing");
    assert_has!(damage_incidents(&world).await[0], "of TIMERS");
    world.finish().await;
}

#[tokio::test]
async fn lost_notes_are_rebuilt_from_the_newest_run_that_wrote_them() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.agent(&format!(
        "model = 'main'\ntools = ['update_state']\n{ON_SLACK}"
    ));
    world.model.acts(|call| match call.turn {
        0 => calls(
            "update_state",
            json!({ "content": format!("noted {}", &call.last_user_message()[..3]) }),
        ),
        _ => says("Done."),
    });
    world.start().await;
    for (number, words) in [(1, "old"), (2, "new")] {
        world.send(reply(1, number, words)).await;
        world.slack.next_reply(1).await;
    }
    world.stop(Signal::KILL).await;
    std::fs::write(stream_file(&world, "STATE", "msgs/1.blk"), "").unwrap();
    world.start().await;
    world.send(reply(1, 3, "and now?")).await;
    world.slack.next_reply(1).await;
    assert_has!(world.model.calls()[4].last_user_message(), "noted new");
    assert_has!(damage_incidents(&world).await[0], "of STATE");
    world.finish().await;
}

#[tokio::test]
async fn queued_requests_that_are_cut_off_are_found_and_an_alert_is_sent() {
    let mut world = World::new().await;
    world.shorten_lease();
    let pager = Pager::start_for(&mut world, "").await;
    world.agent(&format!("{AGENT}limits.concurrency = 1\n{ON_SLACK}"));
    world.model.script([held(says("Done."))]);
    world.start().await;
    let mut threads = Vec::new();
    for number in 0..10 {
        threads.push(send_findable(&world, &format!("request {number}")).await);
    }
    world.stop(Signal::KILL).await;
    corrupt(
        &stream_file(&world, "EVENTS", "msgs/1.blk"),
        Corruption::Cut,
    );
    world.model.release();
    world.start().await;
    for thread in &threads {
        assert_eq!(next_reply(&world, thread).await, "Done.");
    }
    let status = world.json(&["status"]).await.remove(0);
    let mut keys = status["incidents"]
        .as_array()
        .unwrap()
        .iter()
        .map(|incident| text(&incident["key"]));
    let key = keys.find(|key| key.starts_with("damage/")).unwrap();
    assert_has!(
        pager.until_notified("alert", &key).await,
        "5 messages of EVENTS"
    );
    assert_eq!(status["working"], false);
    world.finish().await;
}

#[tokio::test]
async fn a_hole_in_the_middle_of_a_stream_is_noticed() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.model.script([says("Done.")]);
    world.start().await;
    // A block holds 8 MB, so these fill the first and begin a second.
    for number in 1..=20 {
        world
            .send(message(
                number,
                &format!("{number} {}", "x".repeat(450_000)),
            ))
            .await;
        world.slack.next_reply(number).await;
    }
    world.stop(Signal::KILL).await;
    assert!(stream_file(&world, "EVENTS", "msgs/2.blk").exists());
    std::fs::remove_file(stream_file(&world, "EVENTS", "msgs/index.db")).ok();
    corrupt(
        &stream_file(&world, "EVENTS", "msgs/1.blk"),
        Corruption::Flip,
    );
    world.start().await;
    assert_has!(
        damage_incidents(&world).await[0],
        "9 messages of EVENTS",
        "9 runs lost the request"
    );
    world.send(reply(15, 30, "more")).await;
    assert_eq!(world.slack.next_reply(15).await, "Done.");
    world.finish().await;
}

#[tokio::test]
async fn a_lost_object_is_reported_and_blocks_no_thread() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.model.script([says("Done.")]);
    world.start().await;
    for number in [1, 2] {
        world
            .send(message(
                number,
                &format!("{number} {}", "x".repeat(600_000)),
            ))
            .await;
        world.slack.next_reply(number).await;
    }
    world.stop(Signal::KILL).await;
    corrupt(
        &stream_file(&world, "OBJ_LARGE", "msgs/1.blk"),
        Corruption::Cut,
    );
    world.start().await;
    assert_has!(damage_incidents(&world).await[0], "1 message of EVENTS");
    world.send(reply(2, 3, "more")).await;
    assert_eq!(world.slack.next_reply(2).await, "Done.");
    world.finish().await;
}

/// A clean stop leaves indexes, which the server trusts. A running server reads a block once its cache has gone.
async fn new_work_is_answered(stop: Option<Signal>, name: &str, how: Corruption) -> Vec<String> {
    let mut world = World::new().await;
    world.shorten_lease();
    world.configure("watchdog.interval = '1s'");
    world.model.script([says("Done.")]);
    world.start().await;
    for number in 1..=8 {
        world.send(message(number, &number.to_string())).await;
        world.slack.next_reply(number).await;
    }
    world.settle().await;
    if let Some(signal) = stop {
        world.stop(signal).await;
    }
    corrupt(&stream_file(&world, "EVENTS", name), how);
    match stop {
        Some(_) => world.start().await,
        None => {
            let is_noticed = async || {
                world.cli(&["runs", "list"]).await;
                let has_repaired = world.daemon().log().contains("The store was damaged");
                // The server keeps a block in its cache for as long as it is read.
                if !has_repaired {
                    tokio::time::sleep(std::time::Duration::from_secs(12)).await;
                }
                has_repaired.then_some(())
            };
            eventually("a repair", is_noticed).await;
        }
    }
    for number in 11..=18 {
        world.send(reply(number - 10, number, "more")).await;
        assert_eq!(world.slack.next_reply(number - 10).await, "Done.");
    }
    assert_eq!(world.model.calls().len(), 16);
    let incidents = damage_incidents(&world).await;
    world.finish().await;
    incidents
}

#[tokio::test]
async fn damage_after_a_clean_stop_is_noticed() {
    let case = |how| new_work_is_answered(Some(Signal::TERM), "msgs/1.blk", how);
    let all = [
        Corruption::Flip,
        Corruption::FlipWithinMessage,
        Corruption::Cut,
    ]
    .map(case);
    for incidents in futures_util::future::join_all(all).await {
        assert_has!(incidents[0], "of EVENTS");
    }
}

#[tokio::test]
async fn damage_beneath_a_running_server_is_noticed() {
    let case = |how| new_work_is_answered(None, "msgs/1.blk", how);
    let (flipped, cut) = tokio::join!(case(Corruption::Flip), case(Corruption::Cut));
    assert_has!(flipped[0], "of EVENTS");
    assert_has!(cut[0], "of EVENTS");
}

#[tokio::test]
async fn damage_to_the_servers_own_records_stops_no_work() {
    for name in [
        "meta.inf",
        "obs/agent-docs/meta.inf",
        "obs/agent-docs/o.dat",
    ] {
        let mut world = World::new().await;
        world.model.script([says("Done.")]);
        world.start().await;
        world.send(message(1, "before")).await;
        world.slack.next_reply(1).await;
        world.stop(Signal::TERM).await;
        let path = stream_file(&world, "EVENTS", name);
        let bytes = std::fs::read(&path).unwrap();
        std::fs::write(&path, &bytes[..bytes.len() / 4]).unwrap();
        world.start().await;
        world.send(reply(1, 2, "after")).await;
        world.slack.next_reply(1).await;
        assert_eq!(world.statuses().await, ["done", "done"], "{name}");
        world.finish().await;
    }
}

#[tokio::test]
async fn what_retention_removes_is_no_damage() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.model.echoes();
    world.configure("retention = { runs = '1s', keys = '1s' }\nmissed_events.look_back = '0s'\nwatchdog.interval = '1s'");
    world.start().await;
    for number in 1..=4 {
        world.send(message(number, &number.to_string())).await;
        world.slack.next_reply(number).await;
        world.until_statuses(&[]).await;
    }
    world.stop(Signal::TERM).await;
    world.start().await;
    assert_eq!(damage_incidents(&world).await, Vec::<String>::new());
    world.finish().await;
}

#[tokio::test]
async fn a_frozen_server_is_replaced_and_no_model_call_is_repeated() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.model.script([held(says("Done."))]);
    world.start().await;
    world.send(message(1, "in flight")).await;
    world.model.until_called(1).await;
    let frozen = world.daemon().server_pid().unwrap();
    kill(frozen, Signal::STOP);
    world.model.release();
    assert_eq!(
        world.slack.next_post(json!(ts(1))).await["blocks"][0]["text"],
        "Done."
    );
    assert_ne!(world.daemon().server_pid(), Some(frozen));
    assert_eq!(world.model.calls().len(), 1);
    assert_eq!(damage_incidents(&world).await, Vec::<String>::new());
    world.finish().await;
}

#[tokio::test]
async fn a_models_reply_is_kept_for_as_long_as_a_shared_store_is_down() {
    let mut world = World::new().await;
    world.shorten_lease();
    let (server, url) = nats::spawn(&world, &[]).await;
    world.configure(&format!("nats.url = '{url}'\nwatchdog.interval = '1s'"));
    world.model.script([held(says("Done."))]);
    world.start().await;
    world.send(message(1, "in flight")).await;
    world.model.until_called(1).await;
    kill(server.id().unwrap(), Signal::STOP);
    world.model.release();
    // The search for second copies began to wait later than the run did, and has the default timeout. Once it has
    // given up, the run has waited for longer than that timeout.
    world.until_logged("cannot look for second copies").await;
    kill(server.id().unwrap(), Signal::CONT);
    assert_eq!(world.slack.next_reply(1).await, "Done.");
    assert_eq!(world.model.calls().len(), 1);
    world.finish().await;
}
