//! `demo`: the real daemon and the shipped agents, with stand-ins for Slack, GitHub and a model.

mod climbing;
mod model;
pub mod practice;
mod senders;
mod stage;
mod stand_ins;

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures_util::{StreamExt, TryStreamExt};
use ratchetd_core::run::{OpenQuestion, Status, Subject};
use ratchetd_core::text::count;
use stand_ins::StandIns;

use super::daemon::Daemon;
use super::terminal::Terminal;
use crate::runtime::ops::{Watched, trace};
use crate::sandbox::Runner;
use crate::store::Store;

const POLL: Duration = Duration::from_millis(50);

#[derive(clap::Args)]
pub struct Options {
    /// Show how an agent is improved: finding, trial, review, promotion and rollback
    #[arg(long, conflicts_with = "model_url")]
    improve: bool,
    /// Use the real model at this base URL. Its key, if it needs one, is read from MODEL_API_KEY
    #[arg(long, value_name = "URL", requires = "model")]
    model_url: Option<String>,
    /// The real model's name
    #[arg(
        long,
        value_name = "NAME",
        requires = "model_url",
        alias = "model-name"
    )]
    model: Option<String>,
    /// The API that the real model speaks
    #[arg(long, default_value = "openai-chat", requires = "model_url", value_parser = ["openai-chat", "openai-responses", "anthropic"])]
    api: String,
}

pub async fn run(options: Options) -> anyhow::Result<()> {
    let folder = tempfile::Builder::new()
        .prefix("ratchetd-demo-")
        .tempdir()?;
    if options.improve {
        return climbing::run(folder.path()).await;
    }
    let stand_ins = StandIns::start(([127, 0, 0, 1], 0).into()).await?;
    let mut config = stage::prepare(folder.path(), &stand_ins.url, &options).await?;
    let terminal = Terminal::new(config.redactor());
    terminal.say(
        "This is the real daemon, with its private NATS server and three of the agents that it ships with.",
    );
    terminal.say(match &options.model {
        Some(name) => format!("Slack and GitHub are local stand-ins. The model, {name}, is real."),
        None => "Slack, GitHub and the model are local stand-ins, and the model follows a script."
            .to_owned(),
    });

    if let Err(error) = Runner::new(&config, Arc::default()).gaps().await {
        ensure!(
            options.model.is_none(),
            "a real model's commands need a sandbox, and {error:#}"
        );
        terminal.say(
            "This machine cannot confine commands, so the script's own run with the sandbox off.",
        );
        config.settings.sandbox.is_off = true;
    }

    let daemon = Daemon::start(config.into(), crate::config::DaemonRole::All).await?;
    let patience = Duration::from_secs(if options.model.is_some() { 3600 } else { 20 });
    let tour = Tour {
        daemon: format!("http://{}", daemon.address()),
        store: daemon.store(),
        remotes: folder.path().join("git"),
        stand_ins,
        terminal,
    };
    let shown = async {
        tokio::time::timeout(patience, tour.show())
            .await
            .context("the demo took too long")?
    };
    let result = unless_interrupted(shown).await;
    daemon.stop(async {}).await;
    result
}

/// So that Ctrl-C too stops the daemon and removes the folder.
async fn unless_interrupted(show: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tokio::select! {
        shown = show => shown,
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
    }
}

struct Tour<'a> {
    daemon: String,
    store: &'a Store,
    remotes: PathBuf,
    stand_ins: Arc<StandIns>,
    terminal: Terminal,
}

