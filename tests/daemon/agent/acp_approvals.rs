//! An ACP engine's requests for permission, which go through the agent's gates.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::slack::{message, reply, ts};
use crate::support::{Signal, World, is_running, wait_until, with};

const GATES: &str = "[approvals]\napprovers = ['slack:U0LEAD']\ncommands = ['^echo deploy']\n";

/// Starts a daemon whose engine plays `script`, and sends it a request.
async fn world_with_gates(more_gates: &str, script: Value) -> World {
    let mut world = World::new().await;
    world.shorten_lease();
    world.acp_agent(&format!("{GATES}{more_gates}"), script);
    world.start().await;
    world.send(message(1, "Fix it.")).await;
    world
}

async fn next_question(world: &World, words: &str) -> Value {
    let question = world.slack.next_post(json!(ts(1))).await;
    assert_has!(question["blocks"][0]["text"], "Approval needed", words);
    question
}

#[tokio::test]
async fn only_a_gated_command_asks_and_each_decision_reaches_the_agent() {
    let steps = json!([
        { "run": "echo free > log", "ask": true },
        { "run": "echo deploy one >> log", "ask": true },
        { "run": "echo deploy two >> log", "ask": true },
        { "run": "cat log" },
        { "say": "Log: {last}." },
    ]);
    let world = world_with_gates("", json!({ "turns": [steps] })).await;
    let first = next_question(&world, "echo deploy one").await;
    world.press(&first, "U0LEAD", "approve").await;
    next_question(&world, "echo deploy two").await;
    let rejection = with(reply(1, 2, "reject"), json!({ "user": "U0LEAD" }));
    world.send(rejection).await;
    assert_has!(world.slack.next_reply(1).await, "Log: free\ndeploy one.");
    world.finish().await;
}

#[tokio::test]
async fn a_gate_sees_the_command_in_each_agents_shape() {
    let calls = [
        json!({ "title": "Shell", "rawInput": { "command": ["/bin/bash", "-lc", "echo deploy 0"] } }),
        json!({ "title": "Shell", "rawInput": { "command": ["echo", "deploy", "1"] } }),
        json!({ "title": "bash", "kind": "other", "rawInput": { "command": "cd . && echo deploy 2" } }),
        json!({ "title": "`echo deploy 3`", "rawInput": {} }),
        json!({ "title": "Shell", "rawInput": { "command": "echo", "args": ["deploy", "4"] } }),
        json!({ "title": "Shell", "rawInput": { "script": "echo deploy 5" } }),
    ];
    let mut steps = Vec::new();
    for call in &calls {
        steps.push(json!({ "run": "touch ran", "ask": true, "call": call }));
    }
    steps.extend([json!({ "run": "ls ran" }), json!({ "say": "{last}" })]);
    let world = world_with_gates("", json!({ "turns": [steps] })).await;
    for number in 0..calls.len() {
        let question = next_question(&world, &format!("echo deploy {number}")).await;
        world.press(&question, "U0LEAD", "reject").await;
    }
    assert_has!(world.slack.next_reply(1).await, "No such file");
    world.finish().await;
}

#[tokio::test]
async fn a_gate_on_writing_covers_an_edit_and_not_a_read() {
    let read = json!({ "kind": "read", "title": "Read", "rawInput": { "filePath": "README.md" } });
    let edit = json!({ "kind": "edit", "title": "Write", "rawInput": {}, "locations": [{ "path": "./page.md" }] });
    let steps = json!([
        { "run": "cat README.md", "ask": true, "call": read },
        { "run": "touch page.md", "ask": true, "call": edit },
        { "say": "It was {last}." },
    ]);
    let world = world_with_gates("tools = ['write_file']", json!({ "turns": [steps] })).await;
    let question = next_question(&world, "page.md").await;
    world.press(&question, "U0LEAD", "reject").await;
    assert_eq!(world.slack.next_reply(1).await, "It was rejected.");
    world.finish().await;
}

#[tokio::test]
async fn an_approval_after_a_restart_lets_the_new_session_make_that_call_once() {
    let deploy = json!({ "run": "echo deploy >> log", "ask": true });
    let steps = json!([deploy, deploy, { "run": "cat log" }, { "say": "Log: {last}." }]);
    let mut world = world_with_gates("", json!({ "turns": [steps] })).await;
    let first = next_question(&world, "echo deploy").await;
    world.stop(Signal::KILL).await;
    world.start().await;
    world.press(&first, "U0LEAD", "approve").await;
    let second = next_question(&world, "echo deploy").await;
    world.press(&second, "U0LEAD", "reject").await;
    assert_has!(world.slack.next_reply(1).await, "Log: deploy.");
    world.finish().await;
}

