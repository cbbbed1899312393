//! How one repository is set up and checked, as `.ratchetd.toml` or an agent's settings say it.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use ratchetd_core::harness::{
    Argv, Globs, Pattern, REPOSITORY_FILE, RepoCheck, RepoPath, RepoSettings, Setup,
};
use ratchetd_core::project::Files;
use schemars::JsonSchema;
use serde::Deserialize;

use super::source::normalized;
use super::written::Written;
use super::{Problems, Source, forms};

/// `.ratchetd.toml`. Its `setup` is only a command, so it can grant nothing.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RepositoryFile {
    setup: Option<Argv>,
    #[serde(default)]
    checks: BTreeMap<String, WrittenCheck>,
}

/// One of an agent's `[repositories."owner/name"]`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenRepository {
    #[serde(default, deserialize_with = "super::sandbox::setup")]
    #[schemars(schema_with = "super::schema::setup")]
    pub setup: Option<Setup>,
    #[serde(default)]
    pub checks: BTreeMap<String, WrittenCheck>,
}

/// The keys of a command criterion.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenCheck {
    pub command: Argv,
    #[serde(default)]
    pub cwd: RepoPath,
    #[serde(default)]
    pub paths: Globs,
    pub junit: Option<RepoPath>,
    pub failures: Option<Pattern>,
    pub failure_count: Option<Pattern>,
    pub number: Option<Pattern>,
    pub at_least: Option<f64>,
    pub at_most: Option<f64>,
    pub new_only: Option<bool>,
    pub prove: Option<bool>,
    #[serde(default, deserialize_with = "forms::optional_duration")]
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Duration>,
}

/// `table` is the key that the checks are written under.
pub(super) fn validate_checks(
    table: &str,
    written: BTreeMap<String, WrittenCheck>,
    source: &Source,
    problems: &mut Problems,
) -> BTreeMap<String, RepoCheck> {
    let mut checks = BTreeMap::new();
    for (name, check) in written {
        match Written::validate_check(check) {
            Ok(check) => drop(checks.insert(name, check)),
            Err((key, why)) => problems.push(source.problem(&format!("{table}.{name}.{key}"), why)),
        }
    }
    checks
}

/// Reads the repository's own `.ratchetd.toml`. The error says what is wrong with it.
pub fn read_repo_settings(files: &Files) -> Result<RepoSettings, String> {
    if !files.has(REPOSITORY_FILE) {
        return Ok(RepoSettings::default());
    }
    let content = files.bytes(REPOSITORY_FILE);
    let unreadable = || format!("{REPOSITORY_FILE} is not a plain file of at most 1 MiB");
    let text = str::from_utf8(content.ok_or_else(unreadable)?)
        .map_err(|_| format!("{REPOSITORY_FILE} is not UTF-8; save it with that encoding"))?;
    let source = Source::of(Path::new(REPOSITORY_FILE), &normalized(text));
    let mut problems = Problems::default();
    let Some(file) = source.parse::<RepositoryFile>(&mut problems) else {
        return Err(problems.to_string());
    };
    let settings = RepoSettings {
        setup: file.setup.map(Setup::plain),
        checks: validate_checks("checks", file.checks, &source, &mut problems),
    };
    problems.or(settings).map_err(|wrong| wrong.to_string())
}
