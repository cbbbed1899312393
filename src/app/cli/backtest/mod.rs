//! The `backtest` command.

mod print;
mod repository;

use std::io::{IsTerminal, Write, stderr, stdin};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use ratchetd_core::backtest::report::Report;
use ratchetd_core::command::parse_yes_or_no;
use ratchetd_core::harness::{Budget, Dollars};
use ratchetd_core::text::shell_line;

use super::arguments::DEFAULT_CONFIG;
use super::format::Format;
use super::interrupts::Interrupts;
use super::session::Session;
use crate::app::init::for_backtest;
use crate::app::terminal::Terminal;
use crate::config::{Config, Problems};
use crate::improve::backtest::{self, Plan};
use crate::improve::{Improver, versions};
use crate::runtime::worker::AgentVersions;

pub const HELP: &str = "Examples:
  ratchetd backtest --provider anthropic --model NAME --budget 20    in any checkout, with no set-up
  ratchetd backtest pr-helper --candidate model:small --candidate policy:fixed

A VERSION is named as for `ratchetd eval`. To go on after an interruption, give the same command again.

Exit status: 0 with a whole report, 1 if the budget ran out first or you declined, 2 if it could not be run.";

#[derive(clap::Args)]
pub struct Arguments {
    /// The name of its folder under ./agents
    #[arg(default_value = for_backtest::AGENT)]
    agent: String,
    /// How many of the newest commits to make cases from
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = parse_commits, allow_negative_numbers = true)]
    last: usize,
    /// A checkout, or one of the agent's repositories as owner/name [default: the agent's own, or the current checkout]
    #[arg(long, value_name = "PATH")]
    repo: Option<String>,
    /// The first version to try. Its rubric grades all of them
    #[arg(long, value_name = "VERSION", default_value = versions::CURRENT)]
    baseline: String,
    /// Another version to try on the same cases. Give it any number of times
    #[arg(long, value_name = "VERSION")]
    candidate: Vec<String>,
    /// Stop once this many dollars are spent, and report on the cases that are done
    #[arg(long, value_name = "USD", value_parser = parse_dollars, allow_negative_numbers = true)]
    budget: Option<Dollars>,
    /// The same in tokens, for a model that has no price
    #[arg(long, value_name = "TOKENS", value_parser = parse_tokens, allow_negative_numbers = true)]
    budget_tokens: Option<NonZeroU64>,
    /// Do not ask before spending. Only a terminal is ever asked
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    format: Format,
    /// With --json, print the whole report as one object, in place of a line for each case
    #[arg(long, requires = "json")]
    summary: bool,
    #[command(flatten)]
    set_up: for_backtest::Options,
}

pub async fn run(path: &Path, mut arguments: Arguments) -> anyhow::Result<ExitCode> {
    let path = find_or_write_config(path, &mut arguments)?;
    let work = async |session: &Session| {
        let Some(report) = arguments.backtest(session).await? else {
            session.terminal.eprint("Nothing more was spent.");
            return Ok(ExitCode::FAILURE);
        };
        arguments.print(&session.terminal, &report)?;
        session.terminal.eprint(next_steps(&report, &path));
        Ok(ExitCode::from(u8::from(!report.is_complete)))
    };
    Session::with(Config::load(&path)?, work).await
}

/// A configuration that was asked for by name must exist, so that a slip in its name is not taken for having none.
fn find_or_write_config(path: &Path, arguments: &mut Arguments) -> anyhow::Result<PathBuf> {
    let options = std::mem::take(&mut arguments.set_up);
    if path != Path::new(DEFAULT_CONFIG) || path.symlink_metadata().is_ok() {
        ensure!(
            options == for_backtest::Options::default() || !path.exists(),
            "{} gives the model and the checks, so leave those flags out; to try another of its [models], use --candidate model:<name>",
            path.display()
        );
        return Ok(path.to_owned());
    }
    let checkout = repository::checkout_at(arguments.repo.as_deref().unwrap_or(".").as_ref())?;
    let path = for_backtest::prepare(&checkout, options)?;
    Terminal::default().eprint(format!(
        "There is no {DEFAULT_CONFIG} here, so the set-up and its data are kept in {}",
        path.parent().unwrap_or(&path).display()
    ));
    Ok(path)
}

