//! Reads arguments that are written as one tag for each parameter.
//!
//! This is not real XML. Values are not escaped and have no type, so the tool's schema supplies that.

use serde_json::{Map, Value};

use super::formats::{XML_CALL_START, pattern, skip};
use super::literal;

const NAMESPACE: &str = r"(?:[a-z]+:|[｜|]+DSML[｜|]+ ?)?";
const MINIMAX_TOKEN: &str = r"\]<\]minimax\[>\[";

/// Reads the parameters of one call, and the tag that ends it.
pub fn arguments(rest: &mut &str, schema: &Value) -> Option<Value> {
    pattern!(
        PARAMETER,
        r#"(?x) \A\s*(?:
          <parameter=(?<padded>[^<>\s]+)>                                             # Qwen3-Coder, Seed, Nemotron
        | <(?-x:{NAMESPACE})param(?:eter)?\ name=["']?([^<>"'\s]+)["']?(?:\ string="(?<is_string>true|false)")?\s*>
        | <arg_key>([^<>]+)</arg_key>\s*<arg_value>                                   # GLM
        | {MINIMAX_TOKEN}<([A-Za-z0-9_-]+)>
    )"#
    );
    let mut arguments = Map::new();
    while !skip_call_end(rest) {
        let tag = PARAMETER.captures(rest)?;
        let key = tag.iter().skip(1).flatten().next()?.as_str().trim();
        *rest = &rest[tag.get(0)?.end()..];
        let mut written = value(rest)?;
        if tag.name("padded").is_some() {
            written = written.strip_prefix('\n').unwrap_or(written);
            written = written.strip_suffix('\n').unwrap_or(written);
        }
        let value = match tag.name("is_string").map(|flag| flag.as_str()) {
            Some("true") => Value::from(written),
            Some(_) => parsed(written).unwrap_or_else(|| written.into()),
            None => typed(written, &schema["properties"][key]),
        };
        arguments.insert(key.to_owned(), value);
    }
    Some(Value::Object(arguments))
}

fn skip_call_end(rest: &mut &str) -> bool {
    pattern!(
        END,
        r"\A\s*(?:{MINIMAX_TOKEN})?</{NAMESPACE}(?:function|invoke|tool_call)>"
    );
    skip(rest, &END)
}

/// Reads up to the tag that closes a value. The value may hold such a tag itself, or a whole call, so a tag counts only
/// if another parameter or the end of this call follows it.
fn value<'a>(rest: &mut &'a str) -> Option<&'a str> {
    pattern!(
        NEXT,
        r"\A\s*(?:<{NAMESPACE}param(?:eter)?[= ]|<arg_key>|{MINIMAX_TOKEN}<)"
    );
    pattern!(
        TAG,
        "(?<close></{NAMESPACE}param(?:eter)?>|</arg_value>|{MINIMAX_TOKEN}</[A-Za-z0-9_-]+>)\
         |(?:{XML_CALL_START}[^<>]*>|<tool_call>[^<>]*)\\s*<(?:{NAMESPACE}param|arg_key)"
    );
    let text = *rest;
    let mut inner_calls = 0_usize;
    for tag in TAG.captures_iter(text) {
        let Some(close) = tag.name("close") else {
            inner_calls += 1;
            continue;
        };
        let after = &text[close.end()..];
        let ends_call = skip_call_end(&mut { after });
        if inner_calls == 0 && (ends_call || NEXT.is_match(after)) {
            *rest = after;
            return Some(&text[..close.start()]);
        }
        if ends_call {
            inner_calls -= 1;
        }
    }
    None
}

/// Keeps the text if the schema asks for a string, so that a file that holds `42` stays text.
fn typed(written: &str, schema: &Value) -> Value {
    match parsed(written) {
        Some(Value::Null) if allows(schema, "null") => Value::Null,
        Some(value) if !allows(schema, "string") && !value.is_string() => value,
        _ => written.into(),
    }
}

fn parsed(mut written: &str) -> Option<Value> {
    let value = literal::value(&mut written)?;
    written.trim().is_empty().then_some(value)
}

fn allows(schema: &Value, kind: &str) -> bool {
    let items = |key| schema[key].as_array().into_iter().flatten();
    schema["type"] == kind
        || items("type").any(|listed| listed == kind)
        || items("anyOf")
            .chain(items("oneOf"))
            .any(|choice| allows(choice, kind))
        || (kind == "string" && items("enum").any(Value::is_string))
}
