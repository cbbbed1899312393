//! One received message, parsed as far as an agent and a trigger need.

use chrono::DateTime;
use mail_parser::decoders::html::html_to_text;
use mail_parser::{HeaderValue, Message};
use ratchetd_core::event::Timestamp;
use ratchetd_core::id::digest;
use ratchetd_core::markdown::without_invisible_characters;
use ratchetd_core::text::{excerpt, join};

use super::content::Content;
use super::dmarc;
use super::mime::{decode_text_part, parse_structure};
use crate::config::Mailbox;

const MAX_REFERENCES: usize = 20;
const MAX_MESSAGE_ID_LEN: usize = 250;
pub(super) const MAX_SUBJECT_LEN: usize = 300;
/// This much of the text goes into a message's key.
const HASHED_TEXT_LEN: usize = 4096;
/// Only lists and automatic responders write these headers.
const AUTOMATIC_HEADERS: [&str; 4] = [
    "List-Id",
    "List-Unsubscribe",
    "X-Autoreply",
    "X-Autorespond",
];

#[derive(Default)]
pub struct Email {
    /// The `Message-ID`, which the sender chooses and may leave out.
    pub id: Option<String>,
    /// Every copy of the message has the same key, whatever its UID.
    pub key: String,
    /// The IDs of the thread's earlier messages. The first one began the thread.
    pub references: Vec<String>,
    /// This is `None` unless the message has exactly one sender.
    pub sender: Option<String>,
    /// The sender chooses this name, so it proves nothing.
    pub sender_name: Option<String>,
    pub subject: String,
    /// The `Date` that the sender wrote.
    pub written_at: Option<Timestamp>,
    pub arrived_at: Option<Timestamp>,
    pub content: Content,
    is_automatic: bool,
    /// The topmost such header, which is the only one that our own server wrote.
    authentication_results: String,
}

impl Email {
    pub(super) fn parse(raw: &[u8], arrived_at: Option<Timestamp>, is_truncated: bool) -> Self {
        let Some(message) = parse_structure(raw) else {
            return Self {
                arrived_at,
                ..Self::default()
            };
        };
        let id = message.message_id().unwrap_or_default();
        let sender = only_sender(&message);
        let subject = message.subject().unwrap_or_default();
        let key = digest(&[
            id,
            sender.unwrap_or_default(),
            topmost_header(&message, "Date"),
            subject,
            &excerpt(&text_for_key(&message), HASHED_TEXT_LEN),
        ]);
        Self {
            id: is_valid_id(id).then(|| id.to_owned()),
            key,
            references: references(&message),
            sender: sender.map(str::to_owned),
            sender_name: message
                .from()
                .and_then(|from| from.first()?.name())
                .map(|name| excerpt(name, MAX_SUBJECT_LEN)),
            subject: excerpt(&without_invisible_characters(subject), MAX_SUBJECT_LEN),
            written_at: message
                .date()
                .and_then(|date| DateTime::from_timestamp(date.to_timestamp(), 0)),
            arrived_at,
            content: Content::read(&message, is_truncated),
            is_automatic: is_automatic(&message),
            authentication_results: topmost_header(&message, "Authentication-Results").to_owned(),
        }
    }

    /// Returns the sender, or the reason why `mailbox` must not answer this message.
    pub fn answerable_sender(&self, mailbox: &Mailbox) -> Result<&str, &'static str> {
        let Some(sender) = &self.sender else {
            return Err("it does not have exactly one sender");
        };
        if sender.eq_ignore_ascii_case(mailbox.address.0.as_ref()) {
            return Err("it is from the mailbox itself");
        }
        if self.is_automatic {
            return Err("it is automatic, or from a list");
        }
        let domain = sender.rsplit('@').next().unwrap_or_default();
        let passes_dmarc = |server| dmarc::passes(&self.authentication_results, server, domain);
        if mailbox.dmarc && !mailbox.authserv_id.as_deref().is_some_and(passes_dmarc) {
            return Err(
                "its topmost Authentication-Results is not from `authserv_id`, or does not say dmarc=pass",
            );
        }
        Ok(sender)
    }

    /// Returns the server that the topmost `Authentication-Results` names, if there is such a header.
    pub fn authserv_id(&self) -> Option<String> {
        if self.authentication_results.is_empty() {
            return None;
        }
        Some(dmarc::server_name(&self.authentication_results))
    }
}

