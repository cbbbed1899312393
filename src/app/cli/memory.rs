//! The `memory` commands, which show and correct what agents remember.

use anyhow::Context;
use chrono::Utc;
use ratchetd_core::run::Memory;

use super::format::Format;
use super::session::{Session, SessionCommand};
use crate::app::terminal::Terminal;
use crate::runtime::ops;

const FORGOTTEN: &str = "(forgotten)";

#[derive(clap::Subcommand)]
pub enum Command {
    /// List what agents remember now
    List {
        #[arg(long)]
        agent: Option<String>,
        /// A kind, such as person, or one scope, such as channel:C012AB3CD
        #[arg(long)]
        scope: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Show one write: what, by whom, when, and from which run
    Show {
        /// Its ID, or the start of it
        id: String,
        #[command(flatten)]
        format: Format,
    },
    /// Forget an entry. Its history stays until retention removes it
    Forget { id: String },
    /// List every write, or those of one entry, oldest first
    History {
        id: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Put an entry back as it was before this write
    Undo { id: String },
}

impl SessionCommand for Command {
    async fn execute(self, session: &Session) -> anyhow::Result<()> {
        let terminal = &session.terminal;
        let writes = session.store.memory().writes(None).await?;
        match self {
            Self::List {
                agent,
                scope,
                format,
            } => {
                let mut entries = Memory::current(&writes, Utc::now());
                if let Some(agent) = agent {
                    entries.retain(|entry| entry.agent == agent);
                }
                if let Some(scope) = scope {
                    let prefix = format!("{scope}:");
                    entries
                        .retain(|entry| entry.scope == scope || entry.scope.starts_with(&prefix));
                }
                list(terminal, &entries, format)
            }
            Self::History { id, format } => {
                let mut history: Vec<_> = writes.iter().collect();
                if let Some(id) = id {
                    let chosen = &writes[position(&writes, &id)?];
                    history.retain(|write| chosen.is_of_entry(write));
                }
                list(terminal, &history, format)
            }
            Self::Show { id, format } => show(terminal, &writes[position(&writes, &id)?], format),
            Self::Forget { id } => forget(session, &writes[position(&writes, &id)?]).await,
            Self::Undo { id } => {
                let index = position(&writes, &id)?;
                undo(session, &writes[index], &writes[..index]).await
            }
        }
    }
}

/// Returns the index of the write whose ID starts with `id`.
fn position(writes: &[Memory], id: &str) -> anyhow::Result<usize> {
    let index = ops::find_by_prefix(0..writes.len(), id, |index| writes[*index].id.clone())?;
    index.with_context(|| {
        format!("there is no write {id:?}; `ratchetd memory history` shows the IDs")
    })
}

fn list(terminal: &Terminal, writes: &[&Memory], format: Format) -> anyhow::Result<()> {
    let if_empty = "Nothing is remembered.";
    let heading = ["ID", "AGENT", "SCOPE", "KEY", "BY", "AT (UTC)", "TEXT"];
    format.print_list(terminal, writes, if_empty, heading, |write| {
        [
            write.id.clone(),
            write.agent.clone(),
            write.scope.clone(),
            write.key.clone(),
            write.by.clone(),
            write.at.format("%F %R").to_string(),
            terminal.excerpt(write.text.as_deref().unwrap_or(FORGOTTEN), 60),
        ]
    })
}

fn show(terminal: &Terminal, write: &Memory, format: Format) -> anyhow::Result<()> {
    if format.json {
        return Ok(terminal.print_json(write)?);
    }
    let run = write.run.as_ref().map_or("none", |run| run.as_str());
    let lines = [
        format!("write    {}", write.id),
        format!("agent    {}", write.agent),
        format!("scope    {}", write.scope),
        format!("key      {}", write.key),
        format!("by       {}", write.by),
        format!("at       {}", write.at.format("%F %T UTC")),
        format!("run      {run}"),
        format!("expires  {}", write.expires_at.format("%F")),
        String::new(),
        write.text.as_deref().unwrap_or(FORGOTTEN).to_owned(),
    ];
    terminal.print(lines.join("\n"));
    Ok(())
}

async fn forget(session: &Session, write: &Memory) -> anyhow::Result<()> {
    session
        .operator()
        .rewrite_memory("forget", write, None)
        .await?;
    session
        .terminal
        .print(format!("{:?} is forgotten.", write.key));
    Ok(())
}

async fn undo(session: &Session, write: &Memory, earlier: &[Memory]) -> anyhow::Result<()> {
    let previous = earlier.iter().rfind(|other| other.is_of_entry(write));
    session
        .operator()
        .rewrite_memory("undo", write, previous)
        .await?;
    let message = format!("{:?} is as it was before {}.", write.key, write.id);
    session.terminal.print(message);
    Ok(())
}
