//! Validates an agent's custom tools, MCP servers and hooks, and resolves the files that they name.

use ratchetd_core::harness::{CustomTool, Extensions, Hook, McpServer};

use super::program::resolve_files;
use crate::config::read::{Validator, load_json_schema, validate_name};
use crate::config::settings::Settings;

pub(super) fn resolve(
    extensions: &mut Extensions,
    settings: &Settings,
    validator: &mut Validator<'_>,
) {
    validator.each(
        "custom_tools",
        &mut extensions.custom_tools,
        |tool, validator| {
            resolve_custom_tool(tool, settings, validator);
        },
    );
    validator.each("hooks", &mut extensions.hooks, |hook, validator| {
        resolve_hook(hook, settings, validator);
    });
    for (name, server) in &mut extensions.mcp {
        resolve_mcp_server(
            server,
            settings,
            &mut validator.table(format!("mcp.{name}")),
        );
    }
    for tool in extensions.mcp_tools() {
        if let Err(message) = validate_name(&tool.name) {
            let key = format!("mcp.{}.tools", tool.server_name);
            validator.reject(&key, format!("`{}`: {message}", tool.name));
        }
    }
}

fn resolve_custom_tool(tool: &mut CustomTool, settings: &Settings, validator: &mut Validator<'_>) {
    resolve_files(&mut tool.command, validator.folder());
    validator.require_ok("name", validate_name(&tool.name));
    validator.require_text("description", [&tool.description]);
    settings.require_secrets("secrets", tool.secrets(), validator);
    match load_json_schema(tool.parameters.take(), validator.folder()) {
        Ok(schema) if schema["type"] == "object" => tool.parameters = schema,
        Ok(_) => validator.reject("parameters", "its `type` must be \"object\""),
        Err(message) => validator.reject("parameters", message),
    }
}

fn resolve_hook(hook: &mut Hook, settings: &Settings, validator: &mut Validator<'_>) {
    resolve_files(&mut hook.command, validator.folder());
    settings.require_secrets("secrets", hook.secrets(), validator);
    validator.require(
        hook.on.is_around_tools() || hook.tools.is_empty(),
        "tools",
        "goes only with before_tool and after_tool",
    );
}

fn resolve_mcp_server(server: &mut McpServer, settings: &Settings, validator: &mut Validator<'_>) {
    if let Some(command) = &mut server.command {
        resolve_files(command, validator.folder());
    }
    let is_remote = server.url.is_some();
    validator.require(
        server.command.is_some() != is_remote,
        "command",
        "set either this or `url`",
    );
    if is_remote {
        validator.require(
            server.secrets().is_empty(),
            "secrets",
            "a server at a `url` takes `bearer`",
        );
    } else {
        validator.require(
            server.bearer.is_none(),
            "bearer",
            "a `command` takes `secrets`",
        );
    }
    validator.require(
        !server.tools.is_empty(),
        "tools",
        "is empty; list those that the agent may call",
    );
    validator.require(
        server
            .read_only
            .iter()
            .all(|tool| server.tools.contains(tool)),
        "read_only",
        "each must be in `tools`",
    );
    settings.require_secrets("secrets", server.secrets(), validator);
    settings.require_secrets("bearer", &server.bearer, validator);
}
