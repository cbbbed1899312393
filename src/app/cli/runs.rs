//! `runs list|show|cancel|rerun|rate|export`

use std::time::Duration;

use ratchetd_core::run::{Report, Run};
use ratchetd_core::text::{join, name_of};
use serde_json::json;

use super::{Format, Session};
use crate::runtime::ops::index::{self, Index};
use crate::runtime::ops::{self, Detail, Filter, Summary, Watched, trace};
use crate::runtime::worker;

/// How long a command waits to see its signal applied. The signal is stored either way.
const CONFIRMATION: Duration = Duration::from_secs(10);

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
    /// Show a run's steps, grades, diff and reply
    Show {
        /// Its ID, or the start of it
        id: String,
        /// Show each step as it is recorded, until the run ends
        #[arg(long, short)]
        follow: bool,
        /// Print only the best attempt's diff, for `git apply`
        #[arg(long, conflicts_with = "json")]
        diff: bool,
        #[command(flatten)]
        format: Format,
    },
    /// End a run, whether it is queued, running or waiting
    Cancel { id: String },
    /// Queue an ended run's request as a new run, in the same thread and with today's agent
    Rerun {
        id: String,
        /// Publish nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Say what you think of a run's answer. Findings and `eval --judge` use it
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
        format: Shape,
        #[command(flatten)]
        filter: Filter,
    },
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Rating {
    Good,
    Bad,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Shape {
    Trace,
    Chat,
}

impl Command {
    pub async fn execute(self, session: &Session) -> anyhow::Result<()> {
        let Session {
            store, terminal, ..
        } = session;
        match self {
            Self::List {
                limit,
                filter,
                format,
            } => {
                let limit = limit.unwrap_or(if format.json { usize::MAX } else { 50 });
                // The newest few are found faster than an index is read.
                let runs = if filter == Filter::default() {
                    ops::list(store, limit).await?
                } else {
                    let candidates = Index::of(store).await?.candidates(&filter, None).collect();
                    index::page(store, candidates, &filter, limit).await?.runs
                };
                let none = match limit > 0 && filter == Filter::default() {
                    true => "There are no runs yet.",
                    false => "No run matches. `ratchetd agents list` shows the agents' names.",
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
                format.list(terminal, &runs, none, heading, |run| row(session, run))?;
            }
            Self::Show {
                id,
                diff,
                follow,
                format,
            } => {
                let mut watched = Watched::find(store, &id).await?;
                if follow {
                    let show = |line| {
                        if format.json || diff {
                            terminal.remark(line)
                        } else {
                            terminal.say(line)
                        }
                    };
                    watched.follow(store, &terminal.redactor, show).await?;
                }
                let detail = Detail::of(store, &watched, &terminal.redactor).await?;
                match (format.json, diff) {
                    (true, _) => terminal.json(&detail)?,
                    (_, true) => terminal.patch(detail.diff.unwrap_or_default()),
                    _ if follow => terminal.say(results(&detail).join("\n")),
                    _ => terminal.say(
                        [story(&watched, &detail, session), results(&detail)]
                            .concat()
                            .join("\n"),
                    ),
                }
            }
            Self::Cancel { id } => {
                let watched = Watched::find(store, &id).await?;
                session.operator().cancel(&watched).await?;
                report_signal(session, watched, |run| run.ending.is_some()).await?;
            }
            Self::Rerun { id, dry_run } => terminal.say(
                session
                    .operator()
                    .rerun(&Watched::find(store, &id).await?, dry_run, None)
                    .await?
                    .message,
            ),
            Self::Rate { id, verdict, note } => {
                let (watched, is_good) =
                    (Watched::find(store, &id).await?, verdict == Rating::Good);
                terminal.say(
                    session
                        .operator()
                        .rate(&watched, is_good, note)
                        .await?
                        .message,
                );
            }
            Self::Export { filter, format } => export(session, &filter, format).await?,
        }
        Ok(())
    }
}

async fn export(
    Session {
        store, terminal, ..
    }: &Session,
    filter: &Filter,
    shape: Shape,
) -> anyhow::Result<()> {
    let newest_first = Vec::from_iter(Index::of(store).await?.candidates(filter, None));
    for sequence in newest_first.into_iter().rev() {
        let Some(watched) = filter.load(store, sequence).await? else {
            continue;
        };
        match (shape, &watched.run.harness) {
            (Shape::Chat, None) => {}
            (Shape::Chat, Some(id)) => {
                let chat = ops::export::as_chat(&watched.run, &store.harnesses().get(id).await?)?;
                chat.iter().try_for_each(|chat| terminal.json(chat))?;
            }
            (Shape::Trace, _) => {
                let mut whole = json!(Detail::of(store, &watched, &terminal.redactor).await?);
                whole["entries"] = serde_json::to_value(&watched.run.entries)?;
                terminal.json(&whole)?;
            }
        }
    }
    Ok(())
}

/// Waits for a stored signal to be applied, and reports what came of it.
pub async fn report_signal(
    session: &Session,
    mut watched: Watched,
    is_applied: impl Fn(&Run) -> bool,
) -> anyhow::Result<()> {
    let Session {
        store, terminal, ..
    } = session;
    let has_daemon = store
        .daemons()
        .list()
        .await?
        .iter()
        .any(|daemon| daemon.role.runs_worker());
    if !has_daemon {
        worker::apply_as_sole_worker(store, watched.run.request.thread.key()).await?;
    }
    let applied = watched.until(store, is_applied);
    let Ok(applied) = tokio::time::timeout(CONFIRMATION, applied).await else {
        terminal.say(format!(
            "The order is stored, and takes effect when a worker next has run {}.",
            watched.run.id
        ));
        return Ok(());
    };
    applied?;
    terminal.say(format!(
        "Run {} is {}.",
        watched.run.id,
        watched.run.status()
    ));
    if !has_daemon {
        terminal.remark("No daemon is running, so what follows from this waits for one.");
    }
    Ok(())
}

fn cost(run: &Summary) -> String {
    run.cost_usd
        .map_or_else(|| "-".to_owned(), |cost| format!("${cost:.4}"))
}

fn row(session: &Session, run: &Summary) -> [String; 7] {
    let errors = if run.errors.is_empty() {
        "-".to_owned()
    } else {
        join(&run.errors, " ")
    };
    let (received, request) = (
        run.received_at.format("%F %T").to_string(),
        session.terminal.excerpt(&run.request, 50),
    );
    [
        run.id.to_string(),
        run.agent.clone(),
        run.status.to_string(),
        errors,
        cost(run),
        received,
        request,
    ]
}

fn story(watched: &Watched, detail: &Detail<'_>, session: &Session) -> Vec<String> {
    let (run, summary) = (&watched.run, &detail.summary);
    let mut page = vec![
        format!("run       {}", run.id),
        format!("thread    {}", summary.thread),
        format!("status    {}", summary.status)
            + if summary.dry_run {
                ", as a dry run"
            } else {
                ""
            },
        format!("received  {}", summary.received_at.format("%F %T UTC")),
        format!("tokens    {}", run.usage.tokens()),
        format!("cost      {}", cost(summary)),
        String::new(),
    ];
    page.extend(trace::block("request:", &summary.request));
    page.extend(
        run.entries
            .iter()
            .flat_map(|entry| trace::lines(run, entry, &session.terminal.redactor)),
    );
    page
}

pub fn results(detail: &Detail<'_>) -> Vec<String> {
    let mut page = Vec::new();
    page.extend(
        detail
            .diff
            .filter(|diff| !diff.is_empty())
            .into_iter()
            .flat_map(|diff| trace::block("diff:", diff)),
    );
    // A reply has the whole report only where no pull request of ours has it.
    let report = detail.report.as_ref().map(Report::markdown);
    let is_shown = |report: &String| detail.reply.unwrap_or_default().contains(report);
    if let Some(report) = report.filter(|it| detail.pull_request.is_some() && !is_shown(it)) {
        page.extend(trace::block("what was checked:", &report));
    }
    page.extend(
        detail
            .reply
            .into_iter()
            .flat_map(|reply| trace::block("reply:", reply)),
    );
    page.extend(
        detail
            .pull_request
            .iter()
            .map(|pull| format!("pull request: {} ({})", pull.url, name_of(&pull.state))),
    );
    for delivery in &detail.deliveries {
        page.push(format!(
            "delivery: {}{}",
            delivery.status,
            delivery
                .error
                .as_ref()
                .map(|error| format!(" ({error})"))
                .unwrap_or_default()
        ));
    }
    page
}
