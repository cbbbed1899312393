//! Learns what is needed before a message can be matched: who the app is, and the IDs of the configured channels.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Channel;
use tokio::sync::watch;

use crate::config::Config;
use crate::integrations::slack::caches::Identity;
use crate::integrations::slack::client::Client;
use crate::integrations::slack::events::is_direct_channel;
use crate::ports::Directory;
use crate::runtime::intake::{Pace, Refusal};

/// An event that comes just after the daemon starts waits this long for the workspace to be known.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(2);

/// What is known about the Slack workspace.
pub struct Workspace {
    pub app: Identity,
    /// The keys are the channels as the configuration writes them.
    channel_ids: HashMap<String, String>,
    /// While a configured channel is missing, this holds the IDs of the channels that are known not to be it.
    ruled_out: Option<HashSet<String>>,
}

impl Workspace {
    pub fn channel_id(&self, configured: &str) -> Option<&str> {
        self.channel_ids.get(configured).map(String::as_str)
    }

    pub fn resolves_to(&self, configured: &Channel, channel_id: &str) -> bool {
        self.channel_id(configured.as_str()) == Some(channel_id)
    }

    pub fn is_configured(&self, channel_id: &str) -> bool {
        self.channel_ids.values().any(|id| id == channel_id)
    }

    /// Whether the channel could be one that is configured and not yet found, such as one that the app has just joined.
    pub fn may_be_missing(&self, channel_id: &str) -> bool {
        let Some(ruled_out) = &self.ruled_out else {
            return false;
        };
        !is_direct_channel(channel_id)
            && !ruled_out.contains(channel_id)
            && !self.is_configured(channel_id)
    }
}

/// Looks up the [`Workspace`] in the background, so that handling an event never calls Slack.
pub struct WorkspaceLookup(watch::Sender<LookupState>);

struct LookupState {
    workspace: Option<Arc<Workspace>>,
    problems: Vec<String>,
}

impl WorkspaceLookup {
    pub fn new() -> Self {
        Self(watch::Sender::new(LookupState {
            workspace: None,
            problems: vec!["Slack has not answered yet".to_owned()],
        }))
    }

    pub async fn get(&self) -> Result<Arc<Workspace>, Refusal> {
        let mut state = self.0.subscribe();
        let known = state.wait_for(|state| state.workspace.is_some());
        if let Ok(Ok(state)) = tokio::time::timeout(STARTUP_TIMEOUT, known).await
            && let Some(workspace) = &state.workspace
        {
            return Ok(workspace.clone());
        }
        Err(Refusal::Unavailable(
            "Slack has not yet said who this app is".to_owned(),
        ))
    }

    pub fn problems(&self) -> Vec<String> {
        self.0.borrow().problems.clone()
    }

    /// Keeps asking until every channel is found. Meanwhile, the channels that have been found are served.
    pub async fn run(&self, client: &Client, config: &Config) {
        let mut pace = Pace::new();
        loop {
            let previous = self.0.borrow().workspace.clone();
            let (workspace, faults) = match look_up(client, config, previous.as_deref()).await {
                Ok((workspace, missing)) => (Some(Arc::new(workspace)), missing),
                Err(fault) => (previous, vec![fault]),
            };
            let problems: Vec<String> = faults.iter().map(ToString::to_string).collect();
            let logged = self.problems();
            for problem in problems.iter().filter(|problem| !logged.contains(problem)) {
                tracing::error!("{problem}");
            }
            self.0.send_replace(LookupState {
                workspace,
                problems,
            });
            let Some(fault) = faults.first() else { return };
            pace.wait_after(fault).await;
        }
    }
}

/// Returns the workspace, with a fault for each channel that was not found.
async fn look_up(
    client: &Client,
    config: &Config,
    previous: Option<&Workspace>,
) -> Result<(Workspace, Vec<Fault>), Fault> {
    let app = client.identity().await?.clone();
    // A channel keeps its ID through a rename, so one that was found is never looked up again.
    let mut channel_ids = match previous {
        Some(previous) => previous.channel_ids.clone(),
        None => HashMap::new(),
    };
    let mut missing = Vec::new();
    let triggers = config.agents.values().flat_map(|agent| &agent.on.slack);
    for channel in triggers.flat_map(|trigger| &trigger.channel) {
        let channel = channel.as_str();
        if channel_ids.contains_key(channel) {
            continue;
        }
        match client.channel_id(channel).await {
            Ok(id) => {
                channel_ids.insert(channel.to_owned(), id);
            }
            Err(fault @ Fault::Permanent { .. }) => missing.push(fault),
            Err(fault) => return Err(fault),
        }
    }
    let mut workspace = Workspace {
        app,
        channel_ids,
        ruled_out: None,
    };
    if !missing.is_empty() {
        let visible = client.channels().await.unwrap_or_default();
        workspace.ruled_out = Some(visible.values().cloned().collect());
    }
    Ok((workspace, missing))
}
