//! `agents resume`

use super::Session;
use crate::run::Health;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Lift the pause that five permanent failures in a row put on an agent
    Resume { agent: String },
}

impl Command {
    pub async fn execute(self, Session { config, store, terminal }: &Session) -> anyhow::Result<()> {
        let Self::Resume { agent } = self;
        let name = &config.agent(&agent)?.name;
        let before = store.update_health(name, |_| Health::default()).await?.0;
        terminal.say(format!(
            "{name} {}.",
            if before.paused.is_some() { "is resumed" } else { "was not paused" }
        ));
        Ok(())
    }
}
