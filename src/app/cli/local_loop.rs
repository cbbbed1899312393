//! The arguments and exit codes of `ratchetd loop`.

use std::num::NonZeroU32;
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use ratchetd_core::harness::{EngineInput, Pattern};
use regex::Regex;
use tokio::signal::unix::{SignalKind, signal};

use super::controller::PolicyChoice;
use super::interrupts::Interrupts;
use crate::app::local_loop::{LocalLoop, LoopResult};

pub const HELP: &str = "Example: ratchetd loop --check pytest -- claude -p --permission-mode acceptEdits

Both commands run as you, with no sandbox. The files as they were, and every attempt, are kept under refs/ratchetd/loop/.
Exit status: 0 if the check passed, 1 if it did not, 2 if the loop could not be run, 130 if it was interrupted.";

#[derive(clap::Args)]
pub struct Arguments {
    /// A shell command. It passes with exit code 0
    #[arg(long, value_name = "COMMAND")]
    check: String,
    /// What the agent is asked [default: to make the check pass]
    #[arg(long)]
    task: Option<String>,
    /// Finds numbers of failures in the check's output, as its first group. They are added up
    #[arg(
        long,
        value_name = "REGEX",
        default_value = r"(?:\b|\x1b\[[\d;]*m)(\d+) (?:failed|failing|errors?)\b"
    )]
    count: Regex,
    /// Let the agent remove, skip and rewrite old tests. Each is still named
    #[arg(long)]
    allow_test_changes: bool,
    #[command(flatten)]
    policy: PolicyChoice,
    /// The cap on attempts
    #[arg(long, default_value = "10")]
    max_attempts: NonZeroU32,
    /// How the task and the feedback reach the agent's standard input
    #[arg(long, default_value = "prompt", value_parser = engine_input())]
    input: EngineInput,
    /// The time limit for one run of the agent or the check
    #[arg(long, default_value = "1h", value_parser = humantime::parse_duration)]
    timeout: Duration,
    /// The agent's program and its arguments
    #[arg(last = true, required = true, value_name = "AGENT")]
    agent: Vec<String>,
}

pub async fn run(arguments: Arguments) -> anyhow::Result<ExitCode> {
    let Arguments {
        check,
        task,
        count,
        allow_test_changes,
        policy: PolicyChoice { policy },
        max_attempts,
        input,
        timeout,
        agent,
    } = arguments;
    anyhow::ensure!(
        !check.trim().is_empty(),
        "the check is empty; give a command that fails until the work is done"
    );
    let task =
        task.unwrap_or_else(|| format!("Change the files here so that this check passes: {check}"));
    let local_loop = LocalLoop {
        agent,
        check,
        task,
        count_pattern: Pattern(count),
        allows_test_changes: allow_test_changes,
        policy,
        max_attempts: max_attempts.get(),
        input,
        timeout,
    };
    let mut interrupts = Interrupts::new()?;
    let mut hangups = signal(SignalKind::hangup())?;
    let interrupt = async {
        tokio::select! {
            () = interrupts.next() => {}
            _ = hangups.recv() => {}
        }
    };
    Ok(ExitCode::from(match local_loop.run(interrupt).await? {
        LoopResult::Passed => 0,
        LoopResult::Failed => 1,
        LoopResult::Interrupted => 130,
    }))
}

fn engine_input() -> impl TypedValueParser<Value = EngineInput> {
    PossibleValuesParser::new(["json", "prompt"])
        .try_map(|name| serde_json::from_value(name.into()))
}
