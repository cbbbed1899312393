//! Starts an agent's engine in the sandbox, as a run would, and gives it a trivial task. What it changes is dropped.

use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Engine, ModelSettings, known_engines};
use ratchetd_core::run::CommandRecord;
use ratchetd_core::text::{excerpt, name_of};

use super::Doctor;
use crate::agent::acp::{self, Decision, Session, Setup};
use crate::agent::engine::{Briefing, Invocation};
use crate::config::Agent;
use crate::integrations::Doctor as _;
use crate::model::Models;
use crate::model::gateway::{Event, Gateway};
use crate::sandbox::{Endpoint, find_program, new_record};
use crate::workspace::{Shell, ShellRequest, Shells, Workspace};

const TASK: &str = "This only tests the connection. Use no tools, and reply with the word OK.";
const MAX_TIME: Duration = Duration::from_secs(120);
const MAX_MODEL_CALLS: u64 = 8;
/// How long an engine that has closed its output has to exit, so that its exit code can be told.
const EXIT_TIME: Duration = Duration::from_secs(2);

/// What became of the engine's calls through the gateway.
#[derive(Default)]
struct Calls {
    allowed: u64,
    answered: u64,
    last_fault: Option<Fault>,
}

impl Doctor<'_> {
    pub(super) async fn check_engine(
        &mut self,
        agent: &Agent,
        shells: &Shells,
        workspace: &Workspace<'_>,
    ) {
        let Some(engine) = &agent.engine else {
            return;
        };
        let subject = format!("{}: engine", agent.name);
        let shell = shells.open(&agent.workspace_config, Default::default());
        let finding = Box::pin(self.try_engine(&subject, engine, &shell, workspace)).await;
        shell.close().await;
        self.report(&subject, finding);
        let is_opencode = known_engines::find(engine).is_some_and(|known| known.name == "opencode");
        if is_opencode && find_program("rg").is_none() {
            let detail = "OpenCode cannot search files without `rg` on PATH. Install ripgrep.";
            self.warn(&subject, detail);
        }
    }

    async fn try_engine(
        &self,
        subject: &str,
        engine: &Engine,
        shell: &Shell<'_>,
        workspace: &Workspace<'_>,
    ) -> anyhow::Result<String> {
        let settings = &self.config.settings;
        // A wrapper has programs of its own, and so does an engine that sets its own PATH.
        if settings.sandbox.wrapper.is_empty() && !engine.grants().env.contains_key("PATH") {
            require_program(engine)?;
        }
        let alias = engine.model.as_deref();
        let model = alias.and_then(|alias| Some(settings.models.get(alias)?.settings(alias)));
        let Some(model) = model else {
            let request = request(engine, Invocation::direct(engine), None);
            let done = start(engine, request, shell, workspace).await?;
            return Ok(format!("{done}; it calls its model by itself"));
        };

        let models = Models::new(settings, |name| name == model.alias)?;
        let mut gateway = models.gateway(&model, &engine.hosted_tools)?;
        let endpoint = Endpoint::new(gateway.router())?;
        let invocation = Invocation::through(engine, &model, &gateway, &endpoint.origin());
        let request = request(engine, invocation, Some(endpoint));
        let mut calls = Calls::default();
        let done = tokio::select! {
            // A call's end is queued before the engine sees it, so this order counts every call.
            biased;
            never = calls.serve(&mut gateway) => match never {},
            done = start(engine, request, shell, workspace) => done,
        };
        self.judge_calls(subject, done, calls, &model)
    }

    /// An engine may hide a failed call behind an ordinary answer, so the gateway's view comes first.
    fn judge_calls(
        &self,
        subject: &str,
        done: anyhow::Result<String>,
        calls: Calls,
        model: &ModelSettings,
    ) -> anyhow::Result<String> {
        let alias = &model.alias;
        if let Some(fault) = calls.last_fault {
            bail!("it started, and its call of the model {alias} failed: {fault}");
        }
        let advice = format!(
            "It made no call of the model {alias}. Check that it speaks the API {}, and that it takes its URL and key \
             from the usual variables; if not, pass {{model_url}} and {{model_key}} in engine.env.",
            name_of(&model.api)
        );
        match (done, calls.answered) {
            (Err(error), 0) => Err(anyhow!("{error:#}\n{advice}")),
            (Ok(done), 0) => {
                self.warn(subject, &advice);
                Ok(done)
            }
            (done, _) => Ok(format!("{}, through the model {alias}", done?)),
        }
    }
}

