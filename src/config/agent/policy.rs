//! Parses a controller's policy as people write it: a name, or a table of `name` and settings.

use ratchetd_core::controller::Policy;
use schemars::{Schema, SchemaGenerator, json_schema};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};

use crate::config::read::explain;

const POLICY_NAMES: [&str; 4] = ["adaptive", "loopgain", "patience", "fixed"];

pub(super) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Policy, D::Error> {
    from_toml(toml::Value::deserialize(input)?).map_err(|error| D::Error::custom(error.message()))
}

/// Parses a command-line argument, which is a name or an inline TOML table.
pub fn parse_policy(text: &str) -> Result<Policy, String> {
    let value = if text.trim().starts_with('{') {
        text.trim().parse()
    } else {
        Ok(text.into())
    };
    value
        .and_then(from_toml)
        .map_err(|error| explain(error.message()))
}

fn from_toml(value: toml::Value) -> Result<Policy, toml::de::Error> {
    let mut table = match value {
        toml::Value::Table(table) => table,
        name => toml::Table::from_iter([("name".to_owned(), name)]),
    };
    if let Some(toml::Value::String(name)) = table.get_mut("name") {
        *name = name.trim().to_lowercase();
    }
    let has_settings = table.len() > 1;
    let policy = Policy::deserialize(toml::Value::Table(table))?;
    if matches!(policy, Policy::Fixed) && has_settings {
        return Err(toml::de::Error::custom(
            "`fixed` has no settings; write only its name",
        ));
    }
    if let Policy::LoopGain(gain) = &policy {
        let thresholds = [
            gain.fast_ratio,
            gain.converging_ratio,
            gain.significance,
            gain.growth,
            gain.spread,
            gain.flat_slope,
        ];
        if !thresholds
            .iter()
            .all(|value| value.is_finite() && *value >= 0.0)
        {
            return Err(toml::de::Error::custom(
                "each threshold must be a finite number, 0 or above",
            ));
        }
    }
    Ok(policy)
}

/// The schema is built from each policy's defaults, which keeps schemars out of the library's public types.
pub(super) fn schema(_: &mut SchemaGenerator) -> Schema {
    let mut alternatives = vec![json!({ "enum": POLICY_NAMES })];
    alternatives.extend(POLICY_NAMES.map(table_schema));
    json_schema!({ "anyOf": alternatives })
}

fn table_schema(policy_name: &str) -> Value {
    let mut properties = Map::new();
    if let Value::Object(defaults) = json!(parse_policy(policy_name).ok()) {
        for (key, default) in defaults {
            let property = if default.is_string() {
                json!({ "const": default })
            } else if default.is_u64() {
                json!({ "type": "integer", "default": default })
            } else {
                json!({ "type": "number", "default": default })
            };
            properties.insert(key, property);
        }
    }
    json!({ "type": "object", "properties": properties, "required": ["name"], "additionalProperties": false })
}
