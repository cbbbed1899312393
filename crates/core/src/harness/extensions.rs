//! What an operator adds to an agent: commands as tools, MCP servers and hooks.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::grants::with_grants;
use super::{Argv, BaseUrl, positive_duration};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extensions {
    pub custom_tools: Vec<CustomTool>,
    pub mcp: BTreeMap<String, McpServer>,
    pub hooks: Vec<Hook>,
}

with_grants! {
    /// A command that the model can call. It runs in the workspace, and gets the call's arguments as JSON on
    /// standard input.
    pub struct CustomTool {
        pub name: String,
        pub description: String,
        /// A JSON Schema, or the name of a file that holds one.
        #[serde(default = "no_parameters")]
        pub parameters: Value,
        pub command: Argv,
        /// The tool has no side effects, so it may be run again after a crash, and in a dry run.
        #[serde(default)]
        pub read_only: bool,
        #[serde(default = "default_timeout", deserialize_with = "positive_duration")]
        #[serde(serialize_with = "humantime_serde::serialize")]
        #[schemars(with = "String")]
        pub timeout: Duration,
    }
}

with_grants! {
    pub struct McpServer {
        /// The command of a server that speaks on standard input and output.
        pub command: Option<Argv>,
        /// The address of a server that speaks streamable HTTP.
        pub url: Option<BaseUrl>,
        /// The entry of [secrets] that is sent to `url` as a bearer token.
        pub bearer: Option<String>,
        /// The server's tools that the agent may call. No other is offered.
        pub tools: Vec<String>,
        /// Those of `tools` that have no side effects.
        #[serde(default)]
        pub read_only: Vec<String>,
        /// The limit for starting the server, and for each call.
        #[serde(default = "default_timeout", deserialize_with = "positive_duration")]
        #[serde(serialize_with = "humantime_serde::serialize")]
        #[schemars(with = "String")]
        pub timeout: Duration,
    }
}

with_grants! {
    /// A command that runs at a fixed point of each run.
    pub struct Hook {
        pub on: Point,
        pub command: Argv,
        /// If any tools are listed, the hook runs only for their calls.
        #[serde(default)]
        pub tools: Vec<String>,
        /// Run the hook in trials too, even though it has secrets or a network.
        #[serde(default)]
        pub in_trials: bool,
        #[serde(default = "default_timeout", deserialize_with = "positive_duration")]
        #[serde(serialize_with = "humantime_serde::serialize")]
        #[schemars(with = "String")]
        pub timeout: Duration,
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
/// The point of a run at which a hook is called.
#[serde(rename_all = "snake_case")]
pub enum Point {
    BeforeRun,
    BeforeModel,
    AfterModel,
    BeforeTool,
    AfterTool,
    /// After each attempt's answer, and before its grading.
    AfterRun,
}

impl Point {
    pub fn is_around_tools(self) -> bool {
        matches!(self, Self::BeforeTool | Self::AfterTool)
    }
}

fn default_timeout() -> Duration {
    Duration::from_secs(60)
}

fn no_parameters() -> Value {
    json!({ "type": "object", "properties": {} })
}

/// One tool of one MCP server.
pub struct McpTool<'a> {
    /// The name that the model sees, which starts with the server's.
    pub name: String,
    pub server_name: &'a str,
    pub server: &'a McpServer,
    /// The name that the server knows it by.
    pub own_name: &'a String,
}

impl Extensions {
    pub fn mcp_tools(&self) -> impl Iterator<Item = McpTool<'_>> {
        self.mcp.iter().flat_map(|(server_name, server)| {
            server.tools.iter().map(move |tool| McpTool {
                name: format!("{server_name}_{}", tool.replace(['.', '/'], "_")),
                server_name,
                server,
                own_name: tool,
            })
        })
    }

    pub fn mcp_tool(&self, name: &str) -> Option<McpTool<'_>> {
        self.mcp_tools().find(|tool| tool.name == name)
    }

    pub fn custom_tool(&self, name: &str) -> Option<&CustomTool> {
        self.custom_tools.iter().find(|tool| tool.name == name)
    }

    /// Lists the name of each custom and MCP tool, and whether it can have side effects.
    pub fn tools(&self) -> impl Iterator<Item = (String, bool)> {
        let custom = self
            .custom_tools
            .iter()
            .map(|tool| (tool.name.clone(), !tool.read_only));
        let mcp = self.mcp_tools().map(|tool| {
            let is_read_only = tool.server.read_only.contains(tool.own_name);
            (tool.name, !is_read_only)
        });
        custom.chain(mcp)
    }

    /// Lists the hooks that run at `point`, in order. `tool` is the tool that is being called, if any.
    pub fn hooks_at(&self, point: Point, tool: Option<&str>) -> impl Iterator<Item = &Hook> {
        let is_for_tool = move |hook: &Hook| {
            hook.tools.is_empty() || hook.tools.iter().any(|name| Some(name.as_str()) == tool)
        };
        self.hooks
            .iter()
            .filter(move |hook| hook.on == point && is_for_tool(hook))
    }

    pub fn commands(&self) -> impl Iterator<Item = &Argv> {
        let tools = self.custom_tools.iter().map(|tool| &tool.command);
        let servers = self.mcp.values().flat_map(|server| &server.command);
        let hooks = self.hooks.iter().map(|hook| &hook.command);
        tools.chain(servers).chain(hooks)
    }
}
