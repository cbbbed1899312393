//! How a message reaches each kind of destination, and how it is found there again.

use std::io::BufRead;
use std::path::Path;

use ratchetd_core::event::{Destination, Envelope, Timestamp};
use ratchetd_core::fault::Fault;
use ratchetd_core::id::{MessageKey, QuestionId};
use ratchetd_core::markdown::without_mentions;
use ratchetd_core::message::{Outgoing, Purpose, Receipt};
use serde_json::{Value, json};

use super::Outbox;
use crate::os::jsonl::Rotated;
use crate::ports::Services;
use crate::store::Store;

const MAX_FILE_BYTES: u64 = 64 << 20;

/// Posts one part of a message. Returns the post's ID, if the destination gives it one.
pub async fn post(
    services: &Services,
    store: &Store,
    to: &Destination,
    key: &MessageKey,
    part: &str,
    buttons: Option<&QuestionId>,
) -> Result<Option<String>, Fault> {
    match to {
        Destination::Chat {
            channel,
            thread: thread_ts,
        } => {
            return services
                .chat()?
                .post(channel, thread_ts.as_deref(), key, part, buttons)
                .await;
        }
        Destination::Mail(envelope) => {
            return services
                .mailer(&envelope.mailbox)?
                .send(envelope, key, part)
                .await
                .map(Some);
        }
        Destination::Forge(conversation) => {
            return services
                .forge(conversation.repo.forge())?
                .comment(conversation, key, part)
                .await;
        }
        Destination::Webhook(name) => services.webhook(name)?.send(key, part).await?,
        Destination::AlertWebhook => services.alert_webhook()?.send(key, part).await?,
        Destination::Nats(subject) => store.outbox().publish_result(subject, key, part).await?,
        Destination::File(path) => append(path, part).map_err(|error| unusable(path, error))?,
    }
    Ok(None)
}

impl Outbox {
    /// Turns a message into the texts that are posted, one for each part.
    pub(super) fn parts(&self, message: &Outgoing) -> Result<Vec<String>, Fault> {
        let text = &message.markdown;
        // Writing a link out undoes its escapes, which can reveal a secret.
        let masked = |parts: Vec<String>| {
            parts
                .iter()
                .map(|part| self.redactor.mask_for_posting(part))
                .collect()
        };
        Ok(match &message.to {
            Destination::Chat { .. } => masked(self.services.chat()?.split(text)),
            Destination::Forge(conversation) => {
                masked(self.services.forge(conversation.repo.forge())?.split(text))
            }
            Destination::Mail(_) | Destination::AlertWebhook => vec![text.clone()],
            Destination::Webhook(_) | Destination::File(_) | Destination::Nats(_) => {
                let status = match &message.purpose {
                    Purpose::Answer(status) => Some(status),
                    _ => None,
                };
                let result = json!({
                    "id": message.key.part(0),
                    "run": message.run,
                    "agent": message.thread.agent(),
                    "thread": message.thread,
                    "status": status,
                    "text": text,
                });
                vec![result.to_string()]
            }
        })
    }

    /// Returns the IDs of our own posts since `since` that carry `key`, oldest first.
    pub(super) async fn find(
        &self,
        to: &Destination,
        key: &MessageKey,
        since: Timestamp,
    ) -> Result<Vec<String>, Fault> {
        match to {
            Destination::Chat {
                channel,
                thread: thread_ts,
            } => {
                self.services
                    .chat()?
                    .find_posts(channel, thread_ts.as_deref(), key, since)
                    .await
            }
            Destination::Forge(conversation) => {
                self.services
                    .forge(conversation.repo.forge())?
                    .find_comments(conversation, key, since)
                    .await
            }
            Destination::File(path) => {
                let file = std::io::BufReader::new(
                    std::fs::File::open(path).map_err(|error| unusable(path, error))?,
                );
                let start = format!("{{\"id\":\"{key}\"");
                Ok(file
                    .lines()
                    .map_while(Result::ok)
                    .filter(|line| line.starts_with(&start))
                    .take(1)
                    .collect())
            }
            // These cannot be asked. Their receivers tell a repeat by its ID.
            Destination::Mail(_)
            | Destination::Webhook(_)
            | Destination::Nats(_)
            | Destination::AlertWebhook => Ok(Vec::new()),
        }
    }

