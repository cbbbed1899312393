//! One session with an agent: its turns, its open requests for permission, and its deadlines.

use std::collections::BTreeMap;
use std::time::Duration;

use agent_client_protocol::v1::schema::{
    self, CancelNotification, ContentBlock, ImageContent, PromptRequest, PromptResponse,
    RequestPermissionRequest, SessionNotification,
};
use agent_client_protocol::{JsonRpcMessage, RawJsonRpcId};
use ratchetd_core::conversation::Image;
use ratchetd_core::run::EngineUpdate;
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::{Instant, sleep_until, timeout};

use super::handshake::{self, Opened};
use super::permission::OpenPermission;
use super::turn::Turn;
use super::wire::{Incoming, Wire};
use super::{Decision, Error, Event, PermissionId, Setup, StopReason};

/// An agent has this long to end its turn once it is told to cancel.
const CANCEL_GRACE: Duration = Duration::from_secs(5);
/// Text is gathered for this long before it is reported, so that the journal gets no entry for each token.
const TEXT_DELAY: Duration = Duration::from_secs(2);
const MAX_OPEN_PERMISSIONS: usize = 64;

/// A conversation with an agent. It has no task of its own: messages move only while [`Self::next_event`] is polled.
pub struct Session {
    wire: Wire,
    setup: Setup,
    opened: Opened,
    /// The present turn, or the last one, whose events may not all be taken yet.
    turn: Turn,
    is_in_turn: bool,
    permissions: BTreeMap<PermissionId, OpenPermission>,
    permissions_asked: u64,
    last_activity: Instant,
    report_text_at: Option<Instant>,
    cancel_deadline: Option<Instant>,
}

impl Session {
    /// Starts a session with the agent that writes to `reader` and reads from `writer`.
    pub async fn open(
        reader: impl AsyncRead + Send + Unpin + 'static,
        writer: impl AsyncWrite + Send + Unpin + 'static,
        setup: Setup,
    ) -> Result<Self, Error> {
        let mut wire = Wire::new(Box::new(reader), Box::new(writer));
        let opened = match timeout(setup.start_timeout, handshake::open(&mut wire, &setup)).await {
            Ok(opened) => opened?,
            Err(_) => return Err(wire.no_answer(setup.start_timeout)),
        };
        Ok(Self {
            wire,
            setup,
            opened,
            turn: Turn::default(),
            is_in_turn: false,
            permissions: BTreeMap::new(),
            permissions_asked: 0,
            last_activity: Instant::now(),
            report_text_at: None,
            cancel_deadline: None,
        })
    }

    /// Returns the name and the version that the agent gave.
    pub fn agent_name(&self) -> Option<&str> {
        self.opened.agent_name.as_deref()
    }

    /// Says whether a prompt has been given whose [`Event::Ended`] has not been taken.
    pub fn is_in_turn(&self) -> bool {
        self.is_in_turn || self.turn.has_events()
    }

    /// Begins a turn. The one before it must have ended.
    pub fn prompt(&mut self, text: &str, images: &[Image]) {
        let mut blocks = vec![ContentBlock::from(text)];
        if self.opened.takes_images {
            blocks.extend(images.iter().map(|image| {
                ContentBlock::Image(ImageContent::new(&image.base64, &image.media_type))
            }));
        } else if !images.is_empty() {
            blocks.push("Images were attached, and cannot be passed on to you.".into());
        }
        let request = PromptRequest::new(self.opened.session_id.clone(), blocks);
        self.wire.request(&request);
        self.turn = Turn::default();
        self.is_in_turn = true;
        self.note_activity();
    }

    /// Answers a request for permission. One that a cancel or the turn's end has closed is left alone.
    pub fn answer_permission(&mut self, id: PermissionId, decision: Decision) {
        if let Some(permission) = self.permissions.remove(&id) {
            permission.answer(Some(decision), &mut self.wire);
            self.note_activity();
        }
    }

    /// Asks the agent to end its turn. Events follow until [`Event::Ended`] or [`Error::IgnoredCancel`].
    pub fn cancel(&mut self) {
        if !self.is_in_turn || self.cancel_deadline.is_some() {
            return;
        }
        let notification = CancelNotification::new(self.opened.session_id.clone());
        self.wire.notify(&notification);
        self.cancel_permissions();
        self.cancel_deadline = Some(Instant::now() + CANCEL_GRACE);
    }

    /// Restarts the wait for silence, for a sign of life that came another way, such as a call to the model.
    pub fn note_activity(&mut self) {
        self.last_activity = Instant::now();
    }

    /// Returns the updates that have not been yielded, for an owner that gives up on the turn.
    pub fn take_unreported(&mut self) -> Vec<EngineUpdate> {
        self.turn.take_unreported()
    }

