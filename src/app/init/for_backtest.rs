//! Writes the set-up with which `backtest` works in a checkout that has none: a model, and the shipped `pr-helper`.
//!
//! It is an ordinary set-up, so every other command works with it. It is kept outside the checkout.

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use ratchetd_core::id::digest;
use ratchetd_core::text::join;
use regex::{Captures, Regex};
use serde_json::json;

use super::files::{self, Files};
use super::prompter::{Prompter, parse_flag, parse_non_empty};
use super::settings::model_table;
use super::{load_from_scratch, model};

pub const AGENT: &str = "pr-helper";
const CONFIG_FILE: &str = "ratchetd.toml";
const MODEL_TABLE: &str = "models.main";
const TOP_LEVEL: &str = r#"# `ratchetd backtest` wrote this set-up. You can edit it, and add models and agents.

data_dir = "data" # the store, mirrors and workspaces
listen = "127.0.0.1:0" # no webhook comes here, so any free port will do
admin_listen = "127.0.0.1:8081" # the dashboard; `ratchetd dashboard` prints a link
"#;

#[derive(clap::Args, Default, PartialEq)]
#[group(id = "set_up_flags")]
#[command(next_help_heading = "Without a ratchetd.toml")]
pub struct Options {
    #[command(flatten)]
    model: model::Options,
    /// The shell command that runs the tests [default: the repository's own, or one that is detected]
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
}

/// Returns the path of the configuration for `checkout`. The first call writes it, and a later one changes only what
/// `options` give.
pub fn prepare(checkout: &Path, options: Options) -> anyhow::Result<PathBuf> {
    let folder = folder_for(checkout)?;
    let config_path = folder.join(CONFIG_FILE);
    let agent_file = Path::new("agents").join(AGENT).join("agent.toml");
    let is_new = !config_path.exists();
    let mut files = Files::new();
    if is_new {
        files = new_files(checkout, &agent_file)?;
    }
    let mut text_of = |file: &Path| {
        let path = folder.join(file);
        let text = files.remove(file);
        text.map_or_else(|| std::fs::read_to_string(&path), Ok)
            .with_context(|| format!("cannot read {}; remove its set-up's folder", path.display()))
    };
    let mut edited = Files::new();
    if is_new || options.model != model::Options::default() {
        let given = options.model.given_settings();
        let table = model_table(&choose_model(options.model)?);
        let text = with_model(&text_of(CONFIG_FILE.as_ref())?, &table, &given)?;
        edited.insert(CONFIG_FILE.into(), text);
    }
    if let Some(command) = &options.check {
        let command = json!(parse_flag("check", command, parse_non_empty)?);
        let table = format!("\n[checks.tests]\ncommand = [\"sh\", \"-c\", {command}]\n");
        let text = with_table(&text_of(&agent_file)?, "checks.tests", &table)?;
        edited.insert(agent_file, text);
    }
    files.extend(edited);
    if is_new {
        load_from_scratch(tempfile::tempdir()?.path(), &files, CONFIG_FILE.as_ref())?;
    }
    write_over(&folder, &files).with_context(|| {
        format!(
            "cannot write in {}; choose another folder with XDG_DATA_HOME",
            folder.display()
        )
    })?;
    Ok(config_path)
}

/// Returns the path of the configuration that an earlier backtest of `checkout` wrote.
pub fn find(checkout: &Path) -> Option<PathBuf> {
    let path = folder_for(checkout).ok()?.join(CONFIG_FILE);
    path.exists().then_some(path)
}

/// Each checkout has a folder of its own, so that the same command finds its earlier work.
fn folder_for(checkout: &Path) -> anyhow::Result<PathBuf> {
    let variable = |name| {
        let path = std::env::var_os(name).map(PathBuf::from);
        path.filter(|path| path.is_absolute())
    };
    let data_home = variable("XDG_DATA_HOME")
        .or_else(|| Some(variable("HOME")?.join(".local/share")))
        .context("there is nowhere to keep the backtest's data; set HOME or XDG_DATA_HOME")?;
    let name = checkout.file_name().unwrap_or_default().to_string_lossy();
    let hash = digest(&[&checkout.to_string_lossy()]);
    let folder = data_home.join(format!("ratchetd/backtests/{name}-{}", &hash[..8]));
    ensure!(
        !folder.starts_with(checkout),
        "the backtest's data would be in the checkout, in {}; set XDG_DATA_HOME to a folder outside it",
        folder.display()
    );
    Ok(folder)
}

