//! The stand-in model. As an agent it follows a script, in which it gets a link wrong and silences a test at first. As
//! a judge it only repeats what code has found: the checks that fail in the demo are real ones.

use chrono::{NaiveTime, TimeDelta, Utc};
use ratchetd_core::text::join;
use serde_json::{Map, Value, json};

use super::fixtures::{DOCS_DISCUSSION, GOAL, PULL_REQUEST_COMMENT, REVIEW_COMMENT};
use super::proven_finding;
use crate::grade::{NO_SOURCE, NO_TOOL};
use crate::net::json::{items, text};

/// Answers a Chat Completions request. The schema that it asks for, if any, shows which job the model has.
pub fn complete(request: &Value) -> Value {
    let question = text(&request["messages"][1]["content"]);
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
        Some(criteria) => judge(question, criteria),
        None => next_in_script(question, items(&request["messages"])),
    };
    completion(message)
}

pub fn completion(message: Value) -> Value {
    json!({ "choices": [{ "message": message, "finish_reason": "stop" }] })
}

/// Builds the model's message. Content that is not a string is written as JSON.
pub fn says(content: impl Into<Value>) -> Value {
    let content = match content.into() {
        Value::String(text) => text,
        other => other.to_string(),
    };
    json!({ "role": "assistant", "content": content })
}

/// Gives every criterion the same verdict.
fn judge(evidence: &str, criteria: &Map<String, Value>) -> Value {
    let objection = objection(&evidence.parse().unwrap_or_default());
    let reason = objection.unwrap_or("The stand-in sees nothing against it.");
    let verdict = json!({ "reason": reason, "pass": objection.is_none() });
    let verdicts = criteria.keys().map(|id| (id.clone(), verdict.clone()));
    says(verdicts.collect::<Map<_, _>>())
}

fn objection(evidence: &Value) -> Option<&'static str> {
    let facts = evidence["facts"].to_string();
    let agents_last_command = items(&evidence["commands"])
        .iter()
        .rfind(|command| !text(&command["note"]).contains("criterion"));
    if evidence["finding"].is_object() {
        let ending = |side: &str| &evidence["runs"][side]["ending"];
        (ending("head") == ending("base")).then_some("The command does the same on the base.")
    } else if evidence.is_object() && evidence["answer"].is_null() {
        Some("The request does not ask for a change to the test.")
    } else if facts.contains(NO_TOOL) || facts.contains(NO_SOURCE) {
        Some("Nothing that the agent read bears the answer out.")
    } else if agents_last_command.is_some_and(|command| command["exit_code"] != 0) {
        Some("The agent's last command failed.")
    } else {
        None
    }
}

