//! The order of a thread's requests, and the parallelism between threads.

use serde_json::json;

use crate::assert_has;
use crate::support::model::{calls, held, reads, says};
use crate::support::slack::{message, reply};
use crate::support::{AGENT, ON_SLACK, RUBRIC, Signal, World, nats, text, with};

#[tokio::test]
async fn a_threads_requests_run_in_order_and_see_its_turns() {
    let mut world = World::new().await;
    world
        .model
        .acts(|call| held(says(format!("Answer to {}", call.last_user_message()))));
    world.queue_follow_ups();
    world.start().await;
    for number in 1..=5 {
        world
            .send(reply(1, number, &format!("request {number}")))
            .await;
    }
    world
        .until_statuses(&["running", "queued", "queued", "queued", "queued"])
        .await;
    world.model.release();
    for number in 1..=5 {
        assert_eq!(
            world.slack.next_reply(1).await,
            format!("Answer to request {number}")
        );
    }
    let third = &world.model.calls()[2];
    let contents: Vec<String> = third.body["messages"].as_array().unwrap()[1..]
        .iter()
        .map(|message| text(&message["content"]))
        .collect();
    assert_eq!(
        contents,
        [
            "request 1",
            "Answer to request 1",
            "request 2",
            "Answer to request 2",
            &format!("{}\n\nrequest 3", third.situation)
        ]
    );
    world.finish().await;
}

#[tokio::test]
async fn threads_run_in_parallel_up_to_the_limit_and_a_cancel_needs_no_slot() {
    let mut world = World::new().await;
    world.configure("worker.concurrency = 2");
    world.model.script([held(says("Done."))]);
    world.start().await;
    for number in 1..=4 {
        world.send(message(number, &format!("task {number}"))).await;
    }
    world.model.until_called(2).await;
    assert_has!(
        world
            .cli(&["runs", "cancel", &world.run_id(2).await])
            .await
            .stdout,
        "is cancelled"
    );
    assert_has!(world.slack.next_reply(3).await, "cancelled");
    assert_eq!(
        world.statuses().await,
        ["running", "running", "cancelled", "queued"]
    );
    world.model.release();
    for thread in [1, 2, 4] {
        assert_eq!(world.slack.next_reply(thread).await, "Done.");
    }
    assert_eq!(world.model.calls().len(), 3);
    world.finish().await;
}

#[tokio::test]
async fn a_cancel_skips_the_line_and_interrupts_a_model_call() {
    let mut world = World::new().await;
    world.model.acts(|call| {
        if call.last_user_message() == "slow" {
            held(says("Too late."))
        } else {
            says(call.last_user_message())
        }
    });
    world.queue_follow_ups();
    world.start().await;
    for (number, words) in (1..).zip(["slow", "withdrawn", "last"]) {
        world.send(reply(1, number, words)).await;
    }
    world.model.until_called(1).await;
    world.cli(&["runs", "cancel", &world.run_id(1).await]).await;
    assert_eq!(world.statuses().await, ["running", "cancelled", "queued"]);
    world.cli(&["runs", "cancel", &world.run_id(0).await]).await;
    for expected in ["cancelled", "cancelled", "last"] {
        assert_has!(world.slack.next_reply(1).await, expected);
    }
    assert_eq!(world.model.calls().len(), 2);

    let again = world.cli(&["runs", "cancel", &world.run_id(2).await]).await;
    assert_eq!(again.code, Some(2));
    assert_has!(again.stderr, "has already ended, as done");
    world.finish().await;
}

#[tokio::test]
async fn records_larger_than_a_message_survive_a_crash() {
    let mut world = World::new().await;
    world.shorten_lease();
    let request = "word ".repeat(300_000) + "end";
    let content = "line\n".repeat(400_000);
    world.model.script([
        calls(
            "write_file",
            json!({ "path": "big.txt", "content": content }),
        ),
        held(says("Done.")),
    ]);
    world.start().await;
    world.send(message(1, &request)).await;
    world.model.until_called(2).await;
    world.stop(Signal::KILL).await;
    world.model.release();
    world.start().await;
    assert_has!(world.slack.next_reply(1).await, "Done.");
    assert!(world.model.calls()[2].last_user_message() == request);
    let diff = world
        .cli(&["runs", "show", &world.run_id(0).await, "--diff"])
        .await
        .stdout;
    assert_eq!(diff.matches("+line\n").count(), 400_000);
    world.finish().await;
}

#[tokio::test]
async fn a_run_of_five_model_calls_takes_at_most_twelve_appends() {
    let mut world = World::new().await;
    world.model.passes_rubric();
    let server = nats::Server::start_for(&mut world).await;
    world.rubric(RUBRIC);
    world.model.script([
        reads("README.md"),
        reads("docs/install.md"),
        reads("docs/none.md"),
        says("Fine."),
    ]);
    world.start().await;
    let before = server.appends().await;
    world.send(message(1, "check")).await;
    assert_eq!(world.slack.next_reply(1).await, "Fine.");
    world.settle().await;
    assert_eq!(world.model.calls().len(), 5);
    assert_eq!(server.appends().await - before, 12);
    assert_eq!(world.slack.count("conversations.replies"), 0);
    world.finish().await;
}

#[tokio::test]
async fn a_repeat_of_an_open_request_gets_a_link_and_no_second_run() {
    let mut world = World::new().await;
    world.agent(&format!("{AGENT}{ON_SLACK}[[on.slack]]\nchannel = '#team'"));
    world.model.script([held(says("Done."))]);
    world.start().await;
    world.send(message(1, "Fix the install page")).await;
    world.model.until_called(1).await;
    world.send(message(2, "Fix the  install page ")).await;
    assert_has!(
        world.slack.next_reply(2).await,
        "https://slack.com/archives/C0DOCS/p1700000000000001"
    );

    world
        .send(with(
            message(3, "Fix the install page"),
            json!({ "channel": "C0TEAM" }),
        ))
        .await;
    world.send(reply(9, 4, "Fix the install page")).await;
    world.model.until_called(3).await;
    world.model.release();
    world
        .until_statuses(&["done", "ignored", "done", "done"])
        .await;
    world.send(message(5, "Fix the install page")).await;
    assert_eq!(world.slack.next_reply(5).await, "Done.");
    assert_eq!(world.model.calls().len(), 4);
    assert_eq!(world.runs().await[1]["stop"], "repeat");
    world.slack.expect_replies([1, 3, 9], "Done.").await;
    world.finish().await;
}
