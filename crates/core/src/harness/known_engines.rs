//! The coding agents that are known by name, and what each needs to work as an engine.
//!
//! The protocol does not say how an agent finds its model, or when it asks for permission. Each has its own settings
//! for that, and they are supplied here. `tests/engines/run.py` tries them with the real programs.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Map, Value, json};

use super::{Api, Approvals, Engine, EngineRequest, Grants, ModelSettings, ToolName};
use crate::text::name_of;

/// The name under which an agent's own settings know the gateway.
const PROVIDER: &str = "ratchetd";
/// OpenCode and Claude Code keep this much of the window free for a reply, unless they are told otherwise.
const DEFAULT_OUTPUT_TOKENS: u32 = 32_000;

type Variables = BTreeMap<&'static str, Value>;

pub struct KnownEngine {
    /// The name that `init --engine` takes.
    pub name: &'static str,
    pub title: &'static str,
    pub command: &'static [&'static str],
    /// The package on npm.
    package: &'static str,
    /// The only API that it speaks, unless it speaks all.
    pub api: Option<Api>,
    asks_permission: bool,
    variables: fn(&Engine, Option<&ModelSettings>) -> Variables,
    session_meta: Option<fn(&Engine) -> Value>,
}

pub const ALL: &[KnownEngine] = &[
    KnownEngine {
        name: "opencode",
        title: "OpenCode",
        command: &["opencode", "acp"],
        package: "opencode-ai",
        api: None,
        asks_permission: true,
        variables: opencode_variables,
        session_meta: None,
    },
    KnownEngine {
        name: "claude-code",
        title: "Claude Code",
        command: &["claude-agent-acp"],
        package: "@agentclientprotocol/claude-agent-acp",
        api: Some(Api::Anthropic),
        asks_permission: true,
        variables: claude_variables,
        session_meta: Some(claude_session_meta),
    },
    KnownEngine {
        name: "codex",
        title: "Codex",
        command: &["codex-acp"],
        package: "@agentclientprotocol/codex-acp",
        api: Some(Api::OpenaiResponses),
        // It asks only when a command would leave its own sandbox, which cannot start inside ours.
        asks_permission: false,
        variables: codex_variables,
        session_meta: None,
    },
];

impl KnownEngine {
    pub fn install_command(&self) -> String {
        format!("npm install --global {}", self.package)
    }

    pub fn speaks(&self, api: Api) -> bool {
        self.api.is_none_or(|own| own == api)
    }

    /// Whether `word` names its program, or its package as `npx` takes it.
    fn is_named_by(&self, word: &str) -> bool {
        let after_package = word.strip_prefix(self.package);
        Path::new(word).ends_with(self.command[0])
            || after_package.is_some_and(|rest| rest.is_empty() || rest.starts_with('@'))
    }
}

/// Recognizes an ACP engine by its command.
pub fn find(engine: &Engine) -> Option<&'static KnownEngine> {
    if !engine.speaks_acp() {
        return None;
    }
    let mut words = engine.command.0.iter();
    words.find_map(|word| ALL.iter().find(|known| known.is_named_by(word)))
}

/// Returns the engine's grants, with the variables that a known one needs. Their placeholders are not yet replaced.
///
/// The operator's own value of a variable wins. If both values are JSON objects, it wins key by key.
pub fn grants(engine: &Engine, model: Option<&ModelSettings>) -> Grants {
    let mut grants = engine.grants();
    let Some(known) = find(engine) else {
        return grants;
    };
    for (name, mut value) in (known.variables)(engine, model) {
        if let Some(own) = grants.env.get(name) {
            match own.parse() {
                Ok(own @ Value::Object(_)) => merge(&mut value, own),
                _ => continue,
            }
        }
        let text = match value {
            Value::String(text) => text,
            other => other.to_string(),
        };
        grants.env.insert(name.to_owned(), text);
    }
    grants
}

/// Returns the `_meta` of the request for a new session.
pub fn session_meta(engine: &Engine) -> Option<Map<String, Value>> {
    let build = find(engine)?.session_meta?;
    build(engine).as_object().cloned()
}

