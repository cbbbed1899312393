//! Validates an agent's repositories, and how it publishes to them.

use std::collections::BTreeSet;

use ratchetd_core::event::RepoPattern;
use ratchetd_core::harness::{Repo, WorkspaceConfig};

use crate::config::read::{Validator, has_duplicates};
use crate::config::settings::Settings;

const PUBLISH_PLACEHOLDERS: [&str; 5] = ["summary", "title", "answer", "agent", "run"];

/// Makes the paths of local repositories absolute and validates the rest.
pub(super) fn resolve(
    workspace: &mut WorkspaceConfig,
    settings: &Settings,
    validator: &mut Validator<'_>,
) {
    for repo in workspace.repo.iter_mut().chain(&mut workspace.read_repos) {
        if let Repo::Path(path) = repo {
            *path = validator.folder().join(&path);
        }
    }
    validate_repos(workspace, settings, validator);
    if let Some(base) = &workspace.base {
        validator.require(
            is_branch_name(base),
            "base",
            "write a branch's name, such as \"main\"",
        );
    }
    let publish = &workspace.publish;
    validator.require_template("publish.title", &publish.title, &PUBLISH_PLACEHOLDERS);
    validator.require_template(
        "publish.commit_message",
        &publish.commit_message,
        &PUBLISH_PLACEHOLDERS,
    );
    settings.require_secrets("commands.secrets", workspace.commands.secrets(), validator);
    if let Some(setup) = &workspace.setup {
        settings.require_secrets("setup.secrets", setup.secrets(), validator);
    }
    for repo_settings in workspace.repositories.values() {
        if let Some(setup) = &repo_settings.setup {
            settings.require_secrets("repositories", setup.secrets(), validator);
        }
    }
}

fn validate_repos(workspace: &WorkspaceConfig, settings: &Settings, validator: &mut Validator<'_>) {
    for (key, repo) in workspace.repos() {
        if let Some(name) = repo.on_forge() {
            settings.require_forge(key, name.forge(), validator);
        }
    }
    let forges = workspace.repo_choices.iter().map(RepoPattern::forge);
    for forge in BTreeSet::from_iter(forges) {
        settings.require_forge("repos", forge, validator);
    }
    if !workspace.repo_choices.is_empty() {
        validator.require(
            workspace.repo.is_none(),
            "repos",
            "does not go with `repo`; list that one here too",
        );
    }
    let names: Vec<String> = workspace.read_repos.iter().map(Repo::name).collect();
    if has_duplicates(&names) || names.iter().any(String::is_empty) {
        validator.reject(
            "read_repos",
            "each is found by the last part of its name, so those must differ",
        );
    }
}

fn is_branch_name(name: &str) -> bool {
    !name.is_empty()
        && !name.contains("..")
        && !name.contains(|c: char| c.is_whitespace() || "~^:?*[\\".contains(c))
}
