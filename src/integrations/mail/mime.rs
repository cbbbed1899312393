//! Takes a message apart. Any stranger can send one, so nothing here recurses or decodes more than it is asked to.

use std::borrow::Cow;

use mail_parser::decoders::base64::base64_decode;
use mail_parser::{HeaderName, Message, MessageParser, MessagePart, MimeHeaders, PartType};
use regex::regex;

/// Parses the headers and parts of `raw`, but decodes no body and keeps no enclosed message.
///
/// The parser would copy an encoded message once for each message inside it, and both copying and dropping them
/// recurse. Any stranger could thus exhaust the memory or the stack.
pub fn parse_structure(raw: &[u8]) -> Option<Message<'_>> {
    let mut message = MessageParser::new()
        .with_mime_headers()
        .with_date_headers()
        .with_address_headers()
        .with_message_ids()
        .header_text(HeaderName::Subject)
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

/// Parses a text part as a message of its own, this time decoding its body.
pub fn decode_text_part<'m>(
    message: &'m Message<'_>,
    part: &MessagePart<'_>,
) -> Option<Message<'m>> {
    if part
        .content_type()
        .is_some_and(|kind| kind.ctype() != "text")
    {
        return None;
    }
    let range = part.offset_header as usize..part.offset_end as usize;
    MessageParser::default().parse(message.raw_message.get(range)?)
}

/// Returns the message that `part` encloses, for [`parse_structure`].
pub fn enclosed_bytes<'m>(
    message: &'m Message<'_>,
    part: &MessagePart<'_>,
) -> Option<Cow<'m, [u8]>> {
    let slice = |start: u32, end: u32| message.raw_message.get(start as usize..end as usize);
    let headers = String::from_utf8_lossy(slice(part.offset_header, part.offset_body)?);
    let body = slice(part.offset_body, part.offset_end)?;
    if regex!(r"(?im)^content-transfer-encoding:\s*base64").is_match(&headers) {
        // The parser looked for headers in the encoded text, so it can have run past the part's boundary.
        let encoded = body.split(|byte| *byte == b'-').next()?;
        return base64_decode(encoded).map(Cow::Owned);
    }
    Some(Cow::Borrowed(body))
}

/// Returns a type such as `text/plain`, which is also the default.
pub fn media_type(part: &MessagePart<'_>) -> String {
    match part.content_type() {
        Some(kind) => format!("{}/{}", kind.ctype(), kind.subtype().unwrap_or_default()),
        None => "text/plain".to_owned(),
    }
}
