//! The `stand-ins` command, which serves the demo's Slack, GitHub and model to a daemon that is set up for practice.

use std::net::SocketAddr;

use anyhow::Context;
use secrecy::ExposeSecret;

use super::fixtures::{self, DOCS_DISCUSSION};
use super::stand_ins::StandIns;
use super::webhooks;
use crate::app::init::stand_in_git;
use crate::app::terminal::Terminal;
use crate::config::{Config, Secret, Settings};
use crate::runtime::ops::trace;

#[derive(clap::Args)]
pub struct Options {
    /// Only send the daemon a signed message from #docs-plz, which the stand-in model has a script for
    #[arg(long)]
    ask: bool,
}

pub async fn run(config: &Config, options: Options) -> anyhow::Result<()> {
    let settings = &config.settings;
    let (signing_secret, address) = local_slack(settings).context(
        "this configuration does not use the stand-ins; run `ratchetd init --stand-ins` in an empty folder",
    )?;
    if options.ask {
        send_request(settings, signing_secret).await
    } else {
        serve(settings, address).await
    }
}

/// Returns Slack's signing secret and address, if the settings point Slack at this machine.
fn local_slack(settings: &Settings) -> Option<(&Secret, SocketAddr)> {
    let slack = settings.slack.as_ref()?;
    let address: SocketAddr = slack.api_url.url().authority().parse().ok()?;
    if !address.ip().is_loopback() {
        return None;
    }
    Some((slack.signing_secret.as_ref()?, address))
}

async fn send_request(settings: &Settings, signing_secret: &Secret) -> anyhow::Result<()> {
    let daemon_url = format!("http://{}", settings.listen);
    let ts = chrono::Utc::now().format("%s%.6f").to_string();
    let secret = signing_secret.read()?;
    // Each call starts a new thread, so the message has to say it all.
    let text = DOCS_DISCUSSION.map(|(_, words)| words).join(" ");
    webhooks::slack_message(&daemon_url, secret.expose_secret(), None, &ts, &text)
        .await
        .context("the daemon did not take the message; see that `ratchetd serve` is running")?;
    Terminal::default().print(format!("Sent in #docs-plz: {text}"));
    Ok(())
}

async fn serve(settings: &Settings, address: SocketAddr) -> anyhow::Result<()> {
    let stand_ins = StandIns::start(address).await?;
    let repositories = stand_in_git(&settings.data_dir);
    if !repositories.exists() {
        fixtures::create_repositories(&repositories).await?;
    }
    let terminal = Terminal::default();
    terminal.print(format!("Stand-ins for Slack, GitHub and a model are at {address}. What is posted to them shows here."));
    loop {
        for (place, text) in stand_ins.take_posts().await? {
            terminal.print(trace::block(&format!("posted in {place}:"), &text).join("\n"));
        }
    }
}
