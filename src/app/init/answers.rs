//! Gathers what `init` needs to know. Each answer comes from a flag, or else from a question on the terminal, or else
//! is the default.

use std::io::{IsTerminal, Write};
use std::net::SocketAddr;

use anyhow::{Context, ensure};
use ratchetd_core::event::RepoPattern;
use ratchetd_core::harness::BaseUrl;

const AGENTS: [&str; 4] = ["docs", "pr-helper", "briefing", "loop-audit"];
const APIS: [&str; 3] = ["anthropic", "openai-responses", "openai-chat"];

#[derive(clap::Args)]
pub struct Options {
    /// The agents to set up, separated by commas: docs, pr-helper, briefing, loop-audit [default: docs]
    #[arg(long, alias = "agent")]
    agents: Option<String>,
    /// The repositories that they work in on GitHub, separated by commas: owner/name, or owner/*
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
    /// Ask nothing, and take the default for whatever no flag gives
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
        self.into_answers(true)
    }

    /// Gathers the answers for a set-up that has its model and its addresses already.
    pub(super) fn answers_for_existing(self) -> anyhow::Result<Answers> {
        let model_flags = [&self.api, &self.model, &self.model_url];
        ensure!(
            model_flags.iter().all(|flag| flag.is_none()),
            "nothing was written; a set-up that exists keeps its model, so leave those flags out"
        );
        self.into_answers(false)
    }

    fn into_answers(self, is_new: bool) -> anyhow::Result<Answers> {
        let stand_ins = self.stand_ins;
        let prompter = Prompter {
            is_interactive: !self.yes && stand_ins.is_none() && std::io::stdin().is_terminal(),
        };
        let question = format!("Which agents? ({})", AGENTS.join(", "));
        let agents = prompter.ask("agents", self.agents, &question, "docs", parse_agents)?;
        let question = "Which GitHub repositories? (owner/name, or owner/*)";
        let repos = prompter.ask("repo", self.repo, question, "acme/docs", parse_repositories)?;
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
        let question = format!("Which model API? ({})", APIS.join(", "));
        let api = prompter.ask("api", self.api, &question, "openai-chat", parse_api)?;
        let question = "At which URL?";
        let default = default_model_url(api, stand_ins);
        let model_url = prompter.ask("model-url", self.model_url, question, &default, parse_url)?;
        let question = "The model's name?";
        let default = match stand_ins {
            Some(_) => "stand-in",
            None => "your-model",
        };
        let model = prompter.ask("model", self.model, question, default, parse_non_empty)?;
        let question = "This daemon's public URL?";
        let default = "https://ratchetd.example.com";
        let public_url =
            prompter.ask("public-url", self.public_url, question, default, parse_url)?;
        Ok(Answers {
            agents,
            repos,
            check,
            channel,
            api,
            model,
            model_url,
            public_url,
            listen: self.listen,
            admin_listen: self.admin_listen,
            stand_ins,
        })
    }
}

fn default_model_url(api: &str, stand_ins: Option<SocketAddr>) -> String {
    if let Some(address) = stand_ins {
        return format!("http://{address}/model");
    }
    let url = match api {
        "anthropic" => "https://api.anthropic.com/v1",
        "openai-responses" => "https://api.openai.com/v1",
        _ => "http://127.0.0.1:8000/v1",
    };
    url.to_owned()
}

/// Reads an answer, or says what is wrong with it.
type Parser<T> = fn(&str) -> Result<T, String>;

struct Prompter {
    is_interactive: bool,
}

impl Prompter {
    /// Returns a prompter that takes the default without asking, unless `is_relevant`.
    fn only_if(&self, is_relevant: bool) -> Self {
        Self {
            is_interactive: self.is_interactive && is_relevant,
        }
    }

    /// Parses the value that `--flag` gave. Without one, it asks `question` until the answer is valid.
    fn ask<T>(
        &self,
        flag: &str,
        given: Option<String>,
        question: &str,
        default: &str,
        parse: Parser<T>,
    ) -> anyhow::Result<T> {
        if let Some(given) = given {
            return parse_flag(flag, &given, parse);
        }
        if !self.is_interactive {
            return parse_flag(flag, default, parse);
        }
        loop {
            write!(std::io::stderr(), "{question} [{default}] ")?;
            let mut line = String::new();
            let bytes_read = std::io::stdin().read_line(&mut line)?;
            ensure!(bytes_read > 0, "the input ended, so nothing was written");
            let answer = match line.trim() {
                "" => default,
                typed => typed,
            };
            match parse(answer) {
                Ok(answer) => return Ok(answer),
                Err(problem) => writeln!(std::io::stderr(), "{problem}")?,
            }
        }
    }
}

fn parse_flag<T>(flag: &str, value: &str, parse: Parser<T>) -> anyhow::Result<T> {
    parse(value.trim())
        .map_err(anyhow::Error::msg)
        .with_context(|| format!("--{flag}"))
}

fn parse_agents(list: &str) -> Result<Vec<&'static str>, String> {
    list.split(',').map(|name| one_of(name, &AGENTS)).collect()
}

fn parse_api(name: &str) -> Result<&'static str, String> {
    one_of(name, &APIS)
}

fn one_of(text: &str, choices: &[&'static str]) -> Result<&'static str, String> {
    let text = text.trim();
    for choice in choices {
        if choice.eq_ignore_ascii_case(text) {
            return Ok(choice);
        }
    }
    Err(format!("{text:?} is not one of {}", choices.join(", ")))
}

fn parse_repositories(list: &str) -> Result<Vec<RepoPattern>, String> {
    list.split(',').map(parse_repository).collect()
}

fn parse_repository(text: &str) -> Result<RepoPattern, String> {
    let name = text
        .trim()
        .trim_start_matches("https://github.com/")
        .trim_start_matches("git@github.com:")
        .trim_end_matches('/')
        .trim_end_matches(".git");
    RepoPattern::try_from(name.to_owned()).map_err(str::to_owned)
}

fn parse_channel(name: &str) -> Result<String, String> {
    if name.trim_start_matches('#').is_empty() || name.contains(char::is_whitespace) {
        return Err("write a channel's name, such as #docs, or its ID".to_owned());
    }
    Ok(name.to_owned())
}

fn parse_url(text: &str) -> Result<BaseUrl, String> {
    BaseUrl::try_from(text.to_owned()).map_err(str::to_owned)
}

fn parse_non_empty(text: &str) -> Result<String, String> {
    if text.is_empty() {
        return Err("it is empty".to_owned());
    }
    Ok(text.to_owned())
}
