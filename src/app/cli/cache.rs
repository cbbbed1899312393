//! The `cache` commands, which list and clear the environments that are kept between runs.

use anyhow::{Context, ensure};
use ratchetd_core::text::count;

use super::format::Format;
use crate::app::terminal::Terminal;
use crate::config::Config;
use crate::workspace::{Cache, CacheEntry};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List each repository's environments on this machine, with their size
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Remove environments, so that the next run sets its repository up from scratch
    Clear {
        /// Clear only this repository, named as `cache list` shows it
        repository: Option<String>,
    },
}

impl Command {
    pub fn execute(self, config: &Config) -> anyhow::Result<()> {
        let terminal = Terminal::new(config.redactor());
        let mut entries = Cache::new(&config.settings).list();
        match self {
            Self::List { format } => {
                let heading = ["REPOSITORY", "SIZE", "LAST USED (UTC)"];
                format.print_list(&terminal, &entries, "Nothing is cached.", heading, row)
            }
            Self::Clear { repository } => {
                if let Some(name) = &repository {
                    entries.retain(|entry| entry.repository.eq_ignore_ascii_case(name));
                    ensure!(
                        !entries.is_empty(),
                        "nothing is cached for {name:?}; `ratchetd cache list` shows what is"
                    );
                }
                clear(&entries, &terminal)
            }
        }
    }
}

fn row(entry: &CacheEntry) -> [String; 3] {
    [
        entry.repository.clone(),
        format!("{} MiB", entry.bytes.div_ceil(1 << 20)),
        entry.used_at.format("%F %R").to_string(),
    ]
}

fn clear(entries: &[CacheEntry], terminal: &Terminal) -> anyhow::Result<()> {
    let mut in_use = Vec::new();
    for entry in entries {
        let name = &entry.repository;
        let is_cleared = entry
            .clear()
            .with_context(|| format!("cannot clear {name}"))?;
        if !is_cleared {
            in_use.push(name.as_str());
        }
    }
    let removed = count(entries.len() - in_use.len(), "environment");
    terminal.print(format!("Removed {removed}."));
    ensure!(
        in_use.is_empty(),
        "a run is using the environment of {}; clear it when the run has ended",
        in_use.join(", ")
    );
    Ok(())
}
