//! Searches Slack's history for the messages that no event brought.

use std::sync::atomic::Ordering;

use chrono::Utc;
use ratchetd_core::fault::Fault;

use super::{Arrival, Hook};
use crate::config::{Agent, SlackTrigger, Triggers};
use crate::runtime::intake::missed::Window;
use crate::services::slack::Message;

impl Hook {
    /// Takes what never arrived from `channel`, as the configuration writes it, or else from direct messages.
    pub(in crate::runtime::intake) async fn recover(
        &self,
        agent: &Agent,
        channel: Option<&str>,
        window: &Window<'_>,
    ) -> Result<(), Fault> {
        let workspace = self.workspace().await?;
        let ids = match channel {
            Some(channel) => vec![match workspace.id_of(channel) {
                Some(id) => id.clone(),
                None => self.client.channel_id(channel).await?,
            }],
            None => self.client.direct_channels().await?,
        };
        // A socket that was closed is known about already.
        let slack = self.desk.config.settings.slack.as_ref();
        let has_socket = slack.is_some_and(|slack| slack.app_token.is_some());
        for id in ids {
            for message in self.messages_in(&id, window).await? {
                let past = match message
                    .written_at()
                    .and_then(|at| window.past_triggers.at(at))
                {
                    Some(triggers) => Some(self.listening_to(&message, triggers).await?),
                    None => None,
                };
                let posted = self.thread_of_parent(&message).await?;
                let arrival = Arrival::Late(past.as_deref());
                let is_new = self
                    .offer(agent, &message, posted.as_ref(), &workspace, arrival)
                    .await?;
                self.is_unheard.fetch_or(
                    is_new && window.was_listening && !has_socket,
                    Ordering::Relaxed,
                );
            }
        }
        Ok(())
    }

    /// Slack lists replies only under their parents, and reading old parents is expensive. So only some searches
    /// go through the threads that are older than the look-back, as far back as runs are kept.
    async fn messages_in(&self, channel: &str, window: &Window<'_>) -> Result<Vec<Message>, Fault> {
        if let Some(from) = window.old_threads_from {
            let kept_from = Utc::now() - self.desk.config.settings.retention.runs;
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

    /// Those of the `past` triggers that took messages where `message` was written.
    async fn listening_to<'a>(
        &self,
        message: &Message,
        past: &'a Triggers,
    ) -> Result<Vec<&'a SlackTrigger>, Fault> {
        let mut listening = Vec::new();
        for trigger in past
            .slack
            .iter()
            .filter(|trigger| trigger.command.is_none())
        {
            let is_here = match &trigger.channel {
                None => message.is_direct(),
                Some(channel) => match self.client.channel_id(channel.as_str()).await {
                    Ok(id) => id == message.channel,
                    Err(Fault::Permanent { .. }) => false,
                    Err(fault) => return Err(fault),
                },
            };
            listening.extend(is_here.then_some(trigger));
        }
        Ok(listening)
    }
}
