//! `check`

use std::path::Path;

use ratchetd_core::text::{count, join};

use crate::app::doctor;
use crate::app::terminal::Terminal;
use crate::config::{Agent, Config, DaemonRole, Feed, Retention, Rubric, missing_files};
use crate::integrations::{self, Purpose};

pub async fn check(path: &Path, duty: DaemonRole) -> anyhow::Result<()> {
    let config = Config::load(path).map_err(|problems| {
        match Config::load_without_agents(path).map(|bare| bare.check_environment(duty)) {
            Ok(Err(secrets)) => anyhow::anyhow!("{problems}\n{secrets}"),
            Ok(Ok(())) | Err(_) => problems.into(),
        }
    })?;
    config.check_environment(duty)?;
    // Building a client sends nothing, and shows whether its key can be used.
    integrations::connect(&config.settings, Purpose::Daemon)?;

    let terminal = Terminal::new(config.redactor());
    terminal.table(
        ["AGENT", "MODEL", "CRITERIA", "TRIGGERS"],
        config.agents.values().map(row),
    );
    if config.agents.values().any(Agent::runs_commands) {
        terminal.say(format!("\n{}", doctor::sandbox(&config).await?));
    }
    for warning in warnings(&config) {
        terminal.warn(warning);
    }
    terminal.say(format!(
        "\n{} is valid, with {}.",
        path.display(),
        count(config.agents.len(), "agent")
    ));
    Ok(())
}

fn warnings(config: &Config) -> impl Iterator<Item = String> {
    let unlimited = config.agents.values().filter(|agent| !agent.limits.for_day().is_set()).map(|agent| {
        format!(
            "{} has no daily limit; set limits.daily_tokens or limits.daily_usd in its agent.toml",
            agent.name
        )
    });
    let programs = config.agents.values().flat_map(|agent| {
        let commands = agent.engine.iter().map(|engine| &engine.command).chain(agent.extensions.commands());
        commands.flat_map(missing_files).map(move |word| {
            format!(
                "{} runs {word}, which is not beside its agent.toml; only an engine or a tool can find it in the repository",
                agent.name
            )
        })
    });
    let rubrics = config.agents.values().flat_map(|agent| {
        agent
            .rubric
            .iter()
            .flat_map(Rubric::weaknesses)
            .map(move |why| format!("in {}'s rubric, {why}", agent.name))
    });
    let Retention { runs, keys } = config.settings.retention;
    let is_forgetful = runs.max(keys) < Retention::default().keys;
    let nowhere = config
        .settings
        .telemetry
        .outcomes_file
        .iter()
        .filter_map(|file| file.parent())
        .filter(|folder| !folder.is_dir());
    let nowhere = nowhere.map(|folder| {
        format!(
            "telemetry.outcomes_file is in {}, which does not exist yet",
            folder.display()
        )
    });
    let calendars = config
        .settings
        .calendars
        .iter()
        .filter_map(|(name, calendar)| match calendar.feed() {
            Ok(Feed::File(path)) if !path.is_file() => Some(format!(
                "calendars.{name}.path is {}, which is not there",
                path.display()
            )),
            _ => None,
        });
    unlimited
        .chain(calendars)
        .chain(programs)
        .chain(rubrics)
        .chain(nowhere)
        .chain(is_forgetful.then(|| {
            "retention.keys is under 8 days, so an event that is sent again late may run twice"
                .to_owned()
        }))
}

fn row(agent: &Agent) -> [String; 4] {
    let triggers = integrations::ALL
        .iter()
        .flat_map(|integration| integration.describe_triggers(&agent.on));
    let schedules = agent.on.schedule.iter().filter_map(|schedule| {
        let next = schedule
            .timetable()
            .next_after(chrono::Utc::now())?
            .with_timezone(&schedule.timezone);
        Some(format!("next at {}", next.format("%a %F %T %Z")))
    });
    let or_none = |list: String| {
        if list.is_empty() {
            "none".to_owned()
        } else {
            list
        }
    };
    let criteria = agent
        .rubric
        .iter()
        .flat_map(|rubric| &rubric.criteria)
        .map(|criterion| &criterion.id);
    [
        agent.name.clone(),
        agent
            .model
            .clone()
            .filter(|_| agent.engine.is_none())
            .unwrap_or_else(|| "(engine)".to_owned()),
        or_none(join(criteria, ", ")),
        or_none(join(triggers.chain(schedules), "; ")),
    ]
}
