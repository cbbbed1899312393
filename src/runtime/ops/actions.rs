//! What an operator can do to runs, questions, memory, schedules and agents, by command or by API.

use anyhow::{bail, ensure};
use chrono::Utc;
use ratchetd_core::event::{Request, Verdict};
use ratchetd_core::id::{EventId, RunId, digest};
use ratchetd_core::run::{DeadLetter, Health, Memory, Status};
use ratchetd_core::trial::Rating;
use serde::Serialize;

use super::approvals::{self, Pending};
use super::{AgentSchedule, Missing, Operator, Refused, WatchedRun};

use crate::os::nonce;

/// What an action reports when it has succeeded.
#[derive(Serialize)]
pub struct ActionReport {
    pub message: String,
    /// The run that the action concerns, or that it started.
    pub run: Option<RunId>,
}

impl ActionReport {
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
    /// Returns the name under which this operator is stored as the author of a decision, a rating or a memory.
    pub fn signature(&self) -> String {
        Self::signature_of(&self.name)
    }

    pub fn signature_of(name: &str) -> String {
        format!("operator:{name}")
    }

    /// Queues a request. Returns false if it was there already.
    pub async fn submit(&self, request: &Request) -> anyhow::Result<bool> {
        ensure!(
            !request.text.trim().is_empty(),
            "the task is empty; say what the agent should do"
        );
        let id = request.run_id();
        let stored = self.store.inbox().get(&request.thread.key(), &id).await?;
        if stored.is_some() {
            return Ok(false);
        }
        let work = async { Ok(self.store.inbox().submit(request).await?) };
        self.audited_with("submit", id.as_str(), work, |is_new| *is_new)
            .await
    }

    /// Sends the signal to cancel a run, which a worker then applies.
    pub async fn cancel(&self, watched: &WatchedRun) -> anyhow::Result<ActionReport> {
        let id = &watched.run.id;
        let work = async {
            let signal = watched.cancel_signal(&self.name)?;
            let thread = watched.run.request.thread.key();
            Ok(self.store.signals().send(&thread, &signal).await?)
        };
        self.audited_with("cancel", id.as_str(), work, |is_new| *is_new)
            .await?;
        Ok(ActionReport::about(
            id,
            format!("Run {id} is being cancelled."),
        ))
    }

    pub async fn decide(
        &self,
        pending: &Pending,
        verdict: Verdict,
        note: String,
    ) -> anyhow::Result<ActionReport> {
        let id = &pending.id;
        let has_note = !note.trim().is_empty();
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
        Ok(ActionReport::about(
            &id.run(),
            format!("{id} is {outcome}."),
        ))
    }

    /// Sets the memory entry that `write` belongs to. It gets the text and the expiry of `source`, or is forgotten if
    /// there is no `source`.
    pub async fn rewrite_memory(
        &self,
        action: &str,
        write: &Memory,
        source: Option<&Memory>,
    ) -> anyhow::Result<()> {
        let new = Memory {
            id: digest(&[&write.id, &nonce()]),
            text: source.and_then(|source| source.text.clone()),
            by: self.signature(),
            at: Utc::now(),
            run: None,
            ..source.unwrap_or(write).clone()
        };
        let work = async { Ok(self.store.memory().remember(&new).await?) };
        self.audited(action, &write.id, work).await
    }

