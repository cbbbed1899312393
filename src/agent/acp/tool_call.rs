//! Merges what an agent tells of one tool call, which comes in pieces.

use std::path::{Path, PathBuf};

use agent_client_protocol::v1::schema::{
    ContentBlock, ToolCallContent, ToolCallStatus, ToolCallUpdateFields, ToolKind,
};
use ratchetd_core::run::{EngineTool, WorkStatus};
use ratchetd_core::text::join;
use serde_json::Value;

use super::{PermissionId, PermissionRequest, shorten, tool_input};

const MAX_TITLE_BYTES: usize = 1000;
const MAX_FIELD_BYTES: usize = 16 << 10;

pub struct ToolCall {
    /// What is reported of the call. Its texts are cut.
    pub summary: EngineTool,
    kind: ToolKind,
    /// The input and the paths are kept whole until the call ends, because a gate must see all of them.
    input: Value,
    input_bytes: usize,
    paths: Vec<PathBuf>,
}

impl ToolCall {
    pub fn new(id: String) -> Self {
        Self {
            summary: EngineTool {
                id,
                kind: kind_name(ToolKind::Other).to_owned(),
                ..EngineTool::default()
            },
            kind: ToolKind::Other,
            input: Value::Null,
            input_bytes: 0,
            paths: Vec::new(),
        }
    }

    /// Takes in an update, and says whether it is worth a report. More output from a running call is not.
    pub fn merge(&mut self, fields: ToolCallUpdateFields) -> bool {
        let before = self.summary.clone();
        if let Some(title) = &fields.title {
            self.summary.title = shorten(title, MAX_TITLE_BYTES);
        }
        if let Some(kind) = fields.kind.filter(|kind| *kind != ToolKind::Other) {
            self.kind = kind;
            self.summary.kind = kind_name(kind).to_owned();
        }
        if let Some(status) = fields.status {
            self.summary.status = work_status(status);
        }
        if let Some(output) = output_of(&fields) {
            self.summary.output = shorten(&output, MAX_FIELD_BYTES);
        }
        self.paths.extend(paths_of(&fields));
        self.paths.sort();
        self.paths.dedup();
        if let Some(input) = fields.raw_input {
            self.merge_input(input);
        }
        if self.summary.status.has_ended() {
            self.input = Value::Null;
            self.input_bytes = 0;
            self.paths = Vec::new();
        }
        let after = &self.summary;
        let has_late_output = after.status.has_ended() && after.output != before.output;
        let has_first_input = before.input.is_empty() && !after.input.is_empty();
        after.status != before.status
            || after.title != before.title
            || has_first_input
            || has_late_output
    }

    /// Keeps the fields that an update lacks. OpenCode's request for permission holds less than its tool call did.
    fn merge_input(&mut self, input: Value) {
        match (&mut self.input, input) {
            (_, Value::Null) => return,
            (_, Value::Object(fields)) if fields.is_empty() => return,
            (Value::Object(known), Value::Object(fields)) => known.extend(fields),
            (known, input) => *known = input,
        }
        let json = self.input.to_string();
        self.input_bytes = json.len();
        self.summary.input = shorten(&json, MAX_FIELD_BYTES);
    }

    /// Returns the size of what is kept whole.
    pub fn held_bytes(&self) -> usize {
        let path_bytes: usize = self.paths.iter().map(|path| path.as_os_str().len()).sum();
        self.input_bytes + path_bytes
    }

    pub fn as_request(&self, id: PermissionId, cwd: &Path) -> PermissionRequest {
        let mut paths = tool_input::paths(&self.input);
        paths.extend_from_slice(&self.paths);
        for path in &mut paths {
            *path = tool_input::relative_to(cwd, path);
        }
        paths.sort();
        paths.dedup();
        PermissionRequest {
            id,
            title: self.summary.title.clone(),
            kind: kind_name(self.kind),
            // A title may be the command or only describe it, so it never stands in for one.
            command: tool_input::command(&self.input),
            folder: tool_input::folder(&self.input, cwd),
            paths,
            input: self.input.clone(),
        }
    }
}

/// Returns the text that is meant for people, or else the raw output.
fn output_of(fields: &ToolCallUpdateFields) -> Option<String> {
    let texts = fields
        .content
        .iter()
        .flatten()
        .filter_map(|content| match content {
            ToolCallContent::Content(content) => match &content.content {
                ContentBlock::Text(text) => Some(text.text.clone()),
                _ => None,
            },
            ToolCallContent::Diff(diff) => Some(format!("A change to {}", diff.path.display())),
            _ => None,
        });
    let text = join(texts, "\n");
    if !text.is_empty() {
        return Some(text);
    }
    match fields.raw_output.as_ref()? {
        Value::Null => None,
        Value::String(text) => Some(text.clone()),
        output => Some(output.to_string()),
    }
}

fn paths_of(fields: &ToolCallUpdateFields) -> Vec<PathBuf> {
    let located = fields
        .locations
        .iter()
        .flatten()
        .map(|location| &location.path);
    let changed = fields
        .content
        .iter()
        .flatten()
        .filter_map(|content| match content {
            ToolCallContent::Diff(diff) => Some(&diff.path),
            _ => None,
        });
    located.chain(changed).cloned().collect()
}

fn work_status(status: ToolCallStatus) -> WorkStatus {
    match status {
        ToolCallStatus::InProgress => WorkStatus::InProgress,
        ToolCallStatus::Completed => WorkStatus::Completed,
        ToolCallStatus::Failed => WorkStatus::Failed,
        _ => WorkStatus::Pending,
    }
}

fn kind_name(kind: ToolKind) -> &'static str {
    match kind {
        ToolKind::Read => "read",
        ToolKind::Edit => "edit",
        ToolKind::Delete => "delete",
        ToolKind::Move => "move",
        ToolKind::Search => "search",
        ToolKind::Execute => "execute",
        ToolKind::Think => "think",
        ToolKind::Fetch => "fetch",
        ToolKind::SwitchMode => "switch_mode",
        _ => "other",
    }
}
