//! What the watchdog looks for. A key is `<kind>/<agent>/…` for a trouble that belongs to an agent.

use std::collections::{BTreeSet, HashMap};

use chrono::{TimeDelta, Utc};
use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Fault;
use ratchetd_core::run::{Day, Incidents, Symptoms};
use ratchetd_core::text::count;

use super::Watchdog;
use crate::config::Agent;
use crate::runtime::ops::Scheduled;
use crate::store::{Backlog, Error, Presence, Scope, is_served};

/// A daemon that was scaled away never comes back.
const GONE_FOR_GOOD: TimeDelta = TimeDelta::hours(24);
const DAMAGE_SHOWN_FOR: TimeDelta = TimeDelta::hours(24);
const NEARLY_FULL: f64 = 0.9;

/// Where each agent's queue was last seen to stand, and since when. The server's own time of last activity is no
/// use, because a busy worker's heartbeats renew it.
#[derive(Default)]
pub struct Standstills(HashMap<String, (u64, Option<Timestamp>)>);

impl Standstills {
    /// `None` is since before this daemon started.
    fn since(&mut self, agent: &str, queue: Backlog, is_known_stuck: bool) -> Option<Timestamp> {
        let now = Utc::now();
        let seen = self
            .0
            .entry(agent.to_owned())
            .or_insert((queue.taken, (!is_known_stuck).then_some(now)));
        if queue.waiting == 0 || queue.taken != seen.0 {
            *seen = (queue.taken, Some(now));
        }
        seen.1
    }
}

/// With no note, since nothing has recovered.
pub fn forget_the_long_gone(Incidents { daemons, open, .. }: &mut Incidents) {
    open.retain(|key, incident| match key.strip_prefix("silent/") {
        Some(id) if Utc::now() - incident.since > GONE_FOR_GOOD => !daemons.remove(id),
        _ => true,
    });
}

/// Each mark is its own incident, so that reaching the second is heard too.
fn budgets(Agent { name, limits, .. }: &Agent, today: &Day) -> Symptoms {
    let own = (
        format!("budget/{name}"),
        format!("The agent {name}"),
        today.total.share_of(limits.for_day()),
    );
    let requesters = today.requesters.iter().map(|(requester, spent)| {
        let who = format!("With the agent {name}, `{requester}`");
        (
            format!("budget/{name}/{requester}"),
            who,
            spent.share_of(limits.for_requester()),
        )
    });
    let mut seen = Symptoms::new();
    for (key, who, used) in [own].into_iter().chain(requesters) {
        let Some((share, limit)) = used else { continue };
        for (mark, then) in [
            (80, ""),
            (100, " No model is called for it before midnight UTC."),
        ] {
            if share >= f64::from(mark) / 100.0 {
                seen.insert(
                    format!("{key}/{mark}"),
                    format!("{who} has used {mark}% of a daily limit of {limit}.{then}"),
                );
            }
        }
    }
    seen
}

impl Watchdog {
    /// Another daemon may have agents that this one does not. One that none has is anybody's to close.
    pub(super) fn can_see(&self, key: &str, daemons: &[Presence]) -> bool {
        match key.split('/').collect::<Vec<_>>()[..] {
            ["queue" | "paused" | "schedule" | "budget", agent, ..] => {
                self.config.agents.contains_key(agent) || !is_served(agent, daemons)
            }
            _ => true,
        }
    }

    /// Whether this daemon leaves a queue standing while it does nothing. Every step has a deadline, so one that is
    /// under way is progress.
    pub(super) fn is_stalled(&self, incidents: &Incidents, daemons: &[Presence]) -> bool {
        let is_stuck = |agent: &String| incidents.open.contains_key(&format!("queue/{agent}"));
        daemons.iter().all(|daemon| daemon.steps.is_empty())
            && daemons
                .iter()
                .any(|daemon| daemon.id == self.id && daemon.agents.iter().any(is_stuck))
    }

    /// Whether work, or word of trouble, goes nowhere, for a cause that restarting this daemon would not cure.
    pub(super) fn is_cut_off(&self, incidents: &Incidents) -> bool {
        incidents.open.contains_key("alerts")
            || self
                .config
                .agents
                .keys()
                .any(|agent| incidents.open.contains_key(&format!("unserved/{agent}")))
    }

    fn is_old(&self, time: Timestamp) -> bool {
        time + self.config.settings.watchdog.stuck_after < Utc::now()
    }

    pub(super) async fn troubles(
        &mut self,
        known: &Incidents,
        daemons: &[Presence],
    ) -> Result<Symptoms, Error> {
        let mut seen = of_daemons(known, daemons);
        seen.extend(recent_damage(known));
        self.check_agents(known, daemons, &mut seen).await?;
        self.check_store(&mut seen).await?;
        self.check_schedules(known, &mut seen).await?;
        if let Some(channel) = &self.config.settings.alerts.chat
            && let Ok(chat) = self.services.chat()
            && let Ok(Err(fault @ Fault::Permanent { .. })) =
                tokio::time::timeout(super::PING_TIMEOUT, chat.channel_id(channel.as_str())).await
        {
            seen.insert(
                "alerts".to_owned(),
                format!("Alerts cannot reach {}: {fault}", chat.service().name),
            );
        }
        Ok(seen)
    }

