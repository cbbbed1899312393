//! `approvals list|show|approve|reject|answer`

use ratchetd_core::event::Verdict;
use ratchetd_core::text::excerpt;

use super::{Format, Session};
use crate::app::terminal::Terminal;
use crate::runtime::ops::approvals::{self, Pending};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List what waits for a person, oldest first
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Show all that is being decided
    Show {
        /// Its ID, or the start of it
        id: String,
        #[command(flatten)]
        format: Format,
    },
    /// Let a call run, pass a criterion, publish, or accept a goal
    Approve(Decision),
    /// Refuse it. The note goes back to the agent
    Reject(Decision),
    /// Answer an agent's question, or change a goal's criteria
    Answer { id: String, text: String },
}

#[derive(clap::Args)]
pub struct Decision {
    /// Its ID, or the start of it
    id: String,
    #[arg(long, short, default_value = "", hide_default_value = true)]
    note: String,
}

impl Command {
    pub async fn execute(self, session: &Session) -> anyhow::Result<()> {
        let Session {
            store, terminal, ..
        } = session;
        let (id, verdict, note) = match self {
            Self::List { format } => {
                let heading = ["ID", "AGENT", "KIND", "UNTIL (UTC)", "ABOUT"];
                let all = approvals::list(store).await?;
                return format.list(
                    terminal,
                    &all,
                    "Nothing waits for a person.",
                    heading,
                    |it| row(it, terminal),
                );
            }
            Self::Show { id, format } => {
                let pending = approvals::find(store, &id).await?;
                if format.json {
                    terminal.json(&pending)?;
                } else {
                    terminal.answer(&pending.text);
                }
                return Ok(());
            }
            Self::Approve(Decision { id, note }) => (id, Verdict::Approved, note),
            Self::Reject(Decision { id, note }) => (id, Verdict::Rejected, note),
            Self::Answer { id, text } => (id, Verdict::Said, text),
        };
        terminal.say(
            session
                .operator()
                .decide(&approvals::find_to_decide(store, &id).await?, verdict, note)
                .await?
                .message,
        );
        Ok(())
    }
}

fn row(
    Pending {
        id,
        agent,
        kind,
        text,
        expires_at,
        ..
    }: &Pending,
    terminal: &Terminal,
) -> [String; 5] {
    let about = excerpt(&terminal.redactor.redact(text).replace(['*', '`'], ""), 100);
    [
        id.to_string(),
        agent.clone(),
        (*kind).to_owned(),
        expires_at.format("%F %R").to_string(),
        about,
    ]
}
