//! The commands.

mod agents;
mod backup;
mod check;
mod controller;
mod dlq;
mod local_loop;
mod logging;
mod run;
mod runs;
mod schedules;
mod serve;
mod spend;
mod status;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use logging::LogFormat;

use crate::config::{Config, Duty};
use crate::store::{Connection, Role, Store};
use crate::terminal::Terminal;
use crate::{demo, exec};

/// The command could not do its job. A run that ended badly is 1.
const ERROR: u8 = 2;

/// Turns Slack messages, GitHub comments and cron ticks into checked agent work.
#[derive(Parser)]
#[command(version, after_help = "To see it work, with no set-up: ratchetd demo")]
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
    /// Run the daemon
    Serve {
        /// Daemons that share a nats.url can divide the work
        #[arg(long, value_enum, default_value = "all")]
        role: Duty,
        /// [default: text on a terminal, and otherwise json]
        #[arg(long, value_enum)]
        log_format: Option<LogFormat>,
    },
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
        role: Duty,
    },
    /// Show the daemon, the store and the queues
    Status {
        #[command(flatten)]
        format: Format,
    },
    /// List, show and cancel runs
    #[command(subcommand)]
    Runs(runs::Command),
    /// List, show, retry and drop what could not be finished or delivered
    #[command(subcommand)]
    Dlq(dlq::Command),
    /// List schedules, or run one now
    #[command(subcommand)]
    Schedules(schedules::Command),
    /// Resume a paused agent
    #[command(subcommand)]
    Agents(agents::Command),
    /// Show what runs have cost, and how many attempts were saved
    Spend(spend::Arguments),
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
}

#[derive(Clone, Copy, clap::Args)]
struct Format {
    /// Print JSON, one object a line
    #[arg(long)]
    json: bool,
}

/// Runs the `ratchetd` program with this process's arguments.
pub fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|first| first == exec::HELPER_ARGUMENT) {
        return exec::helper_main();
    }
    let Cli { config, command } = Cli::parse();
    let runtime = tokio::runtime::Runtime::new().map_err(anyhow::Error::from);
    let result = runtime.and_then(|runtime| {
        let result = runtime.block_on(execute(command, &config));
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|error| {
        let redactor =
            Config::load_without_agents(&config).map(|config| config.redactor()).unwrap_or_default();
        Terminal(redactor).remark(format!("error: {error:#}"));
        ExitCode::from(ERROR)
    })
}

async fn execute(command: Command, path: &Path) -> anyhow::Result<ExitCode> {
    match command {
        Command::Serve { role, log_format } => serve::serve(path, role, log_format).await?,
        Command::Backup { file } => {
            Session::with(Config::load_without_agents(path)?, async |session| {
                backup::backup(session, &file).await
            })
            .await?
        }
        Command::Restore { file, replace } => {
            backup::restore(&Config::load_without_agents(path)?, &file, replace).await?
        }
        Command::Demo(options) => {
            logging::for_command(Default::default());
            demo::run(options).await?;
        }
        Command::Run(arguments) => return run::run(path, arguments).await,
        Command::Schedules(command) => {
            Session::with(Config::load(path)?, async |session| command.execute(session).await).await?
        }
        Command::Agents(command) => {
            Session::with(Config::load(path)?, async |session| command.execute(session).await).await?
        }
        Command::Loop(arguments) => return local_loop::run(arguments).await,
        Command::Controller(command) => command.execute(path).await?,
        Command::Spend(arguments) => {
            Session::with(Config::load_without_agents(path)?, async |session| {
                spend::spend(session, arguments).await
            })
            .await?
        }
        Command::Check { role } => check::check(path, role).await?,
        Command::Status { format } => {
            Session::with(Config::load(path)?, async |session| status::status(session, format).await).await?
        }
        Command::Runs(command) => {
            Session::with(Config::load_without_agents(path)?, async |session| command.execute(session).await)
                .await?
        }
        Command::Dlq(command) => {
            Session::with(Config::load_without_agents(path)?, async |session| command.execute(session).await)
                .await?
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// What a command that uses the store works with.
struct Session {
    config: Config,
    store: Store,
    terminal: Terminal,
}

impl Session {
    async fn with<T>(
        config: Config,
        work: impl AsyncFnOnce(&Self) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        logging::for_command(config.redactor());
        let connection = Connection::open(&config.settings, Role::Command).await?;
        let result =
            work(&Self { store: connection.store.clone(), terminal: Terminal(config.redactor()), config })
                .await;
        connection.close().await;
        result
    }

    async fn has_daemon_for(&self, agent: &str) -> anyhow::Result<bool> {
        Ok(self.store.daemons().await?.iter().any(|daemon| daemon.agents.iter().any(|name| name == agent)))
    }
}

/// Who is typing, for the journal.
fn operator() -> String {
    std::env::var("SUDO_USER").or_else(|_| std::env::var("USER")).unwrap_or_else(|_| "an operator".to_owned())
}
