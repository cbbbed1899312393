//! `serve --role`: the part of the work that one daemon takes.

use serde::{Deserialize, Serialize};

use super::settings::SecretUse;

/// Which of a daemon's two jobs it does.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum DaemonRole {
    All,
    /// Take webhooks and fire schedules. It needs no model key and no repository
    Intake,
    /// Run agents. It has no webhook routes
    Worker,
}

impl DaemonRole {
    pub fn runs_intake(self) -> bool {
        self != Self::Worker
    }

    pub fn runs_worker(self) -> bool {
        self != Self::Intake
    }

    pub(super) fn needs_secret(self, usage: SecretUse) -> bool {
        match usage {
            SecretUse::Always => true,
            SecretUse::Intake => self.runs_intake(),
            SecretUse::Worker | SecretUse::Commands => self.runs_worker(),
        }
    }
}
