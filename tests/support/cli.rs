//! Runs the binary's commands in a world, and reads what they print.

use std::process::Stdio;

use serde_json::Value;
use tokio::process::Command;

use super::{Output, World, model, output, text, wait_until};

impl World {
    /// Prepares `ratchetd <arguments>`.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let program = Command::new(env!("CARGO_BIN_EXE_ratchetd"));
        self.command_as("ratchetd.toml", program, arguments)
    }

    /// As [`Self::command`], with another configuration file, or with a `program` that wraps the binary.
    pub fn command_as(&self, config: &str, mut program: Command, arguments: &[&str]) -> Command {
        program
            .args(arguments)
            .arg("--config")
            .arg(self.path(config))
            .envs(&self.variables)
            .env_remove("RUST_LOG")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        program
    }

    /// Runs `ratchetd <arguments>` to its end.
    pub async fn cli(&self, arguments: &[&str]) -> Output {
        output(&mut self.command(arguments)).await
    }

    /// Runs a command with `--json`, and returns its lines. It must succeed.
    pub async fn json(&self, arguments: &[&str]) -> Vec<Value> {
        let output = self.cli(&[arguments, &["--json"]].concat()).await;
        assert_eq!(output.code, Some(0), "{output:?}");
        output
            .stdout
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// Lists every run, oldest first.
    pub async fn runs(&self) -> Vec<Value> {
        let mut runs = self.json(&["runs", "list"]).await;
        runs.reverse();
        runs
    }

    pub async fn run_id(&self, index: usize) -> String {
        text(&self.runs().await[index]["id"])
    }

    pub async fn statuses(&self) -> Vec<String> {
        let runs = self.runs().await;
        runs.iter().map(|run| text(&run["status"])).collect()
    }

    /// The words of each run's request, oldest first.
    pub async fn requests(&self) -> Vec<String> {
        let runs = self.runs().await;
        runs.iter().map(|run| text(&run["request"])).collect()
    }

    pub async fn until_statuses(&self, expected: &[&str]) {
        let what = format!("the runs to be {expected:?}");
        wait_until(&what, async || self.statuses().await == expected).await;
    }

    pub async fn until_requests(&self, expected: &[&str]) {
        let what = format!("the requests to be {expected:?}");
        wait_until(&what, async || self.requests().await == expected).await;
    }

    /// Gives the agent a task with `ratchetd run`, and returns the run, however it ended.
    pub async fn run_task(&self) -> Value {
        let output = self.cli(&["run", "docs", "Fix the docs.", "--json"]).await;
        serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
    }

    /// Has the agent run each of `scripts` with `sh`, and returns what it was told of each, and the run.
    pub async fn run_scripts(&self, scripts: &[&str]) -> (Vec<String>, Value) {
        let mut turns = Vec::from_iter(scripts.iter().copied().map(model::runs));
        turns.push(model::says("Done."));
        self.model.script(turns);
        let run = self.run_task().await;
        (self.model.agent_calls().pop().unwrap().results, run)
    }

    /// Has the agent call one tool, and returns the result and the run's reply. A result that is not JSON is a string.
    pub async fn call_tool(&self, tool: &str, arguments: Value) -> (Value, String) {
        self.model
            .script([model::calls(tool, arguments), model::says("Done.")]);
        let run = self.run_task().await;
        let result = self.model.agent_calls().pop().unwrap().results.remove(0);
        let result = result.parse().unwrap_or(Value::String(result));
        (result, text(&run["reply"]))
    }
}
