//! An engine's tool calls, as the engine itself reported them. The daemon ran none of them, except those of MCP tools.
//!
//! An engine reports a call in an update, or in what it sends to its model. One that does both gives the same call two
//! names, so each attempt is read from only one of the two.

use std::collections::{BTreeSet, HashMap};

use super::{EngineCall, EngineMessage, EngineTool, EngineUpdate, Entry, Fact, Run, WorkStatus};
use crate::event::Timestamp;

/// One of an engine's tool calls, in its latest state.
#[derive(Clone, Debug, PartialEq)]
pub struct ReportedCall<'a> {
    /// The index of the entry that first told of it.
    first_entry: usize,
    pub began_at: Timestamp,
    /// When its state last changed.
    pub updated_at: Timestamp,
    /// The tool's name, or else its kind, such as `execute`. Unlike `title`, it holds no part of the arguments.
    pub tool: &'a str,
    pub title: &'a str,
    pub input: &'a str,
    pub output: &'a str,
    pub status: CallStatus,
    /// Whether the daemon made the call for the engine, and so saw its result.
    pub is_by_daemon: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum CallStatus {
    Pending,
    InProgress,
    Completed,
    Failed,
    /// The engine stopped, and had reported no result.
    Unknown,
}

impl Run {
    /// Lists the engine's tool calls in the order in which they began. The built-in agent has none.
    pub fn reported_calls(&self) -> Vec<ReportedCall<'_>> {
        let mut calls = Vec::new();
        let mut stretch = Stretch::default();
        for (index, entry) in self.entries.iter().enumerate() {
            match &entry.fact {
                Fact::EngineCall(call) => stretch.read_model_call(index, entry, call),
                Fact::EngineUpdate(update) => match update.as_ref() {
                    EngineUpdate::Tool(tool) => stretch.read_update(index, entry, tool),
                    EngineUpdate::Paused { .. } => calls.extend(stretch.close()),
                    EngineUpdate::Plan(_)
                    | EngineUpdate::Text(_)
                    | EngineUpdate::Requested(_)
                    | EngineUpdate::Decided { .. } => {}
                },
                Fact::EngineRan { .. } | Fact::Faulted { .. } | Fact::Ended(_) => {
                    calls.extend(stretch.close());
                }
                _ => {}
            }
        }
        calls.extend(stretch.into_calls());
        calls
    }

    /// What the engine said last, if it is in the middle of an attempt.
    pub fn answer_so_far(&self) -> Option<String> {
        let mut pieces = Vec::new();
        for entry in self.entries.iter().rev() {
            match &entry.fact {
                Fact::EngineUpdate(update) => match update.as_ref() {
                    EngineUpdate::Text(text) => pieces.push(text.as_str()),
                    EngineUpdate::Tool(_) if !pieces.is_empty() => break,
                    EngineUpdate::Paused { .. } => break,
                    _ => {}
                },
                Fact::EngineRan { .. } | Fact::Faulted { .. } | Fact::Ended(_) => break,
                _ => {}
            }
        }
        let text: String = pieces.into_iter().rev().collect();
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }
}

/// The calls of an engine that has worked without a stop. Their IDs may be used again afterwards.
#[derive(Default)]
struct Stretch<'a> {
    from_updates: Vec<ReportedCall<'a>>,
    from_model: Vec<ReportedCall<'a>>,
    /// The index in `from_updates` of the latest call with each ID.
    updated: HashMap<&'a str, usize>,
    /// The ID and the index in `from_model` of each call that has no result yet, oldest first.
    unanswered: Vec<(Option<&'a str>, usize)>,
}

