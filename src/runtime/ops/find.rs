//! Finds an item by its ID, or by a unique prefix of that.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use ratchetd_core::id::RunId;
use ratchetd_core::run::DeadLetter;

use super::Missing;
use crate::store::Store;

/// Returns the item whose ID is `typed`, or else the one whose ID starts with it. Fails if several do.
pub fn find_by_prefix<T>(
    items: impl IntoIterator<Item = T>,
    typed: &str,
    id_of: impl Fn(&T) -> String,
) -> anyhow::Result<Option<T>> {
    let prefix = typed.trim().to_ascii_lowercase();
    if prefix.is_empty() {
        return Ok(None);
    }
    let mut matches: BTreeMap<String, T> = items
        .into_iter()
        .map(|item| (id_of(&item), item))
        .filter(|(id, _)| id.to_ascii_lowercase().starts_with(&prefix))
        .collect();
    if let Some(exact) = matches.remove(&prefix) {
        return Ok(Some(exact));
    }
    if let [first, second, ..] = Vec::from_iter(matches.keys())[..] {
        bail!("{typed:?} starts several IDs, such as {first} and {second}; type more of it");
    }
    Ok(matches.into_values().next())
}

/// Finds a dead letter by its own ID or its run's, or by a unique prefix of either.
pub async fn find_dead_letter(store: &Store, id: &str) -> anyhow::Result<DeadLetter> {
    let mut letters = store.dead_letters().list().await?;
    // The whole ID of a run's dead letter is also a prefix of the ID of its reply's. It must not come to name the
    // reply's once the run's has been cleared.
    if is_run_letter_id(id.trim()) {
        letters.retain(|letter| letter.id.eq_ignore_ascii_case(id.trim()));
    }
    find_by_prefix(letters, id, |letter| letter.id.clone())?.with_context(|| {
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
