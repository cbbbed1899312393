//! What has to be learnt from Slack before a message can be matched.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Channel;

use super::SlackIntake;
use crate::integrations::slack::Identity;
use crate::ports::Directory;
use crate::runtime::intake::{Pace, Refusal};

/// How long an event that comes just after starting waits for the workspace to be known.
const STARTING: Duration = Duration::from_secs(2);

pub struct Known {
    workspace: Option<Arc<Workspace>>,
    pub problems: Vec<String>,
}

impl Default for Known {
    fn default() -> Self {
        Self {
            workspace: None,
            problems: vec!["Slack has not answered yet".to_owned()],
        }
    }
}

pub struct Workspace {
    pub us: Identity,
    /// IDs, by each channel as the configuration writes it.
    channels: HashMap<String, String>,
    /// While a channel is missing: those that are known not to be it.
    others: Option<HashSet<String>>,
}

impl Workspace {
    pub fn id_of(&self, written: &str) -> Option<&String> {
        self.channels.get(written)
    }

    pub fn is(&self, written: &Channel, id: &String) -> bool {
        self.id_of(written.as_str()) == Some(id)
    }

    pub fn is_listened_in(&self, channel: &String) -> bool {
        self.channels.values().any(|id| id == channel)
    }

    /// Whether `channel` could be one that is configured and not yet found, such as one just joined.
    pub fn may_be_missing(&self, channel: &String) -> bool {
        let is_known =
            |others: &HashSet<String>| others.contains(channel) || self.is_listened_in(channel);
        !channel.starts_with('D') && self.others.as_ref().is_some_and(|others| !is_known(others))
    }
}

impl SlackIntake {
    /// Keeps asking until every channel is found. The others are served meanwhile.
    pub(super) async fn learn_workspace(self: Arc<Self>) {
        let mut pace = Pace::new();
        loop {
            let (workspace, faults) = match self.look_up().await {
                Ok((workspace, missing)) => (Some(Arc::new(workspace)), missing),
                Err(fault) => (self.known.borrow().workspace.clone(), vec![fault]),
            };
            let problems: Vec<String> = faults.iter().map(ToString::to_string).collect();
            for problem in problems
                .iter()
                .filter(|problem| !self.known.borrow().problems.contains(problem))
            {
                tracing::error!("{problem}");
            }
            self.known.send_replace(Known {
                workspace,
                problems,
            });
            let Some(fault) = faults.first() else { return };
            pace.wait_after(fault).await;
        }
    }

    async fn look_up(&self) -> Result<(Workspace, Vec<Fault>), Fault> {
        let us = self.client.identity().await?.clone();
        // A channel keeps its ID through a rename, so one that was found is never looked up again.
        let mut channels = self
            .known
            .borrow()
            .workspace
            .as_ref()
            .map(|known| known.channels.clone())
            .unwrap_or_default();
        let mut missing = Vec::new();
        let triggers = self
            .context
            .config
            .agents
            .values()
            .flat_map(|agent| &agent.on.slack);
        for channel in triggers
            .flat_map(|trigger| &trigger.channel)
            .map(Channel::as_str)
        {
            if !channels.contains_key(channel) {
                match self.client.channel_id(channel).await {
                    Ok(id) => drop(channels.insert(channel.to_owned(), id)),
                    Err(fault @ Fault::Permanent { .. }) => missing.push(fault),
                    Err(fault) => return Err(fault),
                }
            }
        }
        let others = match missing.is_empty() {
            true => None,
            false => Some(
                self.client
                    .channels()
                    .await
                    .unwrap_or_default()
                    .values()
                    .cloned()
                    .collect(),
            ),
        };
        Ok((
            Workspace {
                us,
                channels,
                others,
            },
            missing,
        ))
    }

    pub(super) async fn workspace(&self) -> Result<Arc<Workspace>, Refusal> {
        let mut known = self.known.subscribe();
        let learnt =
            tokio::time::timeout(STARTING, known.wait_for(|known| known.workspace.is_some())).await;
        let workspace = learnt.ok().and_then(|known| known.ok()?.workspace.clone());
        workspace.ok_or_else(|| {
            Refusal::Unavailable("Slack has not yet said who this app is".to_owned())
        })
    }
}
