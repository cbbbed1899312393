//! A run's first step: whether its request may be worked on, and whether its time has come.

use chrono::{TimeDelta, Utc};
use ratchetd_core::event::{
    ChatMessage, ForgeEvent, ForgeEventKind, Origin, RedBranch, Request, Tick, Timestamp,
};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Harness;
use ratchetd_core::run::{Fact, PullState, Run, Stop};
use ratchetd_core::text::count;

use super::interruption::Interruption;
use crate::agent;
use crate::ports::Access;
use crate::runtime::worker::Worker;
use crate::runtime::worker::thread::Thread;
use crate::store::Stored;

/// What a burst has beyond these limits starts the next run.
const MAX_MERGED_EVENTS: usize = 200;
const MAX_MERGED_BYTES: usize = 100_000;

const SUPERSEDED: Result<Fact, Interruption> = Err(Interruption::Stop(Stop::Superseded));

fn wait(until: Timestamp, why: &str) -> Fact {
    Fact::Waiting {
        until,
        why: why.to_owned(),
    }
}

fn fact_or_refusal(access: Access) -> Result<Fact, Interruption> {
    match access {
        Access::Granted => Ok(Fact::Authorized),
        Access::Refused(reason) => Err(Interruption::Stop(Stop::Refused { reason })),
    }
}

fn can_merge(run: &Run, next: &Request) -> bool {
    let Origin::Webhook { merge_at, .. } = next.origin else {
        return false;
    };
    let is_burst = merge_at.is_some() || run.was_delayed();
    // A dead run that is retried comes after its thread has moved on.
    is_burst && run.generation == 0 && next.is_answered_like(&run.request)
}

impl Worker {
    pub(super) async fn authorize(
        &self,
        run: &Run,
        harness: &Harness,
    ) -> Result<Fact, Interruption> {
        match &run.request.origin {
            Origin::Schedule(tick) => Ok(self.prepare_tick(run, tick).await?),
            Origin::Merge(merge) => Ok(Box::pin(self.authorize_merge(run, harness, merge)).await?),
            Origin::Webhook {
                merge_at: Some(at), ..
            } if Utc::now() < *at => Ok(wait(*at, "more events may follow")),
            Origin::Webhook {
                merge_at: Some(_), ..
            } => Ok(self.merge_burst(run).await?),
            // What came while it waited would otherwise wait as long again.
            Origin::Webhook { .. } if run.was_delayed() => Ok(self.merge_burst(run).await?),
            Origin::Trial {
                memory: Some(entry),
                ..
            } => Ok(Fact::AuthorizedWithContext {
                context: entry.clone(),
                merged: Vec::new(),
            }),
            Origin::Chat(message) => {
                let outcome = self.check_author(&run.request).await;
                if let Err(Interruption::Stop(Stop::Refused { .. })) = outcome {
                    // Someone who is refused under one of our posts can still be answered from that post alone.
                    self.submit_restricted(&run.request, message)
                        .await
                        .map_err(Fault::from)?;
                }
                outcome
            }
            origin => match (origin, &run.request.review) {
                (Origin::Forge(event), Some(review)) => {
                    Box::pin(self.authorize_review(run, event, review)).await
                }
                _ => self.check_author(&run.request).await,
            },
        }
    }

    /// Asks the service about the request's author, or about the commit that it is for.
    pub(in crate::runtime::worker) async fn check_author(
        &self,
        request: &Request,
    ) -> Result<Fact, Interruption> {
        match &request.origin {
            Origin::Chat(ChatMessage {
                author: Some(author),
                ..
            })
            | Origin::ChatCommand { author, .. } => {
                fact_or_refusal(self.services.chat()?.authorize(author).await?)
            }
            Origin::Forge(comment) => self.authorize_on_forge(request, comment).await,
            Origin::RedBranch(RedBranch {
                repo, name, head, ..
            }) => {
                if self
                    .services
                    .forge(repo.forge())?
                    .branch_head(repo, name)
                    .await?
                    == *head
                {
                    Ok(Fact::Authorized)
                } else {
                    SUPERSEDED
                }
            }
            Origin::Chat(ChatMessage { author: None, .. })
            | Origin::Merge(_)
            | Origin::Schedule(_)
            | Origin::Webhook { .. }
            | Origin::Mail(_)
            | Origin::Calendar { .. }
            | Origin::Trial { .. }
            | Origin::Terminal => Ok(Fact::Authorized),
        }
    }

