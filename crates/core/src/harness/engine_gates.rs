//! Puts what an ACP engine asks permission for in the terms of our own tools, so that a gate means the same for both.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Approvals, ToolName};
use crate::conversation::ToolCall;

const MAX_LIVE_WAIT: Duration = Duration::from_secs(60);

/// Each of the protocol's kinds of tool, and the tools whose gates cover it. It is shown as the first of them.
///
/// Whoever may not empty a file unasked may not delete or move it either.
const KINDS: [(&str, &[ToolName]); 7] = {
    use ToolName::*;
    [
        ("execute", &[RunCmd]),
        ("edit", &[EditFile, WriteFile]),
        ("delete", &[DeleteFile, EditFile, WriteFile]),
        ("move", &[MoveFile, EditFile, WriteFile]),
        ("read", &[ReadFile]),
        ("search", &[Search, ListFiles]),
        ("fetch", &[FetchUrl]),
    ]
};

/// An engine's request for permission.
pub struct EngineRequest<'a> {
    pub kind: &'a str,
    pub title: &'a str,
    /// The shell's line, if the engine wants to run one.
    pub command: Option<&'a str>,
    /// Where the command runs, unless that is the top of the workspace.
    pub folder: Option<String>,
    pub paths: Vec<String>,
    pub input: &'a Value,
}

impl EngineRequest<'_> {
    /// Lists the tools that `approvals.tools` can name for an ACP engine.
    pub fn gated_tools() -> impl Iterator<Item = ToolName> {
        KINDS.iter().flat_map(|(_, tools)| tools.iter().copied())
    }

    /// Returns the call that people are shown. It has nothing that differs from one session to the next, such as an ID.
    pub fn as_call(&self) -> ToolCall {
        let known = KINDS.iter().find(|(kind, _)| *kind == self.kind);
        let name = match (known, self.command) {
            (Some((_, tools)), _) => tools[0].name(),
            (None, Some(_)) => ToolName::RunCmd.name(),
            (None, None) => "engine_tool".to_owned(),
        };
        let arguments = match self.command {
            Some(command) if name == ToolName::RunCmd.name() => self.command_arguments(command),
            // An editor's `command` may be only a verb, such as "create", so the rest of its input belongs to the call.
            Some(command) => {
                json!({ "command": command, "paths": self.paths, "input": self.input })
            }
            None => json!({ "title": self.title, "paths": self.paths, "input": self.input }),
        };
        ToolCall {
            id: None,
            name,
            arguments: arguments.to_string(),
        }
    }

    /// The same line does something else in another folder or environment, so an approval covers those too.
    fn command_arguments(&self, command: &str) -> Value {
        let mut arguments = json!({ "command": command });
        if let Some(folder) = &self.folder {
            arguments["cwd"] = json!(folder);
        }
        if !self.input["env"].is_null() {
            arguments["env"] = self.input["env"].clone();
        }
        arguments
    }
}

impl Approvals {
    /// How long an engine is kept running while people decide. After that, the run waits without it.
    pub fn live_wait(&self) -> Duration {
        MAX_LIVE_WAIT.min(self.timeout / 10)
    }

    /// Whether an engine's `call` must wait for a decision.
    pub fn gate_for_engine(&self, call: &ToolCall) -> bool {
        let mut kinds = KINDS.iter().map(|(_, tools)| *tools);
        let Some(tools) = kinds.find(|tools| tools[0].name() == call.name) else {
            return self.gate(call);
        };
        if tools.iter().any(|tool| self.tools.contains(&tool.name())) {
            return true;
        }
        match call.text("command") {
            // An engine may call a command a read or a search, and it is a command all the same.
            Some(command) => self.gate(&ToolCall {
                id: None,
                name: ToolName::RunCmd.name(),
                arguments: json!({ "command": command }).to_string(),
            }),
            // A command that is not told could be any of those that are gated.
            None => tools[0] == ToolName::RunCmd && !self.commands.is_empty(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gate_covers_the_same_acts_as_for_the_built_in_agent() {
        let approvals: Approvals =
            serde_json::from_value(json!({ "tools": ["write_file"], "commands": ["^git push"] }))
                .unwrap();
        for (kind, command, is_gated) in [
            ("execute", Some("make && git push"), true),
            ("execute", Some("git status"), false),
            ("execute", None, true),
            ("other", Some("git push"), true),
            ("search", Some("git push"), true),
            ("edit", None, true),
            ("delete", None, true),
            ("move", None, true),
            ("read", None, false),
            ("think", None, false),
        ] {
            let request = EngineRequest {
                kind,
                title: "A call",
                command,
                folder: None,
                paths: Vec::new(),
                input: &Value::Null,
            };
            let call = request.as_call();
            assert_eq!(approvals.gate_for_engine(&call), is_gated, "{call:?}");
        }
    }
}
