//! Finds tool calls that a model printed as text, as small models and mismatched chat templates do.
//!
//! Only a reply that is nothing but calls counts, so an answer that shows one as an example stays an answer.

use ratchetd_core::conversation::{ToolCall, ToolSpec};
use ratchetd_core::text::unfenced;
use serde_json::Value;

pub fn find(text: &str, tools: &[ToolSpec]) -> Vec<ToolCall> {
    if tools.is_empty() || !text.trim_start().starts_with(['{', '[', '<', '`']) {
        return Vec::new();
    }
    let untagged = text.replace("<tool_call>", "").replace("</tool_call>", "");
    let text = unfenced(&untagged);
    let parsed: Result<Vec<Value>, _> = serde_json::Deserializer::from_str(text)
        .into_iter()
        .collect();
    let Ok(values) = parsed else {
        return malformed_call(text, tools).into_iter().collect();
    };
    let candidates = values.iter().flat_map(|value| match value {
        Value::Array(items) => items.as_slice(),
        single => std::slice::from_ref(single),
    });
    let calls: Option<Vec<ToolCall>> = candidates.map(parse_call).collect();
    match calls {
        Some(calls) if calls.iter().any(|call| is_offered(&call.name, tools)) => calls,
        _ => Vec::new(),
    }
}

fn is_offered(name: &str, tools: &[ToolSpec]) -> bool {
    tools.iter().any(|tool| tool.name == name)
}

fn parse_call(value: &Value) -> Option<ToolCall> {
    let arguments = value.get("arguments").or(value.get("parameters"))?;
    let arguments = arguments
        .as_str()
        .map_or_else(|| arguments.to_string(), str::to_owned);
    Some(ToolCall {
        id: None,
        name: value["name"].as_str()?.to_owned(),
        arguments,
    })
}

/// Recognises a call that is not JSON, such as a Python dict, so that the model gets a tool error and the text is not
/// published as an answer.
fn malformed_call(text: &str, tools: &[ToolSpec]) -> Option<ToolCall> {
    let mut words = text
        .strip_prefix('{')?
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !word.is_empty());
    let key = words.next()?;
    let name = words.next()?;
    let is_call = key == "name" && is_offered(name, tools);
    is_call.then(|| ToolCall {
        id: None,
        name: name.to_owned(),
        arguments: text.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(text: &str) -> Vec<(String, String)> {
        let tools = [ToolSpec {
            name: "read_file".into(),
            description: String::new(),
            parameters: Value::Null,
        }];
        find(text, &tools)
            .into_iter()
            .map(|call| (call.name, call.arguments))
            .collect()
    }

    #[test]
    fn calls_are_found_however_they_are_wrapped() {
        let call = r#"{"name": "read_file", "arguments": {"path": "a"}}"#;
        let expected = ("read_file".to_owned(), r#"{"path":"a"}"#.to_owned());
        for text in [
            call.to_owned(),
            format!("```json\n{call}\n```"),
            format!("<tool_call>{call}</tool_call>"),
            format!("[{call}]"),
        ] {
            assert_eq!(found(&text), std::slice::from_ref(&expected));
        }
        assert_eq!(found(&format!("{call}\n{call}")).len(), 2);
        assert_eq!(
            found("{'name': 'read_file', 'arguments': {}}")[0].0,
            "read_file"
        );
    }

    #[test]
    fn an_answer_stays_an_answer() {
        assert_eq!(
            found(r#"Call it so: {"name": "read_file", "arguments": {}}"#),
            []
        );
        assert_eq!(found(r#"{"name": "my-package", "arguments": []}"#), []);
        assert_eq!(found("[the guide](a.md) has it"), []);
    }
}
