//! Which run of a thread is the current one, and which requests need no run of their own.

use super::{Head, RunRef};
use crate::id::RunId;
use crate::run::{Fact, Run, Stop};

impl Head {
    /// Makes the first reopened run the current one, unless the thread has a current run.
    pub fn take_reopened(&mut self) {
        if self.current.is_none() && !self.reopened.is_empty() {
            let first = self.reopened.remove(0);
            self.resumed.retain(|id| *id != first.id);
            self.current = Some(first);
        }
    }

    /// Moves the cursor up to `floor`, below which every message of the inbox is acknowledged. If the thread has a
    /// backlog, its requests may lie among those messages, so the cursor stays.
    pub fn skip_acknowledged(&mut self, ack_floor: u64) {
        if !self.has_backlog() {
            self.cursor = self.cursor.max(ack_floor);
        }
    }

    /// Moves the cursor to the request of `run`, and makes that the current run. Returns false, with no current run,
    /// if the request was cancelled while it waited.
    pub fn take_request(&mut self, run: RunRef) -> bool {
        let sequence = run.request;
        let was_withdrawn = self.withdrawn.contains(&sequence);
        self.withdrawn.retain(|later| *later > sequence);
        self.merged.retain(|merged, _| *merged >= sequence);
        self.cursor = sequence;
        if !was_withdrawn {
            self.current = Some(run);
        }
        !was_withdrawn
    }

    /// Takes up a run whose request the store had lost, now that the request is back.
    pub fn adopt_orphan(&mut self, run: RunRef) {
        self.awaited = self.orphans.remove(&run.id).flatten();
        self.current = Some(run);
    }

    /// Puts a run that was just reopened ahead of the requests that wait.
    pub fn queue_reopened(&mut self, run: &Run, at: RunRef) {
        if !run.is_manual_retry() {
            self.resumed.push(at.id.clone());
        }
        self.reopened.push(at);
    }

    /// Takes a run that was cancelled out of the queue.
    pub fn dequeue(&mut self, run: &RunRef) {
        self.reopened.retain(|reopened| reopened.id != run.id);
        if run.request > self.cursor {
            self.withdrawn.push(run.request);
        }
    }

    pub fn is_current(&self, run: &RunId) -> bool {
        self.current.iter().any(|current| current.id == *run)
    }

    /// Notes that `run` has ended. If it was the current run, returns the sequence of its request.
    pub fn finish(&mut self, run: &Run) -> Option<u64> {
        let current = self.current.take_if(|current| current.id == run.id)?;
        let request = current.request;
        // A retried run knows only the turns before its first try, so it must not displace a later run.
        let is_latest = self.previous.iter().all(|last| last.request <= request);
        if is_latest && run.is_part_of_conversation() {
            self.previous = Some(current);
        }
        Some(request)
    }

    /// Keeps the books for a fact that `run` is about to record.
    pub fn note_fact(&mut self, run: &RunId, fact: &Fact) {
        // The run has made progress, so earlier takeovers no longer count against it. An engine
        // starts its attempt again after each, so what it does on the way is no progress.
        if fact.needs_flush() && !fact.is_engine_at_work() {
            self.claims = self.claims.min(1);
        }
        for request in fact.merged_requests() {
            self.merged.insert(*request, run.clone());
        }
    }

    /// Whether `fact` merges an event that was cancelled while the step was in flight. The step is then made again.
    pub fn is_outdated(&self, fact: &Fact) -> bool {
        let is_withdrawn = |request| self.withdrawn.contains(request);
        matches!(fact, Fact::AuthorizedWithContext { merged, .. } if merged.iter().any(is_withdrawn))
    }

    /// The stop for the current run, if another run took in its request before it began.
    pub fn stop_if_merged(&self, run: &Run) -> Option<Stop> {
        let into = self.merged_into()?.clone();
        run.awaits_authorization().then_some(Stop::Merged { into })
    }

    /// The run that answers for the current one.
    pub fn merged_into(&self) -> Option<&RunId> {
        self.merged.get(&self.current.as_ref()?.request)
    }

    /// Whether another run has taken in this one's request.
    pub fn is_merged(&self, run: &RunRef) -> bool {
        self.merged.contains_key(&run.request)
    }
}