impl<'a> Stretch<'a> {
    fn read_update(&mut self, index: usize, entry: &Entry, tool: &'a EngineTool) {
        let is_by_daemon = tool.kind == EngineTool::MCP;
        let call = ReportedCall {
            first_entry: index,
            began_at: entry.at,
            updated_at: entry.at,
            tool: if is_by_daemon {
                &tool.title
            } else {
                &tool.kind
            },
            title: &tool.title,
            input: &tool.input,
            output: &tool.output,
            status: match tool.status {
                WorkStatus::Pending => CallStatus::Pending,
                WorkStatus::InProgress => CallStatus::InProgress,
                WorkStatus::Completed => CallStatus::Completed,
                WorkStatus::Failed => CallStatus::Failed,
            },
            is_by_daemon,
        };
        let earlier = self.updated.get(tool.id.as_str());
        match earlier.map(|position| &mut self.from_updates[*position]) {
            // A session that began after a crash counts its IDs from the start again.
            Some(earlier) if earlier.status.is_open() || !call.status.is_open() => {
                *earlier = ReportedCall {
                    first_entry: earlier.first_entry,
                    began_at: earlier.began_at,
                    ..call
                };
            }
            Some(_) | None => {
                self.updated.insert(&tool.id, self.from_updates.len());
                self.from_updates.push(call);
            }
        }
    }

    fn read_model_call(&mut self, index: usize, entry: &Entry, call: &'a EngineCall) {
        for message in &call.input {
            let EngineMessage::ToolResult { call_id, output } = message else {
                continue;
            };
            // A model call that is tried again sends the same results, which then answer nothing.
            let mut ids = self.unanswered.iter().map(|(id, _)| *id);
            if let Some(position) = ids.position(|id| id == call_id.as_deref()) {
                let (_, answered) = self.unanswered.remove(position);
                let answered = &mut self.from_model[answered];
                answered.output = output;
                answered.status = CallStatus::Completed;
                // The tool had ended by the time that this model call began.
                let took = chrono::TimeDelta::milliseconds(call.took_ms as i64);
                answered.updated_at = answered.began_at.max(entry.at - took);
            }
        }
        for asked in &call.calls {
            if asked.id.is_some() {
                self.unanswered.retain(|(id, _)| *id != asked.id.as_deref());
            }
            self.unanswered
                .push((asked.id.as_deref(), self.from_model.len()));
            self.from_model.push(ReportedCall {
                first_entry: index,
                began_at: entry.at,
                updated_at: entry.at,
                tool: &asked.name,
                title: &asked.name,
                input: &asked.arguments,
                output: "",
                status: CallStatus::InProgress,
                is_by_daemon: false,
            });
        }
    }

    /// Returns the calls, none of which can end any more, and starts a new stretch.
    fn close(&mut self) -> Vec<ReportedCall<'a>> {
        let mut calls = std::mem::take(self).into_calls();
        for call in calls.iter_mut().filter(|call| call.status.is_open()) {
            call.status = CallStatus::Unknown;
        }
        calls
    }

    fn into_calls(self) -> Vec<ReportedCall<'a>> {
        let (by_daemon, by_engine): (Vec<_>, Vec<_>) = self
            .from_updates
            .into_iter()
            .partition(|call| call.is_by_daemon);
        let mut calls = if by_engine.is_empty() {
            self.from_model
        } else {
            by_engine
        };
        // An engine reports an MCP call too, under the tool's name with a prefix of its own.
        let mcp_tools: BTreeSet<&str> = by_daemon.iter().map(|call| call.tool).collect();
        for tool in mcp_tools {
            let mut copies = by_daemon.iter().filter(|call| call.tool == tool).count();
            calls.retain(|call| {
                let is_copy = copies > 0 && is_name_of(call.title, tool);
                copies -= usize::from(is_copy);
                !is_copy
            });
        }
        calls.extend(by_daemon);
        calls.sort_by_key(|call| call.first_entry);
        calls
    }
}

fn is_name_of(title: &str, tool: &str) -> bool {
    title.ends_with(tool) && !title.contains(' ')
}

impl CallStatus {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Pending | Self::InProgress)
    }
}
