//! Searches a repository for the events that no webhook brought. Polling is the same search.
//!
//! It replays the log of the webhook's deliveries if it can. Otherwise, it reads the repository's lists.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use ratchetd_core::event::{Repository, Service, Timestamp};
use ratchetd_core::fault::Fault;

use super::GithubIntake;
use crate::config::{Agent, Triggers};
use crate::integrations::forge::{Event, Interest};
use crate::integrations::github::{GITHUB, listing};
use crate::ports::Repositories;
use crate::runtime::intake::{History, SearchWindow};
use crate::store::Error;

#[async_trait]
impl History for GithubIntake {
    fn service(&self) -> Service {
        GITHUB.service
    }

    fn places(&self, triggers: &Triggers) -> BTreeSet<String> {
        GITHUB.places(triggers)
    }

    fn poll_interval(&self) -> Option<Duration> {
        self.poll_interval
    }

    fn is_unheard(&self) -> bool {
        self.is_unheard.load(Ordering::Relaxed)
    }

    /// A repository that fails does not hold up the others of its pattern, unless it hit the rate limit.
    async fn search(
        &self,
        agent: &Agent,
        place: &str,
        window: &SearchWindow<'_>,
        read_to: &mut Timestamp,
    ) -> Result<(), Fault> {
        let Some(pattern) = GITHUB.find_pattern(&agent.on, place) else {
            return Ok(());
        };
        let is_wildcard = pattern.exact().is_none();
        let mut failures = Vec::new();
        for name in self.client.repositories(pattern).await? {
            let search = RepoSearch {
                intake: self,
                agent,
                repo: Repository::named(&name),
                window,
            };
            let mut reached = *read_to;
            match search.run(&mut reached).await {
                Ok(()) => {}
                Err(fault @ Fault::Throttled { .. }) if is_wildcard => return Err(fault),
                Err(fault) => failures.push((reached, fault)),
            }
        }
        // The pattern has one bookmark, so the next search starts from the repository that got least far.
        match failures.into_iter().min_by_key(|(reached, _)| *reached) {
            Some((reached, fault)) => {
                *read_to = reached;
                Err(fault)
            }
            None => Ok(()),
        }
    }
}

/// One search of one repository, for one agent.
struct RepoSearch<'a> {
    intake: &'a GithubIntake,
    agent: &'a Agent,
    repo: Repository,
    window: &'a SearchWindow<'a>,
}

impl RepoSearch<'_> {
    /// Submits what never arrived. `read_to` follows along, so that a long search can be resumed.
    async fn run(&self, read_to: &mut Timestamp) -> Result<(), Fault> {
        // A mention cannot be recognized without this.
        self.intake.client.login().await?;
        let read_before = *read_to;
        // A fault in the checks is reported only once the other events have been read.
        let checks_result = self.find_failed_checks().await;
        let events_result = self.find_events(read_to).await;
        if checks_result.is_err() {
            *read_to = read_before;
        }
        events_result?;
        checks_result
    }

    /// The webhook of a commit status names no pull request, so failed checks are always asked for.
    async fn find_failed_checks(&self) -> Result<(), Fault> {
        let client = &self.intake.client;
        let mut result = Ok(());
        for trigger in GITHUB.watching(&self.agent.on, &self.repo.name) {
            let Some(rule) = &trigger.on_failed_check else {
                continue;
            };
            let found = client
                .failed_checks_since(&self.repo, &rule.branches, self.window.from)
                .await;
            match found {
                Ok(failures) => {
                    for event in failures.into_iter().map(Event::FailedCheck) {
                        let dispatcher = self.intake.dispatcher();
                        dispatcher.dispatch(&event, &[self.agent]).await?;
                    }
                }
                Err(fault) => result = Err(fault),
            }
        }
        result
    }

    async fn find_events(&self, read_to: &mut Timestamp) -> Result<(), Fault> {
        if !self.is_polling() && self.replay_delivery_log(read_to).await? {
            return Ok(());
        }
        self.read_lists().await
    }

    /// Returns false if the webhook's log of deliveries cannot be read.
    async fn replay_delivery_log(&self, read_to: &mut Timestamp) -> Result<bool, Fault> {
        let client = &self.intake.client;
        let Some(log) = client.delivery_log(&self.repo).await? else {
            return Ok(false);
        };
        let deliveries = match log
            .failed_since(self.window.from, self.window.restored_at)
            .await
        {
            Err(Fault::Permanent { .. }) => return Ok(false),
            result => result?,
        };
        for delivery in deliveries {
            let event = log.event(&delivery).await?;
            // An App has one log for all its repositories, and each has a bookmark of its own.
            if event.repo().is_some_and(|repo| repo.is(&self.repo.name)) {
                self.dispatch_missed(&event, delivery.at).await?;
            }
            *read_to = delivery.at;
        }
        Ok(true)
    }

    async fn read_lists(&self) -> Result<(), Fault> {
        let client = &self.intake.client;
        let interest = Interest::new(
            GITHUB,
            self.agent,
            &self.repo.name,
            self.window,
            client.known_login(),
        );
        let listing =
            listing::events_since(client, &self.repo, self.window.from, &interest).await?;
        for (at, event) in listing.events {
            self.dispatch_missed(&event, at).await?;
        }
        match listing.fault {
            Some(fault) => Err(fault),
            None => Ok(()),
        }
    }

    async fn dispatch_missed(&self, event: &Event, at: Timestamp) -> Result<(), Error> {
        let dispatcher = self.intake.dispatcher();
        let is_new = dispatcher
            .dispatch_missed(event, at, self.agent, self.window)
            .await?;
        // The webhook of an edit is ignored, so a command that an edit added says nothing about webhooks.
        let was_webhook_due = self.window.was_listening && !self.is_polling() && !event.is_edited();
        if is_new && was_webhook_due {
            self.intake.is_unheard.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    fn is_polling(&self) -> bool {
        self.intake.poll_interval.is_some()
    }
}
