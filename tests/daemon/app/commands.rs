//! `ratchetd run`, and the commands that show runs, with a daemon and without one.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{fails_criteria, held, reads, says};
use crate::support::slack::{message, reply};
use crate::support::{AGENT, RUBRIC, Signal, World, kill, text};

#[tokio::test]
async fn run_shows_progress_and_its_status_follows_the_verdict() {
    let mut world = World::new().await;
    world.rubric(RUBRIC);
    world.agent(&format!("{}max_attempts = 3", AGENT));
    world.model.script([
        reads("README.md"),
        says("One \u{1b}[2J."),
        says("Two."),
        says("Three."),
    ]);
    for has_daemon in [false, true] {
        if has_daemon {
            world.start().await;
        }
        world.model.judges(|_| fails_criteria(&[]));
        let passed = world.cli(&["run", "docs", "Fix it."]).await;
        assert_eq!(passed.code, Some(0));
        assert_eq!(passed.stdout.as_str(), "One \\u{1b}[2J.\n");
        assert_has!(
            passed.stderr,
            "attempt 1",
            "read_file",
            "pass  links",
            "stopped as passed"
        );

        world.model.judges(|_| fails_criteria(&["tone"]));
        assert_eq!(world.cli(&["run", "docs", "Fix it."]).await.code, Some(1));
    }
    assert_eq!(world.daemon().log().matches("run started").count(), 2);
    world.settle().await;
    assert_eq!(world.model.agent_calls().len(), 12);
    assert_has!(
        world.cli(&["run", "doc", "Fix it."]).await.stderr,
        "there is no agent `doc`",
        "`docs`"
    );
    world.finish().await;
}

#[tokio::test]
async fn ctrl_c_cancels_a_run() {
    let world = World::new().await;
    world.model.script([held(says("Too late."))]);
    let run = world.command(&["run", "docs", "Fix it."]).spawn().unwrap();
    world.model.until_called(1).await;
    assert_eq!(world.statuses().await, ["running"]);
    kill(run.id().unwrap(), Signal::INT);
    assert_eq!(run.wait_with_output().await.unwrap().status.code(), Some(1));
    assert_eq!(world.statuses().await, ["cancelled"]);
}

#[tokio::test]
async fn commands_work_with_no_daemon_and_no_secrets_and_start_no_other_work() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.model.acts(|call| {
        if call.last_user_message() == "slow" {
            held(says("Too late."))
        } else {
            says(call.last_user_message())
        }
    });
    world.queue_follow_ups();
    world.start().await;
    world.send(message(1, "slow")).await;
    world.send(reply(1, 2, "next")).await;
    world.model.until_called(1).await;
    assert_has!(world.cli(&["status"]).await.stdout, "daemon        ready");
    world.stop(Signal::KILL).await;

    let settings = world.settings.to_string();
    world.configure("slack.bot_token = { env = 'NOT_SET_ANYWHERE' }");
    let (status, list, _) = tokio::join!(
        world.cli(&["status"]),
        world.cli(&["runs", "list"]),
        world.run_task()
    );
    assert_has!(status.stdout, "not running");
    assert_has!(list.stdout, "running", "queued", "slow");
    assert_has!(
        world
            .cli(&["runs", "cancel", &world.run_id(0).await])
            .await
            .stdout,
        "is cancelled"
    );
    assert_eq!(world.statuses().await, ["cancelled", "queued", "done"]);

    world.write("ratchetd.toml", settings);
    world.start().await;
    for expected in ["cancelled", "next"] {
        assert_has!(world.slack.next_reply(1).await, expected);
    }
    assert_eq!(world.model.calls().len(), 3);
    world.finish().await;
}

#[tokio::test]
async fn a_run_is_shown_with_its_public_fields_and_without_credentials() {
    let world = World::new().await;
    world.model.echoes();
    world.model.passes_rubric();
    world.rubric(RUBRIC);
    let token = format!("ghp_{}", "x".repeat(36));
    world.cli(&["run", "docs", &format!("Use {token}.")]).await;
    let id = world.run_id(0).await;
    let page = world.cli(&["runs", "show", &id]).await.stdout;
    let run = world.json(&["runs", "show", &id]).await.remove(0);
    assert_has!(page, "status    passed", "| Use [redacted]", "pass  tone");
    assert!(!format!("{page}{run}").contains(&token));
    let fields = [
        "id",
        "agent",
        "status",
        "stop",
        "errors",
        "best_index",
        "cost_usd",
    ]
    .map(|field| run.get(field).unwrap());
    assert_eq!(
        json!(fields),
        json!([id, "docs", "passed", "passed", [0.0], 0, null])
    );

    for unknown in ["*", "0123456789abcdef0123"] {
        let missing = world.cli(&["runs", "show", unknown]).await;
        assert_eq!(missing.code, Some(2));
        assert_has!(missing.stderr, "there is no run", "runs list");
    }
}

#[tokio::test]
async fn run_hands_over_to_a_daemon_and_survives_its_restart() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.model.script([held(says("Done."))]);
    let run = world.command(&["run", "docs", "Fix it."]).spawn().unwrap();
    world.model.until_called(1).await;
    world.start().await;
    world.model.until_called(2).await;
    world.stop(Signal::KILL).await;
    world.start().await;
    world.model.release();
    assert_eq!(run.wait_with_output().await.unwrap().stdout, b"Done.\n");
    world.finish().await;
}

#[tokio::test]
async fn run_refuses_a_folder_that_is_not_a_repository() {
    let world = World::new().await;
    world.agent("model = 'main'\nrepo = { path = '../../repo/docs' }");
    assert_has!(
        world.cli(&["run", "docs", "Look."]).await.stderr,
        "is not a git repository"
    );
}

#[tokio::test]
async fn graded_runs_are_exported_as_chats_that_end_at_their_best_attempt() {
    let world = World::new().await;
    world.model.echoes();
    world.run_task().await;
    world.rubric(RUBRIC);
    world.agent(&format!("{AGENT}max_attempts = 2"));
    world
        .model
        .script([reads("README.md"), says("Fair."), says("Worse.")]);
    world.model.judges(|call| {
        fails_criteria(if call.last_user_message().contains("Worse.") {
            &["links", "tone"]
        } else {
            &["tone"]
        })
    });
    world.run_task().await;
    let chat: Value = world
        .cli(&["runs", "export", "--format", "chat"])
        .await
        .stdout
        .parse()
        .unwrap();
    let roles: Vec<_> = chat["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|message| text(&message["role"]))
        .collect();
    assert_eq!(roles, ["system", "user", "assistant", "tool", "assistant"]);
    assert_eq!(
        [&chat["messages"][4]["content"], &chat["reward"]],
        [&json!("Fair."), &json!(0.5)]
    );
    assert_eq!(
        chat["messages"][2]["tool_calls"][0]["id"],
        chat["messages"][3]["tool_call_id"]
    );
}
