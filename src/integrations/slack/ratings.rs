//! Chooses the thumbs on an answer that count as ratings. Intake has stored them all.

use ratchetd_core::event::{ChatAuthor, Destination};
use ratchetd_core::fault::Fault;
use ratchetd_core::trial::Rating;

use crate::config::SlackTrigger;
use crate::integrations::PostedAnswer;
use crate::ports::{Access, Chat};

pub async fn authorized_thumbs(answer: &PostedAnswer<'_>) -> Result<Vec<Rating>, Fault> {
    let Destination::Chat { channel, .. } = answer.to else {
        return Ok(Vec::new());
    };
    let mut authorized = Vec::new();
    for thumb in answer.store.cases().ratings(answer.id).await? {
        let Ok(slack) = answer.services.chat() else {
            return Err(Fault::permanent(
                "Slack cannot be asked who gave them",
                "Give this command the `bot_token` of [slack].",
            ));
        };
        let user = thumb.by.trim_start_matches("slack:");
        let mut rules = Vec::new();
        for trigger in &answer.agent.on.slack {
            if trigger.may_admit(user) && applies_in(slack, trigger, channel).await? {
                rules.push(trigger.rule_for(user));
            }
        }
        let author = ChatAuthor {
            user: user.to_owned(),
            foreign: false,
            rules,
        };
        if slack.authorize(&author).await? == Access::Granted {
            authorized.push(thumb);
        }
    }
    Ok(authorized)
}

/// A trigger that admits everyone in its own channel says nothing about the people in another.
async fn applies_in(
    slack: &dyn Chat,
    trigger: &SlackTrigger,
    channel: &str,
) -> Result<bool, Fault> {
    match &trigger.channel {
        Some(trigger_channel) if !trigger.names_people() => {
            Ok(slack.channel_id(trigger_channel.as_str()).await?
                == slack.channel_id(channel).await?)
        }
        _ => Ok(true),
    }
}