fn choose_model(options: model::Options) -> anyhow::Result<model::Choice> {
    let prompter = Prompter {
        is_interactive: false,
        keeps_stdout_clear: true,
    };
    let choice = options.with_provider_from_key()?;
    let choice = choice.choose(&prompter, None, None)?;
    ensure!(choice.is_named(), "name the model with --model NAME");
    Ok(choice)
}

/// The agent keeps its prompt, its rubric and its tools. It loses the triggers and the tools that need a forge.
fn new_files(checkout: &Path, agent_file: &Path) -> anyhow::Result<Files> {
    let mut files: Files = files::shipped_agent(AGENT)
        .map(|(path, text)| (path, text.to_owned()))
        .collect();
    let mut agent: toml::Table = files[agent_file].parse()?;
    agent.retain(|key, _| key != "repos" && key != "on");
    if let Some(toml::Value::Array(tools)) = agent.get_mut("tools") {
        tools.retain(|tool| !matches!(tool.as_str(), Some("pr_diff" | "ci_logs")));
    }
    let path = checkout
        .to_str()
        .context("the checkout's path is not UTF-8; move it, or clone it elsewhere")?;
    let text = format!("repo = {{ path = {} }}\n{agent}", json!(path));
    files.insert(agent_file.to_owned(), text);
    files.insert(CONFIG_FILE.into(), TOP_LEVEL.to_owned());
    Ok(files)
}

/// Returns `text` with the model of `table`. Giving the same command again must not undo an edit, such as a price. So
/// if the model is the same, it keeps its settings except those that flags have `given`, and gains those that it lacks.
fn with_model(text: &str, table: &str, given: &[&str]) -> anyhow::Result<String> {
    let main_of = |file: &toml::Table| file.get("models")?.get("main")?.as_table().cloned();
    let Ok(file) = text.parse::<toml::Table>() else {
        // Loading the file will say where the mistake is.
        return Ok(text.to_owned());
    };
    let old = main_of(&file).unwrap_or_default();
    let mut new = main_of(&table.parse::<toml::Table>()?).unwrap_or_default();
    if old.get("name") != new.get("name") || old.get("base_url") != new.get("base_url") {
        return with_table(text, MODEL_TABLE, table);
    }
    let mut kept = old.clone();
    kept.retain(|key, _| !given.contains(&key));
    new.extend(kept);
    if new == old {
        return Ok(text.to_owned());
    }
    let lines = new.iter().map(|(key, value)| format!("{key} = {value}"));
    let table = format!("\n[{MODEL_TABLE}]\n{}\n", join(lines, "\n"));
    with_table(text, MODEL_TABLE, &table)
}

/// Returns `text` with `table` in place of the table `name` and those inside it, or at the end. The user's other edits
/// are kept.
fn with_table(text: &str, name: &str, table: &str) -> anyhow::Result<String> {
    let name = regex::escape(name);
    let old = Regex::new(&format!(r"(?m)^\[{name}[.\]].*\n?(?:[^\[\n].*\n?|\n)*"))?;
    if !old.is_match(text) {
        return Ok(format!("{text}{table}"));
    }
    let mut table = format!("{}\n", table.trim_start());
    let only_once = |_: &Captures<'_>| std::mem::take(&mut table);
    Ok(old.replace_all(text, only_once).into_owned())
}

/// The main file comes last, so a set-up that has one is whole.
fn write_over(folder: &Path, files: &Files) -> std::io::Result<()> {
    let mut files = Vec::from_iter(files);
    files.sort_by_key(|(name, _)| *name == Path::new(CONFIG_FILE));
    for (name, text) in files {
        let path = folder.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
        let draft = path.with_file_name(".draft");
        std::fs::write(&draft, text)?;
        std::fs::rename(draft, path)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_table_is_replaced() {
        let text =
            "a = 1\n\n[models.main]\nname = 'old'\n\n# price = 1\n[models.small]\nname = 's'\n";
        assert_eq!(
            with_table(text, "models.main", "\n[models.main]\nname = '$new'\n").unwrap(),
            "a = 1\n\n[models.main]\nname = '$new'\n\n[models.small]\nname = 's'\n"
        );
    }
}
