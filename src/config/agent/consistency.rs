//! Checks that an agent's settings make sense together, once each has been validated by itself.

use std::collections::{BTreeMap, BTreeSet};

use ratchetd_core::harness::known_engines;
use ratchetd_core::harness::{
    Check, Command, Commands, Engine, EngineInput, EngineRequest, Point, ToolName,
};
use ratchetd_core::text::suggest;

use super::Agent;
use crate::config::read::{Problem, Problems, Validator};
use crate::config::rubric::Rubric;
use crate::config::settings::Settings;

/// No custom tool may take these names, even in an agent that does not have the built-in tool.
const RESERVED_TOOL_NAMES: [&str; 5] = [
    ToolName::REPORT_FINDING,
    ToolName::ASK_USER,
    ToolName::TASK,
    ToolName::TODO,
    ToolName::UPDATE_STATE,
];

pub(super) fn validate(agent: &Agent, settings: &Settings, problems: &mut Problems) {
    validate_recorded_tools(agent, problems);
    let validator = &mut Validator::new(&agent.source, problems);
    validate_improve(agent, validator);
    validate_model_or_engine(agent, validator);
    validate_known_engine(agent, settings, validator);
    validate_tool_names(agent, validator);
    validate_prices(agent, settings, validator);
    validate_timeouts(agent, settings, validator);
}

/// Runs the checks that need the other agents to be loaded.
pub(super) fn validate_with_subagents(
    agent: &Agent,
    agents: &BTreeMap<String, Agent>,
    problems: &mut Problems,
) {
    let validator = &mut Validator::new(&agent.source, problems);
    validate_subagents(agent, agents, validator);
    validate_gates_and_hooks(agent, agents, validator);
}

/// A case may record a call of a sub-agent's tool, so only an agent without sub-agents is checked.
fn validate_recorded_tools(agent: &Agent, problems: &mut Problems) {
    if !agent.subagents.is_empty() {
        return;
    }
    let tools = agent.tool_names();
    for (name, case) in &agent.cases {
        let path = agent.folder().join(format!("cases/{name}.toml"));
        for recording in &case.recorded {
            if let Err(message) = require_tool(&recording.tool, &tools) {
                problems.push(Problem::in_file(&path, format!("recorded: {message}")));
            }
        }
    }
}

fn validate_improve(agent: &Agent, validator: &mut Validator<'_>) {
    let mut require_known = |key: &str, name: &String, known: &[String]| {
        if !known.contains(name) {
            let suggestion = suggest(name, known.iter().map(String::as_str));
            validator.reject(key, format!("the agent has no `{name}`; {suggestion}"));
        }
    };
    for tool in &agent.improve.required_tools {
        require_known("improve.required_tools", tool, &agent.tool_names());
    }
    for (index, detector) in agent.improve.detectors.iter().enumerate() {
        if let Some(file) = &detector.file {
            let key = format!("improve.detectors[{index}].file");
            require_known(&key, file, &agent.wording_files());
        }
    }
    if agent.improve.is_automatic() && agent.rubric.is_none() {
        validator.reject("improve", "nothing could show a gain; add a rubric.toml");
    }
}

