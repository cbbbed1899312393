//! Orders in a Slack thread, and presses of a question's buttons.

use ratchetd_core::command::{StoredCommand, ThreadCommand};
use ratchetd_core::event::{AuthorRule, Request};
use ratchetd_core::id::{EventId, ThreadId};

use super::offer::{author, origin_of, own_thread, request_from};
use super::workspace::Workspace;
use super::{Arrival, SlackIntake};
use crate::config::{Agent, SlackTrigger};
use crate::integrations::slack::{self, Message, Press};
use crate::store::Error;

impl SlackIntake {
    /// True if `message` is an order. `admitting` are the triggers that admit its author, which a decision does not need.
    pub(super) async fn offer_order(
        &self,
        agent: &Agent,
        message: &Message,
        (posted, admitting): (Option<&ThreadId>, &[&SlackTrigger]),
        (workspace, arrival): (&Workspace, Arrival<'_>),
    ) -> Result<bool, Error> {
        let (Some(parent), Some(mut author)) =
            (&message.parent, author(admitting, message, &workspace.us))
        else {
            return Ok(false);
        };
        let mut order = ThreadCommand::parse(&slack::plain_text(&message.text, &workspace.us.user));
        let thread = match &mut order {
            Some(ThreadCommand::Decide { question, .. }) => {
                let asked = self
                    .context
                    .store
                    .question_of_post(&format!("{}/{parent}", message.channel))
                    .await?;
                let (thread, asked) = asked
                    .filter(|(thread, _)| thread.agent() == agent.name)
                    .unzip();
                *question = question.take().or(asked);
                match (thread, posted) {
                    (None, Some(posted)) => Some(self.thread_to_decide(message, posted).await?),
                    (thread, _) => thread,
                }
            }
            Some(ThreadCommand::Stop | ThreadCommand::Status) if !admitting.is_empty() => {
                posted.cloned()
            }
            // Someone whom no trigger admits can give orders only about the restricted replies.
            Some(ThreadCommand::Stop | ThreadCommand::Status) if posted.is_some() => {
                author.rules = vec![AuthorRule::default()];
                Some(origin_of(message, None).restricted_thread(&agent.name))
            }
            _ => return Ok(false),
        };
        let request = request_from(
            agent,
            message,
            thread.unwrap_or_else(|| own_thread(&agent.name, message)),
            Some(author),
            String::new(),
        );
        let written_at = message.written_at().filter(|_| !arrival.is_live());
        match order {
            Some(order) => self.context.take_order(order, &request, written_at).await,
            None => Ok(false),
        }
    }

    pub(super) async fn take_press(
        &self,
        Press {
            question,
            approves,
            message,
        }: &Press,
        workspace: &Workspace,
    ) -> Result<(), Error> {
        let Some(asked) = self.context.store.find_request(&question.run()).await? else {
            return Ok(());
        };
        let (Some(agent), Some(author)) = (
            self.context.config.agents.get(asked.value.agent()),
            author(&[], message, &workspace.us),
        ) else {
            return Ok(());
        };
        // Pressing again and again is one event, so that it gets one answer.
        let event = EventId::new(
            "slack",
            "press",
            format_args!("{question}/{}/{approves}", author.user),
        );
        let message = Request {
            event,
            ..request_from(
                agent,
                message,
                asked.value.thread,
                Some(author),
                String::new(),
            )
        };
        let order = ThreadCommand::Decide {
            question: Some(question.clone()),
            approves: *approves,
            note: String::new(),
        };
        self.context
            .store
            .order(&StoredCommand {
                order,
                message,
                newest: asked.sequence,
            })
            .await
            .map(drop)
    }
}
