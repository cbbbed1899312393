//! The triggers that an agent had before its recent edits.
//!
//! A search for missed events reads back across reloads and restarts. It matches each event against the triggers
//! of the event's own time. An edit therefore loses nothing that was still to be found, and a looser filter does
//! not bring back what was ignored. Who may ask is also checked against today's triggers.

use ratchetd_core::event::Timestamp;

use crate::config::{Agent, Triggers};
use crate::store::{Error, Store};

/// Each entry has the time at which its triggers were replaced. The oldest comes first.
pub struct PastTriggers(Vec<(Timestamp, Triggers)>);

impl PastTriggers {
    /// Stores the agent's triggers as those in force from `now`, and returns the earlier ones back to `horizon`.
    pub async fn record(
        store: &Store,
        agent: &Agent,
        now: Timestamp,
        horizon: Timestamp,
    ) -> Result<Self, Error> {
        let log = store
            .triggers()
            .log(&agent.name, &agent.written_triggers(), now, horizon)
            .await?;
        let mut past = Vec::new();
        for (replaced_at, written) in log.past {
            match serde_json::from_value(written) {
                Ok(triggers) => past.push((replaced_at, triggers)),
                Err(error) => {
                    tracing::warn!(agent = agent.name, %error, "earlier triggers cannot be read, so later ones stand in")
                }
            }
        }
        Ok(Self(past))
    }

    /// Returns the triggers that were in force at `time`. `None` means today's.
    pub fn at(&self, time: Timestamp) -> Option<&Triggers> {
        self.since(time).next()
    }

    /// Lists all that were in force at `time` or later, apart from today's.
    pub fn since(&self, time: Timestamp) -> impl Iterator<Item = &Triggers> {
        let later = self
            .0
            .iter()
            .filter(move |(replaced_at, _)| time < *replaced_at);
        later.map(|(_, triggers)| triggers)
    }

    /// Returns the triggers that today's replaced.
    pub fn latest(&self) -> Option<&Triggers> {
        self.0.last().map(|(_, triggers)| triggers)
    }
}
