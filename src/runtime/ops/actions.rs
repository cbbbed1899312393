//! What an operator can do to runs, questions, memory, schedules and agents, by command or by API.

use anyhow::{Context, bail, ensure};
use chrono::Utc;
use ratchetd_core::event::{Request, SignalKind, Verdict};
use ratchetd_core::id::{EventId, RunId, digest};
use ratchetd_core::run::{Health, Memory};
use ratchetd_core::trial::Rating;
use serde::Serialize;

use super::approvals::{self, Pending};
use super::{Missing, Refused, Scheduled, Watched};
use crate::config::Config;
use crate::os::nonce;
use crate::store::Store;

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

impl Done {
    pub(super) fn about(run: &RunId, message: String) -> Self {
        Self {
            message,
            run: Some(run.clone()),
        }
    }

    fn queued(run: &RunId, is_new: bool, is_dry: bool) -> Self {
        let state = if is_new {
            "is queued for a daemon"
        } else {
            "was queued already"
        };
        let kind = if is_dry { ", as a dry run" } else { "" };
        Self::about(run, format!("Run {run} {state}{kind}."))
    }
}

impl Operator<'_> {
    /// As a decision, a rating or a memory names its author.
    pub fn signature(&self) -> String {
        Self::signature_of(&self.name)
    }

    pub fn signature_of(name: &str) -> String {
        format!("operator:{name}")
    }

    /// False if the request was there already.
    pub async fn submit(&self, request: &Request) -> anyhow::Result<bool> {
        ensure!(
            !request.text.trim().is_empty(),
            "the task is empty; say what the agent should do"
        );
        if self
            .store
            .inbox()
            .get(&request.thread.key(), &request.run_id())
            .await?
            .is_some()
        {
            return Ok(false);
        }
        self.queue("submit", &request.run_id(), request).await
    }

    /// False if the request was there already.
    async fn queue(&self, action: &str, target: &RunId, request: &Request) -> anyhow::Result<bool> {
        let work = async { Ok(self.store.inbox().submit(request).await?) };
        self.audited_with(action, target.as_str(), work, |is_new| *is_new)
            .await
    }

    /// A worker applies it.
    pub async fn cancel(&self, watched: &Watched) -> anyhow::Result<Done> {
        let id = &watched.run.id;
        let work = async {
            let signal = watched.signal(SignalKind::Cancel, &self.name)?;
            let thread = watched.run.request.thread.key();
            Ok(self.store.signals().send(&thread, &signal).await?)
        };
        self.audited_with("cancel", id.as_str(), work, |is_new| *is_new)
            .await?;
        Ok(Done::about(id, format!("Run {id} is being cancelled.")))
    }

    pub async fn decide(
        &self,
        pending: &Pending,
        verdict: Verdict,
        note: String,
    ) -> anyhow::Result<Done> {
        let (id, has_note) = (&pending.id, !note.trim().is_empty());
        let (action, outcome) = match verdict {
            Verdict::Said if !pending.accepts_text_answer() => {
                bail!("{id} is not a question; approve it or reject it")
            }
            Verdict::Said if !has_note => bail!("the answer is empty; write one"),
            Verdict::Said => ("answer", "answered"),
            Verdict::Approved => ("approve", "approved"),
            Verdict::Rejected | Verdict::Expired => ("reject", "rejected"),
        };
        let work = async {
            approvals::decide(self.store, id, verdict, note, &self.signature(), true)
                .await?
                .map_err(|refusal| Refused(refusal.to_string()).into())
        };
        self.audited(action, &id.to_string(), work).await?;
        Ok(Done::about(&id.run(), format!("{id} is {outcome}.")))
    }

    /// Gives the entry that `write` belongs to the text and the expiry of `like`, or forgets it.
    pub async fn rewrite_memory(
        &self,
        action: &str,
        write: &Memory,
        like: Option<&Memory>,
    ) -> anyhow::Result<()> {
        let new = Memory {
            id: digest(&[&write.id, &nonce()]),
            text: like.and_then(|like| like.text.clone()),
            by: self.signature(),
            at: Utc::now(),
            run: None,
            ..like.unwrap_or(write).clone()
        };
        let work = async { Ok(self.store.memory().remember(&new).await?) };
        self.audited(action, &write.id, work).await
    }

    /// The same request as a new run, in the same thread and with the agent as it is today.
    ///
    /// The same `key` gives the same new run.
    pub async fn rerun(
        &self,
        watched: &Watched,
        is_dry: bool,
        key: Option<&str>,
    ) -> anyhow::Result<Done> {
        let (old, id) = (&watched.run.request, &watched.run.id);
        ensure!(
            !old.is_trial(),
            "run {id} is a trial; run its cases again with `ratchetd eval`"
        );
        ensure!(
            watched.run.ending.is_some(),
            "run {id} has not ended; wait for it, or cancel it first"
        );
        let key = key.map_or_else(nonce, str::to_owned);
        let request = Request {
            event: EventId::new("operator", "rerun", format_args!("{id}/{key}")),
            received_at: Utc::now(),
            intent: None,
            is_dry: is_dry || old.is_dry || self.config.agent(old.agent())?.is_shadow,
            ..old.clone()
        };
        let is_new = self.queue("rerun", id, &request).await?;
        Ok(Done::queued(&request.run_id(), is_new, request.is_dry))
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
        let opinion = Rating {
            by: by.clone(),
            is_good,
            note,
        };
        let work = async {
            Ok(self
                .store
                .cases()
                .set_opinion(id.as_str(), &by, Some(&opinion))
                .await?)
        };
        self.audited("rate", id.as_str(), work).await?;
        let rating = if is_good { "good" } else { "bad" };
        Ok(Done::about(id, format!("Run {id} is rated {rating}.")))
    }

    /// `name` is `<agent>/<name>`, or either alone if that is clear. The same `key` gives the same run.
    pub async fn fire(&self, name: &str, key: Option<&str>) -> anyhow::Result<Done> {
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
        let work = async { Ok(meant.fire(self.store, key).await?) };
        let (run, is_new) = self
            .audited_with("fire", &meant.id(), work, |(_, is_new)| *is_new)
            .await?;
        Ok(Done::queued(&run, is_new, false))
    }

    /// One that a daemon has run counts too, since its files may be broken or gone by now.
    async fn known<'n>(&self, agent: &'n str) -> anyhow::Result<&'n str> {
        if !self
            .store
            .inbox()
            .agents_with_queues()
            .await?
            .iter()
            .any(|name| name == agent)
        {
            self.config.agent(agent)?;
        }
        Ok(agent)
    }

    /// Returns the health that the agent had before.
    async fn set_health(
        &self,
        action: &str,
        agent: &str,
        change: impl Fn(Health) -> Health,
    ) -> anyhow::Result<Health> {
        let agent = self.known(agent).await?;
        let work = async { Ok(self.store.agents().update_health(agent, change).await?) };
        let (before, _) = self
            .audited_with(action, agent, work, |(before, after)| before != after)
            .await?;
        Ok(before)
    }

    pub async fn pause(&self, agent: &str) -> anyhow::Result<Done> {
        self.set_health("pause", agent, |_| Health::paused_by(&self.name))
            .await?;
        let message = format!("{agent} is paused. Runs under way go on, and new requests wait.");
        Ok(Done { message, run: None })
    }

    pub async fn resume(&self, agent: &str) -> anyhow::Result<Done> {
        let now = Utc::now();
        let before = self
            .set_health("resume", agent, |health| health.reset(now))
            .await?;
        let message = match before.paused {
            Some(_) => format!("{agent} is resumed."),
            None => format!("{agent} was not paused."),
        };
        Ok(Done { message, run: None })
    }
}
