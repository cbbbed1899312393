//! What a person reads when they open a message: its text, the earlier mail in it, and its attachments.

use mail_parser::{Address, Message, MessagePart, MimeHeaders, PartType};
use ratchetd_core::markdown::without_invisible_characters;
use ratchetd_core::text::{clip, excerpt, join};
use serde_json::{Value, json};

use super::mime::{decode_text_part, enclosed_bytes, media_type, parse_structure};
use super::quoted;
use crate::net::html::{self, Visible};

const MAX_ATTACHMENTS: usize = 50;
const MAX_ATTACHMENTS_READ: usize = 5;
const MAX_NAME_LEN: usize = 100;
const MAX_HEADER_LEN: usize = 1_000;

#[derive(Default)]
pub struct Content {
    /// What the sender wrote, without the earlier mail below it.
    pub text: String,
    /// The earlier mail that the sender quoted or forwarded.
    history: String,
    to: String,
    cc: String,
    attachments: Vec<Attachment>,
    has_hidden_text: bool,
    /// Whether only the beginning of the message was fetched.
    is_truncated: bool,
}

struct Attachment {
    name: String,
    /// This is `None` unless it is text or a mail.
    text: Option<String>,
}

impl Content {
    pub(super) fn read(message: &Message<'_>, is_truncated: bool) -> Self {
        let body = read_body(message, is_truncated);
        let (text, history) = quoted::split(&body.text);
        let mut content = Self {
            text,
            history,
            to: people(message.to()),
            cc: people(message.cc()),
            attachments: Vec::new(),
            has_hidden_text: body.has_hidden_text,
            is_truncated,
        };
        let mut read_count = 0;
        for part in message.attachments().take(MAX_ATTACHMENTS) {
            let mut text = None;
            if read_count < MAX_ATTACHMENTS_READ
                && let Some(seen) = read_attachment(message, part)
            {
                read_count += 1;
                content.has_hidden_text |= seen.has_hidden_text;
                text = Some(seen.text);
            }
            let name = attachment_name(part);
            content.attachments.push(Attachment { name, text });
        }
        content
    }

    /// Whether it holds anything to read but the sender's words.
    pub fn has_more_than_text(&self) -> bool {
        !self.history.is_empty() || !self.attachments.is_empty()
    }

    /// Whether it brings a file or a forwarded mail. What a plain reply quotes is in its thread already.
    pub fn has_enclosures(&self, subject: &str) -> bool {
        let is_reply = subject.to_lowercase().starts_with("re:")
            && !self.history.to_lowercase().contains("forwarded message");
        !self.attachments.is_empty() || (!self.history.is_empty() && !is_reply)
    }

    pub fn attachment_names(&self) -> Vec<&str> {
        self.attachments.iter().map(|file| &*file.name).collect()
    }

    /// Adds all but the sender's words to `details`, for a model. The earlier mail gets `limit` bytes, and the
    /// attachments share as many. `text_limit` is where the caller cut the sender's words.
    pub fn add_details(&self, details: &mut Value, text_limit: usize, limit: usize) {
        let mut is_cut = self.is_truncated || self.text.len() > text_limit;
        let mut shown = |text: &str, limit: usize| {
            is_cut |= text.len() > limit;
            json!(clip(text, limit))
        };
        let history = shown(&self.history, limit);
        let readable = self.attachments.iter().filter(|file| file.text.is_some());
        let share = limit / readable.count().max(1);
        let mut read = Vec::new();
        let mut not_read = Vec::new();
        for Attachment { name, text } in &self.attachments {
            match text {
                Some(text) => read.push(json!({ "name": name, "text": shown(text, share) })),
                None => not_read.push(name),
            }
        }
        let mut notes = Vec::new();
        if is_cut {
            notes.push("only its beginning was read");
        }
        if self.has_hidden_text {
            notes.push("text that a reader would not see was left out");
        }
        for (key, value) in [
            ("to", json!(self.to)),
            ("cc", json!(self.cc)),
            ("quoted_from_others", history),
            ("attachments_read", json!(read)),
            ("attachments_not_read", json!(not_read)),
            ("note", json!(notes.join("; "))),
        ] {
            if value != "" && value != json!([]) {
                details[key] = value;
            }
        }
    }
}

/// A client shows the HTML if there is any, and the plain part beside it can say something else.
fn read_body(message: &Message<'_>, is_truncated: bool) -> Visible {
    let mut shown: Vec<_> = message.html_bodies().collect();
    if shown.is_empty() && is_truncated {
        // The parser takes a part that is cut off for an attachment.
        let last = message.parts.last();
        shown.extend(last.filter(|part| is_html(part) && part.attachment_name().is_none()));
    }
    let body = read_parts(message, &shown);
    if shown.is_empty() || (is_truncated && body.text.is_empty()) {
        return read_parts(message, &Vec::from_iter(message.text_bodies()));
    }
    body
}

