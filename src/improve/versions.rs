//! The harnesses that an agent has had: their log, their differences, and writing the present one to its folder.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, anyhow};
use ratchetd_core::harness::{Harness, Texts};
use ratchetd_core::id::HarnessId;
use ratchetd_core::trial::{Change, Promotions, Version};
use serde::Serialize;

use super::other_engine::with_engine;
use crate::config::{Agent, Config, parse_policy};
use crate::runtime::ops::index::{Index, LiveTotals};
use crate::runtime::ops::{self, Operator};
use crate::runtime::worker::{self, AgentVersions};
use crate::store::{Error, Store};

pub const CURRENT: &str = "current";
/// A harness's diff shows its files, so it leaves out these fields, which come from them.
const FIELDS_FROM_FILES: [&str; 6] = [
    "texts",
    "system",
    "tools",
    "descriptions",
    "skills",
    "rubric",
];

/// `--json` prints this, so the names of its fields must not change.
#[derive(Serialize)]
pub struct Logged {
    #[serde(flatten)]
    pub version: Version,
    /// These count the stored runs with this harness that passed or fell short.
    #[serde(flatten)]
    pub live: LiveTotals,
}

/// Lists the agent's versions, oldest first.
pub async fn log(store: &Store, index: &Index, agent: &str) -> Result<Vec<Logged>, Error> {
    let versions = store.harnesses().versions(agent).await?;
    let totals = index.by_harness(agent);
    let mut log = Vec::new();
    for version in versions {
        let mut live = totals.get(&version.harness).copied().unwrap_or_default();
        // With no rubric, only the dead runs would count, and the pass rate would be 0% however well it did.
        let has_only_failures = live.runs > 0 && live.passed == 0;
        if has_only_failures {
            let harness = store.harnesses().get(&version.harness).await?;
            if harness.rubric.is_none() {
                live = LiveTotals::default();
            }
        }
        log.push(Logged { version, live });
    }
    Ok(log)
}

/// `version` is `current`, `folder`, `previous`, `model:<name>`, `engine:<name>`, `policy:<name>`, another
/// `ratchetd.toml`, or the start of a harness's ID.
///
/// With `is_for_judge`, `model:<name>` replaces the judge's model instead of the agent's.
pub async fn resolve(
    versions: &AgentVersions<'_>,
    store: &Store,
    agent: &str,
    version: &str,
    is_for_judge: bool,
) -> anyhow::Result<Harness> {
    let mut current = versions.harness(versions.agent(agent)?)?;
    let wanted = version.trim();
    if wanted == CURRENT {
        return Ok(current);
    }
    if wanted == "folder" {
        return without_promotions(versions.config, agent);
    }
    if let Some(engine) = wanted.strip_prefix("engine:") {
        let settings = &versions.config.settings;
        return versions.harness(&with_engine(
            versions.agent(agent)?,
            engine.trim(),
            settings,
        )?);
    }
    if let Some(policy) = wanted.strip_prefix("policy:") {
        current.policy = parse_policy(policy).map_err(|problem| anyhow!("{wanted}: {problem}"))?;
        return Ok(current);
    }
    if wanted.ends_with(".toml") {
        return without_promotions(&Config::load(Path::new(wanted))?, agent);
    }
    if let Some(alias) = wanted.strip_prefix("model:") {
        let model = worker::model(alias, &versions.config.settings)?;
        match &mut current.rubric {
            Some(rubric) if is_for_judge => rubric.judge_model = Some(model),
            Some(_) | None => current.replace_model(model),
        }
        current.fallback = None;
        return Ok(current);
    }
    let log = store.harnesses().versions(agent).await?;
    let ids: Vec<HarnessId> = log.into_iter().map(|version| version.harness).collect();
    let id = if wanted == "previous" {
        let current_id = current.id()?;
        ids.into_iter().rfind(|id| *id != current_id)
    } else {
        ops::find_by_prefix(ids, wanted, ToString::to_string)?
    };
    let id = id.with_context(|| {
        format!(
            "{agent} has no version {version:?}; name an ID from `ratchetd harness log {agent}`, `folder`, `model:<name>`, `engine:<name>`, `policy:<name>` or a ratchetd.toml"
        )
    })?;
    Ok(store.harnesses().get(&id).await?)
}

fn without_promotions(config: &Config, agent: &str) -> anyhow::Result<Harness> {
    AgentVersions::new(config, &Promotions::default()).harness(config.agent(agent)?)
}

/// Compares the harnesses' files, as a patch for the agent's folder, and then their other settings.
pub fn diff(from: &Harness, to: &Harness) -> String {
    let from = texts_and_settings(from);
    let to = texts_and_settings(to);
    let files: BTreeSet<_> = from.keys().chain(to.keys()).collect();
    let mut patch = String::new();
    // The order is reversed so that the settings come after the files.
    for file in files.into_iter().rev() {
        let edit = Change::Edit {
            file: file.clone(),
            before: from.get(file).cloned().unwrap_or_default(),
            after: to.get(file).cloned().unwrap_or_default(),
        };
        patch += &edit.diff();
    }
    patch
}

fn texts_and_settings(harness: &Harness) -> Texts {
    let mut settings = serde_json::json!(harness);
    if let Some(fields) = settings.as_object_mut() {
        fields.retain(|name, _| !FIELDS_FROM_FILES.contains(&name.as_str()));
    }
    let mut texts = harness.texts.clone();
    texts.insert("(settings)".to_owned(), format!("{settings:#}\n"));
    texts
}

/// Writes the promoted texts to the folder, and gives up those that a person's edit has displaced. Returns the files
/// that it changed.
pub async fn save(operator: &Operator<'_>, name: &str) -> anyhow::Result<Vec<String>> {
    let work = write_folder(operator, operator.config.agent(name)?);
    operator.audited("save", name, work).await
}

async fn write_folder(operator: &Operator<'_>, folder: &Agent) -> anyhow::Result<Vec<String>> {
    let Operator { config, store, .. } = *operator;
    let name = &folder.name;
    let versions = AgentVersions::read(config, store).await?;
    let texts = &versions.agent(name)?.texts;
    let mut changed: BTreeSet<_> = texts.keys().chain(folder.texts.keys()).collect();
    changed.retain(|file| texts.get(*file) != folder.texts.get(*file));
    for file in &changed {
        let path = folder.folder().join(file);
        let written = match texts.get(*file) {
            Some(text) => write_keeping_line_endings(&path, text),
            None => std::fs::remove_file(&path),
        };
        written.with_context(|| {
            format!(
                "cannot write {}; apply `ratchetd harness diff {name} folder` where the folder is kept",
                path.display()
            )
        })?;
    }
    store
        .proposals()
        .update_promotions(|promotions| promotions.drop_conflicting(name, &folder.texts))
        .await?;
    Ok(changed.into_iter().cloned().collect())
}

fn write_keeping_line_endings(path: &Path, text: &str) -> std::io::Result<()> {
    let has_crlf = std::fs::read_to_string(path).is_ok_and(|old| old.contains("\r\n"));
    let line_ending = if has_crlf { "\r\n" } else { "\n" };
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    std::fs::write(path, text.replace('\n', line_ending))
}
