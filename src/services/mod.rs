//! The services that requests come from and replies go to.

pub mod github;
mod markdown;
mod signature;
pub mod slack;

use std::sync::Arc;

pub use markdown::{closed as closed_markdown, without_mentions};
pub use signature::{Unverified, Verified};

use crate::config::Settings;
use crate::fault::Fault;

#[derive(Default)]
pub struct Services {
    slack: Option<Arc<slack::Client>>,
    github: Option<Arc<github::Client>>,
}

impl Services {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        Ok(Self {
            slack: settings.slack.as_ref().map(slack::Client::new).transpose()?.map(Arc::new),
            github: settings.github.as_ref().map(github::Client::new).transpose()?.map(Arc::new),
        })
    }

    pub fn with_github_only(settings: &Settings) -> anyhow::Result<Self> {
        Ok(Self {
            slack: None,
            github: settings.github.as_ref().map(github::Client::new).transpose()?.map(Arc::new),
        })
    }

    pub fn slack(&self) -> Result<&Arc<slack::Client>, Fault> {
        self.slack.as_ref().ok_or_else(|| Fault::permanent("Slack is not configured", "Add a [slack] table."))
    }

    pub fn github(&self) -> Result<&Arc<github::Client>, Fault> {
        self.github
            .as_ref()
            .ok_or_else(|| Fault::permanent("GitHub is not configured", "Add a [github] table."))
    }
}

/// Whether someone may ask an agent for work.
#[derive(Debug, PartialEq)]
pub enum Access {
    Granted,
    Refused(String),
}