/// Another command that finds no configuration would only suggest `init`, which knows nothing of a backtest's runs.
pub fn hint_at_set_up(path: &Path, error: &anyhow::Error) -> Option<String> {
    let problems = error.downcast_ref::<Problems>()?.to_string();
    // A mistake in the set-up itself is reported under its full path.
    if path != Path::new(DEFAULT_CONFIG) || path.exists() || !problems.starts_with(DEFAULT_CONFIG) {
        return None;
    }
    let set_up = for_backtest::find(&repository::checkout_at(Path::new(".")).ok()?)?;
    let flag = shell_line(&["-c".to_owned(), set_up.display().to_string()]);
    Some(format!(
        "To use the set-up of this checkout's backtest, add: {flag}"
    ))
}

impl Arguments {
    /// Returns `None` if the user declined to spend.
    async fn backtest(&self, session: &Session) -> anyhow::Result<Option<Report>> {
        let Session {
            config,
            store,
            terminal,
        } = session;
        let mut interrupts = Interrupts::new()?;
        let versions = AgentVersions::read(config, store).await?;
        let on_progress = |line| terminal.eprint(line);
        let improver = Improver::for_backtest(config, store, &versions, &self.agent, &on_progress)?;
        let given = self.repo.as_deref();
        let plan = Plan {
            repo: repository::choose(given, improver.agent, &improver.services, terminal)?,
            last: self.last,
            versions: [std::slice::from_ref(&self.baseline), &self.candidate].concat(),
            budget: Budget::of(self.budget_tokens, self.budget),
        };
        let confirm = async || Ok(self.yes || ask_to_go_on().await?);
        let work = backtest::run(&improver, &plan, confirm, interrupts.next());
        let operator = session.operator();
        operator.audited("backtest", &self.agent, work).await
    }

    fn print(&self, terminal: &Terminal, report: &Report) -> serde_json::Result<()> {
        if self.summary {
            terminal.print_json(&report.with_conclusions())
        } else if self.format.json {
            print::json_lines(terminal, report)
        } else {
            print::for_people(terminal, report);
            Ok(())
        }
    }
}

/// Where nobody can see the question or answer it, the answer is yes.
async fn ask_to_go_on() -> anyhow::Result<bool> {
    if !stdin().is_terminal() || !stderr().is_terminal() {
        return Ok(true);
    }
    write!(stderr(), "Go on? [y/N] ")?;
    let line = tokio::task::spawn_blocking(|| stdin().lines().next()).await?;
    let line = line.transpose().context("cannot read the answer")?;
    Ok(parse_yes_or_no(&line.unwrap_or_default()) == Some(true))
}

fn next_steps(report: &Report, config: &Path) -> String {
    if !report.is_complete {
        return "\nThe budget ran out, so this covers only the cases that were done. To go on from here, give the same \
                command with a higher budget."
            .to_owned();
    }
    let mut words = vec!["ratchetd".to_owned()];
    if config != Path::new(DEFAULT_CONFIG) {
        words.extend(["-c".to_owned(), config.display().to_string()]);
    }
    let ratchetd = shell_line(&words);
    let agent = &report.agent;
    format!(
        "\nNext:
  To read a run:                         {ratchetd} runs show <run>
  To learn from these runs:              {ratchetd} improve {agent}
  To see each beside its real commit:    {ratchetd} serve
    and then, for a link to open:        {ratchetd} dashboard"
    )
}

fn parse_commits(text: &str) -> Result<usize, &'static str> {
    let commits = text.parse().ok().filter(|commits| *commits > 0);
    commits.ok_or("write a number of commits from 1 up, such as 100")
}

fn parse_dollars(text: &str) -> Result<Dollars, &'static str> {
    let amount: f64 = text.trim_start_matches('$').parse().unwrap_or_default();
    Dollars::try_from(amount).or(Err("write an amount of dollars above zero, such as 20"))
}

fn parse_tokens(text: &str) -> Result<NonZeroU64, &'static str> {
    let tokens = text.replace([',', '_'], "").parse();
    tokens.or(Err("write a number above zero, such as 5000000"))
}
