//! What the watchdogs of a cluster agree is wrong. They share one record, so each incident is announced once.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::event::Timestamp;

/// A description of each thing that is wrong, by a key that stays the same for as long as the trouble lasts.
pub type Symptoms = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Incidents {
    /// The daemons that have started, and have not said that they are stopping.
    pub daemons: BTreeSet<String>,
    pub open: BTreeMap<String, Incident>,
    /// The incidents that the last change opened or closed. They are stored first, and any reader then announces them.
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
        seen: &Symptoms,
        seen_before: &Symptoms,
        can_see: impl Fn(&str) -> bool,
        now: Timestamp,
    ) -> Self {
        let mut open = self.open.clone();
        let mut news = Vec::new();
        for (key, incident) in &self.open {
            if !seen.contains_key(key) && can_see(key) {
                open.remove(key);
                news.push(Incident {
                    is_over: true,
                    ..incident.clone()
                });
            }
        }
        for (key, text) in seen {
            if seen_before.contains_key(key) && !self.open.contains_key(key) {
                let incident = Incident {
                    key: key.clone(),
                    text: text.clone(),
                    since: now,
                    is_over: false,
                };
                open.insert(key.clone(), incident.clone());
                news.push(incident);
            }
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
        let now = Timestamp::UNIX_EPOCH;
        let none = Symptoms::new();
        let stuck = Symptoms::from([("queue".into(), "stuck".into())]);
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
