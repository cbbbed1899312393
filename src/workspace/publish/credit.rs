//! Credits the person who asked for a change, in a trailer of its commit message.

use ratchetd_core::event::{ChatMessage, ForgeEvent, ForgeEventKind, Origin};
use ratchetd_core::fault::Fault;
use ratchetd_core::redact::Redactor;
use ratchetd_core::text::join;
use regex::regex;

use super::Publisher;

const MAX_NAME_CHARS: usize = 80;

impl Publisher<'_> {
    /// Returns the trailer, or `None` if no person asked or their name is not known.
    pub(super) async fn credit(&self) -> Result<Option<String>, Fault> {
        match &self.run.request.origin {
            Origin::Forge(event) if is_request_of_person(event) => self.credit_account(event).await,
            Origin::Chat(ChatMessage {
                author: Some(author),
                ..
            })
            | Origin::ChatCommand { author, .. } => {
                let discussion = self.run.context.discussion.as_ref();
                // The discussion has the ID in place of a name that could not be looked up.
                let named = discussion.filter(|discussion| discussion.asker != author.user);
                Ok(named.and_then(|discussion| self.requested_by(&discussion.asker)))
            }
            Origin::Mail(reply) => Ok(reply.name.as_ref().and_then(|name| self.requested_by(name))),
            Origin::Chat(ChatMessage { author: None, .. })
            | Origin::Forge(_)
            | Origin::RedBranch(_)
            | Origin::Merge(_)
            | Origin::Schedule(_)
            | Origin::Calendar { .. }
            | Origin::Webhook { .. }
            | Origin::Terminal
            | Origin::Trial { .. } => Ok(None),
        }
    }

    async fn credit_account(&self, event: &ForgeEvent) -> Result<Option<String>, Fault> {
        let login = &event.author;
        // The same login on another forge may be somebody else's.
        if event.repo.forge() != self.remote.repo.forge() {
            return Ok(self.requested_by(login));
        }
        let identity = match self.remote.client.identity_of(login).await {
            Ok(Some(identity)) => identity,
            Ok(None) => return Ok(self.requested_by(login)),
            Err(fault @ Fault::Permanent { .. }) => {
                tracing::warn!(%fault, "cannot look up the requester, so the commit has only their login");
                return Ok(self.requested_by(login));
            }
            Err(fault) => return Err(fault),
        };
        let Some((name, address)) = identity.0.rsplit_once(" <") else {
            return Ok(self.requested_by(login));
        };
        let name = plain_name(name, self.redactor).unwrap_or_else(|| login.clone());
        Ok(Some(format!("Co-authored-by: {name} <{address}")))
    }

    fn requested_by(&self, name: &str) -> Option<String> {
        plain_name(name, self.redactor).map(|name| format!("Requested-by: {name}"))
    }
}

fn is_request_of_person(event: &ForgeEvent) -> bool {
    let is_request = match event.kind {
        ForgeEventKind::Conversation
        | ForgeEventKind::Line { .. }
        | ForgeEventKind::Review
        | ForgeEventKind::Issue { .. } => true,
        ForgeEventKind::Push { .. }
        | ForgeEventKind::FailedCheck { .. }
        | ForgeEventKind::Conflict { .. } => false,
    };
    is_request && !event.author.ends_with("[bot]")
}

/// Keeps only what a name is made of. People choose their own, and a commit message can notify someone, close an issue
/// or skip CI. Returns `None` if nothing is left.
fn plain_name(name: &str, redactor: &Redactor) -> Option<String> {
    if redactor.mask_for_posting(name) != name {
        return None;
    }
    // A word with an `@` is a mention or an address, and a hyphen before a digit makes a reference such as `GH-1`.
    let kept = regex!(r"\S*@\S*|-\d+|[^\p{L}\p{M}\p{N}.,'’_-]").replace_all(name, " ");
    let line = join(kept.split_whitespace(), " ");
    let short: String = line.chars().take(MAX_NAME_CHARS).collect();
    short
        .contains(char::is_alphanumeric)
        .then(|| short.trim_end().to_owned())
}

/// Adds `trailer` to a message that has no line end at its end. Git reads trailers only in the last paragraph, so it joins
/// any that are there.
pub fn with_trailer(message: &str, trailer: &str) -> String {
    let is_trailer = |line| regex!(r"^[A-Za-z0-9-]+: ").is_match(line);
    let ends_with_trailers = message
        .rsplit_once("\n\n")
        .is_some_and(|(_, last)| last.lines().all(is_trailer));
    let gap = if ends_with_trailers { "\n" } else { "\n\n" };
    format!("{message}{gap}{trailer}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_line_that_does_nothing() {
        let plain = |name: &str| plain_name(name, &Redactor::default());
        for name in ["Zoë O'Neil-Díaz, Jr.", "山田 太郎", "अनिल", "ann_b"] {
            assert_eq!(plain(name).as_deref(), Some(name));
        }
        for (name, expected) in [
            (
                "Ann\nSigned-off-by: Bob <b@c.test>",
                "Ann Signed-off-by Bob",
            ),
            ("Ann\u{2028}\u{202e}\0B", "Ann B"),
            ("fixes #1, closes !2 or GH-3", "fixes 1, closes 2 or GH"),
            ("Ann @acme/all [skip ci]", "Ann skip ci"),
            ("fix https://a.test/1", "fix https a.test 1"),
            (&"é".repeat(200), &"é".repeat(MAX_NAME_CHARS)),
        ] {
            assert_eq!(plain(name).as_deref(), Some(expected));
        }
        for name in ["ann@acme.test", "🎉 .", &format!("ghp_{}", "a".repeat(20))] {
            assert_eq!(plain(name), None);
        }
    }

    #[test]
    fn a_trailer_joins_those_that_end_the_message() {
        for (message, gap) in [
            ("docs: Add a page", "\n\n"),
            ("Add a page\n\nIt was missing.", "\n\n"),
            ("Add a page\n\nSigned-off-by: A <a@b.test>", "\n"),
        ] {
            assert_eq!(with_trailer(message, "A: b"), format!("{message}{gap}A: b"));
        }
    }
}
