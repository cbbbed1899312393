//! Reads the calls that follow a marker. Every format is one of three shapes: objects that hold a name and arguments,
//! Python calls, or a name and then its arguments.

use serde_json::Value;

use super::formats::{
    CALL_END, CALL_START, REASONING_END, SPECIAL_TOKEN, XML_CALL_START, eat, pattern, skip, take,
};
use super::{literal, xml};
use crate::conversation::{ToolCall, ToolSpec};

const NAME: &str = r"[A-Za-z_][A-Za-z0-9_.-]*";

pub const REFUSAL: &str = "Your reply has a tool call in its text that is broken or may be only an example, so it was \
    not run and the reply was not posted. To use the tool, make a proper tool call with nothing around it. To show an \
    example, write your whole answer again with the example in a code fence.";

/// Reads the calls at the start of `rest`, with the markers around them. It gives `None` if any is broken.
pub fn read(rest: &mut &str, tools: &[ToolSpec]) -> Option<Vec<ToolCall>> {
    pattern!(OPENING, r"\A(?:\s|{CALL_START})*");
    pattern!(FENCE, r"\A```[a-z_]*\s*");
    pattern!(ANOTHER, r#"\A[\s;,]*(?:(\{{\s*["'])|({NAME}\({NAME}=))"#);
    pattern!(LEFTOVER, r#"\A\s*(?:\}}|\](?:[^<]|<[^\]]|\z)|,\s*")"#);
    pattern!(CLOSING, r"\A(?:\s*{CALL_END})*");
    // Phi's marker ends with the bracket that opens its list.
    eat(rest, "functools");
    skip(rest, &OPENING);
    let mut is_fenced = skip(rest, &FENCE);
    let mut calls = read_one_shape(rest, tools, &mut is_fenced)?;
    while ANOTHER.is_match(rest) {
        *rest = rest.trim_start_matches(|c: char| c.is_whitespace() || c == ';' || c == ',');
        calls.extend(read_one_shape(rest, tools, &mut is_fenced)?);
    }
    if is_fenced {
        eat(rest, "```");
    }
    // A bracket too many ends the JSON early, so some arguments may be missing.
    if LEFTOVER.is_match(rest) {
        return None;
    }
    skip(rest, &CLOSING);
    Some(calls)
}

/// Reads marked calls for as long as one follows another. It gives `None` if any is broken.
pub fn read_series(rest: &mut &str, tools: &[ToolSpec]) -> Option<Vec<ToolCall>> {
    pattern!(
        NEXT,
        r"\A((?:\s|{SPECIAL_TOKEN})*?)(?:{CALL_START}|{XML_CALL_START})"
    );
    let mut calls = read(rest, tools)?;
    while let Some(gap) = take(&mut { *rest }, &NEXT) {
        *rest = &rest[gap.len()..];
        calls.extend(read(rest, tools)?);
    }
    Some(calls)
}

/// Whether only special tokens and closing tags are left.
pub fn is_end(rest: &str) -> bool {
    pattern!(
        END,
        r"\A(?:\s|{SPECIAL_TOKEN}|{CALL_END}|{REASONING_END})*\z"
    );
    END.is_match(rest)
}

fn read_one_shape(
    rest: &mut &str,
    tools: &[ToolSpec],
    is_fenced: &mut bool,
) -> Option<Vec<ToolCall>> {
    pattern!(PYTHON, r"\A\s*{NAME}\(");
    if eat(rest, "[") {
        return literal::list(rest, "]", |rest| {
            if PYTHON.is_match(rest) {
                python_call(rest)
            } else {
                object_call(rest)
            }
        });
    }
    let call = if rest.starts_with('{') {
        object_call(rest)?
    } else if PYTHON.is_match(rest) {
        python_call(rest)?
    } else {
        named_call(rest, tools, is_fenced)?
    };
    Some(vec![call])
}

fn object_call(rest: &mut &str) -> Option<ToolCall> {
    let outer = literal::value(rest)?;
    let object = outer
        .get("function")
        .filter(|inner| inner.is_object())
        .unwrap_or(&outer);
    let first_of = |keys: &[&str]| keys.iter().find_map(|key| object.get(key));
    let members = object.as_object()?;
    let Some(name) = first_of(&["name", "tool_name", "function"]) else {
        // Apertus writes `{"tool": {…}}`.
        let (name, arguments) = members.iter().next()?;
        return (members.len() == 1 && arguments.is_object()).then(|| call(name, arguments));
    };
    match first_of(&["arguments", "parameters", "args"]) {
        Some(arguments) => Some(call(name.as_str()?, arguments)),
        None if members.len() == 1 => Some(call(name.as_str()?, &"{}".into())),
        None => None,
    }
}

fn python_call(rest: &mut &str) -> Option<ToolCall> {
    pattern!(HEAD, r"\A\s*({NAME})\(");
    // Gemma may write `print(tool(…))`.
    pattern!(PRINT, r"\A\s*print\(");
    let is_printed = skip(rest, &PRINT);
    let name = take(rest, &HEAD)?;
    // Llama writes `tool.call(…)`.
    let name = name.strip_suffix(".call").unwrap_or(name);
    let arguments = literal::keyword_arguments(rest)?;
    (!is_printed || eat(rest, ")")).then(|| call(name, &arguments))
}

fn named_call(rest: &mut &str, tools: &[ToolSpec], is_fenced: &mut bool) -> Option<ToolCall> {
    pattern!(XML_HEAD, r#"\A{XML_CALL_START}({NAME})["']?\s*>\s*"#);
    pattern!(
        HEAD,
        r"(?x) \A
        (?: call: | function<｜tool▁sep｜> )?                   # Gemma, DeepSeek V3
        ({NAME})
        (?: :[0-9]+ | \[CALL_ID\][A-Za-z0-9]+ )?                # Kimi, Mistral
        \s* (?: \[ARGS\] | <｜tool▁sep｜> | <\|tool_call_argument_begin\|> )? \s*"
    );
    let name = take(rest, &XML_HEAD).or_else(|| take(rest, &HEAD))?;
    *is_fenced |= eat(rest, "```json");
    let arguments = if rest.trim_start().starts_with('{') {
        literal::value(rest)?
    } else {
        let tool = tools.iter().find(|tool| tool.name == name);
        xml::arguments(rest, tool.map_or(&Value::Null, |tool| &tool.parameters))?
    };
    Some(call(name, &arguments))
}

pub fn call(name: &str, arguments: &Value) -> ToolCall {
    ToolCall {
        id: None,
        name: name.strip_prefix("functions.").unwrap_or(name).to_owned(),
        arguments: arguments
            .as_str()
            .map_or_else(|| arguments.to_string(), str::to_owned),
    }
}

/// Makes a call that is sure to be refused, so that the model gets a tool error and the markup is not posted.
pub fn refused(markup: &str, tools: &[ToolSpec]) -> ToolCall {
    let name = words(markup)
        .take(16)
        .map(|word| harmony_name(word, tools))
        .find(|word| is_offered(word, tools));
    let arguments = format!("{REFUSAL}\n{}", markup.trim());
    call(name.unwrap_or("unreadable_call"), &arguments.into())
}

/// Whether text with no marker starts as a call of one of `tools` does.
pub fn starts_like_call(text: &str, tools: &[ToolSpec]) -> bool {
    pattern!(
        OBJECT,
        r#"\A\[?\s*\{{\s*(?:"type":\s*"function",\s*)?["']?name["']?\s*:\s*["']?({NAME})"#
    );
    pattern!(PYTHON, r"\A\[({NAME})\({NAME}=");
    let name = take(&mut { text }, &OBJECT).or_else(|| take(&mut { text }, &PYTHON));
    name.is_some_and(|name| is_offered(name, tools))
}

/// Returns the tool that a Harmony header names. Without special tokens, the header's next word runs into the name.
pub fn harmony_name<'a>(recipient: &'a str, tools: &[ToolSpec]) -> &'a str {
    let name = recipient.trim_start_matches("functions.");
    if is_offered(name, tools) {
        return name;
    }
    name.trim_end_matches("json").trim_end_matches("commentary")
}

pub fn is_offered(name: &str, tools: &[ToolSpec]) -> bool {
    tools.iter().any(|tool| tool.name == name)
}

/// Reads `text` if it is nothing but calls, of which one at least is of an offered tool.
pub fn only_calls(mut text: &str, tools: &[ToolSpec]) -> Option<Vec<ToolCall>> {
    // With no marker to go by, data that merely has a tool's name in it is an answer.
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    if let Some(Ok(data)) = values.next() {
        let first = data.get(0).unwrap_or(&data);
        let object = first
            .get("function")
            .filter(|inner| inner.is_object())
            .unwrap_or(first);
        let has_arguments = ["arguments", "parameters", "args"]
            .iter()
            .any(|key| object.get(key).is_some());
        let is_definition =
            object.get("description").is_some() && object["parameters"].get("properties").is_some();
        if !has_arguments || is_definition {
            return None;
        }
    }
    let mut calls = read(&mut text, tools)?;
    while !is_end(text) {
        calls.extend(read(&mut text, tools)?);
    }
    calls
        .iter()
        .any(|call| is_offered(&call.name, tools))
        .then_some(calls)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-')
        .filter(|word| !word.is_empty())
}