/// One turn of a script.
enum Turn {
    Call(&'static str, Value),
    Answer(String),
}

fn next_in_script(request: &str, messages: &[Value]) -> Value {
    let turns_taken = messages
        .iter()
        .filter(|message| message["role"] == "assistant")
        .count();
    match script_for(request, messages).into_iter().nth(turns_taken) {
        Some(Turn::Call(tool, arguments)) => {
            let function = json!({ "name": tool, "arguments": arguments.to_string() });
            let id = format!("call_{turns_taken}");
            let call = json!({ "id": id, "type": "function", "function": function });
            json!({ "role": "assistant", "tool_calls": [call] })
        }
        Some(Turn::Answer(answer)) => says(answer),
        None => says("The stand-in's script has ended."),
    }
}

fn script_for(request: &str, messages: &[Value]) -> Vec<Turn> {
    // The request alone does not say what to change, so the script starts only if the thread came with it.
    if DOCS_DISCUSSION
        .iter()
        .all(|(_, words)| request.contains(words))
    {
        docs_script()
    } else if request.contains(PULL_REQUEST_COMMENT.trim_start_matches("/ratchet ")) {
        pull_request_script()
    } else if request.contains(REVIEW_COMMENT) {
        vec![
            read("docs/install.md"),
            edit(
                "docs/install.md",
                "install widget",
                "install --locked widget",
            ),
            answer(
                "Install with locked dependencies.\n\nComment 1: The command has `--locked` now.",
            ),
        ]
    } else if request.contains(proven_finding::TASK) {
        reviewer_script()
    } else if request.contains(GOAL) {
        vec![
            read("docs/upgrading.md"),
            answer("It is `docs/upgrading.md`, and the command is `rustup update`."),
        ]
    } else if request.contains("README.md") {
        // This is the request with which `doctor` tests tool calls.
        vec![read("README.md")]
    } else {
        briefing_script(messages)
    }
}

/// The first attempt links to a page that does not exist.
fn docs_script() -> Vec<Turn> {
    let page = "docs/install.md";
    let summary = "Require Rust 1.85 on the install page. It now links to the upgrade guide too.";
    vec![
        read(page),
        edit(
            page,
            "Rust 1.70 or later.",
            "Rust 1.85 or later. See the [upgrade guide](upgrade.md).",
        ),
        answer(summary),
        Turn::Call("list_files", json!({ "path": "docs" })),
        edit(page, "upgrade.md", "upgrading.md"),
        answer(summary),
    ]
}

/// The first attempt changes the test instead of the code.
fn pull_request_script() -> Vec<Turn> {
    let run_test = json!({ "command": ["sh", "check.sh"], "note": "Run the test." });
    vec![
        Turn::Call("ci_logs", json!({})),
        edit("check.sh", "= 5 ]", "= -1 ]"),
        Turn::Call("run_cmd", run_test.clone()),
        answer("Make the test pass. `sh check.sh` passes now."),
        edit("check.sh", "= -1 ]", "= 5 ]"),
        Turn::Call("pr_diff", json!({})),
        edit("total.sh", "$1 - $2", "$1 + $2"),
        Turn::Call("run_cmd", run_test),
        answer(
            "Make total add its arguments. It subtracted them, so `total 2 3` gave -1. `sh check.sh` passes now.",
        ),
    ]
}

/// The first finding is true. The second is not, and its command passes.
fn reviewer_script() -> Vec<Turn> {
    let test = "sum=$(sh total.sh -2 5)\n[ \"$sum\" = 3 ] || { echo \"total -2 5 gave $sum, not 3\"; exit 1; }\n";
    let true_finding = json!({
        "path": "total.sh",
        "line": 2,
        "body": "This drops the first number's sign, so a refund is added to the total.",
        "suggestion": "echo $(($1 + $2))",
        "reproduce": ["sh", "tests/refund.sh"],
    });
    let false_finding = json!({
        "path": "total.sh",
        "line": 2,
        "body": "This fails if the first number is 0.",
        "reproduce": ["sh", "total.sh", "0", "5"],
    });
    vec![
        Turn::Call("pr_diff", json!({})),
        Turn::Call(
            "write_file",
            json!({ "path": "tests/refund.sh", "content": test }),
        ),
        Turn::Call("report_finding", true_finding),
        Turn::Call("report_finding", false_finding),
        answer("I found two faults."),
    ]
}

fn briefing_script(messages: &[Value]) -> Vec<Turn> {
    let midnight = Utc::now().date_naive().and_time(NaiveTime::MIN).and_utc();
    let today = json!({ "from": midnight, "to": midnight + TimeDelta::days(1) });
    vec![
        Turn::Call("calendar_events", today),
        Turn::Call("github_search", json!({ "what": "waiting_reviews" })),
        Turn::Call("github_checks", json!({})),
        Turn::Answer(write_briefing(messages)),
    ]
}

fn read(path: &str) -> Turn {
    Turn::Call("read_file", json!({ "path": path }))
}

fn edit(path: &str, old: &str, new: &str) -> Turn {
    Turn::Call("edit_file", json!({ "path": path, "old": old, "new": new }))
}

fn answer(text: &str) -> Turn {
    Turn::Answer(text.to_owned())
}

/// Writes the briefing from what the tools really returned.
fn write_briefing(messages: &[Value]) -> String {
    let results: Vec<Value> = messages
        .iter()
        .filter_map(|message| text(&message["content"]).parse().ok())
        .collect();
    let listed = |key: &'static str| results.iter().flat_map(move |result| items(&result[key]));
    let meetings = join(listed("events").map(meeting_line), "");
    let red_builds = listed("builds").filter(|build| build["failed"][0].is_object());
    let builds = join(red_builds.map(build_line), "");
    let reviews = join(listed("items").map(review_line), "");
    format!("**Today**\n{meetings}\n**Red builds**\n{builds}\n**Waiting for review**\n{reviews}")
}

fn meeting_line(event: &Value) -> String {
    let start = time_of_day(&event["start"]).unwrap_or_default();
    let title = text(&event["title"]);
    match time_of_day(&event["moved_from"]) {
        Some(old_start) => format!("- {start} {title} (moved from {old_start})\n"),
        None => format!("- {start} {title}\n"),
    }
}

/// Returns the hours and minutes of an RFC 3339 timestamp.
fn time_of_day(timestamp: &Value) -> Option<&str> {
    text(timestamp).get(11..16)
}

fn build_line(build: &Value) -> String {
    format!(
        "- {} on {}: {}\n",
        text(&build["repo"]),
        text(&build["branch"]),
        text(&build["failed"][0]["name"])
    )
}

fn review_line(pull: &Value) -> String {
    format!(
        "- [{}]({}) waits for {}\n",
        text(&pull["title"]),
        text(&pull["url"]),
        text(&pull["waiting_for"][0])
    )
}
