//! Backups, restores, and the stores of other releases.

use serde_json::json;

use crate::assert_has;
use crate::support::model::{fails, held, reads, says};
use crate::support::slack::{message, reply};
use crate::support::{ON_SLACK, RUBRIC, Signal, World, free_address, nats, text, wait_until};

#[tokio::test]
async fn a_backup_taken_under_load_restores_beneath_a_running_daemon_and_nothing_is_posted_twice() {
    let mut world = World::new().await;
    world.shorten_lease();
    let port = free_address();
    world.configure(&format!("listen = '{port}'"));
    world.model.script([reads("README.md"), says("Done.")]);
    world.queue_follow_ups();
    world.start().await;
    world.send(message(0, &"large ".repeat(120_000))).await;
    let file = world.path("backup").display().to_string();
    let send = async |numbers| {
        for number in numbers {
            world.send(reply(number % 10, number, "go")).await;
        }
    };
    send(10..40).await;
    let backup = ["backup", &file];
    let (taken, ()) = tokio::join!(world.cli(&backup), send(40..100));
    assert_eq!(taken.code, Some(0), "{taken:?}");
    world.send(message(100, "after the backup")).await;
    world.settle().await;
    assert_has!(world.cli(&["backup", &file]).await.stderr, "exists already");
    assert_has!(world.cli(&["restore", &file]).await.stderr, "--replace");

    let whole = std::fs::read(&file).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2..][..1000].fill(0x55);
    for (broken, complaint) in [
        (&whole[..whole.len() - 9], "cut short"),
        (&flipped, "damaged"),
        (b"text", "not a file that"),
    ] {
        world.write("broken", broken);
        let refused = world
            .cli(&[
                "restore",
                "--replace",
                &world.path("broken").display().to_string(),
            ])
            .await;
        assert_has!(refused.stderr, complaint);
    }
    assert_eq!(world.runs().await.len(), 92);

    assert_has!(
        world.cli(&["restore", "--replace", &file]).await.stdout,
        "The store is as it was"
    );
    wait_until("the restart", async || {
        world.daemon().log().matches("\"listening\"").count() == 2
    })
    .await;
    world.settle().await;
    let statuses = world.statuses().await;
    assert!(
        (31..92).contains(&statuses.len()) && statuses.iter().all(|status| status == "done"),
        "{statuses:?}"
    );
    world.send(message(100, "after the backup")).await;
    world.settle().await;
    assert_eq!(world.slack.take_all().len(), 92);
    world.finish().await;
}

#[tokio::test]
async fn a_store_that_a_newer_release_has_opened_is_refused_by_name() {
    let mut world = World::new().await;
    let server = nats::Server::start_for(&mut world).await;
    world.cli(&["status"]).await;
    server
        .publish("state.format", &json!({ "v": 99, "data": null }))
        .await;
    assert_has!(
        world.cli(&["serve"]).await.stderr,
        "format version 99",
        "upgrade it"
    );
}

/// Each released format keeps a backup among the fixtures for ever.
#[tokio::test]
async fn every_released_store_opens_and_its_runs_finish() {
    let fixtures = std::fs::read_dir(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/fixtures/stores"
    ))
    .unwrap();
    let mut opened = 0;
    for (fixture, is_shared) in fixtures
        .flatten()
        .flat_map(|file| [(file.path(), false), (file.path(), true)])
    {
        let mut world = World::new().await;
        world.shorten_lease();
        world.model.passes_rubric();
        let _server = if is_shared {
            Some(nats::Server::start_for(&mut world).await)
        } else {
            None
        };
        world.configure("retention.runs = '100y'");
        let restored = world.cli(&["restore", fixture.to_str().unwrap()]).await;
        assert_eq!(restored.code, Some(0), "{restored:?}");
        assert_eq!(
            world.statuses().await,
            ["passed", "dead", "waiting", "running", "queued"]
        );
        world.model.script([reads("README.md"), says("Done.")]);
        world.start().await;
        world.cli(&["dlq", "retry", "--agent", "docs"]).await;
        world
            .until_statuses(&["passed", "passed", "passed", "passed", "done"])
            .await;
        for thread in [2, 3, 4, 4] {
            assert_eq!(world.slack.next_reply(thread).await, "Done.");
        }
        world.finish().await;
        opened += 1;
    }
    assert!(opened > 0);
}

#[tokio::test]
async fn a_store_with_a_run_in_each_state_is_backed_up() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.model.passes_rubric();
    world.agent(&format!("model = 'main'\n{ON_SLACK}"));
    world.rubric(RUBRIC);
    world.model.acts(|call| match call.last_user_message() {
        "dead" => fails(400, json!("no")),
        "waiting" => fails(503, json!("down")),
        "running" => held(says("Never.")),
        _ => says("Done."),
    });
    world.queue_follow_ups();
    world.start().await;
    for (number, status) in (1..).zip(["passed", "dead", "waiting", "running"]) {
        world.send(message(number, status)).await;
    }
    world.send(reply(4, 5, "queued")).await;
    world.slack.next_reply(1).await;
    world.slack.next_reply(2).await;
    let states = ["passed", "dead", "waiting", "running", "queued"];
    world.until_statuses(&states).await;
    world.stop(Signal::KILL).await;

    // This is how a new format gets its fixture.
    let file = std::env::var("RATCHETD_NEW_FIXTURE")
        .unwrap_or_else(|_| world.path("backup").display().to_string());
    world.cli(&["backup", &file]).await;
    world.configure("data_dir = 'restored'");
    world.cli(&["restore", &file]).await;
    assert_eq!(
        world
            .runs()
            .await
            .iter()
            .map(|run| text(&run["status"]))
            .collect::<Vec<_>>(),
        states
    );
}

#[tokio::test]
async fn after_a_restore_an_answer_is_not_taken_for_a_copy_of_a_cancellation() {
    let mut world = World::new().await;
    world.agent(&format!(
        "model = 'main'\napprovals.publish = true\n{ON_SLACK}"
    ));
    world.model.echoes();
    world.start().await;
    world.send(message(1, "Hello.")).await;
    world.slack.expect_replies([1], "Approval needed").await;
    world.settle().await;
    let run = world.run_id(0).await;
    let file = world.path("backup").display().to_string();
    assert_eq!(world.cli(&["backup", &file]).await.code, Some(0));
    world.cli(&["runs", "cancel", &run]).await;
    world.slack.expect_replies([1], "cancelled").await;
    world.settle().await;
    world.stop(Signal::TERM).await;

    assert_eq!(
        world.cli(&["restore", "--replace", &file]).await.code,
        Some(0)
    );
    world.start().await;
    world
        .cli(&["approvals", "approve", &format!("{run}-q1")])
        .await;
    world.slack.expect_replies([1], "Answer to: Hello.").await;
    world.finish().await;
}
