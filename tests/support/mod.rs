//! A world around the real binary: a folder, a real `nats-server`, real git, and strict fakes of the rest.

pub mod admin;
pub mod cluster;
mod git_http;
pub mod github;
mod github_history;
pub mod index;
pub mod mail;
pub mod model;
pub mod nats;
mod pulls;
pub mod site;
pub mod slack;
pub mod socket;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hmac::{Hmac, KeyInit, Mac};
pub use rustix::process::Signal;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

/// It queues follow-ups and shows no progress, so that what a test sees does not depend on its speed.
pub const AGENT: &str = "model = 'main'\nfollow_up = 'queue'\nprogress_after = '1h'\nrepo = { path = '../../repo' }\ntools = ['read_file', 'list_files', 'search', 'edit_file', 'write_file', 'run_cmd']\n";
pub const GITHUB_AGENT: &str = "model = 'main'\nfollow_up = 'queue'\nprogress_after = '1h'\nrepo = { github = 'acme/docs' }\ntools = ['read_file', 'list_files', 'search', 'write_file', 'run_cmd', 'pr_diff', 'ci_logs']\n";
pub const REMOTE: &str = "remotes/acme/docs.git";
pub const ON_SLACK: &str = "[[on.slack]]\nchannel = '#docs-plz'\n";
pub const ON_GITHUB: &str = "[[on.github]]\nrepos = ['acme/docs']\n";
pub const RUBRIC: &str = "[[criteria]]\nid = 'links'\njudge = 'Links resolve.'\n[[criteria]]\nid = 'tone'\njudge = 'It is polite.'\n";

/// What a fake was sent that the real service would have refused.
#[derive(Clone, Default)]
pub struct Violations(Arc<Mutex<Vec<String>>>);

impl Violations {
    pub fn require(&self, holds: bool, rule: impl ToString) {
        if !holds {
            self.0.lock().unwrap().push(rule.to_string());
        }
    }
}

pub struct World {
    pub model: Arc<model::Fake>,
    pub slack: Arc<slack::Fake>,
    pub github: Arc<github::Fake>,
    pub settings: toml::Table,
    /// For the daemon's environment.
    pub variables: BTreeMap<&'static str, String>,
    pub daemon: Option<Daemon>,
    pub fakes_url: String,
    violations: Violations,
    folder: tempfile::TempDir,
}

pub struct Daemon {
    pub process: Child,
    pub url: String,
    pub log: Arc<Mutex<String>>,
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    /// The agent `docs` listens in `#docs-plz`, with every tool and no rubric. Nothing is started.
    pub async fn new() -> Self {
        let (violations, folder) = (Violations::default(), tempfile::tempdir().unwrap());
        let (model, slack, github) = (
            model::Fake::new(&violations),
            slack::Fake::new(&violations),
            github::Fake::new(&violations, folder.path().join("remotes")),
        );
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let routes = model
            .routes()
            .merge(slack.routes())
            .merge(github.routes())
            .layer(axum::extract::DefaultBodyLimit::disable());
        tokio::spawn(axum::serve(listener, routes).into_future());

        let mut world = Self {
            model,
            slack,
            github,
            settings: toml::Table::new(),
            // No test reaches a real registry.
            variables: ["PIP_INDEX_URL", "npm_config_registry", "GOPROXY"]
                .map(|name| (name, format!("{url}/no-{name}")))
                .into(),
            daemon: None,
            fakes_url: url.clone(),
            violations,
            folder,
        };
        world.configure(&format!(
            "listen = '127.0.0.1:0'
            worker = {{ lease = '2s' }}
            models.main = {{ api = 'openai-chat', name = 'fake', base_url = '{url}/model/v1', api_key = '{}' }}
            slack = {{ signing_secret = '{}', bot_token = '{}', api_url = '{url}/slack/api' }}
            github = {{ webhook_secret = '{}', token = '{}', api_url = '{url}/github/api/v3', git_url = '{url}/git' }}",
            model::KEY,
            slack::SECRET,
            slack::TOKEN,
            github::SECRET,
            github::TOKEN,
        ));
        world.write(
            "repo/README.md",
            "# Widget\n\nSee [the guide](docs/instal.md).\n",
        );
        world.write("repo/docs/install.md", "# Install\n\none\ntwo\nthree\n");
        world.commit("repo");
        world.agent(&format!("{AGENT}{ON_SLACK}"));
        world.write("agents/docs/prompt.md", "You keep the docs.");
        world
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn agent(&self, toml: &str) {
        self.write("agents/docs/agent.toml", toml);
    }

    pub fn rubric(&self, toml: &str) {
        self.write("agents/docs/rubric.toml", toml);
    }

    /// Merges `toml` into `ratchetd.toml`.
    pub fn configure(&mut self, toml: &str) {
        merge(&mut self.settings, toml.parse().unwrap());
        self.write("ratchetd.toml", self.settings.to_string());
    }

    pub fn git(&self, repository: &str, arguments: &[&str]) -> String {
        let mut git = std::process::Command::new("git");
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").args([
            "-c",
            "gc.auto=0",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
        ]);
        let output = git
            .args(arguments)
            .current_dir(self.path(repository))
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    pub fn commit(&self, repository: &str) {
        for step in [
            &["init", "-b", "main"][..],
            &["add", "."],
            &["commit", "-m", "Change"],
        ] {
            self.git(repository, step);
        }
    }

