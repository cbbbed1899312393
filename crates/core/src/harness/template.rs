//! Text with `{placeholders}` to fill in. Any other brace is left as it is.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::text::{clip, suggest};

const MAX_VALUE_BYTES: usize = 40_000;

/// Matches `{name}` or `{name.path.to.value}`. The groups are the name and the path.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\{\s*([A-Za-z_]+)((?:\.[\w-]+)*)\s*\}").expect("the pattern is valid")
});

/// Text with {placeholders} that are filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Template(pub(super) String);

impl Template {
    /// Fills in the members of `values`. A missing value is empty, and inserted text is not expanded again.
    pub fn fill(&self, values: &Value) -> String {
        let look_up = |placeholder: &Captures<'_>| {
            let pointer = placeholder[2].replace('.', "/");
            match values[&placeholder[1]].pointer(&pointer) {
                None | Some(Value::Null) => String::new(),
                Some(Value::String(text)) => clip(text, MAX_VALUE_BYTES).into_owned(),
                Some(other) => clip(&other.to_string(), MAX_VALUE_BYTES).into_owned(),
            }
        };
        PLACEHOLDER.replace_all(self.0.trim(), look_up).into_owned()
    }

    /// Fails if the template is empty, or has a placeholder that is not among `names`.
    pub fn validate(&self, names: &[&str]) -> Result<(), String> {
        if self.0.trim().is_empty() {
            return Err("is empty; write some text".to_owned());
        }
        for placeholder in PLACEHOLDER.captures_iter(&self.0) {
            let name = &placeholder[1];
            if !names.contains(&name) {
                let suggestion = suggest(name, names.iter().copied());
                return Err(format!("unknown name {{{name}}}; {suggestion}"));
            }
        }
        Ok(())
    }
}