    /// Queues a run's request again as a new run, in the same thread and with the agent as it is today.
    ///
    /// The same `key` gives the same new run. A dead run gets one new run whatever the key, and its dead letter is closed.
    pub async fn rerun(
        &self,
        watched: &WatchedRun,
        is_dry: bool,
        key: Option<&str>,
    ) -> anyhow::Result<ActionReport> {
        let id = &watched.run.id;
        let old = &watched.run.request;
        ensure!(
            !old.is_trial(),
            "run {id} is a trial; run its cases again with `ratchetd eval`"
        );
        ensure!(
            watched.run.ending.is_some(),
            "run {id} has not ended; wait for it, or cancel it first"
        );
        let is_dry = is_dry || old.is_dry || self.config.agent(old.agent())?.is_shadow;
        // A dry run does not do the work of a real one, so that still needs its dead letter.
        let is_replaced = watched.run.status() == Status::Dead && is_dry == old.is_dry;
        let letter = is_replaced.then(|| DeadLetter::run_letter_id(id, watched.run.generation));
        let work = async {
            let mut key = key.map_or_else(nonce, str::to_owned);
            if let Some(letter) = &letter {
                key = self.choose_rerun(letter, key).await?;
            }
            let request = Request {
                event: EventId::new("operator", "rerun", format_args!("{id}/{key}")),
                received_at: Utc::now(),
                intent: None,
                is_dry,
                ..old.clone()
            };
            let is_new = self.store.inbox().submit(&request).await?;
            let has_closed_letter = match &letter {
                Some(letter) => self.store.dead_letters().clear(letter).await?,
                None => false,
            };
            Ok((request.run_id(), is_new, has_closed_letter))
        };
        let (run, is_new, has_closed_letter) = self
            .audited_with("rerun", id.as_str(), work, |(_, is_new, _)| *is_new)
            .await?;
        let mut report = ActionReport::queued(&run, is_new, is_dry);
        if has_closed_letter {
            report.message.push_str(" The dead letter is closed.");
        }
        Ok(report)
    }

    pub async fn rate(
        &self,
        watched: &WatchedRun,
        is_good: bool,
        note: String,
    ) -> anyhow::Result<ActionReport> {
        let id = &watched.run.id;
        let by = self.signature();
        ensure!(
            watched.run.best().is_some(),
            "run {id} has no answer to rate"
        );
        let rating = Rating {
            by: by.clone(),
            is_good,
            note,
        };
        let work = async {
            let cases = self.store.cases();
            Ok(cases.set_rating(id.as_str(), &by, Some(&rating)).await?)
        };
        self.audited("rate", id.as_str(), work).await?;
        let verdict = if is_good { "good" } else { "bad" };
        Ok(ActionReport::about(
            id,
            format!("Run {id} is rated {verdict}."),
        ))
    }

    /// Runs a schedule now. The same `key` gives the same run.
    ///
    /// `name` is `<agent>/<name>`, or either part alone if only one schedule has it.
    pub async fn fire(&self, name: &str, key: Option<&str>) -> anyhow::Result<ActionReport> {
        let mut matches = AgentSchedule::all(self.config);
        matches.retain(|scheduled| scheduled.is_named(name));
        let [scheduled] = matches[..] else {
            bail!(Missing(format!(
                "{name:?} does not name one schedule; `ratchetd schedules list` shows them"
            )));
        };
        let work = async { Ok(scheduled.fire(self.store, key).await?) };
        let (run, is_new) = self
            .audited_with("fire", &scheduled.id(), work, |(_, is_new)| *is_new)
            .await?;
        Ok(ActionReport::queued(&run, is_new, false))
    }

    /// Fails unless the agent is configured or a daemon has run it. Its files may be broken or gone by now.
    async fn require_known_agent(&self, agent: &str) -> anyhow::Result<()> {
        let with_queues = self.store.inbox().agents_with_queues().await?;
        if !with_queues.iter().any(|name| name == agent) {
            self.config.agent(agent)?;
        }
        Ok(())
    }

    /// Returns the health that the agent had before.
    async fn set_health(
        &self,
        action: &str,
        agent: &str,
        change: impl Fn(Health) -> Health,
    ) -> anyhow::Result<Health> {
        self.require_known_agent(agent).await?;
        let work = async { Ok(self.store.agents().update_health(agent, change).await?) };
        let (before, _) = self
            .audited_with(action, agent, work, |(before, after)| before != after)
            .await?;
        Ok(before)
    }

    pub async fn pause(&self, agent: &str) -> anyhow::Result<ActionReport> {
        self.set_health("pause", agent, |_| Health::paused_by(&self.name))
            .await?;
        let message = format!("{agent} is paused. Runs under way go on, and new requests wait.");
        Ok(ActionReport { message, run: None })
    }

    pub async fn resume(&self, agent: &str) -> anyhow::Result<ActionReport> {
        let now = Utc::now();
        let before = self
            .set_health("resume", agent, |health| health.reset(now))
            .await?;
        let message = match before.paused {
            Some(_) => format!("{agent} is resumed."),
            None => format!("{agent} was not paused."),
        };
        Ok(ActionReport { message, run: None })
    }
}
