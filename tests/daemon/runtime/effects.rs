//! What a run leaves behind: notes, memory, health and branches. A run that lost its thread, was cancelled or was
//! only a shadow leaves nothing that says otherwise.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{Answer, ModelCall, calls, fails, held, says, writes};
use crate::support::slack::{message, reply, ts};
use crate::support::{Daemon, ON_SLACK, Signal, World, kill, nats, wait_until, with};

const NOTE_TAKER: &str =
    "model = 'main'\nprogress_after = '1h'\ntools = ['update_state']\nmemory = ['thread']\n";

fn notes(text: &str) -> Answer {
    Answer::Calls(vec![
        (
            "update_state".into(),
            json!({ "content": format!("state {text}") }).to_string(),
        ),
        (
            "remember".into(),
            json!({ "scope": "thread", "key": "k", "text": format!("memory {text}") }).to_string(),
        ),
    ])
}

fn first_line(call: &ModelCall) -> &str {
    call.last_user_message().lines().next().unwrap()
}

fn last_prompt(world: &World) -> String {
    world
        .model
        .calls()
        .pop()
        .unwrap()
        .last_user_message()
        .to_owned()
}

#[tokio::test]
async fn a_frozen_worker_that_resumes_after_a_takeover_overwrites_nothing() {
    let mut world = World::new().await;
    world.shorten_lease();
    let _server = nats::Server::start_for(&mut world).await;
    world.agent(&format!("{NOTE_TAKER}{ON_SLACK}"));
    let mut is_first = true;
    world
        .model
        .acts(move |call| match (first_line(call), call.turn) {
            ("look", _) => says("Seen."),
            (words, 0) => notes(words),
            _ if std::mem::take(&mut is_first) => held(says("Late.")),
            _ => says("Done."),
        });
    world.queue_follow_ups();
    let frozen = Daemon::start(world.another_daemon("frozen", &[])).await;
    world.daemon = Some(frozen);
    world.send(message(1, "old")).await;
    world.model.until_called(2).await;
    let frozen = world.daemon.take().unwrap();
    kill(frozen.pid(), Signal::STOP);
    world.model.release();
    world.start().await;
    world.send(reply(1, 2, "new")).await;
    for _ in 0..2 {
        assert_eq!(world.slack.next_reply(1).await, "Done.");
    }
    kill(frozen.pid(), Signal::CONT);
    wait_until("the fence", async || {
        frozen.log().contains("another worker has the thread")
    })
    .await;
    world.send(reply(1, 3, "look")).await;
    world.slack.next_reply(1).await;
    assert_has!(last_prompt(&world), "state new", "memory new");
    world.finish().await;
}

#[tokio::test]
async fn a_run_that_gives_no_answer_leaves_no_notes_and_no_memory() {
    let mut world = World::new().await;
    world.agent(&format!("{NOTE_TAKER}{ON_SLACK}"));
    world
        .model
        .acts(|call| match (first_line(call), call.turn) {
            ("look", _) => says("Seen."),
            (words, 0) => notes(words),
            ("cancelled", _) => held(says("Never.")),
            ("dead", _) => fails(400, json!("no")),
            _ => says("Done."),
        });
    world.start().await;
    for (number, words) in [(1, "kept"), (2, "dead")] {
        world.send(reply(1, number, words)).await;
        world.slack.next_reply(1).await;
    }
    world.send(reply(1, 3, "cancelled")).await;
    world.model.until_called(6).await;
    world.send(reply(1, 4, "stop")).await;
    assert_has!(world.slack.next_reply(1).await, "cancelled");
    world.send(reply(1, 5, "look")).await;
    world.slack.next_reply(1).await;
    assert_has!(last_prompt(&world), "state kept", "memory kept");
    world.finish().await;
}

#[tokio::test]
async fn a_shadow_run_is_no_success_of_its_schedule_and_no_failure_of_its_agent() {
    let mut world = World::new().await;
    world.model.echoes();
    let server = nats::Server::start_for(&mut world).await;
    let schedule =
        "model = 'main'\n[[on.schedule]]\nname = 'daily'\ncron = '0 0 1 1 *'\ntask = 'Report.'";
    let health_and_success_keys = async || -> Vec<String> {
        let subjects = server
            .messages("STATE")
            .await
            .into_iter()
            .map(|(subject, _)| subject);
        subjects
            .filter(|subject| subject.contains(".succeeded.") || subject.contains(".health."))
            .collect()
    };
    world.agent(&format!("shadow = true\n{schedule}"));
    world.start().await;
    world.cli(&["schedules", "fire", "docs/daily"]).await;
    world.until_statuses(&["done"]).await;
    world.model.script([fails(400, json!("no"))]);
    world.cli(&["run", "docs", "Fail.", "--dry-run"]).await;
    world.until_statuses(&["done", "dead"]).await;
    world.settle().await;
    assert_eq!(health_and_success_keys().await, Vec::<String>::new());

    world.agent(schedule);
    world.model.script([says("News.")]);
    world.cli(&["reload"]).await;
    wait_until("a later instant", async || {
        world.cli(&["schedules", "fire", "docs/daily"]).await;
        world.runs().await.len() == 3
    })
    .await;
    world.settle().await;
    assert_eq!(
        health_and_success_keys().await,
        ["state.succeeded.docs.daily"]
    );
    world.finish().await;
}

