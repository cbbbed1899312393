//! Parses the command line and runs the command. Each family of commands has a file here.

mod agents;
mod approvals;
mod arguments;
mod backtest;
mod backup;
mod cache;
mod cases;
mod check;
mod controller;
mod dlq;
mod forge_limits;
mod format;
mod grades;
mod harness;
mod improve;
mod interrupts;
mod local_loop;
mod logging;
mod memory;
mod proposals;
mod run;
mod run_calls;
mod run_details;
mod runs;
mod schedules;
mod serve;
mod session;
mod spend;
mod status;

use std::path::Path;
use std::process::ExitCode;

use arguments::{Cli, Command};
use clap::{CommandFactory, Parser};
use ratchetd_core::redact::Redactor;
use session::Session;

use super::doctor::Doctor;
use super::terminal::Terminal;
use super::{demo, init};
use crate::config::{Config, Problems};
use crate::sandbox;
use crate::tools::mcp_bridge;

/// The exit code of a command that could not do its job. A run that ended badly exits with 1.
const EXIT_ERROR: u8 = 2;

/// Runs the `ratchetd` program with this process's arguments.
pub fn main() -> ExitCode {
    let first_argument = std::env::args_os().nth(1);
    match first_argument
        .as_ref()
        .and_then(|argument| argument.to_str())
    {
        Some(sandbox::HELPER_ARGUMENT) => return sandbox::helper_main(),
        Some(mcp_bridge::ARGUMENT) => return mcp_bridge::main(),
        _ => {}
    }
    let cli = Cli::parse();
    match execute_blocking(cli.command, &cli.config) {
        Ok(code) => code,
        Err(error) => {
            let redactor = match Config::load_without_agents(&cli.config) {
                Ok(config) => config.redactor(),
                Err(_) => Redactor::default(),
            };
            let terminal = Terminal::new(redactor);
            terminal.eprint(format!("error: {error:#}"));
            if let Some(hint) = backtest::hint_at_set_up(&cli.config, &error) {
                terminal.eprint(hint);
            }
            ExitCode::from(EXIT_ERROR)
        }
    }
}

fn execute_blocking(command: Command, path: &Path) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(execute(command, path));
    runtime.shutdown_background();
    result
}

async fn execute(command: Command, path: &Path) -> anyhow::Result<ExitCode> {
    let with_agents = || Config::load(path);
    let without_agents = || Config::load_without_agents(path);
    match command {
        Command::Init(options) => init::run(path, options)?,
        Command::Check { role } => check::check(path, role).await?,
        Command::Doctor { format } => return Ok(doctor(&with_agents()?, format.json).await),
        Command::Serve { role, log_format } => serve::serve(path, role, log_format).await?,
        Command::Reload => Session::with(without_agents()?, serve::reload).await?,
        Command::Dashboard { name } => {
            let print_link = async |session: &Session| status::dashboard(session, name).await;
            Session::with(without_agents()?, print_link).await?;
        }
        Command::Demo(options) => {
            logging::for_command(Redactor::default());
            demo::run(options).await?;
        }
        Command::StandIns(options) => demo::practice::run(&without_agents()?, options).await?,
        Command::Run(arguments) => return run::run(path, arguments).await,
        Command::Loop(arguments) => return local_loop::run(arguments).await,
        Command::Status { format } => {
            let work = async |session: &Session| status::status(session, format).await;
            Session::with(load_leniently(path)?, work).await?;
        }
        Command::Runs(command) if command.needs_agents() => {
            Session::run(with_agents()?, command).await?
        }
        Command::Runs(command) => Session::run(without_agents()?, command).await?,
        Command::Dlq(command) => Session::run(without_agents()?, command).await?,
        Command::Approvals(command) => Session::run(without_agents()?, command).await?,
        Command::Memory(command) => Session::run(without_agents()?, command).await?,
        Command::Grades(arguments) => Session::run(without_agents()?, arguments).await?,
        Command::Signals(arguments) => Session::run(with_agents()?, arguments).await?,
        Command::Cases(command) => Session::run(with_agents()?, command).await?,
        Command::Eval(arguments) => {
            let work = async |session: &Session| arguments.execute(session).await;
            return Session::with(with_agents()?, work).await;
        }
        Command::Backtest(arguments) => return Box::pin(backtest::run(path, arguments)).await,
        Command::Improve(arguments) => Session::run(with_agents()?, arguments).await?,
        Command::Proposals(command) => Session::run(with_agents()?, command).await?,
        Command::Harness(command) => Session::run(with_agents()?, command).await?,
        Command::Schedules(command) => Session::run(with_agents()?, command).await?,
        Command::Agents(command) => Session::run(load_leniently(path)?, command).await?,
        Command::Spend(arguments) => Session::run(without_agents()?, arguments).await?,
        Command::Cache(command) => command.execute(&without_agents()?)?,
        Command::Controller(command) => command.execute(path).await?,
        Command::Backup { file } => {
            let work = async |session: &Session| backup::backup(session, &file).await;
            Session::with(without_agents()?, work).await?;
        }
        Command::Restore { file, replace } => {
            backup::restore(&without_agents()?, &file, replace).await?
        }
        Command::Schema { file } => Terminal::default().print_verbatim(&file.schema()),
        Command::Completions { shell } => print_completions(shell)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Loads the configuration, and leaves the agents out if they are invalid. A mistake in an agent's folder must not
/// keep an operator from looking at, or pausing, what is running.
fn load_leniently(path: &Path) -> Result<Config, Problems> {
    let problems = match Config::load(path) {
        Ok(config) => return Ok(config),
        Err(problems) => problems,
    };
    let config = Config::load_without_agents(path)?;
    Terminal::new(config.redactor()).warn(problems);
    Ok(config)
}

async fn doctor(config: &Config, as_json: bool) -> ExitCode {
    logging::for_command(config.redactor());
    let failures = Doctor::examine(config, as_json).await;
    if failures == 0 {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

fn print_completions(shell: clap_complete::Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "ratchetd", &mut script);
    Terminal::default().print_verbatim(&String::from_utf8(script)?);
    Ok(())
}
