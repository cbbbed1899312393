//! The commands.

mod agents;
mod approvals;
mod backup;
mod cache;
mod cases;
mod check;
mod controller;
mod dlq;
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
mod runs;
mod schedules;
mod serve;
mod session;
mod spend;
mod status;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use format::Format;
use logging::LogFormat;
use session::Session;

use super::doctor::Doctor;
use super::terminal::Terminal;
use super::{demo, init};
use crate::config::{Config, DaemonRole, schema};
use crate::sandbox;

/// The command could not do its job. A run that ended badly is 1.
const ERROR: u8 = 2;

const EXAMPLES: &str = "Examples:
  ratchetd demo                                  see it work, with no set-up
  ratchetd init && ratchetd doctor               write a configuration, and try it
  ratchetd run docs --dry-run \"Fix the links\"    try an agent, and publish nothing
  ratchetd runs show --follow 3fa9               watch a run, by the start of its ID";

/// Turns Slack messages, GitHub comments and cron ticks into checked agent work.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
struct Cli {
    /// The configuration. Agents are the folders of ./agents beside it
    #[arg(
        long,
        short,
        global = true,
        value_name = "FILE",
        default_value = "ratchetd.toml",
        env = "RATCHETD_CONFIG"
    )]
    config: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a configuration, agents, a file for secrets, and the apps' manifests, or add agents to a set-up
    #[command(
        after_help = "Example: ratchetd init --agents docs,pr-helper --repo acme/site --api anthropic --model NAME"
    )]
    Init(init::Options),
    /// Try the store, the sandbox, each model, Slack, GitHub, the clock, the disk, and each repository's checks. Exits 1 on a failure
    Doctor {
        #[command(flatten)]
        format: Format,
    },
    /// Run the daemon
    Serve {
        /// Daemons that share a nats.url can divide the work
        #[arg(long, value_enum, default_value = "all")]
        role: DaemonRole,
        /// [default: text on a terminal, and otherwise json]
        #[arg(long, value_enum)]
        log_format: Option<LogFormat>,
    },
    /// Have running daemons read their files again, as SIGHUP does
    Reload,
    /// Print a link that signs in to the dashboard
    Dashboard,
    /// Run the stand-ins that `init --stand-ins` points to
    StandIns(demo::practice::Options),
    /// Watch the real daemon work, against local stand-ins for Slack, GitHub and a model
    Demo(demo::Options),
    /// Give an agent one task, and wait for its answer
    #[command(
        after_help = "Exit status: 0 if the run passed or has no rubric, 1 for any other ending, 2 if it could not be run."
    )]
    Run(run::Arguments),
    /// Repeat any agent's command in this repository until a check passes, and keep its best attempt
    #[command(after_help = local_loop::HELP)]
    Loop(local_loop::Arguments),
    /// Check the configuration, the agents and the secrets, without using the network
    Check {
        /// Read only the secrets that this role needs
        #[arg(long, value_enum, default_value = "all")]
        role: DaemonRole,
    },
    /// Show the daemon, the store and the queues
    Status {
        #[command(flatten)]
        format: Format,
    },
    /// List, show, cancel, rerun, rate and export runs
    #[command(subcommand)]
    Runs(runs::Command),
    /// List, show, retry and drop what could not be finished or delivered
    #[command(subcommand)]
    Dlq(dlq::Command),
    /// List, approve, reject and answer what waits for a person
    #[command(subcommand)]
    Approvals(approvals::Command),
    /// List, show, forget and undo what agents remember
    #[command(subcommand)]
    Memory(memory::Command),
    /// Show how often each criterion passes, and how often people agree with the judges
    Grades {
        #[arg(long)]
        agent: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Find the faults that an agent's recent runs share
    Signals(improve::Signals),
    /// Add, list and remove the requests that an agent is tried on
    #[command(subcommand)]
    Cases(cases::Command),
    /// Run an agent's cases with no outside effect, on one version or two
    #[command(after_help = improve::EVAL_HELP)]
    Eval(improve::Eval),
    /// Look for a small change that cures a finding, and propose it if it wins on unseen cases
    Improve(improve::Improve),
    /// List, show, accept and reject proposed changes
    #[command(subcommand)]
    Proposals(proposals::Command),
    /// Show an agent's versions, and undo or save its promotions
    #[command(subcommand)]
    Harness(harness::Command),
    /// List schedules, or run one now
    #[command(subcommand)]
    Schedules(schedules::Command),
    /// List, pause and resume agents
    #[command(subcommand)]
    Agents(agents::Command),
    /// Show what runs have cost, and how many attempts were saved
    Spend(spend::Arguments),
    /// List and clear the environments that are kept between runs
    #[command(subcommand)]
    Cache(cache::Command),
    /// Try stopping policies on recorded errors
    #[command(subcommand)]
    Controller(controller::Command),
    /// Copy the store into a new file, while the daemon runs or not
    Backup { file: PathBuf },
    /// Put a backup in the store's place. A daemon on the private store starts again by itself
    Restore {
        file: PathBuf,
        /// Set aside a private store that has runs
        #[arg(long)]
        replace: bool,
    },
    /// Print a file's JSON Schema, for editors
    Schema { file: schema::File },
    /// Print completions for a shell
    #[command(
        after_help = "Example: ratchetd completions bash > ~/.local/share/bash-completion/completions/ratchetd"
    )]
    Completions { shell: clap_complete::Shell },
}

