//! What a daemon keeps in memory between API requests: its index of runs, totals of those that have ended since it started, and the
//! number of open questions.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use chrono::Utc;
use ratchetd_core::event::Timestamp;
use ratchetd_core::run::Status;
use tokio::sync::{Mutex, MutexGuard};

use crate::runtime::ops::index::{Candidate, Ended, Index};
use crate::runtime::ops::page::CandidateQuery;
use crate::store::{Error, Store};

const REFRESH_INTERVAL: Duration = Duration::from_secs(30);
/// An index does not see retention remove runs, so it is rebuilt after this many refreshes at most, which is hourly.
const REFRESHES_PER_REBUILD: usize = 120;
/// A count of open questions is reused for this long for each question in it.
const COUNT_LIFETIME_PER_QUESTION: Duration = Duration::from_millis(10);
/// The upper bounds, in seconds, of the histogram of run durations.
pub const DURATION_BUCKETS: [f64; 8] = [1.0, 5.0, 15.0, 60.0, 300.0, 900.0, 3600.0, f64::INFINITY];

pub struct RunCache {
    contents: Mutex<Contents>,
    approvals: Mutex<CachedCount>,
}

struct CachedCount {
    count: usize,
    expires_at: Instant,
}

pub struct Contents {
    pub index: Index,
    /// The key is the agent's name.
    pub totals: BTreeMap<String, Totals>,
    /// Runs that ended before this are not in `totals`.
    started_at: Timestamp,
    /// The sequence of the last ending in `totals`. A rebuilt index must not have any counted again.
    counted_up_to: u64,
}

#[derive(Clone, Default)]
pub struct Totals {
    pub runs: BTreeMap<Status, u64>,
    pub attempts: usize,
    pub tokens: u64,
    pub cost_usd: f64,
    /// How many runs took at most each of [`DURATION_BUCKETS`], from request to ending.
    pub duration_counts: [u64; DURATION_BUCKETS.len()],
    pub seconds: f64,
}

impl Default for RunCache {
    fn default() -> Self {
        let contents = Contents {
            index: Index::default(),
            totals: BTreeMap::new(),
            started_at: Utc::now(),
            counted_up_to: 0,
        };
        let approvals = CachedCount {
            count: 0,
            expires_at: Instant::now(),
        };
        Self {
            contents: Mutex::new(contents),
            approvals: Mutex::new(approvals),
        }
    }
}

impl RunCache {
    /// Locks the contents and brings them up to date with the store.
    pub async fn current(&self, store: &Store) -> Result<MutexGuard<'_, Contents>, Error> {
        let mut contents = self.contents.lock().await;
        contents.catch_up(store).await?;
        Ok(contents)
    }

    /// Answers a command's query. A daemon with no dashboard reads its index only here, so this rebuilds it too.
    pub async fn find(
        &self,
        store: &Store,
        query: &CandidateQuery,
    ) -> Result<Vec<Candidate>, Error> {
        let mut contents = self.current(store).await?;
        if contents.index.is_mostly_stale(store).await? {
            contents.index = Index::of(store).await?;
        }
        Ok(query.answer(&contents.index))
    }

    /// Returns the number of open questions.
    ///
    /// Counting reads every waiting run, and each open dashboard asks all the time. So a larger count is reused longer.
    pub async fn approval_count(&self, store: &Store) -> Result<usize, Error> {
        let mut cached = self.approvals.lock().await;
        if cached.expires_at <= Instant::now() {
            cached.count = store.questions().list_open().await?.len();
            let lifetime = COUNT_LIFETIME_PER_QUESTION.mul_f64(cached.count as f64);
            cached.expires_at = Instant::now() + lifetime;
        }
        Ok(cached.count)
    }

    /// Keeps the index up to date, so that no request has much to catch up on. After a failure, the next request or
    /// refresh tries again.
    pub async fn keep_fresh(&self, store: &Store) {
        loop {
            for _ in 0..REFRESHES_PER_REBUILD {
                let needs_rebuild = self.refresh(store).await.unwrap_or(false);
                tokio::time::sleep(REFRESH_INTERVAL).await;
                if needs_rebuild {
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

    /// Returns whether the index should be rebuilt early.
    async fn refresh(&self, store: &Store) -> Result<bool, Error> {
        let contents = self.current(store).await?;
        contents.index.is_mostly_stale(store).await
    }
}

impl Contents {
    async fn catch_up(&mut self, store: &Store) -> Result<(), Error> {
        let count = |ended: Ended<'_>| {
            if ended.sequence > self.counted_up_to && ended.outline.at >= self.started_at {
                self.counted_up_to = ended.sequence;
                let agent = ended.listing.thread.agent.clone();
                self.totals.entry(agent).or_default().add(&ended);
            }
        };
        self.index.catch_up(store, count).await
    }
}

impl Totals {
    /// A retried run ends more than once, so only what it used since its previous outline is added.
    fn add(&mut self, ended: &Ended<'_>) {
        let outline = ended.outline;
        let mut attempts = outline.attempts;
        let mut tokens = outline.tokens;
        let mut cost_usd = outline.cost_usd.unwrap_or(0.0);
        let mut started_at = ended.listing.at;
        if let Some(earlier) = ended.earlier {
            attempts = attempts.saturating_sub(earlier.attempts);
            tokens = tokens.saturating_sub(earlier.tokens);
            cost_usd -= earlier.cost_usd.unwrap_or(0.0);
            started_at = earlier.at;
        }
        let seconds = (outline.at - started_at).as_seconds_f64().max(0.0);

        *self.runs.entry(outline.status).or_default() += 1;
        self.attempts += attempts;
        self.tokens = self.tokens.saturating_add(tokens);
        self.cost_usd += cost_usd;
        self.seconds += seconds;
        for (count, bound) in self.duration_counts.iter_mut().zip(DURATION_BUCKETS) {
            *count += u64::from(seconds <= bound);
        }
    }
}
