//! The `dlq` commands, which show, retry and drop dead letters.

use ratchetd_core::run::{DeadItem, DeadLetter};

use super::format::Format;
use super::runs;
use super::session::{Session, SessionCommand};
use crate::app::terminal::Terminal;
use crate::runtime::ops::{self, DeadLetterSummary, WatchedRun, trace};
use crate::store::Store;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List dead letters, oldest first
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Show a dead letter's cause, how to fix it, and its text
    Show {
        id: String,
        #[command(flatten)]
        format: Format,
    },
    /// Resume a dead run from its last good step, or send an undelivered reply again
    Retry(Selection),
    /// Remove a dead letter without retrying it
    Drop(Selection),
}

#[derive(clap::Args)]
#[group(required = true, multiple = true)]
pub struct Selection {
    /// One dead letter, by its ID or its run's
    #[arg(conflicts_with_all = ["agent", "cause"])]
    id: Option<String>,
    /// Every dead letter of this agent
    #[arg(long)]
    agent: Option<String>,
    /// Every dead letter whose cause contains this text, ignoring case
    #[arg(long)]
    cause: Option<String>,
}

impl SessionCommand for Command {
    async fn execute(self, session: &Session) -> anyhow::Result<()> {
        match self {
            Self::List { format } => list(session, format).await?,
            Self::Show { id, format } => show(session, &id, format).await?,
            Self::Retry(selection) => {
                for letter in selection.dead_letters(&session.store).await? {
                    retry(session, &letter).await?;
                }
            }
            Self::Drop(selection) => {
                for letter in selection.dead_letters(&session.store).await? {
                    let done = session.operator().drop_dead_letter(&letter).await?;
                    session.terminal.print(done.message);
                }
            }
        }
        Ok(())
    }
}

impl Selection {
    async fn dead_letters(&self, store: &Store) -> anyhow::Result<Vec<DeadLetter>> {
        if let Some(id) = &self.id {
            return Ok(vec![ops::find_dead_letter(store, id).await?]);
        }
        let mut letters = store.dead_letters().list().await?;
        if let Some(agent) = &self.agent {
            letters.retain(|letter| letter.thread.agent() == agent);
        }
        if let Some(cause) = &self.cause {
            let cause = cause.to_lowercase();
            letters.retain(|letter| letter.diagnosis.cause.to_lowercase().contains(&cause));
        }
        anyhow::ensure!(
            !letters.is_empty(),
            "no dead letter matches; `ratchetd dlq list` shows their agents and causes"
        );
        Ok(letters)
    }
}

async fn list(session: &Session, format: Format) -> anyhow::Result<()> {
    let terminal = &session.terminal;
    let letters = session.store.dead_letters().list().await?;
    let summaries: Vec<_> = letters.iter().map(DeadLetterSummary::of).collect();
    let if_empty = "There are no dead letters.";
    let heading = ["ID", "KIND", "AGENT", "AT (UTC)", "CAUSE"];
    format.print_list(terminal, &summaries, if_empty, heading, |summary| {
        row(summary, terminal)
    })
}

async fn show(session: &Session, id: &str, format: Format) -> anyhow::Result<()> {
    let terminal = &session.terminal;
    let letter = ops::find_dead_letter(&session.store, id).await?;
    let summary = DeadLetterSummary::of(&letter);
    if format.json {
        return Ok(terminal.print_json(&summary)?);
    }
    terminal.print(format!(
        "letter  {}\nthread  {}\ncause   {}\ncure    {}\n",
        summary.id, letter.thread, summary.cause, summary.cure
    ));
    let heading = format!("{}:", summary.kind);
    terminal.print(trace::block(&heading, summary.text).join("\n"));
    terminal.print(format!(
        "\nIts steps: ratchetd runs show {}\nOnce fixed: ratchetd dlq retry {}",
        letter.run, summary.id
    ));
    Ok(())
}

async fn retry(session: &Session, letter: &DeadLetter) -> anyhow::Result<()> {
    let done = session.operator().retry(letter).await?;
    match letter.item {
        DeadItem::Message(_) => session.terminal.print(done.message),
        DeadItem::Run { generation, .. } => {
            let watched = WatchedRun::find(&session.store, letter.run.as_str()).await?;
            runs::report_signal(session, watched, |run| run.generation > generation).await?;
        }
    }
    Ok(())
}

fn row(summary: &DeadLetterSummary<'_>, terminal: &Terminal) -> [String; 5] {
    [
        summary.id.to_owned(),
        summary.kind.to_owned(),
        summary.agent.to_owned(),
        summary.at.format("%F %T").to_string(),
        terminal.excerpt(summary.cause, 90),
    ]
}