/// Runs the `ratchetd` program with this process's arguments.
pub fn main() -> ExitCode {
    if std::env::args_os()
        .nth(1)
        .is_some_and(|first| first == sandbox::HELPER_ARGUMENT)
    {
        return sandbox::helper_main();
    }
    let Cli { config, command } = Cli::parse();
    let runtime = tokio::runtime::Runtime::new().map_err(anyhow::Error::from);
    let result = runtime.and_then(|runtime| {
        let result = runtime.block_on(execute(command, &config));
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        let redactor = Config::load_without_agents(&config)
            .map(|config| config.redactor())
            .unwrap_or_default();
        Terminal::new(redactor).remark(format!("error: {error:#}"));
        ExitCode::from(ERROR)
    })
}

async fn execute(command: Command, path: &Path) -> anyhow::Result<ExitCode> {
    let (whole, bare) = (|| Config::load(path), || Config::load_without_agents(path));
    // A slip in an agent's folder must not keep an operator from looking at, or pausing, what is running.
    let forgiving = || {
        whole().or_else(|problems| {
            bare().inspect(|config| Terminal::new(config.redactor()).warn(&problems))
        })
    };
    match command {
        Command::Init(options) => init::run(path, options)?,
        Command::Check { role } => check::check(path, role).await?,
        Command::Doctor { format } => {
            let config = whole()?;
            logging::for_command(config.redactor());
            return Ok(ExitCode::from(u8::from(
                Doctor::examine(&config, format.json).await > 0,
            )));
        }
        Command::Serve { role, log_format } => serve::serve(path, role, log_format).await?,
        Command::Reload => Session::with(bare()?, serve::reload).await?,
        Command::Dashboard => Session::with(bare()?, status::dashboard).await?,
        Command::Demo(options) => {
            logging::for_command(Default::default());
            demo::run(options).await?;
        }
        Command::StandIns(options) => demo::practice::run(&bare()?, options).await?,
        Command::Run(arguments) => return run::run(path, arguments).await,
        Command::Loop(arguments) => return local_loop::run(arguments).await,
        Command::Status { format } => {
            Session::with(forgiving()?, async |it| status::status(it, format).await).await?
        }
        Command::Runs(command) => {
            let config = if let runs::Command::Rerun { .. } = command {
                whole()?
            } else {
                bare()?
            };
            Session::with(config, async |it| command.execute(it).await).await?
        }
        Command::Dlq(command) => {
            Session::with(bare()?, async |it| command.execute(it).await).await?
        }
        Command::Approvals(command) => {
            Session::with(bare()?, async |it| command.execute(it).await).await?
        }
        Command::Memory(command) => {
            Session::with(bare()?, async |it| command.execute(it).await).await?
        }
        Command::Grades { agent, format } => {
            Session::with(bare()?, async |it| {
                grades::grades(it, agent.as_deref(), format).await
            })
            .await?
        }
        Command::Signals(arguments) => {
            Session::with(whole()?, async |it| improve::signals(it, arguments).await).await?
        }
        Command::Cases(command) => {
            Session::with(whole()?, async |it| command.execute(it).await).await?
        }
        Command::Eval(arguments) => {
            return Session::with(whole()?, async |it| improve::eval(it, arguments).await).await;
        }
        Command::Improve(arguments) => {
            Session::with(whole()?, async |it| improve::improve(it, arguments).await).await?
        }
        Command::Proposals(command) => {
            Session::with(whole()?, async |it| command.execute(it).await).await?
        }
        Command::Harness(command) => {
            Session::with(whole()?, async |it| command.execute(it).await).await?
        }
        Command::Schedules(command) => {
            Session::with(whole()?, async |it| command.execute(it).await).await?
        }
        Command::Agents(command) => {
            Session::with(forgiving()?, async |it| command.execute(it).await).await?
        }
        Command::Spend(arguments) => {
            Session::with(bare()?, async |it| spend::spend(it, arguments).await).await?
        }
        Command::Cache(command) => command.execute(&bare()?)?,
        Command::Controller(command) => command.execute(path).await?,
        Command::Backup { file } => {
            Session::with(bare()?, async |it| backup::backup(it, &file).await).await?
        }
        Command::Restore { file, replace } => backup::restore(&bare()?, &file, replace).await?,
        Command::Schema { file } => Terminal::default().patch(&file.schema()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "ratchetd", &mut script);
            Terminal::default().patch(&String::from_utf8(script)?);
        }
    }
    Ok(ExitCode::SUCCESS)
}
