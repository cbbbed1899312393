//! Gathers what `init` needs to know. Each answer comes from a flag, or else from a question on the terminal, or else
//! is the default.

use std::io::IsTerminal;
use std::net::SocketAddr;

use anyhow::ensure;
use ratchetd_core::event::RepoPattern;
use ratchetd_core::harness::BaseUrl;

use super::prompter::{Prompter, one_of, parse_flag, parse_non_empty, parse_url};
use super::repositories::{self, Forge};
use super::{engine, model};
use crate::app::terminal::Terminal;
use crate::config::Settings;
use crate::net;

const AGENTS: [&str; 5] = ["docs", "pr-helper", "reviewer", "briefing", "loop-audit"];

#[derive(clap::Args)]
pub struct Options {
    /// The agents to set up, separated by commas: docs, pr-helper, reviewer, briefing, loop-audit [default: docs]
    #[arg(long, alias = "agent")]
    agents: Option<String>,
    /// The repositories that they work in, separated by commas: owner/name, owner/*, or a URL
    #[arg(long, alias = "repos")]
    repo: Option<String>,
    /// The Gitea or Forgejo server that has the repositories [default: they are on GitHub]
    #[arg(long, alias = "forgejo", value_name = "URL")]
    gitea: Option<String>,
    /// The shell command that builds or tests them [default: each repository's own, or one that is detected]
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// The Slack channel that `docs` listens in and `briefing` posts to [default: #docs-plz]
    #[arg(long)]
    channel: Option<String>,
    #[arg(long, value_name = "NAME", help = format!("The coding agent that does their work: {} [default: the built-in one]", engine::names()))]
    engine: Option<String>,
    #[command(flatten)]
    model: model::Options,
    /// Where Slack and the forge can reach this daemon
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// The address for webhooks
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: SocketAddr,
    /// The address for the dashboard
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8081")]
    admin_listen: SocketAddr,
    /// Point Slack, GitHub and the model at `ratchetd stand-ins`, to practise with no accounts
    #[arg(long, value_name = "ADDRESS", num_args = 0..=1, default_missing_value = "127.0.0.1:8090")]
    #[arg(conflicts_with_all = ["agents", "repo", "gitea", "check", "channel", "provider", "engine"])]
    stand_ins: Option<SocketAddr>,
    /// Ask nothing, and take the default for whatever no flag gives
    #[arg(long, short)]
    yes: bool,
}

pub struct Answers {
    pub agents: Vec<&'static str>,
    pub forge: Forge,
    pub repos: Vec<RepoPattern>,
    pub check: Option<String>,
    pub channel: String,
    pub engine: Option<engine::Choice>,
    /// It is `None` for a set-up that has its model already.
    pub model: Option<model::Choice>,
    pub public_url: BaseUrl,
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub stand_ins: Option<SocketAddr>,
}

impl Answers {
    pub fn has_agent(&self, name: &str) -> bool {
        self.agents.contains(&name)
    }
}

impl Options {
    pub(super) fn names_agents(&self) -> bool {
        self.agents.is_some()
    }

    pub(super) fn answers_for_new(self) -> anyhow::Result<Answers> {
        self.into_answers(None)
    }

    /// Gathers the answers for a set-up that has its model and its addresses already.
    pub(super) fn answers_for_existing(self, settings: &Settings) -> anyhow::Result<Answers> {
        ensure!(
            self.model == model::Options::default(),
            "nothing was written; a set-up that exists keeps its model, so leave those flags out"
        );
        self.into_answers(Some(settings))
    }

    fn into_answers(self, existing: Option<&Settings>) -> anyhow::Result<Answers> {
        let is_new = existing.is_none();
        let stand_ins = self.stand_ins;
        let prompter = Prompter {
            is_interactive: !self.yes && stand_ins.is_none() && std::io::stdin().is_terminal(),
            keeps_stdout_clear: false,
        };
        let question = format!("Which agents? ({})", AGENTS.join(", "));
        let agents = prompter.ask("agents", self.agents, &question, "docs", parse_agents)?;
        let engine = match &self.engine {
            Some(name) => Some(engine::Choice::new(name, &agents, existing)?),
            None => None,
        };
        let (forge, repos) = repositories::choose(&prompter, self.repo, self.gitea, existing)?;
        let check = match &self.check {
            Some(command) => Some(parse_flag("check", command, parse_non_empty)?),
            None => None,
        };
        let uses_slack = agents.contains(&"docs") || agents.contains(&"briefing");
        let question = "Which Slack channel?";
        let channel = prompter.only_if(uses_slack).ask(
            "channel",
            self.channel,
            question,
            "#docs-plz",
            parse_channel,
        )?;

        let prompter = prompter.only_if(is_new);
        let model = if is_new {
            let needed_api = engine.as_ref().and_then(|engine| engine.known.api);
            Some(self.model.choose(&prompter, stand_ins, needed_api)?)
        } else {
            None
        };
        if let Some(model) = &model {
            warn_of_shared_port(&model.base_url, self.listen);
        }
        let question = "This daemon's public URL?";
        let default = "https://ratchetd.example.com";
        let public_url =
            prompter.ask("public-url", self.public_url, question, default, parse_url)?;
        Ok(Answers {
            agents,
            forge,
            repos,
            check,
            channel,
            engine,
            model,
            public_url,
            listen: self.listen,
            admin_listen: self.admin_listen,
            stand_ins,
        })
    }
}

/// llama.cpp listens on port 8080 by default, and so does the daemon.
fn warn_of_shared_port(model_url: &BaseUrl, listen: SocketAddr) {
    if net::is_loopback(model_url.url()) && model_url.url().port() == Some(listen.port()) {
        Terminal::default().warn(format!(
            "the model's server and this daemon both use port {}; give `listen` another in the configuration",
            listen.port()
        ));
    }
}

fn parse_agents(list: &str) -> Result<Vec<&'static str>, String> {
    let parse = |name| one_of(name, &AGENTS, ToString::to_string).copied();
    list.split(',').map(parse).collect()
}

fn parse_channel(name: &str) -> Result<String, String> {
    if name.trim_start_matches('#').is_empty() || name.contains(char::is_whitespace) {
        return Err("write a channel's name, such as #docs, or its ID".to_owned());
    }
    Ok(name.to_owned())
}