    /// Waits for what the agent does next. It is cancel-safe. After an error the session is of no more use.
    pub async fn next_event(&mut self) -> Result<Event, Error> {
        loop {
            if let Some(event) = self.turn.next_event()? {
                return Ok(event);
            }
            let silence_deadline = self.silence_deadline();
            tokio::select! {
                biased;
                () = until(self.cancel_deadline) => return Err(Error::IgnoredCancel),
                () = until(self.report_text_at) => {
                    self.report_text_at = None;
                    self.turn.report_whole_words();
                }
                // This comes before the wait for silence, since a message may have waited while the owner was busy.
                incoming = self.wire.receive() => match incoming {
                    // Some agents answer a cancelled prompt with the error of the call that they cut off.
                    Err(Error::Refused { .. }) if self.cancel_deadline.is_some() => {
                        self.finish(StopReason::Cancelled);
                    }
                    incoming => self.handle(incoming?)?,
                },
                () = until(silence_deadline) => return Err(Error::Silent(self.setup.silence_timeout)),
            }
        }
    }

    /// An agent has reason to be silent while it waits for us or for a tool. The attempt's timeout covers those.
    fn silence_deadline(&self) -> Option<Instant> {
        if !self.is_in_turn || !self.permissions.is_empty() || self.turn.is_running_tool() {
            return None;
        }
        self.last_activity.checked_add(self.setup.silence_timeout)
    }

    fn handle(&mut self, incoming: Incoming) -> Result<(), Error> {
        self.note_activity();
        match incoming {
            Incoming::Answer(result) if self.is_in_turn => self.end_turn(result),
            Incoming::Notification { method, params }
                if self.is_in_turn && SessionNotification::matches_method(&method) =>
            {
                self.handle_update(params)
            }
            Incoming::Answer(_) | Incoming::Notification { .. } => Ok(()),
            Incoming::Request { id, method, params } => {
                if RequestPermissionRequest::matches_method(&method) {
                    return self.handle_permission(id, params);
                }
                self.wire
                    .refuse(id, agent_client_protocol::Error::method_not_found());
                Ok(())
            }
        }
    }

    fn handle_update(&mut self, params: Value) -> Result<(), Error> {
        // The protocol gains kinds of update without a new version, so one that cannot be read is no fault.
        let Ok(notification) = serde_json::from_value::<SessionNotification>(params) else {
            return Ok(());
        };
        if notification.session_id != self.opened.session_id {
            return Ok(());
        }
        self.turn.apply(notification.update)?;
        if self.report_text_at.is_none() && self.turn.has_unreported_text() {
            self.report_text_at = Some(Instant::now() + TEXT_DELAY);
        }
        Ok(())
    }

    fn handle_permission(&mut self, request_id: RawJsonRpcId, params: Value) -> Result<(), Error> {
        let Ok(request) = serde_json::from_value::<RequestPermissionRequest>(params) else {
            self.wire
                .refuse(request_id, agent_client_protocol::Error::invalid_params());
            return Ok(());
        };
        let permission = OpenPermission::new(request_id, &request.options);
        if !self.is_in_turn || self.cancel_deadline.is_some() {
            permission.answer(None, &mut self.wire);
            return Ok(());
        }
        if self.permissions.len() >= MAX_OPEN_PERMISSIONS {
            return Err(Error::Flood(format!(
                "over {MAX_OPEN_PERMISSIONS} requests for permission at once"
            )));
        }
        self.permissions_asked += 1;
        let id = PermissionId(self.permissions_asked);
        self.permissions.insert(id, permission);
        self.turn
            .ask_permission(id, request.tool_call, &self.setup.cwd)
    }

    fn cancel_permissions(&mut self) {
        self.turn.forget_permissions();
        for permission in std::mem::take(&mut self.permissions).into_values() {
            permission.answer(None, &mut self.wire);
        }
    }

    fn end_turn(&mut self, result: Value) -> Result<(), Error> {
        let response: PromptResponse = self.wire.read_answer(result)?;
        let reason = match response.stop_reason {
            schema::StopReason::MaxTokens => StopReason::MaxTokens,
            schema::StopReason::MaxTurnRequests => StopReason::MaxTurnRequests,
            schema::StopReason::Refusal => StopReason::Refusal,
            schema::StopReason::Cancelled => StopReason::Cancelled,
            _ => StopReason::EndTurn,
        };
        self.finish(reason);
        Ok(())
    }

    fn finish(&mut self, reason: StopReason) {
        self.cancel_permissions();
        self.is_in_turn = false;
        self.cancel_deadline = None;
        self.report_text_at = None;
        self.turn.end(reason);
    }
}

/// Waits until `deadline`, or for ever if there is none.
async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
