//! A pull request's title, body and commit message. The request itself is linked to and never quoted, since
//! the repository may be read by people who cannot read the thread.

use std::sync::LazyLock;

use ratchetd_core::event::{ChatMessage, ForgeEvent, Origin, Tick};
use ratchetd_core::harness::Template;
use ratchetd_core::markdown::{closed_markdown, inert, without_mentions};
use ratchetd_core::run::Report;
use ratchetd_core::text::{clip, excerpt, join};
use regex::{Captures, Regex, regex};
use serde_json::json;

use super::Publisher;
use super::credit::with_trailer;
use crate::workspace::changed_files;

const CHECKS_BEGIN: &str = "<!-- ratchetd-checks -->";
const CHECKS_END: &str = "<!-- /ratchetd-checks -->";
/// Between those two, this starts the checks of an agent that added to a pull request which another opened.
const ADDITION: &str = "<!-- ratchetd-addition -->";
const FELL_SHORT: &str = "### This fell short";
const MAX_SUMMARY_BYTES: usize = 72;
const MAX_PART_BYTES: usize = 20_000;

/// Gitea also has keywords that reopen, and writes a pull request as `!1`. Those are matched on every forge, since a
/// commit can be mirrored to another.
static CLOSES_ISSUE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?i)\b((?:close[sd]?|fix(?:e[sd])?|resolve[sd]?|reopen(?:s|ed)?)[*_:]*\s+)((?:[\w.-]+/[\w.-]+)?[#!]\d|GH-\d|https?://)",
    )
    .expect("the pattern is valid")
});

/// Makes a model's words unable to notify anyone, to close an issue on merge, or to hide what follows.
fn sanitized(publisher: &Publisher<'_>, text: &str) -> String {
    let masked = publisher
        .redactor
        .mask_for_posting(text)
        .replace("<!--", "<! --");
    let separate = |found: &Captures<'_>| {
        let (keyword, reference) = (&found[1], &found[2]);
        let noun = if reference.contains('!') {
            "pull request"
        } else {
            "issue"
        };
        format!("{keyword}{noun} {reference}")
    };
    without_mentions(&closed_markdown(&clip(
        &CLOSES_ISSUE.replace_all(&masked, separate),
        MAX_PART_BYTES,
    )))
}

/// Does the same as [`sanitized`] for the body, which the forge shows as Markdown.
fn for_body(publisher: &Publisher<'_>, text: &str) -> String {
    // Links are written out first, since that can bring a keyword and an issue's number together.
    let written_out = inert(&publisher.redactor.mask_for_posting(text));
    inert(&sanitized(publisher, &written_out))
}

/// Returns the answer's first sentence, or else the files.
fn summary(publisher: &Publisher<'_>) -> String {
    // Markup goes first: without it, `**Fixes** #1` is a keyword and a name in backticks a mention.
    let answer = sanitized(publisher, &publisher.attempt.answer.replace(['`', '*'], ""));
    let first_line = answer
        .lines()
        .map(|line| line.trim_matches([' ', '#', '-']))
        .find(|line| !line.is_empty())
        .unwrap_or_default();
    match publisher
        .dialect()
        .without_draft_prefix(first_line)
        .split(". ")
        .next()
        .unwrap_or_default()
        .trim_end_matches(['.', ':'])
    {
        sentence if sentence.contains(' ') => excerpt(sentence, MAX_SUMMARY_BYTES),
        _ => excerpt(
            &sanitized(
                publisher,
                &format!(
                    "Update {}",
                    join(changed_files(&publisher.attempt.diff), ", ")
                ),
            ),
            MAX_SUMMARY_BYTES,
        ),
    }
}

fn fill(publisher: &Publisher<'_>, template: &Template, title: &str) -> String {
    let run = publisher.run;
    let answer = sanitized(publisher, &publisher.attempt.answer);
    // Without its colon, a line of the model's cannot pass for a trailer such as `Signed-off-by`.
    let answer = regex!(r"(?im)^([ \t]*[a-z-]+-by)[ \t]*:+").replace_all(&answer, "$1");
    let answer = publisher
        .dialect()
        .without_draft_prefix(answer.trim_start());
    template.fill(&json!({ "summary": summary(publisher), "title": title, "answer": answer, "agent": run.request.agent(), "run": run.id }))
}

/// Release notes and other programs show a title as Markdown.
pub fn title(publisher: &Publisher<'_>) -> String {
    for_body(publisher, &plain_title(publisher))
}