fn validate_model_or_engine(agent: &Agent, validator: &mut Validator<'_>) {
    let Some(engine) = &agent.engine else {
        validator.require(
            agent.model.is_some(),
            "model",
            "this key is missing; name one of [models], or add an `engine`",
        );
        return;
    };
    if agent.on.has_intent() && agent.model.is_none() {
        validator.reject("model", "`intent` needs one; name one of [models]");
    }
    if agent.rubric.as_ref().is_some_and(Rubric::is_judged) && agent.judge().is_none() {
        validator.reject("model", "judged criteria need one; name one of [models]");
    }
    validator.require(
        agent.fallback.is_none(),
        "fallback",
        "an engine cannot change its model in the middle of a run; remove this",
    );
    validator.require(
        agent.tools.is_empty() && agent.extensions.custom_tools.is_empty(),
        "tools",
        "an engine brings its own; remove this, and any other key that adds one",
    );
    validator.require(
        agent.approvals.commands.is_empty() || engine.speaks_acp(),
        "approvals.commands",
        "a plain engine's commands cannot be seen; remove this, or set engine.protocol = \"acp\"",
    );
    validator.require(
        agent.extensions.mcp.is_empty() || engine.speaks_acp(),
        "mcp",
        "a plain engine brings its own tools; remove this, or set engine.protocol = \"acp\"",
    );
    let has_tool_hooks = agent
        .extensions
        .hooks
        .iter()
        .any(|hook| hook.on.is_around_tools());
    validator.require(
        !has_tool_hooks || !engine.speaks_acp(),
        "hooks",
        "an engine's calls do not go through hooks on tools; remove those, and use [approvals]",
    );
    validator.require(
        !engine.speaks_acp() || engine.input == EngineInput::default(),
        "engine.input",
        "an ACP engine gets its task through the protocol; remove this",
    );
    validator.require(
        agent.workspace_config.read_repos.is_empty(),
        "read_repos",
        "an engine cannot see them; remove this",
    );
    validator.require(
        engine.price.is_none_or(|price| price.is_valid()),
        "engine.price",
        "write dollars per million tokens, 0 or above",
    );
    validate_gateway(engine, validator);
}

fn validate_known_engine(agent: &Agent, settings: &Settings, validator: &mut Validator<'_>) {
    let Some(engine) = &agent.engine else {
        return;
    };
    let api = agent.engine_model().and_then(|alias| {
        let model = settings.models.get(alias)?;
        Some(model.settings(alias).api)
    });
    for (key, message) in known_engines::problems(engine, api, &agent.approvals) {
        validator.reject(key, message);
    }
}

fn validate_gateway(engine: &Engine, validator: &mut Validator<'_>) {
    let variables = engine.grants().env;
    let in_command = |mark: &str| engine.command.0.iter().any(|word| word.contains(mark));
    validator.require(
        !in_command(Engine::MODEL_KEY),
        "engine.command",
        "other programs can read a command's arguments; put {model_key} in engine.env",
    );
    if engine.model.is_none() {
        for mark in [Engine::MODEL_URL, Engine::MODEL_KEY] {
            if in_command(mark) || variables.values().any(|value| value.contains(mark)) {
                let message = format!("{mark} needs engine.model; name one of [models] there");
                validator.reject("engine", message);
            }
        }
        validator.require(
            engine.hosted_tools.is_empty(),
            "engine.hosted_tools",
            "only calls through the daemon are checked; set engine.model, or remove this",
        );
        return;
    }
    validator.require(
        engine.price.is_none(),
        "engine.price",
        "the price of engine.model applies; remove this, and set it under [models] if need be",
    );
    for name in ["OPENAI_API_KEY", "ANTHROPIC_API_KEY"] {
        if engine.secrets().iter().any(|secret| secret == name) {
            let message = format!("with engine.model, the daemon keeps the key; remove {name}");
            validator.reject("engine.secrets", message);
        }
    }
}

fn validate_tool_names(agent: &Agent, validator: &mut Validator<'_>) {
    let mut taken: Vec<String> = agent.tools.iter().map(|tool| tool.name()).collect();
    for (name, _) in agent.extensions.tools() {
        if RESERVED_TOOL_NAMES.contains(&name.as_str()) || taken.contains(&name) {
            validator.reject(
                "custom_tools",
                format!("the name `{name}` is taken; choose another"),
            );
        }
        taken.push(name);
    }
}

/// A limit in dollars would not count the spending of a model or an engine that has no price.
fn validate_prices(agent: &Agent, settings: &Settings, validator: &mut Validator<'_>) {
    let Some(key) = agent.limits.dollar_key() else {
        return;
    };
    let mut unpriced_tables = BTreeSet::new();
    for name in agent.models() {
        if settings
            .models
            .get(name)
            .is_some_and(|model| model.price().is_none())
        {
            unpriced_tables.insert(format!("[models.{name}]"));
        }
    }
    if agent
        .engine
        .as_ref()
        .is_some_and(|engine| engine.price.is_none() && engine.model.is_none())
    {
        unpriced_tables.insert("[engine]".to_owned());
    }
    for table in unpriced_tables {
        let message =
            format!("a limit in dollars needs a `price` under {table}; add one, or limit tokens");
        validator.reject(&format!("limits.{key}"), message);
    }
}