fn only_sender<'m>(message: &'m Message<'_>) -> Option<&'m str> {
    if headers(message, "From").count() != 1 {
        return None;
    }
    let senders: Vec<_> = message.from()?.iter().collect();
    let [only] = senders[..] else {
        return None;
    };
    only.address()
        .filter(|address| address.parse::<lettre::Address>().is_ok())
}

/// Returns the plain parts, or else the HTML. Keys are stored, so this must stay as it is, however messages come to be
/// shown.
fn text_for_key(message: &Message<'_>) -> String {
    let plain_parts = message.text_bodies().filter_map(|part| {
        let decoded = decode_text_part(message, part)?;
        Some(decoded.body_text(0)?.into_owned())
    });
    let plain = join(plain_parts, "\n");
    if !plain.trim().is_empty() {
        return plain;
    }
    let html_parts = message.html_bodies().filter_map(|part| {
        let decoded = decode_text_part(message, part)?;
        Some(html_to_text(&decoded.body_html(0)?))
    });
    join(html_parts, "\n")
}

/// Returns the IDs in `References` and `In-Reply-To`. Of too many, the first and the newest are kept.
fn references(message: &Message<'_>) -> Vec<String> {
    let mut references = valid_ids(message.references());
    if let Some(parent) = valid_ids(message.in_reply_to()).pop()
        && !references.contains(&parent)
    {
        references.push(parent);
    }
    if references.len() > MAX_REFERENCES {
        let excess = references.len() - MAX_REFERENCES;
        references.drain(1..=excess);
    }
    references
}

fn valid_ids(header: &HeaderValue<'_>) -> Vec<String> {
    let ids = header.as_text_list().into_iter().flatten();
    ids.filter(|id| is_valid_id(id))
        .map(|id| id.to_string())
        .collect()
}

/// An ID is copied into the headers of our reply, so it must not be able to break them.
fn is_valid_id(text: &str) -> bool {
    let is_allowed = |character: char| character.is_ascii_graphic() && !"<>".contains(character);
    (1..=MAX_MESSAGE_ID_LEN).contains(&text.len()) && text.chars().all(is_allowed)
}

fn is_automatic(message: &Message<'_>) -> bool {
    let values = |name| headers(message, name).map(str::to_lowercase);
    let is_auto_submitted =
        values("Auto-Submitted").any(|value| value.split([' ', ';', '(']).next() != Some("no"));
    let is_bulk = values("Precedence")
        .any(|value| matches!(value.as_str(), "bulk" | "list" | "junk" | "auto_reply"));
    let is_bounce = values("Return-Path").any(|path| path.trim_matches(['<', '>', ' ']).is_empty())
        || values("Content-Type").any(|kind| kind.starts_with("multipart/report"))
        || values("From").any(|from| from.contains("mailer-daemon@"));
    let has_automatic_header = AUTOMATIC_HEADERS
        .into_iter()
        .any(|name| values(name).next().is_some());
    is_auto_submitted || is_bulk || is_bounce || has_automatic_header
}

fn topmost_header<'m>(message: &'m Message<'_>, name: &'m str) -> &'m str {
    headers(message, name).next().unwrap_or_default()
}

/// Returns the raw values of a header, from the top down. One that is not UTF-8 is returned as empty, so that a lower
/// one cannot take its place.
fn headers<'m>(message: &'m Message<'_>, name: &'m str) -> impl Iterator<Item = &'m str> {
    message
        .headers()
        .iter()
        .filter(move |header| header.name().eq_ignore_ascii_case(name))
        .map(|header| {
            let range = header.offset_start() as usize..header.offset_end() as usize;
            let value = message.raw_message().get(range).unwrap_or_default();
            str::from_utf8(value).unwrap_or_default().trim()
        })
}
