//! What an operator does to a running daemon: reloads, pauses, dry runs and reruns.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{held, reads, says, writes};
use crate::support::slack::message;
use crate::support::{AGENT, ON_SLACK, RUBRIC, Signal, World, kill, text, with};

#[tokio::test]
async fn a_reload_takes_new_agents_and_prompts_and_a_bad_one_changes_nothing() {
    let mut world = World::new().await;
    world.shorten_lease();
    world
        .model
        .acts(|call| match (call.user_messages[0].as_str(), call.turn) {
            ("slow", 0) => held(reads("README.md")),
            _ => says(call.system.lines().next().unwrap()),
        });
    world.start().await;
    world.send(message(1, "slow")).await;
    world.model.until_called(1).await;
    world.write("agents/docs/prompt.md", "New prompt.");
    world.write(
        "agents/other/agent.toml",
        "model = 'main'\n[[on.slack]]\nchannel = '#team'",
    );
    world.write("agents/other/prompt.md", "New agent.");
    assert_has!(world.cli(&["reload"]).await.stdout, "has the new settings");
    world.send(message(2, "quick")).await;
    world
        .send(with(message(3, "hello"), json!({ "channel": "C0TEAM" })))
        .await;
    assert_eq!(
        [
            world.slack.next_reply(2).await,
            world.slack.next_reply(3).await
        ],
        ["New prompt.", "New agent."]
    );
    world.model.release();
    assert_eq!(
        world.slack.next_reply(1).await.as_str(),
        "You keep the docs."
    );
    assert_eq!(world.model.calls().len(), 4);

    world.write("agents/docs/prompt.md", "Never used.");
    world.agent("modle = 'main'");
    kill(world.daemon().pid(), Signal::HUP);
    world.until_logged("old settings are kept").await;
    world.agent(&format!("{AGENT}{ON_SLACK}"));
    world.configure("listen = '127.0.0.2:0'");
    let refused = world.cli(&["reload"]).await;
    assert_eq!(refused.code, Some(2));
    assert_has!(refused.stderr, "`listen` has changed");
    world.send(message(4, "still there?")).await;
    assert_eq!(world.slack.next_reply(4).await, "New prompt.");
    assert_eq!(world.get("/readyz").await.0, 200);
    assert_eq!(world.stop(Signal::TERM).await, Some(0));
}

#[tokio::test]
async fn a_dry_run_and_a_shadow_agent_are_graded_and_publish_nothing() {
    let mut world = World::new().await;
    world.model.passes_rubric();
    world.use_github("");
    world.rubric(&format!(
        "{RUBRIC}[[criteria]]\nid = 'remote'\ngithub_checks = true"
    ));
    world
        .model
        .script([writes("new.md", "Fresh.\n"), says("Added a page.")]);
    let dry = world
        .cli(&["run", "docs", "--dry-run", "Add a page."])
        .await;
    assert_eq!(dry.code, Some(0), "{dry:?}");
    assert_has!(
        dry.stdout,
        "Passed: links",
        "Skipped: remote",
        "+Fresh.",
        "Added a page."
    );

    let settings = world.read("agents/docs/agent.toml");
    world.agent(&format!("shadow = true\n{settings}"));
    world.start().await;
    world.send(message(1, "Add a page.")).await;
    world.until_statuses(&["passed"; 2]).await;
    assert!(world.runs().await.iter().all(|run| run["dry_run"] == true));
    assert_has!(world.cli(&["agents", "list"]).await.stdout, "shadow");
    assert_eq!(world.branches(), ["main"]);
    assert!(world.slack.state().reactions.is_empty());
    assert!(
        world
            .github
            .state()
            .calls
            .iter()
            .all(|call| !call.starts_with("POST repos") && !call.contains("receive-pack"))
    );
    world.finish().await;
}

