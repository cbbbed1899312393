//! Gets an answer in JSON from a server that cannot hold its model to a schema.

use ratchetd_core::conversation::{Finish, Message, Prompt, Reply};
use ratchetd_core::text::{excerpt, unfenced};
use serde_json::Value;

pub fn with_schema(system: &str, schema: &Value) -> String {
    format!(
        "{system}\n\nReply with one JSON object, and nothing else. It must follow this JSON schema:\n{schema}"
    )
}

/// Says how `reply` falls short of the prompt's schema. A reply that is not whole is left to the caller.
pub fn problem_with(reply: &Reply, prompt: &Prompt<'_>) -> Option<String> {
    let schema = prompt.schema.as_ref()?;
    if reply.finish != Finish::Complete {
        return None;
    }
    // JSON is not picked out of prose, since a judge may be quoting a verdict that the agent wrote.
    let Ok(answer) = serde_json::from_str(unfenced(&reply.text)) else {
        return Some("it was not JSON alone".to_owned());
    };
    let validator = jsonschema::validator_for(schema).ok()?;
    let error = validator.validate(&answer).err()?;
    Some(excerpt(&error.masked().to_string(), 300))
}

pub fn ask_again<'a>(mut prompt: Prompt<'a>, problem: &str) -> Prompt<'a> {
    if let Some(Message::User(question)) = prompt.messages.last_mut() {
        *question = format!(
            "{question}\n\nYour last reply did not follow the schema: {problem}. Reply again."
        )
        .into();
    }
    prompt
}