    /// Writes `files` in `repo`, and commits them.
    pub fn commit_files(&self, files: &[(&str, &str)]) {
        for (path, content) in files {
            self.write(&format!("repo/{path}"), content);
        }
        self.commit("repo");
    }

    /// Has the daemon sign in to GitHub as an App, in place of its token.
    pub fn use_github_app(&mut self) {
        self.settings["github"]
            .as_table_mut()
            .unwrap()
            .remove("token");
        let key = Value::from(github::APP_KEY);
        self.configure(&format!(
            "github = {{ app_id = 1234, private_key = {key} }}"
        ));
    }

    /// Makes `acme/docs` on the fake GitHub from `repo`, and has the agent work on that.
    pub fn use_github(&self, settings: &str) {
        self.git(".", &["clone", "--bare", "repo", REMOTE]);
        self.agent(&format!("{GITHUB_AGENT}{settings}\n{ON_SLACK}{ON_GITHUB}"));
    }

    /// A person's commit of one file on top of `from`, pushed to `to`.
    pub fn push(&self, from: &str, to: &str, path: &str, content: &str) {
        self.git("repo", &["fetch", &format!("../{REMOTE}"), from]);
        self.git("repo", &["checkout", "--detach", "FETCH_HEAD"]);
        self.write(&format!("repo/{path}"), content);
        self.commit("repo");
        let to = if to.starts_with("refs/") {
            to.to_owned()
        } else {
            format!("refs/heads/{to}")
        };
        self.git(
            "repo",
            &["push", &format!("../{REMOTE}"), &format!("HEAD:{to}")],
        );
    }

    pub fn branches(&self) -> Vec<String> {
        self.git(REMOTE, &["branch", "--format=%(refname:short)"])
            .lines()
            .map(str::to_owned)
            .collect()
    }

    /// The results of running each of `scripts` in turn with `sh`, and the run.
    pub async fn shell(&self, scripts: &[&str]) -> (Vec<String>, Value) {
        self.model.script(
            scripts
                .iter()
                .map(|script| model::runs(script))
                .chain([model::says("Done.")])
                .collect::<Vec<_>>(),
        );
        let run = self.run_task().await;
        (self.model.agent_calls().pop().unwrap().results, run)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        self.command_as(
            "ratchetd.toml",
            Command::new(env!("CARGO_BIN_EXE_ratchetd")),
            arguments,
        )
    }

    /// A `serve` that shares the settings, and has its own `data_dir`.
    pub fn another_daemon(&self, name: &str, arguments: &[&str]) -> Command {
        let (mut settings, file) = (self.settings.clone(), format!("{name}.toml"));
        settings.insert("data_dir".to_owned(), name.into());
        self.write(&file, settings.to_string());
        self.command_as(
            &file,
            Command::new(env!("CARGO_BIN_EXE_ratchetd")),
            &[&["serve"], arguments].concat(),
        )
    }

    pub fn command_as(&self, config: &str, mut command: Command, arguments: &[&str]) -> Command {
        command
            .args(arguments)
            .arg("--config")
            .arg(self.path(config))
            .envs(&self.variables)
            .env_remove("RUST_LOG");
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        command
    }

    pub async fn cli(&self, arguments: &[&str]) -> Output {
        output(&mut self.command(arguments)).await
    }

