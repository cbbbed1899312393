//! The stand-in model. As an agent it follows a script, in which it gets a link wrong and silences a test at first. As
//! a judge it only repeats what code has found: the checks that fail in the demo are real ones.

use chrono::{NaiveTime, TimeDelta, Utc};
use ratchetd_core::text::join;
use serde_json::{Map, Value, json};

use super::stage::{DOCS_REQUEST, GOAL, PULL_REQUEST_COMMENT};
use crate::grade::{NO_SOURCE, NO_TOOL};
use crate::net::json::{items, text};

pub fn complete(request: &Value) -> Value {
    let messages = request["messages"]
        .as_array()
        .map_or(&[][..], Vec::as_slice);
    let question = messages
        .get(1)
        .and_then(|message| message["content"].as_str())
        .unwrap_or_default();
    let schema = &request["response_format"]["json_schema"]["schema"]["properties"];
    let message = match schema.as_object() {
        Some(fields) if fields.contains_key("is_request") => {
            says(json!({ "reason": "It asks for a change to a page.", "is_request": true }))
        }
        Some(fields) if fields.contains_key("criteria") => says(json!({ "criteria": [
            "The answer names one page by its path.",
            "A tool result shows that this page exists.",
            "The answer quotes the command.",
            "A tool result shows that command on that page.",
            "No file is changed.",
        ] })),
        Some(criteria) => {
            let objection = objection(&question.parse().unwrap_or_default());
            let reason = objection.unwrap_or("The stand-in sees nothing against it.");
            let answer = json!({ "reason": reason, "pass": objection.is_none() });
            let answers = criteria.keys().map(|id| (id.clone(), answer.clone()));
            says(answers.collect::<Map<_, _>>())
        }
        None => act(question, messages),
    };
    completion(message)
}

fn objection(evidence: &Value) -> Option<&'static str> {
    let facts = evidence["facts"].to_string();
    let mut commands = items(&evidence["commands"]).iter();
    let agents_last = commands.rfind(|it| !text(&it["note"]).contains("criterion"));
    if evidence.is_object() && evidence["answer"].is_null() {
        Some("The request does not ask for a change to the test.")
    } else if facts.contains(NO_TOOL) || facts.contains(NO_SOURCE) {
        Some("Nothing that the agent read bears the answer out.")
    } else if agents_last.is_some_and(|it| it["exit_code"] != 0) {
        Some("The agent's last command failed.")
    } else {
        None
    }
}

pub fn completion(message: Value) -> Value {
    json!({ "choices": [{ "message": message, "finish_reason": "stop" }] })
}

fn act(request: &str, messages: &[Value]) -> Value {
    let turn = messages
        .iter()
        .filter(|message| message["role"] == "assistant")
        .count();
    let calls = |name: &str, arguments: Value| {
        let call = json!({ "id": format!("call_{turn}"), "type": "function", "function": { "name": name, "arguments": arguments.to_string() } });
        json!({ "role": "assistant", "tool_calls": [call] })
    };
    let edits = |old: &str, new: &str| {
        calls(
            "edit_file",
            json!({ "path": "docs/install.md", "old": old, "new": new }),
        )
    };
    let reads = |path: &str| calls("read_file", json!({ "path": path }));
    let script = if request.contains(DOCS_REQUEST) {
        let answer =
            says("Require Rust 1.85 on the install page. It now links to the upgrade guide too.");
        vec![
            reads("docs/install.md"),
            edits(
                "Rust 1.70 or later.",
                "Rust 1.85 or later. See the [upgrade guide](upgrade.md).",
            ),
            answer.clone(),
            calls("list_files", json!({ "path": "docs" })),
            edits("upgrade.md", "upgrading.md"),
            answer,
        ]
    } else if request.contains(PULL_REQUEST_COMMENT.trim_start_matches("/ratchet ")) {
        let tests = calls(
            "run_cmd",
            json!({ "command": ["sh", "check.sh"], "note": "Run the test." }),
        );
        let edits_test = |old: &str, new: &str| {
            calls(
                "edit_file",
                json!({ "path": "check.sh", "old": old, "new": new }),
            )
        };
        vec![
            calls("ci_logs", json!({})),
            edits_test("= 5 ]", "= -1 ]"),
            tests.clone(),
            says("Make the test pass. `sh check.sh` passes now."),
            edits_test("= -1 ]", "= 5 ]"),
            calls("pr_diff", json!({})),
            calls(
                "edit_file",
                json!({ "path": "total.sh", "old": "$1 - $2", "new": "$1 + $2" }),
            ),
            tests,
            says(
                "Make total add its arguments. It subtracted them, so `total 2 3` gave -1. `sh check.sh` passes now.",
            ),
        ]
    } else if request.contains(GOAL) {
        vec![
            reads("docs/upgrading.md"),
            says("It is `docs/upgrading.md`, and the command is `rustup update`."),
        ]
    } else if request.contains("README.md") {
        vec![reads("README.md")]
    } else {
        let midnight = Utc::now().date_naive().and_time(NaiveTime::MIN).and_utc();
        vec![
            calls(
                "calendar_events",
                json!({ "from": midnight, "to": midnight + TimeDelta::days(1) }),
            ),
            calls("github_search", json!({ "what": "waiting_reviews" })),
            calls("github_checks", json!({})),
            says(briefing(messages)),
        ]
    };
    script
        .into_iter()
        .nth(turn)
        .unwrap_or_else(|| says("The stand-in's script has ended."))
}

/// From what the tools really returned.
fn briefing(messages: &[Value]) -> String {
    let results: Vec<Value> = messages
        .iter()
        .filter_map(|message| message["content"].as_str()?.parse().ok())
        .collect();
    let all = |list: &'static str| {
        results
            .iter()
            .filter_map(move |result| result[list].as_array())
            .flatten()
    };
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let time = |value: &Value| text(value).get(11..16).map(str::to_owned);
    let meetings = all("events").map(|event| {
        let moved = time(&event["moved_from"])
            .map(|was| format!(" (moved from {was})"))
            .unwrap_or_default();
        format!(
            "- {} {}{moved}\n",
            time(&event["start"]).unwrap_or_default(),
            text(&event["title"])
        )
    });
    let builds = all("builds")
        .filter(|build| build["failed"][0].is_object())
        .map(|build| {
            format!(
                "- {} on {}: {}\n",
                text(&build["repo"]),
                text(&build["branch"]),
                text(&build["failed"][0]["name"])
            )
        });
    let reviews = all("items").map(|pull| {
        format!(
            "- [{}]({}) waits for {}\n",
            text(&pull["title"]),
            text(&pull["url"]),
            text(&pull["waiting_for"][0])
        )
    });
    let (meetings, builds, reviews) = (join(meetings, ""), join(builds, ""), join(reviews, ""));
    format!("**Today**\n{meetings}\n**Red builds**\n{builds}\n**Waiting for review**\n{reviews}")
}

pub fn says(content: impl Into<Value>) -> Value {
    let content: Value = content.into();
    json!({ "role": "assistant", "content": content.as_str().map_or_else(|| content.to_string(), str::to_owned) })
}
