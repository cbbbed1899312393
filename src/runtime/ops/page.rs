//! A page of the runs that match a filter. An index names the candidates, and they are read until the page is full.

use std::collections::HashSet;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::Outline;
use serde::{Deserialize, Serialize};

use super::index::{Candidate, Index};
use super::row::{Lookup, Row};
use super::{Filter, Summary, WatchedRun};
use crate::store::{Error, Store, Stored, Topic};

const MAX_CONCURRENT_LOADS: usize = 16;
/// A search reads this many runs one by one. If the page is not full by then, it reads the outlines in bulk.
const MAX_SEARCHED_SINGLY: usize = 200;
/// This many candidates fit in one message with room to spare.
const CANDIDATES_PER_ANSWER: usize = 5000;
/// A daemon may have to build its index before it answers.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default, Serialize)]
pub struct Page {
    pub runs: Vec<Summary>,
    /// The value of `before` that gives the next page.
    pub next: Option<u64>,
}

/// What a command asks a daemon, to be spared building an index of its own.
#[derive(Serialize, Deserialize)]
pub struct CandidateQuery {
    filter: Filter,
    before: Option<u64>,
}

impl CandidateQuery {
    pub fn answer(&self, index: &Index) -> Vec<Candidate> {
        let candidates = index.candidates(&self.filter, self.before);
        candidates.take(CANDIDATES_PER_ANSWER).collect()
    }
}

/// Returns every run that may match `filter`, newest first. It asks a daemon, and reads the store if none answers.
pub async fn candidates(store: &Store, filter: &Filter) -> Result<Vec<Candidate>, Error> {
    if let Some(candidates) = ask_daemon(store, filter).await {
        return Ok(candidates);
    }
    let index = Index::of(store).await?;
    Ok(index.candidates(filter, None).collect())
}

async fn ask_daemon(store: &Store, filter: &Filter) -> Option<Vec<Candidate>> {
    let mut all = Vec::<Candidate>::new();
    loop {
        let query = CandidateQuery {
            filter: filter.clone(),
            before: all.last().map(|last| last.request),
        };
        let answer: Vec<Candidate> = store
            .daemons()
            .ask_one(Topic::FindRuns, &query, ANSWER_TIMEOUT)
            .await?;
        if answer.is_empty() {
            return Some(all);
        }
        all.extend(answer);
    }
}

/// Reads `candidates` until `limit` of them match `filter`.
pub async fn read(
    store: &Store,
    mut candidates: Vec<Candidate>,
    filter: &Filter,
    limit: usize,
    redactor: &Redactor,
) -> Result<Page, Error> {
    let reader = Reader {
        store,
        filter,
        redactor,
        limit,
        oldest: candidates.last().map(|last| last.request),
    };
    let mut older = Vec::new();
    if filter.search.is_some() && candidates.len() > MAX_SEARCHED_SINGLY {
        older = candidates.split_off(MAX_SEARCHED_SINGLY);
    }
    let mut page = Page::default();
    reader.fill(&mut page, candidates).await?;
    if page.runs.len() < limit && !older.is_empty() {
        reader.drop_those_without_the_words(&mut older).await?;
        reader.fill(&mut page, older).await?;
    }
    Ok(page)
}

struct Reader<'a> {
    store: &'a Store,
    filter: &'a Filter,
    redactor: &'a Redactor,
    limit: usize,
    /// The request of the last candidate, after which there is no further page.
    oldest: Option<u64>,
}

impl Reader<'_> {
    async fn fill(&self, page: &mut Page, candidates: Vec<Candidate>) -> Result<(), Error> {
        let mut rows = stream::iter(candidates)
            .map(|candidate| self.row(candidate))
            .buffered(MAX_CONCURRENT_LOADS);
        while page.runs.len() < self.limit
            && let Some(row) = rows.next().await
        {
            let (request, Some(row)) = row? else {
                continue;
            };
            if !self.filter.accepts(&row, self.redactor) {
                continue;
            }
            page.runs.push(row.summary);
            if page.runs.len() == self.limit && Some(request) != self.oldest {
                page.next = Some(request);
            }
        }
        Ok(())
    }

    /// Returns the sequence of the candidate's request, and its row unless retention has removed the run.
    async fn row(&self, candidate: Candidate) -> Result<(u64, Option<Row>), Error> {
        let store = self.store;
        let sequence = candidate.request;
        let Some(value) = store.inbox().at(sequence).await? else {
            return Ok((sequence, None));
        };
        let outline = match candidate.outline {
            Some(outline) => store.run_index().at(outline).await?,
            None => None,
        };
        let request = Stored { sequence, value };
        let needs_text = self.filter.search.is_some();
        let row = match Row::look_up(store, &request, outline, needs_text).await? {
            Lookup::Found(row) => Some(*row),
            Lookup::Removed => None,
            Lookup::NeedsJournal => {
                let watched = Box::pin(WatchedRun::at(store, sequence)).await?;
                watched.map(|watched| Row::of(&watched.run))
            }
        };
        Ok((sequence, row))
    }

    /// A candidate stays unless it has ended, and its outline has its text.
    async fn drop_those_without_the_words(
        &self,
        candidates: &mut Vec<Candidate>,
    ) -> Result<(), Error> {
        let Some(first) = candidates.iter().filter_map(|run| run.outline).min() else {
            return Ok(());
        };
        let lacks_words = |outline: Outline| {
            let text = outline.details.and_then(|details| details.text);
            outline.status.is_ending() && text.is_some_and(|text| !self.filter.has_words_in(&text))
        };
        let (verdicts, _) = self
            .store
            .run_index()
            .scan(None, first.saturating_sub(1), lacks_words)
            .await?;
        let ruled_out: HashSet<u64> = verdicts
            .into_iter()
            .filter_map(|verdict| verdict.value.then_some(verdict.sequence))
            .collect();
        candidates.retain(|run| run.outline.is_none_or(|at| !ruled_out.contains(&at)));
        Ok(())
    }
}
