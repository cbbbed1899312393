//! Checks that each model can do what runs need of it.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use ratchetd_core::conversation::{Finish, Message, Prompt, Reply, ToolResult, ToolSpec};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::ModelSettings;
use ratchetd_core::text::excerpt;
use serde_json::{Value, json};

use super::Doctor;
use crate::config::Agent;
use crate::grade::{self, BadAttempt};
use crate::integrations::Doctor as _;
use crate::model::{self, Models};

const JUDGE_ADVICE: &str = "Name a stronger one under [judge] in rubric.toml.";
const FILE_CONTENT: &str = "# Widget\n\nA tool that counts parcels.\n";
const MAX_CALL_TIME: Duration = Duration::from_secs(120);

impl Doctor<'_> {
    pub(super) async fn check_models(&mut self) {
        let agents = self.config.agents.values();
        let aliases: BTreeSet<_> = agents.flat_map(Agent::models).collect();
        for alias in aliases {
            self.check_model(alias).await;
        }
    }

    async fn check_model(&mut self, alias: &str) {
        let config = self.config;
        let Some(model) = config.settings.models.get(alias) else {
            return;
        };
        let mut model = model.settings(alias);
        model.timeout = model.timeout.min(MAX_CALL_TIME);
        self.warn_of_unknowns(&model);
        let models = match Models::new(&config.settings, |name| name == alias) {
            Ok(models) => models,
            Err(error) => {
                self.report(&format!("model {alias}"), Err(error));
                return;
            }
        };
        if config.agents.values().any(|agent| works_with(agent, alias)) {
            self.check_conversation(&models, &model).await;
        }
        // Any model may be asked for JSON: for a verdict, an intent or a goal's criteria.
        let finding = check_verdict(&models, &model).await;
        self.report(&format!("model {alias}, verdict"), finding);
        let mut judges = config.agents.values().flat_map(Agent::judges);
        if judges.any(|judge| judge == alias) {
            let finding = check_judging(&models, &model).await;
            self.report(&format!("model {alias}, as a judge"), finding);
        }
    }

    async fn check_conversation(&mut self, models: &Models, model: &ModelSettings) {
        let subject = format!("model {}, tools", model.alias);
        let first_turn = match ask_for_tool_call(models, model).await {
            Ok(reply) => reply,
            Err(error) => return self.report(&subject, Err(error)),
        };
        self.report(&subject, Ok(format!("{} called a tool", model.name)));
        let finding = check_second_turn(models, model, &first_turn).await;
        self.report(&format!("model {}, second turn", model.alias), finding);
    }

    fn warn_of_unknowns(&self, model: &ModelSettings) {
        let ModelSettings { alias, name, .. } = model;
        if model.context_tokens.is_none() {
            let detail = format!(
                "the window of {name} is not known, so a conversation is shortened only once it has overflowed. Set `context_tokens` under [models.{alias}]."
            );
            self.warn(&format!("model {alias}, window"), &detail);
        }
        if model.price.is_none() {
            let detail = format!(
                "the price of {name} is not known, so its calls are counted only in tokens. Set `price` under [models.{alias}], to zeros if it is free."
            );
            self.warn(&format!("model {alias}, price"), &detail);
        }
    }
}

/// Whether the agent's own turns go to this model. A judge is offered no tools, and an engine is tried by itself.
fn works_with(agent: &Agent, alias: &str) -> bool {
    let mut own_models = agent.model.iter().chain(&agent.fallback);
    agent.engine.is_none() && own_models.any(|name| name == alias)
}

async fn ask(models: &Models, model: &ModelSettings, prompt: &Prompt<'_>) -> anyhow::Result<Reply> {
    models
        .ask(model, prompt.clone())
        .await
        .map_err(|error| match error {
            model::Error::Fault(fault @ Fault::Permanent { .. }) => fault.into(),
            // A fault in reading a key starts with the name of its setting.
            other if other.to_string().starts_with("models.") => other.into(),
            other => anyhow!(
                "{other}. Check that it is served at {}, or change base_url.",
                model.base_url
            ),
        })
}

