//! What agents keep between runs: each write to their memory, and each thread's or schedule's `STATE.md`.

use std::collections::HashMap;

use ratchetd_core::event::{Request, Timestamp};
use ratchetd_core::id::digest;
use ratchetd_core::run::{Memory, Notes};

use crate::store::nats::JsonStream;
use crate::store::state::keys;
use crate::store::{Error, Store};

#[derive(Clone, Copy)]
pub struct AgentMemory<'a> {
    pub(in crate::store) store: &'a Store,
}

impl<'a> AgentMemory<'a> {
    /// Writing the same ID again does nothing.
    pub async fn remember(self, write: &Memory) -> Result<(), Error> {
        let subject = format!(
            "mem.{}.{}.{}",
            write.agent,
            digest(&[&write.scope]),
            write.id
        );
        self.stream().write_once(&subject, write).await?;
        Ok(())
    }

    /// Stores a write that was made some time ago, unless its entry has a later one.
    pub async fn remember_unless_replaced(self, write: &Memory) -> Result<(), Error> {
        let others = self.writes(Some((&write.agent, &write.scope))).await?;
        let is_later = |other: &Memory| other.is_of_entry(write) && other.at > write.at;
        if others.iter().any(is_later) {
            return Ok(());
        }
        self.remember(write).await
    }

    /// Returns the writes in one scope of one agent, or all writes, oldest first.
    pub async fn writes(self, agent_and_scope: Option<(&str, &str)>) -> Result<Vec<Memory>, Error> {
        let subjects = match agent_and_scope {
            Some((agent, scope)) => format!("mem.{agent}.{}.*", digest(&[scope])),
            None => "mem.>".to_owned(),
        };
        self.stream().values(&subjects).await
    }

    /// Returns the writes in each of one agent's `scopes`.
    pub async fn writes_in(self, agent: &str, scopes: &[String]) -> Result<Vec<Memory>, Error> {
        let mut writes = Vec::new();
        for scope in scopes {
            writes.extend(self.writes(Some((agent, scope))).await?);
        }
        Ok(writes)
    }

    /// Returns the `STATE.md` that the request's run starts with.
    pub async fn notes(self, request: &Request) -> Result<Option<Notes>, Error> {
        let key = keys::Notes {
            agent: request.agent(),
            owner: &request.notes_owner(),
        };
        // The notes are written back, so that retention sees that they are in use.
        self.store
            .state()
            .update(&key, |notes| notes.cloned())
            .await
    }

    /// Does nothing if the stored notes are at least as new.
    pub async fn save_notes(self, agent: &str, owner: &str, notes: &Notes) -> Result<(), Error> {
        let if_newer = |stored: Option<&Notes>| {
            let is_newer = stored.is_none_or(|stored| stored.version < notes.version);
            is_newer.then(|| notes.clone())
        };
        self.store
            .state()
            .update(&keys::Notes { agent, owner }, if_newer)
            .await?;
        Ok(())
    }

    /// Removes the writes that had been replaced, forgotten or had expired by `cutoff`.
    pub(in crate::store) async fn sweep(self, cutoff: Timestamp) -> Result<(), Error> {
        let stream = self.stream();
        let mut latest_by_entry = HashMap::new();
        let mut old = stream.reader("mem.>").stored_before(cutoff);
        while let Some(message) = old.next().await? {
            let write: Memory = stream.decode(&message).await?;
            let is_gone = write.text.is_none() || write.expires_at < cutoff;
            let entry = (write.agent, write.scope, write.key);
            if let Some((replaced, _)) = latest_by_entry.insert(entry, (message, is_gone)) {
                stream.remove(&replaced).await?;
            }
        }
        for (message, is_gone) in latest_by_entry.values() {
            if *is_gone {
                stream.remove(message).await?;
            }
        }
        Ok(())
    }

    fn stream(self) -> &'a JsonStream {
        &self.store.streams().memory
    }
}
