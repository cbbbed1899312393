//! The `remember` tool.

use chrono::{TimeDelta, Utc};
use ratchetd_core::event::Timestamp;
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
const MAX_ENTRIES: usize = 30;
const MAX_KEY_BYTES: usize = 60;
const DEFAULT_DAYS: u16 = 90;
const MAX_DAYS: u16 = 730;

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

    /// The write reaches the store only if the run answers.
    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let Context {
            run,
            harness,
            redactor,
            ..
        } = context;
        let scope = match Memory::scope_of(arguments.scope, run, harness) {
            Some(scope) if harness.memory.contains(&arguments.scope) => scope,
            _ => return refuse("you have no memory of that scope here"),
        };
        if run.memory.is_tainted && arguments.scope != MemoryScope::Thread {
            return refuse(
                "this thread holds text from outside the team, so it can write only the thread's own memory",
            );
        }
        let key = excerpt(&redactor.redact(&arguments.key), MAX_KEY_BYTES).to_lowercase();
        let text = excerpt(
            &redactor.redact(&arguments.text.unwrap_or_default()),
            usize::MAX,
        );
        if key.is_empty() || text.len() > Memory::MAX_TEXT_LEN {
            return refuse(format!(
                "give a key, and a text of at most {} bytes",
                Memory::MAX_TEXT_LEN
            ));
        }
        if run.request.is_dry {
            return Ok("Nothing is kept, because this is a dry run."
                .to_owned()
                .into());
        }

        let now = Utc::now();
        let forgets = text.is_empty();
        let scope = scope_with_room(context, &scope, &key, forgets, now).await?;
        let days = arguments.days.unwrap_or(DEFAULT_DAYS).clamp(1, MAX_DAYS);
        let write = Memory {
            id: digest(&[run.id.as_str(), &now.to_rfc3339(), &scope, &key, &text]),
            agent: harness.agent.clone(),
            scope,
            key,
            text: (!forgets).then_some(text),
            expires_at: now + TimeDelta::days(days.into()),
            by: run.request.requester(),
            at: now,
            run: Some(run.id.clone()),
        };
        let report = if forgets { "Forgotten." } else { "Remembered." };
        Ok(Output {
            memory: Some(write),
            ..report.to_owned().into()
        })
    }
}

/// Chooses the part of `scope` that this run's audience may write, and refuses a new entry if that is full.
async fn scope_with_room(
    context: &Context<'_>,
    scope: &str,
    key: &str,
    forgets: bool,
    now: Timestamp,
) -> Result<String, Error> {
    let view = context.run.memory_view();
    let readable = view.readable_scopes(scope);
    let stored = context
        .store
        .memory()
        .writes_in(&context.harness.agent, &readable)
        .await;
    let mut writes = stored.map_err(Fault::from)?;
    writes.extend(context.run.memory_writes());
    let scope = view.scope_to_write(&writes, scope, forgets.then_some(key), now);

    writes.retain(|write| write.scope == scope);
    let entries = Memory::current(&writes, now);
    let others = entries.iter().filter(|entry| entry.key != key).count();
    if !forgets && others >= MAX_ENTRIES {
        return refuse(format!(
            "that scope has its {MAX_ENTRIES} entries; forget or replace one"
        ));
    }
    Ok(scope)
}
