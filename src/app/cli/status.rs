//! `status` and `dashboard`

use std::io::Write;

use anyhow::Context;
use ratchetd_core::run::Incident;
use ratchetd_core::text::join;

use super::{Format, Session, agents};
use crate::admin::Token;
use crate::config::DaemonRole;
use crate::runtime::ops::Overall;
use crate::store::Presence;

pub async fn status(
    Session {
        config,
        store,
        terminal,
    }: &Session,
    format: Format,
) -> anyhow::Result<()> {
    let status = Overall::of(config, store, store.questions().list_open().await?.len()).await?;
    if format.json {
        return Ok(terminal.json(&status)?);
    }

    terminal.verdict(
        status.is_working,
        if status.is_working {
            "It is working."
        } else {
            "It needs attention."
        },
        "\n",
    );
    if status.daemons.is_empty() {
        terminal.say("daemon        not running; start it with `ratchetd serve`");
    }
    for Presence {
        version,
        pid,
        listen,
        role,
        problems,
        ..
    } in &status.daemons
    {
        let state = if problems.is_empty() {
            "ready"
        } else {
            "NOT READY"
        };
        let role = match role {
            DaemonRole::All => "",
            DaemonRole::Intake => ", intake only",
            DaemonRole::Worker => ", worker only",
        };
        terminal.say(format!(
            "daemon        {state}: version {version}, process {pid}, on {listen}{role}"
        ));
        problems
            .iter()
            .for_each(|problem| terminal.say(format!("              {problem}")));
    }
    for Incident { since, text, .. } in &status.incidents {
        terminal.say(format!(
            "ALERT         since {}: {text}",
            since.format("%F %T UTC")
        ));
    }
    let kind = if config.settings.nats.url.is_some() {
        "shared"
    } else {
        "private"
    };
    terminal.say(format!(
        "store         {kind} nats-server {}",
        status.nats_version
    ));
    terminal.say(format!(
        "replies       {} to deliver",
        status.outbox.waiting + status.outbox.unacknowledged
    ));
    let hint = |number, command| match number {
        0 => "0".to_owned(),
        _ => format!("{number}; see `ratchetd {command} list`"),
    };
    terminal.say(format!(
        "approvals     {}",
        hint(status.approvals, "approvals")
    ));
    terminal.say(format!(
        "dead letters  {}",
        hint(status.dead_letters, "dlq")
    ));
    let telemetry = if status.telemetry.is_empty() {
        "off".to_owned()
    } else {
        join(&status.telemetry, "; ")
    };
    terminal.say(format!("telemetry     {telemetry}\n"));
    agents::table(terminal, &status.agents);
    Ok(())
}

pub async fn dashboard(Session { config, store, .. }: &Session) -> anyhow::Result<()> {
    let settings = &config.settings;
    settings.admin_listen.context(
        "no dashboard is served; set admin_listen = \"127.0.0.1:8081\", and restart the daemon",
    )?;
    let own = store
        .daemons()
        .list()
        .await?
        .into_iter()
        .find(|daemon| daemon.id == settings.daemon_id());
    let address = own.and_then(|daemon| daemon.admin_listen);
    let address = address
        .context("no daemon with this data_dir serves it; start or restart `ratchetd serve`")?;
    let address = address
        .replace("0.0.0.0:", "127.0.0.1:")
        .replace("[::]:", "[::1]:");
    // Not through the terminal, which would hide the token.
    Ok(writeln!(
        std::io::stdout(),
        "{}",
        Token::of(settings)?.link(&address)
    )?)
}
