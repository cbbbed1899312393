//! `stand-ins`: the demo's Slack, GitHub and model, for a daemon that a person has set up to practise with.

use std::net::SocketAddr;

use anyhow::Context;
use secrecy::ExposeSecret;

use super::stand_ins::StandIns;
use super::{senders, stage};
use crate::app::init::stand_in_git;
use crate::app::terminal::Terminal;
use crate::config::Config;
use crate::runtime::ops::trace;

#[derive(clap::Args)]
pub struct Options {
    /// Only send the daemon a signed message from #docs-plz, which the stand-in model has a script for
    #[arg(long)]
    ask: bool,
}

pub async fn run(config: &Config, Options { ask }: Options) -> anyhow::Result<()> {
    let (settings, terminal) = (&config.settings, Terminal::default());
    let local = settings.slack.as_ref().and_then(|slack| {
        let address: SocketAddr = slack.api_url.url().authority().parse().ok()?;
        address
            .ip()
            .is_loopback()
            .then_some((slack.signing_secret.as_ref()?, address))
    });
    let (secret, address) = local.context(
        "this configuration is not for them; run `ratchetd init --stand-ins` in an empty folder",
    )?;
    if ask {
        let (daemon, now) = (
            format!("http://{}", settings.listen),
            chrono::Utc::now().format("%s%.6f").to_string(),
        );
        let sent = senders::slack_message(
            &daemon,
            secret.read()?.expose_secret(),
            &now,
            stage::DOCS_REQUEST,
        )
        .await;
        sent.context("the daemon did not take the message; see that `ratchetd serve` is running")?;
        terminal.say(format!("Sent in #docs-plz: {}", stage::DOCS_REQUEST));
        return Ok(());
    }
    let (stand_ins, repositories) = (
        StandIns::start(address).await?,
        stand_in_git(&settings.data_dir),
    );
    if !repositories.exists() {
        stage::repositories(&repositories).await?;
    }
    terminal.say(format!(
        "Stand-ins for Slack, GitHub and a model are at {address}. What is posted to them shows here."
    ));
    loop {
        for (place, text) in stand_ins.take_posts().await? {
            terminal.say(trace::block(&format!("posted in {place}:"), &text).join("\n"));
        }
    }
}
