//! Runs an engine that speaks the Agent Client Protocol. An attempt is one prompt, and more if it is steered.
//!
//! A session that has made an attempt is kept for the next. Any other ending stops its process, and the next session
//! is told the story so far.

use std::path::{Path, PathBuf};
use std::time::Duration;

use ratchetd_core::conversation::{ToolCall, Usage};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{EngineRequest, known_engines};
use ratchetd_core::run::{CommandRecord, Fact, Halt, Stop};
use tokio::sync::Mutex;

use super::EngineTry;
use super::connections::Connections;
use super::link::{JobEvent, Permission};
use crate::agent::acp::{self, Decision, Event, PermissionRequest, Session, Setup, StopReason};
use crate::agent::engine::story;
use crate::runtime::worker::steps::Interruption;
use crate::workspace::LiveCommand;

/// How long an engine has to end its turn when it is stopped, before it is killed.
const CANCEL_TIME: Duration = Duration::from_secs(1);
/// How long an engine that has closed its output has to exit, so that its exit code can be told.
const EXIT_TIME: Duration = Duration::from_secs(2);

/// The session that made the run's last attempt, for as long as the worker holds the run.
#[derive(Default)]
pub struct KeptSession(Mutex<Option<Box<(Process, Session)>>>);

struct Process {
    command: LiveCommand,
    connections: Connections,
    /// The workspace's folder, as the engine sees it.
    cwd: PathBuf,
}

/// How an attempt's conversation ended.
enum Outcome {
    Ended {
        reason: StopReason,
        answer: String,
    },
    Broken(acp::Error),
    TimedOut,
    /// The supervisor stopped it.
    Stopped,
}

/// What is known when the conversation has ended.
struct Conversation {
    process: Process,
    /// There is none if it could not be opened.
    session: Option<Session>,
    outcome: Outcome,
    prompt_bytes: usize,
    /// The set-up's commands, if it ran.
    commands: Vec<CommandRecord>,
}

