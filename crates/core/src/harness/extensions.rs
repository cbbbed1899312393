//! What an operator adds to an agent: commands as tools, MCP servers and hooks.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::program::with_grants;
use super::{Argv, BaseUrl, positive_duration};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extensions {
    pub custom_tools: Vec<CustomTool>,
    pub mcp: BTreeMap<String, McpServer>,
    pub hooks: Vec<Hook>,
}

with_grants! {
    /// It runs in the workspace, with its arguments as JSON on standard input.
    pub struct CustomTool {
        pub name: String,
        pub description: String,
        /// A JSON Schema, or the name of a file that holds one.
        #[serde(default = "no_parameters")]
        pub parameters: Value,
        pub command: Argv,
        /// It has no effect, so it may be run again after a crash, and in a dry run.
        #[serde(default)]
        pub read_only: bool,
        #[serde(default = "a_minute", deserialize_with = "positive_duration")]
        #[serde(serialize_with = "humantime_serde::serialize")]
        #[schemars(with = "String")]
        pub timeout: Duration,
    }
}

with_grants! {
    pub struct McpServer {
        /// For a server on standard input and output.
        pub command: Option<Argv>,
        /// For one on streamable HTTP.
        pub url: Option<BaseUrl>,
        /// The one of [secrets] that `url` gets as a bearer token.
        pub bearer: Option<String>,
        /// No other is offered.
        pub tools: Vec<String>,
        /// Those of them that have no effect.
        #[serde(default)]
        pub read_only: Vec<String>,
        /// For starting, and for each call.
        #[serde(default = "a_minute", deserialize_with = "positive_duration")]
        #[serde(serialize_with = "humantime_serde::serialize")]
        #[schemars(with = "String")]
        pub timeout: Duration,
    }
}

with_grants! {
    pub struct Hook {
        pub on: Point,
        pub command: Argv,
        /// Only around these.
        #[serde(default)]
        pub tools: Vec<String>,
        /// Run it in trials too, though it has secrets or a network.
        #[serde(default)]
        pub in_trials: bool,
        #[serde(default = "a_minute", deserialize_with = "positive_duration")]
        #[serde(serialize_with = "humantime_serde::serialize")]
        #[schemars(with = "String")]
        pub timeout: Duration,
    }
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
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

fn a_minute() -> Duration {
    Duration::from_secs(60)
}

fn no_parameters() -> Value {
    json!({ "type": "object", "properties": {} })
}

/// One tool of one MCP server.
pub struct McpTool<'a> {
    /// What the model calls it.
    pub name: String,
    pub server_name: &'a str,
    pub server: &'a McpServer,
    pub own_name: &'a String,
}

impl Extensions {
    pub fn mcp_tools(&self) -> impl Iterator<Item = McpTool<'_>> {
        self.mcp.iter().flat_map(|(server_name, server)| {
            server.tools.iter().map(move |own_name| {
                let name = format!("{server_name}_{}", own_name.replace(['.', '/'], "_"));
                McpTool {
                    name,
                    server_name,
                    server,
                    own_name,
                }
            })
        })
    }

    pub fn mcp_tool(&self, name: &str) -> Option<McpTool<'_>> {
        self.mcp_tools().find(|tool| tool.name == name)
    }

    pub fn custom_tool(&self, name: &str) -> Option<&CustomTool> {
        self.custom_tools.iter().find(|tool| tool.name == name)
    }

    /// Each tool's name, and whether it can have an effect.
    pub fn tools(&self) -> impl Iterator<Item = (String, bool)> {
        let custom = self
            .custom_tools
            .iter()
            .map(|tool| (tool.name.clone(), !tool.read_only));
        custom.chain(
            self.mcp_tools()
                .map(|tool| (tool.name, !tool.server.read_only.contains(tool.own_name))),
        )
    }

    /// In order.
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
        tools
            .chain(self.mcp.values().flat_map(|server| &server.command))
            .chain(self.hooks.iter().map(|hook| &hook.command))
    }
}
