//! How one repository is set up and checked, as its `.ratchetd.toml` or an agent's settings describe it.

use std::collections::BTreeMap;
use std::path::Path;

use ratchetd_core::harness::{Argv, REPOSITORY_FILE, RepoCheck, RepoSettings, Setup};
use ratchetd_core::project::Files;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Deserializer};

use super::read::values::shorthand_or_table;
use super::read::{Problems, SourceFile, Validator, normalize_text};
use super::rubric::CheckTable;

/// Reads the repository's own `.ratchetd.toml`. The error says what is wrong with it.
pub fn read_repo_settings(files: &Files) -> Result<RepoSettings, String> {
    if !files.has(REPOSITORY_FILE) {
        return Ok(RepoSettings::default());
    }
    let Some(bytes) = files.bytes(REPOSITORY_FILE) else {
        return Err(format!(
            "{REPOSITORY_FILE} is not a plain file of at most 1 MiB"
        ));
    };
    let text = str::from_utf8(bytes)
        .map_err(|_| format!("{REPOSITORY_FILE} is not UTF-8; save it with that encoding"))?;
    let source = SourceFile::from_text(Path::new(REPOSITORY_FILE), &normalize_text(text));
    let mut problems = Problems::default();
    let Some(file) = source.parse::<RepositoryFile>(&mut problems) else {
        return Err(problems.to_string());
    };
    let settings = RepoSettings {
        setup: file.setup.map(Setup::plain),
        checks: validate_checks(file.checks, &mut Validator::new(&source, &mut problems)),
    };
    problems
        .into_result(settings)
        .map_err(|problems| problems.to_string())
}

/// A repository's own `.ratchetd.toml`. Its `setup` is only a command, so the file can grant nothing.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RepositoryFile {
    setup: Option<Argv>,
    #[serde(default)]
    checks: BTreeMap<String, CheckTable>,
}

/// An agent's settings for one repository, as `[repositories."owner/name"]`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RepositoryTable {
    #[serde(default, deserialize_with = "deserialize_setup")]
    #[schemars(schema_with = "setup_schema")]
    setup: Option<Setup>,
    #[serde(default)]
    checks: BTreeMap<String, CheckTable>,
}

impl RepositoryTable {
    pub(super) fn validate(self, validator: &mut Validator<'_>) -> RepoSettings {
        RepoSettings {
            setup: self.setup,
            checks: validate_checks(self.checks, validator),
        }
    }
}

/// Returns the valid entries of a `checks` table, and rejects the others.
pub(super) fn validate_checks(
    tables: BTreeMap<String, CheckTable>,
    validator: &mut Validator<'_>,
) -> BTreeMap<String, RepoCheck> {
    let mut checks = BTreeMap::new();
    for (name, table) in tables {
        match table.into_check() {
            Ok(check) => {
                checks.insert(name, check);
            }
            Err(invalid) => {
                validator.reject(&format!("checks.{name}.{}", invalid.key), invalid.message)
            }
        }
    }
    checks
}

/// Parses an agent's `setup`, which is a command or a table.
pub(super) fn deserialize_setup<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<Setup>, D::Error> {
    shorthand_or_table(input, |command| Ok(Setup::plain(command))).map(Some)
}

pub(super) fn setup_schema(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({ "anyOf": [generator.subschema_for::<Argv>(), generator.subschema_for::<Setup>()] })
}
