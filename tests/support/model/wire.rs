//! The requests and responses of the three model APIs.
//!
//! A request is held to the vendors' rules: each tool call has a result, and the model's own turns come back unchanged.

use std::sync::Mutex;
use std::time::Instant;

use axum::http::HeaderMap;

use serde_json::{Value, json};

use super::replies::{Reply, ToolCall};
use crate::support::{Violations, text};

/// Each reply carries a value that starts with this, as a vendor's carries signed reasoning.
const MARKER: &str = "opaque-";

/// One request to the model, whichever API it came by.
#[derive(Clone, Debug)]
pub struct ModelCall {
    pub body: Value,
    pub at: Instant,
    /// The system prompt, up to its ground rules.
    pub system: String,
    /// The end of the system prompt, about the checks, the scope and the sandbox.
    pub ground_rules: String,
    /// The message with the repository's conventions and checks. It is not among `user_messages`.
    pub repository: String,
    /// Each image in the conversation, as a data URL.
    pub images: Vec<String>,
    /// The block that gives the time, the asker and the discussion. It is left out of `user_messages`.
    pub situation: String,
    pub user_messages: Vec<String>,
    /// The results of the tool calls so far.
    pub results: Vec<String>,
    /// How many of this fake's replies the conversation holds.
    pub turn: usize,
    /// The schema of the JSON that it asks for, or null.
    pub schema: Value,
}

impl ModelCall {
    pub fn last_user_message(&self) -> &str {
        self.user_messages.last().unwrap()
    }

    pub fn asks_for_json(&self) -> bool {
        !self.schema.is_null()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Api {
    ChatCompletions,
    Responses,
    Anthropic,
}

impl Api {
    pub fn at(path: &str) -> Self {
        match path {
            "chat/completions" => Self::ChatCompletions,
            "responses" => Self::Responses,
            "messages" => Self::Anthropic,
            _ => panic!("no such API: {path}"),
        }
    }

    /// Where a request has its system prompt, its conversation and its schema, as JSON pointers.
    fn pointers(self) -> [&'static str; 3] {
        match self {
            Self::ChatCompletions => [
                "/messages/0/content",
                "/messages",
                "/response_format/json_schema/schema",
            ],
            Self::Responses => ["/instructions", "/input", "/text/format/schema"],
            Self::Anthropic => ["/system", "/messages", "/output_config/format/schema"],
        }
    }
}

pub struct Wire {
    key: &'static str,
    /// Every item of a conversation that this fake has written.
    issued: Mutex<Vec<Value>>,
    violations: Violations,
}

/// What has been read of a conversation so far.
#[derive(Default)]
struct Conversation<'a> {
    repository: String,
    images: Vec<String>,
    situation: String,
    user_messages: Vec<String>,
    results: Vec<String>,
    turns: usize,
    /// The IDs of the tool calls that have no result yet.
    open_calls: Vec<&'a Value>,
}

impl Wire {
    pub fn new(key: &'static str, violations: &Violations) -> Self {
        Self {
            key,
            issued: Mutex::default(),
            violations: violations.clone(),
        }
    }

    pub fn read(&self, api: Api, headers: &HeaderMap, body: Value) -> ModelCall {
        self.check_envelope(api, headers, &body);
        let [system, items, schema] = api
            .pointers()
            .map(|pointer| body.pointer(pointer).unwrap_or(&Value::Null));
        let mut conversation = Conversation::default();
        for item in items.as_array().unwrap() {
            self.read_item(api, item, &mut conversation);
        }
        self.violations
            .require(conversation.open_calls.is_empty(), "a call has no result");
        let system = text(system);
        // A server that cannot hold a model to a schema gets it as the prompt's last line.
        let schema = match system.split_once("JSON schema:\n") {
            Some((_, schema)) => schema.parse().unwrap(),
            None => schema.clone(),
        };
        let (system, ground_rules) = system
            .split_once("\n\n<ground-rules>")
            .unwrap_or((&system, ""));
        ModelCall {
            system: system.to_owned(),
            ground_rules: ground_rules.to_owned(),
            repository: conversation.repository,
            images: conversation.images,
            schema,
            situation: conversation.situation,
            user_messages: conversation.user_messages,
            results: conversation.results,
            turn: conversation.turns,
            at: Instant::now(),
            body,
        }
    }

    fn check_envelope(&self, api: Api, headers: &HeaderMap, body: &Value) {
        let header = |name: &str| {
            headers
                .get(name)
                .map_or("", |value| value.to_str().unwrap())
        };
        let is_complete = match api {
            Api::Anthropic => {
                header("x-api-key") == self.key
                    && !header("anthropic-version").is_empty()
                    && body["max_tokens"].is_u64()
            }
            Api::ChatCompletions | Api::Responses => {
                header("authorization") == format!("Bearer {}", self.key)
            }
        };
        self.violations.require(
            is_complete,
            "the key, a required header or a required field is missing",
        );
        self.violations.require(
            body.get("temperature").is_none() && body["tools"] != json!([]),
            "a field that nobody set was sent",
        );
    }

