//! A controller's policy as people write it: a name, or a table of `name` and settings.

use ratchetd_core::controller::Policy;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};

use super::wording::explain;

pub(super) fn policy<'de, D: Deserializer<'de>>(input: D) -> Result<Policy, D::Error> {
    from_toml(toml::Value::deserialize(input)?).map_err(|error| D::Error::custom(error.message()))
}

/// From a command line.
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
    match Policy::deserialize(toml::Value::Table(table))? {
        Policy::Fixed if has_settings => Err(toml::de::Error::custom(
            "`fixed` has no settings; write only its name",
        )),
        Policy::LoopGain(it)
            if ![
                it.fast_ratio,
                it.converging_ratio,
                it.significance,
                it.growth,
                it.spread,
                it.flat_slope,
            ]
            .iter()
            .all(|limit| limit.is_finite() && *limit >= 0.0) =>
        {
            Err(toml::de::Error::custom(
                "each threshold must be a finite number, 0 or above",
            ))
        }
        policy => Ok(policy),
    }
}
