//! What the watchdog looks for. A key is `<kind>/<agent>/…` for a trouble that belongs to an agent.

use std::collections::HashMap;

use chrono::{TimeDelta, Utc};

use super::Watchdog;
use crate::event::Timestamp;
use crate::ops::Scheduled;
use crate::run::{Incidents, Troubles};
use crate::store::{Backlog, Error, Presence, Scope};
use crate::text::count;

/// A daemon that was scaled away never comes back.
const GONE_FOR_GOOD: TimeDelta = TimeDelta::hours(24);
const NEARLY_FULL: f64 = 0.9;

/// Where each agent's queue was last seen to stand, and since when. The server's own time of last activity is no
/// use, because a busy worker's heartbeats renew it.
#[derive(Default)]
pub struct Standstills(HashMap<String, (u64, Option<Timestamp>)>);

impl Standstills {
    /// `None` is since before this daemon started.
    fn since(&mut self, agent: &str, queue: Backlog, is_known_stuck: bool) -> Option<Timestamp> {
        let now = Utc::now();
        let seen = self.0.entry(agent.to_owned()).or_insert((queue.taken, (!is_known_stuck).then_some(now)));
        if queue.waiting == 0 || queue.taken != seen.0 {
            *seen = (queue.taken, Some(now));
        }
        seen.1
    }
}

pub fn forget_the_long_gone(Incidents { daemons, open, .. }: &mut Incidents) {
    daemons.retain(|id| {
        open.get(&format!("silent/{id}")).is_none_or(|incident| Utc::now() - incident.since < GONE_FOR_GOOD)
    });
}

impl Watchdog {
    /// Another daemon may have agents that this one does not.
    pub(super) fn can_see(&self, key: &str) -> bool {
        match key.split('/').collect::<Vec<_>>()[..] {
            ["queue" | "paused" | "schedule", agent, ..] => self.config.agents.contains_key(agent),
            _ => true,
        }
    }

    /// A queue behind long runs is slow, not stalled, for as long as those begin new steps.
    pub(super) fn is_stalled(&self, incidents: &Incidents, daemons: &[Presence]) -> bool {
        let lately = Utc::now() - self.config.settings.watchdog.stuck_after;
        incidents.open.keys().any(|key| key.starts_with("queue/"))
            && daemons.iter().flat_map(|daemon| &daemon.steps).all(|step| step.since < lately)
    }

    pub(super) async fn troubles(
        &mut self,
        known: &Incidents,
        daemons: &[Presence],
    ) -> Result<Troubles, Error> {
        let (store, mut seen) = (&self.store, Troubles::new());
        let stuck_after = self.config.settings.watchdog.stuck_after;
        let is_old = |time: Option<_>| time.is_none_or(|time| time + stuck_after < Utc::now());
        let for_so_long = humantime::format_duration(stuck_after);

        for id in known.daemons.iter().filter(|id| !daemons.iter().any(|daemon| daemon.id == **id)) {
            seen.insert(
                format!("silent/{id}"),
                format!("The daemon {id} has gone silent. Others take its runs over when their leases end."),
            );
        }
        for daemon in daemons {
            let problems =
                (!daemon.problems.is_empty()).then(|| ("inbound".to_owned(), daemon.problems.join(" ")));
            seen.extend(
                daemon.warnings.clone().into_iter().chain(problems).map(|(kind, text)| {
                    (format!("{kind}/{}", daemon.id), format!("On {}: {text}", daemon.id))
                }),
            );
        }
        for agent in self.config.agents.keys() {
            let queue = store.inbox_queue(&Scope::Agent(agent.clone())).backlog().await?;
            let key = format!("queue/{agent}");
            let still_since = self.standstills.since(agent, queue, known.open.contains_key(&key));
            if let Some(cause) = store.health(agent).await?.paused {
                seen.insert(format!("paused/{agent}"), format!("The agent {agent} is paused, because {cause}. Once that is cured: `ratchetd agents resume {agent}`"));
            } else if queue.waiting > 0 && is_old(still_since) {
                seen.insert(
                    key,
                    format!(
                        "No request for {agent} has been taken for {for_so_long}, with {} waiting.",
                        queue.waiting
                    ),
                );
            }
        }
        let outbox = store.outbox_queue().backlog().await?;
        if let Some(oldest) = store.oldest_undelivered().await?.filter(|stored_at| is_old(Some(*stored_at))) {
            seen.insert(
                "outbox".to_owned(),
                format!(
                    "A reply has been waiting since {oldest}, with {} to deliver.",
                    outbox.waiting + outbox.in_hand
                ),
            );
        }
        if let letters @ 1.. = store.dead_letters().await?.len() {
            seen.insert(
                "dlq".to_owned(),
                format!("The dead-letter queue has {}. See `ratchetd dlq list`.", count(letters, "letter")),
            );
        }
        if let share @ NEARLY_FULL.. = store.share_used().await? {
            seen.insert(
                "storage".to_owned(),
                format!("The store has used {:.0}% of its limit.", share * 100.0),
            );
        }
        for scheduled in Scheduled::all(&self.config) {
            let key = format!("schedule/{}", scheduled.id());
            let owed = store
                .cursor(&scheduled.agent.name, &scheduled.schedule.name())
                .await?
                .and_then(|cursor| scheduled.schedule.next_after(cursor.value.passed));
            let trouble = match scheduled.summary(store).await?.last {
                _ if owed.is_some() && is_old(owed) => Some("was due, and has not run".to_owned()),
                Some(last) if ["missed", "dead", "unmet", "ungraded"].contains(&last.result.as_str()) => {
                    Some(format!("was due at {}, and its result is: {}", last.due, last.result))
                }
                // A run that has only started is no recovery yet.
                Some(last)
                    if known.open.contains_key(&key)
                        && !["passed", "done"].contains(&last.result.as_str()) =>
                {
                    Some("has not succeeded since".to_owned())
                }
                Some(_) | None => None,
            };
            seen.extend(trouble.map(|trouble| (key, format!("The schedule {} {trouble}.", scheduled.id()))));
        }
        Ok(seen)
    }
}
