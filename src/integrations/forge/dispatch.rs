//! Offers a forge's event to agents, and stores the requests and thread commands that it makes.

use chrono::TimeDelta;
use ratchetd_core::command::ThreadCommand;
use ratchetd_core::event::{Origin, RepoName, Request, Service, Timestamp};
use ratchetd_core::run::PullState;

use super::addressees::Addressees;
use super::events::{Action, Event, FailedCheck, Merge, UserEvent};
use super::triggers::{ForgeKind, Subscriber};
use super::{marker, merges, requests};
use crate::config::{Agent, OnFailedCheck, Triggers};
use crate::runtime::intake::{IntakeContext, SearchWindow};
use crate::store::Error;

/// A forge cuts its times to whole seconds, so an event can be this much later than it says.
const TIME_PRECISION: TimeDelta = TimeDelta::milliseconds(999);

pub struct Dispatcher<'a> {
    pub context: &'a IntakeContext,
    pub forge: ForgeKind,
    /// The account that replies are posted from, if it is known yet.
    pub own_login: Option<&'a str>,
    /// Whether a webhook brought the events, and not a search.
    pub is_live: bool,
}

impl Dispatcher<'_> {
    /// Offers an event to `agents`, by today's triggers. Returns true if that made a new request.
    pub async fn dispatch(&self, event: &Event, agents: &[&Agent]) -> Result<bool, Error> {
        let subscribers: Vec<_> = agents
            .iter()
            .map(|agent| Subscriber::current(self.forge, agent))
            .collect();
        self.offer(event, &subscribers).await
    }

    /// Offers an event that a search found, by the triggers that `agent` had `at` the time of the event. Returns true
    /// if that made a new request.
    pub async fn dispatch_missed(
        &self,
        event: &Event,
        at: Timestamp,
        agent: &Agent,
        window: &SearchWindow<'_>,
    ) -> Result<bool, Error> {
        // The triggers may have been edited within the event's second, so both ends of that second count.
        let earliest = window.past_triggers.at(at);
        let latest = window.past_triggers.at(at + TIME_PRECISION);

        if let Event::FailedCheck(failure) = event {
            if latest.is_some_and(|past| !self.watches_checks(past, &failure.repo.name)) {
                return Ok(false);
            }
            // A failed check counts only while its commit is the head, so today's triggers decide what it starts.
            return self.dispatch(event, &[agent]).await;
        }
        let Some(repo) = event.repo() else {
            return Ok(false);
        };
        let Some(earliest) = earliest else {
            return self.dispatch(event, &[agent]).await;
        };
        let at_start = Subscriber::past(self.forge, agent, earliest, repo);
        let at_end = match latest {
            Some(latest) => Subscriber::past(self.forge, agent, latest, repo),
            None => Subscriber::current(self.forge, agent),
        };
        self.offer(event, &[at_start, at_end]).await
    }

    async fn offer(&self, event: &Event, subscribers: &[Subscriber<'_>]) -> Result<bool, Error> {
        match event {
            Event::User(event) => self.offer_user_event(event, subscribers).await,
            Event::FailedCheck(failure) => self.offer_failed_check(failure, subscribers).await,
            Event::Merge(merge) => self.offer_merge(merge, subscribers).await,
            Event::PullState {
                repo,
                number,
                state,
            } => {
                let pull_requests = self.context.store.pull_requests();
                pull_requests.set_state(repo, *number, *state).await?;
                Ok(false)
            }
            Event::Other => Ok(false),
        }
    }

    async fn offer_user_event(
        &self,
        event: &UserEvent,
        subscribers: &[Subscriber<'_>],
    ) -> Result<bool, Error> {
        if marker::is_marked(&event.body) {
            return Ok(false);
        }
        if !self.is_by_human(event) {
            self.record_ignored(event, false);
            return Ok(false);
        }
        let addressees = Addressees::find(self.context, self.forge, self.own_login, event).await?;
        let event = &addressees.event;
        let mut requests = Vec::new();
        let mut is_thread_command = false;
        for subscriber in addressees.subscribers(subscribers) {
            if self.submit_if_thread_command(subscriber, event).await? {
                is_thread_command = true;
            } else {
                requests.extend(addressees.request_for(subscriber));
            }
        }
        if requests.is_empty() && !is_thread_command {
            self.record_ignored(event, addressees.has_owner());
        }
        let mut is_new = false;
        for request in &requests {
            is_new |= self.submit(request, &event.repo.name).await?;
        }
        Ok(is_new)
    }

    /// Returns true if the event is a thread command, such as `stop`, and so must not become a request.
    async fn submit_if_thread_command(
        &self,
        subscriber: &Subscriber<'_>,
        event: &UserEvent,
    ) -> Result<bool, Error> {
        let Some((command, message)) = requests::thread_command(subscriber, event) else {
            return Ok(false);
        };
        // Even where there is no thread to stop or to report on, these two ask for no work.
        let is_never_a_task = matches!(command, ThreadCommand::Stop | ThreadCommand::Status);
        let is_owed_status =
            command == ThreadCommand::Status && requests::is_addressed_to(subscriber, event);
        let is_stored = self
            .context
            .take_command(command, &message, event.written_at)
            .await?;
        if is_owed_status && !is_stored {
            self.context.take_status(&message).await?;
        } else if is_never_a_task && !is_stored {
            // A search will find the comment again, and by then there may be a later run that it must not stop.
            let signals = self.context.store.signals();
            signals.mark_command_done(&message.run_id()).await?;
        }
        Ok(is_stored || is_never_a_task)
    }

    async fn offer_merge(
        &self,
        merge: &Merge,
        subscribers: &[Subscriber<'_>],
    ) -> Result<bool, Error> {
        let repo = &merge.repo.name;
        let pull_requests = self.context.store.pull_requests();
        pull_requests
            .set_state(repo, merge.number, PullState::Merged)
            .await?;
        let mut is_new = false;
        for subscriber in subscribers {
            let triggers = subscriber.watching(repo);
            if triggers.iter().all(|trigger| trigger.on_merge.is_none()) {
                continue;
            }
            let reason = if self.could_loop(merge) {
                "the merged pull request was opened by an agent that merges start, so this could loop"
            } else if let Some(request) = merges::request(subscriber, merge) {
                is_new |= self.submit(&request, repo).await?;
                continue;
            } else {
                "it was merged into a branch that `on_merge` does not watch"
            };
            let agent = Some(subscriber.agent.name.as_str());
            self.context.activity.record_ignored(
                self.forge.service.id,
                &repo.to_string(),
                agent,
                reason,
            );
        }
        Ok(is_new)
    }

    /// An agent must not be started by its own pull request, and two agents must not start each other in turn.
    fn could_loop(&self, merge: &Merge) -> bool {
        self.context.config.agents.values().any(|agent| {
            let triggers = (self.forge.triggers)(&agent.on);
            merges::is_opened_by(merge, agent)
                && triggers.iter().any(|trigger| trigger.on_merge.is_some())
        })
    }

    async fn offer_failed_check(
        &self,
        failure: &FailedCheck,
        subscribers: &[Subscriber<'_>],
    ) -> Result<bool, Error> {
        let mut is_new = false;
        for subscriber in subscribers {
            for trigger in subscriber.watching(&failure.repo.name) {
                if let Some(rule) = &trigger.on_failed_check {
                    is_new |= self.submit_failed_check(subscriber, rule, failure).await?;
                }
            }
        }
        Ok(is_new)
    }

    /// Submits each request that `rule` makes, and marks those that are over its daily limit.
    async fn submit_failed_check(
        &self,
        subscriber: &Subscriber<'_>,
        rule: &OnFailedCheck,
        failure: &FailedCheck,
    ) -> Result<bool, Error> {
        // Two forges can give the same ID to a repository. As in a repository's name, the default one is not named.
        let repo_id = match self.forge.service {
            Service::DEFAULT_FORGE => failure.repo_id.to_string(),
            forge => format!("{}:{}", forge.id, failure.repo_id),
        };
        let limit = rule.runs_per_day;
        let mut is_new = false;
        for (target, mut request) in requests::for_failed_check(subscriber, rule, failure) {
            // The agent that opened a pull request looks after its checks.
            if let Origin::Forge(event) = &request.origin
                && let pulls = self.context.store.own_pulls()
                && pulls.get(&event.repo.name, event.number).await?.is_some()
            {
                continue;
            }
            let counter = ["checks", &subscriber.agent.name, &repo_id, &target];
            let triggers = self.context.store.triggers();
            let is_within_limit = triggers
                .admit(&counter, &failure.commit, limit, TimeDelta::days(1))
                .await?;
            if !is_within_limit {
                request.past_limit = Some(format!("`runs_per_day`, which is {limit}"));
            }
            is_new |= self.submit(&request, &failure.repo.name).await?;
        }
        Ok(is_new)
    }

    /// Returns false if the request is a duplicate.
    async fn submit(&self, request: &Request, repo: &RepoName) -> Result<bool, Error> {
        let is_new = self.context.submit(request).await?;
        if !is_new && self.is_live {
            let activity = &self.context.activity;
            activity.record_repeat(self.forge.service.id, &repo.to_string(), request.agent());
        }
        Ok(is_new)
    }

    fn watches_checks(&self, triggers: &Triggers, repo: &RepoName) -> bool {
        let watching = self.forge.watching(triggers, repo);
        watching
            .iter()
            .any(|trigger| trigger.on_failed_check.is_some())
    }

    fn is_by_human(&self, event: &UserEvent) -> bool {
        let is_by_us = self
            .own_login
            .is_some_and(|login| login.eq_ignore_ascii_case(&event.author));
        !event.is_by_bot && !is_by_us
    }

    fn record_ignored(&self, event: &UserEvent, has_owner: bool) {
        let repo = event.repo.name.to_string();
        let reason = self.why_ignored(event, has_owner);
        self.context
            .activity
            .record_ignored(self.forge.service.id, &repo, None, reason);
    }

    fn why_ignored(&self, event: &UserEvent, has_owner: bool) -> &'static str {
        let mut agents = self.context.config.agents.values();
        if !has_owner
            && agents.all(|agent| self.forge.watching(&agent.on, &event.repo.name).is_empty())
        {
            return "no agent watches this repository";
        }
        if !self.is_by_human(event) {
            return "it is from a bot, or from the account that replies are posted from";
        }
        match event.action {
            Action::Push { .. } => "it is a push, and no trigger has `on_push`",
            Action::Issue { .. } => "no trigger's `on_issue` fits it",
            Action::Comment | Action::LineComment { .. } | Action::Review => {
                "no line of it starts with a trigger's command"
            }
        }
    }
}
