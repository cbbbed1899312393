//! The `mail_search` tool.

use ratchetd_core::fault::Fault;
use ratchetd_core::text::clip;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::account::Account;
use super::imap::Search;
use crate::tools::sources::{Findings, Instant, choose};
use crate::tools::{Context, Output, Tool, tool};
use crate::workspace::Error;

const MAX_MESSAGES: usize = 100;
const PREVIEW: Extent = Extent {
    fetched_bytes: 64 << 10,
    text_len: 1_500,
};
const WHOLE: Extent = Extent {
    fetched_bytes: 1 << 20,
    text_len: 20_000,
};

/// How much of each message is read.
struct Extent {
    fetched_bytes: usize,
    /// The limit for the text, for the earlier mail in it, and for its attachments together.
    text_len: usize,
}

/// Finds mail, newest first, with the beginning of each text, or more if only one matches. It marks nothing as read. A sender can be forged.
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
        let allowed = &context.harness.sources.mailboxes;
        let mut findings = Findings::default();
        for name in choose(allowed, String::clone, arguments.mailbox.as_deref())? {
            let source = format!("the mailbox {name}");
            let reading = async {
                let account = super::account(context.services, name)?;
                arguments.search(account, name).await
            };
            let Some(matches) = findings.read(&source, reading).await else {
                continue;
            };
            findings.items.extend(matches.messages);
            if matches.not_fetched > 0 {
                findings.problems.push(format!(
                    "{name} is cut short, before {} older ones; narrow the search",
                    matches.not_fetched
                ));
            }
        }
        Ok(findings.into_output("messages", context.redactor))
    }
}

struct Matches {
    messages: Vec<Value>,
    /// How many older messages may match too.
    not_fetched: usize,
}

impl Arguments {
    async fn search(&self, account: &Account, mailbox: &str) -> Result<Matches, Fault> {
        let since = self.since.map(|since| since.0.to_utc());
        let search = Search {
            first_uid: 1,
            since,
            terms: self.terms(),
        };
        let mut folder = account.open().await?;
        let mut uids = folder.search(&search).await?;
        let extent = if uids.len() == 1 { WHOLE } else { PREVIEW };
        let mut messages = Vec::new();
        while messages.len() < MAX_MESSAGES
            && let Some(uid) = uids.pop()
        {
            let Some(email) = folder.fetch(uid, extent.fetched_bytes).await? else {
                continue;
            };
            // The server compared only dates.
            if let Some(arrived_at) = email.arrived_at
                && let Some(since) = since
                && arrived_at < since
            {
                continue;
            }
            let content = &email.content;
            let mut message = json!({
                "mailbox": mailbox,
                "from": email.sender,
                "at": email.arrived_at,
                "subject": email.subject,
                "text": clip(&content.text, extent.text_len),
                "attachments": content.attachment_names(),
            });
            content.add_details(&mut message, extent.text_len, extent.text_len);
            messages.push(message);
        }
        Ok(Matches {
            messages,
            not_fetched: uids.len(),
        })
    }

    fn terms(&self) -> Vec<(&'static str, &str)> {
        let fields = [
            ("FROM", &self.from),
            ("SUBJECT", &self.subject),
            ("TEXT", &self.text),
        ];
        let mut terms = Vec::new();
        for (key, text) in fields {
            if let Some(text) = text
                && !text.is_empty()
            {
                terms.push((key, text.as_str()));
            }
        }
        terms
    }
}
