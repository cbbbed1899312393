//! The browsers that are signed in to the dashboard. Every daemon reads the same list, so a sign-out holds on all.

use chrono::Utc;

use crate::store::state::{Session, keys};
use crate::store::{Error, Store};

const MAX_SESSIONS: usize = 200;

#[derive(Clone, Copy)]
pub struct Sessions<'a> {
    pub(in crate::store) store: &'a Store,
}

impl Sessions<'_> {
    /// Adds a session. It also drops those that have expired, and another if there are too many.
    pub async fn start(self, session: &Session) -> Result<(), Error> {
        let start = |sessions: &mut Vec<Session>| {
            sessions.retain(|session| session.expires_at > Utc::now());
            sessions.push(session.clone());
            while sessions.len() > MAX_SESSIONS {
                drop_one(sessions);
            }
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

    /// Ends each session for which `is_over` is true. It writes nothing if there is none.
    pub async fn end_if(self, is_over: impl Fn(&Session) -> bool) -> Result<(), Error> {
        let end = |known: Option<&Vec<Session>>| {
            let known = known?;
            let mut sessions = known.clone();
            sessions.retain(|session| !is_over(session));
            (sessions.len() < known.len()).then_some(sessions)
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

/// Drops the oldest session of the token that has the most, so that one token's sign-ins cannot sign the others out.
fn drop_one(sessions: &mut Vec<Session>) {
    let sharing_its_token = |index: &usize| {
        let name = &sessions[*index].token_name;
        let others = sessions.iter().filter(|other| other.token_name == *name);
        others.count()
    };
    // Among equals this takes the last, which in reverse is the oldest.
    if let Some(index) = (0..sessions.len()).rev().max_by_key(sharing_its_token) {
        sessions.remove(index);
    }
}
