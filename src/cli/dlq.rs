//! `dlq list|show|retry|drop`

use super::{Format, Session, runs};
use crate::event::SignalKind;
use crate::ops::{self, LetterSummary, trace};
use crate::run::DeadLetter;
use crate::text::excerpt;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List dead letters, oldest first
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Show a letter's cause, its cure and its text
    Show {
        id: String,
        #[command(flatten)]
        format: Format,
    },
    /// Resume a dead run from its last good step, or send an undelivered reply again
    Retry { id: String },
    /// Clear a letter without retrying it
    Drop { id: String },
}

impl Command {
    pub async fn execute(self, session: &Session) -> anyhow::Result<()> {
        let Session { store, terminal, .. } = session;
        match self {
            Self::List { format: Format { json: true } } => {
                store
                    .dead_letters()
                    .await?
                    .iter()
                    .try_for_each(|letter| terminal.json(&LetterSummary::of(letter)))?;
            }
            Self::List { .. } => match store.dead_letters().await?.as_slice() {
                [] => terminal.say("There are no dead letters."),
                letters => {
                    terminal.table(["ID", "KIND", "AGENT", "AT (UTC)", "CAUSE"], letters.iter().map(row))
                }
            },
            Self::Show { id, format } => {
                let letter = ops::find_dead_letter(store, &id).await?;
                let shown @ LetterSummary { id, kind, cause, cure, text, .. } = LetterSummary::of(&letter);
                if format.json {
                    return Ok(terminal.json(&shown)?);
                }
                terminal.say(format!(
                    "letter  {id}\nthread  {}\ncause   {cause}\ncure    {cure}\n",
                    letter.thread
                ));
                terminal.say(trace::block(&format!("{kind}:"), text).join("\n"));
                terminal.say(format!(
                    "\nIts steps: ratchetd runs show {}\nOnce cured: ratchetd dlq retry {id}",
                    letter.run
                ));
            }
            Self::Retry { id } => {
                let letter = ops::find_dead_letter(store, &id).await?;
                match ops::resend(store, &letter).await? {
                    true => terminal.say(format!("The reply of run {} is queued again.", letter.run)),
                    false => runs::signal(session, &letter.run.to_string(), SignalKind::Retry).await?,
                }
            }
            Self::Drop { id } => {
                let letter = ops::find_dead_letter(store, &id).await?;
                store.clear_dead_letter(&letter.id).await?;
                terminal.say(format!("Dropped {}.", letter.id));
            }
        }
        Ok(())
    }
}

fn row(letter: &DeadLetter) -> [String; 5] {
    let LetterSummary { id, kind, agent, at, cause, .. } = LetterSummary::of(letter);
    [id.to_owned(), kind.to_owned(), agent.to_owned(), at.format("%F %T").to_string(), excerpt(cause, 90)]
}