    pub(super) async fn delete(&self, to: &Destination, id: &str) -> Result<(), Fault> {
        match to {
            Destination::Chat { channel, .. } => self.services.chat()?.delete(channel, id).await,
            Destination::Forge(conversation) => {
                self.services
                    .forge(conversation.repo.forge())?
                    .delete_comment(conversation, id)
                    .await
            }
            Destination::Mail(_)
            | Destination::Webhook(_)
            | Destination::File(_)
            | Destination::Nats(_)
            | Destination::AlertWebhook => Ok(()),
        }
    }

    /// Lets a reply to the post `id` continue the thread of `message`, or only decide its question.
    pub(super) async fn link(&self, message: &Outgoing, id: &str) -> Result<(), Fault> {
        let post = match &message.to {
            Destination::Chat {
                channel,
                thread: None,
            } => {
                format!("{}/{id}", self.services.chat()?.channel_id(channel).await?)
            }
            // A briefing often goes to a list, any of whose readers may answer.
            Destination::Mail(envelope) if envelope.references.is_empty() => id.to_owned(),
            Destination::Mail(envelope) => Envelope::reply_name(id, &envelope.to),
            _ => return Ok(()),
        };
        // A reply to a result that was mailed starts a thread of its own. One to a question must reach its run.
        let needs_text = match (&message.to, &message.purpose) {
            (Destination::Mail(envelope), Purpose::Answer(_)) => envelope.references.is_empty(),
            (Destination::Chat { .. }, Purpose::Answer(_) | Purpose::Question) => true,
            _ => false,
        };
        if needs_text {
            let text = self.parts(message)?.join("\n\n");
            self.store.posts().save_text(&post, &text).await?;
        }
        match &message.purpose {
            Purpose::Answer(_) | Purpose::Question => Ok(self
                .store
                .posts()
                .link_thread(&post, &message.thread)
                .await?),
            Purpose::Decision(question) => Ok(self
                .store
                .posts()
                .link_question(&post, &message.thread, question)
                .await?),
            Purpose::Review(_)
            | Purpose::Note
            | Purpose::Edit { .. }
            | Purpose::RemoveBranch(_) => Ok(()),
        }
    }

    /// Rewrites the last part of an earlier message, which is safe to repeat. A post that has gone, or never arrived,
    /// is not worth a dead letter.
    pub(super) async fn edit(
        &self,
        message: &Outgoing,
        of: &MessageKey,
        footer: &str,
    ) -> Result<(), Fault> {
        let Some(Receipt {
            post: Some(id),
            parts: posted @ 1..,
            ..
        }) = self
            .store
            .outbox()
            .receipt(of)
            .await?
            .map(|receipt| receipt.value)
        else {
            return Ok(());
        };
        let last = self
            .parts(message)?
            .into_iter()
            .nth(posted - 1)
            .unwrap_or_default();
        let key = of.part(posted - 1);
        let text = format!("{last}\n\n{}", without_mentions(footer));
        let edited = match &message.to {
            Destination::Chat { channel, .. } => {
                self.services
                    .chat()?
                    .update(channel, &id, &key, text.trim())
                    .await
            }
            Destination::Forge(conversation) => {
                self.services
                    .forge(conversation.repo.forge())?
                    .update_comment(conversation, &id, &key, text.trim())
                    .await
            }
            _ => Ok(()),
        };
        match edited {
            Err(fault @ Fault::Permanent { .. }) => {
                tracing::warn!(run = %message.run, %fault, "cannot update a message");
                Ok(())
            }
            result => result,
        }
    }
}

fn append(path: &Path, json: &str) -> std::io::Result<()> {
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    Rotated {
        path: path.to_owned(),
        largest_file: MAX_FILE_BYTES,
    }
    .append(&json.parse::<Value>()?)?;
    std::fs::File::open(path)?.sync_data()
}

fn unusable(path: &Path, error: std::io::Error) -> Fault {
    Fault::permanent(
        format!("cannot use {}: {error}", path.display()),
        "Let the daemon's user write there.",
    )
}
