//! Checks an agent's custom tools, MCP servers and hooks.

use std::path::Path;

use ratchetd_core::harness::{Extensions, McpTool, Point};

use super::program::resolve_files;
use super::written::load_schema;
use super::{Checker, check_name};

pub(super) fn check(extensions: &mut Extensions, folder: &Path, checker: &mut Checker<'_>) {
    checker.each(
        "custom_tools",
        &mut extensions.custom_tools,
        |tool, checker| {
            resolve_files(&mut tool.command, folder);
            checker.accept("name", check_name(&tool.name));
            checker.none_blank("description", [&tool.description]);
            checker.secrets("secrets", &tool.secrets);
            match load_schema(tool.parameters.take(), folder) {
                Ok(schema) if schema["type"] == "object" => tool.parameters = schema,
                Ok(_) => checker.refuse("parameters", "its `type` must be \"object\""),
                Err(why) => checker.refuse("parameters", why),
            }
        },
    );
    checker.each("hooks", &mut extensions.hooks, |hook, checker| {
        resolve_files(&mut hook.command, folder);
        checker.secrets("secrets", &hook.secrets);
        let is_around_tools = matches!(hook.on, Point::BeforeTool | Point::AfterTool);
        checker.require(
            is_around_tools || hook.tools.is_empty(),
            "tools",
            "goes only with before_tool and after_tool",
        );
    });
    for (name, server) in &mut extensions.mcp {
        let at = |key: &str| format!("mcp.{name}.{key}");
        server
            .command
            .iter_mut()
            .for_each(|command| resolve_files(command, folder));
        checker.require(
            server.command.is_some() != server.url.is_some(),
            &at("command"),
            "set either this or `url`",
        );
        checker.require(
            server.url.is_none() || server.secrets.is_empty(),
            &at("secrets"),
            "a server at a `url` takes `bearer`",
        );
        checker.require(
            server.url.is_some() || server.bearer.is_none(),
            &at("bearer"),
            "a `command` takes `secrets`",
        );
        checker.require(
            !server.tools.is_empty(),
            &at("tools"),
            "is empty; list those that the agent may call",
        );
        checker.require(
            server
                .read_only
                .iter()
                .all(|tool| server.tools.contains(tool)),
            &at("read_only"),
            "each must be in `tools`",
        );
        checker.secrets(&at("secrets"), &server.secrets);
        checker.secrets(&at("bearer"), &server.bearer);
    }
    for McpTool {
        name, server_name, ..
    } in extensions.mcp_tools()
    {
        checker.accept(
            &format!("mcp.{server_name}.tools"),
            check_name(&name).map_err(|why| format!("`{name}`: {why}")),
        );
    }
}
