//! Adds agents to a set-up that exists. Its files are only added to, and are put back if the result is not valid.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use ratchetd_core::event::Service;
use ratchetd_core::text::{join, numbered};
use regex::Regex;
use serde_json::json;

use super::answers::Options;
use super::files::{self, Files};
use super::{engine, gitea, manifests, settings};
use crate::app::terminal::Terminal;
use crate::config::{Config, Settings};

/// A change to a file that exists.
struct Edit {
    old: String,
    new: String,
}

type Edits = BTreeMap<PathBuf, Edit>;

pub fn run(path: &Path, folder: &Path, options: Options) -> anyhow::Result<()> {
    ensure!(
        options.names_agents(),
        "nothing was written, because this exists already: {}; to add an agent to it, name one with --agents",
        path.display()
    );
    let settings = Config::load_without_agents(path)?.settings;
    let answers = options.answers_for_existing(&settings)?;
    let mut new_files = files::agents(&answers)?;
    let agent_folders: Vec<_> = answers
        .agents
        .iter()
        .map(|name| folder.join("agents").join(name))
        .collect();
    files::refuse_to_overwrite(agent_folders.clone())?;
    use_existing_model(&mut new_files, &settings);

    let generated = settings::generate(&answers, folder)?;
    let old = fs::read_to_string(path)?;
    let new = with_missing_settings(
        &old,
        &generated.settings,
        &settings,
        answers.forge.service(),
    );
    let variables = new_variables(&old, &new);
    let mut edits = Edits::new();
    if new != old {
        edits.insert(path.to_owned(), Edit { old, new });
    }
    if let Some(env_file) = &settings.env_file
        && !variables.is_empty()
    {
        let old = fs::read_to_string(env_file)
            .with_context(|| format!("cannot read {}", env_file.display()))?;
        let new = with_missing_secrets(&old, &generated.secrets, &variables);
        edits.insert(env_file.clone(), Edit { old, new });
    }

    let config = match apply(path, folder, &new_files, &edits) {
        Ok(config) => config,
        Err(error) => {
            roll_back(&edits, &agent_folders)?;
            return Err(error.context("nothing was written"));
        }
    };
    let manifests = manifests::all(&config, &answers.public_url);
    let mut new_manifests = manifests::files(&manifests);
    new_manifests.retain(|name, _| !folder.join(name).exists());
    files::write(folder, &new_manifests)?;

    let mut steps: Vec<String> = manifests::steps(&manifests, &new_manifests).collect();
    steps.extend(gitea::next_steps(&answers, &config));
    steps.extend(answers.engine.iter().map(engine::Choice::install_step));
    if !variables.is_empty() {
        let place = secrets_location(settings.env_file.as_deref(), folder);
        steps.push(format!("Set {} in {place}.", join(&variables, ", ")));
    }
    new_files.extend(new_manifests);
    print_summary(folder, &new_files, &edits, steps);
    Ok(())
}

/// Writes the changes, and loads the configuration that results.
fn apply(path: &Path, folder: &Path, new_files: &Files, edits: &Edits) -> anyhow::Result<Config> {
    files::write(folder, new_files)?;
    for (file, edit) in edits {
        fs::write(file, &edit.new)?;
    }
    Ok(Config::load(path)?)
}

fn roll_back(edits: &Edits, agent_folders: &[PathBuf]) -> std::io::Result<()> {
    for (file, edit) in edits {
        fs::write(file, &edit.old)?;
    }
    for folder in agent_folders {
        fs::remove_dir_all(folder).ok();
    }
    Ok(())
}

