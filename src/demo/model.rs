//! The stand-in model. As an agent it follows a script, in which it gets a link wrong until it is told so. As
//! a judge it checks links against the evidence that it is sent, and passes every other criterion.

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
            says(Value::Object(judge(criteria, &serde_json::from_str(question).unwrap_or_default())))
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
        let answer =
            says("I changed `docs/install.md`: it now asks for Rust 1.85, and links to the upgrade guide.");
        vec![
            reads("docs/install.md"),
            edits("Rust 1.70 or later.", "Rust 1.85 or later. See the [upgrade guide](upgrade.md)."),
            answer.clone(),
            calls("list_files", json!({ "path": "docs" })),
            edits("upgrade.md", "upgrading.md"),
            answer,
        ]
    } else if request.contains(PULL_REQUEST_COMMENT.trim_start_matches("/ratchet ")) {
        vec![
            reads("test_cart.py"),
            reads("cart.py"),
            says(
                "`total` skips the first price: `cart.py:2` sums `prices[1:]`, so `total([2, 3])` is 3, and `test_cart.py:5` expects 5.",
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

fn judge(criteria: &Map<String, Value>, evidence: &Value) -> Map<String, Value> {
    let added = evidence["diff"].as_str().unwrap_or_default().lines().filter(|line| line.starts_with('+'));
    let mut targets = added.filter_map(|line| Some(line.split_once("](")?.1.split_once(')')?.0));
    let results =
        evidence["tool_calls"].as_array().into_iter().flatten().filter_map(|call| call["result"].as_str());
    let seen: String = results.collect();
    let unseen = targets.find(|target| !seen.contains(target));
    let grade = |id: &str| match unseen {
        Some(target) if id == "links" => {
            json!({ "reason": format!("Nothing shows that {target} exists. List the folder, and link to the real file."), "pass": false })
        }
        _ => json!({ "reason": "The stand-in finds nothing against it.", "pass": true }),
    };
    criteria.keys().map(|id| (id.clone(), grade(id))).collect()
}

fn says(content: impl Into<Value>) -> Value {
    let content: Value = content.into();
    json!({ "role": "assistant", "content": content.as_str().map_or_else(|| content.to_string(), str::to_owned) })
}
