//! ACP engines that hang, flood their output or break the protocol.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{fails, in_order, says};
use crate::support::{World, is_running, wait_until};

/// Runs a bad agent, and checks the reason that the run gives and that neither the agent nor its child is left.
///
/// `marker` is a number that no other test uses. Both processes have it among their arguments.
async fn assert_fails(marker: u32, timeout: &str, mut script: Value, reason: &[&str]) {
    let world = World::new().await;
    let marker = marker.to_string();
    let child = format!(
        "subprocess.Popen(['sleep', '{marker}'], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, start_new_session=True)"
    );
    let mut start = vec![json!({ "python": child })];
    start.extend(script["start"].as_array().into_iter().flatten().cloned());
    script["start"] = json!(start);
    world.acp_agent(&format!("timeout = '{timeout}'"), script);
    let agent = world.read("agents/docs/agent.toml");
    world.agent(&agent.replace("'script.json'", &format!("'script.json', '{marker}'")));

    let run = world.run_task().await;
    assert_eq!(run["status"], "dead", "{}", run["reply"]);
    for words in reason {
        assert_has!(run["reply"], *words);
    }
    wait_until("its processes to end", async || !is_running(&marker)).await;
}

fn at_start(code: &str) -> Value {
    json!({ "start": [{ "python": code }] })
}

fn in_turn(code: &str) -> Value {
    json!({ "turns": [[{ "python": code }]] })
}

#[tokio::test]
async fn an_agent_that_never_answers_is_ended() {
    let script = at_start("print('Type a task:', flush=True); import time; time.sleep(600)");
    let reason = [
        "did not answer `initialize`",
        "Type a task:",
        "engine.command",
    ];
    assert_fails(7201, "5s", script, &reason).await;
}

#[tokio::test]
async fn an_agent_that_goes_silent_is_ended() {
    let script = in_turn("import time; time.sleep(600)");
    assert_fails(7202, "5s", script, &["timed out"]).await;
}

#[tokio::test]
async fn an_agent_that_floods_is_ended() {
    let text =
        "agent.update('agent_message_chunk', content={'type': 'text', 'text': 'word ' * 200})";
    let large_call = "agent.update('tool_call', toolCallId=os.urandom(4).hex(), title='x', rawInput='x' * 10**6)";
    let permission = "{'sessionId': SESSION, 'toolCall': {'toolCallId': 'a'}, 'options': OPTIONS}";
    let request = format!("send(id=1, method='session/request_permission', params={permission})");
    for (repeated, reason) in [
        ("sys.stdout.write('x' * 65536)", "a line of over 8 MiB"),
        (text, "a message of over 256 KiB"),
        ("agent.update('plan', entries=[])", "over 5000 updates"),
        (large_call, "tool calls that have not ended"),
        ("send(id=1, method='_ask')", "answers it does not read"),
        (&request, "flooded its output"),
        ("print('y')", "not the Agent Client Protocol"),
    ] {
        let script = in_turn(&format!("while True: {repeated}"));
        assert_fails(7203, "2m", script, &[reason]).await;
    }
}

#[tokio::test]
async fn an_agent_that_breaks_the_protocol_is_ended() {
    for (script, reason) in [
        (
            json!({ "initialize": { "protocolVersion": 2 } }),
            "speaks version 2",
        ),
        (
            json!({ "initialize": { "protocolVersion": "one" } }),
            "`initialize` is invalid",
        ),
        (
            in_turn(r#"print('{"jsonrpc": "2.0", "id"')"#),
            "not a JSON-RPC message",
        ),
        (
            in_turn("send(id=99, result={})"),
            "request 99, which was not open",
        ),
        (
            json!({ "turns": [[{ "stop": "bored" }]] }),
            "`session/prompt` is invalid",
        ),
    ] {
        assert_fails(7204, "2m", script, &[reason]).await;
    }
}

#[tokio::test]
async fn an_agent_that_fails_or_exits_has_its_own_words_reported() {
    let error = json!({ "code": -32603, "message": "Internal error", "data": "no such model" });
    let erring = json!({ "turns": [[{ "error": error }]] });
    assert_fails(7205, "2m", erring, &["no such model"]).await;
    let keyless = json!({ "login": "MISSING_KEY" });
    assert_fails(7205, "2m", keyless, &["the key is not set", "engine.model"]).await;
    let misused = at_start("sys.exit('unknown flag')");
    assert_fails(7205, "2m", misused, &["`initialize`", "unknown flag"]).await;
    let crashing = in_turn("sys.exit('out of memory')");
    assert_fails(7205, "2m", crashing, &["exited", "out of memory"]).await;
}

#[tokio::test]
async fn an_answer_that_the_model_wrote_stands_though_a_later_call_failed() {
    let world = World::new().await;
    let rejected = fails(400, json!({ "message": "No summaries here" }));
    world.model.acts(in_order([says("All done."), rejected]));
    let steps = json!([{ "model": "Fix it." }, { "say": "{last}" }, { "model": "Sum it all up." }]);
    world.acp_agent("model = 'main'", json!({ "turns": [steps] }));
    assert_eq!(world.run_task().await["reply"], "All done.");
}

#[tokio::test]
async fn a_models_error_is_no_answer_even_after_the_conversation_has_shrunk() {
    let world = World::new().await;
    let rejected = fails(401, json!({ "message": "Incorrect API key" }));
    world.model.acts(in_order([says("A summary."), rejected]));
    let long = "Go on. ".repeat(500);
    let steps = json!([{ "model": long }, { "model": "Go on." }, { "say": "API error: {last}" }]);
    world.acp_agent("model = 'main'", json!({ "turns": [steps] }));
    let run = world.run_task().await;
    assert_eq!(
        json!([run["status"], run["stop"]]),
        json!(["dead", "failed"])
    );
}

#[tokio::test]
async fn a_run_that_a_limit_stopped_in_its_first_attempt_can_be_a_case() {
    let world = World::new().await;
    world.model.acts(|_| says("More."));
    let steps = json!([{ "model": "One." }, { "model": "Two." }, { "wait": "cancel" }]);
    world.acp_agent(
        "model = 'main'\n[limits]\nsteps = 1",
        json!({ "turns": [steps] }),
    );
    assert_eq!(world.run_task().await["stop"], "step_limit");
    let added = world.cli(&["cases", "add", &world.run_id(0).await]).await;
    let cases = world.json(&["cases", "list", "docs"]).await;
    assert_eq!(cases.len(), 1, "{}", added.stderr);
}
