//! Facts about an attempt that code can establish without any criterion.

use std::collections::BTreeSet;

use ratchetd_core::conversation::{Content, ToolSpec};
use ratchetd_core::markdown::{code_and_html, covers};
use ratchetd_core::run::{Fact, Run};
use ratchetd_core::text::{excerpt, join};
use regex::regex;

use crate::workspace::changed_files;

pub const NO_TOOL: &str = "No tool ran successfully, so the agent read nothing and ran nothing.";
pub const NO_CHANGE: &str = "No file changed.";
pub const NO_SOURCE: &str = "These links occur in no source that the agent was given or read: ";
const ENGINE_ACCOUNT: &str = "An outside program, the engine, did this work. Each tool call that has `reported_by` is \
    the engine's own account of what it did and saw. The daemon did not run those calls and cannot confirm them, and \
    some may be missing or shortened. They do not prove that tests or commands passed. The daemon itself made the \
    `diff` and ran the `checks`.";
const MAX_LINKS_SHOWN: usize = 20;

/// Finds a tool call that `answer` holds as text, which a model writes when it means to make one and fails to.
pub fn tool_call_in_text(answer: &str, tools: &[ToolSpec], has_called: bool) -> Option<String> {
    let (code, _) = code_and_html(answer);
    let tag = regex!(
        r"<tool_call>|<function[=_]|<invoke name=|\[TOOL_CALLS\]|<\|tool_call|<\|python_tag\|>"
    );
    let tagged = tag
        .find_iter(answer)
        .find(|found| !covers(&code, found.start()));
    let call = regex!(
        r#"(?m)\{\s*["'](?:name|tool)["']:\s*["'](\w+)["'],\s*["'](?:arguments|parameters|args|input)["']|^\s*(\w+)\((?:\w+=|[{"'])"#
    );
    let named = call.captures_iter(answer).find(|found| {
        let (_, [name]) = found.extract();
        // An agent that has used its tools can quote a call as an example.
        let is_quoted = has_called && covers(&code, found.get_match().start());
        !is_quoted && tools.iter().any(|tool| tool.name == name)
    });
    let start = tagged.or(named.map(|found| found.get_match()))?.start();
    Some(excerpt(&answer[start..], 120))
}

/// Lists what is missing from the last attempt, because a judge tends to overlook that.
pub fn for_judge(run: &Run) -> Vec<String> {
    let Some(attempt) = run.attempts.last() else {
        return Vec::new();
    };
    let mut facts = Vec::new();
    // The journal may not show all that an engine reads and runs.
    let is_engine = run
        .entries
        .iter()
        .any(|entry| matches!(entry.fact, Fact::EngineRan { .. }));
    if !is_engine && run.results().all(|result| result.is_error) {
        facts.push(NO_TOOL.to_owned());
    }
    if run.reported_calls().iter().any(|call| !call.is_by_daemon) {
        facts.push(ENGINE_ACCOUNT.to_owned());
    }
    if attempt.diff.is_empty() {
        facts.push(NO_CHANGE.to_owned());
    }
    let links = unsourced_links(run, &attempt.answer, &attempt.diff);
    if !is_engine && !links.is_empty() {
        let links = join(links.iter().take(MAX_LINKS_SHOWN), ", ");
        facts.push(format!("{NO_SOURCE}{links}"));
    }
    facts
}

/// Finds the links in the answer and in the added lines that the agent was not given and did not read.
fn unsourced_links(run: &Run, answer: &str, diff: &str) -> BTreeSet<String> {
    let (added, kept): (Vec<&str>, Vec<&str>) =
        diff.lines().partition(|line| line.starts_with('+'));
    let written = format!("{answer}\n{}", added.join("\n"));
    let mut given = given_texts(run);
    given.push(kept.join("\n"));
    given.push(join(changed_files(diff), "\n"));

    let has_source = |link: &str| {
        // A relative link starts from its page and a listing starts from the top, so only the file's name is sought.
        let sought = match link.rsplit_once('/') {
            Some((_, name)) if !link.contains("://") => name,
            _ => link,
        };
        was_read(run, sought) || given.iter().any(|text| text.contains(sought))
    };
    links_in(&written)
        .into_iter()
        .filter(|link| !has_source(link))
        .map(str::to_owned)
        .collect()
}

/// Finds URLs and the targets of Markdown links, without their anchors.
fn links_in(text: &str) -> BTreeSet<&str> {
    let link = regex!(r#"(https?://[^\s<>()\[\]"'`]+)|\]\(([^\s()]+)\)"#);
    let mut links = BTreeSet::new();
    for found in link.captures_iter(text) {
        let (_, [link]) = found.extract();
        let link = link.trim_end_matches(['.', ',', ';', ':', '/']);
        links.insert(link.split_once('#').map_or(link, |(page, _)| page));
    }
    links
}

/// Collects the request, the thread's earlier turns and the attachments.
fn given_texts(run: &Run) -> Vec<String> {
    let mut texts = vec![run.task()];
    if let Some(discussion) = &run.context.discussion {
        texts.push(discussion.describe_time());
        texts.extend(
            discussion
                .comments
                .iter()
                .map(|comment| comment.text.clone()),
        );
    }
    texts.extend(run.context.follow_ups.iter().cloned());
    for turn in &run.context.earlier_turns {
        texts.extend([turn.request.clone(), turn.reply.clone()]);
    }
    for attachment in &run.context.attachments {
        if let Content::Text(text) = &attachment.content {
            texts.push(text.clone());
        }
    }
    texts
}

/// Text that the agent wrote itself is no source when it reads that back, so the first call with `text` decides.
fn was_read(run: &Run, text: &str) -> bool {
    let mut exchanges = run.exchanges().filter(|(_, result)| !result.is_error);
    let first = exchanges
        .find(|(call, result)| call.arguments.contains(text) || result.in_full().contains(text));
    first.is_some_and(|(call, _)| {
        !matches!(call.name.as_str(), "write_file" | "edit_file" | "move_file")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_in_an_answer_is_not_confused_with_an_example_of_one() {
        let tools = [ToolSpec {
            name: "edit_file".to_owned(),
            description: String::new(),
            parameters: serde_json::Value::Null,
        }];
        let call = r#"{"name": "edit_file", "arguments": {"path": "a.md"}}"#;
        for (answer, has_called, is_call) in [
            (format!("I will fix it. {call}"), true, true),
            (
                "Here:\n<tool_call>\n{\"name\": \"made_up\"}".to_owned(),
                true,
                true,
            ),
            (format!("Done:\n```json\n{call}\n```"), false, true),
            ("edit_file(path=\"a.md\")".to_owned(), false, true),
            (
                format!("The page has this example:\n```json\n{call}\n```"),
                true,
                false,
            ),
            (
                "The template writes `<tool_call>` first.".to_owned(),
                false,
                false,
            ),
            (
                r#"{"name": "widget", "arguments": []}"#.to_owned(),
                false,
                false,
            ),
        ] {
            assert_eq!(
                tool_call_in_text(&answer, &tools, has_called).is_some(),
                is_call,
                "{answer}"
            );
        }
    }
}
