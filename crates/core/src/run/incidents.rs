//! What the watchdogs of a cluster agree is wrong. They share one record, so each incident is announced once.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::event::Timestamp;

/// What is wrong, by a key that stays the same for as long as it does.
pub type Troubles = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Incidents {
    /// Those that have started, and have not said that they are stopping.
    pub daemons: BTreeSet<String>,
    pub open: BTreeMap<String, Incident>,
    /// What the last change calls for. It is stored first and sent afterwards, by whoever reads it.
    pub news: Vec<Incident>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Incident {
    pub key: String,
    pub text: String,
    pub since: Timestamp,
    pub is_over: bool,
}

impl Incidents {
    /// A trouble opens an incident once it has been `seen_before` too, so that one bad moment wakes nobody.
    /// It is closed only by a watchdog that `can_see` it.
    pub fn after(
        &self,
        seen: &Troubles,
        seen_before: &Troubles,
        can_see: impl Fn(&str) -> bool,
        now: Timestamp,
    ) -> Self {
        let (over, mut open): (BTreeMap<_, _>, BTreeMap<_, _>) = self
            .open
            .clone()
            .into_iter()
            .partition(|(key, _)| !seen.contains_key(key) && can_see(key));
        let mut news: Vec<Incident> = over
            .into_values()
            .map(|incident| Incident {
                is_over: true,
                ..incident
            })
            .collect();
        for (key, text) in seen
            .iter()
            .filter(|(key, _)| seen_before.contains_key(*key) && !self.open.contains_key(*key))
        {
            let incident = Incident {
                key: key.clone(),
                text: text.clone(),
                since: now,
                is_over: false,
            };
            open.insert(key.clone(), incident.clone());
            news.push(incident);
        }
        Self {
            daemons: self.daemons.clone(),
            open,
            news,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_incident_opens_on_a_second_look_and_is_closed_by_one_who_can_see_it() {
        let (now, none, stuck) = (
            Timestamp::UNIX_EPOCH,
            Troubles::new(),
            Troubles::from([("queue".into(), "stuck".into())]),
        );
        assert_eq!(
            Incidents::default().after(&stuck, &none, |_| true, now),
            Incidents::default()
        );
        let open = Incidents::default().after(&stuck, &stuck, |_| true, now);
        assert_eq!((open.open.len(), open.news.len()), (1, 1));
        let told = Incidents {
            news: Vec::new(),
            ..open.clone()
        };
        assert_eq!(open.after(&stuck, &none, |_| true, now), told);
        assert_eq!(open.after(&none, &none, |_| false, now), told);
        let over = open.after(&none, &stuck, |_| true, now);
        assert!(over.open.is_empty() && over.news[0].is_over);
    }
}
