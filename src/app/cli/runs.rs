//! The `runs` commands, which list, show, cancel, rerun, rate and export runs.

use std::time::Duration;

use ratchetd_core::run::Run;
use ratchetd_core::text::join;
use serde_json::json;

use super::format::Format;

use super::session::{Session, SessionCommand};
use super::{run_calls, run_details};
use crate::app::terminal::Terminal;
use crate::runtime::ops::page;
use crate::runtime::ops::{self, Detail, Filter, Summary, WatchedRun};
use crate::runtime::worker;

/// How long a command waits to see its signal applied. The signal is stored either way.
const SIGNAL_TIMEOUT: Duration = Duration::from_secs(10);
const DEFAULT_LIST_LIMIT: usize = 50;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List runs, newest first
    #[command(after_help = "Example: ratchetd runs list --agent docs --status unmet --since 2d")]
    List {
        /// [default: 50, or all of them with --json]
        #[arg(long, short = 'n')]
        limit: Option<usize>,
        #[command(flatten)]
        filter: Filter,
        #[command(flatten)]
        format: Format,
    },
    /// Show a run's steps, grades, diff and reply, or what its model was sent
    #[command(after_help = "Example: ratchetd runs show 3fa9 --input 2")]
    Show(Show),
    /// End a run, whether it is queued, running or waiting
    Cancel { id: String },
    /// Queue an ended run's request as a new run, in the same thread and with the agent's current version
    Rerun {
        id: String,
        /// Publish nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Rate a run's answer as good or bad. Findings and `eval --judge` use it
    Rate {
        id: String,
        #[arg(value_enum, ignore_case = true)]
        verdict: Rating,
        #[arg(long, short, default_value = "", hide_default_value = true)]
        note: String,
    },
    /// Print whole traces, oldest first, as one JSON object a line
    Export {
        /// With `chat`, each graded run's messages, tools and reward, for fine-tuning
        #[arg(long, value_enum, default_value = "trace")]
        format: ExportFormat,
        #[command(flatten)]
        filter: Filter,
    },
}

