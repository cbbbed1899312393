//! A thread's bookkeeping. Every journal record carries all of it, so one read tells who owns the thread.
//!
//! NATS does not fence acknowledgements, so ownership rests on one rule: a message is acknowledged only once
//! the journal shows it covered and not the holder, and such a message never holds the thread again.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Standing;
use crate::event::{Answer, Timestamp};
use crate::id::{MessageKey, QuestionId, RunId};

/// Who owns a thread, and how far its requests have come. Numbers are sequences in the inbox unless they say otherwise.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    /// The message whose recipient owns the thread. Its redelivery is a takeover.
    pub holder: Option<u64>,
    /// Messages up to here need no delivery of their own.
    pub covered: u64,
    /// Requests up to here have been taken up.
    pub cursor: u64,
    /// The last request that was known when the thread was last let go.
    pub newest: u64,
    /// The runs of requests up to here were removed by retention.
    pub swept: u64,
    /// Signals up to this sequence of their own stream have been applied.
    pub signals: u64,
    pub current: Option<RunRef>,
    /// How far the current run has come, so that a list need read only the thread's last record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standing: Option<Standing>,
    /// The number of claims since the current run last made progress.
    pub claims: u32,
    pub wake_at: Option<Timestamp>,
    /// Retried runs, which go ahead of waiting requests.
    pub reopened: Vec<RunRef>,
    /// The reopened runs that no operator asked for. They wait for a pause as new requests do.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resumed: Vec<RunId>,
    /// Requests past the cursor that were cancelled while they waited.
    pub withdrawn: Vec<u64>,
    /// Requests that another run has taken in.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub merged: BTreeMap<u64, RunId>,
    /// Runs whose request the store lost, each with its open question. A request that is found again takes its
    /// run up where it was.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub orphans: BTreeMap<RunId, Option<AwaitedAnswer>>,
    /// The current run's open question.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub awaited: Option<AwaitedAnswer>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_answer: Option<Answer>,
    /// The current run's progress message: how often it was written, and a hash of its text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<(u32, String)>,
    /// The run from which the next one learns the thread's earlier turns.
    pub previous: Option<RunRef>,
    /// The thread's next message waits for this one.
    pub last_message: Option<MessageKey>,
    /// When each run of the last hour was admitted.
    pub admitted: Vec<Timestamp>,
    /// When the thread was last told about a request that was not admitted.
    pub warned_at: Option<Timestamp>,
}

/// What the thread has to know of an open question, to match an answer to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AwaitedAnswer {
    pub id: QuestionId,
    pub since: Timestamp,
    /// This is false if there is nothing to approve, and only a message can answer.
    pub is_decision: bool,
    /// Whether the thread's next message is the answer.
    #[serde(rename = "takes_words")]
    pub accepts_text_answer: bool,
    pub deciders: Vec<String>,
    /// An answer that was taken from the signals, and is not yet in the run.
    pub answer: Option<Answer>,
}

/// Where to find a run in the store.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunRef {
    pub id: RunId,
    /// The sequence of its request in the inbox.
    pub request: u64,
    /// The run has no record at or before this sequence of the journal.
    pub after: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claim {
    Granted,
    /// Somebody else answers for this message, so it can be acknowledged.
    Covered,
    /// Another message holds the thread.
    Busy,
}

impl Head {
    /// Tries to own the thread by inbox message `sequence`. It counts only once a record is stored.
    pub fn claim(&mut self, sequence: u64) -> Claim {
        match self.holder {
            Some(holder) if holder == sequence => {}
            _ if sequence <= self.covered => return Claim::Covered,
            Some(_) => return Claim::Busy,
            None => {}
        }
        self.holder = Some(sequence);
        self.covered = self.covered.max(sequence);
        self.claims = self.claims.saturating_add(1);
        self.wake_at = None;
        Claim::Granted
    }

    /// Claims a thread that has no queue, as a trial's has none.
    pub fn take_over(&mut self) {
        self.claim(self.holder.unwrap_or(self.covered + 1));
    }

    /// Gives the thread up while its current run waits.
    pub fn park(&mut self, until: Timestamp) {
        self.holder = None;
        self.claims = 0;
        self.wake_at = Some(until);
    }

    /// Gives the thread up with no current run. `newest` is its last request, read after this head was.
    pub fn release(&mut self, newest: u64) {
        self.holder = None;
        self.current = None;
        self.claims = 0;
        self.wake_at = None;
        // It never falls, because a server that has only just become leader can answer from behind.
        self.newest = self.newest.max(newest);
        // One wake-up at the back of the queue stands for them all, so a busy thread starves no other.
        self.covered = self.covered.max(newest);
    }

    /// Whether work is ready that no message in the queue answers for.
    pub fn needs_wake(&self) -> bool {
        self.holder.is_none()
            && self.current.is_none()
            && (self.has_backlog() || !self.reopened.is_empty())
    }

    /// Whether the thread has nothing under way, and nothing that an operator retried.
    pub fn has_only_new_work(&self) -> bool {
        let is_resumed = |run: &RunRef| self.resumed.contains(&run.id);
        self.current.is_none() && self.reopened.iter().all(is_resumed)
    }

    pub fn has_backlog(&self) -> bool {
        self.newest > self.cursor
    }

    pub fn is_idle(&self) -> bool {
        self.holder.is_none() && self.current.is_none() && !self.needs_wake()
    }

    /// An idle thread without its runs. It still knows which messages need no delivery.
    pub fn emptied(&self) -> Self {
        Self {
            covered: self.covered,
            cursor: self.cursor,
            newest: self.newest,
            signals: self.signals,
            swept: self.cursor,
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_holders_own_message_takes_a_thread_over() {
        let mut head = Head::default();
        assert_eq!(
            [7, 5, 9, 7].map(|sequence| head.claim(sequence)),
            [Claim::Granted, Claim::Covered, Claim::Busy, Claim::Granted]
        );
        assert_eq!(head.claims, 2);
    }

    #[test]
    fn a_released_message_never_holds_the_thread_again() {
        let mut head = Head {
            cursor: 7,
            ..Head::default()
        };
        head.claim(7);
        head.release(9);
        assert!(head.needs_wake());
        assert_eq!(
            [7, 9, 10].map(|sequence| head.claim(sequence)),
            [Claim::Covered, Claim::Covered, Claim::Granted]
        );
    }
}