    async fn check_agents(
        &mut self,
        known: &Incidents,
        daemons: &[Presence],
        seen: &mut Symptoms,
    ) -> Result<(), Error> {
        let mut names: BTreeSet<String> = self
            .store
            .inbox()
            .agents_with_queues()
            .await?
            .into_iter()
            .collect();
        names.extend(self.config.agents.keys().cloned());
        for name in &names {
            let (agent, queue) = (
                self.config.agents.get(name),
                self.store
                    .inbox()
                    .queue(&Scope::Agent(name.clone()))
                    .backlog()
                    .await?,
            );
            let unfinished = queue.waiting + queue.unacknowledged;
            if !is_served(name, daemons) && (agent.is_some() || unfinished > 0) {
                let text = format!(
                    "No daemon runs the agent {name}, which has {unfinished} in its queue. Start one that does."
                );
                seen.insert(format!("unserved/{name}"), text);
            }
            let Some(agent) = agent else { continue };
            let key = format!("queue/{name}");
            let still_since = self
                .standstills
                .since(name, queue, known.open.contains_key(&key));
            if let Some(cause) = self.store.agents().health(name).await?.paused {
                let cure = format!("Once that is cured: `ratchetd agents resume {name}`");
                seen.insert(
                    format!("paused/{name}"),
                    format!("The agent {name} is paused, because {cause}. {cure}"),
                );
            } else if queue.waiting > 0 && still_since.is_none_or(|since| self.is_old(since)) {
                let time = humantime::format_duration(self.config.settings.watchdog.stuck_after);
                seen.insert(
                    key,
                    format!(
                        "No request for {name} has been taken for {time}, with {} waiting.",
                        queue.waiting
                    ),
                );
            }
            if agent.limits.has_daily() {
                seen.extend(budgets(
                    agent,
                    &self.store.agents().spent_today(name).await?,
                ));
            }
        }
        Ok(())
    }

    async fn check_store(&self, seen: &mut Symptoms) -> Result<(), Error> {
        let outbox = self.store.outbox().queue().backlog().await?;
        if let Some(oldest) = self
            .store
            .outbox()
            .oldest_undelivered()
            .await?
            .filter(|stored_at| self.is_old(*stored_at))
        {
            let all = outbox.waiting + outbox.unacknowledged;
            seen.insert(
                "outbox".to_owned(),
                format!("A reply has been waiting since {oldest}, with {all} to deliver."),
            );
        }
        // One forgotten letter must not hide those that follow it.
        let letters = self.store.dead_letters().list().await?.len();
        for mark in [1, 10, 100, 1000]
            .into_iter()
            .filter(|mark| letters >= *mark)
        {
            let key = if mark == 1 {
                "dlq".to_owned()
            } else {
                format!("dlq/{mark}")
            };
            seen.insert(
                key,
                format!(
                    "The dead-letter queue has {}. See `ratchetd dlq list`.",
                    count(letters, "letter")
                ),
            );
        }
        if let share @ NEARLY_FULL.. = self.store.health().fraction_used().await? {
            seen.insert(
                "storage".to_owned(),
                format!("The store has used {:.0}% of its limit.", share * 100.0),
            );
        }
        Ok(())
    }

    async fn check_schedules(&self, known: &Incidents, seen: &mut Symptoms) -> Result<(), Error> {
        let is_good = |result: &str| ["passed", "done"].contains(&result);
        let is_settled = |result: &str| {
            is_good(result) || ["missed", "dead", "unmet", "ungraded"].contains(&result)
        };
        for scheduled in Scheduled::all(&self.config) {
            let key = format!("schedule/{}", scheduled.id());
            let cursor = self
                .store
                .schedules()
                .cursor(&scheduled.agent.name, &scheduled.schedule.name())
                .await?;
            let owed = cursor.and_then(|cursor| {
                scheduled
                    .schedule
                    .timetable()
                    .next_after(cursor.value.settled_until)
            });
            let trouble = match scheduled.last(&self.store, is_settled).await? {
                _ if owed.is_some_and(|due| self.is_old(due)) => {
                    "was due, and has not run".to_owned()
                }
                Some(last) if is_good(&last.result) => continue,
                Some(last) => format!(
                    "was due at {}, and its result is: {}",
                    last.due, last.result
                ),
                // A run that has only started is no recovery yet.
                None if known.open.contains_key(&key) => "has not succeeded since".to_owned(),
                None => continue,
            };
            seen.insert(key, format!("The schedule {} {trouble}.", scheduled.id()));
        }
        Ok(())
    }
}

/// A repair opens such an incident. What was lost stays lost, so only time closes it.
fn recent_damage(known: &Incidents) -> Symptoms {
    let damage = known
        .open
        .values()
        .filter(|it| it.key.starts_with("damage/"));
    let recent = damage.filter(|it| Utc::now() - it.since < DAMAGE_SHOWN_FOR);
    recent.map(|it| (it.key.clone(), it.text.clone())).collect()
}

fn of_daemons(known: &Incidents, daemons: &[Presence]) -> Symptoms {
    let mut seen = Symptoms::new();
    for id in known
        .daemons
        .iter()
        .filter(|id| !daemons.iter().any(|daemon| daemon.id == **id))
    {
        let text = format!(
            "The daemon {id} has gone silent. Others take its runs over when their leases end."
        );
        seen.insert(format!("silent/{id}"), text);
    }
    for Presence {
        id,
        problems,
        warnings,
        ..
    } in daemons
    {
        let problems = (!problems.is_empty()).then(|| ("inbound".to_owned(), problems.join(" ")));
        let all = warnings.clone().into_iter().chain(problems);
        seen.extend(all.map(|(kind, text)| (format!("{kind}/{id}"), format!("On {id}: {text}"))));
    }
    seen
}
