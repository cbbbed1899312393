//! What a daemon keeps between requests: its index of runs, totals of those that have ended since it started, and the
//! number of open questions.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use chrono::Utc;
use ratchetd_core::event::Timestamp;
use ratchetd_core::run::Status;
use tokio::sync::{Mutex, MutexGuard};

use crate::runtime::ops::index::{Ended, Index};
use crate::store::{Error, Store};

const KEEP_UP: Duration = Duration::from_secs(30);
/// An index does not see runs being swept away, so it is made afresh after this many rounds at most: hourly.
const ROUNDS: usize = 120;
/// For each question that was counted.
const COUNT_STANDS: Duration = Duration::from_millis(10);
pub const SECONDS: [f64; 8] = [1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 3600.0, f64::INFINITY];

pub struct Catalogue {
    contents: Mutex<Contents>,
    /// And until when that number stands.
    approvals: Mutex<(usize, Instant)>,
}

pub struct Contents {
    pub index: Index,
    pub totals: BTreeMap<String, Totals>,
    since: Timestamp,
    counted_to: u64,
}

#[derive(Clone, Default)]
pub struct Totals {
    pub runs: BTreeMap<Status, u64>,
    pub attempts: usize,
    pub tokens: u64,
    pub cost_usd: f64,
    /// How many runs took at most each of [`SECONDS`], from request to ending.
    pub within: [u64; SECONDS.len()],
    pub seconds: f64,
}

impl Totals {
    fn add(
        &mut self,
        Ended {
            listing,
            outline,
            earlier,
            ..
        }: &Ended<'_>,
    ) {
        *self.runs.entry(outline.status).or_default() += 1;
        self.attempts += outline
            .attempts
            .saturating_sub(earlier.map_or(0, |earlier| earlier.attempts));
        self.tokens = self.tokens.saturating_add(
            outline
                .tokens
                .saturating_sub(earlier.map_or(0, |earlier| earlier.tokens)),
        );
        self.cost_usd += outline.cost_usd.unwrap_or(0.0)
            - earlier.and_then(|earlier| earlier.cost_usd).unwrap_or(0.0);
        let seconds = (outline.at - earlier.map_or(listing.at, |reopened| reopened.at))
            .as_seconds_f64()
            .max(0.0);
        self.seconds += seconds;
        self.within
            .iter_mut()
            .zip(SECONDS)
            .for_each(|(runs, most)| *runs += u64::from(seconds <= most));
    }
}

impl Default for Catalogue {
    fn default() -> Self {
        let contents = Contents {
            index: Index::default(),
            totals: BTreeMap::new(),
            since: Utc::now(),
            counted_to: 0,
        };
        Self {
            contents: Mutex::new(contents),
            approvals: Mutex::new((0, Instant::now())),
        }
    }
}

impl Catalogue {
    pub async fn current(&self, store: &Store) -> Result<MutexGuard<'_, Contents>, Error> {
        let mut contents = self.contents.lock().await;
        let Contents {
            index,
            totals,
            since,
            counted_to,
        } = &mut *contents;
        let count = |ended: Ended<'_>| {
            if ended.sequence > *counted_to && ended.outline.at >= *since {
                *counted_to = ended.sequence;
                totals
                    .entry(ended.listing.thread.agent.clone())
                    .or_default()
                    .add(&ended);
            }
        };
        index.catch_up(store, count).await.map(|()| contents)
    }

    /// Counting reads every waiting run, and each open dashboard asks all the time. So a larger number stands longer.
    pub async fn approvals(&self, store: &Store) -> Result<usize, Error> {
        let (number, until) = &mut *self.approvals.lock().await;
        if *until <= Instant::now() {
            *number = store.questions().list_open().await?.len();
            *until = Instant::now() + COUNT_STANDS.mul_f64(*number as f64);
        }
        Ok(*number)
    }

    /// So that no request has much to catch up on. After a failure, the next request or round tries again.
    pub async fn keep_up(&self, store: &Store) {
        loop {
            for _ in 0..ROUNDS {
                let is_mostly_gone =
                    async { self.current(store).await?.index.is_mostly_gone(store).await };
                let is_due = is_mostly_gone.await.unwrap_or(false);
                tokio::time::sleep(KEEP_UP).await;
                if is_due {
                    break;
                }
            }
            if let Ok(fresh) = Index::of(store).await
                && let Ok(mut contents) = self.current(store).await
            {
                contents.index = fresh;
            }
        }
    }
}
