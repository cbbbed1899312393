//! `run`: the request goes through the same queue as any other. With no daemon, this process works on it.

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
use ratchetd_core::id::ThreadId;
use ratchetd_core::run::Status;

use super::interrupts::Interrupts;
use super::{Format, Session, runs};
use crate::config::{Agent, Config};
use crate::integrations::{self, Purpose};
use crate::model::Models;
use crate::os::nonce;
use crate::os::shutdown::Shutdown;
use crate::runtime::ops::{Detail, Watched, approvals};
use crate::runtime::worker::{Worker, finish_effects};
use crate::store::{Scope, Slots};

const LOOK_FOR_DAEMON: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Arguments {
    /// The name of its folder under ./agents
    agent: String,
    /// What it should do
    task: String,
    /// Go on in the thread of this name, with its earlier turns and its criteria
    #[arg(long, value_name = "NAME")]
    thread: Option<String>,
    /// Print the diff, the grades and the reply, and push nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn run(
    path: &Path,
    Arguments {
        agent,
        task,
        thread,
        dry_run,
        format,
    }: Arguments,
) -> anyhow::Result<ExitCode> {
    let config = Config::load(path)?;
    let is_dry = config.agent(&agent)?.is_shadow || dry_run;
    ensure!(
        !task.trim().is_empty(),
        "the task is empty; say what the agent should do"
    );
    Session::with(config, async |session| {
        let (mut request, shutdown) =
            (Request::direct(&agent, "terminal", &nonce(), task, is_dry, Utc::now()), Shutdown::default());
        if let Some(name) = thread {
            request.thread = ThreadId::new(&agent, "terminal", format_args!("{}", name.trim()));
        }
        if let Some(cause) = session.store.agents().health(&agent).await?.paused {
            bail!(
                "{agent} is paused, because {cause}; once that is cured, run `ratchetd agents resume {agent}`"
            );
        }
        let is_alone = !session.has_daemon_for(&agent).await?;
        if is_alone {
            work_here(session, &session.config.agents[&agent], &request, &shutdown).await?;
        }
        let drop_conflicting = async {
            while !session.has_daemon_for(&agent).await.unwrap_or(false) {
                tokio::time::sleep(LOOK_FOR_DAEMON).await;
            }
            shutdown.drain(async {}).await;
            std::future::pending().await
        };
        let result = tokio::select! {
            result = submit_and_follow(session, &request, format) => result,
            never = drop_conflicting, if is_alone => never,
        };
        shutdown.drain(async {}).await;
        result
    })
    .await
}

/// Starts a worker that sees this request's thread alone, and reads only the secrets that the agent needs.
async fn work_here(
    session: &Session,
    agent: &Agent,
    request: &Request,
    shutdown: &Shutdown,
) -> anyhow::Result<()> {
    let settings = &session.config.settings;
    let family = agent.family(&session.config.agents);
    family
        .iter()
        .try_for_each(|agent| agent.check_environment())?;
    let models = Models::new(settings, |alias| {
        family
            .iter()
            .flat_map(|agent| agent.models())
            .any(|name| name == alias)
    })?;
    let services = integrations::connect(settings, Purpose::Run(&family))?;
    let (agents, store) = (vec![agent.name.clone()], session.store.clone());
    let worker = Arc::new(Worker::new(
        &session.config,
        agents,
        store,
        services,
        shutdown.clone(),
        models,
        Arc::default(),
    ));
    let scope = Scope::Thread(request.thread.key());
    worker.serve([scope.clone()], &scope, Slots::new(1));
    Ok(())
}

async fn submit_and_follow(
    session: &Session,
    request: &Request,
    format: Format,
) -> anyhow::Result<ExitCode> {
    let (id, mut interrupts) = (request.run_id().to_string(), Interrupts::new()?);
    let Session {
        store, terminal, ..
    } = session;
    session.operator().submit(request).await?;
    terminal.remark(format!("run {id}"));
    let mut watched = Watched::find(store, &id).await?;
    let (mut is_cancelling, mut answering) = (false, pin!(answer_from_input(session, request)));
    loop {
        tokio::select! {
            never = &mut answering => match never {},
            followed = watched.follow(store, &terminal.redactor, |line| terminal.remark(line)) => {
                break followed.with_context(|| format!("lost sight of run {id}, which a daemon will finish"))?;
            }
            () = interrupts.next() => {
                ensure!(!std::mem::replace(&mut is_cancelling, true), "left before run {id} was seen to end");
                terminal.remark("cancelling");
                session.operator().cancel(&watched).await?;
            }
        }
    }
    // This process may be the only worker, and the next command must find the notes and the memory in place.
    finish_effects(store, request.thread.key()).await?;
    let detail = Detail::of(store, &watched, &terminal.redactor).await?;
    if format.json {
        terminal.json(&detail)?;
    } else if request.is_dry {
        let grades = watched.run.best().into_iter().flat_map(|best| &best.grades);
        let grades = grades.map(|grade| {
            format!("{:?}: {} {}", grade.outcome, grade.id, grade.reason)
                .trim_end()
                .to_owned()
        });
        terminal.answer(
            &grades
                .chain(runs::results(&detail))
                .collect::<Vec<_>>()
                .join("\n"),
        );
    } else {
        terminal.answer(detail.reply.unwrap_or_default());
    }
    Ok(
        if matches!(watched.run.status(), Status::Passed | Status::Done) {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        },
    )
}

/// Each line of standard input answers the run's next question. With none, it waits for `approvals`.
async fn answer_from_input(session: &Session, request: &Request) -> Infallible {
    let (
        Session {
            store, terminal, ..
        },
        mut last,
    ) = (session, None);
    loop {
        tokio::time::sleep(LOOK_FOR_DAEMON).await;
        let awaited = store
            .journal()
            .last_record(&request.thread.key())
            .await
            .ok()
            .flatten()
            .and_then(|last| last.value.head.awaited);
        let Some(id) = awaited
            .map(|awaited| awaited.id)
            .filter(|id| id.run() == request.run_id() && Some(id) != last.as_ref())
        else {
            continue;
        };
        let Ok(pending) = approvals::find(store, &id.to_string()).await else {
            continue;
        };
        terminal.remark(format!(
            "Answer here with yes, no or your own words, or with `ratchetd approvals` and {id}"
        ));
        let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()?.ok())
            .await
            .ok()
            .flatten();
        let (verdict, note) = match line {
            None => return std::future::pending().await,
            Some(line) if line.trim().is_empty() => continue,
            Some(line) if pending.accepts_text_answer() => (Verdict::Said, line),
            Some(line) => match command::parse_yes_or_no(&line) {
                Some(true) => (Verdict::Approved, String::new()),
                Some(false) => (Verdict::Rejected, String::new()),
                None => (Verdict::Rejected, line),
            },
        };
        if let Err(error) = session.operator().decide(&pending, verdict, note).await {
            terminal.remark(format!("{error:#}"));
        }
        last = Some(id);
    }
}
