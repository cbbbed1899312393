//! The `check` command, which validates the configuration without using the network.

use std::path::Path;

use ratchetd_core::text::{count, join};

use super::forge_limits;
use crate::app::doctor;
use crate::app::terminal::Terminal;
use crate::config::{Agent, CalendarSource, Config, DaemonRole, Retention, Rubric, missing_files};
use crate::integrations::{self, Purpose};
use crate::workspace::check_signing_key;

pub async fn check(path: &Path, role: DaemonRole) -> anyhow::Result<()> {
    let config = load(path, role)?;
    config.check_environment(role)?;
    // Building a client sends nothing, and shows whether its key can be used.
    integrations::connect(&config.settings, Purpose::Daemon)?;

    let terminal = Terminal::new(config.redactor());
    let heading = ["AGENT", "MODEL", "CRITERIA", "TRIGGERS"];
    terminal.print_table(heading, config.agents.values().map(row));
    for (alias, model) in &config.settings.models {
        if let Some(lookup) = model.describe_lookup() {
            terminal.print(format!("\nmodels.{alias} is {lookup}."));
        }
    }
    if let Some(gitea) = &config.settings.gitea {
        for (name, agent) in &config.agents {
            let limits = forge_limits::of_gitea(agent, gitea);
            if !limits.is_empty() {
                terminal.print(format!(
                    "\nWhat Gitea cannot do for {name}:\n  {}",
                    limits.join("\n  ")
                ));
            }
        }
    }
    if config.agents.values().any(Agent::runs_commands) {
        let sandbox = doctor::examine_sandbox(&config).await?;
        terminal.print(format!("\n{}", sandbox.description));
    }
    for (forge, key) in config.settings.signing_keys() {
        terminal.print(format!(
            "\nOn {}, {}.",
            forge.name,
            check_signing_key(forge, key)?
        ));
    }
    for warning in warnings(&config) {
        terminal.warn(warning);
    }
    let agents = count(config.agents.len(), "agent");
    terminal.print(format!("\n{} is valid, with {agents}.", path.display()));
    Ok(())
}

/// Loads the configuration. If only the agents are invalid, the error also names the secrets that cannot be read.
fn load(path: &Path, role: DaemonRole) -> anyhow::Result<Config> {
    let problems = match Config::load(path) {
        Ok(config) => return Ok(config),
        Err(problems) => problems,
    };
    if let Ok(config) = Config::load_without_agents(path)
        && let Err(secrets) = config.check_environment(role)
    {
        anyhow::bail!("{problems}\n{secrets}");
    }
    Err(problems.into())
}

fn warnings(config: &Config) -> Vec<String> {
    let settings = &config.settings;
    let mut warnings = Vec::new();
    for (name, agent) in &config.agents {
        if !agent.limits.for_day().is_set() {
            warnings.push(format!("{name} has no daily limit; set limits.daily_tokens or limits.daily_usd in its agent.toml"));
        }
    }
    for (name, calendar) in &settings.calendars {
        if let Ok(CalendarSource::File(path)) = calendar.feed()
            && !path.is_file()
        {
            warnings.push(format!(
                "calendars.{name}.path is {}, which is not there",
                path.display()
            ));
        }
    }
    warnings.extend(config.agents.values().flat_map(missing_file_warnings));
    for (name, agent) in &config.agents {
        for weakness in agent.rubric.iter().flat_map(Rubric::weaknesses) {
            warnings.push(format!("in {name}'s rubric, {weakness}"));
        }
    }
    if let Some(file) = &settings.telemetry.outcomes_file
        && let Some(folder) = file.parent()
        && !folder.is_dir()
    {
        warnings.push(format!(
            "telemetry.outcomes_file is in {}, which does not exist yet",
            folder.display()
        ));
    }
    let Retention { runs, keys } = settings.retention;
    if runs.max(keys) < Retention::default().keys {
        let warning =
            "retention.keys is under 8 days, so an event that is sent again late may run twice";
        warnings.push(warning.to_owned());
    }
    warnings
}

fn missing_file_warnings(agent: &Agent) -> Vec<String> {
    let engine_command = agent.engine.iter().map(|engine| &engine.command);
    let commands = engine_command.chain(agent.extensions.commands());
    let mut warnings = Vec::new();
    for file in commands.flat_map(missing_files) {
        warnings.push(format!(
            "{} runs {file}, which is not beside its agent.toml; only an engine or a tool can find it in the repository",
            agent.name
        ));
    }
    warnings
}

fn row(agent: &Agent) -> [String; 4] {
    let model = match &agent.model {
        Some(model) if agent.engine.is_none() => model,
        _ => "(engine)",
    };
    let criteria = agent.rubric.iter().flat_map(|rubric| &rubric.criteria);
    let criteria = join(criteria.map(|criterion| &criterion.id), ", ");
    let triggers = join(describe_triggers(agent), "; ");
    [
        agent.name.clone(),
        model.to_owned(),
        or_none(criteria),
        or_none(triggers),
    ]
}

fn describe_triggers(agent: &Agent) -> Vec<String> {
    let mut triggers = Vec::new();
    for integration in integrations::ALL {
        triggers.extend(integration.describe_triggers(&agent.on));
    }
    for schedule in &agent.on.schedule {
        if let Some(next) = schedule.timetable().next_after(chrono::Utc::now()) {
            let next = next.with_timezone(&schedule.timezone);
            triggers.push(format!("next at {}", next.format("%a %F %T %Z")));
        }
    }
    triggers
}

fn or_none(list: String) -> String {
    if list.is_empty() {
        "none".to_owned()
    } else {
        list
    }
}
