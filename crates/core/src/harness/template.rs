//! Text with `{names}` to fill in. Any other brace is itself.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::{clip, suggest};

const LONGEST_VALUE: usize = 40_000;

static PLACE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\{\s*([A-Za-z_]+)((?:\.[\w-]+)*)\s*\}").expect("the pattern is valid")
});

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Template(pub String);

impl Template {
    /// From the members of `values`. One that is missing is empty, and what is filled in is not looked at again.
    pub fn fill(&self, values: &Value) -> String {
        let value =
            |place: &Captures<'_>| match values[&place[1]].pointer(&place[2].replace('.', "/")) {
                None | Some(Value::Null) => String::new(),
                Some(Value::String(text)) => clip(text, LONGEST_VALUE).into_owned(),
                Some(other) => clip(&other.to_string(), LONGEST_VALUE).into_owned(),
            };
        PLACE.replace_all(self.0.trim(), value).into_owned()
    }

    pub fn check(&self, names: &[&str]) -> Result<(), String> {
        match PLACE
            .captures_iter(&self.0)
            .find(|place| !names.contains(&&place[1]))
        {
            Some(place) => Err(format!(
                "unknown name {{{}}}; {}",
                &place[1],
                suggest(&place[1], names.iter().copied())
            )),
            None if self.0.trim().is_empty() => Err("is empty; write some text".to_owned()),
            None => Ok(()),
        }
    }
}
