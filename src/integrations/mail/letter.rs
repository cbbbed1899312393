//! One message, as much of it as an agent and a trigger need.

use chrono::DateTime;
use mail_parser::{
    HeaderName, HeaderValue, Message, MessageParser, MessagePart, MimeHeaders, PartType,
};
use ratchetd_core::event::Timestamp;
use ratchetd_core::id::digest;
use ratchetd_core::text::{excerpt, join};

use super::{Account, dmarc};

const MOST_REFERENCES: usize = 20;

#[derive(Default)]
pub struct Letter {
    /// Its `Message-ID`, which the sender chooses and may leave out.
    pub id: Option<String>,
    /// The same for a copy of it, whatever its UID.
    pub key: String,
    /// The thread's earlier IDs. The first began it.
    pub references: Vec<String>,
    /// `None` unless there is exactly one.
    pub sender: Option<String>,
    pub subject: String,
    pub written: Option<Timestamp>,
    pub arrived: Option<Timestamp>,
    pub text: String,
    pub attachments: Vec<String>,
    pub is_cut: bool,
    is_automatic: bool,
    /// The topmost, which is the only one that our own server wrote.
    authentication_results: String,
}

impl Letter {
    /// The server that its topmost `Authentication-Results` names, if it has that header.
    pub fn authserv_id(&self) -> Option<String> {
        let results = &self.authentication_results;
        (!results.is_empty()).then(|| dmarc::server_name(results))
    }

    pub(super) fn parse(raw: &[u8], arrived: Option<Timestamp>, is_cut: bool) -> Self {
        let Some(message) = outline(raw) else {
            return Self {
                arrived,
                ..Self::default()
            };
        };
        let senders: Vec<_> = message
            .from()
            .into_iter()
            .flat_map(|from| from.iter())
            .collect();
        let sender = match (&senders[..], headers(&message, "From").count()) {
            ([only], 1) => only
                .address()
                .filter(|address| address.parse::<lettre::Address>().is_ok()),
            _ => None,
        };
        let (subject, text) = (message.subject().unwrap_or_default(), text_of(&message));
        let (id, date) = (
            message.message_id().unwrap_or_default(),
            headers(&message, "Date").next().unwrap_or_default(),
        );
        let mut references = ids(message.references());
        let answered = ids(message.in_reply_to())
            .pop()
            .filter(|id| !references.contains(id));
        references.extend(answered);
        if references.len() > MOST_REFERENCES {
            references.drain(1..=references.len() - MOST_REFERENCES);
        }
        let names = message
            .attachments()
            .map(|file| excerpt(file.attachment_name().unwrap_or("unnamed"), 100));
        Self {
            id: Some(id.to_owned()).filter(|id| is_id(id)),
            key: digest(&[
                id,
                sender.unwrap_or_default(),
                date,
                subject,
                &excerpt(&text, 4096),
            ]),
            references,
            sender: sender.map(str::to_owned),
            subject: excerpt(subject, 300),
            written: message
                .date()
                .and_then(|date| DateTime::from_timestamp(date.to_timestamp(), 0)),
            arrived,
            text: text.trim().replace("\r\n", "\n"),
            attachments: names.take(50).collect(),
            is_cut,
            is_automatic: is_automatic(&message),
            authentication_results: headers(&message, "Authentication-Results")
                .next()
                .unwrap_or_default()
                .to_owned(),
        }
    }
}

impl Account {
    /// The sender, or why `letter` must not be answered.
    pub fn correspondent<'l>(&self, letter: &'l Letter) -> Result<&'l str, &'static str> {
        let sender = letter
            .sender
            .as_deref()
            .ok_or("it does not have exactly one sender")?;
        let (settings, domain) = (
            &self.settings,
            sender.rsplit('@').next().unwrap_or_default(),
        );
        let passes_dmarc = |server| dmarc::passes(&letter.authentication_results, server, domain);
        if sender.eq_ignore_ascii_case(settings.address.0.as_ref()) {
            Err("it is from the mailbox itself")
        } else if letter.is_automatic {
            Err("it is automatic, or from a list")
        } else if settings.dmarc && !settings.authserv_id.as_deref().is_some_and(passes_dmarc) {
            Err(
                "its topmost Authentication-Results is not from `authserv_id`, or does not say dmarc=pass",
            )
        } else {
            Ok(sender)
        }
    }
}

