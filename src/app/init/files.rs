//! Builds the files of a set-up, except for the manifests, and writes files. The agents are the shipped ones, with
//! the answers filled in.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use clap::ValueEnum;
use include_dir::{Dir, include_dir};
use ratchetd_core::event::{RepoPattern, Service};
use ratchetd_core::project::{DOCS, TESTS};
use regex::{NoExpand, Regex};
use serde_json::json;

use super::answers::Answers;
use super::settings::{self, ENV_FILE};
use crate::config::schema;

static SHIPPED_AGENTS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/config/agents");

/// The content of each file, by its path from the configuration's folder.
pub type Files = BTreeMap<PathBuf, String>;

pub fn all(answers: &Answers, config_name: &Path, folder: &Path) -> anyhow::Result<Files> {
    let mut files = agents(answers)?;
    for kind in schema::File::value_variants() {
        let value = kind.to_possible_value().unwrap_or_default();
        let path = format!("schemas/{}.json", value.get_name());
        files.insert(path.into(), kind.schema());
    }
    let generated = settings::generate(answers, folder)?;
    files.insert(config_name.to_owned(), generated.settings);
    files.insert(ENV_FILE.into(), generated.secrets);
    if !folder.join(".gitignore").exists() {
        files.insert(".gitignore".into(), format!("/{ENV_FILE}\n/data\n*.pem\n"));
    }
    Ok(files)
}

pub fn agents(answers: &Answers) -> anyhow::Result<Files> {
    let substitutions = substitutions(answers)?;
    let mut files = Files::new();
    for agent in &answers.agents {
        for (path, shipped) in shipped_agent(agent) {
            let mut text = on_forge(shipped, answers.forge.service());
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if let Some(kind) = name.strip_suffix(".toml") {
                for (pattern, replacement) in &substitutions {
                    text = pattern
                        .replace_all(&text, NoExpand(replacement))
                        .into_owned();
                }
                text = format!("#:schema ../../schemas/{kind}.json\n{text}");
            }
            if name == "agent.toml"
                && let Some(table) = check_table(agent, answers)
            {
                text += &table;
            }
            if name == "agent.toml"
                && let Some(engine) = &answers.engine
            {
                text = engine.apply(agent, text);
            }
            files.insert(path, text);
        }
    }
    Ok(files)
}

/// Returns each file of a shipped agent, with its path from the configuration's folder.
pub fn shipped_agent(name: &str) -> impl Iterator<Item = (PathBuf, &'static str)> + use<> {
    let files = SHIPPED_AGENTS
        .get_dir(name)
        .into_iter()
        .flat_map(Dir::files);
    files.filter_map(|file| Some((Path::new("agents").join(file.path()), file.contents_utf8()?)))
}

/// The shipped agents are written for GitHub. Every forge has the same keys and tools, under its own ID.
fn on_forge(shipped: &str, forge: Service) -> String {
    let mut text = shipped.to_owned();
    for name in [
        "{ github =",
        "[[on.github]]",
        "github_repos",
        "github_search",
        "github_checks",
    ] {
        text = text.replace(name, &name.replace(Service::GITHUB.id, forge.id));
    }
    text
}

/// Pairs each example value in the shipped agents with the answer that replaces it.
fn substitutions(answers: &Answers) -> anyhow::Result<[(Regex, String); 4]> {
    // A JSON string or list is one in TOML too.
    let list = |name: fn(&RepoPattern) -> String| {
        let names: Vec<String> = answers.repos.iter().map(name).collect();
        json!(names).to_string().replace(',', ", ")
    };
    let repo_list = list(RepoPattern::to_string);
    // An agent's own `repos` names the forge, so that it keeps its meaning when another forge is configured.
    let choices_line = format!("repos = {}", list(RepoPattern::qualified));
    let forge = answers.forge.service().id;
    let repo_line = match &answers.repos[..] {
        [only] if only.exact().is_some() => format!("repo = {{ {forge} = \"{only}\" }}"),
        _ => choices_line.clone(),
    };
    let channel = json!(answers.channel).to_string();
    Ok([
        (
            Regex::new(r#"(?m)^repos = \["acme/\w+"\] # for"#)?,
            format!("{choices_line} # for"),
        ),
        (
            Regex::new(r#"(?m)^repo = \{ \w+ = "acme/\w+" \}"#)?,
            repo_line,
        ),
        (Regex::new(r#"\["acme/\w+"(, "acme/\w+")*\]"#)?, repo_list),
        (Regex::new(r##""#(docs-plz|team)""##)?, channel),
    ])
}

/// Returns the table that gives `agent` the command of `--check`, if its rubric has a check.
fn check_table(agent: &str, answers: &Answers) -> Option<String> {
    let name = match agent {
        "docs" => DOCS,
        "pr-helper" | "reviewer" => TESTS,
        _ => return None,
    };
    let command = json!(answers.check.as_ref()?);
    Some(format!(
        "\n[checks.{name}]\ncommand = [\"sh\", \"-c\", {command}]\n"
    ))
}

pub fn refuse_to_overwrite(paths: impl IntoIterator<Item = PathBuf>) -> anyhow::Result<()> {
    let mut existing = Vec::new();
    for path in paths {
        if path.symlink_metadata().is_ok() {
            existing.push(path.display().to_string());
        }
    }
    ensure!(
        existing.is_empty(),
        "nothing was written, because this exists already: {}; move it, or use an empty folder",
        existing.join(", ")
    );
    Ok(())
}

/// Creates `files` in `folder`, and fails if one exists. Only its owner can read the file of secrets.
pub fn write(folder: &Path, files: &Files) -> std::io::Result<()> {
    for (name, content) in files {
        let path = folder.join(name);
        let mode = if name == ENV_FILE { 0o600 } else { 0o666 };
        std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
        let mut file = std::fs::File::options()
            .write(true)
            .create_new(true)
            .mode(mode)
            .open(path)?;
        file.write_all(content.as_bytes())?;
    }
    Ok(())
}
