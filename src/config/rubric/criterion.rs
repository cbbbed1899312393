//! One table of a rubric's `[[criteria]]`, or of a repository's `[checks]`.
//!
//! The keys are flat, and must add up to one kind of check. Each kind takes the keys that it uses out of the
//! table, so any key that is left over belongs to another kind and is an error.

use std::path::Path;
use std::time::Duration;

use ratchetd_core::event::RepoPattern;
use ratchetd_core::harness::{
    Argv, Category, Check, Command, Criterion, Globs, HostRule, Links, Measure, Pattern, RepoCheck,
    RepoPath, When,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::config::read::{load_json_schema, validate_name, values};

const MAX_WEIGHT: f64 = 1e6;
const DEFAULT_CI_TIMEOUT: Duration = Duration::from_secs(3600);

/// One criterion. Its kind is set by one of `judge`, `human`, `command`, `check`, `scope`, `links`, `matches`,
/// `schema`, and `github_checks` or `gitea_checks`.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct CriterionTable {
    pub id: String,
    /// A statement that a model must find true of the attempt.
    judge: Option<String>,
    /// A statement that a person must confirm.
    human: Option<String>,
    command: Option<Argv>,
    /// The name of one of the repository's checks. "tests" and "docs" are detected if it defines none.
    check: Option<String>,
    scope: Option<Globs>,
    links: Option<Globs>,
    matches: Option<Pattern>,
    schema: Option<Value>,
    /// The checks that the repository's forge runs must pass: true for all, or a list of names.
    github_checks: Option<Value>,
    /// Another name for `github_checks`. Each works on either forge.
    gitea_checks: Option<Value>,
    weight: Option<f64>,
    #[serde(default)]
    when: When,
    #[serde(default)]
    cwd: RepoPath,
    #[serde(default)]
    paths: Globs,
    #[serde(default)]
    repos: Vec<RepoPattern>,
    category: Option<Category>,
    /// Examples that pass, for the judge.
    passing: Option<Vec<String>>,
    /// Examples that fail, for the judge.
    failing: Option<Vec<String>>,
    junit: Option<RepoPath>,
    failures: Option<Pattern>,
    failure_count: Option<Pattern>,
    number: Option<Pattern>,
    at_least: Option<f64>,
    at_most: Option<f64>,
    new_only: Option<bool>,
    /// Some test must fail without the change, and pass with it.
    prove: Option<bool>,
    #[serde(default, deserialize_with = "values::optional_duration")]
    #[schemars(with = "Option<String>")]
    timeout: Option<Duration>,
    max_lines: Option<usize>,
    ignore: Option<Vec<Pattern>>,
    site_roots: Option<Vec<RepoPath>>,
    external: Option<bool>,
    hosts: Option<Vec<HostRule>>,
    absent: Option<bool>,
    file: Option<RepoPath>,
}

/// One of a repository's named checks. It takes the keys of a command criterion.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CheckTable {
    command: Argv,
    #[serde(default)]
    cwd: RepoPath,
    #[serde(default)]
    paths: Globs,
    junit: Option<RepoPath>,
    failures: Option<Pattern>,
    failure_count: Option<Pattern>,
    number: Option<Pattern>,
    at_least: Option<f64>,
    at_most: Option<f64>,
    new_only: Option<bool>,
    prove: Option<bool>,
    #[serde(default, deserialize_with = "values::optional_duration")]
    #[schemars(with = "Option<String>")]
    timeout: Option<Duration>,
}

pub struct InvalidKey {
    pub key: &'static str,
    pub message: String,
}

fn invalid<T>(key: &'static str, message: impl Into<String>) -> Result<T, InvalidKey> {
    Err(InvalidKey {
        key,
        message: message.into(),
    })
}

