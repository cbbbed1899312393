//! The old messages at the start of one stream, and the cheapest way to remove the garbage among them.

use std::collections::HashSet;
use std::ops::Range;

use ratchetd_core::event::Timestamp;

use super::Sweep;
use crate::store::Error;
use crate::store::nats::{Floor, JsonStream, Listed, Payloads};

/// Fewer messages than this are cheaper to delete one by one.
pub const MIN_PURGE: usize = 8;

#[derive(Default)]
pub struct Listing {
    /// Every message that the stream has up to `through`, oldest first.
    pub messages: Vec<Listed>,
    pub through: u64,
    /// The sequences of the messages that nothing needs, now or ever again.
    garbage: HashSet<u64>,
}

/// The positions in a listing whose garbage goes now.
#[derive(Debug, PartialEq)]
struct Plan {
    /// This many messages at the start are all garbage.
    start: usize,
    /// These are behind a long-lived message, where no purge reaches.
    blocked: Range<usize>,
}

impl Listing {
    /// Adds the messages that were stored before `time`, without their payloads.
    pub async fn extend(&mut self, stream: &JsonStream, time: Timestamp) -> Result<(), Error> {
        let more = stream.list_before(">", self.through, time, Payloads::Skip, |_, _| {});
        self.add(more.await?);
        Ok(())
    }

    pub fn add(&mut self, more: Vec<Listed>) {
        self.through = more.last().map_or(self.through, |last| last.sequence);
        self.messages.extend(more);
    }

    pub fn mark_garbage(&mut self, is_garbage: impl Fn(&Listed) -> bool) {
        let found = self.messages.iter().filter(|message| is_garbage(message));
        self.garbage.extend(found.map(|message| message.sequence));
    }

    pub fn is_garbage(&self, message: &Listed) -> bool {
        self.garbage.contains(&message.sequence)
    }

    /// Returns the subjects of the needed messages that were stored before `overdue`, oldest first. It returns none
    /// if moving them would cost more than deleting the garbage one by one.
    pub fn subjects_to_move(&self, overdue: Timestamp) -> Vec<String> {
        let mut seen = HashSet::new();
        let mut subjects = Vec::new();
        for message in &self.messages {
            if message.stored_at < overdue
                && !self.is_garbage(message)
                && seen.insert(&message.subject)
            {
                subjects.push(message.subject.clone());
            }
        }
        if 2 * subjects.len() > self.garbage.len() {
            subjects.clear();
        }
        subjects
    }

    /// The garbage behind a needed message waits if that message was stored at or after `overdue`.
    fn plan(&self, overdue: Option<Timestamp>) -> Plan {
        let count = self.messages.len();
        let is_needed = |message: &Listed| !self.is_garbage(message);
        let is_recent = |message: &Listed| overdue.is_some_and(|time| message.stored_at >= time);
        let start = self.messages.iter().position(is_needed).unwrap_or(count);
        let mut messages = self.messages.iter();
        let end = messages.position(|message| is_needed(message) && is_recent(message));
        Plan {
            start,
            blocked: start..end.unwrap_or(count),
        }
    }

    fn garbage_in(&self, range: Range<usize>) -> Vec<Listed> {
        let messages = self.messages[range].iter();
        Vec::from_iter(messages.filter(|message| self.is_garbage(message)).cloned())
    }

    fn forget(&mut self, removed: &[Listed]) {
        let removed: HashSet<u64> = removed.iter().map(|message| message.sequence).collect();
        self.messages
            .retain(|message| !removed.contains(&message.sequence));
        self.garbage.retain(|sequence| !removed.contains(sequence));
    }
}

impl Sweep<'_> {
    /// Removes the garbage in `listing`. With no `overdue` all of it goes now, and otherwise some may wait for a purge.
    pub(super) async fn remove(
        &self,
        stream: &JsonStream,
        listing: &mut Listing,
        overdue: Option<Timestamp>,
    ) -> Result<(), Error> {
        // A purge would leave their objects behind.
        let mut large = listing.garbage_in(0..listing.messages.len());
        large.retain(|message| message.has_object);
        remove_each(stream, &large).await?;
        listing.forget(&large);

        let plan = listing.plan(overdue);
        let mut garbage = listing.garbage_in(0..plan.start);
        let blocked = listing.garbage_in(plan.blocked.clone());
        let mut purged = 0;
        if garbage.len() >= MIN_PURGE && self.may_purge(stream) {
            purged = self.purge(stream, &garbage).await?;
            // What the purge of a large stream has left goes with a later one.
            let may_wait = overdue.is_some() && plan.blocked.is_empty();
            if may_wait && purged + 1 < garbage.len() {
                garbage.truncate(purged);
            }
        }
        garbage.extend(blocked);
        remove_each(stream, &garbage[purged..]).await?;
        listing.forget(&garbage);
        Ok(())
    }

    /// A purge would also take the messages that the stream counts but cannot read, and the census, which does not
    /// know where they are, would then overlook as many new ones.
    pub(super) fn may_purge(&self, stream: &JsonStream) -> bool {
        let count = self.census.streams.get(&stream.name);
        count.is_none_or(|count| count.unreadable == 0)
    }

    /// Removes as many as it can of `garbage`, the stream's first messages, and returns how many.
    async fn purge(&self, stream: &JsonStream, garbage: &[Listed]) -> Result<usize, Error> {
        let count = stream.count_purgeable(garbage).await?;
        if count == 0 {
            return Ok(0);
        }
        // The server refuses a delete while a backup is reading the stream. A purge would pull its blocks away.
        stream.remove_listed(&garbage[0]).await?;
        let floor = Floor {
            sequence: garbage[count].sequence,
            stored_at: garbage[count].stored_at,
        };
        stream.count_as_removed(count - 1);
        self.store.census().note_purge(stream, floor).await?;
        stream.purge_to(floor).await?;
        Ok(count)
    }
}

pub async fn remove_each(stream: &JsonStream, messages: &[Listed]) -> Result<(), Error> {
    for message in messages {
        stream.remove_listed(message).await?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_timestamp(second, 0).unwrap()
    }

    /// Each letter is the subject of a message, one second after the last. An `x` is garbage.
    fn listing(subjects: &str) -> Listing {
        let messages = subjects.chars().zip(0..).map(|(subject, index)| Listed {
            sequence: index as u64 + 1,
            subject: subject.to_string(),
            stored_at: at(index),
            bytes: 1,
            has_object: false,
        });
        let mut listing = Listing::default();
        listing.add(messages.collect());
        listing.mark_garbage(|message| message.subject == "x");
        listing
    }

    #[test]
    fn garbage_waits_only_behind_a_message_that_may_soon_go_too() {
        let listing = listing("xxaxxbxx");
        let plan = |blocked| Plan { start: 2, blocked };
        assert_eq!(listing.plan(Some(at(2))), plan(2..2));
        assert_eq!(listing.plan(Some(at(3))), plan(2..5));
        assert_eq!(listing.plan(None), plan(2..8));
    }

    #[test]
    fn long_lived_subjects_move_only_if_that_pays() {
        assert_eq!(listing("abaxxxxc").subjects_to_move(at(7)), ["a", "b"]);
        assert!(listing("abaxxxc").subjects_to_move(at(6)).is_empty());
    }
}
