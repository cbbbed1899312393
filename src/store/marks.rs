//! STATE: what triggers remember between events.

use std::num::NonZeroUsize;

use chrono::{TimeDelta, Utc};
use ratchetd_core::event::{MailCursor, Timestamp, TriggerLog};
use ratchetd_core::id::{QuestionId, ThreadId, digest};
use serde_json::Value;

use super::{Error, Store};

impl Store {
    /// So that a reply to `post`, which began a conversation of its own, continues `thread`.
    pub async fn link_post(&self, post: &str, thread: &ThreadId) -> Result<(), Error> {
        self.0
            .state
            .write_once(&post_subject(post), thread)
            .await
            .map(drop)
    }

    pub async fn thread_of_post(&self, post: &str) -> Result<Option<ThreadId>, Error> {
        Ok(self
            .0
            .state
            .last(&post_subject(post))
            .await?
            .map(|stored| stored.value))
    }

    /// Keeps what the readers of `post` can see, so that a reply can be answered from that alone.
    pub async fn save_post_text(&self, post: &str, text: &str) -> Result<(), Error> {
        let subject = post_subject(&format!("text/{post}"));
        self.0.state.write_once(&subject, &text).await.map(drop)
    }

    pub async fn post_text(&self, post: &str) -> Result<Option<String>, Error> {
        let subject = post_subject(&format!("text/{post}"));
        let stored = self.0.state.last(&subject).await?;
        Ok(stored.map(|stored| stored.value))
    }

    /// So that a decision under `post` is about `question`, and no later one.
    pub async fn link_question(
        &self,
        post: &str,
        thread: &ThreadId,
        question: &QuestionId,
    ) -> Result<(), Error> {
        self.0
            .state
            .write_once(
                &post_subject(&format!("question/{post}")),
                &(thread, question),
            )
            .await
            .map(drop)
    }

    pub async fn question_of_post(
        &self,
        post: &str,
    ) -> Result<Option<(ThreadId, QuestionId)>, Error> {
        Ok(self
            .0
            .state
            .last(&post_subject(&format!("question/{post}")))
            .await?
            .map(|stored| stored.value))
    }

    /// Counts `event` under `tally`, unless `most` others came within `period`. Counting it again changes nothing.
    pub async fn count_in(
        &self,
        tally: &[&str],
        event: &str,
        most: NonZeroUsize,
        period: TimeDelta,
    ) -> Result<bool, Error> {
        type Counted = Vec<(Timestamp, String)>;
        let now = Utc::now();
        let is_in = |all: &Counted| all.iter().any(|(_, counted)| counted == event);
        let with_event = |all: Option<&Counted>| {
            let mut recent: Counted = all
                .into_iter()
                .flatten()
                .filter(|(at, _)| now - *at < period)
                .cloned()
                .collect();
            (!all.is_some_and(is_in) && recent.len() < most.get()).then(|| {
                recent.push((now, event.to_owned()));
                recent
            })
        };
        let before = self
            .update(&format!("state.tally.{}", digest(tally)), with_event)
            .await?;
        Ok(before.as_ref().is_some_and(is_in) || with_event(before.as_ref()).is_some())
    }

    /// Puts `event` in the open burst of `source`, or opens one that closes at `closes_at`. Returns the time at
    /// which the event's burst closes. Every delivery of one event gets the same answer.
    pub async fn join_burst(
        &self,
        source: &str,
        event: &str,
        closes_at: Timestamp,
    ) -> Result<Timestamp, Error> {
        let now = Utc::now();
        let is_open = |burst: &Timestamp| *burst > now;
        let open_one = |last: Option<&Timestamp>| (!last.is_some_and(is_open)).then_some(closes_at);
        let subject = format!("state.burst.{}", digest(&[source]));
        let last = self.update(&subject, open_one).await?;
        let burst = last.filter(is_open).unwrap_or(closes_at);

        // Two deliveries can fall on either side of a burst's end. The first to be noted here decides.
        let subject = format!("state.tally.{}", digest(&["burst", source, event]));
        let note_once = |noted: Option<&Timestamp>| noted.is_none().then_some(burst);
        Ok(self.update(&subject, note_once).await?.unwrap_or(burst))
    }

    /// Notes that `triggers` are the agent's from `now` on. It forgets those that were replaced before `horizon`.
    pub async fn log_triggers(
        &self,
        agent: &str,
        triggers: &Value,
        now: Timestamp,
        horizon: Timestamp,
    ) -> Result<TriggerLog, Error> {
        let updated = |known: Option<&TriggerLog>| {
            let mut past = known.map(|log| log.past.clone()).unwrap_or_default();
            if let Some(log) = known.filter(|log| log.current != *triggers) {
                past.push((now, log.current.clone()));
            }
            past.retain(|(replaced_at, _)| *replaced_at > horizon);
            TriggerLog {
                current: triggers.clone(),
                past,
            }
        };
        let change =
            |known: Option<&TriggerLog>| Some(updated(known)).filter(|log| Some(log) != known);
        let before = self
            .update(&format!("state.triggers.{agent}"), change)
            .await?;
        Ok(updated(before.as_ref()))
    }

    /// The due instant of the schedule's newest run that succeeded.
    pub async fn last_success(
        &self,
        agent: &str,
        schedule: &str,
    ) -> Result<Option<Timestamp>, Error> {
        Ok(self
            .0
            .state
            .last(&format!("state.succeeded.{agent}.{schedule}"))
            .await?
            .map(|stored| stored.value))
    }

    pub async fn note_success(
        &self,
        agent: &str,
        schedule: &str,
        due: Timestamp,
    ) -> Result<(), Error> {
        let later = |known: Option<&Timestamp>| (Some(&due) > known).then_some(due);
        self.update(&format!("state.succeeded.{agent}.{schedule}"), later)
            .await
            .map(drop)
    }

    pub async fn mail_cursor(&self, folder: &[&str]) -> Result<Option<MailCursor>, Error> {
        Ok(self
            .0
            .state
            .last(&format!("state.mail.{}", digest(folder)))
            .await?
            .map(|stored| stored.value))
    }

    /// Another daemon may be further on.
    pub async fn move_mail_cursor(&self, folder: &[&str], cursor: MailCursor) -> Result<(), Error> {
        let moved = |known: Option<&MailCursor>| {
            known
                .is_none_or(|known| {
                    let is_further = (known.next_uid, known.times.read_to)
                        < (cursor.next_uid, cursor.times.read_to);
                    known.validity != cursor.validity || is_further
                })
                .then_some(cursor)
        };
        self.update(&format!("state.mail.{}", digest(folder)), moved)
            .await
            .map(drop)
    }
}

fn post_subject(post: &str) -> String {
    format!("state.post.{}", digest(&[post]))
}
