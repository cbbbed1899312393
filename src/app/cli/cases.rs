//! The `cases` commands, which manage the requests that an agent is tried on.

use anyhow::{Context, ensure};
use ratchetd_core::trial::{Case, is_seen};
use serde::Serialize;

use super::format::Format;
use super::session::{Session, SessionCommand};
use crate::improve::cases;
use crate::runtime::ops::{self, WatchedRun};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Keep runs as cases, with their commits and what their tools read from outside
    Add {
        /// Their IDs, or the starts of them
        #[arg(required = true)]
        runs: Vec<String>,
    },
    /// List an agent's cases, including those in its folder
    List {
        agent: String,
        #[command(flatten)]
        format: Format,
    },
    /// Remove a case that was made from a run
    Remove { agent: String, id: String },
}

#[derive(Serialize)]
struct ListedCase<'a> {
    #[serde(flatten)]
    case: &'a Case,
    split: &'static str,
}

impl SessionCommand for Command {
    async fn execute(self, session: &Session) -> anyhow::Result<()> {
        match self {
            Self::Add { runs } => {
                for run_id in runs {
                    add(session, &run_id).await?;
                }
                Ok(())
            }
            Self::List { agent, format } => list(session, &agent, format).await,
            Self::Remove { agent, id } => remove(session, &agent, &id).await,
        }
    }
}

async fn add(session: &Session, run_id: &str) -> anyhow::Result<()> {
    let run = WatchedRun::find(&session.store, run_id).await?.run;
    let work = cases::add(&session.store, &run);
    let (case, is_new) = session
        .operator()
        .audited_with("add case", run.id.as_str(), work, |(_, is_new)| *is_new)
        .await?;
    let verb = if is_new { "is now" } else { "was already" };
    let split = split_of(&case);
    session
        .terminal
        .print(format!("{} {verb} a case, and is {split}.", case.id));
    Ok(())
}

async fn list(session: &Session, agent: &str, format: Format) -> anyhow::Result<()> {
    let terminal = &session.terminal;
    let all = cases::all(&session.store, session.config.agent(agent)?).await?;
    let listed: Vec<_> = all
        .iter()
        .map(|case| ListedCase {
            case,
            split: split_of(case),
        })
        .collect();
    let if_empty = "There are no cases. `ratchetd cases add <run>` makes one.";
    let heading = ["ID", "SPLIT", "REQUEST"];
    format.print_list(terminal, &listed, if_empty, heading, |listed| {
        let request = terminal.excerpt(&listed.case.request, 70);
        [listed.case.id.clone(), listed.split.to_owned(), request]
    })
}

async fn remove(session: &Session, agent: &str, id: &str) -> anyhow::Result<()> {
    let all = cases::all(&session.store, session.config.agent(agent)?).await?;
    let case = ops::find_by_prefix(all, id, |case| case.id.clone())?.with_context(|| {
        format!("there is no case {id:?}; `ratchetd cases list {agent}` shows the IDs")
    })?;
    ensure!(
        case.run.is_some() || case.hidden.is_some(),
        "{} is a file in the agent's cases folder; delete it there",
        case.id
    );
    let work = async { Ok(session.store.cases().remove(&case).await?) };
    session
        .operator()
        .audited("remove case", &case.id, work)
        .await?;
    session.terminal.print(format!("{} is removed.", case.id));
    Ok(())
}

fn split_of(case: &Case) -> &'static str {
    if is_seen(&case.thread) {
        "seen"
    } else {
        "unseen"
    }
}
