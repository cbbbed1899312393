//! Searches Slack's history for the messages that no event brought.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use chrono::Utc;
use ratchetd_core::event::{Service, Timestamp};
use ratchetd_core::fault::Fault;

use super::SlackIntake;
use super::triggers::{Arrival, Offer};
use super::workspace::Workspace;
use crate::config::{Agent, SlackTrigger, Triggers};
use crate::integrations::slack::events::Message;
use crate::ports::Directory;
use crate::runtime::intake::{History, SearchWindow};

/// This place stands for all of the app's direct messages, which share one bookmark.
const DIRECT_MESSAGES: &str = "direct messages";

/// Each channel is named as the configuration writes it.
pub fn places(triggers: &Triggers) -> BTreeSet<String> {
    let mut places: BTreeSet<_> = triggers.slack_channels().map(str::to_owned).collect();
    if triggers.has_direct_messages() {
        places.insert(DIRECT_MESSAGES.to_owned());
    }
    places
}

#[async_trait]
impl History for SlackIntake {
    fn service(&self) -> Service {
        Service::SLACK
    }

    fn places(&self, triggers: &Triggers) -> BTreeSet<String> {
        places(triggers)
    }

    fn is_unheard(&self) -> bool {
        self.is_unheard.load(Ordering::Relaxed)
    }

    async fn search(
        &self,
        agent: &Agent,
        place: &str,
        window: &SearchWindow<'_>,
        _read_to: &mut Timestamp,
    ) -> Result<(), Fault> {
        let workspace = self.workspace.get().await?;
        let channel_ids = match workspace.channel_id(place) {
            Some(id) => vec![id.to_owned()],
            None if place == DIRECT_MESSAGES => self.client.direct_channels().await?,
            None => vec![self.client.channel_id(place).await?],
        };
        // In Socket Mode, a closed socket is reported already, and there is no webhook to suspect.
        let settings = self.context.config.settings.slack.as_ref();
        let is_socket_mode = settings.is_some_and(|slack| slack.app_token.is_some());
        let expected_webhooks = window.was_listening && !is_socket_mode;
        for channel_id in channel_ids {
            for message in self.messages_in(&channel_id, window).await? {
                let is_new = self.offer_late(agent, &message, &workspace, window).await?;
                if is_new && expected_webhooks {
                    self.is_unheard.store(true, Ordering::Relaxed);
                }
            }
        }
        Ok(())
    }
}

impl SlackIntake {
    /// Offers a message under the triggers of its own time. Returns true if that made a new request.
    async fn offer_late(
        &self,
        agent: &Agent,
        message: &Message,
        workspace: &Workspace,
        window: &SearchWindow<'_>,
    ) -> Result<bool, Fault> {
        let written_at = message.written_at();
        let past_triggers = match written_at.and_then(|time| window.past_triggers.at(time)) {
            Some(triggers) => Some(self.listening_to(message, triggers).await?),
            None => None,
        };
        let arrival = Arrival::Late {
            past_triggers: past_triggers.as_deref(),
        };
        let post_thread = self.post_thread(message).await?;
        let offer = Offer::new(
            &self.context,
            workspace,
            agent,
            message,
            post_thread.as_ref(),
            arrival,
        );
        Ok(Self::offer(&offer).await?)
    }

    /// Slack lists replies only under their parents, and reading old parents is expensive. So only some searches
    /// go through the threads that are older than the look-back, as far back as runs are kept.
    async fn messages_in(
        &self,
        channel: &str,
        window: &SearchWindow<'_>,
    ) -> Result<Vec<Message>, Fault> {
        if let Some(from) = window.old_threads_from {
            let kept_from = Utc::now() - self.context.config.settings.retention.runs;
            let threads_from = kept_from.min(window.horizon);
            match self
                .client
                .messages_since(channel, from, threads_from)
                .await
            {
                // A very busy channel has too many pages for that.
                Err(fault @ Fault::Permanent { .. }) => {
                    tracing::warn!(channel, %fault, "older threads cannot be searched for missed replies")
                }
                messages => return messages,
            }
        }
        self.client
            .messages_since(channel, window.from, window.horizon)
            .await
    }

    /// Returns those of the `past` triggers that listened where `message` was written.
    async fn listening_to<'a>(
        &self,
        message: &Message,
        past: &'a Triggers,
    ) -> Result<Vec<&'a SlackTrigger>, Fault> {
        let mut listening = Vec::new();
        for trigger in &past.slack {
            if trigger.command.is_some() {
                continue;
            }
            let is_here = match &trigger.channel {
                None => message.is_direct(),
                Some(channel) => match self.client.channel_id(channel.as_str()).await {
                    Ok(id) => id == message.channel,
                    Err(Fault::Permanent { .. }) => false,
                    Err(fault) => return Err(fault),
                },
            };
            if is_here {
                listening.push(trigger);
            }
        }
        Ok(listening)
    }
}
