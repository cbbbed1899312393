//! The files that `init` writes, but for the manifests. The agents are the shipped ones, with the answers put in.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::ValueEnum;
use include_dir::{Dir, include_dir};
use ratchetd_core::project::{DOCS, TESTS};
use regex::{NoExpand, Regex};
use serde_json::json;

use super::answers::Answers;
use crate::config::schema;

pub const ENV_FILE: &str = "ratchetd.env";
static AGENTS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/config/agents");

pub type Files = BTreeMap<PathBuf, String>;

/// Each of its files, by its path from the configuration's folder.
pub fn shipped_agent(name: &str) -> impl Iterator<Item = (PathBuf, &'static str)> + use<> {
    let files = AGENTS.get_dir(name).into_iter().flat_map(Dir::files);
    files.filter_map(|file| Some((Path::new("agents").join(file.path()), file.contents_utf8()?)))
}

/// Where the stand-in for GitHub keeps its repositories.
pub fn stand_in_git(data_dir: &Path) -> PathBuf {
    data_dir.join("stand-ins")
}

pub fn agents(answers: &Answers) -> anyhow::Result<Files> {
    // A JSON string or list is one in TOML too.
    let list = json!(answers.repos).to_string().replace(',', ", ");
    let own = match &answers.repos[..] {
        [only] if only.exact().is_some() => format!("repo = {{ github = {} }}", json!(only)),
        _ => format!("repos = {list}"),
    };
    let changes = [
        (r#"(?m)^repo = \{ github = "acme/\w+" \}"#, own),
        (r#"\["acme/\w+"(, "acme/\w+")*\]"#, list),
        (
            r##""#(docs-plz|team)""##,
            json!(answers.channel).to_string(),
        ),
    ];
    let mut files = Files::new();
    for agent in &answers.agents {
        for (path, shipped) in shipped_agent(agent) {
            let mut text = shipped.to_owned();
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if let Some(kind) = name.strip_suffix(".toml") {
                for (pattern, answer) in &changes {
                    let changed = Regex::new(pattern)?.replace_all(&text, NoExpand(answer));
                    text = changed.into_owned();
                }
                text = format!("#:schema ../../schemas/{kind}.json\n{text}");
            }
            if name == "agent.toml" {
                text += &own_check(agent, answers).unwrap_or_default();
            }
            files.insert(path, text);
        }
    }
    Ok(files)
}

/// The table that gives `agent` the command of `--check`, if its rubric has a check.
fn own_check(agent: &str, answers: &Answers) -> Option<String> {
    let name = match agent {
        "docs" => DOCS,
        "pr-helper" => TESTS,
        _ => return None,
    };
    let command = json!(answers.check.as_ref()?);
    Some(format!(
        "\n[checks.{name}]\ncommand = [\"sh\", \"-c\", {command}]\n"
    ))
}

pub fn all(answers: &Answers, name: &Path, folder: &Path) -> anyhow::Result<Files> {
    let mut files = agents(answers)?;
    for kind in schema::File::value_variants() {
        let name = kind
            .to_possible_value()
            .map(|value| value.get_name().to_owned())
            .unwrap_or_default();
        files.insert(format!("schemas/{name}.json").into(), kind.schema());
    }
    let (settings, secrets) = settings_and_secrets(answers, folder)?;
    files.extend([(name.to_owned(), settings), (ENV_FILE.into(), secrets)]);
    if !folder.join(".gitignore").exists() {
        files.insert(".gitignore".into(), format!("/{ENV_FILE}\n/data\n*.pem\n"));
    }
    Ok(files)
}

pub fn settings_and_secrets(answers: &Answers, folder: &Path) -> anyhow::Result<(String, String)> {
    let Answers {
        agents,
        api,
        listen,
        admin_listen,
        stand_ins,
        ..
    } = answers;
    let (model, model_url) = (json!(answers.model), json!(answers.model_url));
    let mut secrets = "# Secrets. Keep this file private, and out of git.\n".to_owned();
    let mut secret = |name: &str, note: &str| {
        let value = stand_ins
            .map(|_| format!("stand-in-{:032x}", fastrand::u128(..)))
            .unwrap_or_default();
        secrets += &format!("\n# {note}\n{name}={value}\n");
        format!("{{ env = \"{name}\" }}")
    };
    let api_url = |service: &str| {
        stand_ins
            .map(|address| format!("api_url = \"http://{address}/{service}\"\n"))
            .unwrap_or_default()
    };

    let if_keyed = if answers.model_url.url().scheme() == "https" {
        ""
    } else {
        "# "
    };
    let mut settings = format!(
        r##"#:schema schemas/ratchetd.json
# The agents are the folders of ./agents. After a change, run `ratchetd check` and then `ratchetd reload`.

data_dir = "data" # the store, mirrors and workspaces
env_file = "{ENV_FILE}" # gives each {{ env = … }} below its value, unless the environment does
listen = "{listen}" # webhooks; put a TLS proxy in front
admin_listen = "{admin_listen}" # the dashboard, the API and metrics; `ratchetd dashboard` prints a link

[models.main]
api = "{api}"
name = {model}
base_url = {model_url}
{if_keyed}api_key = {key}
# price = {{ input = 3.0, output = 15.0 }} # dollars per million tokens, for costs and for limits in dollars
"##,
        key = secret(
            "MODEL_API_KEY",
            if if_keyed.is_empty() {
                "The model's key."
            } else {
                "If the model needs one. Then remove the # before api_key in the configuration."
            }
        ),
    );
    if agents.contains(&"docs") || agents.contains(&"briefing") {
        settings += &format!(
            "\n[slack]\nsigning_secret = {}\nbot_token = {}\n{}\n# [alerts]\n# slack = \"#ops\" # where to hear of trouble\n",
            secret(
                "SLACK_SIGNING_SECRET",
                "From the Slack app's Basic Information."
            ),
            secret(
                "SLACK_BOT_TOKEN",
                "From its OAuth & Permissions, once it is installed. It starts with xoxb-."
            ),
            api_url("slack"),
        );
    }
    if agents.contains(&"briefing") {
        let url = match stand_ins {
            Some(address) => format!("\"http://{address}/team.ics\""),
            None => secret(
                "CALENDAR_URL",
                "The calendar's secret address in iCal format, from its settings.",
            ),
        };
        settings += &format!(
            "\n[calendars.team]\nurl = {url} # or path = \"team.ics\"\n# timezone = \"Europe/Berlin\"\n\
             # owner = \"you@example.com\" # to tell your events from invitations, unless the feed is named after you\n"
        );
    }
    let token = secret(
        "GITHUB_TOKEN",
        "A token of an account of its own. With a GitHub App, leave it empty.",
    );
    settings += &format!(
        "\n[github]\ntoken = {token}\n# For a GitHub App, in place of the token:\n# app_id = 12345\n# private_key = {{ file = \"github-app.pem\" }}\n{}",
        api_url("github")
    );
    if agents.contains(&"pr-helper") {
        let note = "Any long random text, such as `openssl rand -hex 32` prints. Give the webhook the same.";
        settings += &format!(
            "webhook_secret = {}\n",
            secret("GITHUB_WEBHOOK_SECRET", note)
        );
    }
    if stand_ins.is_some() {
        let git_url = url::Url::from_file_path(stand_in_git(&folder.join("data")));
        settings += &format!(
            "git_url = {}\n",
            json!(git_url.ok().context("the folder's path is not absolute")?)
        );
    }
    Ok((settings, secrets))
}
