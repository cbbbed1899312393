//! A command's connection to the store, with its configuration and its terminal.

use std::sync::Arc;

use super::logging;
use crate::app::terminal::Terminal;
use crate::config::Config;
use crate::runtime::ops::Operator;
use crate::store::{Connection, Role, Store, is_served};

pub struct Session {
    pub config: Arc<Config>,
    pub store: Store,
    pub terminal: Terminal,
}

/// A command that needs the store.
pub trait SessionCommand {
    async fn execute(self, session: &Session) -> anyhow::Result<()>;
}

impl Session {
    pub async fn run(config: Config, command: impl SessionCommand) -> anyhow::Result<()> {
        Self::with(config, async |session| command.execute(session).await).await
    }

    /// Opens the store for `work`, and closes it whether or not `work` succeeds.
    pub async fn with<T>(
        config: Config,
        work: impl AsyncFnOnce(&Self) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        logging::for_command(config.redactor());
        let connection = Connection::open(&config.settings, Role::Command).await?;
        let session = Self {
            store: connection.store.clone(),
            terminal: Terminal::new(config.redactor()),
            config: Arc::new(config),
        };
        let result = work(&session).await;
        drop(session);
        connection.close().await;
        result
    }

    pub fn operator(&self) -> Operator<'_> {
        Operator {
            name: user_name(),
            config: &self.config,
            store: &self.store,
        }
    }

    pub async fn has_daemon_for(&self, agent: &str) -> anyhow::Result<bool> {
        Ok(is_served(agent, &self.store.daemons().list().await?))
    }
}

/// Returns the name under which the journal records what this command does.
fn user_name() -> String {
    std::env::var("SUDO_USER")
        .or_else(|_| std::env::var("USER"))
        .unwrap_or_else(|_| "unknown".to_owned())
}