fn plain_title(publisher: &Publisher<'_>) -> String {
    excerpt(
        &fill(
            publisher,
            &publisher.harness.workspace_config.publish.title,
            &summary(publisher),
        ),
        200,
    )
}

pub fn commit_message(publisher: &Publisher<'_>, credit: Option<&str>) -> String {
    let template = &publisher.harness.workspace_config.publish.commit_message;
    let message = fill(publisher, template, &plain_title(publisher)).replace('\0', "");
    match credit {
        Some(trailer) => with_trailer(message.trim(), trailer) + "\n",
        None => format!("{}\n", message.trim()),
    }
}

/// Names the issue or the pull request of `event`, as briefly as the published repository allows.
fn subject_of(publisher: &Publisher<'_>, event: &ForgeEvent) -> String {
    let dialect = publisher.dialect();
    if event.repo.name.is(&publisher.remote.repo.name) {
        format!("{}{}", dialect.sign(event.on_pull_request), event.number)
    } else {
        dialect.reference(&event.repo.name, event.number, event.on_pull_request)
    }
}

pub fn body(publisher: &Publisher<'_>, template: Option<&str>) -> String {
    let asked = match &publisher.run.request.origin {
        Origin::Chat(message) => format!(
            "Asked for in {}: {}",
            ChatMessage::SERVICE.name,
            message.thread_url()
        ),
        Origin::Forge(event) => format!("Asked for in {}.", subject_of(publisher, event)),
        Origin::Schedule(Tick { name, .. }) => format!("Started by the schedule `{name}`."),
        Origin::ChatCommand { .. } => format!(
            "Asked for with a slash command in {}.",
            ChatMessage::SERVICE.name
        ),
        Origin::RedBranch(branch) => format!("Started by a failed check on {}.", branch.head),
        Origin::Merge(merge) => format!(
            "Started by the merge of {}.",
            publisher
                .dialect()
                .reference(&merge.repo.name, merge.number, true)
        ),
        Origin::Mail(_) => "Asked for by mail.".to_owned(),
        Origin::Calendar { name, .. } => format!("Started by the calendar `{name}`."),
        Origin::Webhook { name, .. } => format!("Started by the webhook `{name}`."),
        Origin::Terminal | Origin::Trial { .. } => "Asked for with `ratchetd run`.".to_owned(),
    };
    let template = template.map(|template| {
        clip(publisher.redactor.mask(template).trim(), MAX_PART_BYTES).into_owned()
    });
    join(
        [
            for_body(publisher, &publisher.attempt.answer),
            inert(&asked),
            format!("{CHECKS_BEGIN}\n{}{CHECKS_END}", checks(publisher)),
        ]
        .into_iter()
        .chain(template),
        "\n\n",
    )
}

/// Splits a body into what comes before the checks, the checks of the agent that opened it, and what follows all checks.
fn parts(body: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = body.split_once(CHECKS_BEGIN)?;
    let (all, after) = rest.split_once(CHECKS_END)?;
    Some((before, all.split(ADDITION).next()?.trim_start(), after))
}

pub fn has_unmet_notice(body: &str) -> bool {
    parts(body).is_some_and(|(_, checks, _)| checks.starts_with(FELL_SHORT))
}

/// Puts this run's checks into `body`, and keeps whatever people wrote around them.
///
/// Only the agent that opened the pull request
/// replaces its checks, since another has not checked the same things.
pub fn with_new_checks(publisher: &Publisher<'_>, body: &str, has_opened: bool) -> Option<String> {
    let (before, earlier, after) = parts(body)?;
    let checks = if has_opened {
        checks(publisher)
    } else {
        format!(
            "{earlier}{ADDITION}\n\nSince then `{}` has added a commit, and has not run the checks above again.\n\n{}",
            publisher.run.request.agent(),
            checks(publisher)
        )
    };
    Some(format!(
        "{before}{CHECKS_BEGIN}\n{checks}{CHECKS_END}{after}"
    ))
}

fn checks(publisher: &Publisher<'_>) -> String {
    let stop = excerpt(&publisher.stop.after(publisher.run.attempts.len()), 600);
    let heading = if publisher.is_met() {
        "### Checks"
    } else {
        FELL_SHORT
    };
    let report = Report::of(publisher.run).map(|report| report.markdown());
    let report = for_body(publisher, &report.unwrap_or_default());
    let ending = for_body(publisher, &format!("Run `{}` {stop}.", publisher.run.id));
    format!("{heading}\n\n{report}\n\n{ending}\n")
}
