//! A model that speaks all three APIs. It refuses what the vendors refuse: a call with no result, or a turn of
//! its own that comes back changed.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Violations, eventually, text};

pub const KEY: &str = "model-key-0123456789";

#[derive(Clone)]
pub enum Answer {
    Says(String),
    /// Names and arguments.
    Calls(Vec<(String, String)>),
    Http {
        status: u16,
        headers: Vec<(String, String)>,
        body: String,
    },
    /// Kept back until [`Fake::release`].
    Held(Box<Answer>),
    Slow(std::time::Duration, Box<Answer>),
}

pub fn says(text: impl ToString) -> Answer {
    Answer::Says(text.to_string())
}

pub fn calls(tool: &str, arguments: impl ToString) -> Answer {
    Answer::Calls(vec![(tool.to_owned(), arguments.to_string())])
}

pub fn reads(path: &str) -> Answer {
    calls("read_file", json!({ "path": path }))
}

pub fn writes(path: &str, content: &str) -> Answer {
    calls("write_file", json!({ "path": path, "content": content }))
}

pub fn runs(script: &str) -> Answer {
    calls(
        "run_cmd",
        json!({ "command": ["sh", "-c", script], "note": "To see." }),
    )
}

pub fn held(answer: Answer) -> Answer {
    Answer::Held(Box::new(answer))
}

pub fn fails(status: u16, error: Value) -> Answer {
    Answer::Http {
        status,
        headers: Vec::new(),
        body: json!({ "error": error }).to_string(),
    }
}

/// A verdict on [`super::RUBRIC`] in which these criteria fail.
pub fn fails_criteria(failed: &[&str]) -> Answer {
    let grade =
        |id: &str| json!({ "reason": format!("About {id}."), "pass": !failed.contains(&id) });
    says(json!({ "links": grade("links"), "tone": grade("tone") }))
}

/// One request, whichever API it came by.
#[derive(Clone, Debug)]
pub struct Asked {
    pub body: Value,
    pub at: Instant,
    pub system: String,
    /// What was said as the user.
    pub said: Vec<String>,
    pub results: Vec<String>,
    /// How many turns of this fake's own it holds.
    pub turn: usize,
    /// The schema of the JSON that it asks for.
    pub schema: Value,
}

impl Asked {
    pub fn last_said(&self) -> &str {
        self.said.last().unwrap()
    }
}

type Behaviour = Box<dyn FnMut(&Asked) -> Answer + Send>;

pub struct Fake {
    agent: Mutex<Behaviour>,
    judge: Mutex<Behaviour>,
    asked: Mutex<Vec<Asked>>,
    issued: Mutex<Vec<Value>>,
    released: watch::Sender<bool>,
    violations: Violations,
}

impl Fake {
    pub fn new(violations: &Violations) -> Arc<Self> {
        Arc::new(Self {
            agent: Mutex::new(Box::new(|asked| {
                says(format!("Answer to: {}", asked.last_said()))
            })),
            judge: Mutex::new(Box::new(|_| fails_criteria(&[]))),
            asked: Mutex::default(),
            issued: Mutex::default(),
            released: watch::Sender::new(false),
            violations: violations.clone(),
        })
    }

    pub fn routes(self: &Arc<Self>) -> Router {
        Router::new()
            .route("/model/v1/{*api}", axum::routing::post(Self::serve))
            .with_state(self.clone())
    }

    pub fn acts(&self, behaviour: impl FnMut(&Asked) -> Answer + Send + 'static) {
        *self.agent.lock().unwrap() = Box::new(behaviour);
    }

    /// For every request that asks for JSON.
    pub fn judges(&self, behaviour: impl FnMut(&Asked) -> Answer + Send + 'static) {
        *self.judge.lock().unwrap() = Box::new(behaviour);
    }

    /// Each answer depends on the conversation alone, so a call that is repeated gets the same one.
    pub fn script(&self, turns: impl Into<Vec<Answer>>) {
        let turns = turns.into();
        self.acts(move |asked| turns[asked.turn].clone());
    }