    async fn authorize_on_forge(
        &self,
        request: &Request,
        comment: &ForgeEvent,
    ) -> Result<Fact, Interruption> {
        let ForgeEvent {
            kind, repo, number, ..
        } = comment;
        let forge = self.services.forge(repo.forge())?;
        if let ForgeEventKind::Push { settled_at, .. } = kind
            && Utc::now() < *settled_at
        {
            return Ok(wait(*settled_at, "more pushes may follow"));
        }
        if let ForgeEventKind::Push { head, .. }
        | ForgeEventKind::FailedCheck { head }
        | ForgeEventKind::Conflict { head } = kind
        {
            let current = forge.pull(repo, *number).await?;
            if current.head != *head || current.state != PullState::Open {
                return SUPERSEDED;
            }
            if request.is_upkeep() {
                return Box::pin(self.authorize_upkeep(request, comment, &current)).await;
            }
            if let ForgeEventKind::FailedCheck { .. } = kind {
                self.refuse_second_fix(comment).await?;
                let refusal = Access::Refused(
                    "the pull request comes from a fork, and nobody asked".to_owned(),
                );
                return fact_or_refusal(if current.pull.is_fork {
                    refusal
                } else {
                    Access::Granted
                });
            }
        }
        fact_or_refusal(forge.authorize(comment).await?)
    }

    /// Waits for the schedule's last run if this one must follow it, and then tells the agent about the instant.
    async fn prepare_tick(&self, run: &Run, tick: &Tick) -> Result<Fact, Fault> {
        if let Some(earlier) = &tick.after
            && !self.store.journal().has_finished(&earlier.key()).await?
        {
            let pause = ((Utc::now() - run.request.received_at) / 4)
                .clamp(TimeDelta::seconds(1), TimeDelta::minutes(1));
            return Ok(wait(
                Utc::now() + pause,
                "the schedule's last run has not ended",
            ));
        }
        if let Some(earlier) = &tick.after {
            // Opening it applies its effects, in case its worker has not yet.
            Thread::open(&self.store, earlier.key()).await?;
        }
        let last_success = self
            .store
            .schedules()
            .last_success(run.request.agent(), &tick.name)
            .await?;
        Ok(Fact::AuthorizedWithContext {
            context: agent::about_tick(tick, last_success, Utc::now()),
            merged: Vec::new(),
        })
    }

    /// Takes the webhook events that followed this one into its run.
    async fn merge_burst(&self, run: &Run) -> Result<Fact, Fault> {
        let thread = run.request.thread.key();
        let own = self
            .store
            .inbox()
            .get(&thread, &run.id)
            .await?
            .ok_or_else(|| Fault::transient("the request cannot be read"))?;
        let last = self.store.journal().last_record(&thread).await?;
        let cancelled = last
            .map(|last| last.value.head.withdrawn)
            .unwrap_or_default();
        let mut merged = Vec::new();
        let mut events = Vec::new();
        let mut size = 0;
        let mut after = own.sequence;
        while events.len() < MAX_MERGED_EVENTS
            && size < MAX_MERGED_BYTES
            && let Some(Stored {
                sequence,
                value: next,
            }) = self.store.inbox().next(&thread, after).await?
            && can_merge(run, &next)
        {
            after = sequence;
            if cancelled.contains(&sequence) {
                continue;
            }
            let mut event = next.context.unwrap_or_default();
            if next.text != run.request.text {
                event = format!("Its task: {}\n{event}", next.text);
            }
            size += event.len();
            merged.push(sequence);
            events.push(event);
        }
        if events.is_empty() {
            return Ok(Fact::Authorized);
        }
        let context = format!(
            "{} followed, and your answer is for all.\n\n{}",
            count(events.len(), "more event"),
            events.join("\n\n")
        );
        Ok(Fact::AuthorizedWithContext { context, merged })
    }
}
