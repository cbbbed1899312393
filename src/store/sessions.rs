//! The browsers that are signed in to the dashboard. Every daemon reads the same list, so a sign-out holds on all.

use chrono::Utc;
use ratchetd_core::event::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Error, Store};

const SESSIONS: &str = "state.sessions";
const MOST_SESSIONS: usize = 200;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Session {
    /// The cookie itself is not stored, so a backup cannot be used to sign in.
    hash: String,
    expires_at: Timestamp,
}

impl Store {
    /// Also drops the sessions that have expired, and the oldest ones if there are too many.
    pub async fn start_session(&self, hash: &str, expires_at: Timestamp) -> Result<(), Error> {
        let started = |known: Option<&Vec<Session>>| {
            let mut sessions = known.cloned().unwrap_or_default();
            sessions.retain(|session| session.expires_at > Utc::now());
            sessions.push(Session {
                hash: hash.to_owned(),
                expires_at,
            });
            sessions.drain(..sessions.len().saturating_sub(MOST_SESSIONS));
            Some(sessions)
        };
        self.update(SESSIONS, started).await.map(drop)
    }

    pub async fn has_session(&self, hash: &str) -> Result<bool, Error> {
        let stored = self.0.state.last::<Vec<Session>>(SESSIONS).await?;
        let mut sessions = stored.into_iter().flat_map(|stored| stored.value);
        Ok(sessions.any(|session| session.hash == hash && session.expires_at > Utc::now()))
    }

    pub async fn end_session(&self, hash: &str) -> Result<(), Error> {
        let ended = |known: Option<&Vec<Session>>| {
            let mut sessions = known?.clone();
            let index = sessions.iter().position(|session| session.hash == hash)?;
            sessions.remove(index);
            Some(sessions)
        };
        self.update(SESSIONS, ended).await.map(drop)
    }

    pub(super) async fn end_all_sessions(&self) -> Result<(), Error> {
        let ended = |known: Option<&Vec<Session>>| known.map(|_| Vec::new());
        self.update(SESSIONS, ended).await.map(drop)
    }
}
