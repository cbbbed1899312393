//! Sets the demo up in a temporary folder: two small repositories, a calendar, the shipped agents and a configuration.

use std::path::Path;

use anyhow::Context;
use chrono::{TimeDelta, Utc};
use ratchetd_core::harness::Approver;
use ratchetd_core::schedule::Cron;
use serde_json::json;
use tokio::process::Command;

use super::Options;
use super::stand_ins::{APPROVER, GITHUB_SECRET, PULL_REQUEST_BRANCH, SLACK_SECRET};
use crate::app::init;
use crate::config::Config;
use crate::os::process;

pub const DOCS_REQUEST: &str =
    "The install page is out of date: we need Rust 1.85 now. Please link to the upgrade guide too.";
pub const GOAL: &str =
    "I know which page tells readers how to upgrade, and which command it gives.";
pub const PULL_REQUEST_COMMENT: &str = "/ratchet fix the failing test";

const DOCS: [(&str, &str); 4] = [
    (
        ".ratchetd.toml",
        "checks.docs.command = [\"sh\", \"check.sh\"]\n",
    ),
    (
        "docs/install.md",
        "# Install\n\nYou need Rust 1.70 or later.\n\n    cargo install widget\n",
    ),
    (
        "docs/upgrading.md",
        "# Upgrading\n\nRun `rustup update`, and then install widget again.\n",
    ),
    (
        "check.sh",
        "for page in docs/*.md; do grep -q '^# ' \"$page\" || { echo \"$page has no title\"; exit 1; }; done\n",
    ),
];
/// Its test runs the installed program, and not the source. It needs only a shell, which every machine has.
const WIDGET: [(&str, &str); 5] = [
    ("README.md", "# Widget\n"),
    (
        ".ratchetd.toml",
        "setup = [\"sh\", \"install.sh\"]\nchecks.tests.command = [\"sh\", \"check.sh\"]\n",
    ),
    (
        "install.sh",
        "install -D -m 755 total.sh \"$HOME/bin/total\"\n",
    ),
    ("total.sh", "#!/bin/sh\necho $(($1 + $2))\n"),
    (
        "check.sh",
        "sum=$(\"$HOME/bin/total\" 2 3)\n[ \"$sum\" = 5 ] || { echo \"total 2 3 gave $sum, not 5\"; exit 1; }\n",
    ),
];
const WIDGET_PULL_REQUEST: [(&str, &str); 1] = [(
    "total.sh",
    "#!/bin/sh\n# Prints the total of two numbers.\necho $(($1 - $2))\n",
)];

/// The repositories of the stand-in for GitHub.
pub async fn repositories(folder: &Path) -> anyhow::Result<()> {
    let widget = folder.join("acme/widget.git");
    commit(&folder.join("acme/docs.git"), &DOCS).await?;
    commit(&widget, &WIDGET).await?;
    git(&widget, &["switch", "--create", PULL_REQUEST_BRANCH]).await?;
    commit(&widget, &WIDGET_PULL_REQUEST).await?;
    git(&widget, &["switch", "main"]).await.map(drop)
}

/// A daily stand-up that is later today, a private event, and one that was cancelled.
pub fn calendar() -> String {
    let (today, long_ago) = (
        Utc::now().format("%Y%m%d"),
        (Utc::now() - TimeDelta::days(30)).format("%Y%m%d"),
    );
    let events = [
        format!(
            "UID:stand-up\nSUMMARY:Stand-up\nDTSTART:{long_ago}T090000Z\nDURATION:PT15M\nRRULE:FREQ=DAILY"
        ),
        format!(
            "UID:stand-up\nRECURRENCE-ID:{today}T090000Z\nDTSTART:{today}T103000Z\nDURATION:PT15M"
        ),
        format!(
            "UID:dentist\nSUMMARY:Dentist\nCLASS:PRIVATE\nDTSTART:{today}T130000Z\nDURATION:PT1H"
        ),
        format!("UID:retro\nSUMMARY:Retrospective\nSTATUS:CANCELLED\nDTSTART:{today}T150000Z"),
    ];
    let events = events
        .map(|event| format!("BEGIN:VEVENT\n{event}\nEND:VEVENT\n"))
        .concat();
    format!("BEGIN:VCALENDAR\nVERSION:2.0\n{events}END:VCALENDAR\n").replace('\n', "\r\n")
}