impl CriterionTable {
    /// Validates the table. A schema's file is looked for in `folder`.
    pub(super) fn into_criterion(mut self, folder: &Path) -> Result<Criterion, InvalidKey> {
        validate_name(&self.id).or_else(|message| invalid("id", message))?;
        if self.id.starts_with(Criterion::GOAL) || self.id == Criterion::HOOK {
            return invalid(
                "id",
                "`hook`, and those that start with `goal-`, are ratchetd's own; choose another",
            );
        }
        let weight = self.weight.unwrap_or(1.0);
        if !(weight > 0.0 && weight <= MAX_WEIGHT) {
            return invalid("weight", "must be above zero, and at most a million");
        }
        let check = self.take_check(folder)?;
        let mut passing = Vec::new();
        let mut failing = Vec::new();
        if matches!(check, Check::Judge(_)) {
            passing = self.passing.take().unwrap_or_default();
            failing = self.failing.take().unwrap_or_default();
        }
        self.reject_leftover_keys()?;
        Ok(Criterion {
            id: self.id,
            check,
            weight,
            when: self.when,
            cwd: self.cwd,
            paths: self.paths,
            repos: self.repos,
            category: self.category,
            passing_examples: passing,
            failing_examples: failing,
        })
    }

    fn take_check(&mut self, folder: &Path) -> Result<Check, InvalidKey> {
        if let Some(statement) = self.judge.take() {
            if statement.trim().is_empty() {
                return invalid(
                    "judge",
                    "is empty; write a statement that is true of a good attempt",
                );
            }
            Ok(Check::Judge(statement))
        } else if let Some(statement) = self.human.take() {
            if statement.trim().is_empty() {
                return invalid("human", "is empty; write what the person is to confirm");
            }
            Ok(Check::Human(statement))
        } else if let Some(argv) = self.command.take() {
            self.take_command(argv).map(Check::Command)
        } else if let Some(name) = self.check.take() {
            self.take_repository_check(name.trim())
        } else if let Some(allowed) = self.scope.take() {
            Ok(Check::Scope {
                allowed,
                max_lines: self.max_lines.take(),
            })
        } else if let Some(pages) = self.links.take() {
            self.take_links(pages).map(Check::Links)
        } else if let Some(pattern) = self.matches.take() {
            Ok(Check::Matches {
                pattern,
                absent: self.absent.take().unwrap_or(false),
                file: self.file.take(),
            })
        } else if let Some(schema) = self.schema.take() {
            Ok(Check::Schema {
                schema: load_json_schema(schema, folder)
                    .or_else(|message| invalid("schema", message))?,
                file: self.file.take(),
            })
        } else if let Some(checks) = self.github_checks.take() {
            self.take_ci_check("github_checks", checks)
        } else if let Some(checks) = self.gitea_checks.take() {
            self.take_ci_check("gitea_checks", checks)
        } else {
            invalid(
                "id",
                "it checks nothing; add judge, human, check, command, scope, links, matches, schema, github_checks or gitea_checks",
            )
        }
    }

    fn take_command(&mut self, argv: Argv) -> Result<Command, InvalidKey> {
        Ok(Command {
            argv,
            measure: self.take_measure()?,
            timeout: self.timeout.take(),
            new_only: self.new_only.take().unwrap_or(false),
            prove: self.prove.take().unwrap_or(false),
        })
    }

    fn take_measure(&mut self) -> Result<Measure, InvalidKey> {
        if let Some(report) = self.junit.take() {
            Ok(Measure::Junit(report))
        } else if let Some(pattern) = self.failures.take() {
            Ok(Measure::Failures(pattern))
        } else if let Some(pattern) = self.failure_count.take() {
            Ok(Measure::FailureCount(pattern))
        } else if let Some(number) = self.number.take() {
            let at_least = self.at_least.take();
            let at_most = self.at_most.take();
            let has_bound = at_least.is_some() || at_most.is_some();
            let are_finite =
                at_least.is_none_or(f64::is_finite) && at_most.is_none_or(f64::is_finite);
            if !has_bound || !are_finite {
                return invalid("number", "needs a number in at_least or at_most");
            }
            Ok(Measure::Threshold {
                number,
                at_least,
                at_most,
            })
        } else {
            Ok(Measure::ExitCode)
        }
    }

