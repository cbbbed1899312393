//! Lists the old messages of the streams that hold threads, and removes those that the verdicts call garbage.
//!
//! The journals and the outbox hold most of a run's messages, so there a long-lived thread is moved out of the way
//! of the purge. The other streams' sequences are names that must last, so what lies behind one goes singly.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use ratchetd_core::id::ThreadKey;
use ratchetd_core::message::{Outgoing, Receipt};

use super::Sweep;
use super::listing::Listing;
use super::threads::{Requests, Traces, Verdict, Verdicts, last_record};
use crate::store::nats::{Bundling, JOURNAL_SHARDS, JsonStream, Listed, Payloads, parse};
use crate::store::{Error, Store};

/// An outline is stored within this time of the record that it is for.
const OUTLINE_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Listings {
    journals: [Listing; JOURNAL_SHARDS],
    events: Listing,
    runs: Listing,
    signals: Listing,
    timers: Listing,
    pub outbox: Listing,
    /// The keys whose last listed receipt says that the message was sent or given up.
    settled: HashSet<String>,
}

/// Listing.
impl<'s> Sweep<'s> {
    pub(super) async fn list_old_messages(&self, listings: &mut Listings) -> Result<(), Error> {
        let streams = self.store.streams();
        let (runs, keys) = (self.runs_cutoff, self.keys_cutoff);
        for shard in 0..JOURNAL_SHARDS {
            let journal = &streams.journals[shard];
            listings.journals[shard].extend(journal, runs).await?;
        }
        listings.events.extend(&streams.events, runs).await?;
        let outlines = runs + OUTLINE_DELAY;
        listings.runs.extend(&streams.runs, outlines).await?;
        listings.signals.extend(&streams.signals, keys).await?;
        listings.timers.extend(&streams.timers, keys).await?;

        let settled = &mut listings.settled;
        let note_receipt = |subject: &str, payload: &[u8]| {
            if let Some(key) = subject.strip_prefix("sent.") {
                match parse::<Receipt>(subject, payload) {
                    Ok(receipt) if receipt.state.is_final() => settled.insert(key.to_owned()),
                    Ok(_) | Err(_) => settled.remove(key),
                };
            }
        };
        let after = listings.outbox.through;
        let more = streams
            .outbox
            .list_before(">", after, keys, Payloads::Fetch, note_receipt);
        listings.outbox.add(more.await?);
        Ok(())
    }

    /// Sorts the listed messages by the hashes of their threads.
    pub(super) fn traces<'a>(
        &self,
        listings: &'a Listings,
        verdicts: &Verdicts,
    ) -> HashMap<&'a str, Traces<'a>>
    where
        's: 'a,
    {
        let mut by_thread = HashMap::<&str, Traces>::new();
        let journals = self.store.streams().journals.iter();
        for (journal, listing) in journals.zip(&listings.journals) {
            for message in &listing.messages {
                if let Some(hash) = thread_hash(message) {
                    let traces = by_thread.entry(hash).or_default();
                    traces.last_record = Some((journal, &message.subject, message.sequence));
                    traces.has_leftovers |=
                        message.sequence < verdict_on(message, verdicts).records_below;
                }
            }
        }
        let others = [
            &listings.events,
            &listings.runs,
            &listings.signals,
            &listings.timers,
            &listings.outbox,
        ];
        for message in others.iter().flat_map(|listing| &listing.messages) {
            let Some(hash) = thread_hash(message) else {
                continue;
            };
            let traces = by_thread.entry(hash).or_default();
            if traces.key.is_none() {
                traces.key = ThreadKey::in_subject(&message.subject);
            }
            let stored_at = message.stored_at;
            if is_request(message) {
                traces.requests = Some(Requests {
                    first_at: traces.requests.map_or(stored_at, |known| known.first_at),
                    last_at: stored_at,
                    last_sequence: message.sequence,
                });
            } else if stored_at < self.keys_cutoff {
                traces.last_other_at = traces.last_other_at.max(Some(stored_at));
            }
        }
        by_thread
    }
}

