//! The watchdog's checks. Each adds the symptoms that it finds.
//!
//! The key of a symptom that belongs to an agent is `<kind>/<agent>/…`.

use std::collections::BTreeSet;

use chrono::{TimeDelta, Utc};
use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Fault;
use ratchetd_core::run::{Day, Incidents, Symptoms};
use ratchetd_core::text::count;

use super::{PING_TIMEOUT, Watchdog};
use crate::config::Agent;
use crate::runtime::ops::AgentSchedule;
use crate::store::{Backlog, Error, Presence, Scope, is_served};

const DAMAGE_SHOWN_FOR: TimeDelta = TimeDelta::hours(24);
/// The share of its limit from which the store counts as nearly full.
const NEARLY_FULL: f64 = 0.9;
/// Each is its own incident, so that one forgotten dead letter does not hide those that follow it.
const DEAD_LETTER_THRESHOLDS: [usize; 4] = [1, 10, 100, 1000];
/// Percentages of a daily limit, each with what follows from reaching it. Each is its own incident, so that the second
/// raises an alert too.
const BUDGET_THRESHOLDS: [(u8, &str); 2] = [
    (80, ""),
    (100, " No model is called for it before midnight UTC."),
];
const GOOD_SCHEDULE_RESULTS: [&str; 2] = ["passed", "done"];
const BAD_SCHEDULE_RESULTS: [&str; 4] = ["missed", "dead", "unmet", "ungraded"];

impl Watchdog {
    pub(super) async fn find_symptoms(
        &mut self,
        known: &Incidents,
        daemons: &[Presence],
    ) -> Result<Symptoms, Error> {
        let mut symptoms = Symptoms::new();
        check_daemons(known, daemons, &mut symptoms);
        keep_recent_damage(known, &mut symptoms);
        self.check_agents(known, daemons, &mut symptoms).await?;
        self.check_outbox(&mut symptoms).await?;
        self.check_dead_letters(&mut symptoms).await?;
        self.check_storage(&mut symptoms).await?;
        self.check_schedules(known, &mut symptoms).await?;
        self.check_alert_channel(&mut symptoms).await;
        Ok(symptoms)
    }

    async fn check_agents(
        &mut self,
        known: &Incidents,
        daemons: &[Presence],
        symptoms: &mut Symptoms,
    ) -> Result<(), Error> {
        let config = self.config.clone();
        let mut names = BTreeSet::from_iter(self.store.inbox().agents_with_queues().await?);
        names.extend(config.agents.keys().cloned());
        for name in &names {
            let agent = config.agents.get(name);
            let queue = self.store.inbox().queue(&Scope::Agent(name.clone()));
            let backlog = queue.backlog().await?;
            let unfinished = backlog.waiting + backlog.unacknowledged;
            if !is_served(name, daemons) && (agent.is_some() || unfinished > 0) {
                let text = format!(
                    "No daemon runs the agent {name}, which has {unfinished} in its queue. Start one that does."
                );
                symptoms.insert(format!("unserved/{name}"), text);
            }
            let Some(agent) = agent else { continue };
            self.check_queue(name, backlog, known, symptoms).await?;
            if agent.limits.has_daily() {
                let today = self.store.agents().spent_today(name).await?;
                check_budgets(agent, &today, symptoms);
            }
        }
        Ok(())
    }

    /// Reports an agent that is paused, or else one whose queue is stuck.
    async fn check_queue(
        &mut self,
        name: &str,
        backlog: Backlog,
        known: &Incidents,
        symptoms: &mut Symptoms,
    ) -> Result<(), Error> {
        let key = format!("queue/{name}");
        let is_known_stuck = known.open.contains_key(&key);
        let last_moved = self.queue_progress.observe(name, backlog, is_known_stuck);
        let waiting = backlog.waiting;
        if let Some(cause) = self.store.agents().health(name).await?.paused {
            let text = format!(
                "The agent {name} is paused, because {cause}. Once that is fixed: `ratchetd agents resume {name}`"
            );
            symptoms.insert(format!("paused/{name}"), text);
        } else if waiting > 0 && last_moved.is_none_or(|time| self.is_overdue(time)) {
            let time = humantime::format_duration(self.config.settings.watchdog.stuck_after);
            let text =
                format!("No request for {name} has been taken for {time}, with {waiting} waiting.");
            symptoms.insert(key, text);
        }
        Ok(())
    }

    async fn check_outbox(&self, symptoms: &mut Symptoms) -> Result<(), Error> {
        let backlog = self.store.outbox().queue().backlog().await?;
        if let Some(oldest) = self.store.outbox().oldest_undelivered().await?
            && self.is_overdue(oldest)
        {
            let total = backlog.waiting + backlog.unacknowledged;
            let text = format!("A reply has been waiting since {oldest}, with {total} to deliver.");
            symptoms.insert("outbox".to_owned(), text);
        }
        Ok(())
    }

    async fn check_dead_letters(&self, symptoms: &mut Symptoms) -> Result<(), Error> {
        let total = self.store.dead_letters().list().await?.len();
        for threshold in DEAD_LETTER_THRESHOLDS {
            if total < threshold {
                break;
            }
            let key = match threshold {
                1 => "dlq".to_owned(),
                _ => format!("dlq/{threshold}"),
            };
            let letters = count(total, "letter");
            let text = format!("The dead-letter queue has {letters}. See `ratchetd dlq list`.");
            symptoms.insert(key, text);
        }
        Ok(())
    }

