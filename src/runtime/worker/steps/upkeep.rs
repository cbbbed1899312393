//! The worker's part in looking after our own pull requests: whether a run for one is still needed, and `stop`.

use chrono::{TimeDelta, Utc};
use ratchetd_core::event::{ForgeEvent, ForgeEventKind, Request, Signal, SignalKind};
use ratchetd_core::run::{Fact, OwnPull, Stop};
use ratchetd_core::text::join;

use super::interruption::Interruption;
use crate::ports::PullDetails;
use crate::runtime::pulls::results_of;
use crate::runtime::worker::Worker;
use crate::runtime::worker::thread::Thread;
use crate::store::Error;
use crate::workspace::Merged;

/// How long a fix waits for checks that somebody is running again.
const MAX_WAIT_FOR_CHECKS: TimeDelta = TimeDelta::minutes(30);

fn refused(reason: &str) -> Interruption {
    let reason = reason.to_owned();
    Interruption::Stop(Stop::Refused { reason })
}

impl Worker {
    /// The request may have waited for long, so this asks whether its reason still holds. `current` is open, and has the
    /// head that the request is for.
    pub(super) async fn authorize_upkeep(
        &self,
        request: &Request,
        event: &ForgeEvent,
        current: &PullDetails,
    ) -> Result<Fact, Interruption> {
        let own = self.own_pull(event).await?;
        if own.is_some_and(|pull| pull.is_left_alone) {
            return Err(refused("somebody said to leave the pull request alone"));
        }
        let forge = self.services.forge(event.repo.forge())?;
        if let ForgeEventKind::Conflict { head } = &event.kind {
            let remote = self.repositories.remote(forge, event.repo.clone());
            if remote.head_of(&current.pull.branch).await? != *head {
                return Err(Interruption::Stop(Stop::Superseded));
            }
            let base = remote.head_of(&current.pull.base).await?;
            return match remote.merge(head, &base).await? {
                Merged::Conflicts(_) => Ok(Fact::Authorized),
                Merged::Clean => Err(refused("the pull request no longer conflicts")),
                Merged::Unresolvable => Err(refused("the conflict is no longer only in text")),
            };
        }
        let checks = results_of(&forge.checks(&event.repo, &current.head).await?);
        let may_wait = Utc::now() < request.received_at + MAX_WAIT_FOR_CHECKS;
        if !checks.failed.is_empty() {
            Ok(Fact::Authorized)
        } else if !checks.pending.is_empty() && may_wait {
            Ok(Fact::Waiting {
                until: Utc::now() + TimeDelta::minutes(1),
                why: "the checks are being run again".to_owned(),
            })
        } else {
            Err(refused("the checks no longer fail"))
        }
    }

    /// Refuses a trigger's run for a failure on a pull request that is looked after already.
    pub(super) async fn refuse_second_fix(&self, event: &ForgeEvent) -> Result<(), Interruption> {
        match self.own_pull(event).await? {
            Some(_) => Err(refused(
                "the agent that opened the pull request looks after its checks",
            )),
            None => Ok(()),
        }
    }

    async fn own_pull(&self, event: &ForgeEvent) -> Result<Option<OwnPull>, Interruption> {
        let pull = self.store.own_pulls().get(&event.repo.name, event.number);
        pull.await
            .map_err(|error| Interruption::Fault(error.into()))
    }

    /// Leaves alone the open pull requests that the thread of a `stop` opened. Returns what to say of that, if there are any.
    pub(in crate::runtime::worker) async fn stop_upkeep(
        &self,
        stop: &Request,
    ) -> Result<Option<String>, Error> {
        let store = self.store.own_pulls();
        let mut pulls = store.of_agent(stop.agent()).await?;
        pulls.retain(|pull| pull.first_thread == stop.thread);
        let by = stop.requester();
        for pull in &pulls {
            store.leave_alone(&pull.repo.name, pull.number, &by).await?;
            self.cancel_upkeep(pull, &by).await?;
        }
        let urls = join(pulls.iter().map(|pull| &pull.url), " and ");
        Ok((!pulls.is_empty()).then(|| format!("From now on I do nothing unasked about {urls}")))
    }

    /// A run that a person asked for on the pull request goes on.
    async fn cancel_upkeep(&self, pull: &OwnPull, by: &str) -> Result<(), Error> {
        let thread = Thread::open(&self.store, pull.thread().key()).await?;
        let Some(current) = &thread.head.current else {
            return Ok(());
        };
        let run = thread.load(current).await?;
        if run.request.is_upkeep() {
            let cancel = Signal {
                run: run.id,
                request: current.request,
                generation: run.generation,
                kind: SignalKind::Cancel,
                by: by.to_owned(),
            };
            self.store.signals().send(&thread.key, &cancel).await?;
        }
        Ok(())
    }
}
