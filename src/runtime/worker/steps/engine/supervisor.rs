//! Watches over one try of an engine: passes on what it does, and knows when and why it must stop.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use ratchetd_core::conversation::ToolCall;
use ratchetd_core::fault::Fault;
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{EngineUpdate, Halt, Stop};
use tokio::sync::Notify;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::link::{JobEvent, Link, Permission};
use super::records;
use crate::model::gateway::{Ask, Ended};
use crate::runtime::worker::steps::Interruption;

/// Failed calls are no steps, so these keep an engine from repeating one without end.
const MAX_FAILED_CALLS_IN_A_ROW: u32 = 30;
const MAX_REJECTED_CALLS_IN_A_ROW: u32 = 5;
const STOPPING: &str = "this attempt is being stopped";

pub(super) struct Supervisor<'a> {
    pub link: &'a Link,
    redactor: &'a Redactor,
    /// The engine has called its model or an MCP tool, so it does not hang.
    pub activity: Notify,
    /// This is cancelled once the engine must stop, and with the link's own.
    must_stop: CancellationToken,
    /// This is held while a call waits for permission, so that people get one question at a time.
    asking: tokio::sync::Mutex<()>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    interruption: Option<Interruption>,
    /// Why the latest model call failed, if it did.
    last_fault: Option<Fault>,
    failed_calls_in_a_row: u32,
    /// Why the latest call of the main conversation failed, if it did.
    main_fault: Option<Fault>,
    /// The estimated input of each call in flight, by its number, and the largest so far.
    input_tokens: BTreeMap<u64, u64>,
    max_input_tokens: u64,
    /// The replies that could be the engine's answer, which are those since the model last called a tool.
    closing_replies: Vec<String>,
    time_waited: Duration,
}

