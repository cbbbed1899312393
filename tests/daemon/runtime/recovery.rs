//! A run outlasts its worker: crashes, restarts and takeovers.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{Answer, calls, fails_criteria, held, in_order, reads, says};
use crate::support::slack::{message, reply};
use crate::support::{
    AGENT, Daemon, ON_SLACK, RUBRIC, Signal, World, kill, nats, wait_until, with,
};

fn edits(old: &str, new: &str) -> Answer {
    calls(
        "edit_file",
        json!({ "path": "README.md", "old": old, "new": new }),
    )
}

#[tokio::test]
async fn after_a_kill_a_run_goes_on_with_the_harness_and_commit_that_it_began_with() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.model.script([
        edits("instal.md", "install.md"),
        held(reads("README.md")),
        says("Fixed."),
    ]);
    world.queue_follow_ups();
    world.start().await;
    world.send(message(1, "first")).await;
    world.model.until_called(2).await;
    world.send(reply(1, 2, "second")).await;
    world.stop(Signal::KILL).await;

    world.write("agents/docs/prompt.md", "A new prompt.");
    world.configure("models.main.name = 'newer'");
    world.write("repo/README.md", "Rewritten, instal.md");
    world.commit("repo");
    world.model.release();
    world.start().await;
    for _ in 0..2 {
        assert_has!(world.slack.next_reply(1).await, "Fixed.");
    }

    let model_calls = world.model.calls();
    assert_eq!(
        model_calls.iter().map(|call| call.turn).collect::<Vec<_>>(),
        [0, 1, 1, 2, 0, 1, 2]
    );
    assert_eq!(model_calls[2].body, model_calls[1].body);
    assert_eq!(
        model_calls[3].results[1],
        "1\t# Widget\n2\t\n3\tSee [the guide](docs/install.md).\n"
    );
    assert_has!(model_calls[6].system, "A new prompt.");
    assert_eq!(model_calls[6].body["model"], "newer");
    assert_eq!(
        model_calls[6].results[1].as_str(),
        "1\tRewritten, install.md"
    );
    world.finish().await;
}