    /// The lines of a command that must succeed.
    pub async fn json(&self, arguments: &[&str]) -> Vec<Value> {
        let output = self.cli(&[arguments, &["--json"]].concat()).await;
        assert_eq!(output.code, Some(0), "{output:?}");
        output
            .stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Every run, oldest first.
    pub async fn runs(&self) -> Vec<Value> {
        self.json(&["runs", "list"])
            .await
            .into_iter()
            .rev()
            .collect()
    }

    pub async fn statuses(&self) -> Vec<String> {
        self.runs()
            .await
            .iter()
            .map(|run| text(&run["status"]))
            .collect()
    }

    pub async fn until_statuses(&self, expected: &[&str]) {
        eventually(&format!("runs to be {expected:?}"), async || {
            (self.statuses().await == expected).then_some(())
        })
        .await;
    }

    pub async fn run_id(&self, index: usize) -> String {
        text(&self.runs().await[index]["id"])
    }

    /// `ratchetd run docs`, whatever its ending.
    pub async fn run_task(&self) -> Value {
        let output = self.cli(&["run", "docs", "Fix the docs.", "--json"]).await;
        serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
    }

    /// The result of one call of a tool that answers in JSON, and the run's reply.
    pub async fn look_up(&self, tool: &str, arguments: Value) -> (Value, String) {
        self.model
            .script([model::calls(tool, arguments), model::says("Done.")]);
        let (run, result) = (
            self.run_task().await,
            self.model.agent_calls().pop().unwrap().results.remove(0),
        );
        (
            result.parse().unwrap_or(Value::String(result)),
            text(&run["reply"]),
        )
    }

    pub async fn start(&mut self) {
        self.daemon = Some(Daemon::start(self.command(&["serve"])).await);
    }

    pub fn daemon(&self) -> &Daemon {
        self.daemon.as_ref().unwrap()
    }

    pub async fn stop(&mut self, signal: Signal) -> Option<i32> {
        let mut daemon = self.daemon.take().unwrap();
        kill(daemon.pid(), signal);
        daemon.process.wait().await.unwrap().code()
    }

    pub async fn get(&self, path: &str) -> (u16, String) {
        answer(http().get(format!("{}{path}", self.daemon().url))).await
    }

    pub async fn post(
        &self,
        path: &str,
        headers: &[(&str, String)],
        body: impl Into<Vec<u8>>,
    ) -> (u16, String) {
        let request = http()
            .post(format!("{}{path}", self.daemon().url))
            .body(body.into());
        answer(headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, value)
        }))
        .await
    }

    /// Waits until no work is left, so that what has not happened by then never will.
    pub async fn settle(&self) {
        let is_idle = async || {
            let status = self.json(&["status"]).await.remove(0);
            let mut queues = status["agents"]
                .as_array()
                .unwrap()
                .iter()
                .chain([&status["outbox"]]);
            queues
                .all(|queue| queue["waiting"] == 0 && queue["in_hand"] == 0)
                .then_some(())
        };
        eventually("the queues to drain", is_idle).await;
    }

    /// Settles, and fails on a reply that the test did not take.
    pub async fn finish(self) {
        self.settle().await;
        assert_eq!(self.slack.untaken(), Vec::<Value>::new());
        assert_eq!(self.github.untaken(), Vec::<Value>::new());
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let log = self
            .daemon
            .as_ref()
            .map(|daemon| daemon.log())
            .unwrap_or_default();
        let violations = self.violations.0.lock().unwrap();
        if std::thread::panicking() {
            return eprintln!("the daemon's log:\n{log}\nviolations: {violations:?}");
        }
        assert_eq!(*violations, Vec::<String>::new());
        assert!(!log.contains("panicked"), "{log}");
    }
}

impl Daemon {
    pub async fn start(command: Command) -> Self {
        Self::try_start(command)
            .await
            .unwrap_or_else(|log| panic!("the daemon ended: {log}"))
    }

    pub async fn try_start(mut command: Command) -> Result<Self, String> {
        let mut process = command.spawn().unwrap();
        let (mut lines, log) = (
            BufReader::new(process.stderr.take().unwrap()).lines(),
            Arc::new(Mutex::new(String::new())),
        );
        let (kept, (found, address)) = (log.clone(), tokio::sync::oneshot::channel());
        tokio::spawn(async move {
            let mut found = Some(found);
            while let Ok(Some(line)) = lines.next_line().await {
                *kept.lock().unwrap() += &format!("{line}\n");
                let event: Value = serde_json::from_str(&line).unwrap_or_default();
                if let Some(found) = found.take_if(|_| event["message"] == "listening") {
                    found.send(text(&event["address"])).unwrap();
                }
            }
        });
        let address = address.await.map_err(|_| log.lock().unwrap().clone())?;
        Ok(Self {
            process,
            url: format!("http://{address}"),
            log,
        })
    }

    pub fn pid(&self) -> u32 {
        self.process.id().unwrap()
    }

    pub fn log(&self) -> String {
        self.log.lock().unwrap().clone()
    }

