//! Checks that what an agent's files refer to exists in the main configuration.
//!
//! Each function rejects `key`, which is the agent's key that makes the reference.

use ratchetd_core::event::Service;
use ratchetd_core::text::suggest;

use super::Settings;
use crate::config::read::Validator;

impl Settings {
    pub(in crate::config) fn require_model(
        &self,
        key: &str,
        name: &str,
        validator: &mut Validator<'_>,
    ) {
        validator.look_up(key, "models", &self.models, name);
    }

    pub(in crate::config) fn require_secrets<'a>(
        &self,
        key: &str,
        names: impl IntoIterator<Item = &'a String>,
        validator: &mut Validator<'_>,
    ) {
        for name in names {
            if !self.secrets.contains_key(name) {
                let suggestion = suggest(name, self.secrets.keys().map(String::as_str));
                validator.reject(key, format!("{name} is not under [secrets]; {suggestion}"));
            }
        }
    }

    pub(in crate::config) fn require_slack(&self, key: &str, validator: &mut Validator<'_>) {
        require_table(key, "slack", self.slack.is_some(), validator);
    }

    pub(in crate::config) fn require_forge(
        &self,
        key: &str,
        forge: Service,
        validator: &mut Validator<'_>,
    ) {
        require_table(key, forge.id, self.has_forge(forge), validator);
    }

    pub(in crate::config) fn require_events(
        &self,
        key: &str,
        forge: Service,
        validator: &mut Validator<'_>,
    ) {
        if !self.gets_events_from(forge) {
            let message = format!(
                "needs a [{}] table with `webhook_secret` or `poll` in the main configuration",
                forge.id
            );
            validator.reject(key, message);
        }
    }
}

fn require_table(key: &str, heading: &str, is_present: bool, validator: &mut Validator<'_>) {
    if !is_present {
        let message = format!("needs a [{heading}] table in the main configuration");
        validator.reject(key, message);
    }
}
