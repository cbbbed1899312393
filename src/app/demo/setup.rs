//! Sets the demo up in a temporary folder: the sample data, the shipped agents and a configuration.

use std::path::Path;

use anyhow::Context;
use chrono::{TimeDelta, Utc};
use ratchetd_core::harness::Approver;
use ratchetd_core::schedule::Cron;
use serde_json::json;

use super::fixtures::{self, write_files};
use super::stand_ins::{APPROVER, GITHUB_SECRET, SLACK_SECRET};
use crate::app::init;
use crate::config::Config;
use crate::store::locate_server;

const AGENTS: [&str; 4] = ["docs", "pr-helper", "reviewer", "briefing"];
const TICK_DELAY: TimeDelta = TimeDelta::seconds(5);

pub struct ModelEndpoint {
    pub name: String,
    pub url: String,
    pub api: String,
}

pub async fn prepare(
    folder: &Path,
    stand_ins_url: &str,
    real_model: Option<&ModelEndpoint>,
) -> anyhow::Result<Config> {
    fixtures::create_repositories(&folder.join("git")).await?;
    let agent_files: Vec<_> = AGENTS.into_iter().flat_map(init::shipped_agent).collect();
    write_files(folder, &agent_files)?;
    let settings = settings(folder, stand_ins_url, real_model)?;
    write_files(folder, &[("ratchetd.toml", &settings)])?;
    write_files(folder, &[("team.ics", &fixtures::calendar())])?;

    let mut config = Config::load(&folder.join("ratchetd.toml"))?;
    // The server is located now, because a first download of it could outlast the wait for the tick.
    config.settings.nats.server_bin = Some(locate_server(None).await?);
    let docs = config
        .agents
        .get_mut("docs")
        .context("the docs agent is missing")?;
    docs.approvals.publish = true;
    docs.approvals.approvers = vec![Approver(format!("slack:{APPROVER}"))];
    make_schedules_due_soon(&mut config)?;
    Ok(config)
}

fn make_schedules_due_soon(config: &mut Config) -> anyhow::Result<()> {
    let due = Utc::now() + TICK_DELAY;
    let cron = due.format("%-S %-M %-H %-d %-m *").to_string();
    for agent in config.agents.values_mut() {
        for schedule in &mut agent.on.schedule {
            schedule.cron = Cron::try_from(cron.clone()).map_err(anyhow::Error::msg)?;
            schedule.timezone = chrono_tz::UTC;
        }
    }
    Ok(())
}

fn settings(
    folder: &Path,
    stand_ins_url: &str,
    real_model: Option<&ModelEndpoint>,
) -> anyhow::Result<String> {
    let git_url = url::Url::from_file_path(folder.join("git"))
        .ok()
        .context("the temporary folder's path is not absolute")?;
    let stand_in = ModelEndpoint {
        name: "stand-in".to_owned(),
        url: format!("{stand_ins_url}/model"),
        api: "openai-chat".to_owned(),
    };
    let model = real_model.unwrap_or(&stand_in);
    let api = &model.api;
    // A JSON string is a TOML string too.
    let name = json!(model.name);
    let base_url = json!(model.url);
    let has_key = std::env::var("MODEL_API_KEY").is_ok_and(|key| !key.is_empty());
    let api_key = if real_model.is_some() && has_key {
        "api_key = { env = \"MODEL_API_KEY\" }"
    } else {
        ""
    };
    Ok(format!(
        r#"listen = "127.0.0.1:0"
        worker = {{ concurrency = 1, max_retries = 2 }}
        calendars.team = {{ path = "team.ics", timezone = "UTC" }}
        slack = {{ signing_secret = "{SLACK_SECRET}", bot_token = "stand-in-slack-token", api_url = "{stand_ins_url}/slack" }}
        github = {{ webhook_secret = "{GITHUB_SECRET}", token = "stand-in-github-token", api_url = "{stand_ins_url}/github", git_url = "{git_url}" }}
        [models.main]
        api = "{api}"
        name = {name}
        base_url = {base_url}
        {api_key}"#
    ))
}