/// Removing.
impl Sweep<'_> {
    pub(super) async fn remove_garbage(
        &self,
        listings: &mut Listings,
        verdicts: &mut Verdicts,
    ) -> Result<(), Error> {
        let streams = self.store.streams();
        self.mark_garbage(listings, verdicts);
        // Lists of runs are made from the outlines, so those never wait. No request can go before its outlines.
        self.remove(&streams.runs, &mut listings.runs, None).await?;

        let overdue = self.runs_cutoff - self.grace;
        for shard in 0..JOURNAL_SHARDS {
            let (journal, listing) = (&streams.journals[shard], &mut listings.journals[shard]);
            let subjects = listing.subjects_to_move(overdue);
            move_journals(journal, &subjects, listing.through, verdicts).await?;
            mark_records(listing, verdicts);
            self.remove(journal, listing, Some(overdue)).await?;
        }

        let overdue = self.keys_cutoff - self.grace;
        let subjects = listings.outbox.subjects_to_move(overdue);
        move_messages(self.store, &subjects, listings).await?;
        let overdue = Some(overdue);
        self.remove(&streams.events, &mut listings.events, overdue)
            .await?;
        self.remove(&streams.signals, &mut listings.signals, overdue)
            .await?;
        self.remove(&streams.timers, &mut listings.timers, overdue)
            .await?;
        self.remove(&streams.outbox, &mut listings.outbox, overdue)
            .await?;

        let messages = listings.outbox.messages.iter();
        let keys = HashSet::<&str>::from_iter(messages.map(|message| last_token(&message.subject)));
        listings.settled.retain(|key| keys.contains(key.as_str()));
        Ok(())
    }

    fn mark_garbage(&self, listings: &mut Listings, verdicts: &Verdicts) {
        let is_orphan = |message: &Listed| {
            let is_filler = message.subject.starts_with("gap.");
            let gone_before = if is_filler {
                self.keys_cutoff
            } else {
                verdict_on(message, verdicts).gone_before
            };
            message.stored_at < gone_before
        };

        let mut expired_runs = HashSet::new();
        for message in &listings.events.messages {
            if is_request(message) && message.sequence <= verdict_on(message, verdicts).runs_through
            {
                expired_runs.insert(last_token(&message.subject));
            }
        }
        listings.runs.mark_garbage(|message| {
            let run = last_token(&message.subject).split('-').next();
            run.is_some_and(|run| expired_runs.contains(run)) || is_orphan(message)
        });
        for listing in &mut listings.journals {
            mark_records(listing, verdicts);
            listing.mark_garbage(|message| thread_hash(message).is_none() && is_orphan(message));
        }
        listings.events.mark_garbage(|message| {
            if is_request(message) {
                return message.sequence <= verdict_on(message, verdicts).requests_through;
            }
            is_orphan(message)
        });
        listings.signals.mark_garbage(is_orphan);
        listings.timers.mark_garbage(is_orphan);

        // A message and its receipts end with the same key, and go together. A filler has no key.
        let mut expired_keys = HashSet::new();
        for message in &listings.outbox.messages {
            let key = last_token(&message.subject);
            if is_orphan(message) && listings.settled.contains(key) {
                expired_keys.insert(key.to_owned());
            }
        }
        listings.outbox.mark_garbage(|message| {
            expired_keys.contains(last_token(&message.subject))
                || (thread_hash(message).is_none() && is_orphan(message))
        });
    }
}

fn mark_records(listing: &mut Listing, verdicts: &Verdicts) {
    listing.mark_garbage(|message| message.sequence < verdict_on(message, verdicts).records_below);
}

/// Moves the journals on `subjects` past sequence `through`. It stops at one that cannot move, since no purge will
/// pass that.
async fn move_journals(
    journal: &JsonStream,
    subjects: &[String],
    through: u64,
    verdicts: &mut Verdicts,
) -> Result<(), Error> {
    for subject in subjects {
        let verdict = verdicts.entry(last_token(subject).to_owned()).or_default();
        if verdict.is_too_large_to_move || !subject.starts_with("j.") {
            break;
        }
        let last = last_record(journal, subject).await?;
        // A move would take the thread from its holder.
        let Some((last, _)) = last.filter(|(_, head)| head.holder.is_none()) else {
            break;
        };
        match journal.move_history(&last, through).await {
            Ok(Bundling::Done(sequence)) => {
                verdict.records_below = verdict.records_below.max(sequence);
            }
            Ok(Bundling::TooLarge) => {
                verdict.is_too_large_to_move = true;
                break;
            }
            Err(Error::Conflict) => break,
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Moves the messages and receipts on `subjects` past the listing. It stops at one that a sender may be working on.
async fn move_messages(
    store: &Store,
    subjects: &[String],
    listings: &mut Listings,
) -> Result<(), Error> {
    let outbox = &store.streams().outbox;
    let mut moved = HashSet::new();
    for subject in subjects {
        let key = last_token(subject);
        if !listings.settled.contains(key) || would_wait(store, subject).await? {
            break;
        }
        // A message takes its receipt along, so that the two are next listed together.
        for subject in [subject.clone(), format!("sent.{key}")] {
            if !moved.contains(&subject)
                && let Some(last) = outbox.last_raw(&subject).await?
                && last.sequence() <= listings.outbox.through
            {
                outbox.move_value(&last).await?;
            }
            moved.insert(subject);
        }
    }
    let listing = &mut listings.outbox;
    listing.mark_garbage(|message| moved.contains(&message.subject));
    Ok(())
}

/// Returns whether a copy of the message on `subject` would wait in the senders' queue for the one before it.
async fn would_wait(store: &Store, subject: &str) -> Result<bool, Error> {
    if !subject.starts_with("out.") {
        return Ok(false);
    }
    let message = store.streams().outbox.last::<Outgoing>(subject).await?;
    match message.and_then(|message| message.value.after) {
        Some(earlier) => Ok(!store.outbox().is_settled(&earlier).await?),
        None => Ok(false),
    }
}

fn verdict_on(message: &Listed, verdicts: &Verdicts) -> Verdict {
    let verdict = thread_hash(message).and_then(|hash| verdicts.get(hash));
    verdict.copied().unwrap_or_default()
}

/// A subject that names a thread has its hash as the third token. Those of receipts and fillers have only two.
fn thread_hash(message: &Listed) -> Option<&str> {
    message.subject.split('.').nth(2)
}

fn last_token(subject: &str) -> &str {
    subject.rsplit('.').next().unwrap_or_default()
}

fn is_request(message: &Listed) -> bool {
    message.subject.starts_with("ev.")
}