    /// Gives these in order, whatever is asked.
    pub fn in_order(
        answers: impl Into<Vec<Answer>>,
    ) -> impl FnMut(&Asked) -> Answer + Send + 'static {
        let mut answers = answers.into().into_iter();
        move |_| {
            answers
                .next()
                .unwrap_or_else(|| fails(400, json!("the test has no more answers")))
        }
    }

    pub fn release(&self) {
        self.released.send_replace(true);
    }

    pub fn asked(&self) -> Vec<Asked> {
        self.asked.lock().unwrap().clone()
    }

    pub fn agent_calls(&self) -> Vec<Asked> {
        self.asked()
            .into_iter()
            .filter(|asked| asked.schema.is_null())
            .collect()
    }

    pub fn judge_calls(&self) -> Vec<Asked> {
        self.asked()
            .into_iter()
            .filter(|asked| !asked.schema.is_null())
            .collect()
    }

    pub async fn until_asked(&self, times: usize) {
        eventually("a model call", async || {
            (self.asked.lock().unwrap().len() >= times).then_some(())
        })
        .await;
    }

    async fn serve(
        State(this): State<Arc<Self>>,
        Path(api): Path<String>,
        headers: HeaderMap,
        Json(body): Json<Value>,
    ) -> Response {
        let header = |name: &str| {
            headers
                .get(name)
                .map_or("", |value| value.to_str().unwrap())
        };
        let has_key = match api.as_str() {
            "messages" => {
                header("x-api-key") == KEY
                    && !header("anthropic-version").is_empty()
                    && body["max_tokens"].is_u64()
            }
            _ => header("authorization") == format!("Bearer {KEY}"),
        };
        this.violations.require(
            has_key,
            "the key, a required header or a required field is missing",
        );
        this.violations.require(
            body.get("temperature").is_none() && body["tools"] != json!([]),
            "a field that nobody set was sent",
        );
        let asked = this.read(&api, body);
        let behaviour = if asked.schema.is_null() {
            &this.agent
        } else {
            &this.judge
        };
        let mut answer = behaviour.lock().unwrap()(&asked);
        this.asked.lock().unwrap().push(asked.clone());
        if let Answer::Slow(delay, inner) = answer {
            tokio::time::sleep(delay).await;
            answer = *inner;
        }
        while let Answer::Held(inner) = answer {
            this.released
                .subscribe()
                .wait_for(|released| *released)
                .await
                .unwrap();
            answer = *inner;
        }
        match answer {
            Answer::Says(text) => this.write(&api, asked.turn, Some(text), Vec::new()),
            Answer::Calls(calls) => this.write(&api, asked.turn, None, calls),
            Answer::Http {
                status,
                headers,
                body,
            } => (
                StatusCode::from_u16(status).unwrap(),
                AppendHeaders(headers),
                axum::body::Body::from(body),
            )
                .into_response(),
            Answer::Held(_) | Answer::Slow(..) => unreachable!(),
        }
    }

    fn read(&self, api: &str, body: Value) -> Asked {
        let (system, items, schema) = match api {
            "chat/completions" => (
                &body["messages"][0]["content"],
                &body["messages"],
                &body["response_format"]["json_schema"]["schema"],
            ),
            "responses" => (
                &body["instructions"],
                &body["input"],
                &body["text"]["format"]["schema"],
            ),
            "messages" => (
                &body["system"],
                &body["messages"],
                &body["output_config"]["format"]["schema"],
            ),
            _ => panic!("no such API: {api}"),
        };
        let (mut said, mut results, mut turn, mut open) = (Vec::new(), Vec::new(), 0, Vec::new());
        for item in items.as_array().unwrap() {
            if item.to_string().contains("opaque-") {
                self.violations.require(
                    self.issued.lock().unwrap().contains(item),
                    format!("a turn came back changed: {item}"),
                );
            }
            turn += usize::from(
                (item["role"] == "assistant"
                    && api != "responses"
                    && item.to_string().contains("opaque-"))
                    || item["type"] == "reasoning",
            );
            let inner = [&item["content"], &item["tool_calls"]]
                .into_iter()
                .filter_map(Value::as_array)
                .flatten();
            for part in [item].into_iter().chain(inner) {
                let result_for = part
                    .get("tool_call_id")
                    .or(part.get("tool_use_id"))
                    .or(part.get("call_id").filter(|_| part["output"].is_string()));
                if let Some(id) = result_for {
                    self.violations
                        .require(open.contains(&id), format!("a result for no call: {id}"));
                    open.retain(|open| *open != id);
                    results.push(text(part.get("output").unwrap_or(&part["content"])));
                } else if matches!(
                    part["type"].as_str(),
                    Some("function" | "function_call" | "tool_use")
                ) {
                    open.push(part.get("call_id").unwrap_or(&part["id"]));
                    let arguments = part["function"]["arguments"].as_str().unwrap_or("{}");
                    self.violations.require(
                        serde_json::from_str::<Value>(arguments).is_ok(),
                        "unparsable arguments in the history",
                    );
                } else if let Some(words) = part["content"]
                    .as_str()
                    .or(part["text"].as_str())
                    .filter(|_| item["role"] == "user")
                {
                    self.violations.require(
                        open.is_empty() && !words.is_empty(),
                        "the user spoke before every call had a result",
                    );
                    said.push(words.to_owned());
                }
            }
        }
        self.violations
            .require(open.is_empty(), "a call has no result");
        Asked {
            system: text(system),
            schema: schema.clone(),
            said,
            results,
            turn,
            at: Instant::now(),
            body,
        }
    }

    /// Each reply reads 100 tokens, 40 of them cached, and writes 10.
    fn write(
        &self,
        api: &str,
        turn: usize,
        words: Option<String>,
        calls: Vec<(String, String)>,
    ) -> Response {
        let opaque = format!("opaque-{turn}");
        let calls = calls
            .into_iter()
            .enumerate()
            .map(|(index, (name, arguments))| (format!("call_{turn}_{index}"), name, arguments));
        let (mut items, body) = match api {
            "chat/completions" => {
                let calls: Vec<_> = calls.map(|(id, name, arguments)| json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } })).collect();
                let message = json!({ "role": "assistant", "content": words, "tool_calls": (!calls.is_empty()).then_some(calls), "extra_content": opaque });
                let usage = json!({ "prompt_tokens": 100, "prompt_tokens_details": { "cached_tokens": 40 }, "completion_tokens": 10 });
                (
                    vec![message.clone()],
                    json!({ "choices": [{ "message": message, "finish_reason": "stop" }], "usage": usage }),
                )
            }
            "responses" => {
                let mut output = vec![json!({ "type": "reasoning", "encrypted_content": opaque })];
                output.extend(words.map(|words| json!({ "type": "message", "id": opaque, "role": "assistant", "content": [{ "type": "output_text", "text": words }] })));
                output.extend(calls.map(|(id, name, arguments)| json!({ "type": "function_call", "id": opaque, "call_id": id, "name": name, "arguments": arguments })));
                let usage = json!({ "input_tokens": 100, "input_tokens_details": { "cached_tokens": 40 }, "output_tokens": 10 });
                (
                    output.clone(),
                    json!({ "status": "completed", "error": null, "output": output, "usage": usage }),
                )
            }
            _ => {
                let mut content =
                    vec![json!({ "type": "thinking", "thinking": "", "signature": opaque })];
                content.extend(words.map(|words| json!({ "type": "text", "text": words })));
                content.extend(calls.map(|(id, name, input)| json!({ "type": "tool_use", "id": id, "name": name, "input": input.parse::<Value>().unwrap() })));
                let usage = json!({ "input_tokens": 60, "cache_read_input_tokens": 40, "cache_creation_input_tokens": null, "output_tokens": 10 });
                (
                    vec![json!({ "role": "assistant", "content": content })],
                    json!({ "content": content, "stop_reason": "end_turn", "usage": usage }),
                )
            }
        };
        // The one change allowed: arguments that do not parse come back as `{}`.
        for call in items[0]
            .get_mut("tool_calls")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            if !text(&call["function"]["arguments"])
                .parse::<Value>()
                .is_ok_and(|arguments| arguments.is_object())
            {
                call["function"]["arguments"] = json!("{}");
            }
        }
        self.issued.lock().unwrap().extend(items);
        Json(body).into_response()
    }
}
