//! Runs that fail: retries, dead letters and the pause of an agent.

use std::time::Duration;

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{self, Answer, fails, held, in_order, reads, says};
use crate::support::slack::{message, reply};
use crate::support::{Signal, World, text};

#[tokio::test]
async fn five_permanent_failures_pause_the_agent_until_a_retry_works_or_it_is_resumed() {
    for lift in [
        &["agents", "resume", "docs"][..],
        &["dlq", "retry", "--agent", "docs", "--cause", "NO CREDIT"],
    ] {
        let mut world = World::new().await;
        world.model.acts(|_| fails(402, json!("no credit")));
        world.queue_follow_ups();
        world.start().await;
        for number in 1..=6 {
            world.send(reply(1, number, "go")).await;
        }
        world
            .until_statuses(&["dead", "dead", "dead", "dead", "dead", "queued"])
            .await;
        assert_has!(
            world.cli(&["status"]).await.stdout,
            "docs is PAUSED",
            "no credit"
        );
        assert_has!(
            world.cli(&["run", "docs", "go"]).await.stderr,
            "agents resume docs"
        );
        assert_eq!(world.model.calls().len(), 5);
        assert_eq!(
            world.daemon().log().matches("the agent is paused").count(),
            1
        );

        world.model.script([says("Done.")]);
        assert_eq!(world.cli(lift).await.code, Some(0));
        let earlier = if lift[0] == "dlq" { "done" } else { "dead" };
        world
            .until_statuses(&[earlier, earlier, earlier, earlier, earlier, "done"])
            .await;
        assert_eq!(
            world.cli(&["dlq", "drop", "--agent", "docs"]).await.code,
            Some(if earlier == "dead" { 0 } else { 2 })
        );
        assert!(world.json(&["dlq", "list"]).await.is_empty());
        world.slack.expect_replies([1; 5], "could not finish").await;
        let answered = if earlier == "done" { 6 } else { 1 };
        world.slack.expect_posts(answered, "Done.").await;
        world.finish().await;
    }
}

fn throttled(seconds: &str) -> Answer {
    let headers = vec![("retry-after".to_owned(), seconds.to_owned())];
    Answer::Http {
        status: 429,
        headers,
        body: json!({ "error": { "code": "rate_limit_exceeded" } }).to_string(),
    }
}

#[tokio::test]
async fn a_waiting_run_holds_no_worker_and_keeps_its_place() {
    let mut world = World::new().await;
    world.configure("worker.concurrency = 1");
    world.model.acts(|call| {
        if call.last_user_message() == "throttled" {
            throttled("3600")
        } else {
            says(call.last_user_message())
        }
    });
    world.queue_follow_ups();
    world.start().await;
    world.send(message(1, "throttled")).await;
    world.send(reply(1, 2, "behind it")).await;
    world.send(message(3, "elsewhere")).await;
    assert_eq!(world.slack.next_reply(3).await, "elsewhere");
    world.settle().await;
    assert_eq!(world.statuses().await, ["waiting", "queued", "done"]);

    world.cli(&["runs", "cancel", &world.run_id(0).await]).await;
    for expected in ["cancelled", "behind it"] {
        assert_has!(world.slack.next_reply(1).await, expected);
    }
    world.finish().await;
}

#[tokio::test]
async fn a_retry_waits_as_long_as_it_was_told_across_a_crash() {
    let mut world = World::new().await;
    world.shorten_lease();
    world
        .model
        .acts(in_order([throttled("2.5"), says("Done.")]));
    world.start().await;
    world.send(message(1, "work")).await;
    world.until_statuses(&["waiting"]).await;
    world.stop(Signal::KILL).await;
    world.start().await;
    assert_eq!(world.slack.next_reply(1).await, "Done.");
    let model_calls = world.model.calls();
    assert!(model_calls[1].at - model_calls[0].at >= Duration::from_millis(2500));
    world.finish().await;
}

#[tokio::test]
async fn a_run_that_cannot_finish_is_reported_kept_and_can_be_retried() {
    let mut world = World::new().await;
    let no_credit = fails(
        429,
        json!({ "type": "insufficient_quota", "message": format!("No credit for {}.", model::KEY) }),
    );
    world.model.acts(in_order([
        reads("README.md"),
        no_credit,
        says("Next."),
        says("Recovered."),
    ]));
    world.queue_follow_ups();
    world.start().await;
    world.send(message(1, "first")).await;
    world.send(reply(1, 2, "second")).await;
    assert_has!(
        world.slack.next_reply(1).await,
        "could not finish",
        "No credit for [redacted]",
        "dlq show"
    );
    assert_eq!(world.slack.next_reply(1).await, "Next.");
    assert_eq!(world.statuses().await, ["dead", "done"]);
    assert!(!world.daemon().log().contains(model::KEY));

    let letter = world.json(&["dlq", "list"]).await.remove(0);
    assert_eq!(letter["text"], "first");
    assert_eq!(
        letter["cure"],
        "Add credit to the model's account, or raise its limit."
    );
    assert_eq!(
        world
            .cli(&["dlq", "retry", &text(&letter["id"])])
            .await
            .code,
        Some(0)
    );
    assert_eq!(world.slack.next_reply(1).await, "Recovered.");
    assert_eq!(world.model.calls()[3].results.len(), 1);
    assert_eq!(world.statuses().await, ["done"; 2]);
    assert_eq!(world.json(&["dlq", "list"]).await, Vec::<Value>::new());
    world.finish().await;
}

#[tokio::test]
async fn a_run_is_given_up_after_too_many_transient_errors() {
    let mut world = World::new().await;
    world.configure("worker.max_retries = 1\nmodels.main.timeout = '500ms'");
    world
        .model
        .acts(in_order([fails(529, json!({})), held(says("Too late."))]));
    let run = world.run_task().await;
    assert_eq!(run["status"], "dead");
    assert_eq!(
        run["stop_reason"],
        "the model fake did not answer in time: it was silent for 500ms (given up after 1 retry)"
    );
    assert_eq!(
        world.cli(&["dlq", "drop", &text(&run["id"])]).await.code,
        Some(0)
    );
    assert_has!(world.cli(&["dlq", "list"]).await.stdout, "no dead letters");
}
