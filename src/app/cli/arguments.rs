//! The top-level commands and flags. The doc comments here are the text of `--help`.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use super::format::Format;
use super::logging::LogFormat;
use super::{
    agents, approvals, backtest, cache, cases, controller, dlq, grades, harness, improve,
    local_loop, memory, proposals, run, runs, schedules, spend,
};
use crate::app::{demo, init};
use crate::config::{DaemonRole, schema};

pub const DEFAULT_CONFIG: &str = "ratchetd.toml";

const EXAMPLES: &str = "Examples:
  ratchetd demo                                  see it work, with no set-up
  ratchetd init && ratchetd doctor               write a configuration, and try it
  ratchetd run docs --dry-run \"Fix the links\"    try an agent, and publish nothing
  ratchetd runs show --follow 3fa9               watch a run, by the start of its ID";

/// Turns Slack messages, GitHub or Gitea comments and cron ticks into checked agent work.
#[derive(Parser)]
#[command(version, after_help = EXAMPLES)]
pub struct Cli {
    /// The configuration. Agents are the folders of ./agents beside it
    #[arg(
        long,
        short,
        global = true,
        value_name = "FILE",
        default_value = DEFAULT_CONFIG,
        env = "RATCHETD_CONFIG"
    )]
    pub config: PathBuf,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a configuration, agents, a file for secrets, and the apps' manifests, or add agents to a set-up
    #[command(
        after_help = "Example: ratchetd init --agents docs,pr-helper --repo acme/site --provider anthropic"
    )]
    Init(init::Options),
    /// Test the store, the sandbox, each model, Slack, each forge, the clock, the disk, and each repository's checks. Exits 1 on a failure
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
    /// Make running daemons read their configuration again, as SIGHUP does
    Reload,
    /// Print a link that signs in to the dashboard
    Dashboard {
        /// Sign in with the token of [admin_tokens.NAME], and not with the main one
        #[arg(long)]
        name: Option<String>,
    },
    /// Run the local stand-ins for Slack, GitHub and a model that `init --stand-ins` points to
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
    /// List, show, retry and drop dead letters: runs that could not finish, and replies that could not be delivered
    #[command(subcommand)]
    Dlq(dlq::Command),
    /// List, approve, reject and answer the questions that wait for a person
    #[command(subcommand)]
    Approvals(approvals::Command),
    /// List, show, forget and undo what agents remember
    #[command(subcommand)]
    Memory(memory::Command),
    /// Show how often each criterion passes, and how often people agree with the judges
    Grades(grades::Arguments),
    /// Find the faults that an agent's recent runs share
    Signals(improve::Signals),
    /// Add, list and remove the requests that an agent is tried on
    #[command(subcommand)]
    Cases(cases::Command),
    /// Run an agent's cases with no outside effect, on one version or two
    #[command(after_help = improve::EVAL_HELP)]
    Eval(improve::Eval),
    /// Try an agent on the repository's own past commits, and see how often it is right, and at what cost
    #[command(after_help = backtest::HELP)]
    Backtest(backtest::Arguments),
    /// Look for a small change that fixes a finding, and propose it if it wins on unseen cases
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
    /// Replace the store with a backup. A daemon on the private store restarts by itself
    Restore {
        file: PathBuf,
        /// Restore even if the private store has runs. The old store is kept in data_dir/nats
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
