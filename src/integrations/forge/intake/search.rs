//! Searches a repository for the events that no webhook brought. Polling is the same search.
//!
//! It replays the log of the webhook's deliveries if it can. Otherwise, it reads the repository's lists.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering;
use std::time::Duration;

use async_trait::async_trait;
use ratchetd_core::event::{RepoName, Repository, Service, Timestamp};
use ratchetd_core::fault::Fault;

use super::{ForgeIntake, Scope};
use crate::config::{Agent, Triggers};
use crate::integrations::forge::triggers::place_name;
use crate::integrations::forge::{Event, Interest};
use crate::runtime::intake::{History, RecentWindows, SearchWindow};
use crate::store::Error;

#[async_trait]
impl History for ForgeIntake {
    fn service(&self) -> Service {
        self.source.kind().service
    }

    fn places(&self, triggers: &Triggers) -> BTreeSet<String> {
        self.source.kind().places(triggers)
    }

    fn places_of_own_pulls(&self, agent: &Agent) -> BTreeSet<String> {
        let patterns = self.source.kind().unwatched_patterns(agent);
        patterns.iter().map(place_name).collect()
    }

    fn poll_interval(&self) -> Option<Duration> {
        self.poll_interval
    }

    fn is_unheard(&self) -> bool {
        self.is_unheard.load(Ordering::Relaxed)
    }

    async fn search_on_demand(&self, windows: &RecentWindows) {
        self.follow_hints(windows).await;
    }

    /// A repository that fails does not hold up the others of its pattern, unless it hit the rate limit.
    async fn search(
        &self,
        agent: &Agent,
        place: &str,
        window: &SearchWindow<'_>,
        read_to: &mut Timestamp,
    ) -> Result<(), Fault> {
        let names = match self.source.kind().find_pattern(&agent.on, place) {
            Some(pattern) => self.source.repositories(pattern).await?,
            None => self.repositories_of_own_pulls(agent, place).await?,
        };
        let has_several = names.len() > 1;
        let mut failures = Vec::new();
        for name in names {
            let search = RepoSearch {
                intake: self,
                agent,
                repo: Repository::named(&name),
                window,
            };
            let mut reached = *read_to;
            match search.run(&mut reached).await {
                Ok(()) => {}
                Err(fault @ Fault::Throttled { .. }) if has_several => return Err(fault),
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

impl ForgeIntake {
    /// A repository that no trigger watches is searched only while the agent has an open pull request there.
    async fn repositories_of_own_pulls(
        &self,
        agent: &Agent,
        place: &str,
    ) -> Result<Vec<RepoName>, Error> {
        let forge = self.source.kind();
        let mut patterns = forge.unwatched_patterns(agent);
        patterns.retain(|pattern| place_name(pattern) == place);
        let mut names = BTreeSet::new();
        for pull in self.context.store.own_pulls().of_agent(&agent.name).await? {
            let name = pull.repo.name;
            let is_here = patterns.iter().any(|pattern| pattern.matches(&name));
            if is_here && forge.watching(&agent.on, &name).is_empty() {
                names.insert(name);
            }
        }
        Ok(Vec::from_iter(names))
    }
}

/// One search of one repository, for one agent.
pub struct RepoSearch<'a> {
    pub(super) intake: &'a ForgeIntake,
    pub(super) agent: &'a Agent,
    pub repo: Repository,
    pub window: &'a SearchWindow<'a>,
}

impl RepoSearch<'_> {
    /// Submits what never arrived. `read_to` follows along, so that a long search can be resumed.
    async fn run(&self, read_to: &mut Timestamp) -> Result<(), Fault> {
        // A mention cannot be recognized without this.
        self.intake.source.look_up_own_login().await?;
        let read_before = *read_to;
        // A fault in the checks is reported only once the other events have been read.
        let checks_result = self.find_failed_checks(None).await;
        let events_result = self.find_events(read_to).await;
        if checks_result.is_err() {
            *read_to = read_before;
        }
        events_result?;
        checks_result
    }

    async fn find_events(&self, read_to: &mut Timestamp) -> Result<(), Fault> {
        let source = &self.intake.source;
        if !self.is_polling() && source.replay_failed_deliveries(self, read_to).await? {
            return Ok(());
        }
        self.read_lists(None).await
    }

    /// Reads the lists of the whole repository, or those of the issue or the pull request with this `number`.
    pub(super) async fn read_lists(&self, number: Option<u64>) -> Result<(), Fault> {
        let source = &self.intake.source;
        let interest = Interest::new(
            source.kind(),
            self.agent,
            &self.repo.name,
            self.window,
            source.own_login(),
            self.own_pulls().await?,
        );
        let scope = Scope {
            repo: &self.repo,
            number,
            from: self.window.from,
            interest: &interest,
        };
        let listing = source.list_events(&scope).await?;
        let mut has_edited_command = listing.edited_commands > 0;
        for (at, event) in listing.events {
            if self.intake.was_quickly_edited(&event).await? {
                has_edited_command = true;
            } else {
                self.dispatch_missed(&event, at).await?;
            }
        }
        if has_edited_command {
            self.intake.context.activity.record_ignored(
                source.kind().service.id,
                &self.repo.name.to_string(),
                Some(&self.agent.name),
                "a comment changed after it was written, perhaps by someone else; if it got no answer, write a new one",
            );
        }
        match listing.fault {
            Some(fault) => Err(fault),
            None => Ok(()),
        }
    }

    /// Submits an event that happened `at` some time in the window.
    pub async fn dispatch_missed(&self, event: &Event, at: Timestamp) -> Result<(), Error> {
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

    /// Lists the numbers of the open pull requests that the agent opened in the repository.
    pub(super) async fn own_pulls(&self) -> Result<Vec<u64>, Error> {
        let store = &self.intake.context.store;
        let mut pulls = store.own_pulls().of_agent(&self.agent.name).await?;
        pulls.retain(|pull| pull.repo.name.is(&self.repo.name));
        Ok(pulls.iter().map(|pull| pull.number).collect())
    }

    fn is_polling(&self) -> bool {
        self.intake.poll_interval.is_some()
    }
}
