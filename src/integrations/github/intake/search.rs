//! Searches a repository for the events that no webhook brought. Polling is the same search.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use chrono::TimeDelta;
use ratchetd_core::command::{Goal, ThreadCommand};
use ratchetd_core::event::{RepoName, RepoPattern, Repository, Service, Timestamp};
use ratchetd_core::fault::Fault;

use super::GithubIntake;
use crate::config::{Agent, ForgeTrigger, Triggers};
use crate::integrations::github::{self, Event, Interest};
use crate::ports::Repositories;
use crate::runtime::intake::{History, SearchWindow};
use crate::store::Error;

/// GitHub cuts its times to whole seconds, so an event can be this much later than it says.
const PRECISION: TimeDelta = TimeDelta::milliseconds(999);

pub fn places(triggers: &Triggers) -> BTreeSet<String> {
    patterns(triggers).map(place_name).collect()
}

fn patterns(triggers: &Triggers) -> impl Iterator<Item = &RepoPattern> {
    triggers.github.iter().flat_map(|trigger| &trigger.repos)
}

fn place_name(pattern: &RepoPattern) -> String {
    pattern.to_string().to_lowercase()
}

#[async_trait]
impl History for GithubIntake {
    fn service(&self) -> Service {
        Service::GITHUB
    }

    fn places(&self, triggers: &Triggers) -> BTreeSet<String> {
        places(triggers)
    }

    fn poll_interval(&self) -> Option<Duration> {
        self.poll_interval
    }

    fn is_unheard(&self) -> bool {
        self.is_unheard.load(Ordering::Relaxed)
    }

    /// A repository that fails does not hold up the others of its pattern.
    async fn search(
        &self,
        agent: &Agent,
        place: &str,
        window: &SearchWindow<'_>,
        read_to: &mut Timestamp,
    ) -> Result<(), Fault> {
        let Some(pattern) = patterns(&agent.on).find(|pattern| place_name(pattern) == place) else {
            return Ok(());
        };
        let mut failures = Vec::new();
        for repo in self.client.repositories(pattern).await? {
            let mut reached = *read_to;
            match self.recover(agent, &repo, window, &mut reached).await {
                Ok(()) => {}
                Err(fault @ Fault::Throttled { .. }) if pattern.exact().is_none() => {
                    return Err(fault);
                }
                Err(fault) => failures.push((reached, fault)),
            }
        }
        match failures.into_iter().min_by_key(|(reached, _)| *reached) {
            Some((reached, fault)) => {
                *read_to = reached;
                Err(fault)
            }
            None => Ok(()),
        }
    }
}

impl GithubIntake {
    /// Takes what never arrived from `repo`. `read_to` follows along, so that a long search can be resumed.
    async fn recover(
        &self,
        agent: &Agent,
        repo: &RepoName,
        window: &SearchWindow<'_>,
        read_to: &mut Timestamp,
    ) -> Result<(), Fault> {
        let (repo, read_before) = (Repository::named(repo), *read_to);
        // A fault here is reported once the comments have been read.
        let checks = self.find_failed_checks(agent, &repo, window).await;
        let comments = match self.poll_interval.is_some() {
            true => Ok(false),
            false => self.replay_log(agent, &repo, window, read_to).await,
        };
        if checks.is_err() {
            *read_to = read_before;
        }
        if !comments? {
            self.read_lists(agent, &repo, window).await?;
        }
        checks
    }

    /// The webhook of a commit status names no pull request, so these are always asked for.
    async fn find_failed_checks(
        &self,
        agent: &Agent,
        repo: &Repository,
        window: &SearchWindow<'_>,
    ) -> Result<(), Fault> {
        let mut result = Ok(());
        for on in watching(&agent.on, &repo.name).flat_map(|trigger| &trigger.on_failed_check) {
            match self
                .client
                .failures_since(repo, &on.branches, window.from)
                .await
            {
                Ok(events) => {
                    for event in events {
                        self.act_on(event, &[agent]).await?;
                    }
                }
                Err(fault) => result = Err(fault),
            }
        }
        result
    }

