//! The `status` and `dashboard` commands.

use std::io::Write;

use anyhow::Context;
use ratchetd_core::run::Incident;
use ratchetd_core::text::join;

use super::agents;
use super::format::Format;
use super::session::Session;
use crate::admin::Token;
use crate::app::terminal::Terminal;
use crate::config::DaemonRole;
use crate::runtime::ops::SystemStatus;
use crate::store::Presence;

pub async fn status(session: &Session, format: Format) -> anyhow::Result<()> {
    let Session {
        config,
        store,
        terminal,
    } = session;
    let open_questions = store.questions().list_open().await?.len();
    let status = SystemStatus::of(config, store, open_questions).await?;
    if format.json {
        return Ok(terminal.print_json(&status)?);
    }

    let headline = if status.is_working {
        "It is working."
    } else {
        "It needs attention."
    };
    terminal.print_status(status.is_working, headline, "\n");
    if status.daemons.is_empty() {
        terminal.print("daemon        not running; start it with `ratchetd serve`");
    }
    for daemon in &status.daemons {
        print_daemon(terminal, daemon);
    }
    for Incident { since, text, .. } in &status.incidents {
        let since = since.format("%F %T UTC");
        terminal.print(format!("ALERT         since {since}: {text}"));
    }
    let kind = if config.settings.nats.url.is_some() {
        "shared"
    } else {
        "private"
    };
    let version = &status.nats_version;
    let replies = status.outbox.waiting + status.outbox.unacknowledged;
    let approvals = count_with_hint(status.approvals, "approvals");
    let dead_letters = count_with_hint(status.dead_letters, "dlq");
    let telemetry = if status.telemetry.is_empty() {
        "off".to_owned()
    } else {
        join(&status.telemetry, "; ")
    };
    terminal.print(format!("store         {kind} nats-server {version}"));
    terminal.print(format!("replies       {replies} to deliver"));
    terminal.print(format!("approvals     {approvals}"));
    terminal.print(format!("dead letters  {dead_letters}"));
    terminal.print(format!("telemetry     {telemetry}\n"));
    agents::print_table(terminal, &status.agents);
    Ok(())
}

fn print_daemon(terminal: &Terminal, daemon: &Presence) {
    let state = if daemon.problems.is_empty() {
        "ready"
    } else {
        "NOT READY"
    };
    let role = match daemon.role {
        DaemonRole::All => "",
        DaemonRole::Intake => ", intake only",
        DaemonRole::Worker => ", worker only",
    };
    terminal.print(format!(
        "daemon        {state}: version {}, process {}, on {}{role}",
        daemon.version, daemon.pid, daemon.listen
    ));
    for problem in &daemon.problems {
        terminal.print(format!("              {problem}"));
    }
}

fn count_with_hint(count: usize, command: &str) -> String {
    match count {
        0 => "0".to_owned(),
        _ => format!("{count}; see `ratchetd {command} list`"),
    }
}

pub async fn dashboard(session: &Session, token_name: Option<String>) -> anyhow::Result<()> {
    let settings = &session.config.settings;
    anyhow::ensure!(
        settings.admin_listen.is_some(),
        "no dashboard is served; set admin_listen = \"127.0.0.1:8081\", and restart the daemon"
    );
    let daemons = session.store.daemons().list().await?;
    let own_daemon = daemons
        .into_iter()
        .find(|daemon| daemon.id == settings.daemon_id());
    let address = own_daemon
        .and_then(|daemon| daemon.admin_listen)
        .context("no daemon with this data_dir serves it; start or restart `ratchetd serve`")?;
    let address = address
        .replace("0.0.0.0:", "127.0.0.1:")
        .replace("[::]:", "[::1]:");
    let token = match token_name {
        Some(name) => Token::named(settings, &name)?,
        None => Token::main(settings)?,
    };
    let link = token.link(&address);
    // `Terminal` would redact the token.
    writeln!(std::io::stdout(), "{link}")?;
    Ok(())
}