#[derive(clap::Args)]
pub struct Show {
    /// Its ID, or the start of it
    id: String,
    /// Show each step as it is recorded, until the run ends
    #[arg(long, short)]
    follow: bool,
    /// Print only the best attempt's diff, for `git apply`
    #[arg(long, group = "part", conflicts_with = "json")]
    diff: bool,
    /// List its model calls, with the numbers that --input takes
    #[arg(long, group = "part", conflicts_with = "follow")]
    calls: bool,
    /// Print all that the model was sent in this call: the system prompt, the tools and every message
    #[arg(long, value_name = "CALL", group = "part", conflicts_with = "follow")]
    input: Option<usize>,
    /// Print each tool's whole result among the steps
    #[arg(long, group = "part", conflicts_with_all = ["follow", "json"])]
    results: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Rating {
    Good,
    Bad,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ExportFormat {
    Trace,
    Chat,
}

impl Command {
    pub fn needs_agents(&self) -> bool {
        matches!(self, Self::Rerun { .. })
    }
}

impl SessionCommand for Command {
    async fn execute(self, session: &Session) -> anyhow::Result<()> {
        let store = &session.store;
        let operator = session.operator();
        match self {
            Self::List {
                limit,
                filter,
                format,
            } => list(session, limit, &filter, format).await?,
            Self::Show(arguments) => show(session, arguments).await?,
            Self::Cancel { id } => {
                let watched = WatchedRun::find(store, &id).await?;
                operator.cancel(&watched).await?;
                report_signal(session, watched, |run| run.ending.is_some()).await?;
            }
            Self::Rerun { id, dry_run } => {
                let watched = WatchedRun::find(store, &id).await?;
                let done = operator.rerun(&watched, dry_run, None).await?;
                session.terminal.print(done.message);
            }
            Self::Rate { id, verdict, note } => {
                let watched = WatchedRun::find(store, &id).await?;
                let is_good = verdict == Rating::Good;
                let done = operator.rate(&watched, is_good, note).await?;
                session.terminal.print(done.message);
            }
            Self::Export { filter, format } => export(session, &filter, format).await?,
        }
        Ok(())
    }
}

async fn list(
    session: &Session,
    limit: Option<usize>,
    filter: &Filter,
    format: Format,
) -> anyhow::Result<()> {
    let store = &session.store;
    let terminal = &session.terminal;
    let limit = match limit {
        Some(limit) => limit,
        None if format.json => usize::MAX,
        None => DEFAULT_LIST_LIMIT,
    };
    let is_filtered = *filter != Filter::default();
    let runs = if is_filtered {
        let candidates = page::candidates(store, filter).await?;
        let page = page::read(store, candidates, filter, limit, &terminal.redactor);
        page.await?.runs
    } else {
        // Finding the newest few runs is faster than reading the index.
        ops::list(store, limit).await?
    };
    let if_empty = if is_filtered || limit == 0 {
        "No run matches. `ratchetd agents list` shows the agents' names."
    } else {
        "There are no runs yet."
    };
    let heading = [
        "ID",
        "AGENT",
        "STATUS",
        "ERRORS",
        "COST",
        "RECEIVED (UTC)",
        "REQUEST",
    ];
    format.print_list(terminal, &runs, if_empty, heading, |run| row(run, terminal))
}

fn row(run: &Summary, terminal: &Terminal) -> [String; 7] {
    let errors = if run.errors.is_empty() {
        "-".to_owned()
    } else {
        join(&run.errors, " ")
    };
    [
        run.id.to_string(),
        run.agent.clone(),
        run.status.to_string(),
        errors,
        run_details::cost(run),
        run.received_at.format("%F %T").to_string(),
        terminal.excerpt(&run.request, 50),
    ]
}

async fn show(session: &Session, arguments: Show) -> anyhow::Result<()> {
    let Show {
        id,
        follow,
        diff: only_diff,
        calls,
        input,
        results: with_results,
        format,
    } = arguments;
    let store = &session.store;
    let terminal = &session.terminal;
    let mut watched = WatchedRun::find(store, &id).await?;
    if calls {
        return run_calls::list(session, &watched.run, format).await;
    }
    if let Some(number) = input {
        return run_calls::show_input(session, &watched.run, number, format).await;
    }
    if follow {
        // Steps stay out of output that a program will read.
        let print_step = |line| {
            if format.json || only_diff {
                terminal.eprint(line);
            } else {
                terminal.print(line);
            }
        };
        watched
            .follow(store, &terminal.redactor, print_step)
            .await?;
    }
    let detail = Detail::of(store, &watched, &terminal.redactor).await?;
    if format.json {
        terminal.print_json(&detail)?;
    } else if only_diff {
        terminal.print_verbatim(detail.diff.unwrap_or_default());
    } else if follow {
        terminal.print(run_details::results(&detail).join("\n"));
    } else {
        let mut lines = run_details::history(
            &watched.run,
            &detail.summary,
            with_results,
            &terminal.redactor,
        );
        lines.extend(run_details::results(&detail));
        terminal.print(lines.join("\n"));
    }
    Ok(())
}

async fn export(session: &Session, filter: &Filter, format: ExportFormat) -> anyhow::Result<()> {
    let store = &session.store;
    let terminal = &session.terminal;
    let newest_first = page::candidates(store, filter).await?;
    for candidate in newest_first.into_iter().rev() {
        let loaded = filter.load(store, candidate.request, &terminal.redactor);
        let Some(watched) = loaded.await? else {
            continue;
        };
        match format {
            ExportFormat::Chat => {
                if let Some(id) = &watched.run.harness {
                    let harness = store.harnesses().get(id).await?;
                    terminal.print_json_lines(ops::export::as_chat(&watched.run, &harness)?)?;
                }
            }
            ExportFormat::Trace => {
                let mut trace = json!(Detail::of(store, &watched, &terminal.redactor).await?);
                trace["entries"] = serde_json::to_value(watched.run.entries_with_whole_files()?)?;
                terminal.print_json(&trace)?;
            }
        }
    }
    Ok(())
}

/// Waits for a stored signal to be applied, and reports the run's status after it.
pub async fn report_signal(
    session: &Session,
    mut watched: WatchedRun,
    is_applied: impl Fn(&Run) -> bool,
) -> anyhow::Result<()> {
    let store = &session.store;
    let terminal = &session.terminal;
    let daemons = store.daemons().list().await?;
    let has_worker = daemons.iter().any(|daemon| daemon.role.runs_worker());
    if !has_worker {
        worker::apply_as_sole_worker(store, watched.run.request.thread.key()).await?;
    }
    let waited = tokio::time::timeout(SIGNAL_TIMEOUT, watched.until(store, is_applied)).await;
    let run = &watched.run;
    let Ok(applied) = waited else {
        terminal.print(format!(
            "The command is stored, and takes effect when a worker next picks up run {}.",
            run.id
        ));
        return Ok(());
    };
    applied?;
    terminal.print(format!("Run {} is {}.", run.id, run.status()));
    if !has_worker {
        terminal.eprint("No daemon is running, so any further steps and replies wait for one.");
    }
    Ok(())
}