impl Calls {
    async fn serve(&mut self, gateway: &mut Gateway) -> std::convert::Infallible {
        loop {
            match gateway.next_event().await {
                Event::Asked(ask) if self.allowed >= MAX_MODEL_CALLS => {
                    ask.refuse("`ratchetd doctor` allows only a few calls");
                }
                Event::Asked(ask) => {
                    self.allowed += 1;
                    ask.allow(self.allowed);
                }
                Event::Ended(ended) => {
                    self.answered += u64::from(ended.call.error.is_none());
                    self.last_fault = ended.fault;
                }
            }
        }
    }
}

fn require_program(engine: &Engine) -> anyhow::Result<()> {
    let program = engine.command.0.first().map_or("", String::as_str);
    // A relative path names a file of the repository.
    let is_in_workspace = program.contains('/') && !program.starts_with('/');
    if is_in_workspace || find_program(program).is_some() {
        return Ok(());
    }
    let cure = match known_engines::find(engine) {
        Some(known) => format!("install it with `{}`", known.install_command()),
        None => "install it".to_owned(),
    };
    bail!("the program `{program}` is not found; {cure}, or give its full path in engine.command")
}

fn request(
    engine: &Engine,
    invocation: Invocation,
    endpoint: Option<Endpoint>,
) -> ShellRequest<'static> {
    let Invocation { command, grants } = invocation;
    let briefing = Briefing {
        instructions: "You are being tested.",
        task: TASK.to_owned(),
        earlier: &[],
        attempt: 1,
        max_attempts: 1,
        previous_answer: None,
        feedback: None,
    };
    let input = if engine.speaks_acp() {
        String::new()
    } else {
        briefing.written(engine.input)
    };
    let record = new_record(command, String::new(), Some("engine".to_owned()), &[]);
    ShellRequest {
        timeout: Some(engine.timeout.min(MAX_TIME)),
        program: Some((grants, input)),
        endpoint,
        ..ShellRequest::plain(record)
    }
}

/// Runs the engine to its end, and says what it did.
async fn start(
    engine: &Engine,
    request: ShellRequest<'_>,
    shell: &Shell<'_>,
    workspace: &Workspace<'_>,
) -> anyhow::Result<String> {
    if !engine.speaks_acp() {
        let record = shell.run(workspace, request).await?.record;
        ensure!(
            record.succeeded(),
            "it failed, with {}",
            describe_exit(&record)
        );
        return Ok(format!(
            "it answered {:?}",
            excerpt(record.stdout_tail.trim(), 100)
        ));
    }
    let started = shell.start(workspace, request).await?;
    let setup = Setup {
        meta: known_engines::session_meta(engine),
        ..Setup::new(&started.cwd)
    };
    let talk = async {
        let session = Session::open(started.output, started.input, setup).await?;
        converse(session, engine).await
    };
    match talk.await {
        Ok(done) => {
            started.command.stop(Duration::ZERO).await?;
            Ok(done)
        }
        Err(error) => {
            let record = started.command.stop(EXIT_TIME).await?;
            ensure!(error.is_closed(), "{error}");
            bail!("{error}. It ended with {}", describe_exit(&record))
        }
    }
}

async fn converse(mut session: Session, engine: &Engine) -> Result<String, acp::Error> {
    let name = session.agent_name().unwrap_or("it").to_owned();
    // Only the gateway can limit what a prompt costs.
    if engine.model.is_none() {
        return Ok(format!("{name} opened a session"));
    }
    session.prompt(TASK, &[]);
    loop {
        match session.next_event().await? {
            acp::Event::Update(_) => {}
            acp::Event::Permission(request) => {
                session.answer_permission(request.id, Decision::Reject)
            }
            acp::Event::Ended { answer, .. } => {
                let answer = excerpt(answer.trim(), 100);
                return Ok(format!("{name} opened a session and answered {answer:?}"));
            }
        }
    }
}

fn describe_exit(record: &CommandRecord) -> String {
    let summary = record.failure_summary();
    match record.refusals() {
        Some(refusals) => format!("{summary}\n{refusals}"),
        None => summary,
    }
}
