//! An engine's work, as people, programs and the judge see it.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::assert_has;
use crate::support::admin::Admin;
use crate::support::model::{calls, held, reads, says};
use crate::support::slack::{message, reply, ts};
use crate::support::{AGENT, ON_SLACK, RUBRIC, World, eventually, serve, text, wait_until};

/// An engine without ACP, which asks the model and answers each of its tool calls with the same text.
const PLAIN_ENGINE: &str = r#"
import json, os, urllib.request
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
headers = {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"}
tools = [{"type": "function", "function": {"name": "read_file", "description": "Reads.", "parameters": {"type": "object"}}}]
messages = [{"role": "user", "content": "Go."}]
while True:
    body = json.dumps({"model": "any", "messages": messages, "tools": tools}).encode()
    request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body, headers)
    message = json.load(opener.open(request))["choices"][0]["message"]
    messages.append(message)
    if not message.get("tool_calls"):
        break
    for call in message["tool_calls"]:
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": "What the engine read."})
print(message["content"])
"#;

fn use_plain_engine(world: &World, settings: &str) {
    world.write("agents/docs/engine.py", PLAIN_ENGINE);
    world.agent(&format!(
        "engine = {{ command = ['python3', 'engine.py'], model = 'main' }}\n{settings}"
    ));
}

/// Lists the kind, the tokens and the status of each of the engine's steps.
fn outline(run: &Value) -> Value {
    let steps = run["steps"].as_array().unwrap().iter();
    steps
        .filter(|step| ["model", "tool", "engine"].contains(&text(&step["kind"]).as_str()))
        .map(|step| json!([step["kind"], step["tokens"], step["status"]]))
        .collect()
}

fn last_evidence(world: &World) -> Value {
    let call = world.model.judge_calls().pop().unwrap();
    let question = call.last_user_message();
    let mut values = serde_json::Deserializer::from_str(question).into_iter();
    values.next().unwrap().unwrap()
}

#[tokio::test]
async fn gateway_calls_are_shown_and_counted_once_and_the_judge_reads_their_tools() {
    let mut world = World::new().await;
    use_plain_engine(&world, "");
    world.rubric(RUBRIC);
    world.model.script([reads("README.md"), says("Done.")]);
    world.model.passes_rubric();
    let admin = Admin::start(&mut world).await;
    let printed = world.cli(&["run", "docs", "Fix the docs."]).await;
    let id = world.run_id(0).await;

    for lines in [
        printed.stderr,
        world.cli(&["runs", "show", &id]).await.stdout,
    ] {
        assert_eq!(lines.matches("attempt 1\n").count(), 1, "{lines}");
        let call = "called the model main: 110 tokens";
        assert_eq!(lines.matches(call).count(), 2, "{lines}");
        assert_has!(lines, "  read_file {");
    }
    let expected = json!([
        ["model", 110, null],
        ["tool", 0, "completed"],
        ["model", 110, null],
        ["engine", 0, null]
    ]);
    assert_eq!(
        outline(&admin.get(&format!("/api/runs/{id}")).await),
        expected
    );
    let exported: Value = world.cli(&["runs", "export"]).await.stdout.parse().unwrap();
    assert_eq!(outline(&exported), expected);

    let spend = world.json(&["spend", "--by", "model"]).await;
    let model = &world.model.agent_calls()[0].body["model"];
    assert_eq!(spend.len(), 1, "{spend:?}");
    assert_eq!(&spend[0]["model"], model);
    assert_eq!(spend[0]["by_agent"]["tokens"], 220);
    assert_eq!(spend[0]["by_judge"]["tokens"], 110);
    wait_until("the metric", async || {
        text(&admin.get("/metrics").await).contains("ratchetd_tokens_total{agent=\"docs\"} 330\n")
    })
    .await;

    let evidence = last_evidence(&world);
    let expected = json!([{
        "tool": "read_file", "title": "read_file", "arguments": r#"{"path":"README.md"}"#,
        "result": "What the engine read.", "status": "completed", "reported_by": "the engine",
    }]);
    assert_eq!(evidence["tool_calls"], expected);
    assert_has!(
        evidence["facts"][0],
        "the engine's own account",
        "did not run"
    );
    world.finish().await;
}