    /// The private server's process.
    pub fn server_pid(&self) -> Option<u32> {
        let tasks = std::fs::read_dir(format!("/proc/{}/task", self.pid()))
            .unwrap()
            .flatten();
        let children: String = tasks
            .filter_map(|task| std::fs::read_to_string(task.path().join("children")).ok())
            .collect();
        let is_server = |pid: &&str| {
            std::fs::read_to_string(Path::new("/proc").join(pid).join("comm"))
                .is_ok_and(|name| name.trim() == "nats-server")
        };
        children
            .split_whitespace()
            .find(is_server)
            .map(|pid| pid.parse().unwrap())
    }
}

/// Tables are merged, and any other value is replaced.
pub fn merge(into: &mut toml::Table, from: toml::Table) {
    for (key, value) in from {
        match (into.get_mut(&key), value) {
            (Some(toml::Value::Table(into)), toml::Value::Table(from)) => merge(into, from),
            (_, value) => drop(into.insert(key, value)),
        }
    }
}

pub fn kill(pid: u32, signal: Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(pid as i32).unwrap(), signal)
        .unwrap();
    // The other threads work on until the one that takes the signal has been scheduled.
    let is_at_work = |thread: std::fs::DirEntry| {
        let status = std::fs::read_to_string(thread.path().join("status"));
        status.is_ok_and(|status| !status.contains("State:\tT") && !status.contains("State:\tZ"))
    };
    let threads = || {
        std::fs::read_dir(format!("/proc/{pid}/task"))
            .into_iter()
            .flatten()
            .flatten()
    };
    while signal == Signal::STOP && threads().any(is_at_work) {
        std::thread::yield_now();
    }
}

/// Whether any process has `word` among its arguments.
pub fn is_running(word: &str) -> bool {
    let commands = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|process| std::fs::read(process.path().join("cmdline")).ok());
    commands.into_iter().any(|command| {
        command
            .split(|byte| *byte == 0)
            .any(|argument| argument == word.as_bytes())
    })
}

pub async fn output(command: &mut Command) -> Output {
    let output = command.output().await.unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Output {
        code: output.status.code(),
        stdout,
        stderr,
    }
}

pub fn http() -> reqwest::Client {
    reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap()
}

async fn answer(request: reqwest::RequestBuilder) -> (u16, String) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

pub async fn eventually<T>(what: &str, mut look: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(found) = look().await {
            return found;
        }
        assert!(
            began.elapsed() < Duration::from_secs(60),
            "gave up waiting for {what}"
        );
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub fn text(value: &Value) -> String {
    value
        .as_str()
        .unwrap_or_else(|| panic!("{value} is not text"))
        .to_owned()
}

pub fn sign(secret: &str, parts: &[&[u8]]) -> String {
    hex::encode(
        Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes())
            .unwrap()
            .chain_update(parts.concat())
            .finalize()
            .into_bytes(),
    )
}

/// `base` with the members of `changes` put in.
pub fn with(mut base: Value, changes: Value) -> Value {
    base.as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    base
}

/// What a fake does with the next post, instead of taking it.
#[derive(Clone)]
pub enum Trouble {
    /// Refuses it with this status, body and `Retry-After`.
    Refuse(u16, Value, Option<u32>),
    /// Takes it, and answers 502.
    TakeAndFail,
    /// Takes it, and never answers.
    TakeAndHang,
    /// Never takes it, and never answers.
    Hang,
    /// Takes it only once this is notified, as if it had been held up on its way.
    Delay(Arc<tokio::sync::Notify>),
}

impl Trouble {
    pub fn takes(&self) -> bool {
        matches!(self, Self::TakeAndFail | Self::TakeAndHang)
    }

    /// What is left of `trouble` once any delay is over.
    pub async fn after_delay(trouble: Option<Self>) -> Option<Self> {
        let Some(Self::Delay(over)) = trouble else {
            return trouble;
        };
        over.notified().await;
        None
    }

    pub async fn respond(self) -> axum::response::Response {
        use axum::response::{AppendHeaders, IntoResponse};
        match self {
            Self::Refuse(status, body, wait) => {
                let headers = AppendHeaders(wait.map(|wait| ("retry-after", wait.to_string())));
                (
                    axum::http::StatusCode::from_u16(status).unwrap(),
                    headers,
                    axum::Json(body),
                )
                    .into_response()
            }
            Self::TakeAndFail => axum::http::StatusCode::BAD_GATEWAY.into_response(),
            Self::TakeAndHang | Self::Hang | Self::Delay(_) => std::future::pending().await,
        }
    }
}

#[macro_export]
macro_rules! assert_has {
    ($text:expr, $($piece:expr),+ $(,)?) => {{
        let text = $text.to_string();
        $(assert!(text.contains(&*$piece), "{:?} is not in:\n{text}", $piece);)+
    }};
}
