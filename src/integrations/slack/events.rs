//! Verifies and parses what Slack sends. A webhook's body goes through [`verify`] and then [`Payload::parse`].

use bytes::Bytes;
use ratchetd_core::event::{ChatFile, Quote, Timestamp};
use ratchetd_core::id::QuestionId;
use reqwest::header::HeaderMap;
use secrecy::SecretString;
use serde_json::{Value, json};

use super::content;
use crate::integrations::signature::{Verified, header};
use crate::net::json::{items, some_text, text};
use crate::runtime::intake::Unverified;

pub fn verify(
    secret: &SecretString,
    headers: &HeaderMap,
    body: Bytes,
    now: Timestamp,
) -> Result<Verified, Unverified> {
    let timestamp = header(headers, "X-Slack-Request-Timestamp")?;
    let signature = header(headers, "X-Slack-Signature")?;
    let signature = signature.strip_prefix("v0=").ok_or(Unverified::Mismatch)?;
    Verified::from_hex_signature(secret, &format!("v0:{timestamp}:"), body, signature)?
        .require_fresh(timestamp, now)
}

/// One thing that Slack sent, by webhook or through a socket.
#[derive(Debug, PartialEq)]
pub enum Payload {
    /// Slack is testing the webhook's URL, and expects this text back.
    Challenge(String),
    Message(Message),
    SlashCommand(SlashCommand),
    ButtonPress(ButtonPress),
    Thumb(Thumb),
    /// The delivery is well formed, but of no interest.
    Other,
}

/// New text in a channel. It is the same whether it came as `message` or as `app_mention`.
#[derive(Debug, Default, PartialEq)]
pub struct Message {
    pub channel: String,
    /// Slack's ID for the message within its channel, which is also the time at which it was written.
    pub ts: String,
    /// The parent's `ts`, if this is a reply.
    pub parent: Option<String>,
    pub user: Option<String>,
    pub bot: Option<String>,
    pub bot_name: Option<String>,
    /// All that its author wrote, still in Slack's markup.
    pub text: String,
    pub quotes: Vec<Quote>,
    pub is_mention: bool,
    pub files: Vec<ChatFile>,
    pub author_team: Option<String>,
    /// The workspace that the app is installed in.
    pub our_team: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct SlashCommand {
    /// The name includes the slash.
    pub name: String,
    /// A slash command has no `ts`, so this holds its `trigger_id` there, which is its only ID.
    pub message: Message,
}

/// A press of Approve or Reject under one of our questions.
#[derive(Debug, PartialEq)]
pub struct ButtonPress {
    pub question: QuestionId,
    pub approves: bool,
    /// The message that has the button. Its `user` is the person who pressed.
    pub message: Message,
}

/// A thumbs-up or thumbs-down reaction that was added to a message, or removed from it.
#[derive(Debug, PartialEq)]
pub struct Thumb {
    pub message_ts: String,
    pub message_author: String,
    pub user: String,
    /// This is `None` if the reaction was removed.
    pub is_up: Option<bool>,
}

impl Payload {
    /// Parses a webhook's body. Events come as JSON. Slash commands, button presses and certificate checks come as forms.
    pub fn parse(body: &Verified) -> Result<Self, String> {
        let json_error = match serde_json::from_slice(body.bytes()) {
            Ok(envelope) => return Self::from_envelope(&envelope),
            Err(error) => error,
        };
        let form: Value = url::form_urlencoded::parse(body.bytes()).collect();
        if form.get("command").is_some() {
            Self::from_slash_command(&form)
        } else if let Some(payload) = form.get("payload") {
            let payload = text(payload).parse().unwrap_or_default();
            Ok(Self::from_interaction(&payload))
        } else if form.get("ssl_check").is_some() {
            Ok(Self::Other)
        } else {
            Err(format!("the body is not JSON: {json_error}"))
        }
    }

    /// Parses a payload that came through Socket Mode. It has no signature, and is trusted because we opened the socket.
    pub fn from_socket(frame_type: &str, payload: &Value) -> Result<Self, String> {
        match frame_type {
            "events_api" => Self::from_envelope(payload),
            "slash_commands" => Self::from_slash_command(payload),
            "interactive" => Ok(Self::from_interaction(payload)),
            _ => Ok(Self::Other),
        }
    }

    fn from_envelope(envelope: &Value) -> Result<Self, String> {
        match required(envelope, "type")?.as_str() {
            "url_verification" => required(envelope, "challenge").map(Self::Challenge),
            "event_callback" => Self::from_event(envelope),
            _ => Ok(Self::Other),
        }
    }

    fn from_event(envelope: &Value) -> Result<Self, String> {
        let event = &envelope["event"];
        let kind = required(event, "type")?;
        if let Some(thumb) = Thumb::from_event(&kind, event)? {
            return Ok(Self::Thumb(thumb));
        }
        // Joins, topic changes, edits and unfurls carry text too, so only these subtypes count.
        let subtype = event["subtype"].as_str();
        let is_new_text = matches!(
            subtype,
            None | Some("file_share" | "thread_broadcast" | "bot_message")
        );
        if !is_new_text || !matches!(kind.as_str(), "message" | "app_mention") {
            return Ok(Self::Other);
        }
        Ok(Self::Message(Message {
            is_mention: kind == "app_mention",
            our_team: optional(&envelope["authorizations"][0], "team_id"),
            ..Message::parse(required(event, "channel")?, event)?
        }))
    }

