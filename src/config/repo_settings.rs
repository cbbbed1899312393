//! How one repository is set up and checked, as `.ratchetd.toml` or an agent's settings say it.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::source::normalized;
use super::written::Written;
use super::{Argv, Command, Globs, Pattern, Problems, RepoPath, Setup, Source, forms};

pub const REPOSITORY_FILE: &str = ".ratchetd.toml";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RepoSettings {
    pub setup: Option<Setup>,
    /// By name.
    pub checks: BTreeMap<String, RepoCheck>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RepoCheck {
    pub command: Command,
    pub cwd: RepoPath,
    /// It applies only if one of these changed.
    pub paths: Globs,
}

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

impl RepoSettings {
    /// Reads `.ratchetd.toml`. `content` is `None` if it could not be read.
    pub fn of_repository(content: Option<&[u8]>) -> Result<Self, String> {
        let unreadable = || format!("{REPOSITORY_FILE} is not a plain file of at most 1 MiB");
        let text = str::from_utf8(content.ok_or_else(unreadable)?)
            .map_err(|_| format!("{REPOSITORY_FILE} is not UTF-8; save it with that encoding"))?;
        let source = Source::of(Path::new(REPOSITORY_FILE), &normalized(text));
        let mut problems = Problems::default();
        let Some(file) = source.parse::<RepositoryFile>(&mut problems) else {
            return Err(problems.to_string());
        };
        let settings = Self {
            setup: file.setup.map(Setup::plain),
            checks: validate_checks("checks", file.checks, &source, &mut problems),
        };
        problems.or(settings).map_err(|wrong| wrong.to_string())
    }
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
