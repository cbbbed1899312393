//! What code can see of an attempt with no criterion to go by.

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
const LINKS_SHOWN: usize = 20;

/// The tool call that `answer` holds as text, which a model writes when it means to make one and fails to.
pub fn written_call(answer: &str, tools: &[ToolSpec], has_called: bool) -> Option<String> {
    let (code, _) = code_and_html(answer);
    let tag = regex!(
        r"<tool_call>|<function[=_]|<invoke name=|\[TOOL_CALLS\]|<\|tool_call|<\|python_tag\|>"
    );
    let tagged = tag.find_iter(answer).find(|it| !covers(&code, it.start()));
    let call = regex!(
        r#"(?m)\{\s*["'](?:name|tool)["']:\s*["'](\w+)["'],\s*["'](?:arguments|parameters|args|input)["']|^\s*(\w+)\((?:\w+=|[{"'])"#
    );
    let named = call.captures_iter(answer).find(|found| {
        let (_, [name]) = found.extract();
        // An agent that has used its tools can quote a call as an example.
        let is_quoted = has_called && covers(&code, found.get_match().start());
        !is_quoted && tools.iter().any(|tool| tool.name == name)
    });
    let start = tagged.or(named.map(|it| it.get_match()))?.start();
    Some(excerpt(&answer[start..], 120))
}

/// For the judge, who is apt to overlook what is absent.
pub fn of(run: &Run) -> Vec<String> {
    let Some(attempt) = run.attempts.last() else {
        return Vec::new();
    };
    let mut facts = Vec::new();
    // What an engine reads and runs is not seen from here.
    let is_engine = run
        .entries
        .iter()
        .any(|it| matches!(it.fact, Fact::EngineRan { .. }));
    if !is_engine && run.results().all(|result| result.is_error) {
        facts.push(NO_TOOL.to_owned());
    }
    if attempt.diff.is_empty() {
        facts.push(NO_CHANGE.to_owned());
    }
    let links = unsourced_links(run, &attempt.answer, &attempt.diff);
    if !is_engine && !links.is_empty() {
        let links = join(links.iter().take(LINKS_SHOWN), ", ");
        facts.push(format!("{NO_SOURCE}{links}"));
    }
    facts
}

fn unsourced_links(run: &Run, answer: &str, diff: &str) -> BTreeSet<String> {
    let (added, kept): (Vec<&str>, Vec<&str>) =
        diff.lines().partition(|line| line.starts_with('+'));
    let written = format!("{answer}\n{}", added.join("\n"));
    let link = regex!(r#"(https?://[^\s<>()\[\]"'`]+)|\]\(([^\s()]+)\)"#);
    let links = link
        .captures_iter(&written)
        .map(|it| it.extract::<1>().1[0]);
    let links = links.filter_map(|link| {
        link.trim_end_matches(['.', ',', ';', ':', '/'])
            .split('#')
            .next()
    });

    let mut given = vec![run.task(), kept.join("\n"), join(changed_files(diff), "\n")];
    given.extend(run.steers.iter().cloned());
    given.extend(
        run.earlier
            .iter()
            .flat_map(|turn| [turn.request.clone(), turn.reply.clone()]),
    );
    given.extend(run.attachments.iter().filter_map(|it| match &it.content {
        Content::Text(text) => Some(text.clone()),
        Content::Image(_) | Content::Unreadable(_) => None,
    }));
    let has_source = |link: &str| {
        // A relative link is written from its page, and a listing shows it from the top.
        let sought = if link.contains("://") {
            link
        } else {
            link.rsplit('/').next().unwrap_or(link)
        };
        let mut exchanges = run.exchanges().filter(|(_, result)| !result.is_error);
        let first = exchanges.find(|(call, result)| {
            call.arguments.contains(sought) || result.in_full().contains(sought)
        });
        // What the agent has written itself is no source, when it reads that back.
        let was_read = first
            .is_some_and(|(call, _)| !matches!(call.name.as_str(), "write_file" | "edit_file"));
        was_read || given.iter().any(|text| text.contains(sought))
    };
    let links: BTreeSet<&str> = links.collect();
    links
        .into_iter()
        .filter(|link| !has_source(link))
        .map(str::to_owned)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_in_an_answer_is_told_from_an_example_of_one() {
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
                written_call(&answer, &tools, has_called).is_some(),
                is_call,
                "{answer}"
            );
        }
    }
}
