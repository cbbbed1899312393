//! Gives the shipped agents a coding agent as their engine.

use anyhow::ensure;
use ratchetd_core::text::join;
use regex::Regex;
use serde_json::json;

use super::prompter::{one_of, parse_flag};
use crate::config::Settings;
use ratchetd_core::harness::known_engines::{self, KnownEngine};

/// The other shipped agents depend on built-in tools, such as `report_finding`.
const AGENTS: [&str; 2] = ["docs", "pr-helper"];

/// What to write under `[engine]`.
pub struct Choice {
    pub known: &'static KnownEngine,
    /// The name of one of `[models]`.
    model: String,
}

pub fn names() -> String {
    join(known_engines::ALL.iter().map(|known| known.name), ", ")
}

impl Choice {
    /// Reads the value of `--engine`. In a set-up that exists, it finds a model whose API the engine speaks.
    pub fn new(name: &str, agents: &[&str], existing: Option<&Settings>) -> anyhow::Result<Self> {
        let known = parse_flag("engine", name, |name| {
            one_of(name, known_engines::ALL, |known| known.name.to_owned())
        })?;
        ensure!(
            agents.iter().any(|agent| AGENTS.contains(agent)),
            "--engine: only {} can use one, because the others need built-in tools; add one to --agents",
            AGENTS.join(" and ")
        );
        let models = existing.into_iter().flat_map(|settings| &settings.models);
        let model = models
            .filter(|(alias, model)| known.speaks(model.settings(alias).api))
            .map(|(alias, _)| alias.as_str())
            .min_by_key(|alias| *alias != "main");
        // If none fits, loading the result says which API is needed.
        let model = model.unwrap_or("main").to_owned();
        Ok(Self { known, model })
    }

    /// Returns the `agent.toml` of `agent` with this engine, if that agent can use one.
    pub fn apply(&self, agent: &str, text: String) -> String {
        if !AGENTS.contains(&agent) {
            return text;
        }
        // These lines name built-in tools and what only they can read.
        let built_in =
            Regex::new(r"(?m)^(tools|# read_repos) = .*\n").expect("the pattern is valid");
        let text = built_in.replace_all(&text, "");
        let text = text.replace(r#", and add "pr_diff" to `tools` for long changes"#, "");
        let command = join(self.known.command.iter().map(|word| json!(word)), ", ");
        format!(
            r#"{text}
[engine] # {} makes each attempt
command = [{command}]
protocol = "acp"
model = {} # its calls go through the daemon, which keeps the key
"#,
            self.known.title,
            json!(self.model)
        )
    }

    pub fn install_step(&self) -> String {
        format!(
            "Install {} where the daemon's PATH has it: `{}`.",
            self.known.title,
            self.known.install_command()
        )
    }
}
