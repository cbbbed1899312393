//! Folds journals that no worker would write, to show that the fold refuses them or stays sound.

use std::sync::LazyLock;
use std::time::Duration;

use ratchetd_fuzzing::fuzz;

use super::tests::fixtures::{harness, run};
use super::{Entry, Fact, Outline, Run};
use crate::event::Timestamp;
use crate::harness::Harness;

/// These facts are as real runs stored them.
const STORED: &str = include_str!("facts.jsonl");
const NOW: Timestamp = Timestamp::UNIX_EPOCH;

static FACTS: LazyLock<Vec<Fact>> = LazyLock::new(|| {
    STORED
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
});
static HARNESS: LazyLock<Harness> = LazyLock::new(harness);

/// Whatever a run accepts leaves it with a next step, and the same one after a trip through the store.
fn fold(facts: impl Iterator<Item = Fact>) {
    let mut live = run([]);
    for fact in facts.take(64) {
        let mut tried = live.clone();
        if tried.record(&[], fact, NOW, Duration::ZERO).is_ok() {
            assert!(!tried.next_steps(&HARNESS, NOW).is_empty());
            live = tried;
        }
    }
    let stored: Vec<Entry> =
        serde_json::from_slice(&serde_json::to_vec(&live.entries).unwrap()).unwrap();
    let resumed = Run::fold(live.request.clone(), &stored).unwrap();
    assert_eq!(resumed.next(&HARNESS, NOW), live.next(&HARNESS, NOW));
    assert_eq!(Outline::of(&resumed), Outline::of(&live));
}

#[test]
fn journals_with_damaged_facts() {
    let lines: Vec<_> = STORED.lines().collect();
    let first = |kind: &str| {
        lines
            .iter()
            .find(|line| line.starts_with(&format!("{{\"{kind}")))
            .unwrap()
    };
    let answered = format!("{}\n{}\n", first("replied"), first("attempted"));
    let seeds = lines
        .iter()
        .flat_map(|line| [(*line).to_owned(), format!("{answered}{line}")]);
    fuzz(&Vec::from_iter(seeds), |input| {
        fold(
            input
                .split(|byte| *byte == b'\n')
                .filter_map(|line| serde_json::from_slice(line).ok()),
        );
    });
}

#[test]
fn stored_facts_keep_their_names() {
    let name = |fact: serde_json::Value| match fact.as_object() {
        Some(fields) => fields.keys().next().cloned(),
        None => fact.as_str().map(str::to_owned),
    };
    for (line, fact) in STORED.lines().zip(&*FACTS) {
        let written = serde_json::to_value(fact).unwrap();
        assert_eq!(name(written), name(line.parse().unwrap()));
    }
}

/// Each byte chooses a fact.
#[test]
fn journals_in_any_order() {
    let shuffled = |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        Vec::from_iter((0..48).map(|_| random.u8(..)))
    };
    fuzz(&Vec::from_iter((0..8).map(shuffled)), |input| {
        fold(
            input
                .iter()
                .map(|choice| FACTS[usize::from(*choice) % FACTS.len()].clone()),
        );
    });
}
