use chrono::{TimeDelta, Utc};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::MemoryScope;
use ratchetd_core::id::digest;
use ratchetd_core::run::Memory;
use ratchetd_core::text::excerpt;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Output, Tool, tool};
use crate::workspace::{Error, refuse};

/// Every entry in scope is in every prompt.
const MOST_ENTRIES: usize = 30;
const USUAL_DAYS: u16 = 90;
const MOST_DAYS: u16 = 730;

/// Keeps one short fact for later runs in the same scope, or forgets one.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    scope: MemoryScope,
    /// A short name. An entry of the same name is replaced.
    key: String,
    /// Leave it out to forget the entry.
    text: Option<String>,
    /// How long it stays true. 90 unless given.
    days: Option<u16>,
}

impl Tool for tool::Remember {
    type Arguments = Arguments;

    /// Returns the write for the run to keep. It reaches the store only if the run answers.
    async fn run(
        arguments: Arguments,
        Context {
            run,
            harness,
            store,
            redactor,
            ..
        }: &Context<'_>,
    ) -> Result<Output, Error> {
        let scope = Memory::scope_of(arguments.scope, run, harness)
            .filter(|_| harness.memory.contains(&arguments.scope));
        let Some(scope) = scope else {
            return refuse("you have no memory of that scope here");
        };
        let text = arguments
            .text
            .map(|text| excerpt(&redactor.redact(&text), usize::MAX))
            .filter(|text| !text.is_empty());
        let (key, now) = (
            excerpt(&redactor.redact(&arguments.key), 60).to_lowercase(),
            Utc::now(),
        );
        if run.is_tainted && arguments.scope != MemoryScope::Thread {
            return refuse(
                "this thread holds text from outside the team, so it can write only the thread's own memory",
            );
        } else if key.is_empty()
            || text
                .as_ref()
                .is_some_and(|text| text.len() > Memory::LONGEST_TEXT)
        {
            return refuse(format!(
                "give a key, and a text of at most {} bytes",
                Memory::LONGEST_TEXT
            ));
        } else if run.request.is_dry {
            return Ok("Nothing is kept, because this is a dry run."
                .to_owned()
                .into());
        }
        let view = run.memory_view();
        let mut writes = store
            .memories_in(&harness.agent, &view.readable_scopes(&scope))
            .await
            .map_err(Fault::from)?;
        writes.extend(run.memory_writes());
        let forgotten_key = text.is_none().then_some(key.as_str());
        let scope = view.scope_to_write(&writes, &scope, forgotten_key, now);
        writes.retain(|write| write.scope == scope);
        if text.is_some()
            && Memory::standing(&writes, now)
                .iter()
                .filter(|entry| entry.key != key)
                .count()
                >= MOST_ENTRIES
        {
            return refuse(format!(
                "that scope has its {MOST_ENTRIES} entries; forget or replace one"
            ));
        }
        let done = if text.is_some() {
            "Remembered."
        } else {
            "Forgotten."
        }
        .to_owned();
        let write = Memory {
            id: digest(&[
                run.id.as_str(),
                &now.to_rfc3339(),
                &scope,
                &key,
                text.as_deref().unwrap_or_default(),
            ]),
            agent: harness.agent.clone(),
            scope,
            key,
            text,
            expires_at: now
                + TimeDelta::days(
                    arguments
                        .days
                        .unwrap_or(USUAL_DAYS)
                        .clamp(1, MOST_DAYS)
                        .into(),
                ),
            by: run.request.requester(),
            at: now,
            run: Some(run.id.clone()),
        };
        Ok(Output {
            memory: Some(write),
            ..done.into()
        })
    }
}
