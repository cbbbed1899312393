//! One of a rubric's `[[criteria]]` as it is written: flat keys, which must add up to one kind of check.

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

use super::repo_settings::WrittenCheck;
use super::source::read_text;
use super::{check_name, forms};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Written {
    pub id: String,
    judge: Option<String>,
    human: Option<String>,
    command: Option<Argv>,
    /// The repository's check of this name. "tests" and "docs" are detected if it has none.
    check: Option<String>,
    scope: Option<Globs>,
    links: Option<Globs>,
    matches: Option<Pattern>,
    schema: Option<Value>,
    github_checks: Option<Value>,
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
    /// Examples for the judge.
    passing: Option<Vec<String>>,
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
    #[serde(default, deserialize_with = "forms::optional_duration")]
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

/// The key at fault, and what is wrong with it.
type Mistake = (&'static str, String);

fn mistake<T>(key: &'static str, why: impl Into<String>) -> Result<T, Mistake> {
    Err((key, why.into()))
}

impl Written {
    /// A schema's file is looked for in `folder`.
    pub(super) fn validate(mut self, folder: &Path) -> Result<Criterion, Mistake> {
        check_name(&self.id).or_else(|why| mistake("id", why))?;
        if self.id.starts_with(Criterion::GOAL) || self.id == Criterion::HOOK {
            return mistake(
                "id",
                "`hook`, and those that start with `goal-`, are ratchetd's own; choose another",
            );
        }
        let weight = self.weight.unwrap_or(1.0);
        if !(weight > 0.0 && weight <= 1e6) {
            return mistake("weight", "must be above zero, and at most a million");
        }
        let check = self.take_check(folder)?;
        let [passing, failing] = [&mut self.passing, &mut self.failing].map(|examples| {
            examples
                .take_if(|_| matches!(check, Check::Judge(_)))
                .unwrap_or_default()
        });
        self.refuse_unused_keys()?;
        Ok(Criterion {
            id: self.id,
            check,
            weight,
            when: self.when,
            cwd: self.cwd,
            paths: self.paths,
            repos: self.repos,
            category: self.category,
            passing,
            failing,
        })
    }

    /// For a repository's check, which takes the keys of a command criterion.
    pub(super) fn validate_check(check: WrittenCheck) -> Result<RepoCheck, Mistake> {
        let mut keys = Self {
            junit: check.junit,
            failures: check.failures,
            failure_count: check.failure_count,
            number: check.number,
            at_least: check.at_least,
            at_most: check.at_most,
            new_only: check.new_only,
            prove: check.prove,
            timeout: check.timeout,
            ..Self::default()
        };
        let command = keys.take_command(check.command)?;
        keys.refuse_unused_keys()?;
        Ok(RepoCheck {
            command,
            cwd: check.cwd,
            paths: check.paths,
        })
    }

    fn refuse_unused_keys(&self) -> Result<(), Mistake> {
        // The check took the keys that it uses, so whatever is left belongs to another kind.
        let left = [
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
        if let Some((key, _)) = left.into_iter().find(|(_, is_left)| *is_left) {
            return mistake(
                key,
                "does not go with this criterion's other keys; remove it, or make it another criterion",
            );
        }
        Ok(())
    }

    fn take_command(&mut self, argv: Argv) -> Result<Command, Mistake> {
        Ok(Command {
            argv,
            measure: self.take_measure()?,
            timeout: self.timeout.take(),
            new_only: self.new_only.take().unwrap_or(false),
            prove: self.prove.take().unwrap_or(false),
        })
    }

    fn take_check(&mut self, folder: &Path) -> Result<Check, Mistake> {
        Ok(if let Some(statement) = self.judge.take() {
            if statement.trim().is_empty() {
                return mistake(
                    "judge",
                    "is empty; write a statement that is true of a good attempt",
                );
            }
            Check::Judge(statement)
        } else if let Some(statement) = self.human.take() {
            if statement.trim().is_empty() {
                return mistake("human", "is empty; write what the person is to confirm");
            }
            Check::Human(statement)
        } else if let Some(argv) = self.command.take() {
            Check::Command(self.take_command(argv)?)
        } else if let Some(name) = self.check.take() {
            if name.trim().is_empty() {
                return mistake("check", "is empty; write \"tests\" or \"docs\"");
            }
            if !self.cwd.0.is_empty() {
                return mistake(
                    "cwd",
                    "the repository says where its check runs; remove this",
                );
            }
            Check::Repository {
                name: name.trim().to_owned(),
                new_only: self.new_only.take(),
                prove: self.prove.take(),
                timeout: self.timeout.take(),
            }
        } else if let Some(allowed) = self.scope.take() {
            Check::Scope {
                allowed,
                max_lines: self.max_lines.take(),
            }
        } else if let Some(pages) = self.links.take() {
            if pages.is_empty() {
                return mistake(
                    "links",
                    "is empty, so it could never fail; list the pages, as in [\"**/*.md\"]",
                );
            }
            Check::Links(Links {
                pages,
                ignore: self.ignore.take().unwrap_or_default(),
                site_roots: self.site_roots.take().unwrap_or_default(),
                external: self.external.take().unwrap_or(false),
                hosts: self.hosts.take().unwrap_or_default(),
            })
        } else if let Some(pattern) = self.matches.take() {
            Check::Matches {
                pattern,
                absent: self.absent.take().unwrap_or(false),
                file: self.file.take(),
            }
        } else if let Some(schema) = self.schema.take() {
            Check::Schema {
                schema: load_schema(schema, folder).or_else(|why| mistake("schema", why))?,
                file: self.file.take(),
            }
        } else if let Some(checks) = self.github_checks.take() {
            let required = if checks == true {
                Some(Vec::new())
            } else {
                serde_json::from_value(checks).ok()
            };
            let Some(required) = required else {
                return mistake(
                    "github_checks",
                    "write true, or list the checks that must pass",
                );
            };
            Check::Ci {
                required,
                timeout: self.timeout.take().unwrap_or(Duration::from_secs(3600)),
            }
        } else {
            return mistake(
                "id",
                "it checks nothing; add judge, human, check, command, scope, links, matches, schema or github_checks",
            );
        })
    }

    fn take_measure(&mut self) -> Result<Measure, Mistake> {
        Ok(if let Some(report) = self.junit.take() {
            Measure::Junit(report)
        } else if let Some(pattern) = self.failures.take() {
            Measure::Failures(pattern)
        } else if let Some(pattern) = self.failure_count.take() {
            Measure::FailureCount(pattern)
        } else if let Some(number) = self.number.take() {
            let bounds = [self.at_least.take(), self.at_most.take()];
            if bounds == [None; 2] || bounds.iter().flatten().any(|bound| !bound.is_finite()) {
                return mistake("number", "needs a number in at_least or at_most");
            }
            Measure::Threshold {
                number,
                at_least: bounds[0],
                at_most: bounds[1],
            }
        } else {
            Measure::ExitCode
        })
    }
}

/// A table is the schema itself, and a string names a JSON file.
pub(super) fn load_schema(written: Value, folder: &Path) -> Result<Value, String> {
    let schema = match written {
        Value::String(name) => {
            let text = read_text(&folder.join(&name))
                .map_err(|error| format!("cannot read {name}: {error}"))?;
            serde_json::from_str(&text).map_err(|error| format!("{name} is not JSON: {error}"))?
        }
        schema => schema,
    };
    jsonschema::validator_for(&schema).map_err(|error| format!("not a JSON Schema: {error}"))?;
    Ok(schema)
}
