//! Writes the manifest of the GitHub App that a configuration needs.

use std::collections::BTreeMap;

use ratchetd_core::harness::BaseUrl;
use serde_json::{Value, json};

use super::GITHUB;
use crate::config::Config;
use crate::integrations::forge::needs::{self, Needs};

pub(super) fn manifest(config: &Config, url: &BaseUrl) -> Value {
    let mut all = Needs::to_read();
    for (_, needs) in needs::of_config(config, GITHUB) {
        all.add(&needs);
    }
    let permissions: BTreeMap<_, _> = all
        .permissions
        .iter()
        .map(|(name, level)| (name, level.name()))
        .collect();
    json!({
        "name": "ratchetd",
        "url": url,
        "public": false,
        "hook_attributes": { "url": url.join(["hooks", "github"]), "active": !all.events.is_empty() },
        "default_permissions": permissions,
        "default_events": all.events,
    })
}
