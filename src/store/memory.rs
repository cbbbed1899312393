//! What agents keep between runs: each write to their memory, and each thread's or schedule's `STATE.md`.

use std::collections::HashMap;

use super::{Error, Store};
use crate::event::{Request, Timestamp};
use crate::id::digest;
use crate::run::Memory;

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

    /// Its text, and whether the run that wrote it had read an outsider's.
    pub async fn state_file(&self, request: &Request) -> Result<Option<(String, bool)>, Error> {
        // It is written back, so that retention sees that it is in use.
        self.update(&state_subject(request), |file| file.cloned())
            .await
    }

    pub async fn save_state_file(
        &self,
        request: &Request,
        text: &str,
        is_tainted: bool,
    ) -> Result<(), Error> {
        self.set(&state_subject(request), &(text.to_owned(), is_tainted))
            .await
    }
}

/// A schedule's instants are separate threads, and share one.
fn state_subject(request: &Request) -> String {
    let owner = request
        .origin
        .tick()
        .map_or(request.thread.to_string(), |tick| tick.name.clone());
    format!("state.file.{}", digest(&[request.agent(), &owner]))
}
