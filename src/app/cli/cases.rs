//! `cases add|list|remove`

use anyhow::{Context, ensure};
use ratchetd_core::trial::{Case, is_seen};
use serde::Serialize;

use super::{Format, Session};
use crate::improve::cases;
use crate::runtime::ops::{self, Watched};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Keep runs as cases, with their commits and what their tools read from outside
    Add {
        /// Their IDs, or the starts of them
        #[arg(required = true)]
        runs: Vec<String>,
    },
    /// List an agent's cases, those in its folder too
    List {
        agent: String,
        #[command(flatten)]
        format: Format,
    },
    /// Remove a case that was made from a run
    Remove { agent: String, id: String },
}

#[derive(Serialize)]
struct Listed<'a> {
    #[serde(flatten)]
    case: &'a Case,
    split: &'static str,
}

fn split(case: &Case) -> &'static str {
    if is_seen(&case.thread) {
        "seen"
    } else {
        "unseen"
    }
}

impl Command {
    pub async fn execute(self, session: &Session) -> anyhow::Result<()> {
        let Session {
            config,
            store,
            terminal,
        } = session;
        match self {
            Self::Add { runs } => {
                for id in runs {
                    let run = Watched::find(store, &id).await?.run;
                    let work = cases::add(store, &run);
                    let (case, is_new) = session
                        .operator()
                        .audited_with("add case", run.id.as_str(), work, |(_, is_new)| *is_new)
                        .await?;
                    terminal.say(format!(
                        "{} {} a case, and is {}.",
                        case.id,
                        if is_new { "is now" } else { "was already" },
                        split(&case)
                    ));
                }
            }
            Self::List { agent, format } => {
                let all = cases::all(store, config.agent(&agent)?).await?;
                let all = Vec::from_iter(all.iter().map(|case| Listed {
                    case,
                    split: split(case),
                }));
                let none = "There are no cases. `ratchetd cases add <run>` makes one.";
                format.list(
                    terminal,
                    &all,
                    none,
                    ["ID", "SPLIT", "REQUEST"],
                    |Listed { case, split }| {
                        [
                            case.id.clone(),
                            (*split).to_owned(),
                            terminal.excerpt(&case.request, 70),
                        ]
                    },
                )?;
            }
            Self::Remove { agent, id } => {
                let case = ops::by_start(
                    cases::all(store, config.agent(&agent)?).await?,
                    &id,
                    |case| case.id.clone(),
                )?;
                let case = case.with_context(|| {
                    format!("there is no case {id:?}; `ratchetd cases list {agent}` shows the IDs")
                })?;
                ensure!(
                    case.run.is_some(),
                    "{} is a file in the agent's cases folder; delete it there",
                    case.id
                );
                let work = async { Ok(store.cases().remove(&case).await?) };
                session
                    .operator()
                    .audited("remove case", &case.id, work)
                    .await?;
                terminal.say(format!("{} is removed.", case.id));
            }
        }
        Ok(())
    }
}
