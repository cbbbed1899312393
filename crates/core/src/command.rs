//! The commands that people type in a thread, such as `stop` and `/goal`. None is given to a model as a request.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::id::QuestionId;
use crate::text::join;

pub const MAX_GOAL_CRITERIA: usize = 12;
const MAX_GOAL_BYTES: usize = 500;

static LIST_ITEM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*(?:[-*+]\s|[•◦]|[0-9]{1,2}[.)]\s)\s*(?:\[[ xX]\]\s*)?(\S.*)")
        .expect("the pattern is valid")
});

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ThreadCommand {
    Stop,
    Status,
    Decide {
        question: Option<QuestionId>,
        approves: bool,
        note: String,
    },
}

/// Splits off the first word, in lower case and without markup.
fn first_word(text: &str) -> (String, &str) {
    let (word, rest) = text
        .trim()
        .split_once(char::is_whitespace)
        .unwrap_or((text.trim(), ""));
    (
        word.trim_matches(|c| "*_`.,:!".contains(c)).to_lowercase(),
        rest.trim(),
    )
}

/// A command counts after a quotation, as "Quote reply" writes it, and never inside one.
fn without_quotation(mut text: &str) -> &str {
    while text.trim_start().starts_with('>') {
        text = text
            .trim_start()
            .split_once('\n')
            .map_or("", |(_, rest)| rest);
    }
    text
}

fn without_prefix(text: &str) -> &str {
    let text = without_quotation(text);
    match first_word(text) {
        (word, rest) if word == "/ratchet" => rest,
        _ => text,
    }
}

impl ThreadCommand {
    pub fn parse(text: &str) -> Option<Self> {
        let (word, rest) = first_word(without_prefix(text));
        let approves = match (word.as_str(), rest) {
            ("stop" | "cancel", "") => return Some(Self::Stop),
            ("status" | "status?", "") => return Some(Self::Status),
            ("approve" | "approved", _) => true,
            ("reject" | "rejected", _) => false,
            _ => return None,
        };
        let (id, after_id) = first_word(rest);
        let question = QuestionId::parse(&id);
        // "Approve only after QA has looked" is no approval.
        let has_colon = without_prefix(text)
            .split_whitespace()
            .next()
            .is_some_and(|word| word.contains(':'));
        if approves && question.is_none() && !rest.is_empty() && !has_colon {
            return None;
        }
        let note = if question.is_some() { after_id } else { rest }.to_owned();
        Some(Self::Decide {
            question,
            approves,
            note,
        })
    }
}

/// `/goal` and `/rubric`.
#[derive(Clone, Debug, PartialEq)]
pub enum Goal {
    /// A model is to draft criteria from this text, which is the task too.
    Draft(String),
    /// The task is whatever was not part of the list.
    Set {
        criteria: Vec<String>,
        task: String,
    },
    Show,
    Clear,
    Save,
    Unusable(String),
}

impl Goal {
    pub fn parse(text: &str) -> Option<Self> {
        let (word, rest) = first_word(without_prefix(text));
        if word != "/goal" && word != "/rubric" {
            return None;
        }
        Some(match (first_word(rest), list(rest)) {
            ((only, ""), _) if only.is_empty() || only == "show" => Self::Show,
            ((only, ""), _) if only == "clear" => Self::Clear,
            ((only, ""), _) if only == "save" => Self::Save,
            _ if word == "/goal" => Self::Draft(rest.to_owned()),
            (_, Ok(criteria)) => {
                let task = join(rest.lines().filter(|line| !LIST_ITEM.is_match(line)), "\n");
                Self::Set {
                    criteria,
                    task: task.trim().to_owned(),
                }
            }
            (_, Err(why)) => Self::Unusable(why),
        })
    }
}

/// Reads the items of a numbered or bulleted list.
pub fn list(text: &str) -> Result<Vec<String>, String> {
    let items: Vec<_> = text
        .lines()
        .filter_map(|line| Some(LIST_ITEM.captures(line)?[1].trim().to_owned()))
        .collect();
    let first_number = text
        .lines()
        .find(|line| LIST_ITEM.is_match(line))
        .and_then(|line| line.trim().split(['.', ')']).next()?.parse::<u8>().ok());
    match items.len() {
        _ if first_number.is_some_and(|number| number != 1) => {
            Err("Give the whole list, starting at 1.".to_owned())
        }
        0 => Err(
            "I found no list. Put each criterion on a line of its own, after a dash or a number."
                .to_owned(),
        ),
        1..=MAX_GOAL_CRITERIA if items.iter().all(|item| item.len() <= MAX_GOAL_BYTES) => Ok(items),
        _ => Err(format!(
            "Give at most {MAX_GOAL_CRITERIA} criteria, each of at most {MAX_GOAL_BYTES} bytes."
        )),
    }
}

/// Reads a plain yes or no.
pub fn parse_yes_or_no(text: &str) -> Option<bool> {
    let (word, rest) = first_word(without_prefix(text));
    match (word.as_str(), rest) {
        ("yes" | "y" | "ok" | "okay" | "accept" | "accepted" | "approve" | "lgtm" | "go", "") => {
            Some(true)
        }
        ("no" | "n" | "reject", "") => Some(false),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_order_is_its_word_alone_however_it_is_typed() {
        for text in [
            "stop",
            " STOP! ",
            "*Cancel*",
            "/ratchet stop",
            "/Ratchet  stop.\r\n",
            "> Working.\r\n>\r\n> On it.\r\n\r\n/ratchet stop",
        ] {
            assert_eq!(
                ThreadCommand::parse(text),
                Some(ThreadCommand::Stop),
                "{text}"
            );
        }
        for text in [
            "stop the server",
            "status of the build",
            "unstoppable",
            "> stop",
            "> Say stop\n> stop",
            "please approve",
            "Approve only after QA",
            "",
        ] {
            assert_eq!(ThreadCommand::parse(text), None, "{text}");
        }
        let rejection = ThreadCommand::Decide {
            question: None,
            approves: false,
            note: "use staging\nfirst".to_owned(),
        };
        assert_eq!(
            ThreadCommand::parse("Reject: use staging\nfirst"),
            Some(rejection)
        );
    }

    #[test]
    fn a_rubric_is_a_list_in_any_style_and_the_rest_is_the_task() {
        let criteria = ["One", "Two", "Three", "Four"].map(str::to_owned).to_vec();
        assert_eq!(
            Goal::parse("/Rubric Fix the page.\r\n- One\r\n2) Two\r\n\u{2022} Three\r\n* [ ] Four"),
            Some(Goal::Set {
                criteria,
                task: "Fix the page.".to_owned()
            })
        );
        assert!(matches!(
            Goal::parse(&format!("/rubric{}", "\n- a".repeat(13))),
            Some(Goal::Unusable(_))
        ));
        assert_eq!(
            (Goal::parse("/goal"), Goal::parse("/goals")),
            (Some(Goal::Show), None)
        );
    }
}