    fn from_slash_command(fields: &Value) -> Result<Self, String> {
        let message = Message {
            channel: required(fields, "channel_id")?,
            ts: required(fields, "trigger_id")?,
            user: Some(required(fields, "user_id")?),
            text: optional(fields, "text").unwrap_or_default(),
            ..Message::default()
        };
        let name = required(fields, "command")?;
        Ok(Self::SlashCommand(SlashCommand { name, message }))
    }

    fn from_interaction(payload: &Value) -> Self {
        ButtonPress::from_interaction(payload).map_or(Self::Other, Self::ButtonPress)
    }
}

impl Message {
    fn parse(channel: String, fields: &Value) -> Result<Self, String> {
        let ts = required(fields, "ts")?;
        let user = match fields["subtype"].as_str() {
            Some("bot_message") => None,
            _ => optional(fields, "user"),
        };
        Ok(Self {
            channel,
            parent: optional(fields, "thread_ts").filter(|parent| *parent != ts),
            ts,
            user,
            bot: optional(fields, "bot_id"),
            bot_name: optional(fields, "username")
                .or_else(|| optional(&fields["bot_profile"], "name")),
            text: content::own_text(fields),
            quotes: content::quotes(fields),
            files: items(&fields["files"]).iter().map(parse_file).collect(),
            author_team: optional(fields, "user_team").or_else(|| optional(fields, "team")),
            ..Self::default()
        })
    }

    /// Parses an entry of a thread, of any subtype, because people read those too.
    pub fn from_thread(channel: &str, entry: &Value) -> Option<Self> {
        Self::parse(channel.to_owned(), entry).ok()
    }

    /// Parses an entry of a channel's history, which we fetched ourselves. Returns `None` unless it is new text.
    pub fn from_history(channel: &str, mut entry: Value) -> Option<Self> {
        entry
            .as_object_mut()?
            .insert("channel".to_owned(), json!(channel));
        let Ok(Payload::Message(message)) = Payload::from_event(&json!({ "event": entry })) else {
            return None;
        };
        Some(message)
    }

    pub fn written_at(&self) -> Option<Timestamp> {
        time_of(&self.ts)
    }

    pub fn is_direct(&self) -> bool {
        is_direct_channel(&self.channel)
    }

    /// Returns the `ts` of the first message of this message's thread.
    pub fn thread_ts(&self) -> &str {
        self.parent.as_ref().unwrap_or(&self.ts)
    }
}

impl ButtonPress {
    fn from_interaction(payload: &Value) -> Option<Self> {
        if payload["type"] != "block_actions" {
            return None;
        }
        let container = &payload["container"];
        let message = Message {
            channel: optional(container, "channel_id")
                .or_else(|| optional(&payload["channel"], "id"))?,
            ts: optional(container, "message_ts")?,
            parent: optional(container, "thread_ts")
                .or_else(|| optional(&payload["message"], "thread_ts")),
            user: Some(optional(&payload["user"], "id")?),
            ..Message::default()
        };
        let action = &payload["actions"][0];
        Some(Self {
            question: QuestionId::parse(action["value"].as_str()?)?,
            approves: action["action_id"] == "approve",
            message,
        })
    }
}

impl Thumb {
    fn from_event(kind: &str, event: &Value) -> Result<Option<Self>, String> {
        // A skin tone may follow the name, as in `+1::skin-tone-2`.
        let is_up = match text(&event["reaction"]).split(':').next() {
            Some("+1" | "thumbsup") => true,
            Some("-1" | "thumbsdown") => false,
            _ => return Ok(None),
        };
        let Some(message_ts) = optional(&event["item"], "ts") else {
            return Ok(None);
        };
        let is_up = if kind == "reaction_added" {
            Some(is_up)
        } else {
            None
        };
        Ok(Some(Self {
            message_ts,
            message_author: optional(event, "item_user").unwrap_or_default(),
            user: required(event, "user")?,
            is_up,
        }))
    }
}

pub fn time_of(ts: &str) -> Option<Timestamp> {
    let time = chrono::DateTime::parse_from_str(ts, "%s%.f").ok()?;
    Some(time.to_utc())
}

/// Whether the channel holds one person's direct messages with the app.
pub fn is_direct_channel(channel_id: &str) -> bool {
    channel_id.starts_with('D')
}

fn parse_file(file: &Value) -> ChatFile {
    ChatFile {
        name: optional(file, "name").unwrap_or_else(|| "unnamed".to_owned()),
        media_type: optional(file, "mimetype").unwrap_or_default(),
        size: file["size"].as_u64().unwrap_or(0),
        url: optional(file, "url_private_download").or_else(|| optional(file, "url_private")),
    }
}

fn optional(object: &Value, key: &str) -> Option<String> {
    some_text(&object[key])
}

fn required(object: &Value, key: &str) -> Result<String, String> {
    optional(object, key).ok_or_else(|| format!("the event has no `{key}`"))
}