/// Lists the settings that a known engine cannot honour, each with its key. `api` is that of `engine.model`.
pub fn problems(
    engine: &Engine,
    api: Option<Api>,
    approvals: &Approvals,
) -> Vec<(&'static str, String)> {
    if let Some(message) = protocol_mismatch(engine) {
        return vec![("engine.command", message)];
    }
    let Some(known) = find(engine) else {
        return Vec::new();
    };
    let title = known.title;
    let mut problems = Vec::new();
    if let (Some(needed), Some(api)) = (known.api, api)
        && needed != api
    {
        let message = format!(
            "{title} cannot call a model whose API is {}; name one with api = \"{}\", or use OpenCode, which speaks all",
            name_of(&api),
            name_of(&needed)
        );
        problems.push(("engine.model", message));
    }
    if !known.asks_permission {
        let message = format!(
            "{title} does not ask before it uses its own tools, so this would stop nothing; use approvals.publish, or another engine"
        );
        if !approvals.commands.is_empty() {
            problems.push(("approvals.commands", message.clone()));
        }
        let mut own_tools = EngineRequest::gated_tools().map(ToolName::name);
        if own_tools.any(|tool| approvals.tools.contains(&tool)) {
            problems.push(("approvals.tools", message));
        }
    }
    problems
}

/// Says how a known agent's command disagrees with `protocol`.
///
/// An ACP agent that is run as a plain engine exits quietly, and would seem to have made an attempt.
fn protocol_mismatch(engine: &Engine) -> Option<String> {
    let (program, arguments) = engine.command.0.split_first()?;
    let known = ALL.iter().find(|known| known.is_named_by(program))?;
    let title = known.title;
    let mut needed = known.command[1..].iter();
    let starts_acp = needed.all(|word| arguments.iter().any(|argument| argument == word));
    match (starts_acp, engine.speaks_acp()) {
        (true, false) => Some(format!(
            "this starts {title} as an ACP agent; add protocol = \"acp\" under [engine]"
        )),
        (false, true) => Some(format!(
            "this does not start {title} as an ACP agent; write command = {:?}",
            known.command
        )),
        (true, true) | (false, false) => None,
    }
}

fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (key, value) in over {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over,
    }
}

fn may_search_web(engine: &Engine) -> bool {
    engine.hosted_tools.iter().any(|tool| tool == "web_search")
}

/// Returns how long a reply may be, if the model's settings say so or its window is known.
fn output_tokens(model: &ModelSettings) -> Option<u32> {
    if let Some(tokens) = model.max_output_tokens {
        return Some(tokens.get());
    }
    let window = model.context_tokens?.get();
    Some(DEFAULT_OUTPUT_TOKENS.min(window / 4))
}

fn opencode_variables(_: &Engine, model: Option<&ModelSettings>) -> Variables {
    let mut config = json!({
        "permission": {
            "bash": "ask", "edit": "ask", "read": "ask", "glob": "ask", "grep": "ask", "webfetch": "ask",
            "websearch": "deny",
            // A sub-agent's request for permission is not passed on to the client, so the turn would hang.
            "task": "deny",
        },
        // By default, a rejected call ends the turn without an answer.
        "experimental": { "continue_loop_on_deny": true },
        // A title costs a call of the model, and a snapshot a copy of the tree. Nobody would see either.
        "agent": { "title": { "disable": true } },
        "snapshot": false,
        "share": "disabled",
    });
    if let Some(model) = model {
        merge(&mut config, opencode_provider(model));
    }
    Variables::from([
        ("OPENCODE_CONFIG_CONTENT", config),
        // A repository's own settings and plugins could turn the requests for permission off.
        ("OPENCODE_DISABLE_PROJECT_CONFIG", json!("1")),
        ("OPENCODE_PURE", json!("1")),
        ("OPENCODE_DISABLE_AUTOUPDATE", json!("1")),
        ("OPENCODE_DISABLE_LSP_DOWNLOAD", json!("1")),
        ("OPENCODE_DISABLE_MODELS_FETCH", json!("1")),
    ])
}

fn opencode_provider(model: &ModelSettings) -> Value {
    let (library, path) = match model.api {
        Api::Anthropic => ("@ai-sdk/anthropic", "/v1"),
        Api::OpenaiResponses => ("@ai-sdk/openai", ""),
        Api::OpenaiChat => ("@ai-sdk/openai-compatible", ""),
    };
    let mut facts = json!({});
    if let Some(output) = output_tokens(model) {
        // OpenCode takes a window of 0 as unknown.
        let context = model.context_tokens.map_or(0, u32::from);
        facts["limit"] = json!({ "context": context, "output": output });
    }
    if model.images {
        facts["modalities"] = json!({ "input": ["text", "image"], "output": ["text"] });
    }
    let url = format!("{}{path}", Engine::MODEL_URL);
    json!({
        "model": format!("{PROVIDER}/{}", model.name),
        "enabled_providers": [PROVIDER],
        "provider": { PROVIDER: {
            "npm": library,
            "options": { "baseURL": url, "apiKey": Engine::MODEL_KEY },
            "models": { &model.name: facts },
        } },
    })
}

