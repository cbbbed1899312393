//! What a command that uses the store works with.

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

impl Session {
    pub async fn with<T>(
        config: Config,
        work: impl AsyncFnOnce(&Self) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        logging::for_command(config.redactor());
        let connection = Connection::open(&config.settings, Role::Command).await?;
        let result = work(&Self {
            store: connection.store.clone(),
            terminal: Terminal::new(config.redactor()),
            config: config.into(),
        })
        .await;
        connection.close().await;
        result
    }

    pub fn operator(&self) -> Operator<'_> {
        Operator {
            name: operator(),
            config: &self.config,
            store: &self.store,
        }
    }

    pub async fn has_daemon_for(&self, agent: &str) -> anyhow::Result<bool> {
        Ok(is_served(agent, &self.store.daemons().list().await?))
    }
}

/// Who is typing, for the journal.
pub fn operator() -> String {
    std::env::var("SUDO_USER")
        .or_else(|_| std::env::var("USER"))
        .unwrap_or_else(|_| "unknown".to_owned())
}
