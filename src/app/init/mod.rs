//! The `init` command, which writes a first configuration: the settings, the chosen agents, a file for secrets, and
//! the apps' manifests.

mod add;
mod answers;
mod engine;
mod files;
pub mod for_backtest;
mod gitea;
mod manifests;
mod model;
mod prompter;
mod providers;
mod repositories;
mod server;
mod settings;

use std::path::Path;

use answers::Answers;
pub use answers::Options;
use anyhow::{Context, anyhow};
use files::Files;
pub use files::shipped_agent;
use ratchetd_core::text::{join, numbered};
use settings::ENV_FILE;
pub use settings::stand_in_git;

use super::terminal::Terminal;
use crate::config::Config;
use crate::integrations::Manifest;

/// Writes every file or none. If the configuration at `path` exists, agents are added to it instead.
pub fn run(path: &Path, options: Options) -> anyhow::Result<()> {
    let path = &std::path::absolute(path)?;
    let (Some(folder), Some(config_name)) = (path.parent(), path.file_name()) else {
        anyhow::bail!("--config must name a file");
    };
    if path.symlink_metadata().is_ok() {
        return add::run(path, folder, options);
    }
    let answers = options.answers_for_new()?;
    let mut files = files::all(&answers, config_name.as_ref(), folder)?;

    // The files are tried elsewhere first, so that a bad answer leaves nothing behind, and so that the manifests follow
    // from the configuration as the daemon reads it.
    let scratch = tempfile::tempdir()?;
    let config = load_from_scratch(scratch.path(), &files, config_name.as_ref())?;
    let manifests = manifests::all(&config, &answers.public_url);
    files.extend(manifests::files(&manifests));
    files::refuse_to_overwrite(files.keys().map(|name| folder.join(name)))?;
    files::write(folder, &files).with_context(|| {
        format!(
            "cannot write in {}; choose another folder with --config",
            folder.display()
        )
    })?;

    let terminal = Terminal::default();
    if !files.contains_key(Path::new(".gitignore")) {
        terminal.warn(format!(
            "add {ENV_FILE}, data and *.pem to your .gitignore: they hold secrets"
        ));
    }
    let names = join(files.keys().map(|name| name.display()), "\n  ");
    let steps = numbered(&next_steps(&answers, &config, &manifests, &files));
    terminal.print(format!(
        "Wrote, in {}:\n  {names}\n\nNext:\n{steps}",
        folder.display()
    ));
    Ok(())
}

/// Writes `files` in `scratch` and loads them. An error does not mention that folder.
fn load_from_scratch(scratch: &Path, files: &Files, config_name: &Path) -> anyhow::Result<Config> {
    files::write(scratch, files)?;
    Config::load(&scratch.join(config_name)).map_err(|problems| {
        let prefix = format!("{}/", scratch.display());
        let problems = problems.to_string().replace(&prefix, "");
        anyhow!("nothing was written:\n{problems}")
    })
}

fn next_steps(
    answers: &Answers,
    config: &Config,
    manifests: &[Manifest],
    written: &Files,
) -> Vec<String> {
    let mut steps = Vec::new();
    if answers.stand_ins.is_some() {
        steps.push("Start the stand-ins: `ratchetd stand-ins`.".to_owned());
    } else {
        steps.extend(manifests::steps(manifests, written));
        steps.extend(gitea::next_steps(answers, config));
        steps.push(format!("Fill in {ENV_FILE}."));
        steps.extend(answers.model.iter().flat_map(model::Choice::next_steps));
        steps.extend(answers.engine.iter().map(engine::Choice::install_step));
    }
    steps.push("Try it all with `ratchetd doctor`, and then `ratchetd serve`.".to_owned());
    steps
}
