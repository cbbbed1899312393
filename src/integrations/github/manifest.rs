//! Writes the manifest of the GitHub App that a configuration needs.

use std::collections::BTreeMap;

use ratchetd_core::harness::BaseUrl;
use serde_json::{Value, json};

use super::needs::{self, Needs};
use crate::config::Config;

pub(super) fn manifest(config: &Config, url: &BaseUrl) -> Value {
    let mut all = Needs::to_read();
    for (_, needs) in needs::of_config(config) {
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