#[tokio::test]
async fn a_cancelled_run_says_what_it_pushed_and_removes_the_branch() {
    let mut world = World::new().await;
    world.use_github("");
    world.rubric("[[criteria]]\nid = 'ci'\ngithub_checks = ['build']");
    world.model.script([writes("a.md", "new\n"), says("Done.")]);
    world.start().await;
    world.send(message(1, "Add a page.")).await;
    world.until_statuses(&["waiting"]).await;
    assert_has!(world.branches()[1], "ratchetd/checks/");
    world.send(reply(1, 2, "stop")).await;
    assert_has!(world.slack.next_reply(1).await, "pushed for CI");
    world.settle().await;
    assert_eq!(world.branches(), ["main"]);
    world.finish().await;
}

#[tokio::test]
async fn someone_who_was_pointed_to_a_run_that_is_stopped_gets_their_own_answer() {
    let mut world = World::new().await;
    world.model.script([held(says("Done."))]);
    world.start().await;
    world.send(message(1, "Fix the link.")).await;
    world.model.until_called(1).await;
    for (number, user) in [(2, "U0WRITER"), (3, "U0MEMBER"), (5, "U0LEAD")] {
        world
            .send(with(
                message(number, "Fix the link."),
                json!({ "user": user }),
            ))
            .await;
        assert_has!(world.slack.next_reply(number).await, "its first thread");
    }
    world.send(reply(5, 6, "stop")).await;
    assert_has!(world.slack.next_reply(5).await, "I will not answer here");
    world.cli(&["agents", "pause", "docs"]).await;
    world.send(reply(1, 4, "stop")).await;
    assert_has!(world.slack.next_reply(1).await, "cancelled");
    world.model.release();
    world
        .until_statuses(&["cancelled", "queued", "ignored", "ignored"])
        .await;
    assert_eq!(world.model.calls().len(), 1);
    world.cli(&["agents", "resume", "docs"]).await;
    assert_eq!(world.slack.next_reply(2).await, "Done.");
    assert_eq!(
        world.statuses().await,
        ["cancelled", "done", "ignored", "ignored"]
    );
    assert_eq!(world.json(&["dlq", "list"]).await, Vec::<Value>::new());
    world.finish().await;
}

#[tokio::test]
async fn the_plan_is_not_shown_ahead_of_a_publishing_gate() {
    for is_gated in [false, true] {
        let mut world = World::new().await;
        world.agent(&format!("model = 'main'\nprogress_after = '200ms'\ntools = ['todo']\napprovals.publish = {is_gated}\n{ON_SLACK}"));
        let plan = calls(
            "todo",
            json!({ "items": [{ "text": "Read the payroll", "status": "in_progress" }] }),
        );
        world.model.script([plan, held(says("Done."))]);
        world.start().await;
        world.send(message(1, "Go.")).await;
        let progress = world.slack.next_post(json!(ts(1))).await;
        world.slack.until_edited(&progress, "after 1 step").await;
        world.send(reply(1, 2, "status")).await;
        world.slack.next_reply(1).await;
        world.send(reply(1, 3, "stop")).await;
        world.slack.until_edited(&progress, "has ended").await;
        let posts = world.slack.state().posts.clone();
        let showing = posts
            .iter()
            .filter(|post| post.to_string().contains("Read the payroll"));
        assert_eq!(showing.count(), if is_gated { 0 } else { 2 });
        world.slack.expect_replies([1], "cancelled").await;
        world.finish().await;
    }
}

#[tokio::test]
async fn a_stop_whose_sender_cannot_be_checked_waits_and_raises_an_alert() {
    let mut world = World::new().await;
    world.configure("watchdog.interval = '200ms'");
    world.model.script([held(says("Never."))]);
    world.start().await;
    world.send(message(1, "Go.")).await;
    world.model.until_called(1).await;
    world.slack.state().is_down = true;
    world
        .send(with(reply(1, 2, "stop"), json!({ "user": "U0WRITER" })))
        .await;
    wait_until("the alert", async || {
        let status = world.cli(&["status"]).await.stdout;
        status.contains("a command waits")
    })
    .await;
    world.slack.state().is_down = false;
    assert_has!(world.slack.next_reply(1).await, "cancelled");
    world.finish().await;
}

#[tokio::test]
async fn a_slow_runs_memory_does_not_replace_a_later_correction() {
    let mut world = World::new().await;
    world.agent(&format!(
        "model = 'main'\nprogress_after = '1h'\nmemory = ['channel']\n{ON_SLACK}"
    ));
    world
        .model
        .acts(|call| match (first_line(call), call.turn) {
            (words, 0) => calls(
                "remember",
                json!({ "scope": "channel", "key": "k", "text": words }),
            ),
            ("stale", _) => held(says("Done.")),
            _ => says("Done."),
        });
    world.start().await;
    world.send(message(1, "stale")).await;
    world.model.until_called(2).await;
    world.send(message(2, "corrected")).await;
    world.slack.next_reply(2).await;
    world.model.release();
    world.slack.next_reply(1).await;
    assert_eq!(
        world.json(&["memory", "list"]).await[0]["text"],
        "corrected"
    );
    world.finish().await;
}
