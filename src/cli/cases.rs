//! `cases add|list|remove`

use anyhow::{Context, ensure};
use serde_json::json;

use super::{Format, Session};
use crate::improve::cases;
use crate::ops::{self, Watched};
use crate::text::excerpt;
use crate::trial::{Case, is_seen};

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

fn split(case: &Case) -> &'static str {
    if is_seen(&case.thread) { "seen" } else { "unseen" }
}

impl Command {
    pub async fn execute(self, session: &Session) -> anyhow::Result<()> {
        let Session { config, store, terminal } = session;
        match self {
            Self::Add { runs } => {
                for id in runs {
                    let run = Watched::find(store, &id).await?.run;
                    session.operator().audit("add case", &run.id).await?;
                    let (case, is_new) = cases::add(store, &run).await?;
                    terminal.say(format!(
                        "{} {} a case, and is {}.",
                        case.id,
                        if is_new { "is now" } else { "was already" },
                        split(&case)
                    ));
                }
            }
            Self::List { agent, format } => {
                match cases::all(store, config.agent(&agent)?).await?.as_slice() {
                    all if format.json => all.iter().try_for_each(|case| {
                        let mut shown = json!(case);
                        shown["split"] = json!(split(case));
                        terminal.json(&shown)
                    })?,
                    [] => terminal.say("There are no cases. `ratchetd cases add <run>` makes one."),
                    all => terminal.table(
                        ["ID", "SPLIT", "REQUEST"],
                        all.iter().map(|case| {
                            [
                                case.id.clone(),
                                split(case).to_owned(),
                                excerpt(&terminal.0.redact(&case.request), 70),
                            ]
                        }),
                    ),
                }
            }
            Self::Remove { agent, id } => {
                let case = ops::by_start(cases::all(store, config.agent(&agent)?).await?, &id, |case| {
                    case.id.clone()
                })?;
                let case = case.with_context(|| {
                    format!("there is no case {id:?}; `ratchetd cases list {agent}` shows the IDs")
                })?;
                ensure!(
                    case.run.is_some(),
                    "{} is a file in the agent's cases folder; delete it there",
                    case.id
                );
                session.operator().audit("remove case", &case.id).await?;
                store.remove_case(&case).await?;
                terminal.say(format!("{} is removed.", case.id));
            }
        }
        Ok(())
    }
}
