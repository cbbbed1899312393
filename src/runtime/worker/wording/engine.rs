//! What a thread is told of an engine's work.

use ratchetd_core::conversation::ToolCall;
use ratchetd_core::run::Run;
use ratchetd_core::text::{fenced, join};
use serde_json::{Map, Value};

use super::questions::escape_hidden;

const MAX_WORDS_BYTES: usize = 300;

/// Asks whether an engine may run a command or work on a path. Returns `None` for any other call.
pub fn permission(agent: &str, call: &ToolCall) -> Option<String> {
    let mut arguments: Map<String, Value> = serde_json::from_str(&call.arguments).ok()?;
    let (deed, language, subject) = match call.name.as_str() {
        "run_cmd" => {
            let command = arguments.remove("command")?;
            ("run this command", "sh", command.as_str()?.to_owned())
        }
        name => (
            deed_on_paths(name)?,
            "text",
            paths(arguments.remove("paths")?)?,
        ),
    };
    let mut text = format!(
        "**Approval needed.** The engine of `{agent}` wants to {deed}:\n\n{}",
        fenced(language, &escape_hidden(&subject))
    );
    // The approval covers the whole call, so no part of it may be hidden.
    if !arguments.is_empty() {
        let rest = format!("{:#}", Value::Object(arguments));
        text += &format!("\n\nWith:\n\n{}", fenced("json", &escape_hidden(&rest)));
    }
    Some(text)
}

fn deed_on_paths(tool: &str) -> Option<&'static str> {
    match tool {
        "read_file" => Some("read"),
        "search" => Some("search"),
        "edit_file" => Some("change"),
        "move_file" => Some("move"),
        "delete_file" => Some("delete"),
        _ => None,
    }
}

/// Lists the paths, one to a line. Returns `None` if the engine named none.
fn paths(list: Value) -> Option<String> {
    let paths: Vec<String> = serde_json::from_value(list).ok()?;
    let lines = paths.iter().map(|path| path.replace('\n', "\\n"));
    (!paths.is_empty()).then(|| join(lines, "\n"))
}

/// Quotes the start of what the engine is saying, in a code block so that it stays text.
pub fn latest_words(run: &Run) -> Option<String> {
    let words = run.answer_so_far()?;
    let mut shown = String::new();
    // Half of a secret would not be recognised when the message is redacted, so no word is cut.
    for word in words.split_inclusive(char::is_whitespace) {
        if shown.len() + word.len() > MAX_WORDS_BYTES {
            shown.push('…');
            break;
        }
        shown += word;
    }
    Some(format!(
        "So far, and not yet checked:\n\n{}",
        fenced("text", shown.trim())
    ))
}
