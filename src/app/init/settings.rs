//! Generates the text of `ratchetd.toml`, and of the file of secrets that it refers to.

use std::path::{Path, PathBuf};

use anyhow::Context;
use ratchetd_core::harness::{BaseUrl, Price};
use ratchetd_core::text::join;
use serde_json::json;

use super::answers::Answers;
use super::model::{Choice, Setting};
use super::providers::{Key, MODEL_API_KEY};
use super::repositories::Forge;

pub const ENV_FILE: &str = "ratchetd.env";

/// In both texts, blank lines separate the tables or the entries. Adding agents to a set-up relies on that.
pub struct Generated {
    pub settings: String,
    pub secrets: String,
}

pub fn generate(answers: &Answers, folder: &Path) -> anyhow::Result<Generated> {
    let mut generator = Generator {
        answers,
        secrets: "# Secrets. Keep this file private, and out of git.\n".to_owned(),
    };
    let mut settings = generator.top_level();
    if let Some(model) = &answers.model {
        settings += &model_table(model);
        generator.add_model_secret(model.key);
    }
    if answers.has_agent("docs") || answers.has_agent("briefing") {
        settings += &generator.slack();
    }
    if answers.has_agent("briefing") {
        settings += &generator.calendar();
    }
    settings += &match &answers.forge {
        Forge::Github => generator.github(folder)?,
        Forge::Gitea(site) => generator.gitea(site),
    };
    Ok(Generated {
        settings,
        secrets: generator.secrets,
    })
}

/// Returns the folder in which the stand-in for GitHub keeps its repositories.
pub fn stand_in_git(data_dir: &Path) -> PathBuf {
    data_dir.join("stand-ins")
}

/// Returns the table `[models.main]`, after a blank line.
pub fn model_table(model: &Choice) -> String {
    // A JSON string or list is one in TOML too.
    let mut lines = vec![
        format!("api = {}", json!(model.api)),
        format!("name = {}", json!(model.name)),
        format!("base_url = {}", json!(model.base_url)),
    ];
    lines.extend(model.cloud.map(|cloud| format!("cloud = {}", json!(cloud))));
    lines.push(key_line(model.key));
    match model.context_tokens {
        Setting::Write(tokens) => lines.push(format!("context_tokens = {tokens}")),
        Setting::Known => {}
        Setting::Unknown => lines.push(
            "# context_tokens = 32768 # its window, so that a conversation is shortened before it overflows".to_owned(),
        ),
    }
    match model.price {
        Setting::Write(price) => lines.push(price_line(price)),
        Setting::Known => {}
        Setting::Unknown => lines.push(format!(
            "# {}",
            price_line(Price::new(3.0, None, None, 15.0))
        )),
    }
    format!("\n[models.main]\n{}\n", lines.join("\n"))
}

fn key_line(key: Key) -> String {
    match key {
        Key::Variable(name) => format!("api_key = {{ env = \"{name}\" }}"),
        Key::Optional => format!("# {}", key_line(Key::Variable(MODEL_API_KEY))),
        Key::Command(words) => {
            let words = join(words.iter().map(|word| json!(word)), ", ");
            format!("api_key = {{ command = [{words}] }}")
        }
    }
}

fn price_line(price: Price) -> String {
    let table = json!(price);
    let fields = table.as_object().into_iter().flatten();
    let fields = fields
        .filter(|(_, dollars)| dollars.is_number())
        .map(|(key, dollars)| format!("{key} = {dollars}"));
    format!(
        "price = {{ {} }} # dollars per million tokens, for costs and for limits in dollars",
        join(fields, ", ")
    )
}

/// Writes the sections of the settings, and collects the secrets that they name.
struct Generator<'a> {
    answers: &'a Answers,
    secrets: String,
}