#[tokio::test]
async fn stop_ends_a_run_whose_engine_waits_for_permission() {
    let steps = json!([{ "run": "echo deploy", "ask": true }, { "say": "Too late." }]);
    let world = world_with_gates("", json!({ "turns": [steps] })).await;
    next_question(&world, "echo deploy").await;
    world.send(reply(1, 2, "stop")).await;
    assert_has!(world.slack.next_reply(1).await, "cancelled");
    assert!(world.json(&["approvals", "list"]).await.is_empty());
    world.finish().await;
}

#[tokio::test]
async fn the_note_on_a_rejection_reaches_the_same_session() {
    let first = json!([{ "run": "echo deploy", "ask": true }, { "wait": "cancel" }]);
    let second = json!([{ "say": "It was {last}. Heard: {prompt}" }]);
    let world = world_with_gates("", json!({ "turns": [first, second] })).await;
    next_question(&world, "echo deploy").await;
    let rejection = reply(1, 2, "reject not on a Friday");
    world
        .send(with(rejection, json!({ "user": "U0LEAD" })))
        .await;
    assert_has!(
        world.slack.next_reply(1).await,
        "It was rejected.",
        "not on a Friday"
    );
    world.finish().await;
}

#[tokio::test]
async fn a_long_wait_holds_no_process_and_keeps_the_files() {
    let deploy = json!({ "run": "echo deploy >> log", "ask": true });
    let child = json!({ "python": "subprocess.Popen(['sleep', '7301'])" });
    let first = json!([child, { "run": "echo draft > log" }, deploy]);
    let resumed = json!([deploy, { "run": "cat log" }, { "say": "Log: {last}." }]);
    let script = json!({ "turns": [first], "when": { "<decisions>": resumed } });
    // The engine is kept for a tenth of the timeout.
    let world = world_with_gates("timeout = '50s'", script).await;
    let question = next_question(&world, "echo deploy").await;
    wait_until("the engine to end", async || !is_running("7301")).await;
    world.press(&question, "U0LEAD", "approve").await;
    assert_has!(world.slack.next_reply(1).await, "Log: draft\ndeploy.");
    world.finish().await;
}

#[tokio::test]
async fn the_session_after_a_long_wait_is_told_of_changes_that_were_not_kept() {
    let child = json!({ "python": "subprocess.Popen(['sleep', '7391'])" });
    let too_large = json!({ "run": "yes | head -c 40000000 > big.md" });
    let first = json!([child, too_large, { "run": "echo deploy", "ask": true }]);
    let resumed = json!([{ "say": "I was told." }]);
    let script = json!({ "turns": [first], "when": { "were not kept, because": resumed } });
    let world = world_with_gates("timeout = '50s'", script).await;
    let question = next_question(&world, "echo deploy").await;
    wait_until("the engine to end", async || !is_running("7391")).await;
    world.press(&question, "U0LEAD", "approve").await;
    assert_has!(world.slack.next_reply(1).await, "I was told.");
    world.finish().await;
}

#[tokio::test]
async fn an_approval_does_not_pass_to_the_same_command_with_other_input() {
    let in_folder = |folder| json!({ "rawInput": { "command": "echo deploy", "workdir": folder } });
    let creating = |text| {
        let input = json!({ "command": "create", "path": "page.md", "file_text": text });
        json!({ "kind": "edit", "rawInput": input })
    };
    for (approved, other) in [
        (in_folder("staging"), in_folder("production")),
        (creating("staging"), creating("production")),
    ] {
        let first = json!([{ "run": "true", "ask": true, "call": approved }]);
        let resumed =
            json!([{ "run": "true", "ask": true, "call": other }, { "say": "It was {last}." }]);
        let script = json!({ "turns": [first], "when": { "<decisions>": resumed } });
        let mut world = world_with_gates("tools = ['edit_file']", script).await;
        let question = next_question(&world, "staging").await;
        world.stop(Signal::KILL).await;
        world.start().await;
        world.press(&question, "U0LEAD", "approve").await;
        let question = next_question(&world, "production").await;
        world.press(&question, "U0LEAD", "reject").await;
        assert_eq!(world.slack.next_reply(1).await, "It was rejected.");
        world.finish().await;
    }
}
