//! Whether each model can do what runs need of it.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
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

const ANOTHER_JUDGE: &str = "Name a stronger one under [judge] in rubric.toml.";
const PATIENCE: Duration = Duration::from_secs(120);

impl Doctor<'_> {
    pub(super) async fn models(&mut self) {
        let config = self.config;
        for alias in config
            .agents
            .values()
            .flat_map(Agent::models)
            .collect::<BTreeSet<_>>()
        {
            let Some(model) = config
                .settings
                .models
                .get(alias)
                .map(|model| model.settings(alias))
            else {
                continue;
            };
            let model = ModelSettings {
                timeout: model.timeout.min(PATIENCE),
                ..model
            };
            match Models::new(&config.settings, |name| name == alias) {
                Ok(models) => {
                    self.report(
                        &format!("model {alias}, tools"),
                        tool_call(&models, &model).await,
                    );
                    self.report(
                        &format!("model {alias}, verdict"),
                        verdict(&models, &model).await,
                    );
                    if config
                        .agents
                        .values()
                        .any(|agent| agent.judges().any(|it| it == alias))
                    {
                        self.report(
                            &format!("model {alias}, as a judge"),
                            judging(&models, &model).await,
                        );
                    }
                }
                Err(error) => self.report(&format!("model {alias}"), Err(error)),
            }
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

async fn tool_call(models: &Models, model: &ModelSettings) -> anyhow::Result<String> {
    let tools = [ToolSpec {
        name: "read_file".to_owned(),
        description: "Reads a file.".to_owned(),
        parameters: json!({ "type": "object", "properties": { "path": { "type": "string" } }, "required": ["path"] }),
    }];
    let messages = vec![Message::User("Read the file README.md.".into())];
    let reply = ask(
        models,
        model,
        &Prompt {
            system: "Use your tools.",
            messages,
            tools: tools.as_slice().into(),
            schema: None,
        },
    )
    .await?;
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

async fn verdict(models: &Models, model: &ModelSettings) -> anyhow::Result<String> {
    let schema = grade::verdict_schema(&["sum"]);
    let system = r#"You judge a statement. Reply with JSON alone: {"sum": {"reason": "…", "pass": true or false}}."#;
    let reply = ask(
        models,
        model,
        &Prompt::for_json(system, "Two and two make four.".to_owned(), schema),
    )
    .await?;
    grade::parse_verdict(&reply.text, &["sum"])
        .ok()
        .with_context(|| {
            format!(
                "it gave no verdict in JSON, but {:?}. Name another under [judge] in rubric.toml.",
                excerpt(&reply.text, 100)
            )
        })?;
    Ok(format!("{} gave a verdict in JSON", model.name))
}

/// A judge that passes everything would give verdicts in good form, and they would be worth nothing.
async fn judging(models: &Models, model: &ModelSettings) -> anyhow::Result<String> {
    let (system, attempts) = (grade::system_prompt(None), grade::bad_attempts());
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
            .map_err(|problem| anyhow!("its reply was no verdict: {problem}. {ANOTHER_JUDGE}"))?;
        passed.extend(answers.iter().any(|it| it.pass).then_some(*fault));
    }
    ensure!(
        passed.is_empty(),
        "it passed attempts that are known to be bad: {}. {ANOTHER_JUDGE}",
        passed.join("; ")
    );
    Ok(format!(
        "{} failed all {} attempts that are known to be bad",
        model.name,
        attempts.len()
    ))
}