impl Generator<'_> {
    fn top_level(&self) -> String {
        let listen = self.answers.listen;
        let admin_listen = self.answers.admin_listen;
        format!(
            r##"#:schema schemas/ratchetd.json
# The agents are the folders of ./agents. After a change, run `ratchetd check` and then `ratchetd reload`.

data_dir = "data" # the store, mirrors and workspaces
env_file = "{ENV_FILE}" # gives each {{ env = … }} below its value, unless the environment does
listen = "{listen}" # webhooks; put a TLS proxy in front
admin_listen = "{admin_listen}" # the dashboard, the API and metrics; `ratchetd dashboard` prints a link
"##
        )
    }

    fn add_model_secret(&mut self, key: Key) {
        match key {
            Key::Variable(name) => self.add_secret(name, "The model's key."),
            Key::Optional => {
                let note = "If the model needs one. Then remove the # before api_key in the configuration.";
                self.add_secret(MODEL_API_KEY, note)
            }
            Key::Command(_) => return,
        };
    }

    fn slack(&mut self) -> String {
        let signing_secret = self.add_secret(
            "SLACK_SIGNING_SECRET",
            "From the Slack app's Basic Information.",
        );
        let bot_token = self.add_secret(
            "SLACK_BOT_TOKEN",
            "From its OAuth & Permissions, once it is installed. It starts with xoxb-.",
        );
        let api_url_line = self.stand_in_url_line("slack");
        format!(
            r##"
[slack]
signing_secret = {signing_secret}
bot_token = {bot_token}
{api_url_line}
# [alerts]
# slack = "#ops" # where to hear of trouble
"##
        )
    }

    fn calendar(&mut self) -> String {
        let url = match self.answers.stand_ins {
            Some(address) => format!("\"http://{address}/team.ics\""),
            None => self.add_secret(
                "CALENDAR_URL",
                "The calendar's secret address in iCal format, from its settings.",
            ),
        };
        format!(
            r##"
[calendars.team]
url = {url} # or path = "team.ics"
# timezone = "Europe/Berlin"
# owner = "you@example.com" # to tell your events from invitations, unless the feed is named after you
"##
        )
    }

    fn github(&mut self, folder: &Path) -> anyhow::Result<String> {
        let token = self.add_secret(
            "GITHUB_TOKEN",
            "A token of an account of its own. With a GitHub App, leave it empty.",
        );
        let mut table = format!(
            r##"
[github]
token = {token}
# For a GitHub App, in place of the token:
# app_id = 12345
# private_key = {{ file = "github-app.pem" }}
"##
        );
        table += &self.stand_in_url_line("github");
        table += &self.webhook_secret_line("GITHUB_WEBHOOK_SECRET");
        if self.answers.stand_ins.is_some() {
            let git_url = url::Url::from_file_path(stand_in_git(&folder.join("data")))
                .ok()
                .context("the folder's path is not absolute")?;
            table += &format!("git_url = {}\n", json!(git_url));
        }
        Ok(table)
    }

    fn gitea(&mut self, site: &BaseUrl) -> String {
        let url = json!(site.to_string().trim_end_matches('/'));
        let token = self.add_secret(
            "GITEA_TOKEN",
            "A token of an account of its own, from Settings, Applications.",
        );
        let webhook_secret_line = self.webhook_secret_line("GITEA_WEBHOOK_SECRET");
        format!(
            r##"
[gitea] # or Forgejo
url = {url}
token = {token}
{webhook_secret_line}# poll = "30s" # to get events where the server cannot reach this daemon
# signing_key = {{ file = "signing-key.pem" }} # an SSH key, for branches that require signed commits
"##
        )
    }

    /// Returns the line that verifies a forge's events, or nothing if no agent listens to them.
    fn webhook_secret_line(&mut self, variable: &str) -> String {
        // An agent that opens pull requests listens to what is said on them.
        let listeners = ["docs", "pr-helper", "reviewer"];
        if !listeners.iter().any(|name| self.answers.has_agent(name)) {
            return String::new();
        }
        let note = "Any long random text, such as `openssl rand -hex 32` prints. Give the webhook the same.";
        format!("webhook_secret = {}\n", self.add_secret(variable, note))
    }

    /// Adds a variable to the file of secrets, and returns the TOML value that refers to it.
    fn add_secret(&mut self, name: &str, note: &str) -> String {
        let value = match self.answers.stand_ins {
            Some(_) => format!("stand-in-{:032x}", fastrand::u128(..)),
            None => String::new(),
        };
        self.secrets += &format!("\n# {note}\n{name}={value}\n");
        format!("{{ env = \"{name}\" }}")
    }

    /// Returns the line that points `service` at its stand-in, or nothing if the real service is used.
    fn stand_in_url_line(&self, service: &str) -> String {
        match self.answers.stand_ins {
            Some(address) => format!("api_url = \"http://{address}/{service}\"\n"),
            None => String::new(),
        }
    }
}
