//! `memory list|show|forget|history|undo`

use anyhow::Context;
use chrono::Utc;
use ratchetd_core::run::Memory;

use super::{Format, Session};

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

impl Command {
    pub async fn execute(self, session: &Session) -> anyhow::Result<()> {
        let (writes, terminal) = (
            session.store.memory().writes(None).await?,
            &session.terminal,
        );
        match self {
            Self::List {
                agent,
                scope,
                format,
            } => {
                let mut entries = Memory::current(&writes, Utc::now());
                entries.retain(|entry| agent.as_ref().is_none_or(|agent| entry.agent == *agent));
                entries.retain(|entry| {
                    scope.as_ref().is_none_or(|scope| {
                        entry.scope == *scope || entry.scope.starts_with(&format!("{scope}:"))
                    })
                });
                list(session, &entries, format)?;
            }
            Self::History { id, format } => {
                let one = id
                    .map(|id| find(&writes, &id))
                    .transpose()?
                    .map(|index| &writes[index]);
                list(
                    session,
                    &Vec::from_iter(
                        writes
                            .iter()
                            .filter(|write| one.is_none_or(|one| one.is_of_entry(write))),
                    ),
                    format,
                )?;
            }
            Self::Show {
                id,
                format: Format { json: true },
            } => terminal.json(&writes[find(&writes, &id)?])?,
            Self::Show { id, .. } => {
                let Memory {
                    id,
                    agent,
                    scope,
                    key,
                    text,
                    expires_at,
                    by,
                    at,
                    run,
                } = &writes[find(&writes, &id)?];
                let (run, text) = (
                    run.as_ref().map_or("none", |run| run.as_str()),
                    text.as_deref().unwrap_or("(forgotten)"),
                );
                terminal.say(format!(
                    "write    {id}\nagent    {agent}\nscope    {scope}\nkey      {key}\nby       {by}\nat       {}\nrun      {run}\nexpires  {}\n\n{text}",
                    at.format("%F %T UTC"),
                    expires_at.format("%F")
                ));
            }
            Self::Forget { id } => {
                let write = &writes[find(&writes, &id)?];
                session
                    .operator()
                    .rewrite_memory("forget", write, None)
                    .await?;
                terminal.say(format!("{:?} is forgotten.", write.key));
            }
            Self::Undo { id } => {
                let index = find(&writes, &id)?;
                let (write, before) = (
                    &writes[index],
                    writes[..index]
                        .iter()
                        .rfind(|earlier| earlier.is_of_entry(&writes[index])),
                );
                session
                    .operator()
                    .rewrite_memory("undo", write, before)
                    .await?;
                terminal.say(format!("{:?} is as it was before {}.", write.key, write.id));
            }
        }
        Ok(())
    }
}

fn find(writes: &[Memory], id: &str) -> anyhow::Result<usize> {
    crate::runtime::ops::by_start(0..writes.len(), id, |index| writes[*index].id.clone())?
        .with_context(|| {
            format!("there is no write {id:?}; `ratchetd memory history` shows the IDs")
        })
}

fn list(
    Session { terminal, .. }: &Session,
    writes: &[&Memory],
    format: Format,
) -> anyhow::Result<()> {
    let row = |Memory {
                   id,
                   agent,
                   scope,
                   key,
                   text,
                   by,
                   at,
                   ..
               }: &Memory| {
        let text = terminal.excerpt(text.as_deref().unwrap_or("(forgotten)"), 60);
        [
            id.clone(),
            agent.clone(),
            scope.clone(),
            key.clone(),
            by.clone(),
            at.format("%F %R").to_string(),
            text,
        ]
    };
    let heading = ["ID", "AGENT", "SCOPE", "KEY", "BY", "AT (UTC)", "TEXT"];
    format.list(
        terminal,
        writes,
        "Nothing is remembered.",
        heading,
        |write| row(write),
    )
}
