//! `[[on.webhook]]`: starts an agent on signed JSON from any system.

use std::collections::BTreeMap;
use std::time::Duration;

use ratchetd_core::harness::Template;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Recipient;
use crate::config::read::{Validator, values};
use crate::config::settings::Settings;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookTrigger {
    pub name: String,
    /// The agent's task. It can use the body's values, as in {body.alert.name}.
    pub task: Template,
    /// A JSON pointer to the value that identifies the event. "" is the whole body.
    pub id: Option<String>,
    /// A JSON pointer to the value that identifies the conversation.
    pub thread: Option<String>,
    /// JSON pointers, each with the value that it must have, or a list of the values that it may have.
    #[serde(default)]
    filter: BTreeMap<String, Value>,
    /// How long to wait for more events of the same thread, which then share one run.
    #[serde(default, deserialize_with = "values::optional_duration")]
    #[schemars(with = "Option<String>")]
    pub window: Option<Duration>,
    pub to: Option<Recipient>,
}

impl WebhookTrigger {
    pub fn admits(&self, body: &Value) -> bool {
        self.filter.iter().all(|(pointer, wanted)| {
            let choices = match wanted {
                Value::Array(choices) => choices.as_slice(),
                single => std::slice::from_ref(single),
            };
            body.pointer(pointer)
                .is_some_and(|found| choices.contains(found))
        })
    }

    pub(super) fn validate(&mut self, settings: &Settings, validator: &mut Validator<'_>) {
        if let Some(webhook) = validator.look_up("name", "webhooks", &settings.webhooks, &self.name)
        {
            let message = "has a `url`, so it is for sending; give incoming events a table and a secret of their own";
            validator.require(webhook.url.is_none(), "name", message);
            validator.require(
                webhook.header.is_none() || self.id.is_some(),
                "id",
                "this key is missing, and a webhook with `header` signs no ID, so a second event with the same body \
                 would be dropped as a repeat; point to what names an event, as \"/alert/id\" does, or write \"\" if \
                 no two events have the same body",
            );
        }
        let not_a_pointer = "a JSON pointer starts with a slash, as \"/alert/id\" does";
        if let Some(id) = &self.id {
            validator.require(id.is_empty() || id.starts_with('/'), "id", not_a_pointer);
        }
        if let Some(thread) = &self.thread {
            validator.require(thread.starts_with('/'), "thread", not_a_pointer);
        }
        for pointer in self.filter.keys() {
            validator.require(pointer.starts_with('/'), "filter", not_a_pointer);
        }
        validator.require_template("task", &self.task, &["body"]);
        if let Some(to) = &mut self.to {
            to.resolve("to", settings, validator);
        }
    }
}
