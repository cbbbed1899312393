//! One open IMAP folder. Each command's own status is checked, because a failed search must never pass for an empty
//! one.

mod open;

use std::fmt::{Debug, Display};
use std::time::Duration;

use async_imap::Session;
use async_imap::imap_proto::{AttributeValue, MailboxDatum, Response, Status};
use chrono::{DateTime, TimeDelta};
use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Fault;
use ratchetd_core::text::excerpt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;

use super::account::SERVER_TIMEOUT;
use super::email::Email;

/// A wait for mail ends after this long, so that a connection that has died silently is noticed.
const MAX_WAIT: Duration = Duration::from_secs(60);
const MAX_ERROR_LEN: usize = 200;

/// A stream to the server, with or without TLS.
trait Connection: AsyncRead + AsyncWrite + Unpin + Send + Sync + Debug {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync + Debug> Connection for T {}

pub struct Folder {
    session: Session<Box<dyn Connection>>,
    pub uid_validity: u32,
    /// The UID that the next message would get, as of when the folder was opened.
    pub next_uid: u32,
    can_idle: bool,
    /// Whether the server has announced a message since the last wait.
    has_new_mail: bool,
}

#[derive(Default)]
pub struct Search<'a> {
    pub first_uid: u32,
    /// Servers compare only dates, so some earlier mail is found too.
    pub since: Option<Timestamp>,
    /// Each term is a search key, such as `FROM`, and the text that it must contain.
    pub terms: Vec<(&'static str, &'a str)>,
}

impl Folder {
    /// Returns the matching UIDs in ascending order.
    pub async fn search(&mut self, search: &Search<'_>) -> Result<Vec<u32>, Fault> {
        let mut uids = Vec::new();
        self.run_command(search.command(), |response| {
            if let Response::MailboxData(MailboxDatum::Search(found)) = response {
                // The range `n:*` includes the newest message even when its UID is below n.
                uids.extend(found.iter().filter(|uid| **uid >= search.first_uid));
            }
        })
        .await?;
        uids.sort_unstable();
        Ok(uids)
    }

    /// Fetches and parses the first `max_bytes` of a message. Returns `None` if it has been deleted.
    pub async fn fetch(&mut self, uid: u32, max_bytes: usize) -> Result<Option<Email>, Fault> {
        let mut raw = None;
        let mut arrived_at = None;
        let command = format!("UID FETCH {uid} (INTERNALDATE BODY.PEEK[]<0.{max_bytes}>)");
        self.run_command(command, |response| {
            let Response::Fetch(_, attributes) = response else {
                return;
            };
            for attribute in attributes {
                match attribute {
                    AttributeValue::BodySection {
                        data: Some(data), ..
                    } => raw = Some(data.to_vec()),
                    AttributeValue::InternalDate(date) => arrived_at = parse_internal_date(date),
                    _ => {}
                }
            }
        })
        .await?;
        Ok(raw.map(|raw| Email::parse(&raw, arrived_at, raw.len() >= max_bytes)))
    }

    /// Returns when there may be new mail.
    pub async fn wait_for_mail(mut self) -> Result<Self, Fault> {
        if std::mem::take(&mut self.has_new_mail) {
            return Ok(self);
        }
        if self.can_idle {
            return self.idle().await;
        }
        tokio::time::sleep(MAX_WAIT).await;
        self.run_command("NOOP".to_owned(), |_| ()).await?;
        Ok(self)
    }

    async fn idle(mut self) -> Result<Self, Fault> {
        let unsolicited = self.session.unsolicited_responses.clone();
        let mut idle = self.session.idle();
        with_timeout(async { idle.init().await.map_err(connection_failed) }).await?;
        // The server may have announced mail before `IDLE` took effect.
        let mut was_notified = false;
        while unsolicited.try_recv().is_ok() {
            was_notified = true;
        }
        if !was_notified {
            // Dropping the second value would end the wait.
            let (notification, _stop_source) = idle.wait();
            if let Ok(Err(error)) = timeout(MAX_WAIT, notification).await {
                return Err(connection_failed(error));
            }
        }
        self.session = with_timeout(async { idle.done().await.map_err(connection_failed) }).await?;
        Ok(self)
    }

    /// Sends `command`, and gives its untagged responses to `on_response`. Fails unless the command ends in `OK`.
    async fn run_command(
        &mut self,
        command: String,
        mut on_response: impl FnMut(&Response<'_>),
    ) -> Result<(), Fault> {
        let session = &mut self.session;
        with_timeout(async {
            let sent_tag = session
                .run_command(command)
                .await
                .map_err(connection_failed)?;
            while let Some(response) = session.read_response().await.map_err(connection_failed)? {
                match response.parsed() {
                    Response::Done {
                        tag,
                        status: Status::Ok,
                        ..
                    } if *tag == sent_tag => return Ok(()),
                    Response::Done { outcome, .. } => {
                        let reason = outcome.information.as_deref().unwrap_or("refused");
                        return Err(connection_failed(reason));
                    }
                    Response::MailboxData(MailboxDatum::Exists(_)) => self.has_new_mail = true,
                    other => on_response(other),
                }
            }
            Err(connection_failed("the server closed it"))
        })
        .await
    }
}

impl Search<'_> {
    fn command(&self) -> String {
        let is_ascii = self.terms.iter().all(|(_, text)| text.is_ascii());
        let charset = if is_ascii { "" } else { "CHARSET UTF-8 " };
        let mut command = format!("UID SEARCH {charset}UID {}:*", self.first_uid.max(1));
        if let Some(since) = self.since {
            // The server's date may be a day behind the date in UTC.
            let date = (since - TimeDelta::days(1)).format("%d-%b-%Y");
            command += &format!(" SINCE {date}");
        }
        for (key, text) in &self.terms {
            command += &format!(" {key} {}", quote(text));
        }
        command
    }
}

/// Writes `text` as one argument, whatever it holds: a quoted string if it is ASCII, and otherwise a literal.
fn quote(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    if text.is_ascii() {
        format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
    } else {
        format!("{{{}+}}\r\n{text}", text.len())
    }
}

fn parse_internal_date(text: &str) -> Option<Timestamp> {
    let time = DateTime::parse_from_str(text.trim(), "%d-%b-%Y %T %z").ok()?;
    Some(time.to_utc())
}

async fn with_timeout<T>(work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    timeout(SERVER_TIMEOUT, work)
        .await
        .map_err(|_| Fault::transient("the IMAP server did not answer in time"))?
}

fn connection_failed(error: impl Display) -> Fault {
    let error = excerpt(&error.to_string(), MAX_ERROR_LEN);
    Fault::transient(format!("the IMAP connection failed: {error}"))
}
