//! Starts the runs and sends the news that were decided on. Each has a derived ID, so it is safe to repeat.

use chrono::Utc;
use ratchetd_core::event::{Conversation, Destination, ForgeEventKind, RepoName};
use ratchetd_core::fault::Fault;
use ratchetd_core::id::{MessageKey, digest};
use ratchetd_core::message::{Outgoing, Purpose};
use ratchetd_core::run::{Chore, OwnPull, PullNews};

use super::{PullWatcher, wording};
use crate::store::Error;

impl PullWatcher {
    pub(super) async fn do_chores(&self, repo: &RepoName, number: u64) -> Result<(), Fault> {
        let pulls = self.store.own_pulls();
        let Some(pull) = pulls.get(repo, number).await? else {
            return Ok(());
        };
        for chore in &pull.chores {
            match chore {
                Chore::Fix { head, checks } => self.start_fix(&pull, head, checks).await?,
                Chore::MergeBase { head, count } => self.start_merge(&pull, head, *count).await?,
                Chore::Tell(news) => self.tell(&pull, news).await?,
            }
            let finish = |pull: &mut OwnPull| pull.chores.retain(|other| other != chore);
            pulls.update(repo, number, finish).await?;
        }
        Ok(())
    }

    /// The logs go with the request, since the agent may have no tool with which to read them.
    async fn start_fix(&self, pull: &OwnPull, head: &str, names: &[String]) -> Result<(), Fault> {
        let forge = self.services.forge(pull.repo.forge())?;
        let logs = match forge.checks(&pull.repo, head).await {
            Ok(mut checks) => {
                checks.retain(|check| names.contains(&check.name));
                let described = forge.describe_checks(&pull.repo, &checks, &self.redactor);
                described.await
            }
            // A chore that can never be done would hold up all that follows it.
            Err(Fault::Permanent { .. }) => "[the checks could not be read]".to_owned(),
            Err(fault) => return Err(fault),
        };
        let kind = ForgeEventKind::FailedCheck {
            head: head.to_owned(),
        };
        let task = wording::FIX.to_owned();
        let request = pull.request(kind, &format!("fix/{head}"), task, Utc::now());
        let context = self.redactor.redact(&wording::about_failure(pull, &logs));
        let request = request.with_context(context);
        self.store.inbox().submit(&request).await?;
        Ok(())
    }

    async fn start_merge(&self, pull: &OwnPull, head: &str, count: u32) -> Result<(), Error> {
        let kind = ForgeEventKind::Conflict {
            head: head.to_owned(),
        };
        let task = wording::RESOLVE.to_owned();
        let request = pull.request(kind, &format!("merge/{count}/{head}"), task, Utc::now());
        let request = request.with_context(self.redactor.redact(&wording::about(pull)));
        self.store.inbox().submit(&request).await?;
        Ok(())
    }

    async fn tell(&self, pull: &OwnPull, news: &PullNews) -> Result<(), Error> {
        let Some(to) = self.place_for(pull, news).await? else {
            return Ok(());
        };
        let suffix = format!("pull-{}", digest(&[&news.id()]));
        let message = Outgoing {
            key: MessageKey::new(&pull.first_run, 0).and(suffix),
            run: pull.first_run.clone(),
            thread: pull.first_thread.clone(),
            after: None,
            to,
            markdown: wording::news(pull, news),
            purpose: Purpose::Note,
        };
        self.store.outbox().enqueue(&message).await
    }

    async fn place_for(
        &self,
        pull: &OwnPull,
        news: &PullNews,
    ) -> Result<Option<Destination>, Error> {
        Ok(match &pull.first_place {
            // The answer was a post of its own, so the news goes under it.
            Some(Destination::Chat {
                channel,
                thread: None,
            }) => {
                let answer = MessageKey::new(&pull.first_run, 0);
                let receipt = self.store.outbox().receipt(&answer).await?;
                Some(Destination::Chat {
                    channel: channel.clone(),
                    thread: receipt.and_then(|receipt| receipt.value.post),
                })
            }
            Some(place) => Some(place.clone()),
            // With no first thread, the pull request is told, unless it shows the news itself.
            None if matches!(news, PullNews::Merged | PullNews::Closed) => None,
            None => Some(Destination::Forge(Conversation {
                repo: pull.repo.clone(),
                number: pull.number,
                line_comment: None,
            })),
        })
    }
}
