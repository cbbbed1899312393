//! Turns the updates of one turn into events, without I/O.

use std::collections::VecDeque;
use std::path::Path;

use agent_client_protocol::v1::schema::{
    ContentBlock, ContentChunk, MessageId, Plan, PlanEntryStatus, SessionUpdate, ToolCallStatus,
    ToolCallUpdate,
};
use ratchetd_core::run::{EngineUpdate, PlanItem, WorkStatus};

use super::tool_call::ToolCall;
use super::wire::MAX_ID_BYTES;
use super::{Error, Event, PermissionId, StopReason, shorten};

/// The answer of any other engine has the same limit.
const MAX_MESSAGE_KIB: usize = 256;
/// Each event becomes an entry of the journal. A tool call makes about three.
const MAX_EVENTS: usize = 5000;
const MAX_REPORTED_MIB: usize = 32;
/// The tool calls that have not ended may hold this much input.
const MAX_HELD_MIB: usize = 16;
const MAX_PLAN_ITEMS: usize = 100;
const MAX_PLAN_ITEM_BYTES: usize = 500;

#[derive(Default)]
pub struct Turn {
    events: VecDeque<Event>,
    events_taken: usize,
    reported_bytes: usize,
    calls: Vec<ToolCall>,
    /// The message that the agent is writing, and how many bytes of it have been reported.
    message: String,
    message_reported: usize,
    message_id: Option<MessageId>,
    last_message: String,
}

impl Turn {
    pub fn next_event(&mut self) -> Result<Option<Event>, Error> {
        let Some(event) = self.events.pop_front() else {
            return Ok(None);
        };
        self.events_taken += 1;
        if self.events_taken > MAX_EVENTS {
            return Err(Error::Flood(format!(
                "over {MAX_EVENTS} updates in one turn"
            )));
        }
        if self.reported_bytes > MAX_REPORTED_MIB << 20 {
            return Err(Error::Flood(format!(
                "over {MAX_REPORTED_MIB} MiB of updates in one turn"
            )));
        }
        Ok(Some(event))
    }

    pub fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    pub fn has_unreported_text(&self) -> bool {
        self.message_reported < self.message.len()
    }

    /// A pending call counts, because Claude Code leaves a call pending while it runs.
    pub fn is_running_tool(&self) -> bool {
        self.calls
            .iter()
            .any(|call| !call.summary.status.has_ended())
    }

    pub fn apply(&mut self, update: SessionUpdate) -> Result<(), Error> {
        match update {
            SessionUpdate::AgentMessageChunk(chunk) => self.add_text(chunk)?,
            SessionUpdate::ToolCall(call) => self.merge_call(call.into(), true).map(drop)?,
            SessionUpdate::ToolCallUpdate(update) => self.merge_call(update, false).map(drop)?,
            SessionUpdate::Plan(plan) => self.replace_plan(&plan),
            _ => {}
        }
        Ok(())
    }

    pub fn ask_permission(
        &mut self,
        id: PermissionId,
        mut call: ToolCallUpdate,
        cwd: &Path,
    ) -> Result<(), Error> {
        // A call that waits for permission has not ended, whatever the agent says, so its input must be kept.
        call.fields.status = Some(ToolCallStatus::Pending);
        let index = self.merge_call(call, false)?;
        self.end_message();
        let request = self.calls[index].as_request(id, cwd);
        self.events.push_back(Event::Permission(request));
        Ok(())
    }

    /// Drops the requests that have not been yielded, once they have been answered as cancelled.
    pub fn forget_permissions(&mut self) {
        self.events
            .retain(|event| !matches!(event, Event::Permission(_)));
    }

    /// Reports the text so far, but for its last word. That may be half a secret, which would not be masked.
    pub fn report_whole_words(&mut self) {
        let unreported = &self.message[self.message_reported..];
        if let Some(last_space) = unreported.rfind([' ', '\n']) {
            self.report_text(self.message_reported + last_space + 1);
        }
    }

