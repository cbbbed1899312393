//! Decides which agents a person's words on a forge are for.
//!
//! On a pull request that an agent opened, that agent is its owner. It gets `/ratchet`, mentions and reviews, whatever
//! triggers it has. That does not depend on whether the pull request is still open, so an event that is found again
//! later goes to the same agent.

use ratchetd_core::command::Goal;
use ratchetd_core::event::{Request, ReviewRequest};
use ratchetd_core::markdown::visible_text;
use ratchetd_core::run::OwnPull;

use super::command::{find_task, is_dismissal, without_mention};
use super::events::{Action, UserEvent};
use super::requests;
use super::triggers::{ForgeKind, Subscriber};
use crate::config::ForgeTrigger;
use crate::runtime::intake::IntakeContext;
use crate::store::Error;

pub struct Addressees<'a> {
    /// The event, in which a mention of our account has become a command.
    pub event: UserEvent,
    owner: Option<Owner<'a>>,
    /// The command of every agent that listens there.
    commands: Vec<String>,
}

struct Owner<'a> {
    subscriber: Subscriber<'a>,
    pull: OwnPull,
}

impl<'a> Addressees<'a> {
    pub async fn find(
        context: &'a IntakeContext,
        forge: ForgeKind,
        own_login: Option<&str>,
        event: &UserEvent,
    ) -> Result<Self, Error> {
        let repo = &event.repo.name;
        let owner = Owner::find(context, forge, event).await?;
        let agents = context.config.agents.values();
        let triggers = agents.flat_map(|agent| forge.watching(&agent.on, repo));
        let mut commands =
            Vec::from_iter(triggers.map(|trigger| trigger.command.trim().to_owned()));
        if owner.is_some() {
            commands.push(ForgeTrigger::DEFAULT_COMMAND.to_owned());
        }
        let mut addressees = Self {
            event: event.clone(),
            owner,
            commands,
        };
        if !addressees.has_command()
            && let Some(command) = addressees.command_for_mentions()
            && let Some(task) = own_login.and_then(|login| without_mention(&event.body, login))
        {
            addressees.event.body = format!("{command}\n{task}");
        }
        Ok(addressees)
    }

    pub fn has_owner(&self) -> bool {
        self.owner.is_some()
    }

    /// Returns `offered` and the owner, which is there once whether or not it was offered the event.
    pub fn subscribers<'s>(&'s self, offered: &'s [Subscriber<'a>]) -> Vec<&'s Subscriber<'a>> {
        let others = offered
            .iter()
            .filter(|other| self.as_owner(other).is_none());
        let owner = self.owner.iter().map(|owner| &owner.subscriber);
        owner.chain(others).collect()
    }

    /// Returns the request that the event makes of `subscriber`, if it makes one.
    pub fn request_for(&self, subscriber: &Subscriber<'_>) -> Option<Request> {
        let Some(owner) = &self.owner else {
            return self.request(subscriber, &self.event);
        };
        if self.as_owner(subscriber).is_some() {
            return self.request_for_owner(owner);
        }
        let owners_commands = owner.subscriber.commands(&self.event.repo.name);
        let subscriber = subscriber.keeping(|trigger| {
            !is_among(&trigger.command, &owners_commands)
                && find_task(&self.event.body, &trigger.command).is_some()
        });
        self.request(&subscriber, &self.event)
    }

    fn request_for_owner(&self, owner: &Owner<'_>) -> Option<Request> {
        let is_unasked = !owner.pull.is_left_alone && self.is_plain_feedback();
        let mut event = self.event.clone();
        if is_unasked {
            event.body = format!("{}\n{}", ForgeTrigger::DEFAULT_COMMAND, event.body);
        }
        let mut request = self.request(&owner.subscriber, &event)?;
        if is_unasked {
            // A screen for requests would leave a review's comments without their replies.
            request.intent = None;
        }
        if let Some(review) = &mut request.review {
            review.takes_plain_words = !owner.pull.is_left_alone;
            review.is_unasked = is_unasked;
        }
        let context = request.context.take().unwrap_or_default();
        Some(request.with_context(format!(
            "You opened this pull request, and your changes are added to it. This is what it is for:\n{}\n\n{context}",
            owner.pull.purpose
        )))
    }

    fn request(&self, subscriber: &Subscriber<'_>, event: &UserEvent) -> Option<Request> {
        let mut request = requests::for_user_event(subscriber, event)?;
        let commands = subscriber.commands(&event.repo.name);
        let mention = self.command_for_mentions();
        let takes_mentions = mention.is_some_and(|command| is_among(command, &commands));
        let mut other_commands = self.commands.clone();
        other_commands.retain(|command| !is_among(command, &commands));
        if Goal::parse(&request.text).is_none() {
            request.review = event.review_id.map(|id| {
                Box::new(ReviewRequest {
                    id,
                    commands,
                    other_commands,
                    takes_mentions,
                    takes_plain_words: false,
                    is_unasked: false,
                })
            });
        }
        Some(request)
    }

    /// Whether the event is a part of a review that names no agent. The summary of an approval asks for nothing.
    fn is_plain_feedback(&self) -> bool {
        let event = &self.event;
        let is_feedback = match event.action {
            Action::LineComment { .. } => !is_dismissal(&event.body),
            Action::Review => !event.is_approval,
            Action::Comment | Action::Push { .. } | Action::Issue { .. } => false,
        };
        is_feedback && !self.has_command() && !visible_text(&event.body).trim().is_empty()
    }

    fn has_command(&self) -> bool {
        let mut commands = self.commands.iter();
        commands.any(|command| find_task(&self.event.body, command).is_some())
    }

    /// Where agents with different commands listen, a mention stands for the default one, or else for the first.
    fn command_for_mentions(&self) -> Option<&String> {
        let commands = self.commands.iter();
        commands.min_by_key(|command| *command != ForgeTrigger::DEFAULT_COMMAND)
    }

    fn as_owner(&self, subscriber: &Subscriber<'_>) -> Option<&Owner<'a>> {
        let owner = self.owner.as_ref();
        owner.filter(|owner| owner.pull.agent == subscriber.agent.name)
    }
}

impl<'a> Owner<'a> {
    /// An agent that was removed, or that no longer works in the repository, owns nothing there.
    async fn find(
        context: &'a IntakeContext,
        forge: ForgeKind,
        event: &UserEvent,
    ) -> Result<Option<Self>, Error> {
        let is_written = match event.action {
            Action::Comment | Action::LineComment { .. } | Action::Review => true,
            Action::Push { .. } | Action::Issue { .. } => false,
        };
        if !is_written || !event.on_pull_request {
            return Ok(None);
        }
        let repo = &event.repo.name;
        let Some(pull) = context.store.own_pulls().get(repo, event.number).await? else {
            return Ok(None);
        };
        let agent = context.config.agents.get(&pull.agent);
        let agent = agent.filter(|agent| agent.works_in(repo));
        // An operator who has restricted the default command in this repository has done so here too.
        let agents = context.config.agents.values();
        let triggers = agents.flat_map(|agent| forge.watching(&agent.on, repo));
        let least = triggers
            .filter(|trigger| trigger.command.trim() == ForgeTrigger::DEFAULT_COMMAND)
            .map(|trigger| trigger.permission)
            .min();
        Ok(agent.map(|agent| Self {
            subscriber: Subscriber::owner(forge, agent, repo, least.unwrap_or_default()),
            pull,
        }))
    }
}

fn is_among(command: &str, commands: &[String]) -> bool {
    let mut commands = commands.iter();
    commands.any(|other| other.eq_ignore_ascii_case(command.trim()))
}