/// The headers and parts of `raw`, with no body decoded and no enclosed mail.
///
/// The parser would copy an encoded mail once for each mail inside it, and both copying and dropping them recurse.
/// Any stranger could thus exhaust the memory or the stack.
fn outline(raw: &[u8]) -> Option<Message<'_>> {
    let parser = MessageParser::new()
        .with_mime_headers()
        .with_date_headers()
        .with_address_headers();
    let parser = parser.with_message_ids().header_text(HeaderName::Subject);
    let mut message = parser
        .ignore_header(HeaderName::ContentTransferEncoding)
        .parse(raw)?;
    let mut bodies: Vec<_> = message
        .parts
        .iter_mut()
        .map(|part| std::mem::take(&mut part.body))
        .collect();
    while let Some(body) = bodies.pop() {
        if let PartType::Message(enclosed) = body {
            bodies.extend(enclosed.parts.into_iter().map(|part| part.body));
        }
    }
    Some(message)
}

/// Some clients split the text around each picture, and some leave the plain part empty.
fn text_of(message: &Message<'_>) -> String {
    let decode = |part: &MessagePart<'_>| {
        let raw = message
            .raw_message
            .get(part.offset_header as usize..part.offset_end as usize)?;
        part.content_type()
            .is_none_or(|kind| kind.ctype() == "text")
            .then(|| MessageParser::default().parse(raw))?
    };
    let plain = message
        .text_bodies()
        .filter_map(|part| Some(decode(part)?.body_text(0)?.into_owned()));
    let plain = join(plain, "\n");
    if !plain.trim().is_empty() {
        return plain;
    }
    let pages = message
        .html_bodies()
        .filter_map(|part| Some(decode(part)?.body_html(0)?.into_owned()));
    join(
        pages.map(|html| mail_parser::decoders::html::html_to_text(&html)),
        "\n",
    )
}

/// From the top down. One that is not UTF-8 is empty, so that a lower one cannot take its place.
fn headers<'m>(message: &'m Message<'_>, name: &'m str) -> impl Iterator<Item = &'m str> {
    message
        .headers()
        .iter()
        .filter(move |header| header.name().eq_ignore_ascii_case(name))
        .map(|header| {
            let value = message
                .raw_message()
                .get(header.offset_start() as usize..header.offset_end() as usize);
            value
                .and_then(|value| str::from_utf8(value).ok())
                .unwrap_or_default()
                .trim()
        })
}

fn is_automatic(message: &Message<'_>) -> bool {
    let any = |name, holds: fn(&str) -> bool| {
        headers(message, name).any(|value| holds(&value.to_lowercase()))
    };
    any("Auto-Submitted", |value| {
        value.split([' ', ';', '(']).next() != Some("no")
    }) || any("Precedence", |value| {
        matches!(value, "bulk" | "list" | "junk" | "auto_reply")
    }) || any("Return-Path", |value| {
        value.trim_matches(['<', '>', ' ']).is_empty()
    }) || any("Content-Type", |value| {
        value.starts_with("multipart/report")
    }) || any("From", |value| value.contains("mailer-daemon@"))
        || [
            "List-Id",
            "List-Unsubscribe",
            "X-Autoreply",
            "X-Autorespond",
        ]
        .into_iter()
        .any(|name| any(name, |_| true))
}

fn ids(header: &HeaderValue<'_>) -> Vec<String> {
    header
        .as_text_list()
        .into_iter()
        .flatten()
        .filter(|id| is_id(id))
        .map(|id| id.to_string())
        .collect()
}

/// It goes into the headers of our reply.
fn is_id(text: &str) -> bool {
    (1..=250).contains(&text.len())
        && text
            .chars()
            .all(|c| c.is_ascii_graphic() && !"<>".contains(c))
}
