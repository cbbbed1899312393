//! `[[on.mail]]`: mail from listed senders.

use std::num::NonZeroUsize;

use ratchetd_core::harness::Template;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Checker;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MailTrigger {
    pub mailbox: String,
    /// Addresses, and domains as "@example.com".
    from: Vec<String>,
    /// Only mail with one of these in the subject, and replies in its thread.
    #[serde(default)]
    pub keywords: Vec<String>,
    /// It can use {from}, {subject} and {text}.
    pub task: Option<Template>,
    pub intent: Option<String>,
    /// From one sender. It ends a loop with a responder that does not mark its mail.
    #[serde(default = "default_runs_per_hour")]
    pub runs_per_hour: NonZeroUsize,
}

fn default_runs_per_hour() -> NonZeroUsize {
    const { NonZeroUsize::new(20).unwrap() }
}

impl MailTrigger {
    pub fn admits(&self, sender: &str) -> bool {
        let domain = sender.rfind('@').map(|at| &sender[at..]);
        let is_listed = |name: &str| {
            self.from
                .iter()
                .any(|listed| listed.trim().eq_ignore_ascii_case(name))
        };
        is_listed(sender) || domain.is_some_and(is_listed)
    }

    pub(super) fn check(&self, checker: &mut Checker<'_>) {
        if let Some(mailbox) = checker.look_up(
            "mailbox",
            ("mailboxes", &checker.settings.mailboxes),
            &self.mailbox,
        ) {
            let can_answer = mailbox.imap.is_some() && mailbox.smtp.is_some();
            checker.require(
                can_answer,
                "mailbox",
                "needs both `imap` and `smtp` in the main configuration",
            );
            if mailbox.dmarc && mailbox.authserv_id.is_none() {
                let why = format!(
                    "needs `authserv_id` under [mailboxes.{}], or a sender's own Authentication-Results header \
                     would be believed; open a mail that came from outside, and copy the name with which its topmost \
                     such header starts, such as \"mx.google.com\"",
                    self.mailbox
                );
                checker.refuse("mailbox", why);
            }
        }
        let is_sender = |listed: &String| {
            !listed.contains('*')
                && format!("a{}", listed.trim())
                    .parse::<lettre::Address>()
                    .is_ok()
        };
        checker.require(
            !self.from.is_empty() && self.from.iter().all(is_sender),
            "from",
            "list addresses, such as \"ops@example.com\", or domains, such as \"@example.com\"",
        );
        checker.none_blank("keywords", &self.keywords);
        checker.none_blank("intent", &self.intent);
        checker.template("task", &self.task, &["from", "subject", "text"]);
    }
}
