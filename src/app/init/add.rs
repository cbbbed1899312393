//! Adds agents to a set-up that exists. Its files are only added to, and are put back if the result is not valid.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use ratchetd_core::text::{join, numbered};
use regex::Regex;
use serde_json::json;

use super::answers::Options;
use super::files::{self, ENV_FILE, Files};
use super::{manifests, refuse_to_overwrite, write};
use crate::app::terminal::Terminal;
use crate::config::{Config, Settings};

pub fn run(path: &Path, folder: &Path, options: Options) -> anyhow::Result<()> {
    ensure!(
        options.names_agents(),
        "nothing was written, because this exists already: {}; to add an agent to it, name one with --agents",
        path.display()
    );
    let settings = Config::load_without_agents(path)?.settings;
    let answers = options.complete_for_existing()?;
    let mut new_files = files::agents(&answers)?;
    let folders = answers
        .agents
        .iter()
        .map(|it| folder.join("agents").join(it));
    refuse_to_overwrite(folders.clone())?;
    use_existing_model(&mut new_files, &settings);

    let (fresh_settings, fresh_secrets) = files::settings_and_secrets(&answers, folder)?;
    let old_settings = fs::read_to_string(path)?;
    let new_settings = with_missing_settings(&old_settings, &fresh_settings, &settings);
    let variables = new_variables(&old_settings, &new_settings);
    let mut edits: BTreeMap<PathBuf, (String, String)> = BTreeMap::new();
    if new_settings != old_settings {
        edits.insert(path.to_owned(), (old_settings, new_settings));
    }
    if let Some(env_file) = settings.env_file.as_ref().filter(|_| !variables.is_empty()) {
        let old = fs::read_to_string(env_file)
            .with_context(|| format!("cannot read {}", env_file.display()))?;
        let new = with_missing_secrets(&old, &fresh_secrets, &variables);
        edits.insert(env_file.clone(), (old, new));
    }

    let apply = || {
        write(folder, &new_files)?;
        for (file, (_, new)) in &edits {
            fs::write(file, new)?;
        }
        anyhow::Ok(Config::load(path)?)
    };
    let config = match apply() {
        Ok(config) => config,
        Err(error) => {
            for (file, (old, _)) in &edits {
                fs::write(file, old)?;
            }
            for agent in folders {
                fs::remove_dir_all(agent).ok();
            }
            return Err(error.context("nothing was written"));
        }
    };
    let manifests = manifests::all(&config, &answers.public_url);
    let mut new_manifests = manifests::files(&manifests);
    new_manifests.retain(|name, _| !folder.join(name).exists());
    write(folder, &new_manifests)?;

    let mut steps: Vec<String> = manifests::steps(&manifests, &new_manifests).collect();
    new_files.extend(new_manifests);
    if !variables.is_empty() {
        let place = settings
            .env_file
            .as_ref()
            .map_or("the environment", |_| ENV_FILE);
        steps.push(format!("Set {} in {place}.", join(&variables, ", ")));
    }
    steps.push(
        "Try it with `ratchetd doctor`, which names any permission that the apps lack.".to_owned(),
    );
    steps.push("Run `ratchetd reload`.".to_owned());
    let changed = edits
        .keys()
        .map(|file| file.strip_prefix(folder).unwrap_or(file));
    let names = new_files.keys().map(PathBuf::as_path).chain(changed);
    Terminal::default().say(format!(
        "Wrote or added to, in {}:\n  {}\n\nNext:\n{}",
        folder.display(),
        join(names.map(Path::display), "\n  "),
        numbered(&steps)
    ));
    Ok(())
}

/// The shipped agents name the model `main`.
fn use_existing_model(files: &mut Files, settings: &Settings) {
    if let Some(first) = settings.models.keys().next()
        && !settings.models.contains_key("main")
    {
        for text in files.values_mut() {
            *text = text.replace("model = \"main\"", &format!("model = {}", json!(first)));
        }
    }
}

/// `old`, with what the new agents need from `fresh`, which is what a first `init` would write for them.
fn with_missing_settings(old: &str, fresh: &str, settings: &Settings) -> String {
    let mut text = old.to_owned();
    let tables = [
        ("[slack]", settings.slack.is_none()),
        ("[calendars.team]", !settings.calendars.contains_key("team")),
        ("[github]", settings.github.is_none()),
    ];
    for (heading, is_missing) in tables {
        let table = fresh.split("\n\n").find(|it| it.starts_with(heading));
        if let Some(table) = table.filter(|_| is_missing) {
            text += &format!("\n\n{}\n", table.trim_end());
        }
    }
    let hears_nothing = settings
        .github
        .as_ref()
        .is_some_and(|github| github.webhook_secret.is_none() && github.poll.is_none());
    let secret = fresh.lines().find(|it| it.starts_with("webhook_secret"));
    if let Some(secret) = secret.filter(|_| hears_nothing) {
        let heading = Regex::new(r"(?m)^\[github\].*\n").expect("the pattern is valid");
        text = heading
            .replace(&text, format!("${{0}}{secret}\n"))
            .into_owned();
    }
    text
}

fn new_variables(old: &str, new: &str) -> Vec<String> {
    let reference = Regex::new(r#"(?m)^[^#\n]*env = "(\w+)""#).expect("the pattern is valid");
    let names = reference.captures_iter(new).map(|it| it[1].to_owned());
    names.filter(|name| !old.contains(name)).collect()
}

fn with_missing_secrets(old: &str, fresh: &str, variables: &[String]) -> String {
    let mut text = old.to_owned();
    for name in variables
        .iter()
        .filter(|name| !old.contains(&format!("{name}=")))
    {
        let entry = fresh
            .split("\n\n")
            .find(|it| it.contains(&format!("\n{name}=")));
        text += &format!("\n{}\n", entry.unwrap_or_default().trim_end());
    }
    text
}