fn print_summary(folder: &Path, new_files: &Files, edits: &Edits, mut steps: Vec<String>) {
    steps.push(
        "Try it with `ratchetd doctor`, which names any permission that the apps lack.".to_owned(),
    );
    steps.push("Run `ratchetd reload`.".to_owned());
    let edited = edits
        .keys()
        .map(|file| file.strip_prefix(folder).unwrap_or(file));
    let names = new_files.keys().map(PathBuf::as_path).chain(edited);
    Terminal::default().print(format!(
        "Wrote or added to, in {}:\n  {}\n\nNext:\n{}",
        folder.display(),
        join(names.map(Path::display), "\n  "),
        numbered(&steps)
    ));
}

/// Names the place from which the set-up in `folder` reads its secrets.
fn secrets_location(env_file: Option<&Path>, folder: &Path) -> String {
    let Some(file) = env_file else {
        return "the environment".to_owned();
    };
    let file = file.strip_prefix(folder).unwrap_or(file);
    file.display().to_string()
}

/// The shipped agents name the model `main`. If the set-up has no such model, they get its first one.
fn use_existing_model(files: &mut Files, settings: &Settings) {
    if let Some(first) = settings.models.keys().next()
        && !settings.models.contains_key("main")
    {
        for text in files.values_mut() {
            *text = text.replace("model = \"main\"", &format!("model = {}", json!(first)));
        }
    }
}

/// Returns `old` with what the new agents need from `generated`, which is what a first `init` would write for them.
fn with_missing_settings(
    old: &str,
    generated: &str,
    settings: &Settings,
    forge: Service,
) -> String {
    let mut text = old.to_owned();
    let forge_heading = format!("[{}]", forge.id);
    let tables = [
        ("[slack]", settings.slack.is_none()),
        ("[calendars.team]", !settings.calendars.contains_key("team")),
        (forge_heading.as_str(), !settings.has_forge(forge)),
    ];
    for (heading, is_missing) in tables {
        let mut generated_tables = generated.split("\n\n");
        if is_missing && let Some(table) = generated_tables.find(|table| table.starts_with(heading))
        {
            text += &format!("\n\n{}\n", table.trim_end());
        }
    }
    let gets_no_events = settings.has_forge(forge) && !settings.gets_events_from(forge);
    let secret_line = generated
        .lines()
        .find(|line| line.starts_with("webhook_secret"));
    if gets_no_events && let Some(secret_line) = secret_line {
        let heading =
            Regex::new(&format!(r"(?m)^\[{}\].*\n", forge.id)).expect("the pattern is valid");
        text = heading
            .replace(&text, format!("${{0}}{secret_line}\n"))
            .into_owned();
    }
    text
}

/// Returns the environment variables that the `new` settings refer to and the `old` ones do not mention.
fn new_variables(old: &str, new: &str) -> Vec<String> {
    let reference = Regex::new(r#"(?m)^[^#\n]*env = "(\w+)""#).expect("the pattern is valid");
    let names = reference
        .captures_iter(new)
        .map(|captures| captures[1].to_owned());
    names.filter(|name| !old.contains(name)).collect()
}

/// Returns `old` with the entry from `generated` for each of `variables` that it lacks.
fn with_missing_secrets(old: &str, generated: &str, variables: &[String]) -> String {
    let mut text = old.to_owned();
    for name in variables {
        if old.contains(&format!("{name}=")) {
            continue;
        }
        let assignment = format!("\n{name}=");
        let entry = generated
            .split("\n\n")
            .find(|entry| entry.contains(&assignment));
        text += &format!("\n{}\n", entry.unwrap_or_default().trim_end());
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn new_secrets_are_asked_for_where_the_daemon_reads_them() {
        let folder = Path::new("/etc/ratchetd");
        let location = |file: &str| secrets_location(Some(Path::new(file)), folder);
        assert_eq!(location("/etc/ratchetd/ratchetd.env"), "ratchetd.env");
        assert_eq!(location("/etc/ratchetd/secrets.env"), "secrets.env");
        assert_eq!(location("/run/keys/daemon.env"), "/run/keys/daemon.env");
        assert_eq!(secrets_location(None, folder), "the environment");
    }
}
