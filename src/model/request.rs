//! One request to a model, before it is written in an API's own form.

use std::borrow::Cow;

use ratchetd_core::conversation::Prompt;
use ratchetd_core::harness::{Api, ModelSettings};
use serde_json::Value;

use super::dialect::{Dialect, Quirk};
use super::endpoint::Hosting;
use super::{anthropic, chat, json_answer, responses, wire};

#[derive(Clone)]
pub struct Request<'a> {
    pub model: &'a ModelSettings,
    pub prompt: &'a Prompt<'a>,
    pub hosting: Hosting,
    pub dialect: Dialect,
}

/// How the server is asked for an answer in JSON.
pub enum JsonFormat<'a> {
    /// The server holds the answer to this schema.
    Schema(&'a Value),
    /// The server holds the answer to JSON, and the system prompt gives the schema.
    Object,
}

impl Request<'_> {
    pub fn body(&self) -> Value {
        let mut body = match self.model.api {
            Api::OpenaiChat => chat::request_body(self),
            Api::OpenaiResponses => responses::request_body(self),
            Api::Anthropic => anthropic::request_body(self),
        };
        body["model"] = self.model.name.as_str().into();
        body["temperature"] = self.model.temperature.into();
        body["stream"] = self.is_streamed().then_some(true).into();
        // Some servers refuse an empty list.
        if self.prompt.tools.is_empty() {
            body["tools"] = Value::Null;
        }
        for (name, extra) in &self.model.extra {
            wire::set_extra(&mut body[name], extra);
        }
        self.hosting.adjust(&mut body);
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        body
    }

    pub fn is_streamed(&self) -> bool {
        self.model.stream && !self.has(Quirk::NoStream)
    }

    pub fn has(&self, quirk: Quirk) -> bool {
        self.dialect.has(quirk)
    }

    pub fn system(&self) -> Cow<'_, str> {
        match &self.prompt.schema {
            Some(schema) if !self.dialect.enforces_schemas() => {
                json_answer::with_schema(self.prompt.system, schema).into()
            }
            _ => self.prompt.system.into(),
        }
    }

    pub fn json_format(&self) -> Option<JsonFormat<'_>> {
        let schema = self.prompt.schema.as_ref()?;
        if self.dialect.enforces_schemas() {
            Some(JsonFormat::Schema(schema))
        } else if self.has(Quirk::NoJsonMode) {
            None
        } else {
            Some(JsonFormat::Object)
        }
    }
}
