//! `serve --role`: the part of the work that one daemon takes.

use serde::{Deserialize, Serialize};

/// Which of a daemon's two jobs it does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Duty {
    All,
    /// Take webhooks and fire schedules. It needs no model key and no repository
    Intake,
    /// Run agents. It has no webhook routes
    Worker,
}

impl Duty {
    pub fn takes_in(self) -> bool {
        self != Self::Worker
    }

    pub fn works(self) -> bool {
        self != Self::Intake
    }

    pub(super) fn needs_secret(self, key: &str) -> bool {
        match key.split_once('.') {
            Some(("models" | "secrets", _)) => self.works(),
            Some(("slack", "signing_secret" | "app_token") | ("github", "webhook_secret")) => {
                self.takes_in()
            }
            _ => true,
        }
    }
}
