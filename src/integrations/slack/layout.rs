//! Lays a post out for Slack, in the forms that are tried when Slack refuses a richer one.
//!
//! Slack turns a Markdown block into other blocks, and applies limits to those that it does not document. So no check of
//! ours can tell beforehand that a message will be taken.

use ratchetd_core::id::{MessageKey, QuestionId};
use ratchetd_core::text::{clip, tail};
use serde_json::{Value, json};

use super::markup::escape;

/// Beside blocks, the text shows only in notifications.
const MAX_NOTIFICATION_BYTES: usize = 3_000;
const MAX_SECTION_BYTES: usize = 3_000;
/// Slack refuses an edit whose text is longer, and may split such a post in two.
const MAX_TEXT_BYTES: usize = 4_000;
const HOW_TO_DECIDE: &str = "Reply `approve` or `reject <why>` in this thread.";

/// What a post or an edit says.
pub struct Content<'a> {
    pub key: &'a MessageKey,
    pub part: &'a str,
    pub buttons: Option<&'a QuestionId>,
    pub is_edit: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Layout {
    Markdown,
    /// Blocks of plain text, which hold a long part whole and can have buttons under them.
    Sections,
    /// Plain text with no blocks, in which addresses are still links.
    Text,
}

impl Content<'_> {
    /// Returns what to try after Slack has refused `layout`.
    pub fn plainer_than(&self, layout: Layout) -> Option<Layout> {
        let needs_blocks = self.buttons.is_some() || escape(self.part).len() > MAX_TEXT_BYTES;
        match layout {
            Layout::Markdown if needs_blocks => Some(Layout::Sections),
            Layout::Markdown | Layout::Sections => Some(Layout::Text),
            Layout::Text => None,
        }
    }

    /// Returns the arguments that say what the message shows.
    pub fn arguments(&self, layout: Layout) -> Value {
        let mut blocks = match layout {
            Layout::Markdown => vec![json!({ "type": "markdown", "text": self.part })],
            Layout::Sections => sections(self.part),
            // An edit keeps the old blocks, with their buttons, unless it sends an empty list.
            Layout::Text if self.is_edit => {
                return json!({ "text": without_middle(&escape(self.part)), "blocks": [] });
            }
            Layout::Text => return json!({ "text": self.plain_text(), "mrkdwn": false }),
        };
        if let Some(first) = blocks.first_mut() {
            first["block_id"] = json!(self.key);
        }
        blocks.extend(self.buttons.map(buttons_block));
        json!({ "text": clip(&escape(self.part), MAX_NOTIFICATION_BYTES), "blocks": blocks })
    }

    fn plain_text(&self) -> String {
        match self.buttons {
            Some(_) => escape(&format!("{}\n\n{HOW_TO_DECIDE}", self.part)),
            None => escape(self.part),
        }
    }
}

/// Splits `text` at line ends where it can. Slack refuses a section that is blank.
fn sections(mut text: &str) -> Vec<Value> {
    let mut blocks = Vec::new();
    while !text.is_empty() {
        let mut end = text.floor_char_boundary(MAX_SECTION_BYTES);
        if end < text.len()
            && let Some(line_end) = text[..end].rfind('\n')
        {
            end = line_end + 1;
        }
        let (piece, rest) = text.split_at(end);
        if !piece.trim().is_empty() {
            let plain = json!({ "type": "plain_text", "text": piece, "emoji": false });
            blocks.push(json!({ "type": "section", "text": plain }));
        }
        text = rest;
    }
    blocks
}

/// Shortens an edit to fit. Its end is kept, because that says what has changed.
fn without_middle(text: &str) -> String {
    const KEPT_BYTES: usize = MAX_TEXT_BYTES / 2 - 10;
    if text.len() <= MAX_TEXT_BYTES {
        return text.to_owned();
    }
    format!("{}\n{}", clip(text, KEPT_BYTES), tail(text, KEPT_BYTES))
}

fn buttons_block(question: &QuestionId) -> Value {
    let button = |action: &str, label: &str, style: &str| {
        json!({
            "type": "button",
            "action_id": action,
            "value": question,
            "style": style,
            "text": { "type": "plain_text", "text": label },
        })
    };
    json!({
        "type": "actions",
        "elements": [button("approve", "Approve", "primary"), button("reject", "Reject", "danger")],
    })
}
