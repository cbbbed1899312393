//! Finds what a person has named by the start of its ID.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use ratchetd_core::id::RunId;
use ratchetd_core::run::DeadLetter;

use crate::store::Store;

/// What was asked for is not there.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Missing(pub String);

impl Missing {
    pub(super) fn run(id: &str) -> Self {
        Self(format!(
            "there is no run {id:?}; `ratchetd runs list` shows the IDs"
        ))
    }

    pub fn swept(id: &str) -> Self {
        Self(format!(
            "run {id} is older than retention.runs, and has been removed"
        ))
    }
}

/// The one whose ID is `typed`, or starts with it if no other's does.
pub fn by_start<T>(
    items: impl IntoIterator<Item = T>,
    typed: &str,
    id: impl Fn(&T) -> String,
) -> anyhow::Result<Option<T>> {
    let start = typed.trim().to_ascii_lowercase();
    let named = items.into_iter().map(|item| (id(&item), item));
    let mut found: BTreeMap<_, _> = named
        .filter(|(id, _)| !start.is_empty() && id.to_ascii_lowercase().starts_with(&start))
        .collect();
    if let Some(exact) = found.remove(&start) {
        return Ok(Some(exact));
    } else if let [first, second, ..] = Vec::from_iter(found.keys())[..] {
        bail!("{typed:?} starts several IDs, such as {first} and {second}; type more of it");
    }
    Ok(found.into_values().next())
}

/// By its own ID or its run's, or by as much of either as no other letter shares.
pub async fn find_dead_letter(store: &Store, id: &str) -> anyhow::Result<DeadLetter> {
    let mut letters = store.dead_letters().list().await?;
    // The whole ID of a run's letter also starts that of its reply's, which is not meant once the first is gone.
    if is_run_letter_id(id.trim()) {
        letters.retain(|letter| letter.id.eq_ignore_ascii_case(id.trim()));
    }
    by_start(letters, id, |letter| letter.id.clone())?.with_context(|| {
        Missing(format!(
            "there is no dead letter {id:?}; `ratchetd dlq list` shows the IDs"
        ))
    })
}

fn is_run_letter_id(id: &str) -> bool {
    id.split_once('-').is_some_and(|(run, generation)| {
        RunId::parse(run).is_some() && generation.parse::<u32>().is_ok()
    })
}
