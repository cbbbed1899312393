use serde_json::json;

use crate::assert_has;
use crate::support::model::{fails_criteria, held, reads, says};
use crate::support::slack::{message, reply};
use crate::support::{RUBRIC, Signal, World, kill, output};

#[tokio::test]
async fn the_demo_shows_four_runs_from_an_empty_folder() {
    let world = World::new().await;
    std::fs::remove_file(world.path("ratchetd.toml")).unwrap();
    let demo = world.cli(&["demo"]).await;
    assert_eq!(demo.code, Some(0), "{demo:?}");
    assert_has!(
        demo.stdout,
        "local stand-ins",
        "FAIL  links",
        "feedback to the agent",
        "attempt 2",
        "made 4 runs",
        "is this what done means?",
        "approved by slack:U0LEAD"
    );
    assert_has!(
        demo.stdout,
        "reply in #docs-plz",
        "reply in acme/widget#42",
        "reply in #team"
    );
    assert_has!(
        demo.stdout,
        "Pull request: https://github.example/acme/docs/pull/1",
        "+echo $(($1 + $2))",
        "check.sh passes only as rewritten",
        "| ↳ fixed | `the whole command` |"
    );
    assert_eq!(demo.stdout.matches("stopped as passed").count(), 4);
}

#[tokio::test]
async fn the_demo_uses_the_model_that_it_is_given() {
    let world = World::new().await;
    world.model.script([says("From the given model.")]);
    world.model.judges(crate::goals::obliging);
    let url = format!("{}/model/v1", world.fakes_url);
    let mut command = world.command(&[
        "demo",
        "--model-url",
        &url,
        "--model",
        "given",
        "--api",
        "anthropic",
    ]);
    let demo = output(command.env("MODEL_API_KEY", crate::support::model::KEY)).await;
    assert_eq!(demo.code, Some(0), "{demo:?}");
    assert_has!(
        demo.stdout,
        "reply in acme/widget#42:\n",
        "| From the given model."
    );
}

#[tokio::test]
async fn run_shows_progress_and_its_status_follows_the_verdict() {
    let mut world = World::new().await;
    world.rubric(RUBRIC);
    world.agent(&format!("{}max_attempts = 3", crate::support::AGENT));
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
        assert_eq!(
            (passed.code, passed.stdout.as_str()),
            (Some(0), "One \\u{1b}[2J.\n")
        );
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
}

#[tokio::test]
async fn ctrl_c_cancels_a_run() {
    let world = World::new().await;
    world.model.script([held(says("Too late."))]);
    let run = world.command(&["run", "docs", "Fix it."]).spawn().unwrap();
    world.model.until_asked(1).await;
    assert_eq!(world.statuses().await, ["running"]);
    kill(run.id().unwrap(), Signal::INT);
    assert_eq!(run.wait_with_output().await.unwrap().status.code(), Some(1));
    assert_eq!(world.statuses().await, ["cancelled"]);
}

#[tokio::test]
async fn commands_work_with_no_daemon_and_no_secrets_and_start_no_other_work() {
    let mut world = World::new().await;
    world.model.acts(|asked| {
        if asked.last_said() == "slow" {
            held(says("Too late."))
        } else {
            says(asked.last_said())
        }
    });
    world.start().await;
    world.send(message(1, "slow")).await;
    world.send(reply(1, 2, "next")).await;
    world.model.until_asked(1).await;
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
    assert_eq!(world.model.asked().len(), 3);
    world.finish().await;
}

#[tokio::test]
async fn a_run_is_shown_with_its_public_fields_and_without_credentials() {
    let world = World::new().await;
    world.rubric(RUBRIC);
    let token = format!("ghp_{}", "x".repeat(36));
    world.cli(&["run", "docs", &format!("Use {token}.")]).await;
    let id = world.run_id(0).await;
    let (page, run) = (
        world.cli(&["runs", "show", &id]).await.stdout,
        world.json(&["runs", "show", &id]).await.remove(0),
    );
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
async fn run_gives_way_to_a_daemon_and_outlasts_its_restart() {
    let mut world = World::new().await;
    world.model.script([held(says("Done."))]);
    let run = world.command(&["run", "docs", "Fix it."]).spawn().unwrap();
    world.model.until_asked(1).await;
    world.start().await;
    world.model.until_asked(2).await;
    world.stop(Signal::KILL).await;
    world.start().await;
    world.model.release();
    assert_eq!(run.wait_with_output().await.unwrap().stdout, b"Done.\n");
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