impl EngineTry<'_> {
    pub(super) async fn run_acp(&self) -> Result<Fact, Interruption> {
        let conversation = match self.continue_session().await? {
            Some(conversation) => conversation,
            None => self.start_session().await?,
        };
        self.conclude(conversation).await
    }

    /// Prompts the kept session, if there is one that still lives.
    async fn continue_session(&self) -> Result<Option<Conversation>, Fault> {
        let Some(kept) = self.resources.engine.0.lock().await.take() else {
            return Ok(None);
        };
        let (mut process, mut session) = *kept;
        // The files may have gone back to those of a better attempt.
        let prepared = self.resources.agent.prepare(&self.workspace).await?;
        let prompt = story::continuation(self.run);
        if process.command.has_ended() || prompt.is_empty() {
            self.end_process(process, Duration::ZERO).await?;
            return Ok(None);
        }
        session.prompt(&prompt, &[]);
        let work = self.converse(&mut session, &process.cwd);
        let outcome = self.serving(&mut process.connections, work).await;
        Ok(Some(Conversation {
            process,
            session: Some(session),
            outcome,
            prompt_bytes: prompt.len(),
            commands: prepared.records,
        }))
    }

    async fn start_session(&self) -> Result<Conversation, Fault> {
        // The process outlives the attempt, so each attempt is timed here.
        let launch = self.launch(String::new(), Duration::MAX)?;
        let shell = &self.resources.agent;
        let started = shell.start(&self.workspace, launch.request).await?;
        let mut process = Process {
            command: started.command,
            connections: launch.connections,
            cwd: started.cwd,
        };
        let mut setup = Setup::new(&process.cwd);
        setup.meta = known_engines::session_meta(self.engine);
        setup.mcp_servers.extend(launch.mcp_server);
        setup.start_timeout = setup.start_timeout.min(self.timeout);
        let prompt = story::opening(self.run, self.harness);
        let work = async {
            let opening = Session::open(started.output, started.input, setup);
            match self.supervisor.unless_stopped(opening).await {
                None => (None, Outcome::Stopped),
                Some(Err(error)) => (None, Outcome::Broken(error)),
                Some(Ok(mut session)) => {
                    session.prompt(&prompt, &story::images(self.run));
                    let outcome = self.converse(&mut session, &process.cwd).await;
                    (Some(session), outcome)
                }
            }
        };
        let (session, outcome) = self.serving(&mut process.connections, work).await;
        Ok(Conversation {
            process,
            session,
            outcome,
            prompt_bytes: prompt.len(),
            commands: started.prepared.records,
        })
    }

    /// Follows the prompt that `session` has been given to its end, or else cancels it.
    async fn converse(&self, session: &mut Session, cwd: &Path) -> Outcome {
        let supervisor = &self.supervisor;
        let outcome = tokio::select! {
            outcome = supervisor.unless_stopped(self.follow(session, cwd)) => outcome.unwrap_or(Outcome::Stopped),
            () = supervisor.until_timeout(self.timeout) => Outcome::TimedOut,
        };
        if let Outcome::Stopped | Outcome::TimedOut = outcome
            && session.is_in_turn()
        {
            session.cancel();
            let last_words = async {
                while let Ok(event) = session.next_event().await {
                    match event {
                        Event::Update(update) => supervisor.record(update),
                        Event::Permission(request) => {
                            session.answer_permission(request.id, Decision::Reject);
                        }
                        Event::Ended { .. } => return,
                    }
                }
            };
            tokio::time::timeout(CANCEL_TIME, last_words).await.ok();
        }
        for update in session.take_unreported() {
            supervisor.record(update);
        }
        outcome
    }

    async fn follow(&self, session: &mut Session, cwd: &Path) -> Outcome {
        let supervisor = &self.supervisor;
        // The protocol has one prompt at a time, so these wait for the end of the turn that was cancelled for them.
        let mut messages: Vec<String> = Vec::new();
        // Some engines give their turn up when a call is refused. This tells them to go on.
        let mut after_refusal = None;
        loop {
            let event = tokio::select! {
                biased;
                () = supervisor.activity.notified() => {
                    session.note_activity();
                    continue;
                }
                () = supervisor.link.nudged.notified() => {
                    let follow_ups = supervisor.link.ask(JobEvent::WantsFollowUps).await.unwrap_or_default();
                    if !follow_ups.is_empty() {
                        interrupt(session, &mut messages, story::steering(&follow_ups));
                    }
                    continue;
                }
                event = session.next_event() => event,
            };
            match event {
                Ok(Event::Update(update)) => supervisor.record(update),
                Ok(Event::Permission(request)) if !messages.is_empty() => {
                    session.answer_permission(request.id, Decision::Reject);
                }
                Ok(Event::Permission(request)) => {
                    let call = as_call(&request, cwd);
                    let refusal = match supervisor.permission(call.clone()).await {
                        None => return Outcome::Stopped,
                        Some(Permission::Refused(refusal)) => refusal,
                        Some(Permission::Granted) => {
                            session.answer_permission(request.id, Decision::Allow);
                            continue;
                        }
                    };
                    session.answer_permission(request.id, Decision::Reject);
                    let message = story::refusal(&call, &refusal.reason);
                    let mut in_story = self.run.engine.unused_decisions().iter();
                    // The protocol's answer has no place for a note, so that takes a prompt of its own.
                    if refusal.has_note && !in_story.any(|(decided, _)| *decided == call) {
                        interrupt(session, &mut messages, message);
                    } else {
                        after_refusal = Some(message);
                    }
                }
                Ok(Event::Ended { reason, answer }) => {
                    let has_given_up = matches!(reason, StopReason::Cancelled);
                    messages.extend(after_refusal.take().filter(|_| has_given_up));
                    if messages.is_empty() {
                        return Outcome::Ended { reason, answer };
                    }
                    session.prompt(&messages.join("\n\n"), &[]);
                    messages.clear();
                }
                // The engine cannot be interrupted, so a new session is told instead.
                Err(_) if !messages.is_empty() => {
                    supervisor.pause();
                    return Outcome::Stopped;
                }
                Err(error) => return Outcome::Broken(error),
            }
        }
    }

    /// Keeps the session or ends its process, and returns what the try has come to.
    async fn conclude(&self, conversation: Conversation) -> Result<Fact, Interruption> {
        let Conversation {
            mut process,
            session,
            outcome,
            prompt_bytes,
            mut commands,
        } = conversation;
        let supervisor = &self.supervisor;
        let fault = match &outcome {
            Outcome::Ended { answer, .. } => supervisor.hidden_fault(answer),
            Outcome::Broken(_) | Outcome::TimedOut => supervisor.last_fault(),
            Outcome::Stopped => None,
        };
        match (fault, &outcome) {
            (Some(fault), _) => supervisor.interrupt(fault.into()),
            (
                None,
                Outcome::Ended {
                    reason: StopReason::Refusal,
                    ..
                },
            ) => {
                supervisor.interrupt(Interruption::Stop(Stop::Halted(Halt::ModelDeclined)));
            }
            (None, Outcome::TimedOut) if self.timeout < self.engine.timeout => {
                supervisor.interrupt(Interruption::Stop(Stop::Halted(Halt::TimeLimit)));
            }
            (None, _) => {}
        }

        let has_answered = matches!(
            outcome,
            Outcome::Ended {
                reason: StopReason::EndTurn,
                ..
            }
        );
        // A call that is still open could end when nobody counts it. A sub-agent's shell is its parent's.
        let can_go_on = has_answered
            && !supervisor.is_stopping()
            && !process.connections.has_open_calls()
            && !self.run.role.is_subagent;
        let mut exit = None;
        match session {
            Some(session) if can_go_on => {
                // What it has downloaded counts as outside text now, and not only when its process ends.
                commands.extend(process.command.record_if_downloaded());
                *self.resources.engine.0.lock().await = Some(Box::new((process, session)));
            }
            Some(_) | None => {
                let grace = match &outcome {
                    Outcome::Broken(error) if error.is_closed() => EXIT_TIME,
                    _ => Duration::ZERO,
                };
                exit = Some(self.end_process(process, grace).await?);
            }
        }
        if has_answered && !supervisor.is_stopping() {
            exit = exit.and_then(after_answer);
        }
        commands.extend(exit.clone());
        let changes = self.resources.agent.changes(&self.workspace).await?;

        if supervisor.is_stopping() {
            let paused = self.paused(changes, commands);
            let Some(interruption) = supervisor.take_interruption() else {
                return Ok(paused);
            };
            supervisor.link.send(JobEvent::Happened(paused));
            return Err(interruption);
        }
        let answer = answer_of(outcome, exit.as_ref(), self.timeout);
        let usage = Usage::estimate(prompt_bytes, answer.as_ref().map_or(0, String::len));
        let (answer, changes) = self.settle(answer, changes);
        Ok(Fact::EngineRan {
            answer,
            changes,
            commands,
            usage: self.uncounted(usage),
        })
    }

    async fn end_process(&self, process: Process, grace: Duration) -> Result<CommandRecord, Fault> {
        self.disconnect(process.connections).await;
        process.command.stop(grace).await
    }
}