/// The cuts include one between a tool call and its result, and one between an ending and its message.
#[tokio::test]
async fn a_journal_cut_at_any_entry_resumes_to_the_same_outcome() {
    let mut world = World::new().await;
    world.shorten_lease();
    let server = nats::Server::start_for(&mut world).await;
    world.agent(&format!("{AGENT}{ON_SLACK}intent = 'About the docs.'"));
    world.rubric(RUBRIC);
    let two_calls = Answer::Calls(vec![
        ("list_files".into(), "{}".into()),
        ("read_file".into(), "{broken".into()),
    ]);
    world.model.script([
        two_calls,
        edits("Widget", "Widget!"),
        says("First."),
        says("<think>Only thought.</think>"),
        edits("instal.md", "install.md"),
        says("Second."),
    ]);
    world.model.judges(|call| match call.last_user_message() {
        question if question.contains("About the docs.") => {
            says(json!({ "reason": "It is.", "is_request": true }))
        }
        question if question.contains("Second.") => fails_criteria(&[]),
        question if question.contains("could not be used") => fails_criteria(&["links"]),
        _ => says("{}"),
    });
    world.start().await;
    world.send(message(1, "Fix the link.")).await;
    let outcome = async |world: &World| {
        let reply = world.slack.next_reply(1).await;
        world.settle().await;
        let mut run = world
            .json(&["runs", "show", &world.run_id(0).await])
            .await
            .remove(0);
        for step in run["steps"].as_array_mut().unwrap() {
            step["at"] = Value::Null;
            step["duration_ms"] = Value::Null;
        }
        (reply, run)
    };
    let uninterrupted = outcome(&world).await;
    assert_eq!(uninterrupted.1["errors"], json!([1.0, 0.0]));
    // A run that is cut before it has read the discussion tells the model a later time of day.
    let time_of_day = regex::Regex::new(r"\d?\d:\d\d").unwrap();
    let calls_from = |world: &World, first: usize| -> Vec<String> {
        let calls = world.model.calls().into_iter().skip(first);
        calls
            .map(|call| time_of_day.replace_all(&call.body.to_string(), "").into())
            .collect()
    };
    let all_calls = calls_from(&world, 0);
    let event = server.messages("EVENTS").await.remove(0);
    let records = server.messages("JOURNAL").await;
    let entries: Vec<Value> = records
        .iter()
        .flat_map(|(_, record)| record["data"]["entries"].as_array().unwrap().clone())
        .collect();

    for cut in 0..=entries.len() {
        world.stop(Signal::KILL).await;
        // Every trace of the earlier run is removed, or the daemon would repair the cut.
        std::fs::remove_dir_all(world.path("data/nats")).unwrap();
        for name in server.names("").await {
            server.jetstream.delete_stream(name).await.unwrap();
        }
        world.cli(&["status"]).await;
        server.publish(&event.0, &event.1).await;
        let (subject, record) = if cut == entries.len() {
            records.last().unwrap()
        } else {
            &records[0]
        };
        if cut > 0 {
            server.publish(subject, &json!({ "v": 1, "data": with(record["data"].clone(), json!({ "entries": entries[..cut] })) })).await;
        }
        let calls_before = world.model.calls().len();
        world.start().await;

        assert_eq!(outcome(&world).await, uninterrupted, "cut at entry {cut}");
        let recorded = entries[..cut]
            .iter()
            .filter(|entry| entry.to_string().contains(r#""usage":{"input":60"#))
            .count();
        let calls_made = calls_from(&world, calls_before);
        assert!(calls_made == all_calls[recorded..], "cut at entry {cut}");
    }
    world.finish().await;
}

#[tokio::test]
async fn sigterm_hands_a_run_back_at_its_next_step_and_loses_no_message() {
    let mut world = World::new().await;
    // With this lease, only a hand-back can let the run go on before the test times out.
    world.configure("worker.lease = '1h'");
    world
        .model
        .script([held(reads("README.md")), says("Done.")]);
    world.queue_follow_ups();
    world.start().await;
    world.send(message(1, "first")).await;
    world.model.until_called(1).await;
    kill(world.daemon().pid(), Signal::TERM);
    wait_until("draining", async || world.get("/readyz").await.0 == 503).await;
    world.send(reply(1, 2, "while draining")).await;
    world.model.release();
    assert_eq!(
        world
            .daemon
            .take()
            .unwrap()
            .process
            .wait()
            .await
            .unwrap()
            .code(),
        Some(0)
    );
    assert_eq!(world.model.calls().len(), 1);
    assert_eq!(world.statuses().await, ["running", "queued"]);

    world.start().await;
    for _ in 0..2 {
        assert_eq!(world.slack.next_reply(1).await, "Done.");
    }
    assert_eq!(world.model.calls().len(), 4);
    world.finish().await;
}

#[tokio::test]
async fn sigterm_does_not_wait_for_ever_for_a_step() {
    let mut world = World::new().await;
    world.configure("worker = { lease = '1h', drain = '100ms' }");
    world.model.script([held(says("Done."))]);
    world.start().await;
    world.send(message(1, "work")).await;
    world.model.until_called(1).await;
    assert_eq!(world.stop(Signal::TERM).await, Some(0));
    world.model.release();
    world.start().await;
    assert_eq!(world.slack.next_reply(1).await, "Done.");
    world.finish().await;
}

#[tokio::test]
async fn a_step_that_outlasts_the_lease_is_not_taken_over() {
    let mut world = World::new().await;
    world.shorten_lease();
    let server = nats::Server::start_for(&mut world).await;
    world.model.script([held(says("Done."))]);
    world.start().await;
    world.send(message(1, "work")).await;
    world.model.until_called(1).await;
    let mut progress = server
        .jetstream
        .client()
        .subscribe("$JS.ACK.>")
        .await
        .unwrap();
    for _ in 0..6 {
        assert_eq!(
            futures_util::StreamExt::next(&mut progress)
                .await
                .unwrap()
                .payload,
            "+WPI"
        );
    }
    let consumer = server
        .jetstream
        .get_stream("EVENTS")
        .await
        .unwrap()
        .consumer_info("agent-docs")
        .await
        .unwrap();
    assert_eq!(consumer.delivered.consumer_sequence, 1);
    world.abandon("the model never answers");
}

#[tokio::test]
async fn a_worker_that_lost_its_thread_publishes_nothing() {
    let mut world = World::new().await;
    world.shorten_lease();
    let _server = nats::Server::start_for(&mut world).await;
    world.model.acts(in_order([
        held(says("From the frozen worker.")),
        says("From the second."),
    ]));
    world.start().await;
    world.send(message(1, "work")).await;
    world.model.until_called(1).await;
    kill(world.daemon().pid(), Signal::STOP);

    let _second = Daemon::start(world.another_daemon("second", &[])).await;
    assert_eq!(world.slack.next_reply(1).await, "From the second.");
    world.model.release();
    kill(world.daemon().pid(), Signal::CONT);
    world.until_logged("another worker has the thread").await;
    world.finish().await;
}

#[tokio::test]
async fn a_run_that_keeps_losing_its_worker_is_given_up() {
    let mut world = World::new().await;
    world.configure("worker.lease = '500ms'");
    world.model.script([held(says("Never."))]);
    world.start().await;
    world.send(message(1, "work")).await;
    for calls in 1..=5 {
        world.model.until_called(calls).await;
        world.stop(Signal::KILL).await;
        world.start().await;
    }
    assert_has!(world.slack.next_reply(1).await, "could not finish");
    assert_has!(
        world.json(&["dlq", "list"]).await[0]["cause"],
        "the worker was lost 5 times"
    );
    world.finish().await;
}

#[tokio::test]
async fn a_cancel_does_not_wait_for_a_dead_workers_lease() {
    let mut world = World::new().await;
    world.configure("worker.lease = '1h'");
    world.model.script([held(says("Never."))]);
    world.start().await;
    world.send(message(1, "work")).await;
    world.model.until_called(1).await;
    world.stop(Signal::KILL).await;
    world.start().await;
    world.cli(&["runs", "cancel", &world.run_id(0).await]).await;
    assert_has!(world.slack.next_reply(1).await, "cancelled");
    world.abandon("the dead worker's lease lasts an hour");
}
