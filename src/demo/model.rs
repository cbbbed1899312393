//! The stand-in model. As an agent it follows a script, in which it gets a link wrong at first. As a judge it
//! passes everything: the checks that fail in the demo are real ones.

use serde_json::{Map, Value, json};

use super::stage::{DOCS_REQUEST, PULL_REQUEST_COMMENT};

pub fn complete(request: &Value) -> Value {
    let messages = request["messages"].as_array().map_or(&[][..], Vec::as_slice);
    let question = messages.get(1).and_then(|message| message["content"].as_str()).unwrap_or_default();
    let schema = &request["response_format"]["json_schema"]["schema"]["properties"];
    let message = match schema.as_object() {
        Some(fields) if fields.contains_key("is_request") => {
            says(json!({ "reason": "It asks for a change to a page.", "is_request": true }))
        }
        Some(criteria) => {
            let pass = json!({ "reason": "The stand-in passes everything.", "pass": true });
            says(criteria.keys().map(|id| (id.clone(), pass.clone())).collect::<Map<_, _>>())
        }
        None => act(question, messages),
    };
    json!({ "choices": [{ "message": message, "finish_reason": "stop" }] })
}

fn act(request: &str, messages: &[Value]) -> Value {
    let turn = messages.iter().filter(|message| message["role"] == "assistant").count();
    let calls = |name: &str, arguments: Value| {
        let call = json!({ "id": format!("call_{turn}"), "type": "function", "function": { "name": name, "arguments": arguments.to_string() } });
        json!({ "role": "assistant", "tool_calls": [call] })
    };
    let edits = |old: &str, new: &str| {
        calls("edit_file", json!({ "path": "docs/install.md", "old": old, "new": new }))
    };
    let reads = |path: &str| calls("read_file", json!({ "path": path }));
    let script = if request.contains(DOCS_REQUEST) {
        let answer = says("Require Rust 1.85 on the install page. It now links to the upgrade guide too.");
        vec![
            reads("docs/install.md"),
            edits("Rust 1.70 or later.", "Rust 1.85 or later. See the [upgrade guide](upgrade.md)."),
            answer.clone(),
            calls("list_files", json!({ "path": "docs" })),
            edits("upgrade.md", "upgrading.md"),
            answer,
        ]
    } else if request.contains(PULL_REQUEST_COMMENT.trim_start_matches("/ratchet ")) {
        let tests = calls("run_cmd", json!({ "command": ["sh", "check.sh"], "note": "Run the test." }));
        vec![
            calls("ci_logs", json!({})),
            calls("pr_diff", json!({})),
            tests.clone(),
            calls("edit_file", json!({ "path": "total.sh", "old": "$1 - $2", "new": "$1 + $2" })),
            tests,
            says(
                "Make total add its arguments. It subtracted them, so `total 2 3` gave -1. `sh check.sh` passes now.",
            ),
        ]
    } else {
        let plan = messages.last().and_then(|message| message["content"].as_str()).unwrap_or_default();
        let item = |index| plan.lines().filter(|line| line.starts_with('-')).nth(index).unwrap_or_default();
        vec![
            reads("plan.md"),
            says(format!("**Today**\n{} (plan.md)\n\n**Late or blocked**\n{} (plan.md)", item(0), item(1))),
        ]
    };
    script.into_iter().nth(turn).unwrap_or_else(|| says("The stand-in's script has ended."))
}

fn says(content: impl Into<Value>) -> Value {
    let content: Value = content.into();
    json!({ "role": "assistant", "content": content.as_str().map_or_else(|| content.to_string(), str::to_owned) })
}
