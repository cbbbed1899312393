//! The `demo` command: the real daemon and the shipped agents, with stand-ins for Slack, GitHub and a model.

mod fixtures;
mod improvement;
mod model;
mod own_pull;
pub mod practice;
mod proven_finding;
mod setup;
mod stand_ins;
mod tour;
mod webhooks;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use setup::ModelEndpoint;
use stand_ins::StandIns;
use tour::Tour;

use super::daemon::Daemon;
use super::terminal::Terminal;
use crate::config::{Config, DaemonRole};
use crate::sandbox::Runner;

/// The scripted demo takes seconds, but must not fail on a busy machine.
const SCRIPTED_TIMEOUT: Duration = Duration::from_secs(180);
const REAL_MODEL_TIMEOUT: Duration = Duration::from_secs(3600);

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
        let daemon = improvement::start_daemon(folder.path()).await?;
        let result = unless_interrupted(improvement::show(&daemon)).await;
        daemon.stop(async {}).await;
        return result;
    }
    let real_model = match (options.model, options.model_url) {
        (Some(name), Some(url)) => Some(ModelEndpoint {
            name,
            url,
            api: options.api,
        }),
        _ => None,
    };
    run_tour(folder.path(), real_model.as_ref()).await
}

async fn run_tour(folder: &Path, real_model: Option<&ModelEndpoint>) -> anyhow::Result<()> {
    let stand_ins = StandIns::start(([127, 0, 0, 1], 0).into()).await?;
    let mut config = setup::prepare(folder, &stand_ins.url, real_model).await?;
    let terminal = Terminal::new(config.redactor());
    terminal.print("This is the real daemon, with its private NATS server and three of the agents that it ships with.");
    terminal.print(match real_model {
        Some(ModelEndpoint { name, .. }) => {
            format!("Slack and GitHub are local stand-ins. The model, {name}, is real.")
        }
        None => "Slack, GitHub and the model are local stand-ins, and the model follows a script."
            .to_owned(),
    });
    disable_sandbox_if_unavailable(&mut config, real_model.is_some(), &terminal).await?;

    let daemon = Daemon::start(config.into(), DaemonRole::All).await?;
    let tour = Tour {
        daemon_url: format!("http://{}", daemon.address()),
        store: daemon.store(),
        remotes: folder.join("git"),
        stand_ins,
        terminal,
    };
    let time_limit = match real_model {
        Some(_) => REAL_MODEL_TIMEOUT,
        None => SCRIPTED_TIMEOUT,
    };
    let timed_tour = async {
        tokio::time::timeout(time_limit, tour.show())
            .await
            .context("the demo took too long")?
    };
    let result = unless_interrupted(timed_tour).await;
    daemon.stop(async {}).await;
    result
}

/// Turns the sandbox off if this machine has none. That is safe only for the script's commands, so a real model is refused.
async fn disable_sandbox_if_unavailable(
    config: &mut Config,
    has_real_model: bool,
    terminal: &Terminal,
) -> anyhow::Result<()> {
    if let Err(error) = Runner::new(config, Arc::default()).gaps().await {
        ensure!(
            !has_real_model,
            "a real model's commands need a sandbox, and {error:#}"
        );
        terminal.print("This machine cannot confine commands, so the script's commands run with the sandbox off.");
        config.settings.sandbox.is_off = true;
    }
    Ok(())
}

/// Turns Ctrl-C into an error, so that the caller still stops the daemon and removes the folder.
async fn unless_interrupted(work: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tokio::select! {
        result = work => result,
        _ = tokio::signal::ctrl_c() => Err(anyhow!("interrupted")),
    }
}
