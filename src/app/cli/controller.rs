//! The `controller replay` command, which tries stopping policies on recorded loops.

use std::io::{BufRead, BufReader};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use ratchetd_core::controller::Policy;
use ratchetd_core::replay::{self, Case, Histories};
use ratchetd_core::run::Run;
use ratchetd_core::text::count;
use serde_json::json;

use super::format::Format;
use super::session::Session;
use crate::app::terminal::Terminal;
use crate::config::{Config, parse_policy};
use crate::runtime::ops;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Say where a policy would have stopped recorded loops
    #[command(
        after_help = r#"Example: echo '{"errors": [4, 2, 2]}' | ratchetd controller replay --policy loopgain -"#
    )]
    Replay(Replay),
}

#[derive(clap::Args)]
pub struct Replay {
    /// One JSON case a line. With -, each line of standard input is answered at once
    #[arg(required_unless_present = "agent")]
    cases: Option<PathBuf>,
    /// Take the cases from this agent's stored runs
    #[arg(long, conflicts_with = "cases")]
    agent: Option<String>,
    #[command(flatten)]
    policy: PolicyChoice,
    /// Finished loops for `adaptive` to learn from, written like the cases
    #[arg(long, value_name = "FILE")]
    history: Option<PathBuf>,
    /// Compare all policies: cost, solved and false stops
    #[arg(long)]
    summary: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct PolicyChoice {
    /// adaptive, loopgain, patience or fixed. With settings: '{ name = "patience", attempts = 3 }'
    #[arg(long, default_value = "adaptive", value_parser = parse_policy)]
    pub policy: Policy,
}

impl Command {
    pub async fn execute(self, config_path: &Path) -> anyhow::Result<()> {
        let Self::Replay(replay) = self;
        replay.execute(config_path).await
    }
}

impl Replay {
    async fn execute(self, config_path: &Path) -> anyhow::Result<()> {
        let policy = self.policy.policy;
        let histories = match &self.history {
            Some(path) => Some(Histories::of(&read_all(path)?)?),
            None => None,
        };
        let cases = match &self.cases {
            Some(path) if self.summary => read_all(path)?,
            // Each line is answered as it is read, since the input may be a pipe that waits for the answer.
            Some(path) => return answer_each(replay::read(open(path)?), policy, histories),
            None => stored_cases(config_path, &self.agent.unwrap_or_default()).await?,
        };
        if self.summary {
            return print_summary(&cases, policy, histories.as_ref(), self.format);
        }
        let numbered = (1..).zip(cases.into_iter().map(Ok));
        answer_each(numbered, policy, histories)
    }
}

fn print_summary(
    cases: &[Case],
    policy: Policy,
    histories: Option<&Histories>,
    format: Format,
) -> anyhow::Result<()> {
    ensure!(
        !cases.is_empty(),
        "there is no case to compare the policies on"
    );
    let terminal = Terminal::default();
    let scores = replay::compare(cases, policy, histories)?;
    if format.json {
        return Ok(terminal.print_json_lines(&scores)?);
    }
    let share = |part: usize| format!("{part} ({:.1}%)", 100.0 * part as f64 / cases.len() as f64);
    let rows = scores.iter().map(|score| {
        let cost_percent = 100.0 * score.cost / score.full_cost.max(f64::MIN_POSITIVE);
        [
            score.policy.to_owned(),
            score.attempts.to_string(),
            format!("{cost_percent:.2}%"),
            share(score.solved),
            share(score.false_stops),
        ]
    });
    let heading = ["POLICY", "ATTEMPTS", "COST", "SOLVED", "FALSE STOPS"];
    terminal.print_table(heading, rows);
    let learning = if histories.is_some() {
        "learnt from --history"
    } else {
        "is cross-validated by task"
    };
    terminal.print(format!(
        "\n{}. Cost is a share of all recorded attempts; attempts that were never made cannot count. \
         `adaptive` {learning}.",
        count(cases.len(), "case")
    ));
    Ok(())
}

/// Prints a JSON line for each case. An invalid case gets one too, so that the output stays in step with the input.
fn answer_each(
    cases: impl Iterator<Item = (usize, anyhow::Result<Case>)>,
    policy: Policy,
    histories: Option<Histories>,
) -> anyhow::Result<()> {
    let terminal = Terminal::default();
    let histories = histories.unwrap_or_default();
    let mut first_error = None;
    for (line_number, case) in cases {
        match case.and_then(|case| Ok(replay::play(&case, policy, &histories)?)) {
            Ok(played) => terminal.print_json(&played)?,
            Err(error) => {
                let error = error.context(format!("line {line_number}"));
                terminal.print_json(&json!({ "error": format!("{error:#}") }))?;
                first_error.get_or_insert(error);
            }
        }
    }
    match first_error {
        Some(error) => Err(error),
        None => Ok(()),
    }
}

fn open(path: &Path) -> anyhow::Result<Box<dyn BufRead>> {
    if path == "-" {
        return Ok(Box::new(std::io::stdin().lock()));
    }
    let file =
        std::fs::File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    Ok(Box::new(BufReader::new(file)))
}

fn read_all(path: &Path) -> anyhow::Result<Vec<Case>> {
    let mut cases = Vec::new();
    for (line_number, case) in replay::read(open(path)?) {
        let location = || format!("{}, line {line_number}", path.display());
        let case = case.with_context(location)?;
        case.check().with_context(location)?;
        cases.push(case);
    }
    Ok(cases)
}

/// Returns a case for each finished and graded run of `agent`, oldest first.
async fn stored_cases(config_path: &Path, agent: &str) -> anyhow::Result<Vec<Case>> {
    let config = Config::load(config_path)?;
    let max_attempts = config.agent(agent)?.max_attempts.get();
    let mut cases = Vec::new();
    Session::with(config, async |session| {
        let collect = async |run: Run| {
            if run.request.agent() == agent && run.ending.is_some() {
                cases.extend(case_of(&run, max_attempts));
            }
            Ok(ControlFlow::Continue(()))
        };
        Ok(ops::for_each_run(&session.store, collect).await?)
    })
    .await?;
    ensure!(
        !cases.is_empty(),
        "{agent} has no finished run with a graded attempt; give it a rubric and some work"
    );
    cases.reverse();
    Ok(cases)
}

/// Returns `None` if no attempt was graded. An attempt's cost is its number of tokens.
fn case_of(run: &Run, max_attempts: u32) -> Option<Case> {
    let errors = run.trajectory()?;
    let costs = run.attempt_usages().map(|usage| usage.tokens() as f64);
    Some(Case {
        costs: Some(costs.collect()),
        costs_est: None,
        errors,
        target_error: Some(0.0),
        max_iterations: Some(max_attempts),
        workload: run.request.agent().to_owned(),
        task: json!(run.request.thread),
    })
}
