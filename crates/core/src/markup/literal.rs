//! Reads a value that is written as JSON, as a Python literal, or in Gemma's notation.
//!
//! Each function moves `rest` past what it read. Nothing is guessed: a value that is cut off gives `None`.

use serde_json::{Map, Value};

use super::formats::{eat, pattern, take};

const MAX_DEPTH: usize = 64;
/// Gemma puts one of these on each side of a string, and escapes nothing.
const RAW_QUOTES: [&str; 2] = ["<|\"|>", "<escape>"];
const QUOTES: [&str; 4] = ["\"\"\"", "'''", "\"", "'"];

pub fn value(rest: &mut &str) -> Option<Value> {
    let mut json = serde_json::Deserializer::from_str(rest).into_iter();
    if let Some(Ok(value)) = json.next() {
        *rest = &rest[json.byte_offset()..];
        return Some(value);
    }
    nested_value(rest, 0)
}

/// Reads `a=1, b="two")`, which follows the opening bracket of a Python call.
pub fn keyword_arguments(rest: &mut &str) -> Option<Value> {
    members(rest, "=", ")", 0)
}

/// Reads items that are separated by commas, and the bracket that closes them.
pub fn list<T>(
    rest: &mut &str,
    close: &str,
    mut item: impl FnMut(&mut &str) -> Option<T>,
) -> Option<Vec<T>> {
    let mut items = Vec::new();
    while !eat(rest, close) {
        items.push(item(rest)?);
        if !eat(rest, ",") {
            return eat(rest, close).then_some(items);
        }
    }
    Some(items)
}

fn nested_value(rest: &mut &str, depth: usize) -> Option<Value> {
    if depth > MAX_DEPTH {
        return None;
    }
    if eat(rest, "{") {
        return members(rest, ":", "}", depth);
    }
    if eat(rest, "[") {
        return list(rest, "]", |rest| nested_value(rest, depth + 1)).map(Value::Array);
    }
    match word(rest) {
        Some("True") => Some(Value::Bool(true)),
        Some("False") => Some(Value::Bool(false)),
        Some("None") => Some(Value::Null),
        Some(scalar) => serde_json::from_str(scalar).ok(),
        None => string(rest).map(Value::String),
    }
}

fn members(rest: &mut &str, separator: &str, close: &str, depth: usize) -> Option<Value> {
    let pairs = list(rest, close, |rest| {
        let key = word(rest).map(str::to_owned).or_else(|| string(rest))?;
        if !eat(rest, separator) {
            return None;
        }
        Some((key, nested_value(rest, depth + 1)?))
    })?;
    Some(Value::Object(Map::from_iter(pairs)))
}

fn word<'a>(rest: &mut &'a str) -> Option<&'a str> {
    pattern!(WORD, r"\A\s*([A-Za-z0-9_.+-]+)");
    take(rest, &WORD)
}

fn string(rest: &mut &str) -> Option<String> {
    if let Some(quote) = RAW_QUOTES.into_iter().find(|quote| eat(rest, quote)) {
        let (content, after) = rest.split_once(quote)?;
        *rest = after;
        return Some(content.to_owned());
    }
    let quote = QUOTES.into_iter().find(|quote| eat(rest, quote))?;
    let mut content = String::new();
    let mut chars = rest.chars();
    while !chars.as_str().starts_with(quote) {
        match chars.next()? {
            '\\' => unescape(&mut chars, &mut content)?,
            plain => content.push(plain),
        }
    }
    *rest = &chars.as_str()[quote.len()..];
    Some(content)
}

fn unescape(chars: &mut std::str::Chars<'_>, content: &mut String) -> Option<()> {
    match chars.next()? {
        'n' => content.push('\n'),
        'r' => content.push('\r'),
        't' => content.push('\t'),
        literal @ ('\\' | '"' | '\'') => content.push(literal),
        kind @ ('x' | 'u') => {
            let digits: String = chars.take(if kind == 'x' { 2 } else { 4 }).collect();
            content.push(char::from_u32(u32::from_str_radix(&digits, 16).ok()?)?);
        }
        // Python keeps the backslash of an escape that it does not know, as in a regular expression.
        other => content.extend(['\\', other]),
    }
    Some(())
}