    async fn check_storage(&self, symptoms: &mut Symptoms) -> Result<(), Error> {
        let share = self.store.health().fraction_used().await?;
        if share >= NEARLY_FULL {
            let text = format!("The store has used {:.0}% of its limit.", share * 100.0);
            symptoms.insert("storage".to_owned(), text);
        }
        Ok(())
    }

    async fn check_schedules(
        &self,
        known: &Incidents,
        symptoms: &mut Symptoms,
    ) -> Result<(), Error> {
        for scheduled in AgentSchedule::all(&self.config) {
            let id = scheduled.id();
            let key = format!("schedule/{id}");
            let has_incident = known.open.contains_key(&key);
            if let Some(problem) = self.schedule_problem(scheduled, has_incident).await? {
                symptoms.insert(key, format!("The schedule {id} {problem}."));
            }
        }
        Ok(())
    }

    /// Returns the words that complete "The schedule …", if something is wrong with it.
    async fn schedule_problem(
        &self,
        scheduled: AgentSchedule<'_>,
        has_incident: bool,
    ) -> Result<Option<String>, Error> {
        let AgentSchedule { agent, schedule } = scheduled;
        let cursor = self
            .store
            .schedules()
            .cursor(&agent.name, &schedule.name())
            .await?;
        if let Some(cursor) = cursor
            && let Some(due) = schedule.timetable().next_after(cursor.value.settled_until)
            && self.is_overdue(due)
        {
            return Ok(Some("was due, and has not run".to_owned()));
        }
        let is_good = |result: &str| GOOD_SCHEDULE_RESULTS.contains(&result);
        let is_final = |result: &str| is_good(result) || BAD_SCHEDULE_RESULTS.contains(&result);
        Ok(match scheduled.last(&self.store, is_final).await? {
            Some(last) if is_good(&last.result) => None,
            Some(last) => Some(format!(
                "was due at {}, and its result is: {}",
                last.due, last.result
            )),
            // A run that has only started is no recovery yet.
            None if has_incident => Some("has not succeeded since".to_owned()),
            None => None,
        })
    }

    async fn check_alert_channel(&self, symptoms: &mut Symptoms) {
        let Some(channel) = &self.config.settings.alerts.chat else {
            return;
        };
        let Ok(chat) = self.services.chat() else {
            return;
        };
        let lookup = tokio::time::timeout(PING_TIMEOUT, chat.channel_id(channel.as_str())).await;
        if let Ok(Err(fault @ Fault::Permanent { .. })) = lookup {
            let text = format!("Alerts cannot reach {}: {fault}", chat.service().name);
            symptoms.insert("alerts".to_owned(), text);
        }
    }

    fn is_overdue(&self, time: Timestamp) -> bool {
        time + self.config.settings.watchdog.stuck_after < Utc::now()
    }
}

fn check_daemons(known: &Incidents, daemons: &[Presence], symptoms: &mut Symptoms) {
    for id in &known.daemons {
        if !daemons.iter().any(|daemon| daemon.id == *id) {
            let text = format!(
                "The daemon {id} has gone silent. Others take its runs over when their leases end."
            );
            symptoms.insert(format!("silent/{id}"), text);
        }
    }
    for daemon in daemons {
        let id = &daemon.id;
        for (kind, text) in &daemon.warnings {
            symptoms.insert(format!("{kind}/{id}"), format!("On {id}: {text}"));
        }
        if !daemon.problems.is_empty() {
            let text = daemon.problems.join(" ");
            symptoms.insert(format!("inbound/{id}"), format!("On {id}: {text}"));
        }
    }
}

/// A repair of the store opens a `damage/` incident. What was lost stays lost, so only time closes it.
fn keep_recent_damage(known: &Incidents, symptoms: &mut Symptoms) {
    for incident in known.open.values() {
        if incident.key.starts_with("damage/") && Utc::now() - incident.since < DAMAGE_SHOWN_FOR {
            symptoms.insert(incident.key.clone(), incident.text.clone());
        }
    }
}

fn check_budgets(agent: &Agent, today: &Day, symptoms: &mut Symptoms) {
    let name = &agent.name;
    let mut check = |key: String, subject: String, used: Option<(f64, String)>| {
        let Some((share, limit)) = used else { return };
        for (percent, consequence) in BUDGET_THRESHOLDS {
            if share >= f64::from(percent) / 100.0 {
                let text = format!(
                    "{subject} has used {percent}% of a daily limit of {limit}.{consequence}"
                );
                symptoms.insert(format!("{key}/{percent}"), text);
            }
        }
    };
    check(
        format!("budget/{name}"),
        format!("The agent {name}"),
        today.total.share_of(agent.limits.for_day()),
    );
    for (requester, spent) in &today.requesters {
        check(
            format!("budget/{name}/{requester}"),
            format!("With the agent {name}, `{requester}`"),
            spent.share_of(agent.limits.for_requester()),
        );
    }
}
