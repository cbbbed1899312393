//! Vendors' recorded replies, each given to a run of one real daemon.
//!
//! This file gathers what the daemon made of each. `tests/contracts/check_replies.py` compares that with what the
//! vendors' own SDKs read from the same bytes.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::corpus;
use crate::support::{World, serve, sign, text, wait_until};

const APIS: [&str; 3] = ["openai-chat", "openai-responses", "anthropic"];
const SECRET: &str = "a-secret-of-the-replies-hook";
const LAST_WORDS: &str = "That was the recording.";
/// Runs are submitted this many at a time, so that no wait for them nears its time-out.
const BATCH_SIZE: usize = 100;

#[derive(Deserialize)]
struct Recorded {
    api: String,
    status: u16,
    /// A string is the text of an event stream.
    body: Value,
}

/// Answers the first call of run N with reply N, and its later calls with [`LAST_WORDS`].
struct Replayer {
    replies: Vec<Recorded>,
    /// The bodies of each run's calls.
    requests: Mutex<Vec<Vec<Value>>>,
}

#[tokio::test]
#[ignore = "needs RATCHETD_CORPUS, and the Python packages of tests/contracts"]
async fn every_reply_is_read_as_the_vendors_sdk_reads_it() {
    let path = corpus("model-responses/recorded.jsonl");
    let replayer = Arc::new(Replayer::new(&std::fs::read_to_string(&path).unwrap()));
    let routes = Router::new().fallback(answer).with_state(replayer.clone());
    let address = serve(routes).await;

    let mut world = World::new().await;
    std::fs::remove_dir_all(world.path("agents/docs")).unwrap();
    world.configure(&format!(
        "worker.max_retries = 1\nwebhooks.replies = {{ header = 'X-Signature', secret = '{SECRET}' }}"
    ));
    for api in APIS {
        world.configure(&format!(
            "models.{api} = {{ api = '{api}', name = 'recorded', base_url = 'http://{address}/v1', api_key = 'a-key-for-recordings' }}"
        ));
    }
    let agents = Vec::from_iter(replayer.replies.iter().enumerate().map(agent_for));
    for (agent, api) in BTreeSet::from_iter(&agents) {
        add_agent(&world, agent, api);
    }
    world.start().await;
    for (number, (agent, _)) in agents.iter().enumerate() {
        submit(&world, number, agent).await;
        if number % BATCH_SIZE == BATCH_SIZE - 1 {
            wait_until("a batch of runs", async || replayer.was_called_by(number)).await;
        }
    }
    world.settle().await;

    let mut outcomes = String::new();
    for line in world.cli(&["runs", "export"]).await.stdout.lines() {
        let trace: Value = line.parse().unwrap();
        let number = number_in(&text(&trace["request"]));
        let requests = &replayer.requests.lock().unwrap()[number];
        let outcome = json!({ "number": number, "trace": trace, "requests": requests });
        outcomes += &format!("{outcome}\n");
    }

    // The file is kept, so that the comparison can be run again by hand.
    let outcomes_path = concat!(env!("CARGO_TARGET_TMPDIR"), "/reply-outcomes.jsonl");
    std::fs::write(outcomes_path, outcomes).unwrap();
    world.finish().await;

    let comparison = std::process::Command::new("python3")
        .arg("tests/contracts/check_replies.py")
        .arg(path)
        .arg(outcomes_path)
        .status();
    assert!(comparison.unwrap().success(), "see the differences above");
}

/// The name and the API of the agent that gets a reply. An error has an agent to itself, because several failures in
/// a row would pause a shared one.
fn agent_for((number, reply): (usize, &Recorded)) -> (String, &str) {
    let name = match reply.status {
        200 => reply.api.clone(),
        _ => format!("error-{number}"),
    };
    (name, &reply.api)
}

/// The agent has no tool that a recording calls, and a rubric that no recording meets. So each run makes a second
/// call, which shows how the recorded turn is sent back.
fn add_agent(world: &World, name: &str, api: &str) {
    let agent = format!(
        "model = '{api}'
        tools = []
        [[on.webhook]]
        name = 'replies'
        id = '/number'
        filter = {{ '/agent' = '{name}' }}
        task = 'Play recording #{{body.number}}.'
        to = {{ file = 'answers.jsonl' }}"
    );
    let rubric = format!("[[criteria]]\nid = 'last-words'\nmatches = '{LAST_WORDS}'");
    world.write(&format!("agents/{name}/agent.toml"), agent);
    world.write(&format!("agents/{name}/prompt.md"), "You play recordings.");
    world.write(&format!("agents/{name}/rubric.toml"), rubric);
}

async fn submit(world: &World, number: usize, agent: &str) {
    let event = json!({ "number": number, "agent": agent }).to_string();
    let headers = [("X-Signature", sign(SECRET, &[event.as_bytes()]))];
    let (status, body) = world.post("/hooks/replies", &headers, event).await;
    assert_eq!(status, 200, "{body}");
}

/// Reads the number of a recording from a text that holds a run's task.
fn number_in(words: &str) -> usize {
    let (_, rest) = words.split_once("Play recording #").unwrap();
    rest.split_once('.').unwrap().0.parse().unwrap()
}

impl Replayer {
    fn new(lines: &str) -> Self {
        let replies = lines
            .lines()
            .map(|line| serde_json::from_str(line).unwrap());
        let replies: Vec<Recorded> = replies.collect();
        Self {
            requests: Mutex::new(vec![Vec::new(); replies.len()]),
            replies,
        }
    }

    fn was_called_by(&self, number: usize) -> bool {
        !self.requests.lock().unwrap()[number].is_empty()
    }
}

async fn answer(State(replayer): State<Arc<Replayer>>, Json(request): Json<Value>) -> Response {
    let number = number_in(&request.to_string());
    let reply = &replayer.replies[number];
    let was_played = replayer.was_called_by(number);
    replayer.requests.lock().unwrap()[number].push(request);
    if was_played {
        return Json(last_reply(&reply.api)).into_response();
    }
    let status = StatusCode::from_u16(reply.status).unwrap();
    match &reply.body {
        Value::String(events) => {
            let headers = [("content-type", "text/event-stream")];
            (status, headers, events.clone()).into_response()
        }
        body => (status, Json(body)).into_response(),
    }
}

fn last_reply(api: &str) -> Value {
    match api {
        "openai-chat" => {
            let message = json!({ "role": "assistant", "content": LAST_WORDS });
            json!({ "choices": [{ "message": message, "finish_reason": "stop" }] })
        }
        "openai-responses" => {
            let content = json!([{ "type": "output_text", "text": LAST_WORDS }]);
            let message = json!({ "type": "message", "role": "assistant", "content": content });
            json!({ "status": "completed", "output": [message] })
        }
        _ => {
            json!({ "content": [{ "type": "text", "text": LAST_WORDS }], "stop_reason": "end_turn" })
        }
    }
}
