//! Everything that an operator can change, by command or by API. Each action is in the audit log before it is taken.

use anyhow::{Context, bail, ensure};
use chrono::Utc;
use serde::Serialize;

use super::approvals::{self, Pending};
use super::{Missing, Scheduled, Watched};
use crate::config::Config;
use crate::event::{Request, SignalKind, Verdict};
use crate::id::{EventId, RunId, digest, nonce};
use crate::message::Outgoing;
use crate::run::{Casualty, DeadLetter, Health, Memory};
use crate::store::Store;
use crate::trial::Opinion;

pub struct Operator<'a> {
    pub name: String,
    pub config: &'a Config,
    pub store: &'a Store,
}

#[derive(Serialize)]
pub struct Done {
    pub message: String,
    /// The run that it concerns, or that it started.
    pub run: Option<RunId>,
}

fn done(message: String, run: Option<&RunId>) -> anyhow::Result<Done> {
    Ok(Done {
        message,
        run: run.cloned(),
    })
}

impl Operator<'_> {
    /// As a decision, a rating or a memory names its author.
    pub fn signature(&self) -> String {
        format!("operator:{}", self.name)
    }

    pub async fn audit(&self, action: &str, target: impl ToString) -> anyhow::Result<()> {
        Ok(self
            .store
            .audit(&self.name, action, &target.to_string())
            .await?)
    }

    /// False if the request was there already.
    pub async fn submit(&self, request: &Request) -> anyhow::Result<bool> {
        ensure!(
            !request.text.trim().is_empty(),
            "the task is empty; say what the agent should do"
        );
        if self
            .store
            .request_in(&request.thread.key(), &request.run_id())
            .await?
            .is_some()
        {
            return Ok(false);
        }
        self.audit("submit", request.run_id()).await?;
        Ok(self.store.submit(request).await?)
    }

    /// A worker applies it.
    pub async fn signal(&self, watched: &Watched, kind: SignalKind) -> anyhow::Result<Done> {
        let id = &watched.run.id;
        let (action, message) = match kind {
            SignalKind::Retry => ("retry", format!("Run {id} is being tried again.")),
            _ => ("cancel", format!("Run {id} is being cancelled.")),
        };
        let signal = watched.signal(kind, &self.name)?;
        self.audit(action, id).await?;
        self.store
            .signal(&watched.run.request.thread.key(), &signal)
            .await?;
        done(message, Some(id))
    }

    pub async fn decide(
        &self,
        pending: &Pending,
        verdict: Verdict,
        note: String,
    ) -> anyhow::Result<Done> {
        let (id, has_note) = (&pending.id, !note.trim().is_empty());
        let (action, outcome) = match verdict {
            Verdict::Said if !pending.takes_words() => {
                bail!("{id} is not a question; approve it or reject it")
            }
            Verdict::Said if !has_note => bail!("the answer is empty; write one"),
            Verdict::Said => ("answer", "answered"),
            Verdict::Approved => ("approve", "approved"),
            Verdict::Rejected | Verdict::Expired => ("reject", "rejected"),
        };
        self.audit(action, id).await?;
        approvals::decide(self.store, id, verdict, note, &self.signature(), true).await??;
        done(format!("{id} is {outcome}."), Some(&id.run()))
    }

    /// Gives the entry that `write` belongs to the text and the expiry of `like`, or forgets it.
    pub async fn rewrite_memory(
        &self,
        action: &str,
        write: &Memory,
        like: Option<&Memory>,
    ) -> anyhow::Result<()> {
        self.audit(action, &write.id).await?;
        let new = Memory {
            id: digest(&[&write.id, &nonce()]),
            text: like.and_then(|like| like.text.clone()),
            by: self.signature(),
            at: Utc::now(),
            run: None,
            ..like.unwrap_or(write).clone()
        };
        Ok(self.store.remember(&new).await?)
    }

    /// The same request as a new run, in the same thread and with the agent as it is today.
    pub async fn rerun(&self, watched: &Watched, is_dry: bool) -> anyhow::Result<Done> {
        let (old, id) = (&watched.run.request, &watched.run.id);
        ensure!(
            !old.is_trial(),
            "run {id} is a trial; run its cases again with `ratchetd eval`"
        );
        ensure!(
            watched.run.ending.is_some(),
            "run {id} has not ended; wait for it, or cancel it first"
        );
        let request = Request {
            event: EventId::new("operator", "rerun", format_args!("{id}/{}", nonce())),
            received_at: Utc::now(),
            intent: None,
            is_dry: is_dry || old.is_dry || self.config.agent(old.agent())?.is_shadow,
            ..old.clone()
        };
        self.audit("rerun", id).await?;
        self.store.submit(&request).await?;
        let kind = if request.is_dry { ", as a dry run" } else { "" };
        done(
            format!("Run {} is queued for a daemon{kind}.", request.run_id()),
            Some(&request.run_id()),
        )
    }

    pub async fn rate(
        &self,
        watched: &Watched,
        is_good: bool,
        note: String,
    ) -> anyhow::Result<Done> {
        let (id, by) = (&watched.run.id, self.signature());
        ensure!(
            watched.run.best().is_some(),
            "run {id} has no answer to rate"
        );
        self.audit("rate", id).await?;
        self.store
            .set_opinion(
                id.as_str(),
                &by,
                Some(&Opinion {
                    by: by.clone(),
                    is_good,
                    note,
                }),
            )
            .await?;
        done(
            format!(
                "Run {id} is rated {}.",
                if is_good { "good" } else { "bad" }
            ),
            Some(id),
        )
    }

    pub async fn retry(&self, letter: &DeadLetter) -> anyhow::Result<Done> {
        let Casualty::Message(message) = &letter.casualty else {
            return self
                .signal(
                    &Watched::find(self.store, letter.run.as_str()).await?,
                    SignalKind::Retry,
                )
                .await;
        };
        self.audit("retry", &letter.id).await?;
        self.store
            .enqueue(&Outgoing {
                key: message.key.again(),
                after: None,
                ..message.clone()
            })
            .await?;
        self.store.clear_dead_letter(&letter.id).await?;
        done(
            format!("The reply of run {} is queued again.", letter.run),
            Some(&letter.run),
        )
    }

    pub async fn drop_letter(&self, letter: &DeadLetter) -> anyhow::Result<Done> {
        self.audit("drop", &letter.id).await?;
        self.store.clear_dead_letter(&letter.id).await?;
        done(format!("Dropped {}.", letter.id), Some(&letter.run))
    }

    /// `name` is `<agent>/<name>`, or either alone if that is clear.
    pub async fn fire(&self, name: &str) -> anyhow::Result<Done> {
        let mut all = Scheduled::all(self.config);
        all.retain(|one| {
            [one.id(), one.agent.name.clone(), one.schedule.name()]
                .iter()
                .any(|its| its == name)
        });
        let missing = || {
            Missing(format!(
                "{name:?} does not name one schedule; `ratchetd schedules list` shows them"
            ))
        };
        let meant = all
            .first()
            .filter(|_| all.len() == 1)
            .with_context(missing)?;
        self.audit("fire", meant.id()).await?;
        let run = meant.fire(self.store).await?;
        done(format!("Run {run} is queued for a daemon."), Some(&run))
    }

    /// One that a daemon has run counts too, since its files may be broken or gone by now.
    async fn known<'n>(&self, agent: &'n str) -> anyhow::Result<&'n str> {
        if !self
            .store
            .agents_with_queues()
            .await?
            .iter()
            .any(|name| name == agent)
        {
            self.config.agent(agent)?;
        }
        Ok(agent)
    }

    pub async fn pause(&self, agent: &str) -> anyhow::Result<Done> {
        self.audit("pause", self.known(agent).await?).await?;
        self.store
            .update_health(agent, |_| Health::paused_by(&self.name))
            .await?;
        done(
            format!("{agent} is paused. Runs under way go on, and new requests wait."),
            None,
        )
    }

    pub async fn resume(&self, agent: &str) -> anyhow::Result<Done> {
        self.audit("resume", self.known(agent).await?).await?;
        let (before, _) = self
            .store
            .update_health(agent, |_| Health::default())
            .await?;
        done(
            format!(
                "{agent} {}.",
                if before.paused.is_some() {
                    "is resumed"
                } else {
                    "was not paused"
                }
            ),
            None,
        )
    }
}
