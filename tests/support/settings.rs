//! A world's configuration files, and the pieces that tests build them from.

use serde_json::Value;

use super::{World, github, model, slack};

/// An agent that can edit the world's local repository.
///
/// `progress_after` is the one default that the fixture overrides. With the shipped 30 seconds, whether a run posts a
/// progress message would depend on the speed of the machine.
pub const AGENT: &str = "model = 'main'
progress_after = '1h'
repo = { path = '../../repo' }
tools = ['read_file', 'list_files', 'search', 'edit_file', 'write_file', 'run_cmd']
";
/// An agent that can edit `acme/docs` on the fake GitHub. It sets `progress_after` for the reason that [`AGENT`] does.
pub const GITHUB_AGENT: &str = "model = 'main'
progress_after = '1h'
repo = { github = 'acme/docs' }
tools = ['read_file', 'list_files', 'search', 'write_file', 'run_cmd', 'pr_diff', 'ci_logs']
";
/// The line of `agent.toml` that [`World::queue_follow_ups`] adds.
pub const QUEUE_FOLLOW_UPS: &str = "follow_up = 'queue'\n";
pub const ON_SLACK: &str = "[[on.slack]]\nchannel = '#docs-plz'\n";
pub const ON_GITHUB: &str = "[[on.github]]\nrepos = ['acme/docs']\n";
/// Two criteria for the judge.
pub const RUBRIC: &str = "[[criteria]]
id = 'links'
judge = 'Links resolve.'
[[criteria]]
id = 'tone'
judge = 'It is polite.'
";

impl World {
    /// Merges `toml` into `ratchetd.toml`.
    pub fn configure(&mut self, toml: &str) {
        merge(&mut self.settings, toml.parse().unwrap());
        self.write("ratchetd.toml", self.settings.to_string());
    }

    /// Removes a key from one of the tables of `ratchetd.toml`.
    pub fn unset(&mut self, table: &str, key: &str) {
        self.settings[table].as_table_mut().unwrap().remove(key);
        self.write("ratchetd.toml", self.settings.to_string());
    }

    /// Replaces the `agent.toml` of the agent `docs`.
    pub fn agent(&self, toml: &str) {
        self.write("agents/docs/agent.toml", toml);
    }

    /// Replaces the `rubric.toml` of the agent `docs`.
    pub fn rubric(&self, toml: &str) {
        self.write("agents/docs/rubric.toml", toml);
    }

    /// Makes each message in a thread a run of its own. By default, one that arrives during a run steers that run.
    pub fn queue_follow_ups(&self) {
        let agent = self.read("agents/docs/agent.toml");
        self.agent(&format!("{QUEUE_FOLLOW_UPS}{agent}"));
    }

    /// Lets work be taken over after two seconds instead of thirty, for a test that interrupts a worker.
    pub fn shorten_lease(&mut self) {
        self.configure("worker.lease = '2s'");
    }

    /// Has the daemon sign in to GitHub as an App, in place of its token.
    pub fn use_github_app(&mut self) {
        self.unset("github", "token");
        let key = Value::from(github::APP_KEY);
        self.configure(&format!(
            "github = {{ app_id = 1234, private_key = {key} }}"
        ));
    }

    pub(super) fn point_at_fakes(&mut self) {
        let url = &self.fakes_url;
        let settings = format!(
            "listen = '127.0.0.1:0'
            models.main = {{ api = 'openai-chat', name = 'fake', base_url = '{url}/model/v1', api_key = '{}' }}
            slack = {{ signing_secret = '{}', bot_token = '{}', api_url = '{url}/slack/api' }}
            github = {{ webhook_secret = '{}', token = '{}', api_url = '{url}/github/api/v3', git_url = '{url}/git' }}",
            model::KEY,
            slack::SECRET,
            slack::TOKEN,
            github::SECRET,
            github::TOKEN,
        );
        self.configure(&settings);
    }
}

/// Tables are merged, and any other value is replaced.
pub fn merge(into: &mut toml::Table, from: toml::Table) {
    for (key, value) in from {
        match (into.get_mut(&key), value) {
            (Some(toml::Value::Table(into)), toml::Value::Table(from)) => merge(into, from),
            (_, value) => {
                into.insert(key, value);
            }
        }
    }
}
