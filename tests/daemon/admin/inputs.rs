//! What the model was sent, as an operator reads it afterwards.

use reqwest::Method;
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::admin::{Admin, answer};
use crate::support::model::{self, ModelCall, calls, fails, fails_criteria, reads, says, writes};
use crate::support::slack::{message, reply};
use crate::support::{AGENT, ON_SLACK, RUBRIC, World, text};

/// Asserts that the run's rebuilt inputs are the requests `sent`, which came by Chat Completions. Returns their purposes.
pub async fn assert_inputs_match(world: &World, run: &str, sent: &[ModelCall]) -> Vec<String> {
    let listed = world.json(&["runs", "show", run, "--calls"]).await;
    assert_eq!(listed.len(), sent.len(), "{listed:#?}");
    for (call, sent) in listed.iter().zip(sent) {
        let number = call["call"].to_string();
        let arguments = ["runs", "show", run, "--input", &number];
        let input = world.json(&arguments).await.remove(0);
        assert_eq!(input["missing"], Value::Null);
        assert_eq!(as_rebuilt(&input), as_sent(sent), "call {number}");
    }
    listed.iter().map(|call| text(&call["purpose"])).collect()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn as_rebuilt(input: &Value) -> Value {
    let message = |message: &Value| {
        let calls = items(&message["calls"]);
        let calls = calls.map(|call| json!([call["id"], call["name"], call["arguments"]]));
        json!([
            message["role"],
            message["text"],
            Value::from_iter(calls),
            message["call_id"],
            message["raw"][0]["extra_content"],
        ])
    };
    json!({
        "model": input["model"],
        "system": input["system"],
        "tools": input["tools"],
        "schema": input["schema"],
        "messages": Value::from_iter(items(&input["messages"]).map(message)),
    })
}

fn as_sent(call: &ModelCall) -> Value {
    let message = |message: &Value| {
        let calls = items(&message["tool_calls"]).map(|call| {
            let function = &call["function"];
            json!([call["id"], function["name"], function["arguments"]])
        });
        json!([
            message["role"],
            message["content"].as_str().unwrap_or_default(),
            Value::from_iter(calls),
            message["tool_call_id"],
            message["extra_content"],
        ])
    };
    let body = &call.body;
    json!({
        "model": body["model"],
        "system": body["messages"][0]["content"],
        "tools": Value::from_iter(items(&body["tools"]).map(|tool| tool["function"].clone())),
        "schema": call.schema,
        "messages": Value::from_iter(items(&body["messages"]).skip(1).map(message)),
    })
}

#[tokio::test]
async fn the_inputs_of_the_intent_the_agent_its_sub_agent_and_the_judge_are_rebuilt() {
    let mut world = World::new().await;
    world.agent(&format!(
        "{AGENT}subagents = ['helper']\n{ON_SLACK}intent = 'About the docs.'"
    ));
    world.write(
        "agents/helper/agent.toml",
        "model = 'main'\ntools = ['read_file']",
    );
    world.write("agents/helper/prompt.md", "You help.");
    world.rubric(RUBRIC);
    world.model.acts(
        |call| match (call.system.starts_with("You help."), call.turn) {
            (true, 0) => reads("README.md"),
            (true, _) => says("I have read it."),
            (false, 0) => calls("task", json!({ "agent": "helper", "task": "Read it." })),
            (false, 1) => says("First."),
            (false, _) => says("Second."),
        },
    );
    world.model.judges(|call| match call.last_user_message() {
        question if question.contains("About the docs.") => {
            says(json!({ "reason": "It is.", "is_request": true }))
        }
        question if question.contains("Second.") => fails_criteria(&[]),
        question if question.contains("could not be used") => fails_criteria(&["links"]),
        _ => says("{}"),
    });
    world.start().await;
    world.send(message(1, "Fix the link.")).await;
    world.slack.next_reply(1).await;
    let first = world.model.calls();
    let purposes = assert_inputs_match(&world, &world.run_id(0).await, &first).await;
    let expected = "intent turn turn turn turn judge judge turn judge";
    assert_eq!(purposes.join(" "), expected);

    // The thread's next run is also sent the first one's request and reply.
    world.send(reply(1, 2, "<@U0BOT> And the other.")).await;
    world.slack.next_reply(1).await;
    let second = world.model.calls().split_off(first.len());
    let has_earlier_turn = |call: &ModelCall| call.user_messages[0] == "Fix the link.";
    assert!(second.iter().any(has_earlier_turn));
    assert_inputs_match(&world, &world.run_id(1).await, &second).await;
    world.finish().await;
}

#[tokio::test]
async fn inputs_are_rebuilt_across_a_summary_whether_the_limit_is_stated_or_learned() {
    for settings in ["models.main.context_tokens = 6000", ""] {
        let mut world = World::new().await;
        world.configure(settings);
        for page in 1..=9 {
            let content = format!("line of page {page}\n").repeat(130);
            world.write(&format!("repo/{page}.md"), content);
        }
        world.commit("repo");
        let is_too_long = |call: &ModelCall| call.body.to_string().len() > 26_000;
        let mut step = 0;
        world.model.acts(move |call| {
            if is_too_long(call) {
                return fails(400, json!({ "code": "context_length_exceeded" }));
            }
            if call.body["tools"].is_null() {
                return says(format!("I have read {step} pages."));
            }
            step += 1;
            match step {
                ..=9 => reads(&format!("{step}.md")),
                _ => says("Done."),
            }
        });
        world.start().await;
        let run = world.run_task().await;
        assert_eq!(run["status"], "done", "{}", run["reply"]);

        // A request that overflows leaves no entry of its own: the summary that follows stands for it.
        let mut sent = world.model.calls();
        sent.retain(|call| !is_too_long(call));
        let purposes = assert_inputs_match(&world, &text(&run["id"]), &sent).await;
        assert_has!(purposes.join(" "), "turn summary turn");
        world.finish().await;
    }
}

#[tokio::test]
async fn failed_calls_and_those_of_the_fallback_are_rebuilt() {
    let mut world = World::new().await;
    world.configure(&format!(
        "models.spare = {{ api = 'openai-chat', name = 'spare', base_url = '{}/model/v1', api_key = '{}' }}",
        world.fakes_url,
        model::KEY
    ));
    world.agent(&format!("{AGENT}fallback = 'spare'"));
    world.rubric(RUBRIC);
    world
        .model
        .acts(|call| match (call.body["model"] == "spare", call.turn) {
            (false, 0) => says("First."),
            (false, 1) => writes("a.md", "Half done."),
            (false, _) => fails(402, json!("no credit")),
            (true, 0) => reads("README.md"),
            (true, _) => fails(400, json!("that model is retired")),
        });
    world.model.judges(|_| fails_criteria(&["tone"]));
    world.start().await;
    let run = world.run_task().await;
    assert_eq!(run["status"], "dead");

    let id = text(&run["id"]);
    assert_inputs_match(&world, &id, &world.model.calls()).await;
    let listed = world.json(&["runs", "show", &id, "--calls"]).await;
    let answered = Value::from_iter(listed.iter().map(|call| call["answered"].clone()));
    assert_eq!(answered, json!([true, true, true, false, true, false]));
    // Each call can be reached from a step.
    let numbers = items(&run["steps"]).filter_map(|step| step["call"].as_u64());
    assert_eq!(Vec::from_iter(numbers), [1, 2, 3, 4, 5, 6]);
    world.finish().await;
}

#[tokio::test]
async fn a_long_result_is_read_whole_and_secrets_stay_masked() {
    let mut world = World::new().await;
    let secrets = format!("{}\n\"password\": \"hunter2hunter2\"\n", model::KEY);
    let content = format!(
        "{secrets}{}THE END\n",
        "a line of some length\n".repeat(1_200)
    );
    world.write("repo/long.md", content);
    world.commit("repo");
    world.rubric(RUBRIC);
    world.model.passes_rubric();
    world
        .model
        .script([reads("long.md"), writes("a.json", &secrets), says("Done.")]);
    let admin = Admin::start(&mut world).await;
    let run = world.run_task().await;
    let id = text(&run["id"]);
    let step = items(&run["steps"]).find(|step| step["kind"] == "tool");
    let step = step.unwrap();
    assert_eq!(step["is_cut"], true);
    assert!(!text(&step["text"]).contains("THE END"));

    let whole_step = format!("/api/runs/{id}/steps/{}", step["number"]);
    let mut views = vec![
        admin.get(&whole_step).await.to_string(),
        admin
            .get(&format!("/api/runs/{id}/calls/3"))
            .await
            .to_string(),
        admin
            .get(&format!("/api/runs/{id}/calls/4"))
            .await
            .to_string(),
    ];
    for call in ["3", "4"] {
        let printed = world.cli(&["runs", "show", &id, "--input", call]).await;
        assert_has!(printed.stdout, "system:\n  | ", "user:\n  | ");
        views.push(printed.stdout);
    }
    let with_results = world.cli(&["runs", "show", &id, "--results"]).await.stdout;
    let (_, results) = with_results.split_once("result of read_file:").unwrap();
    let (result, _) = results.split_once("  write_file").unwrap();
    views.push(result.to_owned());
    for view in views {
        assert_has!(view, "THE END", "[redacted]");
        assert!(!view.contains(model::KEY) && !view.contains("hunter2"));
    }

    let description = admin.get("/api/openapi.json").await;
    let input = admin.get(&format!("/api/runs/{id}/calls/3")).await;
    jsonschema::validate(&description["components"]["schemas"]["ModelInput"], &input).unwrap();
    for (path, status) in [
        ("calls/0", 404),
        ("calls/5", 404),
        ("calls/last", 400),
        ("steps/99", 404),
    ] {
        let request = admin.request(Method::GET, &format!("/api/runs/{id}/{path}"));
        assert_eq!(answer(request).await.0, status, "{path}");
    }
    let refused = world.cli(&["runs", "show", &id, "--input", "5"]).await;
    assert_has!(refused.stderr, "it has made 4 model calls", "--calls");
    world.finish().await;
}

#[tokio::test]
async fn an_engines_input_is_said_to_be_only_a_part() {
    let world = World::new().await;
    let turn = json!([{ "model": "What comes first?" }, { "say": "Done." }]);
    world.acp_agent("model = 'main'", json!({ "turns": [turn] }));
    world.model.script([says("This.")]);
    let id = text(&world.run_task().await["id"]);
    assert_has!(
        world
            .cli(&["runs", "show", &id, "--input", "1"])
            .await
            .stdout,
        "An engine builds its own requests",
        "user:\n  | What comes first?"
    );
}
