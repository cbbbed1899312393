//! `controller replay`

use std::io::{BufRead, BufReader};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use ratchetd_core::controller::Policy;
use ratchetd_core::replay::{self, Case, Histories};
use ratchetd_core::text::count;
use serde_json::json;

use super::{Format, Session};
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
    pub async fn execute(self, config: &Path) -> anyhow::Result<()> {
        let Self::Replay(Replay {
            cases,
            agent,
            policy: PolicyChoice { policy },
            history,
            summary,
            format,
        }) = self;
        let terminal = Terminal::default();
        let given = history
            .map(|path| anyhow::Ok(Histories::of(&read_all(&path)?)?))
            .transpose()?;
        let cases = match (cases, agent) {
            (Some(path), _) if summary => read_all(&path)?,
            (Some(path), _) => {
                return answer_each(replay::read(open(&path)?), policy, given, &terminal);
            }
            (None, agent) => stored(config, &agent.unwrap_or_default()).await?,
        };
        if !summary {
            return answer_each(
                (1..).zip(cases.into_iter().map(Ok)),
                policy,
                given,
                &terminal,
            );
        }
        ensure!(
            !cases.is_empty(),
            "there is no case to compare the policies on"
        );
        let scores = replay::compare(&cases, policy, given.as_ref())?;
        if format.json {
            return Ok(scores.iter().try_for_each(|score| terminal.json(score))?);
        }
        let share =
            |part: usize| format!("{part} ({:.1}%)", 100.0 * part as f64 / cases.len() as f64);
        let rows = scores.iter().map(|score| {
            let cost = format!(
                "{:.2}%",
                100.0 * score.cost / score.full_cost.max(f64::MIN_POSITIVE)
            );
            [
                score.policy.to_owned(),
                score.attempts.to_string(),
                cost,
                share(score.solved),
                share(score.false_stops),
            ]
        });
        terminal.table(
            ["POLICY", "ATTEMPTS", "COST", "SOLVED", "FALSE STOPS"],
            rows,
        );
        let learning = if given.is_some() {
            "learnt from --history"
        } else {
            "is cross-validated by task"
        };
        terminal.say(format!(
            "\n{}. Cost is a share of all recorded attempts; attempts that were never made cannot count. \
             `adaptive` {learning}.",
            count(cases.len(), "case")
        ));
        Ok(())
    }
}

/// A bad line gets an answer too, so that the answers stay in step with the questions.
fn answer_each(
    cases: impl Iterator<Item = (usize, anyhow::Result<Case>)>,
    policy: Policy,
    histories: Option<Histories>,
    terminal: &Terminal,
) -> anyhow::Result<()> {
    let (histories, mut first_error) = (histories.unwrap_or_default(), None);
    for (number, case) in cases {
        match case.and_then(|case| Ok(replay::play(&case, policy, &histories)?)) {
            Ok(played) => terminal.json(&played)?,
            Err(error) => {
                let error = error.context(format!("line {number}"));
                terminal.json(&json!({ "error": format!("{error:#}") }))?;
                first_error.get_or_insert(error);
            }
        }
    }
    first_error.map_or(Ok(()), Err)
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
    let checked = |case: Case| Ok(case.check().map(|()| case)?);
    let located = |(number, case): (usize, anyhow::Result<Case>)| {
        case.and_then(checked)
            .with_context(|| format!("{}, line {number}", path.display()))
    };
    replay::read(open(path)?).map(located).collect()
}

/// Oldest first. An attempt's cost is its tokens.
async fn stored(config: &Path, agent: &str) -> anyhow::Result<Vec<Case>> {
    let config = Config::load(config)?;
    let cap = config.agent(agent)?.max_attempts.get();
    let mut cases = Vec::new();
    Session::with(config, async |session| {
        let collect = async |run: ratchetd_core::run::Run| {
            if run.request.agent() == agent && run.ending.is_some() {
                cases.extend(run.trajectory().map(|errors| {
                    Case {
                        costs: Some(
                            run.attempt_usages()
                                .map(|usage| usage.tokens() as f64)
                                .collect(),
                        ),
                        costs_est: None,
                        errors,
                        target_error: Some(0.0),
                        max_iterations: Some(cap),
                        workload: agent.to_owned(),
                        task: json!(run.request.thread),
                    }
                }));
            }
            Ok(ControlFlow::Continue(()))
        };
        Ok(ops::each_run(&session.store, collect).await?)
    })
    .await?;
    ensure!(
        !cases.is_empty(),
        "{agent} has no finished run with a graded attempt; give it a rubric and some work"
    );
    cases.reverse();
    Ok(cases)
}
