//! What agents keep between runs: each write to their memory, and each thread's or schedule's `STATE.md`.

use std::collections::HashMap;

use ratchetd_core::event::{Request, Timestamp};
use ratchetd_core::id::digest;
use ratchetd_core::run::{Memory, Notes};

use super::{Error, Store};

impl Store {
    /// Writing the same ID again does nothing.
    pub async fn remember(&self, write: &Memory) -> Result<(), Error> {
        self.0
            .memory
            .write_once(
                &format!(
                    "mem.{}.{}.{}",
                    write.agent,
                    digest(&[&write.scope]),
                    write.id
                ),
                write,
            )
            .await
            .map(drop)
    }

    /// For a write that was made some time ago. Does nothing if its entry has a later one.
    pub async fn remember_unless_replaced(&self, write: &Memory) -> Result<(), Error> {
        let others = self.memories(Some((&write.agent, &write.scope))).await?;
        let is_later = |other: &Memory| other.is_of_entry(write) && other.at > write.at;
        if others.iter().any(is_later) {
            return Ok(());
        }
        self.remember(write).await
    }

    /// The writes in one scope of one agent, or all there are. Oldest first.
    pub async fn memories(&self, of: Option<(&str, &str)>) -> Result<Vec<Memory>, Error> {
        let subjects = of.map_or("mem.>".to_owned(), |(agent, scope)| {
            format!("mem.{agent}.{}.*", digest(&[scope]))
        });
        Ok(self
            .0
            .memory
            .all(&subjects, 0)
            .await?
            .into_iter()
            .map(|stored| stored.value)
            .collect())
    }

    /// The writes in each of one agent's `scopes`.
    pub async fn memories_in(&self, agent: &str, scopes: &[String]) -> Result<Vec<Memory>, Error> {
        let mut writes = Vec::new();
        for scope in scopes {
            writes.extend(self.memories(Some((agent, scope))).await?);
        }
        Ok(writes)
    }

    /// Removes what had been replaced, forgotten or expired by `horizon`.
    pub(super) async fn sweep_memory(&self, horizon: Timestamp) -> Result<(), Error> {
        let (log, mut after, mut latest) = (&self.0.memory, 0, HashMap::new());
        while let Some(message) = log
            .sealed_next("mem.>", after)
            .await?
            .filter(|next| next.stored_at() < horizon)
        {
            after = message.sequence();
            let Memory {
                agent,
                scope,
                key,
                text,
                expires_at,
                ..
            } = log.unseal(&message).await?;
            if let Some((replaced, _)) = latest.insert(
                (agent, scope, key),
                (message, text.is_none() || expires_at < horizon),
            ) {
                log.remove(&replaced).await?;
            }
        }
        for (message, _) in latest.values().filter(|(_, is_over)| *is_over) {
            log.remove(message).await?;
        }
        Ok(())
    }

    pub async fn notes(&self, request: &Request) -> Result<Option<Notes>, Error> {
        let subject = notes_subject(request.agent(), &request.notes_owner());
        // It is written back, so that retention sees that it is in use.
        self.update(&subject, |notes| notes.cloned()).await
    }

    /// Does nothing if the stored notes are as new.
    pub async fn save_notes(&self, agent: &str, owner: &str, notes: &Notes) -> Result<(), Error> {
        let if_newer = |stored: Option<&Notes>| {
            let is_newer = stored.is_none_or(|stored| stored.version < notes.version);
            is_newer.then(|| notes.clone())
        };
        self.update(&notes_subject(agent, owner), if_newer).await?;
        Ok(())
    }
}

fn notes_subject(agent: &str, owner: &str) -> String {
    format!("state.file.{}", digest(&[agent, owner]))
}