    fn read_item<'a>(&self, api: Api, item: &'a Value, conversation: &mut Conversation<'a>) {
        let is_ours = item.to_string().contains(MARKER);
        let mut as_issued = item.clone();
        // DeepSeek wants this field on every turn, so it may have been added.
        if item["reasoning_content"] == "" {
            as_issued
                .as_object_mut()
                .unwrap()
                .remove("reasoning_content");
        }
        if is_ours && !self.issued.lock().unwrap().contains(&as_issued) {
            self.violations
                .record(format!("a turn came back changed: {item}"));
        }
        if let Some(rule) = super::servers::rule_broken_by(api, item) {
            self.violations.record(format!("{rule}: {item:.300}"));
        }
        let starts_turn = match api {
            Api::Responses => item["type"] == "reasoning",
            Api::ChatCompletions | Api::Anthropic => is_ours && item["role"] == "assistant",
        };
        if starts_turn {
            conversation.turns += 1;
        }
        let is_from_user = item["role"] == "user";
        self.read_part(api, item, is_from_user, conversation);
        for list in ["content", "tool_calls"] {
            for part in item[list].as_array().into_iter().flatten() {
                self.read_part(api, part, is_from_user, conversation);
            }
        }
    }

    fn read_part<'a>(
        &self,
        api: Api,
        part: &'a Value,
        is_from_user: bool,
        conversation: &mut Conversation<'a>,
    ) {
        let open_calls = &mut conversation.open_calls;
        if let Some(id) = call_answered_by(part) {
            self.violations.require(
                open_calls.contains(&id),
                format!("a result for no call: {id}"),
            );
            open_calls.retain(|open| *open != id);
            let result = part.get("output").unwrap_or(&part["content"]);
            self.read_result(api, result, conversation);
        } else if let Some(image) = image_in(api, part) {
            self.violations.require(
                is_from_user && open_calls.is_empty(),
                "an image is not in a user's message that follows every result",
            );
            conversation.images.push(image);
        } else if part["type"]
            .as_str()
            .is_some_and(|kind| kind.contains("image"))
        {
            self.violations
                .record(format!("an image in the wrong form: {part:.200}"));
        } else if let Some("function" | "function_call" | "tool_use") = part["type"].as_str() {
            open_calls.push(part.get("call_id").unwrap_or(&part["id"]));
            let arguments = part["function"]["arguments"].as_str().unwrap_or("{}");
            self.violations.require(
                arguments.parse::<Value>().is_ok(),
                "unparsable arguments in the history",
            );
        } else if is_from_user
            && let Some(words) = part["content"].as_str().or(part["text"].as_str())
        {
            self.violations.require(
                open_calls.is_empty() && !words.is_empty(),
                "the user spoke before every call had a result",
            );
            let words = take_block(words, "repository", &mut conversation.repository);
            let words = take_block(words, "situation", &mut conversation.situation);
            conversation.user_messages.push(words.to_owned());
        }
    }

    /// A result is text, or else a list of one text and one image, which Chat Completions does not allow.
    fn read_result(&self, api: Api, result: &Value, conversation: &mut Conversation<'_>) {
        let Some(parts) = result.as_array() else {
            return conversation.results.push(text(result));
        };
        let text_type = match api {
            Api::ChatCompletions => None,
            Api::Responses => Some("input_text"),
            Api::Anthropic => Some("text"),
        };
        let image = image_in(api, &result[1]);
        self.violations.require(
            parts.len() == 2
                && text_type.is_some_and(|kind| result[0]["type"] == kind)
                && image.is_some(),
            "a result has parts that this API does not take",
        );
        conversation.results.push(text(&result[0]["text"]));
        conversation.images.extend(image);
    }

    /// Writes a reply. Each one reads 100 tokens, 40 of them cached, and writes 10.
    pub fn write(
        &self,
        api: Api,
        turn: usize,
        words: Option<String>,
        calls: &[(String, String)],
    ) -> Value {
        let calls = calls
            .iter()
            .enumerate()
            .map(|(index, (name, arguments))| ToolCall {
                id: format!("call_{turn}_{index}"),
                name,
                arguments,
            });
        let reply = Reply {
            marker: format!("{MARKER}{turn}"),
            words,
            calls: calls.collect(),
        };
        let (body, items) = match api {
            Api::ChatCompletions => reply.as_chat_completion(),
            Api::Responses => reply.as_response(),
            Api::Anthropic => reply.as_anthropic_message(),
        };
        self.issued.lock().unwrap().extend(items);
        body
    }
}

/// Returns the data URL of `part`, if it is an image in the form that `api` takes.
fn image_in(api: Api, part: &Value) -> Option<String> {
    let source = &part["source"];
    let url = match (api, part["type"].as_str()?) {
        (Api::ChatCompletions, "image_url") => part["image_url"]["url"].as_str()?.to_owned(),
        (Api::Responses, "input_image") => part["image_url"].as_str()?.to_owned(),
        (Api::Anthropic, "image") if source["type"] == "base64" => {
            format!(
                "data:{};base64,{}",
                source["media_type"].as_str()?,
                source["data"].as_str()?
            )
        }
        _ => return None,
    };
    url.starts_with("data:image/").then_some(url)
}

/// The ID of the tool call that `part` is the result of.
fn call_answered_by(part: &Value) -> Option<&Value> {
    if part["type"] == "function_call_output" {
        return part.get("call_id");
    }
    part.get("tool_call_id").or(part.get("tool_use_id"))
}

/// If `message` opens with a block in `tag`, this moves that to `block`. Returns the rest.
fn take_block<'a>(message: &'a str, tag: &str, block: &mut String) -> &'a str {
    match message.split_once(&format!("\n</{tag}>\n\n")) {
        Some((start, rest)) if start.starts_with(&format!("<{tag}>")) => {
            *block = format!("{start}\n</{tag}>");
            rest
        }
        _ => message,
    }
}