#[tokio::test]
async fn a_command_is_shown_once_though_its_folder_is_told_first() {
    let world = World::new().await;
    // OpenCode tells of a command in these three pieces. Claude Code and Codex repeat it as the title.
    let turn = json!([
        { "update": {
            "sessionUpdate": "tool_call", "toolCallId": "a", "title": "bash", "status": "pending",
            "rawInput": { "cwd": "/tree" },
        } },
        { "update": {
            "sessionUpdate": "tool_call_update", "toolCallId": "a", "status": "in_progress",
            "rawInput": { "command": "make test" },
        } },
        { "update": {
            "sessionUpdate": "tool_call_update", "toolCallId": "a", "title": "make test", "status": "completed",
        } },
        { "update": {
            "sessionUpdate": "tool_call", "toolCallId": "b", "title": "make lint", "status": "pending",
            "rawInput": { "command": "make lint", "cwd": "/tree" },
        } },
        { "say": "Done." },
    ]);
    world.acp_agent("model = 'main'", json!({ "turns": [turn] }));
    let run = world.run_task().await;
    let shown = world.cli(&["runs", "show", &text(&run["id"])]).await.stdout;
    assert_has!(
        shown,
        "attempt 1\n  bash {\"command\":\"make test\"}\n  make lint\n"
    );
}

#[tokio::test]
async fn an_acp_call_is_one_step_and_its_span_holds_no_command() {
    let mut world = World::new().await;
    let traces = Arc::new(Mutex::new(Vec::new()));
    let received = traces.clone();
    let receive = async move |body: bytes::Bytes| received.lock().unwrap().push(body);
    let address =
        serve(axum::Router::new().route("/v1/traces", axum::routing::post(receive))).await;
    world.configure(&format!("telemetry.otlp_url = 'http://{address}'"));
    let never_ends = json!({ "sessionUpdate": "tool_call", "toolCallId": "last", "title": "Private wait", "status": "in_progress" });
    let turn = json!([
        { "model": "Go." }, { "run": "echo Private one" }, { "run": "echo Private two; false" },
        { "update": never_ends }, { "say": "Done." },
    ]);
    world.acp_agent("model = 'main'", json!({ "turns": [turn] }));
    world.rubric(RUBRIC);
    // The model asks for a tool as well, which must not be listed beside the engine's own updates.
    world.model.script([reads("README.md")]);
    world.model.passes_rubric();
    world.start().await;

    let run = world.run_task().await;
    let expected = json!([
        ["model", 110, null],
        ["tool", 0, "completed"],
        ["tool", 0, "failed"],
        ["tool", 0, "unknown"],
        ["engine", 0, null]
    ]);
    assert_eq!(outline(&run), expected, "{run:#}");
    assert_eq!(run["answer_so_far"], Value::Null);
    let shown = world.cli(&["runs", "show", &text(&run["id"])]).await.stdout;
    assert_eq!(shown.matches("\n  echo Private one").count(), 1, "{shown}");
    assert_has!(shown, "false failed: Private two");

    let evidence = last_evidence(&world);
    let calls = evidence["tool_calls"].as_array().unwrap().iter();
    let results: Value = calls
        .map(|call| json!([call["result"], call["status"], call["reported_by"]]))
        .collect();
    let expected = json!([
        ["Private one", "completed", "the engine"],
        ["Private two", "failed", "the engine"],
        ["", "unknown", "the engine"]
    ]);
    assert_eq!(results, expected);

    let trace = eventually("a trace", async || traces.lock().unwrap().pop()).await;
    let trace = String::from_utf8_lossy(&trace);
    assert_eq!(trace.matches("execute_tool execute").count(), 2, "{trace}");
    // One call is the engine's, and the other is the judge's.
    assert_eq!(trace.matches("gen_ai.usage.output_tokens").count(), 2);
    assert!(!trace.contains("Private"), "{trace}");
    world.finish().await;
}

#[tokio::test]
async fn a_thread_sees_an_engines_plan_and_words_unless_publishing_is_gated() {
    for is_gated in [false, true] {
        let mut world = World::new().await;
        let call = json!({ "sessionUpdate": "tool_call", "toolCallId": "1", "title": "cat private.txt", "kind": "execute", "status": "in_progress" });
        let turn = json!([
            { "plan": [["Read the guide", "in_progress"]] }, { "say": "A *first* look." },
            { "update": call }, { "model": "Go." }, { "wait": "cancel" },
        ]);
        let settings = format!("model = 'main'\n[approvals]\npublish = {is_gated}");
        world.acp_agent(&settings, json!({ "turns": [turn] }));
        world.agent(&world.read("agents/docs/agent.toml").replace("'1h'", "'1s'"));
        world.model.script([held(says("Too late."))]);
        world.start().await;
        world.send(message(1, "Look.")).await;
        let progress = world.slack.next_post(json!(ts(1))).await;
        let progress = world
            .slack
            .until_edited(&progress, "now in `execute`")
            .await;
        world.send(reply(1, 2, "status")).await;

        for shown in [progress.to_string(), world.slack.next_reply(1).await] {
            assert_has!(shown, "now in `execute`");
            assert_eq!(shown.contains("Read the guide (now)"), !is_gated, "{shown}");
            assert_eq!(shown.contains("A *first* look."), !is_gated, "{shown}");
            assert!(!shown.contains("private.txt"), "{shown}");
        }
        world.send(reply(1, 3, "stop")).await;
        assert_has!(world.slack.next_reply(1).await, "cancelled");
        let last = world.slack.until_edited(&progress, "has ended").await;
        assert!(!last.to_string().contains("first"), "{last}");
        world.finish().await;
    }
}

