//! Searches Slack's history for the messages that no event brought.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use chrono::Utc;
use ratchetd_core::event::{Service, Timestamp};
use ratchetd_core::fault::Fault;

use super::{Arrival, SlackIntake};
use crate::config::{Agent, SlackTrigger, Triggers};
use crate::integrations::slack::Message;
use crate::ports::Directory;
use crate::runtime::intake::{History, SearchWindow};

/// Stands for all of the app's direct messages, which share one bookmark.
const DIRECT_MESSAGES: &str = "direct messages";

/// Each channel is named as the configuration writes it.
pub fn places(triggers: &Triggers) -> BTreeSet<String> {
    let direct = triggers.has_direct_messages().then_some(DIRECT_MESSAGES);
    triggers
        .slack_channels()
        .chain(direct)
        .map(str::to_owned)
        .collect()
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
        _: &mut Timestamp,
    ) -> Result<(), Fault> {
        let workspace = self.workspace().await?;
        let ids = match workspace.id_of(place) {
            Some(id) => vec![id.clone()],
            None if place == DIRECT_MESSAGES => self.client.direct_channels().await?,
            None => vec![self.client.channel_id(place).await?],
        };
        // A socket that was closed is known about already.
        let slack = self.context.config.settings.slack.as_ref();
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
}

impl SlackIntake {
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