    pub fn take_unreported(&mut self) -> Vec<EngineUpdate> {
        self.end_message();
        let as_update = |event| match event {
            Event::Update(update) => Some(update),
            Event::Permission(_) | Event::Ended { .. } => None,
        };
        self.events.drain(..).filter_map(as_update).collect()
    }

    pub fn end(&mut self, reason: StopReason) {
        self.end_message();
        let answer = std::mem::take(&mut self.last_message);
        self.events.push_back(Event::Ended { reason, answer });
    }

    fn add_text(&mut self, chunk: ContentChunk) -> Result<(), Error> {
        let text = match chunk.content {
            ContentBlock::Text(content) => content.text,
            ContentBlock::ResourceLink(link) => link.uri,
            _ => return Ok(()),
        };
        if chunk.message_id.is_some() && chunk.message_id != self.message_id {
            self.end_message();
            self.message_id = chunk.message_id;
        }
        if self.message.len() + text.len() > MAX_MESSAGE_KIB << 10 {
            return Err(Error::Flood(format!(
                "a message of over {MAX_MESSAGE_KIB} KiB"
            )));
        }
        self.message.push_str(&text);
        Ok(())
    }

    fn report_text(&mut self, end: usize) {
        let text = &self.message[self.message_reported..end];
        if text.trim().is_empty() {
            return;
        }
        self.reported_bytes += text.len();
        self.events
            .push_back(Event::Update(EngineUpdate::Text(text.to_owned())));
        self.message_reported = end;
    }

    fn end_message(&mut self) {
        self.report_text(self.message.len());
        let message = std::mem::take(&mut self.message);
        self.message_reported = 0;
        if !message.trim().is_empty() {
            self.last_message = message.trim().to_owned();
        }
    }

    /// Merges an update into its call, and returns the call's index. `is_start` says that it announces the call.
    fn merge_call(&mut self, update: ToolCallUpdate, is_start: bool) -> Result<usize, Error> {
        let id = &*update.tool_call_id.0;
        if id.len() > MAX_ID_BYTES {
            return Err(Error::Flood(format!("an id of over {MAX_ID_BYTES} bytes")));
        }
        // Some models give every call the same id, so to announce one that has ended begins another.
        let known = self
            .calls
            .iter()
            .rposition(|call| call.summary.id == id)
            .filter(|index| !(is_start && self.calls[*index].summary.status.has_ended()));
        let index = known.unwrap_or(self.calls.len());
        if known.is_none() {
            self.end_message();
            self.calls.push(ToolCall::new(id.to_owned()));
        }
        let has_news = self.calls[index].merge(update.fields);
        if self.calls.iter().map(ToolCall::held_bytes).sum::<usize>() > MAX_HELD_MIB << 20 {
            return Err(Error::Flood(format!(
                "over {MAX_HELD_MIB} MiB of tool calls that have not ended"
            )));
        }
        if has_news || known.is_none() {
            let tool = self.calls[index].summary.clone();
            self.reported_bytes += tool.title.len() + tool.input.len() + tool.output.len();
            self.events
                .push_back(Event::Update(EngineUpdate::Tool(tool)));
        }
        Ok(index)
    }

    fn replace_plan(&mut self, plan: &Plan) {
        self.end_message();
        let mut items = Vec::new();
        for entry in plan.entries.iter().take(MAX_PLAN_ITEMS) {
            let status = match entry.status {
                PlanEntryStatus::InProgress => WorkStatus::InProgress,
                PlanEntryStatus::Completed => WorkStatus::Completed,
                _ => WorkStatus::Pending,
            };
            let text = shorten(&entry.content, MAX_PLAN_ITEM_BYTES);
            self.reported_bytes += text.len();
            items.push(PlanItem { text, status });
        }
        self.events
            .push_back(Event::Update(EngineUpdate::Plan(items)));
    }
}
