//! What `init` needs to know: from flags, or else by asking on a terminal, or else the usual.

use std::io::{IsTerminal, Write};
use std::net::SocketAddr;

use anyhow::{Context, ensure};
use ratchetd_core::event::RepoPattern;
use ratchetd_core::harness::BaseUrl;

const AGENTS: [&str; 4] = ["docs", "pr-helper", "briefing", "loop-audit"];
const APIS: [&str; 3] = ["anthropic", "openai-responses", "openai-chat"];

#[derive(clap::Args)]
pub struct Options {
    /// With commas between several: docs, pr-helper, briefing, loop-audit [default: docs]
    #[arg(long, alias = "agent")]
    agents: Option<String>,
    /// The repositories that they work in on GitHub, with commas between several: owner/name, or owner/*
    #[arg(long, alias = "repos")]
    repo: Option<String>,
    /// The shell command that builds or tests them [default: each repository's own, or one that is detected]
    #[arg(long, value_name = "COMMAND")]
    check: Option<String>,
    /// The Slack channel that `docs` listens in and `briefing` posts to [default: #docs-plz]
    #[arg(long)]
    channel: Option<String>,
    /// anthropic, openai-responses or openai-chat [default: openai-chat]
    #[arg(long)]
    api: Option<String>,
    /// The model's name
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The model's base URL [default: the vendor's, or a local one for openai-chat]
    #[arg(long, value_name = "URL")]
    model_url: Option<String>,
    /// Where Slack and GitHub can reach this daemon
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
    #[arg(conflicts_with_all = ["agents", "repo", "check", "channel"])]
    stand_ins: Option<SocketAddr>,
    /// Ask nothing, and take the usual for whatever no flag gives
    #[arg(long, short)]
    yes: bool,
}

pub struct Answers {
    pub agents: Vec<&'static str>,
    pub repos: Vec<RepoPattern>,
    pub check: Option<String>,
    pub channel: String,
    pub api: &'static str,
    pub model: String,
    pub model_url: BaseUrl,
    pub public_url: BaseUrl,
    pub listen: SocketAddr,
    pub admin_listen: SocketAddr,
    pub stand_ins: Option<SocketAddr>,
}

impl Options {
    pub(super) fn names_agents(&self) -> bool {
        self.agents.is_some()
    }

    /// For a set-up that has its model and its addresses already.
    pub(super) fn complete_for_existing(self) -> anyhow::Result<Answers> {
        let for_new = [&self.api, &self.model, &self.model_url];
        ensure!(
            for_new.iter().all(|flag| flag.is_none()),
            "nothing was written; a set-up that exists keeps its model, so leave those flags out"
        );
        self.ask_all(false)
    }

    pub(super) fn complete(self) -> anyhow::Result<Answers> {
        self.ask_all(true)
    }

    fn ask_all(self, is_new: bool) -> anyhow::Result<Answers> {
        let (stand_ins, url) = (self.stand_ins, |text: &str| {
            BaseUrl::try_from(text.to_owned()).map_err(str::to_owned)
        });
        let asker = Asker {
            may_ask: !self.yes && stand_ins.is_none() && std::io::stdin().is_terminal(),
        };
        let text = |text: &str| {
            Some(text.to_owned())
                .filter(|text| !text.is_empty())
                .ok_or("it is empty".to_owned())
        };
        let each_agent = |list: &str| {
            list.split(',')
                .map(|name| one_of(name, &AGENTS))
                .collect::<Result<Vec<_>, _>>()
        };
        let agents = asker.ask(
            "agents",
            self.agents,
            &format!("Which agents? ({})", AGENTS.join(", ")),
            "docs",
            each_agent,
        )?;
        let question = "Which GitHub repositories? (owner/name, or owner/*)";
        let repos = asker.ask("repo", self.repo, question, "acme/docs", |list| {
            list.split(',').map(repository).collect()
        })?;
        let only_for = |names: &[&str]| Asker {
            may_ask: asker.may_ask && agents.iter().any(|agent| names.contains(agent)),
        };
        let check = self.check.map(|check| text(check.trim())).transpose();
        let check = check.map_err(anyhow::Error::msg).context("--check")?;
        let channel = only_for(&["docs", "briefing"]).ask(
            "channel",
            self.channel,
            "Which Slack channel?",
            "#docs-plz",
            |name| {
                let is_plain =
                    !name.trim_start_matches('#').is_empty() && !name.contains(char::is_whitespace);
                is_plain
                    .then(|| name.to_owned())
                    .ok_or("write a channel's name, such as #docs, or its ID".to_owned())
            },
        )?;
        let asker = Asker {
            may_ask: asker.may_ask && is_new,
        };
        let api = asker.ask(
            "api",
            self.api,
            &format!("Which model API? ({})", APIS.join(", ")),
            "openai-chat",
            |api| one_of(api, &APIS),
        )?;
        let usual_url = match (stand_ins, api) {
            (Some(address), _) => format!("http://{address}/model"),
            (None, "anthropic") => "https://api.anthropic.com/v1".to_owned(),
            (None, "openai-responses") => "https://api.openai.com/v1".to_owned(),
            (None, _) => "http://127.0.0.1:8000/v1".to_owned(),
        };
        Ok(Answers {
            model_url: asker.ask(
                "model-url",
                self.model_url,
                "At which URL?",
                &usual_url,
                url,
            )?,
            model: asker.ask(
                "model",
                self.model,
                "The model's name?",
                if stand_ins.is_some() {
                    "stand-in"
                } else {
                    "your-model"
                },
                text,
            )?,
            public_url: asker.ask(
                "public-url",
                self.public_url,
                "This daemon's public URL?",
                "https://ratchetd.example.com",
                url,
            )?,
            listen: self.listen,
            admin_listen: self.admin_listen,
            agents,
            repos,
            check,
            channel,
            api,
            stand_ins,
        })
    }
}

fn repository(text: &str) -> Result<RepoPattern, String> {
    let name = text
        .trim()
        .trim_start_matches("https://github.com/")
        .trim_start_matches("git@github.com:")
        .trim_end_matches('/')
        .trim_end_matches(".git");
    RepoPattern::try_from(name.to_owned()).map_err(str::to_owned)
}

fn one_of(text: &str, choices: &[&'static str]) -> Result<&'static str, String> {
    let choice = choices
        .iter()
        .find(|choice| choice.eq_ignore_ascii_case(text.trim()));
    choice
        .copied()
        .ok_or_else(|| format!("{:?} is not one of {}", text.trim(), choices.join(", ")))
}

struct Asker {
    may_ask: bool,
}

impl Asker {
    fn ask<T>(
        &self,
        flag: &str,
        given: Option<String>,
        question: &str,
        usual: &str,
        read: impl Fn(&str) -> Result<T, String>,
    ) -> anyhow::Result<T> {
        if given.is_some() || !self.may_ask {
            return read(given.as_deref().unwrap_or(usual).trim())
                .map_err(anyhow::Error::msg)
                .with_context(|| format!("--{flag}"));
        }
        loop {
            write!(std::io::stderr(), "{question} [{usual}] ")?;
            let mut line = String::new();
            ensure!(
                std::io::stdin().read_line(&mut line)? > 0,
                "the input ended, so nothing was written"
            );
            match read(
                Some(line.trim())
                    .filter(|line| !line.is_empty())
                    .unwrap_or(usual),
            ) {
                Ok(answer) => return Ok(answer),
                Err(why) => writeln!(std::io::stderr(), "{why}")?,
            }
        }
    }
}
