//! JSON Schemas of the files that operators write, for editors. `config/schemas/` holds a copy of each.

use ratchetd_core::harness::{Argv, Setup};
use schemars::generate::SchemaSettings;
use schemars::{Schema, SchemaGenerator, json_schema};
use serde_json::{Map, Value, json};

use super::agent_file::AgentFile;
use super::repo_settings::RepositoryFile;
use super::rubric::RubricFile;
use super::{Sandbox, Settings, parse_policy};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum File {
    /// ratchetd.toml
    #[value(alias = "config")]
    Ratchetd,
    /// agent.toml
    Agent,
    /// rubric.toml
    Rubric,
    /// A file in an agent's cases folder
    Case,
    /// .ratchetd.toml, in a repository that is worked on
    Repository,
}

impl File {
    /// Draft 7, which is what editors' TOML plug-ins read.
    pub fn schema(self) -> String {
        let generator = SchemaSettings::draft07().into_generator();
        let schema = match self {
            Self::Ratchetd => generator.into_root_schema_for::<Settings>(),
            Self::Agent => generator.into_root_schema_for::<AgentFile>(),
            Self::Case => generator.into_root_schema_for::<super::CaseFile>(),
            Self::Repository => generator.into_root_schema_for::<RepositoryFile>(),
            Self::Rubric => generator.into_root_schema_for::<RubricFile>(),
        };
        format!("{:#}\n", schema.as_value())
    }
}

pub(super) fn sandbox(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({ "anyOf": [{ "enum": ["on", "off"] }, generator.subschema_for::<Sandbox>()] })
}

pub(super) fn setup(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({ "anyOf": [generator.subschema_for::<Argv>(), generator.subschema_for::<Setup>()] })
}

/// From each policy's defaults, which keeps schemars out of the library's public types.
pub(super) fn policy(_: &mut SchemaGenerator) -> Schema {
    const NAMES: [&str; 4] = ["adaptive", "loopgain", "patience", "fixed"];
    let table = |name: &str| {
        let setting = |(key, usual): (&String, &Value)| {
            let kind = if usual.is_u64() { "integer" } else { "number" };
            (
                key.clone(),
                if usual.is_string() {
                    json!({ "const": usual })
                } else {
                    json!({ "type": kind, "default": usual })
                },
            )
        };
        let settings: Map<_, _> = json!(parse_policy(name).ok())
            .as_object()
            .into_iter()
            .flatten()
            .map(setting)
            .collect();
        json!({ "type": "object", "properties": settings, "required": ["name"], "additionalProperties": false })
    };
    let forms: Vec<Value> = [json!({ "enum": NAMES })]
        .into_iter()
        .chain(NAMES.map(table))
        .collect();
    json_schema!({ "anyOf": forms })
}
