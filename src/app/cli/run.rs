//! The `run` command. Its request goes through the same queue as any other. If no daemon serves the agent, this
//! process does the work itself.

use std::convert::Infallible;
use std::path::Path;
use std::pin::pin;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use chrono::Utc;
use ratchetd_core::command;
use ratchetd_core::event::{Request, Verdict};
use ratchetd_core::id::{QuestionId, ThreadId};
use ratchetd_core::run::Status;

use super::format::Format;
use super::interrupts::Interrupts;
use super::run_details;
use super::session::Session;
use crate::app::terminal::Terminal;
use crate::config::{Agent, Config};
use crate::integrations::{self, Purpose};
use crate::model::Models;
use crate::os::nonce;
use crate::os::shutdown::Shutdown;
use crate::runtime::ops::approvals::{self, Pending};
use crate::runtime::ops::{Detail, WatchedRun};
use crate::runtime::worker::{Worker, finish_effects};
use crate::store::{Scope, Slots};

const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Arguments {
    /// The name of its folder under ./agents
    agent: String,
    /// What it should do
    task: String,
    /// Continue the thread of this name, with its earlier turns and its criteria
    #[arg(long, value_name = "NAME")]
    thread: Option<String>,
    /// Print the diff, the grades and the reply, and push nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn run(path: &Path, arguments: Arguments) -> anyhow::Result<ExitCode> {
    let Arguments {
        agent,
        task,
        thread,
        dry_run,
        format,
    } = arguments;
    let config = Config::load(path)?;
    let is_dry = config.agent(&agent)?.is_shadow || dry_run;
    ensure!(
        !task.trim().is_empty(),
        "the task is empty; say what the agent should do"
    );
    Session::with(config, async |session| {
        let mut request = Request::direct(&agent, "terminal", &nonce(), task, is_dry, Utc::now());
        if let Some(name) = thread {
            request.thread = ThreadId::new(&agent, "terminal", format_args!("{}", name.trim()));
        }
        run_request(session, &agent, &request, format).await
    })
    .await
}

async fn run_request(
    session: &Session,
    agent: &str,
    request: &Request,
    format: Format,
) -> anyhow::Result<ExitCode> {
    if let Some(cause) = session.store.agents().health(agent).await?.paused {
        bail!(
            "{agent} is paused, because {cause}; once that is fixed, run `ratchetd agents resume {agent}`"
        );
    }
    let shutdown = Shutdown::default();
    let needs_worker = !session.has_daemon_for(agent).await?;
    if needs_worker {
        start_worker(session, &session.config.agents[agent], request, &shutdown)?;
    }
    let result = tokio::select! {
        result = submit_and_report(session, request, format) => result,
        never = hand_over_to_daemon(session, agent, &shutdown), if needs_worker => match never {},
    };
    shutdown.drain(async {}).await;
    result
}

/// Starts a worker that sees only this request's thread, and reads only the secrets that the agent needs.
fn start_worker(
    session: &Session,
    agent: &Agent,
    request: &Request,
    shutdown: &Shutdown,
) -> anyhow::Result<()> {
    let settings = &session.config.settings;
    let family = agent.family(&session.config.agents);
    for member in &family {
        member.check_environment()?;
    }
    let models = Models::new(settings, |alias| {
        let mut used = family.iter().flat_map(|member| member.models());
        used.any(|name| name == alias)
    })?;
    let services = integrations::connect(settings, Purpose::Run(&family))?;
    let worker = Arc::new(Worker::new(
        &session.config,
        vec![agent.name.clone()],
        session.store.clone(),
        services,
        shutdown.clone(),
        models,
        Arc::default(),
    ));
    let scope = Scope::Thread(request.thread.key());
    worker.serve([scope.clone()], &scope, Slots::new(1));
    Ok(())
}