pub async fn prepare(folder: &Path, stand_ins: &str, options: &Options) -> anyhow::Result<Config> {
    repositories(&folder.join("git")).await?;
    write(
        folder,
        &["docs", "pr-helper", "briefing"]
            .into_iter()
            .flat_map(init::shipped_agent)
            .collect::<Vec<_>>(),
    )?;
    write(
        folder,
        &[
            ("ratchetd.toml", &settings(folder, stand_ins, options)?),
            ("team.ics", &calendar()),
        ],
    )?;

    let mut config = Config::load(&folder.join("ratchetd.toml"))?;
    // The server is found now, because a first fetch of it could outlast the wait for the tick.
    config.settings.nats.server_bin = Some(crate::store::locate_server(None).await?);
    let approvals = &mut config
        .agents
        .get_mut("docs")
        .context("the docs agent is missing")?
        .approvals;
    (approvals.publish, approvals.approvers) = (true, vec![Approver(format!("slack:{APPROVER}"))]);
    let soon = (Utc::now() + TimeDelta::seconds(5))
        .format("%-S %-M %-H %-d %-m *")
        .to_string();
    for schedule in config
        .agents
        .values_mut()
        .flat_map(|agent| &mut agent.on.schedule)
    {
        (schedule.cron, schedule.timezone) = (
            Cron::try_from(soon.clone()).map_err(anyhow::Error::msg)?,
            chrono_tz::UTC,
        );
    }
    Ok(config)
}

fn settings(folder: &Path, stand_ins: &str, options: &Options) -> anyhow::Result<String> {
    let git_url = url::Url::from_file_path(folder.join("git"))
        .ok()
        .context("the temporary folder's path is not absolute")?;
    // A JSON string is a TOML string too.
    let base_url = json!(
        options
            .model_url
            .clone()
            .unwrap_or_else(|| format!("{stand_ins}/model"))
    );
    let (name, api) = (
        json!(options.model.as_deref().unwrap_or("stand-in")),
        &options.api,
    );
    let has_key =
        options.model.is_some() && std::env::var("MODEL_API_KEY").is_ok_and(|key| !key.is_empty());
    let api_key = if has_key {
        "api_key = { env = \"MODEL_API_KEY\" }"
    } else {
        ""
    };
    Ok(format!(
        r#"listen = "127.0.0.1:0"
        worker = {{ concurrency = 1, max_retries = 2 }}
calendars.team = {{ path = "team.ics", timezone = "UTC" }}
        slack = {{ signing_secret = "{SLACK_SECRET}", bot_token = "stand-in-slack-token", api_url = "{stand_ins}/slack" }}
        github = {{ webhook_secret = "{GITHUB_SECRET}", token = "stand-in-github-token", api_url = "{stand_ins}/github", git_url = "{git_url}" }}
        [models.main]
        api = "{api}"
        name = {name}
        base_url = {base_url}
        {api_key}"#
    ))
}

pub fn write(folder: &Path, files: &[(impl AsRef<Path>, &str)]) -> std::io::Result<()> {
    files.iter().try_for_each(|(name, content)| {
        let path = folder.join(name);
        std::fs::create_dir_all(path.parent().unwrap_or(folder))?;
        std::fs::write(path, content)
    })
}

async fn commit(repository: &Path, files: &[(&str, &str)]) -> anyhow::Result<()> {
    write(repository, files)?;
    let commit = [
        "-c",
        "user.name=demo",
        "-c",
        "user.email=demo@example.invalid",
        "commit",
        "--message",
        "Add files",
    ];
    for step in [
        &["init", "--initial-branch", "main"][..],
        &["add", "."],
        &commit,
    ] {
        git(repository, step).await?;
    }
    Ok(())
}

/// Without the user's own settings, which may sign commits or run hooks.
pub async fn git(repository: &Path, arguments: &[&str]) -> anyhow::Result<String> {
    let mut git = Command::new("git");
    git.env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap_or_default())
        .env("GIT_CONFIG_NOSYSTEM", "1");
    Ok(process::run(git.args(arguments).current_dir(repository)).await?)
}