impl Tour<'_> {
    async fn show(&self) -> anyhow::Result<()> {
        let Self {
            daemon, terminal, ..
        } = self;
        terminal.say(format!(
            "\n== 1. A signed message in #docs-plz: {:?}",
            stage::DOCS_REQUEST
        ));
        for delivery in ["delivered", "delivered again, as Slack does"] {
            terminal.say(format!(
                "{delivery}: {}",
                senders::slack_message(
                    daemon,
                    stand_ins::SLACK_SECRET,
                    "1700000000.000100",
                    stage::DOCS_REQUEST
                )
                .await?
            ));
        }
        self.follow("docs", stage::DOCS_REQUEST, stand_ins::DOCS_CHANNEL)
            .await?;

        terminal.say(format!(
            "\n== 2. A signed comment on a pull request: {:?}",
            stage::PULL_REQUEST_COMMENT
        ));
        terminal.say(format!(
            "delivered: {}",
            senders::github_comment(daemon, stage::PULL_REQUEST_COMMENT).await?
        ));
        self.follow("pr-helper", "", stand_ins::PULL_REQUEST)
            .await?;

        terminal
            .say("\n== 3. A cron tick, for the morning briefing: from an .ics file and the GitHub stand-in");
        self.follow("briefing", "", stand_ins::TEAM_CHANNEL).await?;

        let goal = format!("/goal {}", stage::GOAL);
        terminal.say(format!(
            "\n== 4. A goal in #docs-plz, whose criteria are agreed first: \"@ratchetd {goal}\""
        ));
        senders::slack_message(
            daemon,
            stand_ins::SLACK_SECRET,
            "1700000000.000200",
            &format!("<@U0BOT> {goal}"),
        )
        .await?;
        self.follow("docs", &goal, stand_ins::DOCS_CHANNEL).await?;

        let runs = self.store.inbox().newest_first().await?.count().await;
        terminal.say(format!(
            "\nTwo Slack deliveries, a comment, a tick and a goal made {}.",
            count(runs, "run")
        ));
        terminal.say("To run it for your team, start with `ratchetd init`.");
        Ok(())
    }

    /// Shows `agent`'s run for `text` as it goes, and then what the stand-in received at `place`.
    async fn follow(&self, agent: &str, text: &str, place: &str) -> anyhow::Result<()> {
        let id = loop {
            let requests: Vec<_> = self
                .store
                .inbox()
                .newest_first()
                .await?
                .try_collect()
                .await?;
            match requests
                .iter()
                .find(|request| request.value.agent() == agent && request.value.text.contains(text))
            {
                Some(request) => break request.value.run_id(),
                None => tokio::time::sleep(POLL).await,
            }
        };
        let mut watched = Watched::find(self.store, &id.to_string()).await?;
        tokio::select! {
            followed = watched.follow(self.store, &self.terminal.redactor, |line| self.terminal.say(line)) => followed?,
            Err(error) = self.approve_all() => return Err(error),
        }
        if let (Some(pull), Some(push)) = (
            &watched.run.publishing.proposed,
            &watched.run.publishing.pushed,
        ) {
            let remote = self.remotes.join(format!("{}.git", pull.repo));
            let commit = stage::git(
                &remote,
                &["show", "--format=%s", "--unified=0", &push.branch],
            )
            .await?;
            self.terminal.say(
                trace::block(
                    &format!("the commit on {} of {}:", push.branch, pull.repo),
                    &commit,
                )
                .join("\n"),
            );
            if pull.is_ours() {
                let opened = self.stand_ins.post_in(stand_ins::NEW_PULL_REQUEST).await?;
                self.terminal
                    .say(trace::block("the pull request:", &opened).join("\n"));
            }
        }
        if !watched.messages.is_empty() {
            let reply = self.stand_ins.post_in(place).await?;
            self.terminal
                .say(trace::block(&format!("reply in {place}:"), &reply).join("\n"));
        }
        ensure!(
            watched.run.status() != Status::Dead,
            "the {agent} run could not finish; its cause and cure are above"
        );
        Ok(())
    }

    /// As people would: the requester accepts the criteria, and the approver lets the work go out.
    async fn approve_all(&self) -> anyhow::Result<Infallible> {
        loop {
            for OpenQuestion { question, .. } in self.store.questions().list_open().await? {
                let user = if question.subject == Subject::Goal {
                    stand_ins::REQUESTER
                } else {
                    stand_ins::APPROVER
                };
                senders::press_approve(&self.daemon, user, &question.id).await?;
            }
            tokio::time::sleep(POLL).await;
        }
    }
}