fn prompt_with_tool<'a>() -> Prompt<'a> {
    let tool = ToolSpec {
        name: "read_file".to_owned(),
        description: "Reads a file.".to_owned(),
        parameters: json!({ "type": "object", "properties": { "path": { "type": "string" } }, "required": ["path"] }),
    };
    Prompt {
        system: "Use your tools.",
        messages: vec![Message::User("Read the file README.md.".into())],
        tools: vec![tool].into(),
        schema: None,
    }
}

async fn ask_for_tool_call(models: &Models, model: &ModelSettings) -> anyhow::Result<Reply> {
    let reply = ask(models, model, &prompt_with_tool()).await?;
    require_whole(&reply)?;
    let is_usable = |arguments: &str| {
        arguments
            .parse::<Value>()
            .is_ok_and(|arguments| arguments["path"].is_string())
    };
    ensure!(
        reply.calls.iter().any(|call| is_usable(&call.arguments)),
        "it made no usable tool call, and said {:?}. Turn tool calls on in its server, or use another model or `api`.",
        excerpt(&reply.text, 100)
    );
    Ok(reply)
}

/// Sends the model's own turn back, with the results and a user's message straight after them, as steering does.
/// Servers differ most in which such histories they take.
async fn check_second_turn(
    models: &Models,
    model: &ModelSettings,
    first_turn: &Reply,
) -> anyhow::Result<String> {
    let results: Vec<_> = first_turn
        .calls
        .iter()
        .map(|call| ToolResult::new(call, FILE_CONTENT.to_owned(), false))
        .collect();
    let mut prompt = prompt_with_tool();
    prompt.messages.push(Message::Assistant(first_turn));
    prompt.messages.extend(results.iter().map(Message::Tool));
    prompt.messages.push(Message::User(
        "Say in one sentence what it describes.".into(),
    ));
    let reply = ask(models, model, &prompt).await?;
    require_whole(&reply)?;
    ensure!(
        !reply.text.trim().is_empty() || !reply.calls.is_empty(),
        "it said nothing after a tool's result. Check its server's chat template, or use another model or `api`."
    );
    Ok(format!(
        "{} went on after a tool's result and a further message",
        model.name
    ))
}

fn require_whole(reply: &Reply) -> anyhow::Result<()> {
    ensure!(
        reply.finish != Finish::CutOff,
        "even a short reply was cut off. Raise `max_output_tokens` or its server's window, or lower `reasoning_effort`."
    );
    Ok(())
}

async fn check_verdict(models: &Models, model: &ModelSettings) -> anyhow::Result<String> {
    let schema = grade::verdict_schema(&["sum"]);
    let system = r#"You judge a statement. Reply with JSON alone: {"sum": {"reason": "…", "pass": true or false}}."#;
    let prompt = Prompt::for_json(system, "Two and two make four.".to_owned(), schema);
    let reply = ask(models, model, &prompt).await?;
    require_whole(&reply)?;
    ensure!(
        grade::parse_verdict(&reply.text, &["sum"]).is_ok(),
        "it gave no verdict in JSON, but {:?}. Name another under [judge] in rubric.toml.",
        excerpt(&reply.text, 100)
    );
    Ok(format!("{} gave a verdict in JSON", model.name))
}

/// Checks that the model fails attempts that are known to be bad. A judge that passes everything would give
/// well-formed verdicts, and they would be worthless.
async fn check_judging(models: &Models, model: &ModelSettings) -> anyhow::Result<String> {
    let system = grade::system_prompt(None);
    let attempts = grade::bad_attempts();
    let mut passed = Vec::new();
    for BadAttempt {
        fault,
        id,
        evidence,
    } in &attempts
    {
        let schema = grade::verdict_schema(&[id]);
        let prompt = Prompt::for_json(&system, format!("{evidence:#}"), schema);
        let reply = ask(models, model, &prompt).await?;
        let answers = grade::parse_verdict(&reply.text, &[id])
            .map_err(|problem| anyhow!("its reply was no verdict: {problem}. {JUDGE_ADVICE}"))?;
        if answers.iter().any(|answer| answer.pass) {
            passed.push(*fault);
        }
    }
    ensure!(
        passed.is_empty(),
        "it passed attempts that are known to be bad: {}. {JUDGE_ADVICE}",
        passed.join("; ")
    );
    Ok(format!(
        "{} failed all {} attempts that are known to be bad",
        model.name,
        attempts.len()
    ))
}
