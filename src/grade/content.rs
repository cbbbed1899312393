//! The cheap criteria, which read the diff, the answer or one file: `scope`, `matches` and `schema`.

use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Globs, Pattern, RepoPath};
use ratchetd_core::run::Attempt;
use ratchetd_core::text::{excerpt, join, unfenced};
use serde_json::Value;

use super::Finding;
use crate::workspace::{Error, Workspace, changed_files, changed_lines};

const MAX_SCHEMA_ERRORS: usize = 10;

/// Finds a fault for each changed file that is not `allowed`, and one if too many lines changed.
pub(super) fn check_scope(
    allowed: &Globs,
    max_lines: Option<usize>,
    cwd: &RepoPath,
    diff: &str,
) -> Finding {
    let mut faults = Vec::new();
    for path in changed_files(diff) {
        if !cwd.relative(path).is_some_and(|path| allowed.matches(path)) {
            faults.push(format!(
                "{path} is outside {}",
                join(&allowed.written, ", ")
            ));
        }
    }
    if let Some(max_lines) = max_lines {
        let lines = changed_lines(diff);
        if lines > max_lines {
            faults.push(format!(
                "{lines} lines are added or removed, and the most allowed is {max_lines}"
            ));
        }
    }
    Finding::from_faults(faults, "fault")
}

/// The text that a criterion checks: the answer, or a file.
pub(super) struct CheckedText {
    name: String,
    /// The error says why there is no text to check, which is never a pass.
    text: Result<String, String>,
}

impl CheckedText {
    /// Reads `file`, or takes the attempt's answer if the criterion names no file.
    pub async fn read(
        attempt: &Attempt,
        workspace: &Workspace<'_>,
        cwd: &RepoPath,
        file: Option<&RepoPath>,
    ) -> Result<Self, Fault> {
        let Some(file) = file else {
            return Ok(Self {
                name: "the answer".to_owned(),
                text: Ok(attempt.answer.clone()),
            });
        };
        let name = cwd.join(file);
        let read = async { workspace.read(&workspace.resolve(&name).await?).await };
        let text = match read.await {
            Ok(Some(text)) => Ok(text.trim_start_matches('\u{feff}').to_owned()),
            Ok(None) => Err(format!("{name} does not exist")),
            Err(Error::Refused(why)) => Err(why),
            Err(Error::Fault(fault)) => return Err(fault),
        };
        Ok(Self { name, text })
    }

    pub fn check_pattern(self, Pattern(pattern): &Pattern, must_be_absent: bool) -> Finding {
        let name = self.name;
        let text = match self.text {
            Ok(text) => text,
            Err(why) => return Finding::one(why),
        };
        match pattern.find(&text) {
            Some(found) if must_be_absent => Finding::one(format!(
                "{name} must not match `{pattern}`, and has: {}",
                excerpt(found.as_str(), 200)
            )),
            None if !must_be_absent => {
                Finding::one(format!("{name} must match `{pattern}`, and does not"))
            }
            Some(_) | None => Finding::none(),
        }
    }

    pub fn check_schema(self, schema: &Value) -> Finding {
        self.validate(schema)
            .map_or_else(Finding::one, |()| Finding::none())
    }

    fn validate(self, schema: &Value) -> Result<(), String> {
        let name = self.name;
        let text = self.text?;
        let value: Value = serde_json::from_str(unfenced(&text))
            .map_err(|error| format!("{name} is not JSON: {error}"))?;
        let validator = jsonschema::validator_for(schema)
            .map_err(|error| format!("the schema cannot be used: {error}"))?;
        let errors = validator
            .iter_errors(&value)
            .take(MAX_SCHEMA_ERRORS)
            .map(|error| excerpt(&format!("{} {error}", error.instance_path()), 300));
        let errors = join(errors, "\n");
        if errors.is_empty() {
            Ok(())
        } else {
            Err(format!("{name} does not fit its schema:\n{errors}"))
        }
    }
}