/// The watchdog would end a criterion that runs past its deadline, each time that it was tried.
fn validate_timeouts(agent: &Agent, settings: &Settings, validator: &mut Validator<'_>) {
    let max_timeout = settings
        .watchdog
        .step_deadline
        .max(Commands::default().timeout);
    for criterion in agent.criteria() {
        let (Check::Command(Command { timeout, .. }) | Check::Repository { timeout, .. }) =
            &criterion.check
        else {
            continue;
        };
        if timeout.unwrap_or(agent.workspace_config.commands.timeout) > max_timeout {
            let message = format!(
                "the criterion `{}` may run for longer than watchdog.step_deadline; raise that",
                criterion.id
            );
            validator.reject("commands.timeout", message);
        }
    }
}

fn validate_subagents(
    agent: &Agent,
    agents: &BTreeMap<String, Agent>,
    validator: &mut Validator<'_>,
) {
    for name in &agent.subagents {
        let Some(subagent) = agents.get(name) else {
            let suggestion = suggest(name, agents.keys().map(String::as_str));
            validator.reject(
                "subagents",
                format!("there is no valid agent `{name}`; {suggestion}"),
            );
            continue;
        };
        let only_reads = !subagent.changes_files() && !subagent.runs_commands();
        if !agent.shares_files_with(subagent) && !only_reads {
            let message = format!(
                "`{name}` has another `repo`, so it may only read; remove that key, or its other tools and commands"
            );
            validator.reject("subagents", message);
        }
    }
}

/// Approvals and hooks apply to the calls of sub-agents too.
fn validate_gates_and_hooks(
    agent: &Agent,
    agents: &BTreeMap<String, Agent>,
    validator: &mut Validator<'_>,
) {
    let hooks = &agent.extensions.hooks;
    let with_subagents = agent.family(agents);
    let intercepts_calls = !agent.approvals.tools.is_empty()
        || !agent.approvals.commands.is_empty()
        || hooks.iter().any(|hook| hook.on.is_around_tools());
    let mut subagents = with_subagents.iter().skip(1);
    if intercepts_calls && let Some(subagent) = subagents.find(|subagent| subagent.engine.is_some())
    {
        let message = format!(
            "`{}` is an engine, whose calls would get past this agent's gates and hooks; remove it",
            subagent.name
        );
        validator.reject("subagents", message);
    }
    let has_reviewer = with_subagents.iter().any(|member| member.is_reviewer());
    for hook in hooks.iter().filter(|hook| hook.on == Point::BeforeTool) {
        let watches = |tool: ToolName| hook.tools.contains(&tool.name());
        if has_reviewer && watches(ToolName::RunCmd) && !watches(ToolName::ReportFinding) {
            validator.reject(
                "hooks",
                "a finding's `reproduce` would get past this hook on run_cmd; add report_finding to its `tools`",
            );
        }
    }
    // A misspelt name would leave a tool without its gate or its hook.
    let mut tools: Vec<String> = with_subagents
        .into_iter()
        .flat_map(Agent::tool_names)
        .collect();
    if agent.engine.as_ref().is_some_and(Engine::speaks_acp) {
        tools.extend(EngineRequest::gated_tools().map(ToolName::name));
    }
    for name in &agent.approvals.tools {
        validator.require_ok("approvals.tools", require_tool(name, &tools));
    }
    for name in hooks.iter().flat_map(|hook| &hook.tools) {
        validator.require_ok("hooks", require_tool(name, &tools));
    }
}

fn require_tool(name: &String, tools: &[String]) -> Result<(), String> {
    if tools.contains(name) {
        return Ok(());
    }
    let suggestion = suggest(name, tools.iter().map(String::as_str));
    Err(format!("the agent has no tool `{name}`; {suggestion}"))
}