#[tokio::test]
async fn a_request_for_permission_shows_its_command_or_its_path() {
    let mut world = World::new().await;
    let edit = json!({ "kind": "edit", "title": "Edit", "rawInput": { "path": "a.md", "content": "New words." } });
    let turn = json!([
        { "run": "echo 'two words'", "ask": true }, { "run": "true", "ask": true, "call": edit }, { "say": "Done." },
    ]);
    let gates = "[approvals]\ntools = ['run_cmd', 'write_file']\napprovers = ['slack:U0MEMBER']";
    world.acp_agent(gates, json!({ "turns": [turn] }));
    world.start().await;
    world.send(message(1, "Go.")).await;
    assert_has!(
        world.slack.next_reply(1).await,
        "wants to run this command",
        "\necho 'two words'\n"
    );
    world.send(reply(1, 2, "approve")).await;
    assert_has!(
        world.slack.next_reply(1).await,
        "wants to change",
        "\na.md\n",
        "New words."
    );
    world.send(reply(1, 3, "approve")).await;
    assert_has!(world.slack.next_reply(1).await, "Done.");
    world.finish().await;
}

#[tokio::test]
async fn findings_read_an_engines_tool_calls() {
    let mut world = World::new().await;
    use_plain_engine(
        &world,
        "[[improve.detectors]]\nid = 'seen'\nin = 'calls'\npattern = 'the engine read'",
    );
    world.model.acts(|call| match call.turn {
        0..3 => reads("README.md"),
        _ => says("Done."),
    });
    world.start().await;
    for _ in 0..3 {
        assert_eq!(world.run_task().await["status"], "done");
    }
    let findings = world.json(&["signals", "docs"]).await;
    let subjects: Value = findings
        .iter()
        .map(|finding| finding["subject"].clone())
        .collect();
    assert_eq!(subjects, json!(["(a tool of the engine)", "seen"]));
    world.finish().await;
}

#[tokio::test]
async fn a_followed_acp_engines_first_tool_call_is_printed_once() {
    let world = World::new().await;
    // The second model call is held, so the first is printed before the engine has told of any tool.
    let turn = json!([
        { "model": "Go." }, { "model": "Wait." }, { "run": "cat README.md" }, { "say": "Done." },
    ]);
    world.acp_agent("model = 'main'", json!({ "turns": [turn] }));
    world.model.acts(|call| match call.last_user_message() {
        "Go." => reads("README.md"),
        _ => held(says("Go on.")),
    });
    let mut command = world.command(&["run", "docs", "Fix the docs."]);
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    let mut naming_the_file = Vec::new();
    while let Some(line) = lines.next_line().await.unwrap() {
        if line.contains("called the model") {
            world.model.release();
        }
        if line.contains("README.md") {
            naming_the_file.push(line);
        }
    }
    assert!(child.wait().await.unwrap().success());
    assert_eq!(naming_the_file, ["  cat README.md"]);
}

#[tokio::test]
async fn a_sub_agents_engine_that_answered_is_not_shown_as_cancelled() {
    let world = World::new().await;
    world.acp_agent("", json!({ "turns": [[{ "say": "I helped." }]] }));
    let engine = world.read("agents/docs/agent.toml").replace(ON_SLACK, "");
    world.write("agents/helper/agent.toml", engine);
    for name in ["acp_agent.py", "script.json", "prompt.md"] {
        let content = world.read(&format!("agents/docs/{name}"));
        world.write(&format!("agents/helper/{name}"), content);
    }
    world.agent(&format!("{AGENT}subagents = ['helper']"));
    let task = calls("task", json!({ "agent": "helper", "task": "Help." }));
    world.model.script([task, says("Done.")]);

    let printed = world.cli(&["run", "docs", "Fix the docs."]).await.stderr;
    assert_has!(printed, "helper 1 |   answer: I helped.");
    assert!(!printed.contains("no exit code"), "{printed}");
}
