//! Pushes a run's best attempt, and opens or updates its pull request.

use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Harness;
use ratchetd_core::run::{Changes, Fact, Push, Run, Stop};

use super::interruption::inconsistent_journal;
use crate::runtime::worker::Worker;
use crate::workspace::publish::Publisher;

impl Worker {
    pub(super) async fn push(
        &self,
        run: &Run,
        harness: &Harness,
        stop: &Stop,
    ) -> Result<Fact, Fault> {
        let unchanged = Changes::new();
        let publisher = self.publisher(run, harness, stop, &unchanged).await?;
        publisher.push().await
    }

    pub(super) async fn propose(
        &self,
        run: &Run,
        harness: &Harness,
        stop: &Stop,
        push: &Push,
    ) -> Result<Fact, Fault> {
        let pull = self
            .publisher(run, harness, stop, &Changes::new())
            .await?
            .propose(push)
            .await?;
        self.store
            .pull_requests()
            .track(&pull.repo, pull.number)
            .await?;
        Ok(Fact::Proposed(pull))
    }

    async fn publisher<'a>(
        &'a self,
        run: &'a Run,
        harness: &'a Harness,
        stop: &'a Stop,
        unchanged: &'a Changes,
    ) -> Result<Publisher<'a>, Fault> {
        Ok(Publisher {
            repositories: &self.repositories,
            run,
            stop,
            harness,
            attempt: run.best().ok_or_else(inconsistent_journal)?,
            target: run
                .pin
                .as_ref()
                .and_then(|pin| pin.remote.as_ref())
                .ok_or_else(inconsistent_journal)?,
            remote: self
                .remote(run, &harness.workspace_config)?
                .ok_or_else(inconsistent_journal)?,
            base: self
                .workspace(run, &harness.workspace_config, unchanged, true)
                .await?,
            redactor: &self.redactor,
        })
    }
}
