//! The harnesses that an agent has had: their log, their differences, and writing the present one to its folder.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Context;
use ratchetd_core::harness::{Harness, Texts};
use ratchetd_core::trial::{Change, Promotions, Version};
use serde::Serialize;

use crate::config::{Agent, Config};
use crate::runtime::ops::index::{Index, LiveTotals};
use crate::runtime::ops::{self, Operator};
use crate::runtime::worker::{self, AgentVersions};
use crate::store::{Error, Store};

pub const CURRENT: &str = "current";

/// These fields are public.
#[derive(Serialize)]
pub struct Logged {
    #[serde(flatten)]
    pub version: Version,
    /// Of the stored runs with this harness that passed or fell short.
    #[serde(flatten)]
    pub live: LiveTotals,
}

/// Oldest first.
pub async fn log(store: &Store, index: &Index, agent: &str) -> Result<Vec<Logged>, Error> {
    let (versions, totals) = (
        store.harnesses().versions(agent).await?,
        index.by_harness(agent),
    );
    let logged = |version: Version| Logged {
        live: totals.get(&version.harness).copied().unwrap_or_default(),
        version,
    };
    Ok(versions.into_iter().map(logged).collect())
}

/// `version` is `current`, `folder`, `previous`, `model:<name>`, another `ratchetd.toml`, or the start of a harness's ID.
pub async fn resolve(
    edition: &AgentVersions<'_>,
    store: &Store,
    agent: &str,
    version: &str,
    is_for_judge: bool,
) -> anyhow::Result<Harness> {
    let unpromoted = |config: &Config| {
        AgentVersions::new(config, &Promotions::default()).harness(config.agent(agent)?)
    };
    let mut current = edition.harness(edition.agent(agent)?)?;
    let logged: Vec<_> = store
        .harnesses()
        .versions(agent)
        .await?
        .into_iter()
        .map(|version| version.harness)
        .collect();
    let id = match (version.trim(), version.trim().strip_prefix("model:")) {
        (CURRENT, _) => return Ok(current),
        ("folder", _) => return unpromoted(edition.config),
        (path, _) if path.ends_with(".toml") => return unpromoted(&Config::load(Path::new(path))?),
        (_, Some(alias)) => {
            let seat = match &mut current.rubric {
                Some(rubric) if is_for_judge => &mut rubric.judge_model,
                _ => &mut current.model,
            };
            (*seat, current.fallback) =
                (Some(worker::model(alias, &edition.config.settings)?), None);
            return Ok(current);
        }
        ("previous", _) => {
            let now = current.id()?;
            logged.into_iter().rfind(|id| *id != now)
        }
        (start, _) => ops::by_start(logged, start, ToString::to_string)?,
    };
    let missing = || {
        format!(
            "{agent} has no version {version:?}; name an ID from `ratchetd harness log {agent}`, `folder`, `model:<name>` or a ratchetd.toml"
        )
    };
    Ok(store.harnesses().get(&id.with_context(missing)?).await?)
}

/// Of their files, as a patch for the agent's folder, and then of their other settings.
pub fn diff(from: &Harness, to: &Harness) -> String {
    let with_settings = |harness: &Harness| {
        let mut settings = serde_json::json!(harness);
        let from_texts = [
            "texts",
            "system",
            "tools",
            "descriptions",
            "skills",
            "rubric",
        ];
        settings
            .as_object_mut()
            .into_iter()
            .for_each(|all| all.retain(|key, _| !from_texts.contains(&key.as_str())));
        harness
            .texts
            .clone()
            .into_iter()
            .chain([("(settings)".to_owned(), format!("{settings:#}\n"))])
            .collect::<Texts>()
    };
    let (from, to) = (with_settings(from), with_settings(to));
    let of_file = |file: &String| {
        let [before, after] =
            [&from, &to].map(|texts| texts.get(file).cloned().unwrap_or_default());
        Change::Edit {
            file: file.clone(),
            before,
            after,
        }
        .diff()
    };
    from.keys()
        .chain(to.keys())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .rev()
        .map(of_file)
        .collect()
}

/// Writes the promoted texts to the folder, and gives up those that a person's edit has displaced. Returns the files.
pub async fn save(operator: &Operator<'_>, name: &str) -> anyhow::Result<Vec<String>> {
    let work = write_folder(operator, operator.config.agent(name)?);
    operator.audited("save", name, work).await
}

async fn write_folder(operator: &Operator<'_>, folder: &Agent) -> anyhow::Result<Vec<String>> {
    let Operator { config, store, .. } = *operator;
    let name = &folder.name;
    let edition = AgentVersions::read(config, store).await?;
    let texts = &edition.agent(name)?.texts;
    let changed: BTreeSet<_> = texts
        .keys()
        .chain(folder.texts.keys())
        .filter(|file| texts.get(*file) != folder.texts.get(*file))
        .collect();
    for file in &changed {
        let path = folder.folder().join(file);
        let line_end = if std::fs::read_to_string(&path).is_ok_and(|old| old.contains("\r\n")) {
            "\r\n"
        } else {
            "\n"
        };
        let written = match texts.get(*file) {
            Some(text) => std::fs::create_dir_all(path.parent().unwrap_or(&path))
                .and_then(|()| std::fs::write(&path, text.replace('\n', line_end))),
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
        .update_promotions(|all| all.drop_conflicting(name, &folder.texts))
        .await?;
    Ok(changed.into_iter().cloned().collect())
}
