//! STATE: what triggers remember between events.

use std::num::NonZeroUsize;

use chrono::{TimeDelta, Utc};

use super::{Error, Store};
use crate::event::{MailCursor, Timestamp};
use crate::id::{QuestionId, ThreadId, digest};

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
                    known.validity != cursor.validity || known.next_uid < cursor.next_uid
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