/// Some clients split the text into a part before and a part after each picture.
fn read_parts(message: &Message<'_>, parts: &[&MessagePart<'_>]) -> Visible {
    let seen: Vec<_> = parts
        .iter()
        .filter_map(|part| read_text_part(message, part))
        .collect();
    Visible {
        text: join(seen.iter().map(|part| &part.text), "\n"),
        has_hidden_text: seen.iter().any(|part| part.has_hidden_text),
    }
}

fn read_text_part(message: &Message<'_>, part: &MessagePart<'_>) -> Option<Visible> {
    let decoded = decode_text_part(message, part)?;
    let (PartType::Text(text) | PartType::Html(text)) = &decoded.parts.first()?.body else {
        return None;
    };
    if is_html(part) {
        return Some(html::visible(text));
    }
    Some(Visible {
        text: without_invisible_characters(text.trim()).replace("\r\n", "\n"),
        has_hidden_text: false,
    })
}

fn read_attachment(message: &Message<'_>, part: &MessagePart<'_>) -> Option<Visible> {
    if media_type(part) != "message/rfc822" {
        // A client does not offer a part that has no name, such as one more version of the text.
        part.attachment_name()?;
        return read_text_part(message, part);
    }
    // The attachments of a forwarded mail are only named, which keeps this from recursing.
    let raw = enclosed_bytes(message, part)?;
    let enclosed = parse_structure(&raw)?;
    let files = enclosed.attachments().take(MAX_ATTACHMENTS);
    let date = enclosed.date().map(|date| date.to_rfc3339());
    let mut text = String::new();
    for (name, value) in [
        ("From", people(enclosed.from())),
        ("To", people(enclosed.to())),
        ("Date", date.unwrap_or_default()),
        ("Subject", one_line(enclosed.subject().unwrap_or_default())),
        (
            "Attachments, not read",
            join(files.map(attachment_name), ", "),
        ),
    ] {
        if !value.is_empty() {
            text += &format!("{name}: {value}\n");
        }
    }
    let body = read_body(&enclosed, false);
    Some(Visible {
        text: format!("{text}\n{}", body.text),
        has_hidden_text: body.has_hidden_text,
    })
}

fn is_html(part: &MessagePart<'_>) -> bool {
    media_type(part) == "text/html"
}

fn attachment_name(part: &MessagePart<'_>) -> String {
    let name = match part.attachment_name() {
        Some(name) => without_invisible_characters(name),
        None => without_invisible_characters(&format!("unnamed ({})", media_type(part))),
    };
    excerpt(&name, MAX_NAME_LEN)
}

fn people(header: Option<&Address<'_>>) -> String {
    let people = header.into_iter().flat_map(Address::iter).map(|person| {
        let address = person.address().unwrap_or_default();
        match person.name() {
            Some(name) => format!("{name} <{address}>"),
            None => address.to_owned(),
        }
    });
    one_line(&join(people, ", "))
}

fn one_line(header: &str) -> String {
    excerpt(&without_invisible_characters(header), MAX_HEADER_LEN)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn details(mail: &str, is_truncated: bool) -> Value {
        let raw = mail.replace('|', "\r\n");
        let content = Content::read(&parse_structure(raw.as_bytes()).unwrap(), is_truncated);
        let mut details = json!({ "text": content.text });
        content.add_details(&mut details, 1_000, 1_000);
        details
    }

    #[test]
    fn html_that_is_cut_off_still_wins_over_the_plain_part() {
        let mail = "Content-Type: multipart/alternative; boundary=a||--a||Plain.|--a|Content-Type: text/html||<p>Shown";
        assert_eq!(details(mail, true)["text"], "Shown");
    }

    #[test]
    fn a_forwarded_mail_is_read_even_if_it_is_encoded() {
        let expected =
            json!([{ "name": "unnamed (message/rfc822)", "text": "From: a@b.test\n\nHi" }]);
        for part in [
            "|From: a@b.test||Hi",
            "Content-Transfer-Encoding: base64||RnJvbTogYUBiLnRlc3QKCkhp",
        ] {
            let mail = format!(
                "Content-Type: multipart/mixed; boundary=a||--a||See.|--a|Content-Type: message/rfc822|{part}|--a--|"
            );
            assert_eq!(
                details(&mail, false)["attachments_read"],
                expected,
                "{part}"
            );
        }
    }
}
