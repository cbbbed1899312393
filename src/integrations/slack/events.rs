//! Verifies and reads what the Events API sends.

use bytes::Bytes;
use ratchetd_core::event::{ChatFile, Timestamp};
use ratchetd_core::id::QuestionId;
use reqwest::header::HeaderMap;
use secrecy::SecretString;
use serde_json::Value;

use crate::integrations::signature::{Verified, header};
use crate::net::json::{items, some_text};
use crate::runtime::intake::Unverified;

pub fn verify(
    secret: &SecretString,
    headers: &HeaderMap,
    body: Bytes,
    now: Timestamp,
) -> Result<Verified, Unverified> {
    let timestamp = header(headers, "X-Slack-Request-Timestamp")?;
    let signature = header(headers, "X-Slack-Signature")?
        .strip_prefix("v0=")
        .ok_or(Unverified::Mismatch)?;
    Verified::new(secret, &format!("v0:{timestamp}:"), body, signature)?.if_fresh(timestamp, now)
}

#[derive(Debug, PartialEq)]
pub enum Delivery {
    Challenge(String),
    Message(Message),
    Command(Command),
    Press(Press),
    Thumb(Thumb),
    /// Well formed, and of no interest.
    Other,
}

/// New text in a channel. It is the same whether it came as `message` or as `app_mention`.
#[derive(Debug, Default, PartialEq)]
pub struct Message {
    pub channel: String,
    pub ts: String,
    /// The parent's `ts`, if this is a reply.
    pub parent: Option<String>,
    pub user: Option<String>,
    pub bot: Option<String>,
    /// In Slack's markup.
    pub text: String,
    pub is_mention: bool,
    pub files: Vec<ChatFile>,
    pub author_team: Option<String>,
    /// The workspace that the app is installed in.
    pub our_team: Option<String>,
}

#[derive(Debug, PartialEq)]
pub struct Command {
    /// With its slash.
    pub name: String,
    /// Its `ts` is the `trigger_id`, which is all that names it.
    pub message: Message,
}

/// A reaction with one.
#[derive(Debug, PartialEq)]
pub struct Thumb {
    pub ts: String,
    /// Of the message.
    pub author: String,
    pub user: String,
    /// `None` if it was taken away.
    pub is_up: Option<bool>,
}

/// Of one of our buttons.
#[derive(Debug, PartialEq)]
pub struct Press {
    pub question: QuestionId,
    pub approves: bool,
    /// The one that has the button, with whoever pressed it as its user.
    pub message: Message,
}

impl Delivery {
    pub fn parse(body: &Verified) -> Result<Self, String> {
        let envelope: Value = match serde_json::from_slice(body.bytes()) {
            Ok(envelope) => envelope,
            // Certificate checks, slash commands and button presses come as forms.
            Err(error) => {
                let form: Value = url::form_urlencoded::parse(body.bytes()).collect();
                return match ["command", "ssl_check", "payload"].map(|key| form.get(key).is_some())
                {
                    [true, ..] => Self::of_command(&form),
                    [_, _, true] => Ok(Self::of_interaction(
                        &form["payload"]
                            .as_str()
                            .and_then(|json| json.parse().ok())
                            .unwrap_or_default(),
                    )),
                    [false, false, false] => Err(format!("the body is not JSON: {error}")),
                    _ => Ok(Self::Other),
                };
            }
        };
        Self::of_envelope(&envelope)
    }

    pub(super) fn of_envelope(envelope: &Value) -> Result<Self, String> {
        match required(envelope, "type")?.as_str() {
            "url_verification" => required(envelope, "challenge").map(Self::Challenge),
            "event_callback" => Self::of_event(envelope),
            _ => Ok(Self::Other),
        }
    }

    pub(super) fn of_interaction(payload: &Value) -> Self {
        let (action, container) = (&payload["actions"][0], &payload["container"]);
        let press = || {
            let message = Message {
                channel: optional(container, "channel_id")
                    .or_else(|| optional(&payload["channel"], "id"))?,
                ts: optional(container, "message_ts")?,
                parent: optional(container, "thread_ts")
                    .or_else(|| optional(&payload["message"], "thread_ts")),
                user: Some(optional(&payload["user"], "id")?),
                ..Message::default()
            };
            Some(Press {
                question: QuestionId::parse(action["value"].as_str()?)?,
                approves: action["action_id"] == "approve",
                message,
            })
        };
        press()
            .filter(|_| payload["type"] == "block_actions")
            .map_or(Self::Other, Self::Press)
    }

    pub(super) fn of_command(fields: &Value) -> Result<Self, String> {
        let message = Message {
            channel: required(fields, "channel_id")?,
            ts: required(fields, "trigger_id")?,
            user: Some(required(fields, "user_id")?),
            text: optional(fields, "text").unwrap_or_default(),
            ..Message::default()
        };
        Ok(Self::Command(Command {
            name: required(fields, "command")?,
            message,
        }))
    }

    pub(super) fn of_event(envelope: &Value) -> Result<Self, String> {
        let event = &envelope["event"];
        let kind = required(event, "type")?;
        let name = event["reaction"]
            .as_str()
            .and_then(|name| name.split(':').next());
        if let (Some(name @ ("+1" | "thumbsup" | "-1" | "thumbsdown")), Some(ts)) =
            (name, optional(&event["item"], "ts"))
        {
            let (author, user) = (
                optional(event, "item_user").unwrap_or_default(),
                required(event, "user")?,
            );
            let is_up = (kind == "reaction_added").then_some(matches!(name, "+1" | "thumbsup"));
            return Ok(Self::Thumb(Thumb {
                ts,
                author,
                user,
                is_up,
            }));
        }
        // Joins, topic changes, edits and unfurls carry text too, so only these subtypes count.
        let is_new_text = matches!(
            event["subtype"].as_str(),
            None | Some("file_share" | "thread_broadcast" | "bot_message")
        );
        if !is_new_text || !matches!(kind.as_str(), "message" | "app_mention") {
            return Ok(Self::Other);
        }
        let ts = required(event, "ts")?;
        Ok(Self::Message(Message {
            channel: required(event, "channel")?,
            parent: optional(event, "thread_ts").filter(|parent| *parent != ts),
            ts,
            user: optional(event, "user").filter(|_| event["subtype"] != "bot_message"),
            bot: optional(event, "bot_id"),
            text: optional(event, "text").unwrap_or_default(),
            is_mention: kind == "app_mention",
            files: items(&event["files"]).iter().map(file).collect(),
            author_team: optional(event, "user_team").or_else(|| optional(event, "team")),
            our_team: optional(&envelope["authorizations"][0], "team_id"),
        }))
    }
}

impl Message {
    pub fn written_at(&self) -> Option<Timestamp> {
        chrono::DateTime::parse_from_str(&self.ts, "%s%.f")
            .ok()
            .map(|time| time.to_utc())
    }

    pub fn is_direct(&self) -> bool {
        self.channel.starts_with('D')
    }
}

fn file(file: &Value) -> ChatFile {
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