    fn take_repository_check(&mut self, name: &str) -> Result<Check, InvalidKey> {
        if name.is_empty() {
            return invalid("check", "is empty; write \"tests\" or \"docs\"");
        }
        if !self.cwd.0.is_empty() {
            return invalid(
                "cwd",
                "the repository says where its check runs; remove this",
            );
        }
        Ok(Check::Repository {
            name: name.to_owned(),
            new_only: self.new_only.take(),
            prove: self.prove.take(),
            timeout: self.timeout.take(),
        })
    }

    fn take_links(&mut self, pages: Globs) -> Result<Links, InvalidKey> {
        if pages.is_empty() {
            return invalid(
                "links",
                "is empty, so it could never fail; list the pages, as in [\"**/*.md\"]",
            );
        }
        Ok(Links {
            pages,
            ignore: self.ignore.take().unwrap_or_default(),
            site_roots: self.site_roots.take().unwrap_or_default(),
            external: self.external.take().unwrap_or(false),
            hosts: self.hosts.take().unwrap_or_default(),
        })
    }

    /// `checks` is `true`, or the names of the checks that must pass.
    fn take_ci_check(&mut self, key: &'static str, checks: Value) -> Result<Check, InvalidKey> {
        let required = match checks {
            Value::Bool(true) => Vec::new(),
            names => serde_json::from_value(names)
                .or_else(|_| invalid(key, "write true, or list the checks that must pass"))?,
        };
        Ok(Check::Ci {
            required,
            timeout: self.timeout.take().unwrap_or(DEFAULT_CI_TIMEOUT),
        })
    }

    fn reject_leftover_keys(&self) -> Result<(), InvalidKey> {
        let keys = [
            ("judge", self.judge.is_some()),
            ("human", self.human.is_some()),
            ("passing", self.passing.is_some()),
            ("failing", self.failing.is_some()),
            ("command", self.command.is_some()),
            ("check", self.check.is_some()),
            ("scope", self.scope.is_some()),
            ("links", self.links.is_some()),
            ("matches", self.matches.is_some()),
            ("schema", self.schema.is_some()),
            ("github_checks", self.github_checks.is_some()),
            ("gitea_checks", self.gitea_checks.is_some()),
            ("junit", self.junit.is_some()),
            ("failures", self.failures.is_some()),
            ("failure_count", self.failure_count.is_some()),
            ("number", self.number.is_some()),
            ("at_least", self.at_least.is_some()),
            ("at_most", self.at_most.is_some()),
            ("new_only", self.new_only.is_some()),
            ("prove", self.prove.is_some()),
            ("timeout", self.timeout.is_some()),
            ("max_lines", self.max_lines.is_some()),
            ("ignore", self.ignore.is_some()),
            ("site_roots", self.site_roots.is_some()),
            ("external", self.external.is_some()),
            ("hosts", self.hosts.is_some()),
            ("absent", self.absent.is_some()),
            ("file", self.file.is_some()),
        ];
        if let Some((key, _)) = keys.into_iter().find(|(_, is_set)| *is_set) {
            return invalid(
                key,
                "does not go with this criterion's other keys; remove it, or make it another criterion",
            );
        }
        Ok(())
    }
}

impl CheckTable {
    /// Validates the table by the rules of a command criterion.
    pub fn into_check(self) -> Result<RepoCheck, InvalidKey> {
        let mut criterion = CriterionTable {
            junit: self.junit,
            failures: self.failures,
            failure_count: self.failure_count,
            number: self.number,
            at_least: self.at_least,
            at_most: self.at_most,
            new_only: self.new_only,
            prove: self.prove,
            timeout: self.timeout,
            ..CriterionTable::default()
        };
        let command = criterion.take_command(self.command)?;
        criterion.reject_leftover_keys()?;
        Ok(RepoCheck {
            command,
            cwd: self.cwd,
            paths: self.paths,
        })
    }
}
