use std::time::Duration;

use serde_json::json;

use crate::assert_has;
use crate::support::model::{self, Answer, calls, fails, held, reads, says};
use crate::support::slack::{message, reply};
use crate::support::{AGENT, ON_SLACK, RUBRIC, Signal, World, nats, text};

#[tokio::test]
async fn a_threads_requests_run_in_order_and_see_its_turns() {
    let mut world = World::new().await;
    world
        .model
        .acts(|asked| held(says(format!("Answer to {}", asked.last_said()))));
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
    let third = &world.model.asked()[2].body["messages"];
    let contents: Vec<String> = third.as_array().unwrap()[1..]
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
            "request 3"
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
    world.model.until_asked(2).await;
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
    assert_eq!(world.model.asked().len(), 3);
    world.finish().await;
}

#[tokio::test]
async fn a_cancel_skips_the_line_and_interrupts_a_model_call() {
    let mut world = World::new().await;
    world.model.acts(|asked| {
        if asked.last_said() == "slow" {
            held(says("Too late."))
        } else {
            says(asked.last_said())
        }
    });
    world.start().await;
    for (number, words) in (1..).zip(["slow", "withdrawn", "last"]) {
        world.send(reply(1, number, words)).await;
    }
    world.model.until_asked(1).await;
    world.cli(&["runs", "cancel", &world.run_id(1).await]).await;
    assert_eq!(world.statuses().await, ["running", "cancelled", "queued"]);
    world.cli(&["runs", "cancel", &world.run_id(0).await]).await;
    for expected in ["cancelled", "cancelled", "last"] {
        assert_has!(world.slack.next_reply(1).await, expected);
    }
    assert_eq!(world.model.asked().len(), 2);

    let again = world.cli(&["runs", "cancel", &world.run_id(2).await]).await;
    assert_eq!(again.code, Some(2));
    assert_has!(again.stderr, "has already ended, as done");
    world.finish().await;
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
    world.model.acts(|asked| {
        if asked.last_said() == "throttled" {
            throttled("3600")
        } else {
            says(asked.last_said())
        }
    });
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
    world
        .model
        .acts(model::Fake::in_order([throttled("2.5"), says("Done.")]));
    world.start().await;
    world.send(message(1, "work")).await;
    world.until_statuses(&["waiting"]).await;
    world.stop(Signal::KILL).await;
    world.start().await;
    assert_eq!(world.slack.next_reply(1).await, "Done.");
    let asked = world.model.asked();
    assert!(asked[1].at - asked[0].at >= Duration::from_millis(2500));
    world.finish().await;
}

#[tokio::test]
async fn a_run_that_cannot_finish_is_kept_told_and_can_be_retried() {
    let mut world = World::new().await;
    let no_credit = fails(
        429,
        json!({ "type": "insufficient_quota", "message": format!("No credit for {}.", model::KEY) }),
    );
    world.model.acts(model::Fake::in_order([
        reads("README.md"),
        no_credit,
        says("Next."),
        says("Recovered."),
    ]));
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
    assert_eq!(
        (&letter["text"], &letter["cure"]),
        (
            &json!("first"),
            &json!("Add credit to the model's account, or raise its limit.")
        )
    );
    assert_eq!(
        world
            .cli(&["dlq", "retry", &text(&letter["id"])])
            .await
            .code,
        Some(0)
    );
    assert_eq!(world.slack.next_reply(1).await, "Recovered.");
    assert_eq!(world.model.asked()[3].results.len(), 1);
    assert_eq!(
        (world.statuses().await, world.json(&["dlq", "list"]).await),
        (vec!["done".to_owned(); 2], vec![])
    );
    world.finish().await;
}

#[tokio::test]
async fn passing_faults_are_given_up_in_the_end() {
    let mut world = World::new().await;
    world.configure("worker.max_retries = 1\nmodels.main.timeout = '500ms'");
    world.model.acts(model::Fake::in_order([
        fails(529, json!({})),
        held(says("Too late.")),
    ]));
    let run = world.run_task().await;
    assert_eq!(
        (&run["status"], &run["stop_reason"]),
        (
            &json!("dead"),
            &json!("the model fake did not answer in time (given up after 1 retry)")
        )
    );
    assert_eq!(
        world.cli(&["dlq", "drop", &text(&run["id"])]).await.code,
        Some(0)
    );
    assert_has!(world.cli(&["dlq", "list"]).await.stdout, "no dead letters");
}

#[tokio::test]
async fn records_larger_than_a_message_survive_a_crash() {
    let mut world = World::new().await;
    let (request, content) = ("word ".repeat(300_000) + "end", "line\n".repeat(400_000));
    world.model.script([
        calls(
            "write_file",
            json!({ "path": "big.txt", "content": content }),
        ),
        held(says("Done.")),
    ]);
    world.start().await;
    world.send(message(1, &request)).await;
    world.model.until_asked(2).await;
    world.stop(Signal::KILL).await;
    world.model.release();
    world.start().await;
    assert_has!(world.slack.next_reply(1).await, "Done.");
    assert!(world.model.asked()[2].last_said() == request);
    let diff = world
        .cli(&["runs", "show", &world.run_id(0).await, "--diff"])
        .await
        .stdout;
    assert_eq!(diff.matches("+line\n").count(), 400_000);
}

#[tokio::test]
async fn a_run_of_five_model_calls_takes_at_most_twelve_appends() {
    let mut world = World::new().await;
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
    assert_eq!(
        (world.model.asked().len(), server.appends().await - before),
        (5, 12)
    );
    assert_eq!(world.slack.count("conversations.replies"), 0);
}

#[tokio::test]
async fn a_repeat_of_an_open_request_gets_a_link_and_no_second_run() {
    let mut world = World::new().await;
    world.agent(&format!("{AGENT}{ON_SLACK}[[on.slack]]\nchannel = '#team'"));
    world.model.script([held(says("Done."))]);
    world.start().await;
    world.send(message(1, "Fix the install page")).await;
    world.model.until_asked(1).await;
    world.send(message(2, "Fix the  install page ")).await;
    assert_has!(
        world.slack.next_reply(2).await,
        "https://slack.com/archives/C0DOCS/p1700000000000001"
    );

    world
        .send(crate::support::with(
            message(3, "Fix the install page"),
            json!({ "channel": "C0TEAM" }),
        ))
        .await;
    world.send(reply(9, 4, "Fix the install page")).await;
    world.model.until_asked(3).await;
    world.model.release();
    world
        .until_statuses(&["done", "ignored", "done", "done"])
        .await;
    world.send(message(5, "Fix the install page")).await;
    assert_eq!(world.slack.next_reply(5).await, "Done.");
    assert_eq!(
        (world.model.asked().len(), &world.runs().await[1]["stop"]),
        (4, &json!("repeat"))
    );
}
