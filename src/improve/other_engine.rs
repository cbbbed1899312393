//! Builds the version `engine:<name>`: an agent as it is, but with another program making its attempts.

use std::path::Path;

use anyhow::{Context, bail, ensure};
use ratchetd_core::harness::known_engines::{self, KnownEngine};
use ratchetd_core::harness::{Approvals, Engine};
use ratchetd_core::text::join;
use serde_json::json;

use crate::config::{Agent, Settings};
use crate::runtime::worker;
use crate::sandbox::find_program;

/// `engine` is the name of a known engine, or else a plain engine's program and arguments.
///
/// The engine is given the agent's model. The agent loses whatever only the built-in one can use.
pub fn with_engine(agent: &Agent, engine: &str, settings: &Settings) -> anyhow::Result<Agent> {
    let model = agent.engine_model().or(agent.model.as_deref());
    let known = known_engines::ALL.iter().find(|known| known.name == engine);
    let engine: Engine = serde_json::from_value(match known {
        Some(known) => {
            require_installed(known)?;
            json!({ "command": known.command, "protocol": "acp", "model": model })
        }
        None => json!({ "command": plain_command(engine)?, "model": model }),
    })?;
    if let Some(model) = model {
        let api = worker::model(model, settings)?.api;
        let problems = known_engines::problems(&engine, Some(api), &Approvals::default());
        if let Some((_, problem)) = problems.first() {
            bail!("{problem}");
        }
    }
    let mut agent = agent.clone();
    if !engine.speaks_acp() {
        agent.extensions.mcp.clear();
    }
    agent.engine = Some(engine);
    agent.fallback = None;
    agent.tools.clear();
    agent.subagents.clear();
    agent.extensions.custom_tools.clear();
    agent.workspace_config.read_repos.clear();
    Ok(agent)
}

fn require_installed(known: &KnownEngine) -> anyhow::Result<()> {
    ensure!(
        find_program(known.command[0]).is_some(),
        "{} is not on the PATH; install it with `{}`",
        known.title,
        known.install_command()
    );
    Ok(())
}

/// The engine runs in another folder, so each word that is the path of a file is made absolute.
fn plain_command(line: &str) -> anyhow::Result<Vec<String>> {
    let mut words = Vec::new();
    for word in line.split_whitespace() {
        if word.contains('/') && Path::new(word).is_file() {
            words.push(std::path::absolute(word)?.display().to_string());
        } else {
            words.push(word.to_owned());
        }
    }
    let exists = |program: &&String| {
        let path = Path::new(program);
        (path.is_absolute() && path.is_file()) || find_program(program).is_some()
    };
    words.first().filter(exists).with_context(|| {
        let names = join(known_engines::ALL.iter().map(|known| known.name), ", ");
        format!("there is no engine {line:?}; name one of {names}, or a program and its arguments")
    })?;
    Ok(words)
}
