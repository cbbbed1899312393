//! Asks a model to turn a requester's goal into acceptance criteria.

use ratchetd_core::command::MAX_GOAL_CRITERIA;
use ratchetd_core::conversation::{Prompt, Reply, object_schema};
use ratchetd_core::run::{Fact, Run, Subject};
use ratchetd_core::text::{excerpt, unfenced};
use serde::Deserialize;
use serde_json::json;

const MIN_CRITERIA: usize = 5;
const MAX_CRITERION_LENGTH: usize = 490;
const SYSTEM_PROMPT: &str = "You turn a goal into acceptance criteria, before any work is done. You get JSON: `goal` says when \
the work is done, `agent` is the instructions of the agent that will do the work, and `last_draft` and `comment` are there if \
the requester wants a change. Write 5 to 12 criteria. Each is one statement that a reviewer can answer with yes or no, \
from the agent's answer, its diff and its commands. Use no vague word such as good or proper, and ask for nothing that \
the goal does not ask for. Reply with JSON alone: `criteria`, a list of sentences.";

#[derive(Deserialize)]
struct Draft {
    criteria: Vec<String>,
}

/// Asks for a draft. `instructions` are those of the agent that will do the work.
pub fn prompt(run: &Run, instructions: &str) -> Prompt<'static> {
    let comment = run
        .ruling(|subject| *subject == Subject::Goal)
        .map(|answer| &answer.note);
    let question = json!({ "goal": run.task_with_discussion(), "agent": excerpt(instructions, 4_000), "last_draft": run.thread_goal.draft, "comment": comment });
    let schema = object_schema([(
        "criteria",
        json!({ "type": "array", "items": { "type": "string" } }),
    )]);
    Prompt::for_json(SYSTEM_PROMPT, format!("{question:#}"), schema)
}

/// Reads the reply. A draft with too few or too many criteria is recorded as empty.
pub fn draft(reply: &Reply) -> Fact {
    let written = serde_json::from_str(unfenced(&reply.text))
        .map_or(Vec::new(), |Draft { criteria }| criteria);
    let criteria: Vec<_> = written
        .iter()
        .map(|criterion| excerpt(criterion, MAX_CRITERION_LENGTH))
        .filter(|criterion| !criterion.is_empty())
        .collect();
    let is_usable = (MIN_CRITERIA..=MAX_GOAL_CRITERIA).contains(&criteria.len());
    Fact::Drafted {
        criteria: if is_usable { criteria } else { Vec::new() },
        usage: reply.usage,
    }
}
