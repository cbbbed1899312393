use ratchetd_core::fault::Fault;
use ratchetd_core::text::clip;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Account, Search};
use crate::tools::sources::{Findings, Instant, choose};
use crate::tools::{Context, Output, Tool, tool};
use crate::workspace::Error;

const MOST_MESSAGES: usize = 100;
const FETCHED_BYTES: usize = 64 << 10;
const MAX_TEXT_LEN: usize = 1_500;

/// Finds mail, newest first, with the beginning of each text. It marks nothing as read. A sender can be forged.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// Only what arrived since this RFC 3339 time.
    since: Option<Instant>,
    /// A part of the sender's name or address.
    from: Option<String>,
    /// A part of the subject.
    subject: Option<String>,
    /// A part of the headers or the text.
    text: Option<String>,
    /// All of yours unless given.
    mailbox: Option<String>,
}

impl Tool for tool::MailSearch {
    type Arguments = Arguments;

    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let mut findings = Findings::default();
        for name in choose(
            &context.harness.sources.mailboxes,
            String::clone,
            arguments.mailbox.as_deref(),
        )? {
            let reading = async {
                arguments
                    .search(super::account(context.services, name)?, name)
                    .await
            };
            let Some((messages, unread)) =
                findings.read(&format!("the mailbox {name}"), reading).await
            else {
                continue;
            };
            findings.items.extend(messages);
            findings.problems.extend((unread > 0).then(|| {
                format!("{name} is cut short, before {unread} older ones; narrow the search")
            }));
        }
        Ok(findings.into_output("messages", context.redactor))
    }
}

impl Arguments {
    /// And how many more there may be.
    async fn search(&self, account: &Account, name: &str) -> Result<(Vec<Value>, usize), Fault> {
        let terms = [
            ("FROM", &self.from),
            ("SUBJECT", &self.subject),
            ("TEXT", &self.text),
        ];
        let terms = terms.into_iter().filter_map(|(key, text)| {
            Some((key, text.as_deref().filter(|text| !text.is_empty())?))
        });
        let (since, mut folder, mut messages) = (
            self.since.map(|since| since.0.to_utc()),
            account.open().await?,
            Vec::new(),
        );
        let mut uids = folder
            .search(&Search {
                first_uid: 1,
                since,
                terms: terms.collect(),
            })
            .await?;
        while messages.len() < MOST_MESSAGES
            && let Some(uid) = uids.pop()
        {
            let letter = folder.fetch(uid, FETCHED_BYTES).await?;
            messages.extend(letter.filter(|letter| letter.arrived.is_none() || letter.arrived >= since).map(|letter| {
                let text = clip(&letter.text, MAX_TEXT_LEN);
                json!({ "mailbox": name, "from": letter.sender, "at": letter.arrived, "subject": letter.subject, "text": text, "attachments": letter.attachments })
            }));
        }
        Ok((messages, uids.len()))
    }
}
