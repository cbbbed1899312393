//! `signals`, `eval` and `improve`

use std::process::ExitCode;

use ratchetd_core::text::{count, join};

use super::{Format, Session};
use crate::improve::eval::{self, Evaluation};
use crate::improve::{self, Aim, Lab, Outcome, Window, signals, versions};
use crate::runtime::worker::AgentVersions;

pub const EVAL_HELP: &str = "A VERSION is current, previous, folder (without promotions), an ID from `harness log`, model:<name>, \
or the path of another ratchetd.toml.

Exit status: 1 if the rate is under --min-pass-rate, or if it is clearly worse than the baseline. 2 if it could not be run.";

#[derive(clap::Args)]
pub struct Signals {
    agent: String,
    /// Have a model label every failure and a quarter of the passes
    #[arg(long)]
    judged: bool,
    #[command(flatten)]
    window: Window,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Eval {
    agent: String,
    /// The version to try
    #[arg(long, value_name = "VERSION", default_value = versions::CURRENT)]
    candidate: String,
    /// Compare it with this one, under this one's rubric
    #[arg(long, value_name = "VERSION")]
    baseline: Option<String>,
    /// Score the judge against people's verdicts. model:<name> is then the judge
    #[arg(long)]
    judge: bool,
    /// From 0 to 1
    #[arg(long, value_name = "RATE", default_value_t = 0.0, value_parser = rate)]
    min_pass_rate: f64,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Improve {
    agent: String,
    #[command(flatten)]
    aim: Aim,
    #[command(flatten)]
    format: Format,
}

fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|rate| (0.0..=1.0).contains(rate))
        .ok_or("write a share from 0 to 1, such as 0.8")
}

impl Session {
    async fn in_lab<T>(
        &self,
        agent: &str,
        work: impl AsyncFnOnce(&Lab<'_>) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let (edition, say) = (
            AgentVersions::read(&self.config, &self.store).await?,
            |line| self.terminal.remark(line),
        );
        work(&Lab::new(&self.config, &self.store, &edition, agent, &say)?).await
    }
}

pub async fn signals(
    session: &Session,
    Signals {
        agent,
        judged,
        window,
        format,
    }: Signals,
) -> anyhow::Result<()> {
    let (terminal, found) = (&session.terminal, async |lab: &Lab<'_>| {
        let traces = lab.traces(window).await?;
        Ok((signals::findings(lab, &traces, judged).await?, traces.len()))
    });
    let (findings, read) = session.in_lab(&agent, found).await?;
    let none = format!("No fault is in three or more of {}.", count(read, "run"));
    format.list(
        terminal,
        &findings,
        &none,
        ["FINDING", "RATE", "FILE", "NEWEST RUNS"],
        |it| {
            let rate = format!(
                "{:.0}% ({} of {})",
                it.rate * 100.0,
                it.runs.len(),
                it.examined
            );
            [
                it.name(),
                rate,
                it.file.clone(),
                join(it.runs.iter().take(3), " "),
            ]
        },
    )
}

pub async fn eval(
    session: &Session,
    Eval {
        agent,
        candidate,
        baseline,
        judge,
        min_pass_rate,
        format,
    }: Eval,
) -> anyhow::Result<ExitCode> {
    let terminal = &session.terminal;
    let evaluation = session
        .in_lab(&agent, async |lab| {
            eval::eval(lab, &candidate, baseline.as_deref(), judge).await
        })
        .await?;
    let Evaluation {
        report,
        comparison,
        failed,
        ..
    } = &evaluation;
    let measure = format!(
        "{}, 95% INTERVALS",
        count(report.cases, if judge { "verdict" } else { "case" })
    )
    .to_uppercase();
    match comparison {
        _ if format.json => terminal.json(&evaluation)?,
        None => terminal.table([&measure, &candidate], report.rows(judge)),
        Some(comparison) => {
            terminal.table(
                [
                    &measure,
                    baseline.as_deref().unwrap_or_default(),
                    &candidate,
                ],
                comparison.rows(judge),
            );
            terminal.say(format!("\n{candidate} was {}.", comparison.summary()));
        }
    }
    if !format.json && !failed.is_empty() {
        terminal.say(format!(
            "\n{}: {}",
            if judge {
                "It differs from people on"
            } else {
                "Not passed"
            },
            join(failed, " ")
        ));
    }
    let is_low = report.pass_rate.value
        * (report.cases as f64 / (report.cases + evaluation.left_out) as f64)
        < min_pass_rate;
    let objection = comparison
        .as_ref()
        .and_then(|it| it.regression())
        .or(is_low.then(|| format!("the rate is under {min_pass_rate}")));
    objection
        .iter()
        .for_each(|why| terminal.remark(format!("failed: {why}")));
    Ok(ExitCode::from(u8::from(objection.is_some())))
}

pub async fn improve(
    session: &Session,
    Improve { agent, aim, format }: Improve,
) -> anyhow::Result<()> {
    let terminal = &session.terminal;
    let work = session.in_lab(&agent, async |lab| improve::improve(lab, &aim, true).await);
    let outcome = session.operator().audited("improve", &agent, work).await?;
    match outcome {
        outcome if format.json => terminal.json(&outcome)?,
        Outcome { finding: None, .. } => terminal.say("There is no finding that lacks a proposal."),
        Outcome {
            proposal: Some(proposal),
            ..
        } => super::proposals::show(terminal, &proposal),
        Outcome { tried, issue, .. } => {
            terminal.say(if tried.is_empty() {
                "Nothing is proposed: the cases do not show the fault. Add some that do."
            } else {
                "No candidate won."
            });
            tried.iter().for_each(|it| {
                terminal.answer(&format!(
                    "\n{}\nDropped, because {}.",
                    it.diff.trim_end(),
                    it.why
                ))
            });
            issue
                .iter()
                .for_each(|url| terminal.say(format!("\nThe finding is filed as {url}")));
        }
    }
    Ok(())
}