    async fn read_lists(
        &self,
        agent: &Agent,
        repo: &Repository,
        window: &SearchWindow<'_>,
    ) -> Result<(), Fault> {
        let in_force = window.past_triggers.since(window.from).chain([&agent.on]);
        let triggers: Vec<_> = in_force.flat_map(|on| watching(on, &repo.name)).collect();
        let on_issues = || triggers.iter().flat_map(|trigger| &trigger.on_issue);
        let interest = Interest {
            text: &|body| {
                ThreadCommand::parse(body).is_some()
                    || Goal::parse(body).is_some()
                    || triggers
                        .iter()
                        .any(|trigger| github::task(body, &trigger.command).is_some())
            },
            opened_issues: on_issues().any(|on| on.labels.is_empty()),
            labels: on_issues().any(|on| !on.labels.is_empty()),
            pushes: triggers.iter().any(|trigger| trigger.on_push.is_some()),
        };
        let listing = self
            .client
            .events_since(repo, window.from, &interest)
            .await?;
        for (at, event) in listing.events {
            self.take_late(event, at, agent, window).await?;
        }
        listing.fault.map_or(Ok(()), Err)
    }

    /// False if the webhook's log of deliveries cannot be read.
    async fn replay_log(
        &self,
        agent: &Agent,
        repo: &Repository,
        window: &SearchWindow<'_>,
        read_to: &mut Timestamp,
    ) -> Result<bool, Fault> {
        let Some(log) = self.client.delivery_log(repo).await? else {
            return Ok(false);
        };
        let failed = match self
            .client
            .failed_deliveries(&log, window.from, window.restored_at)
            .await
        {
            Err(Fault::Permanent { .. }) => return Ok(false),
            failed => failed?,
        };
        for failed in failed {
            let event = self.client.failed_event(&log, &failed).await?;
            // An App has one log for all its repositories, and each has a bookmark of its own.
            if event.repo().is_some_and(|from| from.is(&repo.name)) {
                self.take_late(event, failed.at, agent, window).await?;
            }
            *read_to = failed.at;
        }
        Ok(true)
    }

    /// Takes an event that happened `at` some earlier time, by the triggers of that time.
    async fn take_late(
        &self,
        event: Event,
        at: Timestamp,
        agent: &Agent,
        window: &SearchWindow<'_>,
    ) -> Result<(), Error> {
        let wanted_failures =
            |past: &Triggers, repo| watching(past, repo).any(|it| it.on_failed_check.is_some());
        if let (Event::Failure(failure), Some(past)) =
            (&event, window.past_triggers.at(at + PRECISION))
            && !wanted_failures(past, &failure.repo.name)
        {
            return Ok(());
        }
        // A failed check counts only while its commit is the head, which makes it a matter for today's triggers.
        let repo = event.repo().filter(|_| !matches!(event, Event::Failure(_)));
        let as_it_was = |time| {
            Some(with_past_triggers(
                agent,
                window.past_triggers.at(time)?,
                repo?,
            ))
        };
        let (earliest, latest) = (as_it_was(at), as_it_was(at + PRECISION));
        let mut versions = vec![earliest.as_ref().unwrap_or(agent)];
        if earliest.is_some() {
            versions.push(latest.as_ref().unwrap_or(agent));
        }
        // No webhook is taken for an edit, so a command that an edit added says nothing about webhooks.
        let is_edited = matches!(&event, Event::Comment(comment) if comment.is_edited);
        let is_new = self.act_on(event, &versions).await?;
        self.is_unheard.fetch_or(
            is_new && !is_edited && window.was_listening && !self.poll_interval.is_some(),
            Ordering::Relaxed,
        );
        Ok(())
    }
}

fn watching<'a>(on: &'a Triggers, repo: &'a RepoName) -> impl Iterator<Item = &'a ForgeTrigger> {
    on.github.iter().filter(|trigger| trigger.watches(repo))
}

/// `agent` with its `past` triggers for `repo`. None of them asks for less permission than today's do.
fn with_past_triggers(agent: &Agent, past: &Triggers, repo: &RepoName) -> Agent {
    let least = watching(&agent.on, repo)
        .map(|trigger| trigger.permission)
        .min();
    let tightened = |trigger: &ForgeTrigger| {
        Some(ForgeTrigger {
            permission: trigger.permission.max(least?),
            ..trigger.clone()
        })
    };
    let mut then = agent.clone();
    then.on.github = watching(past, repo).filter_map(tightened).collect();
    then
}
