//! The thumbs on an answer that count as ratings: those of people whom one of the agent's triggers admits.
//!
//! Anyone who sees an answer can react to it, and ratings steer improvement. People are checked when the ratings
//! are read, because intake asks no service, and because today's triggers are the ones that should decide.

use ratchetd_core::event::{ChatAuthor, ForgeEvent, Origin};
use ratchetd_core::fault::Fault;
use ratchetd_core::message::{Conversation, Destination};
use ratchetd_core::run::Run;
use ratchetd_core::trial::Opinion;

use crate::config::SlackTrigger;
use crate::improve::Lab;
use crate::services::{Access, slack};

impl Lab<'_> {
    /// `post` is the ID that the answer of `run` got at `to`.
    pub(super) async fn thumbs(
        &self,
        run: &Run,
        to: &Destination,
        post: &str,
    ) -> Result<Vec<Opinion>, Fault> {
        match (to, &run.request.origin) {
            (Destination::Chat { channel, .. }, _) => self.thumbs_on_slack(channel, post).await,
            (Destination::Forge(conversation), Origin::Forge(request)) => {
                let rating = self.thumbs_on_github(conversation, request, post).await?;
                Ok(rating.into_iter().collect())
            }
            _ => Ok(Vec::new()),
        }
    }

    async fn thumbs_on_slack(&self, channel: &str, post: &str) -> Result<Vec<Opinion>, Fault> {
        let mut admitted = Vec::new();
        for opinion in self.store.opinions(post).await? {
            let user = opinion.by.trim_start_matches("slack:");
            let mut rules = Vec::new();
            for trigger in &self.agent.on.slack {
                if trigger.may_admit(user) && self.covers(trigger, channel).await? {
                    rules.push(trigger.rule_for(user));
                }
            }
            let author = ChatAuthor {
                user: user.to_owned(),
                foreign: false,
                rules,
            };
            if self.slack()?.vet(&author).await? == Access::Granted {
                admitted.push(opinion);
            }
        }
        Ok(admitted)
    }

    fn slack(&self) -> Result<&slack::Client, Fault> {
        self.slack.as_ref().ok_or_else(|| {
            Fault::permanent(
                "Slack cannot be asked who gave them",
                "Give this command the `bot_token` of [slack].",
            )
        })
    }

    /// A trigger that admits whoever is in its own channel says nothing about the people in another.
    async fn covers(&self, trigger: &SlackTrigger, channel: &str) -> Result<bool, Fault> {
        let Some(own) = trigger.channel.as_ref().filter(|_| !trigger.names_people()) else {
            return Ok(true);
        };
        let slack = self.slack()?;
        Ok(slack.channel_id(own.as_str()).await? == slack.channel_id(channel).await?)
    }

    /// The more common thumb is one rating. No webhook tells of these.
    async fn thumbs_on_github(
        &self,
        conversation: &Conversation,
        request: &ForgeEvent,
        post: &str,
    ) -> Result<Option<Opinion>, Fault> {
        let triggers = self.agent.on.github.iter();
        let watching = triggers.filter(|trigger| trigger.watches(&conversation.repo.name));
        let Some(permission) = watching.map(|trigger| trigger.permission).min() else {
            return Ok(None);
        };
        let (github, mut balance) = (self.services.github()?, 0);
        for (author, is_up) in github.thumbs(conversation, post).await? {
            let as_request = ForgeEvent {
                author,
                permission,
                ..request.clone()
            };
            if github.vet(&as_request).await? == Access::Granted {
                balance += if is_up { 1 } else { -1 };
            }
        }
        Ok((balance != 0).then(|| Opinion {
            by: "github".to_owned(),
            is_good: balance > 0,
            note: String::new(),
        }))
    }
}