fn claude_variables(_: &Engine, model: Option<&ModelSettings>) -> Variables {
    let mut variables = Variables::from([
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", json!("1")),
        // The attempt ends with the turn, so work in the background would be cut off.
        ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", json!("1")),
        // Otherwise its bash reads /etc/bash.bashrc, and the sandbox's refusal is in every command's output.
        ("SHLVL", json!("1")),
    ]);
    let Some(model) = model else {
        return variables;
    };
    variables.insert("ANTHROPIC_MODEL", json!(model.name));
    if let Some(tokens) = output_tokens(model) {
        variables.insert("CLAUDE_CODE_MAX_OUTPUT_TOKENS", json!(tokens));
    }
    // It takes the gateway for Anthropic's own server. Other servers refuse the newest features.
    if model.base_url.url().host_str() != Api::Anthropic.vendor_url().url().host_str() {
        variables.insert("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS", json!("1"));
    }
    variables
}

fn claude_session_meta(engine: &Engine) -> Value {
    // These would act after the attempt, or outside the tree whose changes are kept.
    let mut unwanted = vec![
        "CronCreate",
        "CronDelete",
        "CronList",
        "ScheduleWakeup",
        "EnterWorktree",
        "ExitWorktree",
        // Leaving plan mode is a request for permission whose options change what is asked afterwards.
        "EnterPlanMode",
        "ExitPlanMode",
    ];
    if engine.model.is_some() && !may_search_web(engine) {
        unwanted.push("WebSearch");
    }
    json!({ "claudeCode": { "options": {
        // A repository's own settings and hooks could turn the requests for permission off.
        "settingSources": [],
        // The adapter reads the mode from those settings all the same.
        "extraArgs": { "permission-mode": "default" },
        "strictMcpConfig": true,
        "disallowedTools": unwanted,
        "settings": {
            // By default it does not ask for what it takes to be harmless.
            "permissions": { "ask": ["Bash", "Edit", "Write", "NotebookEdit", "Read", "Glob", "Grep", "WebFetch"] },
            "skipWebFetchPreflight": true,
        },
    } } })
}

fn codex_variables(engine: &Engine, model: Option<&ModelSettings>) -> Variables {
    let mut config = json!({
        "analytics": { "enabled": false },
        // A login shell reads /etc/profile, which the sandbox refuses.
        "allow_login_shell": false,
        "features": { "plugins": false, "apps": false, "image_generation": false },
    });
    let mut variables = Variables::from([
        ("INITIAL_AGENT_MODE", json!("agent-full-access")),
        ("NO_BROWSER", json!("1")),
    ]);
    if let Some(model) = model {
        let provider = json!({
            "model": model.name,
            "model_provider": PROVIDER,
            "model_providers": { PROVIDER: {
                "name": PROVIDER, "base_url": Engine::MODEL_URL, "env_key": "OPENAI_API_KEY",
            } },
            "web_search": if may_search_web(engine) { "live" } else { "disabled" },
        });
        merge(&mut config, provider);
        if let Some(tokens) = model.context_tokens {
            config["model_context_window"] = json!(tokens);
        }
        variables.insert("MODEL_PROVIDER", json!(PROVIDER));
    }
    variables.insert("CODEX_CONFIG", config);
    variables
}

#[cfg(test)]
mod tests {
    use super::*;

    fn engine(command: &str, env: Value) -> Engine {
        let command: Vec<_> = command.split(' ').collect();
        serde_json::from_value(json!({ "command": command, "protocol": "acp", "env": env }))
            .unwrap()
    }

    #[test]
    fn an_engine_is_known_by_its_program_or_its_package() {
        for (command, name) in [
            ("opencode acp", Some("opencode")),
            ("/opt/node /opt/bin/claude-agent-acp", Some("claude-code")),
            ("npx -y @agentclientprotocol/codex-acp@2", Some("codex")),
            ("npx opencode-ai-fork", None),
            ("/opt/opencode/my-opencode", None),
        ] {
            let found = find(&engine(command, json!({})));
            assert_eq!(found.map(|known| known.name), name, "{command}");
        }
    }

    #[test]
    fn the_operators_variables_win_and_json_is_merged() {
        let own = json!({
            "OPENCODE_PURE": "0",
            "OPENCODE_CONFIG_CONTENT": r#"{"permission": {"read": "allow"}}"#,
        });
        let variables = grants(&engine("opencode acp", own), None).env;
        assert_eq!(variables["OPENCODE_PURE"], "0");
        let config: Value = variables["OPENCODE_CONFIG_CONTENT"].parse().unwrap();
        assert_eq!(config["permission"]["read"], "allow");
        assert_eq!(config["permission"]["bash"], "ask");
    }
}
