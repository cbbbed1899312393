//! Checks that each model can do what runs need of it.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{anyhow, ensure};
use ratchetd_core::conversation::{Message, Prompt, Reply, ToolSpec};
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
        let models = match Models::new(&config.settings, |name| name == alias) {
            Ok(models) => models,
            Err(error) => {
                self.report(&format!("model {alias}"), Err(error));
                return;
            }
        };
        let finding = check_tool_call(&models, &model).await;
        self.report(&format!("model {alias}, tools"), finding);
        let finding = check_verdict(&models, &model).await;
        self.report(&format!("model {alias}, verdict"), finding);
        let mut judges = config.agents.values().flat_map(Agent::judges);
        if judges.any(|judge| judge == alias) {
            let finding = check_judging(&models, &model).await;
            self.report(&format!("model {alias}, as a judge"), finding);
        }
    }
}

async fn ask(models: &Models, model: &ModelSettings, prompt: &Prompt<'_>) -> anyhow::Result<Reply> {
    models
        .ask(model, prompt.clone())
        .await
        .map_err(|error| match error {
            model::Error::Fault(fault @ Fault::Permanent { .. }) => fault.into(),
            other => anyhow!(
                "{other}. Check that it is served at {}, or change base_url.",
                model.base_url
            ),
        })
}

async fn check_tool_call(models: &Models, model: &ModelSettings) -> anyhow::Result<String> {
    let tools = [ToolSpec {
        name: "read_file".to_owned(),
        description: "Reads a file.".to_owned(),
        parameters: json!({ "type": "object", "properties": { "path": { "type": "string" } }, "required": ["path"] }),
    }];
    let prompt = Prompt {
        system: "Use your tools.",
        messages: vec![Message::User("Read the file README.md.".into())],
        tools: tools.as_slice().into(),
        schema: None,
    };
    let reply = ask(models, model, &prompt).await?;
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
    Ok(format!("{} called a tool", model.name))
}

async fn check_verdict(models: &Models, model: &ModelSettings) -> anyhow::Result<String> {
    let schema = grade::verdict_schema(&["sum"]);
    let system = r#"You judge a statement. Reply with JSON alone: {"sum": {"reason": "…", "pass": true or false}}."#;
    let prompt = Prompt::for_json(system, "Two and two make four.".to_owned(), schema);
    let reply = ask(models, model, &prompt).await?;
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
