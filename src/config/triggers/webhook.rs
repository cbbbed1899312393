//! `[[on.webhook]]`: signed JSON from any system.

use std::collections::BTreeMap;
use std::time::Duration;

use ratchetd_core::harness::Template;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Checker, Recipient};
use crate::config::forms;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookTrigger {
    pub name: String,
    /// It can use the body's values, as {body.alert.name}.
    pub task: Template,
    /// A JSON pointer to what names the event. "" is the whole body.
    pub id: Option<String>,
    /// A JSON pointer to what names the conversation.
    pub thread: Option<String>,
    /// JSON pointers, each with the value that it must have, or a list of those that it may.
    #[serde(default)]
    filter: BTreeMap<String, Value>,
    /// How long to wait for more events of the same thread, which then share one run.
    #[serde(default, deserialize_with = "forms::optional_duration")]
    #[schemars(with = "Option<String>")]
    pub window: Option<Duration>,
    pub to: Option<Recipient>,
}

impl WebhookTrigger {
    pub fn admits(&self, body: &Value) -> bool {
        self.filter.iter().all(|(pointer, wanted)| {
            let choices = wanted
                .as_array()
                .map_or(std::slice::from_ref(wanted), Vec::as_slice);
            body.pointer(pointer)
                .is_some_and(|found| choices.contains(found))
        })
    }

    pub(super) fn check(&mut self, checker: &mut Checker<'_>) {
        if let Some(webhook) =
            checker.look_up("name", ("webhooks", &checker.settings.webhooks), &self.name)
        {
            let why = "has a `url`, so it is for sending; give incoming events a table and a secret of their own";
            checker.require(webhook.url.is_none(), "name", why);
            checker.require(
                webhook.header.is_none() || self.id.is_some(),
                "id",
                "this key is missing, and a webhook with `header` signs no ID, so a second event with the same body \
                 would be dropped as a repeat; point to what names an event, as \"/alert/id\" does, or write \"\" if \
                 no two events have the same body",
            );
        }
        let pointers = [("id", &self.id), ("thread", &self.thread)].into_iter();
        let pointers = pointers.filter_map(|(key, pointer)| Some((key, pointer.as_ref()?)));
        for (key, pointer) in pointers.chain(self.filter.keys().map(|pointer| ("filter", pointer)))
        {
            checker.require(
                pointer.starts_with('/') || (key == "id" && pointer.is_empty()),
                key,
                "a JSON pointer starts with a slash, as \"/alert/id\" does",
            );
        }
        checker.template("task", [&self.task], &["body"]);
        checker.recipient("to", &mut self.to);
    }
}
