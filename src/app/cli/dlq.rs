//! `dlq list|show|retry|drop`

use ratchetd_core::run::{DeadItem, DeadLetter};

use super::{Format, Session, runs};
use crate::app::terminal::Terminal;
use crate::runtime::ops::{self, LetterSummary, Watched, trace};
use crate::store::Store;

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
    Retry(Chosen),
    /// Clear a letter without retrying it
    Drop(Chosen),
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub struct Chosen {
    /// One letter, by its ID or its run's
    #[arg(conflicts_with_all = ["agent", "cause"])]
    id: Option<String>,
    /// Every letter of this agent
    #[arg(long)]
    agent: Option<String>,
    /// Every letter whose cause holds this text, in any letter case
    #[arg(long)]
    cause: Option<String>,
}

impl Chosen {
    async fn letters(&self, store: &Store) -> anyhow::Result<Vec<DeadLetter>> {
        if let Some(id) = &self.id {
            return Ok(vec![ops::find_dead_letter(store, id).await?]);
        }
        let mut letters = store.dead_letters().list().await?;
        letters.retain(|letter| {
            self.agent
                .as_ref()
                .is_none_or(|agent| letter.thread.agent() == agent)
        });
        letters.retain(|letter| {
            self.cause.as_ref().is_none_or(|cause| {
                letter
                    .diagnosis
                    .cause
                    .to_lowercase()
                    .contains(&cause.to_lowercase())
            })
        });
        anyhow::ensure!(
            !letters.is_empty(),
            "no dead letter matches; `ratchetd dlq list` shows their agents and causes"
        );
        Ok(letters)
    }
}

impl Command {
    pub async fn execute(self, session: &Session) -> anyhow::Result<()> {
        let Session {
            store, terminal, ..
        } = session;
        match self {
            Self::List { format } => {
                let letters = store.dead_letters().list().await?;
                let letters = Vec::from_iter(letters.iter().map(LetterSummary::of));
                let heading = ["ID", "KIND", "AGENT", "AT (UTC)", "CAUSE"];
                format.list(
                    terminal,
                    &letters,
                    "There are no dead letters.",
                    heading,
                    |it| row(it, terminal),
                )?;
            }
            Self::Show { id, format } => {
                let letter = ops::find_dead_letter(store, &id).await?;
                let shown @ LetterSummary {
                    id,
                    kind,
                    cause,
                    cure,
                    text,
                    ..
                } = LetterSummary::of(&letter);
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
            Self::Retry(chosen) => {
                for letter in chosen.letters(store).await? {
                    let done = session.operator().retry(&letter).await?;
                    match letter.item {
                        DeadItem::Message(_) => terminal.say(done.message),
                        DeadItem::Run { generation, .. } => {
                            let watched = Watched::find(store, letter.run.as_str()).await?;
                            runs::report_signal(session, watched, |run| {
                                run.generation > generation
                            })
                            .await?;
                        }
                    }
                }
            }
            Self::Drop(chosen) => {
                for letter in chosen.letters(store).await? {
                    terminal.say(session.operator().drop_letter(&letter).await?.message);
                }
            }
        }
        Ok(())
    }
}

fn row(
    &LetterSummary {
        id,
        kind,
        agent,
        at,
        cause,
        ..
    }: &LetterSummary<'_>,
    terminal: &Terminal,
) -> [String; 5] {
    [
        id.to_owned(),
        kind.to_owned(),
        agent.to_owned(),
        at.format("%F %T").to_string(),
        terminal.excerpt(cause, 90),
    ]
}
