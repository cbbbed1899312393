//! A thread's bookkeeping. Every journal record carries all of it, so one read tells who owns the thread.
//!
//! NATS does not fence acknowledgements, so ownership rests on one rule: a message is acknowledged only once
//! the journal shows it covered and not the holder, and such a message never holds the thread again.

use std::collections::BTreeMap;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};

use super::{Asking, DeadLetter, Effect, Entry, Outline};
use crate::event::{Answer, Timestamp};
use crate::id::{MessageKey, QuestionId, RunId};
use crate::message::Outgoing;

const HOUR: TimeDelta = TimeDelta::hours(1);

/// One append to a thread's journal.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Record {
    /// Random for each writer, so that one whose append timed out can tell whether it was stored.
    pub writer: u32,
    /// The sequence of the record that it follows, by which one that the store lost is noticed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<u64>,
    pub head: Head,
    pub entries: Vec<Entry>,
    /// To copy to the outbox once this record is stored, and never before.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<Outgoing>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dead_letter: Option<DeadLetter>,
    /// To list among the open questions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asking: Option<Asking>,
    /// Of a run that this record ends or reopens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outline: Option<Outline>,
    /// The letter of a run that this record reopens.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cleared_letter: Option<String>,
    /// What the run that this record ends leaves behind.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub effects: Vec<Effect>,
}

/// Numbers are sequences in the inbox unless they say otherwise.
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
    /// Claims since the current run last made progress.
    pub claims: u32,
    pub wake_at: Option<Timestamp>,
    /// Retried runs, which go ahead of waiting requests.
    pub reopened: Vec<RunRef>,
    /// Those of them that no operator asked for. They wait for a pause as new requests do.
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
    pub orphans: BTreeMap<RunId, Option<Awaited>>,
    /// The current run's open question.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub awaited: Option<Awaited>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_answer: Option<Answer>,
    /// The current run's progress message: how often it was written, and a hash of its text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<(u32, String)>,
    /// The run from which the next one learns the thread's earlier turns.
    pub previous: Option<RunRef>,
    pub last_message: Option<MessageKey>,
    /// When each run of the last hour was admitted.
    pub admitted: Vec<Timestamp>,
    pub warned_at: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Awaited {
    pub id: QuestionId,
    pub since: Timestamp,
    /// False if there is nothing to approve, and only words can answer it.
    pub is_decision: bool,
    pub takes_words: bool,
    pub deciders: Vec<String>,
    /// Taken from the signals, and not yet in the run.
    pub answer: Option<Answer>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunRef {
    pub id: RunId,
    pub request: u64,
    /// The run has no record at or before this sequence of the journal.
    pub after: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claim {
    Granted,
    /// Somebody else answers for this message, so it can be acknowledged.
    Covered,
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

    /// For a thread that has no queue.
    pub fn seize(&mut self) {
        self.claim(self.holder.unwrap_or(self.covered + 1));
    }

    /// Gives the thread up while its current run waits.
    pub fn park(&mut self, until: Timestamp) {
        (self.holder, self.claims, self.wake_at) = (None, 0, Some(until));
    }

    /// Gives the thread up with no current run. `newest` is its last request, read after this head was.
    pub fn release(&mut self, newest: u64) {
        (self.holder, self.current, self.claims, self.wake_at) = (None, None, 0, None);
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

    /// Keeps `answer` for the run if it is awaited, and wakes a run that is parked.
    pub fn take_answer(&mut self, answer: &Answer, now: Timestamp) {
        if let Some(awaited) = self
            .awaited
            .as_mut()
            .filter(|awaited| awaited.id == answer.question)
        {
            awaited.answer.get_or_insert_with(|| answer.clone());
            self.wake_at = self.wake_at.map(|_| now);
        }
    }

    /// The run that answers for the current one.
    pub fn merged_into(&self) -> Option<&RunId> {
        self.merged.get(&self.current.as_ref()?.request)
    }

    /// Whether another run has taken in this one's request.
    pub fn is_merged(&self, run: &RunRef) -> bool {
        self.merged.contains_key(&run.request)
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
        let Self {
            covered,
            cursor,
            newest,
            signals,
            ..
        } = *self;
        Self {
            covered,
            cursor,
            newest,
            signals,
            swept: cursor,
            ..Self::default()
        }
    }

    /// When the cap of `per_hour` next has room, if it has ever been reached.
    pub fn full_until(&self, per_hour: u32) -> Option<Timestamp> {
        let oldest = self.admitted.len().checked_sub(per_hour as usize)?;
        Some(self.admitted[oldest] + HOUR)
    }

    /// Counts a run at the first moment since `asked_at` at which there was room for it. So a backlog that came
    /// slowly is not held up for being worked through quickly.
    pub fn admit(&mut self, asked_at: Timestamp, per_hour: u32) {
        let not_before = self.admitted.last().copied().max(self.full_until(per_hour));
        let at = not_before.map_or(asked_at, |earliest| earliest.max(asked_at));
        self.admitted.retain(|earlier| at - *earlier < HOUR);
        self.admitted.push(at);
    }

    /// Takes the current run out of the count. Chatter gets no reply, so it cannot be part of a loop.
    pub fn forgive(&mut self) {
        self.admitted.pop();
    }

    /// For a reply to a request that was not admitted. True at most once an hour: answering a looping bot each
    /// time would keep the loop going.
    pub fn may_warn(&mut self, at: Timestamp) -> bool {
        let is_news = self.warned_at.is_none_or(|told| at - told >= HOUR);
        if is_news {
            self.warned_at = Some(at);
        }
        is_news
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_holders_own_message_takes_a_thread_over() {
        let mut head = Head::default();
        assert_eq!(
            [7, 5, 9, 7].map(|s| head.claim(s)),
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
            [7, 9, 10].map(|s| head.claim(s)),
            [Claim::Covered, Claim::Covered, Claim::Granted]
        );
    }

    #[test]
    fn the_cap_is_a_sliding_hour_and_is_told_once() {
        let at = |minutes| Timestamp::UNIX_EPOCH + TimeDelta::minutes(minutes);
        let mut head = Head::default();
        let full_until = [0, 30, 40, 41, 200, 201].map(|minute| {
            head.admit(at(minute), 2);
            head.full_until(2)
        });
        assert_eq!(
            full_until,
            [None, Some(60), Some(90), Some(120), None, Some(260)].map(|it| it.map(at))
        );
        assert_eq!(
            [40, 59, 61, 100].map(|m| head.may_warn(at(m))),
            [true, false, false, true]
        );
    }
}