impl<'a> Supervisor<'a> {
    pub fn new(link: &'a Link, redactor: &'a Redactor) -> Self {
        Self {
            link,
            redactor,
            activity: Notify::new(),
            must_stop: link.stop.child_token(),
            asking: Default::default(),
            state: Mutex::default(),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Stops the engine for now. The run's next round says what follows.
    pub fn pause(&self) {
        self.must_stop.cancel();
    }

    /// Stops the engine, and ends the try with `interruption` unless an earlier one has ended it.
    pub fn interrupt(&self, interruption: Interruption) {
        self.state().interruption.get_or_insert(interruption);
        self.must_stop.cancel();
    }

    pub fn is_stopping(&self) -> bool {
        self.must_stop.is_cancelled()
    }

    /// Returns `None` if the engine must stop before `work` is done.
    pub async fn unless_stopped<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.must_stop.run_until_cancelled(work).await
    }

    pub fn take_interruption(&self) -> Option<Interruption> {
        self.state().interruption.take()
    }

    /// The fault of the latest model call. If the engine then fails, that is the real cause.
    pub fn last_fault(&self) -> Option<Fault> {
        let state = self.state();
        state.main_fault.clone().or(state.last_fault.clone())
    }

    /// The fault for which the engine gave up, though it ended its turn with `answer`.
    ///
    /// Some engines answer with the text of the error. An answer that the model wrote is a real one, whatever failed.
    pub fn hidden_fault(&self, answer: &str) -> Option<Fault> {
        let fault = self.last_fault()?;
        let state = self.state();
        let mut replies = state.closing_replies.iter();
        let is_from_model = replies.any(|reply| shares_words(answer, reply));
        (!is_from_model).then_some(fault)
    }

    /// Returns once the engine has worked for `timeout`. The time that it waits for people does not count.
    pub async fn until_timeout(&self, timeout: Duration) {
        let began = Instant::now();
        let time_left = || {
            let worked = began.elapsed().saturating_sub(self.state().time_waited);
            timeout.saturating_sub(worked)
        };
        while !time_left().is_zero() {
            tokio::time::sleep(time_left()).await;
            drop(self.asking.lock().await);
        }
    }

    pub fn record(&self, update: EngineUpdate) {
        let fact = records::update(update, self.redactor);
        self.link.send(JobEvent::Happened(fact));
    }

    /// Lets a model call go ahead if the run's limits allow it, and otherwise stops the engine.
    pub async fn admit(&self, ask: Ask, model: &str) {
        if self.is_stopping() {
            return ask.refuse(STOPPING);
        }
        self.activity.notify_one();
        let wants_model = |reply| JobEvent::WantsModel {
            model: model.to_owned(),
            estimate: ask.estimate,
            reply,
        };
        match self.link.ask(wants_model).await {
            Some(Ok(number)) => {
                let mut state = self.state();
                let tokens = ask.estimate.tokens();
                state.input_tokens.insert(number, tokens);
                state.max_input_tokens = state.max_input_tokens.max(tokens);
                return ask.allow(number);
            }
            Some(Err(interruption)) => self.interrupt(interruption),
            None => self.pause(),
        }
        ask.refuse(STOPPING);
    }

    pub fn count(&self, Ended { call, fault }: Ended) {
        self.activity.notify_one();
        let error = call.error.clone();
        let number = call.number;
        let calls_tools = !call.calls.is_empty();
        let reply = call.text.clone();
        self.link
            .send(JobEvent::Happened(records::call(call, self.redactor)));
        let mut state = self.state();
        // A much smaller call is a side job, such as a title. The attempt does not stand or fall with it.
        let tokens = state.input_tokens.remove(&number).unwrap_or_default();
        // Only the main conversation calls tools. It is smaller than before if the engine has compacted it.
        if calls_tools {
            state.max_input_tokens = tokens;
            state.closing_replies.clear();
        } else if error.is_none() {
            state.closing_replies.push(reply);
        }
        let is_main = tokens >= state.max_input_tokens / 2;
        if is_main && (fault.is_some() || error.is_none()) {
            state.main_fault.clone_from(&fault);
        }
        let Some(error) = error else {
            state.failed_calls_in_a_row = 0;
            state.last_fault = None;
            return;
        };
        state.failed_calls_in_a_row += 1;
        let limit = match &fault {
            Some(fault) if is_permanent(fault) => MAX_REJECTED_CALLS_IN_A_ROW,
            Some(_) | None => MAX_FAILED_CALLS_IN_A_ROW,
        };
        let gives_up = state.failed_calls_in_a_row >= limit;
        // A call that the engine dropped says nothing of the model.
        state.last_fault = fault.clone().or(state.last_fault.take());
        drop(state);
        if gives_up {
            let how = format!("{limit} model calls in a row that gave no reply: {error}");
            let how = self.redactor.redact(&how);
            let halted = Interruption::Stop(Stop::Halted(Halt::EngineFailed { how }));
            self.interrupt(fault.map_or(halted, Interruption::Fault));
        }
    }

    /// Puts `call` through the agent's gates. Returns `None` if the engine must stop without a decision.
    pub async fn permission(&self, mut call: ToolCall) -> Option<Permission> {
        // The same call of a later session has another ID.
        call.id = None;
        call.arguments = self.redactor.mask(&call.arguments).into_owned();
        let _turn = self.asking.lock().await;
        let began = Instant::now();
        let asked = self
            .link
            .ask(|reply| JobEvent::WantsPermission { call, reply });
        let permission = self.unless_stopped(asked).await.flatten();
        self.state().time_waited += began.elapsed();
        self.activity.notify_one();
        if permission.is_none() {
            self.pause();
        }
        permission
    }
}

/// Whether one text holds the other. An engine may add to a reply, take a part of it, or join its blocks in its own way.
fn shares_words(answer: &str, reply: &str) -> bool {
    let [answer, reply] = [answer, reply].map(|text| String::from_iter(text.split_whitespace()));
    if answer.is_empty() || reply.is_empty() {
        return false;
    }
    answer.contains(&reply) || reply.contains(&answer)
}

fn is_permanent(fault: &Fault) -> bool {
    matches!(fault, Fault::Permanent { .. })
}
