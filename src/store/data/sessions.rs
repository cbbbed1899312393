//! The browsers that are signed in to the dashboard. Every daemon reads the same list, so a sign-out holds on all.

use chrono::Utc;
use ratchetd_core::event::Timestamp;

use crate::store::state::{Session, keys};
use crate::store::{Error, Store};

const MAX_SESSIONS: usize = 200;

#[derive(Clone, Copy)]
pub struct Sessions<'a> {
    pub(in crate::store) store: &'a Store,
}

impl Sessions<'_> {
    /// Adds a session. It also drops those that have expired, and the oldest if there are too many.
    pub async fn start(self, hash: &str, expires_at: Timestamp) -> Result<(), Error> {
        let start = |sessions: &mut Vec<Session>| {
            sessions.retain(|session| session.expires_at > Utc::now());
            sessions.push(Session {
                hash: hash.to_owned(),
                expires_at,
            });
            sessions.drain(..sessions.len().saturating_sub(MAX_SESSIONS));
        };
        self.store.state().modify(&keys::Sessions {}, start).await
    }

    pub async fn is_active(self, hash: &str) -> Result<bool, Error> {
        let sessions = self
            .store
            .state()
            .get_or_default(&keys::Sessions {})
            .await?;
        Ok(sessions
            .iter()
            .any(|session| session.hash == hash && session.expires_at > Utc::now()))
    }

    pub async fn end(self, hash: &str) -> Result<(), Error> {
        let end = |known: Option<&Vec<Session>>| {
            let mut sessions = known?.clone();
            let index = sessions.iter().position(|session| session.hash == hash)?;
            sessions.remove(index);
            Some(sessions)
        };
        self.store.state().update(&keys::Sessions {}, end).await?;
        Ok(())
    }

    pub(in crate::store) async fn end_all(self) -> Result<(), Error> {
        let clear = |known: Option<&Vec<Session>>| known.map(|_| Vec::new());
        self.store.state().update(&keys::Sessions {}, clear).await?;
        Ok(())
    }
}
