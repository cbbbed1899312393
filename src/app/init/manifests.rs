//! The manifests of the apps that a configuration needs.

use std::path::Path;

use ratchetd_core::harness::BaseUrl;

use super::files::Files;
use crate::config::Config;
use crate::integrations::{self, Manifest};

pub fn all(config: &Config, url: &BaseUrl) -> Vec<Manifest> {
    integrations::ALL
        .iter()
        .filter_map(|integration| integration.manifest(config, url))
        .collect()
}

pub fn files(manifests: &[Manifest]) -> Files {
    let mut files = Files::new();
    for manifest in manifests {
        let content = format!("{:#}\n", manifest.content);
        files.insert(manifest.file_name.into(), content);
    }
    files
}

/// Tells the operator what to do with each manifest that is among `written`.
pub fn steps(manifests: &[Manifest], written: &Files) -> impl Iterator<Item = String> {
    manifests
        .iter()
        .filter(|manifest| written.contains_key(Path::new(manifest.file_name)))
        .map(|manifest| format!("{}: {}", manifest.file_name, manifest.instructions))
}