#[tokio::test]
async fn an_operator_can_pause_follow_filter_rerun_and_export() {
    let mut world = World::new().await;
    world.model.echoes();
    assert_has!(
        world.cli(&["status"]).await.stdout,
        "It needs attention.",
        "telemetry     off"
    );
    world.start().await;
    world.send(message(1, "one")).await;
    world.slack.next_reply(1).await;
    assert!(
        world
            .cli(&["status"])
            .await
            .stdout
            .starts_with("It is working.")
    );

    world.cli(&["agents", "pause", "docs"]).await;
    assert_has!(
        world.json(&["agents", "list"]).await[0]["paused"],
        "paused it"
    );
    world.send(message(2, "two")).await;
    let waiting = world
        .json(&["runs", "list", "--status", "queued", "--since", "1h"])
        .await;
    let id = text(&waiting[0]["id"]);
    let following = world
        .command(&["runs", "show", "--follow", &id[..8].to_uppercase()])
        .spawn()
        .unwrap();
    world.cli(&["agents", "resume", "docs"]).await;
    let followed = String::from_utf8(following.wait_with_output().await.unwrap().stdout).unwrap();
    assert_has!(followed, "attempt 1", "stopped as done", "Answer to: two");

    world.cli(&["runs", "rerun", &id]).await;
    for _ in 0..2 {
        assert_eq!(world.slack.next_reply(2).await, "Answer to: two");
    }
    let exported = world
        .cli(&["runs", "export", "--thread", &text(&waiting[0]["thread"])])
        .await
        .stdout;
    let traces: Vec<Value> = exported.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(traces.len(), 2);
    assert_eq!(text(&traces[0]["id"]), id);
    assert_has!(traces[1]["entries"], "replied", "Answer to: two");
    assert_has!(world.cli(&["completions", "bash"]).await.stdout, "rerun");
    world.finish().await;
}

#[tokio::test]
async fn status_tells_what_the_daemon_does_and_not_what_a_file_says() {
    let mut world = World::new().await;
    world.start().await;
    world.agent(&format!("shadow = true\n{AGENT}{ON_SLACK}"));
    world.configure("telemetry.outcomes_file = 'outcomes'");
    let seen = async || {
        let status = world.json(&["status"]).await.remove(0);
        json!([
            status["agents"][0]["shadow"],
            status["telemetry"].as_array().unwrap().len()
        ])
    };
    assert_eq!(seen().await, json!([false, 0]));
    world.cli(&["reload"]).await;
    world.agent("broken");
    assert_eq!(seen().await, json!([true, 1]));
    assert_has!(
        world.cli(&["agents", "pause", "docs"]).await.stdout,
        "docs is paused"
    );
    world.finish().await;
}

#[tokio::test]
async fn a_reload_adds_no_slot_replays_no_chatter_and_waits_for_slack() {
    let mut world = World::new().await;
    world.configure("worker.concurrency = 1");
    world.agent(&format!("{AGENT}{ON_SLACK}mention = true"));
    world.model.script([held(says("Done."))]);
    world.start().await;
    let now = || json!({ "ts": chrono::Utc::now().format("%s%.6f").to_string() });
    world
        .slack
        .state()
        .history
        .push(with(message(0, "chatter"), now()));
    world.send(message(1, "<@U0BOT> one")).await;
    world.model.until_called(1).await;

    world.agent(&format!("{AGENT}{ON_SLACK}"));
    world.configure("missed_events.interval = '100ms'");
    world.slack.state().is_down = true;
    assert_has!(world.cli(&["reload"]).await.stderr, "auth.test");
    world.slack.state().is_down = false;
    assert_eq!(world.cli(&["reload"]).await.code, Some(0));
    world
        .slack
        .state()
        .history
        .push(with(message(0, "missed"), now()));
    world.until_statuses(&["running", "queued"]).await;
    assert_eq!(world.runs().await[1]["request"].as_str(), Some("missed"));
    assert_eq!(world.model.calls().len(), 1);
    world.abandon("the model never answers");
}
