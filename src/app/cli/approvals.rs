//! The `approvals` commands, which show and decide the questions that wait for a person.

use ratchetd_core::event::Verdict;
use ratchetd_core::text::excerpt;

use super::format::Format;
use super::session::{Session, SessionCommand};
use crate::app::terminal::Terminal;
use crate::runtime::ops::approvals::{self, Pending};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the questions that wait for a person, oldest first
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Show the full text of a question
    Show {
        /// Its ID, or the start of it
        id: String,
        #[command(flatten)]
        format: Format,
    },
    /// Let a call run, pass a criterion, publish, or accept a goal
    Approve(Decision),
    /// Reject it. The note goes back to the agent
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

impl SessionCommand for Command {
    async fn execute(self, session: &Session) -> anyhow::Result<()> {
        match self {
            Self::List { format } => list(session, format).await,
            Self::Show { id, format } => show(session, &id, format).await,
            Self::Approve(Decision { id, note }) => {
                decide(session, &id, Verdict::Approved, note).await
            }
            Self::Reject(Decision { id, note }) => {
                decide(session, &id, Verdict::Rejected, note).await
            }
            Self::Answer { id, text } => decide(session, &id, Verdict::Said, text).await,
        }
    }
}

async fn list(session: &Session, format: Format) -> anyhow::Result<()> {
    let terminal = &session.terminal;
    let questions = approvals::list(&session.store).await?;
    let if_empty = "Nothing waits for a person.";
    let heading = ["ID", "AGENT", "KIND", "UNTIL (UTC)", "ABOUT"];
    format.print_list(terminal, &questions, if_empty, heading, |pending| {
        row(pending, terminal)
    })
}

async fn show(session: &Session, id: &str, format: Format) -> anyhow::Result<()> {
    let pending = approvals::find(&session.store, id).await?;
    if format.json {
        session.terminal.print_json(&pending)?;
    } else {
        session.terminal.print_answer(&pending.text);
    }
    Ok(())
}

async fn decide(session: &Session, id: &str, verdict: Verdict, note: String) -> anyhow::Result<()> {
    let pending = approvals::find_to_decide(&session.store, id).await?;
    let done = session.operator().decide(&pending, verdict, note).await?;
    session.terminal.print(done.message);
    Ok(())
}

fn row(pending: &Pending, terminal: &Terminal) -> [String; 5] {
    let redacted = terminal.redactor.redact(&pending.text);
    let without_markup = redacted.replace(['*', '`'], "");
    [
        pending.id.to_string(),
        pending.agent.clone(),
        pending.kind.to_owned(),
        pending.expires_at.format("%F %R").to_string(),
        excerpt(&without_markup, 100),
    ]
}
