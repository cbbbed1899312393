//! Takes secrets out of a message before it leaves. The journal keeps the text as it was written.

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use ratchetd_core::event::{Destination, Review};
use ratchetd_core::markdown;
use ratchetd_core::message::{Outgoing, Purpose};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::Changes;

use crate::workspace::adds_secret;

pub fn masked(mut message: Outgoing, redactor: &Redactor) -> Outgoing {
    // An alert's JSON was redacted value by value, and a pattern must not break its syntax.
    if message.to == Destination::AlertWebhook {
        return message;
    }
    message.markdown = match &message.purpose {
        // Whoever approves a change must have seen it, so a key in it is only masked. One that adds a configured
        // secret is not pushed whatever they decide.
        Purpose::Decision(question) => {
            let command = format!("ratchetd approvals show {question}");
            let is_secret = |patch: &str| adds_secret(patch, &Changes::new(), redactor);
            without_secret_patches(&message.markdown, &command, is_secret)
        }
        Purpose::Answer(_)
        | Purpose::Review(_)
        | Purpose::Question
        | Purpose::Note
        | Purpose::Edit { .. }
        | Purpose::RemoveBranch(_) => {
            let command = format!("ratchetd runs show {} --diff", message.run);
            let is_secret = |patch: &str| redactor.mask_for_posting(patch) != patch;
            without_secret_patches(&message.markdown, &command, is_secret)
        }
    };
    message.markdown = redactor.mask_for_posting(&message.markdown);
    // Mail is plain text, but lists and ticket systems show it as Markdown. Other posts are made inert part by part.
    if let Destination::Mail(_) = message.to {
        message.markdown = redactor.mask_for_posting(&markdown::without_embeds(&message.markdown));
    }
    if let Purpose::Edit { footer, .. } = &mut message.purpose {
        *footer = redactor.mask_for_posting(&markdown::inert(footer));
    }
    if let Purpose::Review(review) = &mut message.purpose {
        mask_review(review, redactor);
    }
    message
}

/// A masked suggestion would put the mask in a file, so one that holds a secret is left out.
fn mask_review(review: &mut Review, redactor: &Redactor) {
    review.summary = redactor.mask_for_posting(&review.summary);
    for comment in &mut review.comments {
        comment.path = redactor.mask_for_posting(&comment.path);
        comment.body = redactor.mask_for_posting(&comment.body);
        let is_secret = |code: &mut String| redactor.mask_for_posting(code) != *code;
        if comment.suggestion.take_if(is_secret).is_some() {
            comment.body = format!(
                "{}\n\n_A suggestion is withheld, because it holds a secret._",
                markdown::closed_markdown(&comment.body)
            );
        }
    }
}

/// A masked patch would not apply, or would put the mask in a file. So a note, which names the `command` that
/// shows the change, takes the place of all of it.
fn without_secret_patches(
    markdown: &str,
    command: &str,
    is_secret: impl Fn(&str) -> bool,
) -> String {
    let mut text = String::new();
    let mut copied = 0;
    for (event, block) in Parser::new(markdown).into_offset_iter() {
        let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event else {
            continue;
        };
        let patch = &markdown[block.clone()];
        if matches!(&*language, "diff" | "patch") && is_secret(patch) {
            text += &markdown[copied..block.start];
            text += &format!(
                "**The patch is withheld**, because it holds a secret. An operator can see the change with `{command}`."
            );
            copied = block.end;
        }
    }
    text + &markdown[copied..]
}

#[cfg(test)]
mod tests {
    use ratchetd_core::event::Envelope;
    use ratchetd_core::id::{EventId, MessageKey, RunId, ThreadId};

    use super::*;

    #[test]
    fn a_mail_and_an_edits_footer_hold_no_image_and_no_key() {
        let written = "![a](https://a.test) for @ann, with AKIAAAAAAAAAAAAAAAAA";
        let run = RunId::new("docs", &EventId::new("mail", "letter", format_args!("1")));
        let key = MessageKey::new(&run, 0);
        let message = Outgoing {
            key: key.clone(),
            run,
            thread: ThreadId::new("docs", "mail", format_args!("1")),
            after: None,
            to: Destination::Mail(Envelope {
                mailbox: "desk".to_owned(),
                to: "ann@a.test".to_owned(),
                name: None,
                subject: String::new(),
                references: Vec::new(),
            }),
            markdown: written.to_owned(),
            purpose: Purpose::Edit {
                of: key.clone(),
                footer: written.to_owned(),
            },
        };
        let message = masked(message, &Redactor::default());
        assert_eq!(
            message.markdown,
            "a (https://a.test) for @ann, with [redacted]"
        );
        let footer = "a (https://a.test) for @\u{200b}ann, with [redacted]".to_owned();
        assert_eq!(message.purpose, Purpose::Edit { of: key, footer });
    }
}
