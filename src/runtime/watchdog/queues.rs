//! Tracks how long each agent's queue has stood still.
//!
//! The server's own time of last activity is of no use for this, because a busy worker's heartbeats renew it.

use std::collections::HashMap;

use chrono::Utc;
use ratchetd_core::event::Timestamp;

use crate::store::Backlog;

/// The position at which each agent's queue was last seen.
#[derive(Default)]
pub struct Progress(HashMap<String, Position>);

struct Position {
    taken: u64,
    since: Option<Timestamp>,
}

impl Progress {
    /// Records the state of `agent`'s queue, and returns when it last moved or was empty. Returns `None` if it has been
    /// stuck since before this watchdog started.
    pub fn observe(
        &mut self,
        agent: &str,
        queue: Backlog,
        is_known_stuck: bool,
    ) -> Option<Timestamp> {
        let now = Utc::now();
        let position = self.0.entry(agent.to_owned()).or_insert(Position {
            taken: queue.taken,
            since: if is_known_stuck { None } else { Some(now) },
        });
        if queue.waiting == 0 || queue.taken != position.taken {
            position.taken = queue.taken;
            position.since = Some(now);
        }
        position.since
    }
}
