//! Follows each mailbox that a trigger names. Its cursor moves only past mail that is stored or passed over.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use axum::Router;
use chrono::{TimeDelta, Utc};
use ratchetd_core::event::{Bookmark, Envelope, MailCursor, Origin, Post, Request, Timestamp};
use ratchetd_core::fault::Fault;
use ratchetd_core::id::{EventId, ThreadId, digest};
use ratchetd_core::text::clip;
use serde_json::json;

use super::{Account, Folder, Letter, Search};
use crate::config::{Agent, MailTrigger, has_keyword};
use crate::os::shutdown::Shutdown;
use crate::runtime::intake::{IntakeContext, Listener, Pace};
use crate::store::{Error, Restored};

/// The text comes first in a message, and attachments are not read.
const FETCHED_BYTES: usize = 1 << 20;
const MAX_TEXT_LEN: usize = 40_000;
/// For mail that was written well before it arrived.
const OVERLAP: TimeDelta = TimeDelta::days(1);

pub struct MailIntake(pub IntakeContext);

impl Listener for MailIntake {
    fn start(self: Arc<Self>, shutdown: &Shutdown) -> anyhow::Result<Router> {
        let context = &self.0;
        let triggers = context
            .config
            .agents
            .values()
            .flat_map(|agent| &agent.on.mail);
        for name in triggers
            .map(|trigger| trigger.mailbox.clone())
            .collect::<BTreeSet<_>>()
        {
            let listener = Watch {
                context: context.clone(),
                key: format!("mailbox-{name}"),
                name,
            };
            context.connections.starting(
                &listener.key,
                format!("the mailbox {} is not open yet", listener.name),
            );
            shutdown.spawn_until_stop(async move {
                let mut pace = Pace::new();
                loop {
                    let Err(fault) = listener.follow().await;
                    listener.context.connections.down(
                        &listener.key,
                        format!("the mailbox {} is not being read: {fault}", listener.name),
                    );
                    pace.wait_after(&fault).await;
                }
            });
        }
        Ok(Router::new())
    }
}

struct Watch {
    context: IntakeContext,
    name: String,
    key: String,
}

impl Watch {
    async fn follow(&self) -> Result<Infallible, Fault> {
        let (account, store) = (
            super::account(&self.context.services, &self.name)?,
            &self.context.store,
        );
        let (place, mut folder) = (
            [
                &self.name,
                account.settings.user(),
                &account.settings.folder,
            ],
            account.open().await?,
        );
        let (now, validity, next_uid) = (Utc::now(), folder.validity, folder.next_uid);
        let restored = store.backups().last_restore().await?;
        let read_from = |cursor: MailCursor| Restored::read_from(restored, cursor.times.read_to);
        let mut cursor = match store.triggers().mail_cursor(&place).await? {
            Some(cursor)
                if cursor.validity == validity && read_from(cursor) == cursor.times.read_to =>
            {
                cursor
            }
            Some(cursor) => {
                let times = Bookmark {
                    read_to: read_from(cursor),
                    ..cursor.times
                };
                self.read_again(account, &mut folder, times).await?;
                MailCursor {
                    validity,
                    next_uid,
                    times: Bookmark {
                        read_to: now,
                        ..times
                    },
                }
            }
            None => MailCursor {
                validity,
                next_uid,
                times: Bookmark {
                    began: now,
                    read_to: now,
                },
            },
        };
        store.triggers().advance_mail_cursor(&place, cursor).await?;
        loop {
            let uids = folder
                .search(&Search {
                    first_uid: cursor.next_uid,
                    ..Search::default()
                })
                .await?;
            self.context.connections.up(&self.key);
            for uid in uids {
                if let Some(letter) = folder.fetch(uid, FETCHED_BYTES).await? {
                    self.take(account, &letter).await?;
                    cursor.times.read_to = letter.arrived.unwrap_or(now).min(Utc::now());
                }
                cursor.next_uid = uid.saturating_add(1);
                store.triggers().advance_mail_cursor(&place, cursor).await?;
            }
            folder = folder.wait().await?;
        }
    }

    /// After the server has numbered its mail afresh, or the store has lost requests. What was taken before is refused as a duplicate.
    async fn read_again(
        &self,
        account: &Account,
        folder: &mut Folder,
        times: Bookmark,
    ) -> Result<(), Fault> {
        let retention = &self.context.config.settings.retention;
        let since = (times.read_to - OVERLAP)
            .max(times.began)
            .max(Utc::now() - retention.runs.max(retention.keys));
        let is_since = |time: Option<Timestamp>, slack: TimeDelta| {
            time.is_none_or(|time| (time + slack).timestamp() >= since.timestamp())
        };
        for uid in folder
            .search(&Search {
                since: Some(since),
                ..Search::default()
            })
            .await?
        {
            // A migration can make every message arrive today, so its own date must be recent too.
            if let Some(letter) = folder.fetch(uid, FETCHED_BYTES).await?
                && is_since(letter.arrived, TimeDelta::zero())
            {
                if is_since(letter.written, TimeDelta::minutes(10)) {
                    self.take(account, &letter).await?;
                } else {
                    let reason = "the server renumbered its mail, and this one is dated before the last that was read";
                    self.context
                        .activity
                        .pass_over("mail", &self.name, None, reason);
                }
            }
        }
        Ok(())
    }

