//! Reads a judge's reply. Anything short of exactly one answer for each criterion is no verdict at all.

use std::fmt;

use ratchetd_core::conversation::object_schema;
use ratchetd_core::text::{clip, unfenced};
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use serde_json::{Value, json};

const MAX_REASON_BYTES: usize = 4_000;

/// The judge's answer on one criterion.
#[derive(Deserialize)]
pub struct Answer {
    pub reason: String,
    pub pass: bool,
}

/// Returns the JSON schema of a reply that answers the criteria with these `ids`.
pub fn schema(ids: &[&str]) -> Value {
    let answer = object_schema([
        ("reason", json!({ "type": "string" })),
        ("pass", json!({ "type": "boolean" })),
    ]);
    object_schema(ids.iter().map(|id| (*id, answer.clone())))
}

/// Returns the answers in the order of `ids`, or what is wrong with the reply.
pub fn parse(reply: &str, ids: &[&str]) -> Result<Vec<Answer>, String> {
    let ObjectEntries(entries) =
        serde_json::from_str(unfenced(reply)).map_err(|_| "it was not a JSON object")?;
    ids.iter().map(|id| find_answer(&entries, id)).collect()
}

fn find_answer(entries: &[(String, Box<RawValue>)], id: &str) -> Result<Answer, String> {
    let mut matching = entries.iter().filter(|(key, _)| key == id);
    let (_, json) = matching
        .next()
        .ok_or_else(|| format!("it had no answer for `{id}`"))?;
    if matching.next().is_some() {
        return Err(format!("it answered `{id}` more than once"));
    }
    let Answer { reason, pass } = serde_json::from_str(json.get())
        .map_err(|_| format!("`{id}` needs a `reason` and a `pass` of true or false"))?;
    let reason = clip(reason.trim(), MAX_REASON_BYTES).into();
    Ok(Answer { reason, pass })
}

/// A JSON object's entries, with repeated keys kept. A map would let a later pass hide an earlier failure.
struct ObjectEntries(Vec<(String, Box<RawValue>)>);

impl<'de> Deserialize<'de> for ObjectEntries {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for ObjectEntries {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(entry) = map.next_entry()? {
            self.0.push(entry);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(reply: &str) -> Result<Vec<bool>, String> {
        let reply = reply
            .replace("YES", r#"{"reason":"r","pass":true}"#)
            .replace("NO", r#"{"reason":"r","pass":false}"#);
        Ok(parse(&reply, &["a", "b"])?
            .iter()
            .map(|answer| answer.pass)
            .collect())
    }

    #[test]
    fn the_verdict_comes_from_the_criteria_alone() {
        assert_eq!(
            passes("```json\n{\"result\":\"satisfied\",\"b\":NO,\"a\":YES}\n```"),
            Ok(vec![true, false])
        );
    }

    #[test]
    fn an_incomplete_or_ambiguous_reply_is_no_verdict() {
        for (reply, problem) in [
            ("Looks good!", "it was not a JSON object"),
            ("[]", "it was not a JSON object"),
            (r#"{"result":"satisfied"}"#, "it had no answer for `a`"),
            (r#"{"a":YES}"#, "it had no answer for `b`"),
            (
                r#"{"a":NO,"a":YES,"b":YES}"#,
                "it answered `a` more than once",
            ),
            (
                r#"{"a":YES,"b":{"reason":"r","pass":"false"}}"#,
                "`b` needs a `reason` and a `pass` of true or false",
            ),
            (
                r#"{"a":YES,"b":{"reason":"r","pass":false,"pass":true}}"#,
                "`b` needs a `reason` and a `pass` of true or false",
            ),
        ] {
            assert_eq!(passes(reply), Err(problem.to_owned()));
        }
    }
}