/// Returns what is worth keeping of the record of an engine that answered, and whose process was then not needed.
///
/// Such an engine did not fail. But what it downloaded counts as outside text, so a record of that stays.
fn after_answer(mut record: CommandRecord) -> Option<CommandRecord> {
    if record.exit_code.is_some() {
        return Some(record);
    }
    record.error = Some("it had answered, and was no longer needed".to_owned());
    (!record.downloads.is_empty()).then_some(record)
}

/// Cancels the turn, unless an earlier message has, so that `message` can be the next prompt.
fn interrupt(session: &mut Session, messages: &mut Vec<String>, message: String) {
    if messages.is_empty() {
        session.cancel();
    }
    messages.push(message);
}

/// Returns the engine's answer, or else words that complete "the engine failed, with".
fn answer_of(
    outcome: Outcome,
    exit: Option<&CommandRecord>,
    timeout: Duration,
) -> Result<String, String> {
    let how = match outcome {
        Outcome::Ended { reason, answer } => match reason {
            StopReason::EndTurn => return Ok(answer.trim().to_owned()),
            StopReason::MaxTokens => "a turn that reached its limit on tokens (max_tokens)",
            StopReason::MaxTurnRequests => {
                "a turn that reached its own limit on model calls (max_turn_requests)"
            }
            StopReason::Refusal => "a refusal",
            StopReason::Cancelled => "a turn that it cancelled by itself",
        },
        Outcome::Broken(error) => {
            return Err(match exit.filter(|_| error.is_closed()) {
                Some(record) => format!("{} ({error})", record.failure_summary()),
                None => format!("an error: {error}"),
            });
        }
        Outcome::TimedOut => {
            let timeout = Duration::from_secs(timeout.as_secs());
            let timeout = humantime::format_duration(timeout);
            return Err(format!(
                "no answer: it timed out after {timeout}; raise engine.timeout if it needs longer"
            ));
        }
        Outcome::Stopped => "no answer",
    };
    Err(how.to_owned())
}

/// Puts a request in the terms of our tools. Its paths are made relative, since a later session may have another folder.
fn as_call(request: &PermissionRequest, cwd: &Path) -> ToolCall {
    let paths = request.paths.iter().map(|path| path.display().to_string());
    let request = EngineRequest {
        kind: request.kind,
        title: &request.title,
        command: request.command.as_deref(),
        folder: request
            .folder
            .as_ref()
            .map(|path| path.display().to_string()),
        paths: paths.collect(),
        input: &request.input,
    };
    let mut call = request.as_call();
    let folder = cwd.display().to_string();
    // A command is shown and matched exactly as it would run.
    if request.command.is_none() {
        call.arguments = call.arguments.replace(&format!("{folder}/"), "");
    }
    call
}
