//! Has a model turn what done means into criteria.

use ratchetd_core::command::MOST_GOALS;
use ratchetd_core::conversation::{Prompt, Reply};
use ratchetd_core::run::{Fact, Run, Subject};
use ratchetd_core::text::{excerpt, unfenced};
use serde::Deserialize;
use serde_json::json;

const FEWEST: usize = 5;
const SYSTEM: &str = "You turn a goal into acceptance criteria, before any work is done. You get JSON: `goal` says what \
done means, `agent` is the instructions of the agent that will do the work, and `last_draft` and `comment` are there if \
the requester wants a change. Write 5 to 12 criteria. Each is one statement that a reviewer can answer with yes or no, \
from the agent's answer, its diff and its commands. Use no vague word such as good or proper, and ask for nothing that \
the goal does not. Reply with JSON alone: `criteria`, a list of sentences.";

#[derive(Deserialize)]
struct Draft {
    criteria: Vec<String>,
}

pub fn prompt(run: &Run, instructions: &str) -> Prompt<'static> {
    let comment = run
        .ruling(|subject| *subject == Subject::Goal)
        .map(|answer| &answer.note);
    let question = json!({ "goal": run.task(), "agent": excerpt(instructions, 4_000), "last_draft": run.draft, "comment": comment });
    let schema = json!({
        "type": "object",
        "properties": { "criteria": { "type": "array", "items": { "type": "string" } } },
        "required": ["criteria"],
        "additionalProperties": false,
    });
    Prompt::for_json(SYSTEM, format!("{question:#}"), schema)
}

pub fn draft(reply: &Reply) -> Fact {
    let written = serde_json::from_str(unfenced(&reply.text))
        .map_or(Vec::new(), |Draft { criteria }| criteria);
    let criteria: Vec<_> = written
        .iter()
        .map(|criterion| excerpt(criterion, 490))
        .filter(|it| !it.is_empty())
        .collect();
    let is_usable = (FEWEST..=MOST_GOALS).contains(&criteria.len());
    Fact::Drafted {
        criteria: if is_usable { criteria } else { Vec::new() },
        usage: reply.usage,
    }
}