/// Stops this process's worker as soon as a daemon serves `agent`, so that the two do not compete for the run.
async fn hand_over_to_daemon(session: &Session, agent: &str, shutdown: &Shutdown) -> Infallible {
    while !session.has_daemon_for(agent).await.unwrap_or(false) {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    shutdown.drain(async {}).await;
    std::future::pending().await
}

async fn submit_and_report(
    session: &Session,
    request: &Request,
    format: Format,
) -> anyhow::Result<ExitCode> {
    let Session {
        store, terminal, ..
    } = session;
    let mut interrupts = Interrupts::new()?;
    session.operator().submit(request).await?;
    let watched = follow(session, request, &mut interrupts).await?;
    // This process may be the only worker, and the next command must find the notes and the memory in place.
    finish_effects(store, request.thread.key()).await?;
    let detail = Detail::of(store, &watched, &terminal.redactor).await?;
    if format.json {
        terminal.print_json(&detail)?;
    } else if request.is_dry {
        print_dry_run(terminal, &watched, &detail);
    } else {
        terminal.print_answer(detail.reply.unwrap_or_default());
    }
    let has_succeeded = matches!(watched.run.status(), Status::Passed | Status::Done);
    Ok(if has_succeeded {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

/// Shows the run's steps until it ends. A first interrupt cancels the run, and a second stops waiting for it.
async fn follow(
    session: &Session,
    request: &Request,
    interrupts: &mut Interrupts,
) -> anyhow::Result<WatchedRun> {
    let Session {
        store, terminal, ..
    } = session;
    let id = request.run_id().to_string();
    terminal.eprint(format!("run {id}"));
    let mut watched = WatchedRun::find(store, &id).await?;
    let mut answering = pin!(answer_from_input(session, request));
    let mut is_cancelling = false;
    loop {
        tokio::select! {
            never = &mut answering => match never {},
            followed = watched.follow(store, &terminal.redactor, |line| terminal.eprint(line)) => {
                followed.with_context(|| format!("cannot follow run {id} any further; a daemon will finish it"))?;
                return Ok(watched);
            }
            () = interrupts.next() => {
                ensure!(!is_cancelling, "stopped waiting before run {id} ended");
                is_cancelling = true;
                terminal.eprint("cancelling");
                session.operator().cancel(&watched).await?;
            }
        }
    }
}

fn print_dry_run(terminal: &Terminal, watched: &WatchedRun, detail: &Detail<'_>) {
    let mut lines = Vec::new();
    if let Some(best) = watched.run.best() {
        for grade in &best.grades {
            let line = format!("{:?}: {} {}", grade.outcome, grade.id, grade.reason);
            lines.push(line.trim_end().to_owned());
        }
    }
    lines.extend(run_details::results(detail));
    terminal.print_answer(&lines.join("\n"));
}

/// Answers each of the run's questions with a line of standard input. Once the input has ended, questions are left to
/// `ratchetd approvals`.
async fn answer_from_input(session: &Session, request: &Request) -> Infallible {
    let terminal = &session.terminal;
    let mut last_answered = None;
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let Some(id) = awaited_question(session, request).await else {
            continue;
        };
        if id.run() != request.run_id() || last_answered.as_ref() == Some(&id) {
            continue;
        }
        let Ok(pending) = approvals::find(&session.store, &id.to_string()).await else {
            continue;
        };
        terminal.eprint(format!(
            "Answer here with yes, no or your own words, or with `ratchetd approvals` and {id}"
        ));
        let Some(line) = read_line().await else {
            return std::future::pending().await;
        };
        if line.trim().is_empty() {
            continue;
        }
        let (verdict, note) = parse_answer(&pending, line);
        if let Err(error) = session.operator().decide(&pending, verdict, note).await {
            terminal.eprint(format!("{error:#}"));
        }
        last_answered = Some(id);
    }
}

/// Returns the question that the request's thread waits on, which may belong to another of its runs.
async fn awaited_question(session: &Session, request: &Request) -> Option<QuestionId> {
    let thread = request.thread.key();
    let last = session.store.journal().last_record(&thread).await.ok()??;
    Some(last.value.head.awaited?.id)
}

/// Returns `None` if standard input has ended or cannot be read.
async fn read_line() -> Option<String> {
    let read = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()?.ok());
    read.await.ok()?
}

fn parse_answer(pending: &Pending, line: String) -> (Verdict, String) {
    if pending.accepts_text_answer() {
        return (Verdict::Said, line);
    }
    match command::parse_yes_or_no(&line) {
        Some(true) => (Verdict::Approved, String::new()),
        Some(false) => (Verdict::Rejected, String::new()),
        None => (Verdict::Rejected, line),
    }
}
