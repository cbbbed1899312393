//! What people can say in a run's thread: stop, status and follow-ups.

use serde_json::json;

use crate::assert_has;
use crate::support::model::{calls, fails, held, reads, runs, says};
use crate::support::slack::{message, reply, ts};
use crate::support::{AGENT, ON_SLACK, RUBRIC, World, is_running, wait_until, with};

#[tokio::test]
async fn stop_ends_a_model_call_or_a_command_and_status_asks_no_model() {
    let mut world = World::new().await;
    world.model.acts(|call| {
        if call.user_messages[0] == "Think." {
            held(says("Too late."))
        } else {
            runs("sleep 86399")
        }
    });
    world.start().await;
    world.send(message(1, "Think.")).await;
    world.model.until_called(1).await;
    world.send(reply(1, 2, "Status")).await;
    assert_has!(world.slack.next_reply(1).await, "Working: attempt 1");
    world
        .send(with(
            reply(1, 3, "stop"),
            json!({ "bot_id": "B0OTHER", "user": "U0OTHERBOT" }),
        ))
        .await;
    world.send(reply(1, 4, "And this too.")).await;
    world.send(reply(1, 5, " STOP ")).await;
    assert_has!(world.slack.next_reply(1).await, "cancelled");

    world.send(message(6, "Sleep.")).await;
    wait_until("the command", async || is_running("86399")).await;
    world.send(reply(6, 7, "<@U0BOT> /ratchet stop")).await;
    assert_has!(world.slack.next_reply(6).await, "cancelled");
    wait_until("the command to end", async || !is_running("86399")).await;
    world.send(reply(6, 8, "cancel")).await;
    assert_eq!(world.slack.next_reply(6).await, "Nothing is running here.");
    assert_eq!(world.statuses().await, ["cancelled"; 3]);
    assert_eq!(world.model.calls().len(), 2);
    world.finish().await;
}

#[tokio::test]
async fn the_requesters_message_reaches_the_next_step_and_the_judge() {
    let mut world = World::new().await;
    world.model.passes_rubric();
    world.rubric(RUBRIC);
    world
        .model
        .acts(|call| match (call.turn, call.last_user_message()) {
            (0, "Fix it.") => held(reads("README.md")),
            (_, said) => says(format!("Heard: {said}")),
        });
    world.start().await;
    world.send(message(1, "Fix it.")).await;
    world.model.until_called(1).await;
    world
        .send(with(
            reply(1, 2, "Mine next."),
            json!({ "user": "U0WRITER" }),
        ))
        .await;
    world.send(reply(1, 3, "In French.")).await;
    world.model.release();
    assert_has!(world.slack.next_reply(1).await, "Heard: In French.");
    assert_has!(
        world.model.judge_calls()[0].last_user_message(),
        "In French."
    );
    assert_has!(world.slack.next_reply(1).await, "Heard: Mine next.");
    world.until_statuses(&["passed", "passed", "ignored"]).await;
    world.finish().await;
}

#[tokio::test]
async fn a_message_that_races_with_the_ending_is_the_next_run() {
    let mut world = World::new().await;
    world
        .model
        .acts(|call| held(says(format!("Heard: {}", call.last_user_message()))));
    world.start().await;
    world.send(message(1, "One.")).await;
    world.model.until_called(1).await;
    world.send(reply(1, 2, "Two.")).await;
    world.model.release();
    assert_eq!(
        [
            world.slack.next_reply(1).await,
            world.slack.next_reply(1).await
        ],
        ["Heard: One.", "Heard: Two."]
    );
    world.finish().await;
}

#[tokio::test]
async fn a_long_run_keeps_one_message_up_to_date_with_its_plan() {
    let mut world = World::new().await;
    world.agent(&format!(
        "{}{ON_SLACK}",
        AGENT.replace("'search'", "'todo'").replace("1h", "50ms")
    ));
    let items =
        json!([{ "text": "Read", "status": "done" }, { "text": "Write", "status": "in_progress" }]);
    world.model.script([
        calls("todo", json!({ "items": items })),
        held(says("Done.")),
    ]);
    world.start().await;
    world.send(message(1, "Fix it.")).await;
    let progress = world.slack.next_post(json!(ts(1))).await;
    world
        .slack
        .until_edited(&progress, "- [x] Read\n- [ ] Write (now)")
        .await;
    world.model.release();
    assert_eq!(world.slack.next_reply(1).await, "Done.");
    world.slack.until_edited(&progress, "has ended").await;
    world.finish().await;
}

#[tokio::test]
async fn a_retried_run_does_not_take_in_what_was_asked_while_it_was_dead() {
    let mut world = World::new().await;
    world.model.acts(|_| fails(402, json!("no credit")));
    world.start().await;
    world.send(message(1, "One.")).await;
    world.until_statuses(&["dead"]).await;
    world.cli(&["agents", "pause", "docs"]).await;
    world.send(reply(1, 2, "Two.")).await;
    world.model.script([says("Done.")]);
    world.cli(&["dlq", "retry", "--agent", "docs"]).await;
    world.cli(&["agents", "resume", "docs"]).await;
    world.until_statuses(&["done", "done"]).await;
    world.slack.expect_replies([1], "could not finish").await;
    world.slack.expect_replies([1, 1], "Done.").await;
    world.finish().await;
}
