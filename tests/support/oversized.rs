//! Input that goes past the limits of `docs/limits.md`, and ways to run the binary under a cap on memory and time.

use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::Value;

use super::model::{Answer, says};
use super::{Output, World, output};

const MAX_MEMORY_BYTES: u64 = 768 << 20;
pub const TIMEOUT: Duration = Duration::from_secs(60);
/// This depth overflows the stack of anything that recurses without a limit.
pub const DEEP: usize = 100_000;

pub fn nested(open: &str, inner: &str, close: &str, depth: usize) -> String {
    [&open.repeat(depth), inner, &close.repeat(depth)].concat()
}

pub fn deep_json() -> String {
    nested(r#"{"a":"#, "0", "}", DEEP)
}

/// One document for each way in which Markdown nests.
pub fn deep_markdown(depth: usize) -> [String; 5] {
    [
        ("> ", ""),
        ("- ", ""),
        ("![", "](README.md)"),
        ("*a ", " a*"),
        ("<div>", "</div>"),
    ]
    .map(|(open, close)| nested(open, "core", close, depth))
}

/// The length of the longest run of `letter` in `text`, which shows where a longer one was cut.
pub fn longest_run(letter: char, text: impl ToString) -> usize {
    let text = text.to_string();
    let runs = text.split(|other| other != letter);
    runs.map(str::len).max().unwrap()
}

impl World {
    pub async fn start_capped(&mut self) {
        self.start().await;
        self.cap_memory();
    }

    /// From now on, an allocation past the cap ends the daemon.
    pub fn cap_memory(&self) {
        let limit = Rlimit {
            current: Some(MAX_MEMORY_BYTES),
            maximum: Some(MAX_MEMORY_BYTES),
        };
        let daemon = Pid::from_raw(self.daemon().pid() as i32);
        prlimit(daemon, Resource::Data, limit).unwrap();
    }

    pub async fn cli_capped(&self, arguments: &[&str]) -> Output {
        let script = format!("ulimit -d {}; exec \"$0\" \"$@\"", MAX_MEMORY_BYTES >> 10);
        let mut shell = tokio::process::Command::new("sh");
        shell.args(["-c", &script, env!("CARGO_BIN_EXE_ratchetd")]);
        let mut command = self.command_as("ratchetd.toml", shell, arguments);
        let ended = tokio::time::timeout(TIMEOUT, output(&mut command));
        ended.await.unwrap()
    }

    /// Has the daemon do a run in which the model follows `script`, and returns the run.
    pub async fn run_capped(&self, script: impl Into<Vec<Answer>>) -> Value {
        self.model.script(script);
        let done = self.cli_capped(&["run", "docs", "Go.", "--json"]).await;
        // `ratchetd run` finishes the run itself if the daemon dies, which would hide that.
        assert_eq!(self.get("/healthz").await.0, 200);
        done.stdout.parse().unwrap_or_else(|_| panic!("{done:?}"))
    }

    /// Has the agent make these tool calls in one turn, and returns their results.
    pub async fn call_tools_capped(&self, calls: &[(&str, Value)]) -> Vec<String> {
        let turn = calls
            .iter()
            .map(|(tool, arguments)| ((*tool).to_owned(), arguments.to_string()));
        self.run_capped([Answer::Calls(turn.collect()), says("Done.")])
            .await;
        self.model.agent_calls().pop().unwrap().results
    }

    /// Each case is a tool, its arguments, and words that its result must contain.
    pub async fn expect_results_capped(&self, cases: &[(&str, Value, &str)]) {
        let calls: Vec<_> = cases
            .iter()
            .map(|(tool, arguments, _)| (*tool, arguments.clone()))
            .collect();
        let results = self.call_tools_capped(&calls).await;
        assert_eq!(results.len(), cases.len());
        for (result, (_, _, words)) in results.iter().zip(cases) {
            assert!(result.contains(words), "{words:?} is not in:\n{result}");
        }
    }
}
