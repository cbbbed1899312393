//! The `signals`, `eval` and `improve` commands.

use std::process::ExitCode;

use ratchetd_core::text::{count, join};
use ratchetd_core::trial::Finding;

use super::format::Format;
use super::proposals;
use super::session::{Session, SessionCommand};
use crate::app::terminal::Terminal;
use crate::improve::eval::{self, Evaluation};
use crate::improve::{self, ImproveOptions, Improver, Outcome, Window, signals, versions};
use crate::runtime::worker::AgentVersions;

pub const EVAL_HELP: &str = "A VERSION is current, previous, folder (without promotions), an ID from `harness log`, model:<name>, \
engine:<name or command>, policy:<name>, or the path of another ratchetd.toml.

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
    /// Compare the candidate with this version, under this version's rubric
    #[arg(long, value_name = "VERSION")]
    baseline: Option<String>,
    /// Score the judge against people's verdicts. model:<name> is then the judge
    #[arg(long)]
    judge: bool,
    /// Exit with 1 if the pass rate is under this share, from 0 to 1
    #[arg(long, value_name = "RATE", default_value_t = 0.0, value_parser = parse_rate)]
    min_pass_rate: f64,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Improve {
    agent: String,
    #[command(flatten)]
    aim: ImproveOptions,
    #[command(flatten)]
    format: Format,
}

impl SessionCommand for Signals {
    async fn execute(self, session: &Session) -> anyhow::Result<()> {
        let (findings, run_count) = with_improver(session, &self.agent, async |improver| {
            let traces = improver.traces(self.window).await?;
            let findings = signals::findings(improver, &traces, self.judged).await?;
            Ok((findings, traces.len()))
        })
        .await?;
        let runs = count(run_count, "run");
        let if_empty = format!("No fault is in three or more of {runs}.");
        let heading = ["FINDING", "RATE", "FILE", "NEWEST RUNS"];
        self.format.print_list(
            &session.terminal,
            &findings,
            &if_empty,
            heading,
            finding_row,
        )
    }
}

fn finding_row(finding: &Finding) -> [String; 4] {
    let percent = finding.rate * 100.0;
    let rate = format!(
        "{percent:.0}% ({} of {})",
        finding.runs.len(),
        finding.examined
    );
    let newest_runs = join(finding.runs.iter().take(3), " ");
    [finding.name(), rate, finding.file.clone(), newest_runs]
}

impl Eval {
    pub async fn execute(self, session: &Session) -> anyhow::Result<ExitCode> {
        let terminal = &session.terminal;
        let evaluation = with_improver(session, &self.agent, async |improver| {
            eval::eval(
                improver,
                &self.candidate,
                self.baseline.as_deref(),
                self.judge,
            )
            .await
        })
        .await?;
        if self.format.json {
            terminal.print_json(&evaluation)?;
        } else {
            self.print(terminal, &evaluation);
        }
        if let Some(reason) = self.failure(&evaluation) {
            terminal.eprint(format!("failed: {reason}"));
            return Ok(ExitCode::FAILURE);
        }
        Ok(ExitCode::SUCCESS)
    }

    fn print(&self, terminal: &Terminal, evaluation: &Evaluation) {
        let candidate = &self.candidate;
        let unit = if self.judge { "verdict" } else { "case" };
        let sample = count(evaluation.report.cases, unit).to_uppercase();
        let title = format!("{sample}, 95% INTERVALS");
        match &evaluation.comparison {
            None => terminal.print_table([&title, candidate], evaluation.report.rows(self.judge)),
            Some(comparison) => {
                let baseline = self.baseline.as_deref().unwrap_or_default();
                terminal.print_table([&title, baseline, candidate], comparison.rows(self.judge));
                terminal.print(format!("\n{candidate} was {}.", comparison.summary()));
            }
        }
        if !evaluation.failed.is_empty() {
            let label = if self.judge {
                "It differs from people on"
            } else {
                "Not passed"
            };
            terminal.print(format!("\n{label}: {}", join(&evaluation.failed, " ")));
        }
    }

    /// Returns why the command should exit with 1, if it should.
    fn failure(&self, evaluation: &Evaluation) -> Option<String> {
        if let Some(comparison) = &evaluation.comparison
            && let Some(regression) = comparison.regression()
        {
            return Some(regression);
        }
        // A case that got no score counts as not passed.
        let report = &evaluation.report;
        let scored_share = report.cases as f64 / (report.cases + evaluation.left_out) as f64;
        if report.pass_rate.value * scored_share < self.min_pass_rate {
            return Some(format!("the rate is under {}", self.min_pass_rate));
        }
        None
    }
}

impl SessionCommand for Improve {
    async fn execute(self, session: &Session) -> anyhow::Result<()> {
        let work = with_improver(session, &self.agent, async |improver| {
            improve::improve(improver, &self.aim, true).await
        });
        let outcome = session
            .operator()
            .audited("improve", &self.agent, work)
            .await?;
        if self.format.json {
            session.terminal.print_json(&outcome)?;
        } else {
            print_outcome(&session.terminal, &outcome);
        }
        Ok(())
    }
}

fn print_outcome(terminal: &Terminal, outcome: &Outcome) {
    if outcome.finding.is_none() {
        terminal.print("There is no finding that lacks a proposal.");
        return;
    }
    if let Some(proposal) = &outcome.proposal {
        proposals::print(terminal, proposal);
        return;
    }
    if outcome.tried.is_empty() {
        terminal.print("Nothing is proposed: the cases do not show the fault. Add some that do.");
    } else {
        terminal.print("No candidate won.");
    }
    for candidate in &outcome.tried {
        let diff = candidate.diff.trim_end();
        terminal.print_answer(&format!("\n{diff}\nDropped, because {}.", candidate.why));
    }
    if let Some(url) = &outcome.issue {
        terminal.print(format!("\nThe finding is filed as {url}"));
    }
}

/// Sets up the improver of `agent` for `work`. Its progress goes to standard error.
async fn with_improver<T>(
    session: &Session,
    agent: &str,
    work: impl AsyncFnOnce(&Improver<'_>) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let Session {
        config,
        store,
        terminal,
    } = session;
    let agent_versions = AgentVersions::read(config, store).await?;
    let on_progress = |line| terminal.eprint(line);
    let improver = Improver::new(config, store, &agent_versions, agent, &on_progress)?;
    work(&improver).await
}

fn parse_rate(text: &str) -> Result<f64, &'static str> {
    match text.parse() {
        Ok(rate) if (0.0..=1.0).contains(&rate) => Ok(rate),
        _ => Err("write a share from 0 to 1, such as 0.8"),
    }
}