    async fn take(&self, account: &Account, letter: &Letter) -> Result<(), Error> {
        let pass_over = |agent: Option<&str>, reason| {
            self.context
                .activity
                .pass_over("mail", &self.name, agent, reason)
        };
        let Ok(sender) = account
            .correspondent(letter)
            .map_err(|reason| pass_over(None, reason))
        else {
            return Ok(());
        };
        for agent in self
            .context
            .config
            .agents
            .values()
            .filter(|agent| agent.on.mail.iter().any(|on| on.mailbox == self.name))
        {
            if let Err(reason) = self.offer(agent, letter, sender).await? {
                pass_over(Some(&agent.name), reason);
            }
        }
        Ok(())
    }

    async fn offer(
        &self,
        agent: &Agent,
        letter: &Letter,
        sender: &str,
    ) -> Result<Result<(), &'static str>, Error> {
        let admitting: Vec<_> = agent
            .on
            .mail
            .iter()
            .filter(|on| on.mailbox == self.name && on.admits(sender))
            .collect();
        let Some(first) = admitting.first() else {
            return Ok(Err("its sender is not in the trigger's `from`"));
        };
        let (store, thread) = (
            &self.context.store,
            self.thread(agent, letter, sender).await?,
        );
        let post = self.answered_post(agent, letter).await?;
        let trigger = match admitting
            .iter()
            .find(|trigger| has_keyword(&trigger.keywords, &letter.subject))
        {
            Some(trigger) => trigger,
            None if post.is_some() || store.inbox().newest_sequence(&thread.key()).await? > 0 => {
                first
            }
            None => return Ok(Err("its subject lacks the trigger's keywords")),
        };
        let mut request = Request {
            post,
            ..self.request(agent, trigger, letter, sender, thread)
        };
        if store.inbox().find(&request.run_id()).await?.is_some() {
            return Ok(Ok(()));
        }
        let (tally, most) = (
            ["mail", &agent.name, &sender.to_lowercase()],
            trigger.runs_per_hour,
        );
        if !store
            .triggers()
            .admit(&tally, &letter.key, most, TimeDelta::hours(1))
            .await?
        {
            request.past_limit = Some(format!("`runs_per_hour`, which is {most} for each sender"));
        }
        self.context.submit(&request).await.map(|_| Ok(()))
    }

    /// The result of the agent's, such as a briefing, that `letter` replies to.
    async fn answered_post(&self, agent: &Agent, letter: &Letter) -> Result<Option<Post>, Error> {
        let store = &self.context.store;
        for id in &letter.references {
            let thread = store.posts().thread(id).await?;
            if thread.is_some_and(|thread| thread.agent() == agent.name)
                && let Some(text) = store.posts().text(id).await?
            {
                return Ok(Some(Post {
                    text,
                    is_restricted: false,
                }));
            }
        }
        Ok(None)
    }

    /// That of the newest mail of the agent's own that it refers to, or else that of the first message it names.
    /// A thread has one correspondent: anyone in Cc knows its IDs, and must not be shown its other turns.
    async fn thread(
        &self,
        agent: &Agent,
        letter: &Letter,
        sender: &str,
    ) -> Result<ThreadId, Error> {
        for post in letter
            .references
            .iter()
            .rev()
            .flat_map(|id| [Envelope::reply_name(id, sender), id.clone()])
        {
            if let Some(thread) = self
                .context
                .store
                .posts().thread(&post)
                .await?
                .filter(|thread| thread.agent() == agent.name)
                // A result often goes to a list, and each reader who answers it gets a thread of their own.
                && self.context.store.posts().text(&post).await?.is_none()
            {
                return Ok(thread);
            }
        }
        let first = letter
            .references
            .first()
            .or(letter.id.as_ref())
            .unwrap_or(&letter.key);
        Ok(ThreadId::new(
            &agent.name,
            "mail",
            format_args!("{}/{}", self.name, digest(&[first, &sender.to_lowercase()])),
        ))
    }

    fn request(
        &self,
        agent: &Agent,
        trigger: &MailTrigger,
        letter: &Letter,
        sender: &str,
        thread: ThreadId,
    ) -> Request {
        let (
            Letter {
                subject,
                attachments,
                ..
            },
            text,
        ) = (letter, clip(&letter.text, MAX_TEXT_LEN));
        let task = match &trigger.task {
            Some(task) => task.fill(&json!({ "from": sender, "subject": subject, "text": text })),
            None if text.is_empty() => format!("(The mail has only its subject.) {subject}"),
            None => text.to_string(),
        };
        let is_reply = subject
            .get(..3)
            .is_some_and(|start| start.eq_ignore_ascii_case("re:"));
        let reply = Envelope {
            mailbox: self.name.clone(),
            to: sender.to_owned(),
            subject: if is_reply {
                subject.clone()
            } else {
                format!("Re: {subject}")
            },
            references: letter
                .references
                .iter()
                .chain(&letter.id)
                .cloned()
                .collect(),
        };
        let mut about =
            json!({ "from": sender, "subject": subject, "attachments_not_read": attachments });
        if !task.contains(&*text) {
            about["text"] = json!(text);
        }
        if letter.is_cut || letter.text.len() > MAX_TEXT_LEN {
            about["note"] = json!("only its beginning was read");
        }
        let event = EventId::new(
            "mail",
            "message",
            format_args!("{}/{}", self.name, letter.key),
        );
        let request = Request::new(
            event,
            thread,
            Origin::Mail(reply),
            task,
            agent.is_shadow,
            Utc::now(),
        );
        Request {
            intent: trigger.intent.clone(),
            said: trigger.task.as_ref().map(|_| text.to_string()),
            ..request.with_context(format!("This came by mail: {about}"))
        }
    }
}
