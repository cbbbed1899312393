//! The cheap criteria, which read the diff, the answer or one file: `scope`, `matches` and `schema`.

use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Globs, Pattern, RepoPath};
use ratchetd_core::run::Attempt;
use ratchetd_core::text::{excerpt, join, unfenced};
use serde_json::Value;

use super::Finding;
use crate::workspace::{Error, Workspace, changed_files, changed_lines};

pub(super) fn scope(
    allowed: &Globs,
    max_lines: Option<usize>,
    cwd: &RepoPath,
    diff: &str,
) -> Finding {
    let outside = changed_files(diff)
        .filter(|path| !cwd.relative(path).is_some_and(|path| allowed.matches(path)));
    let mut faults: Vec<String> = outside
        .map(|path| format!("{path} is outside {}", join(&allowed.written, ", ")))
        .collect();
    if let Some((lines, most)) = max_lines
        .map(|most| (changed_lines(diff), most))
        .filter(|(lines, most)| lines > most)
    {
        faults.push(format!(
            "{lines} lines are added or removed, and the most allowed is {most}"
        ));
    }
    Finding::of_each(faults, "fault")
}

/// The answer, or a file.
pub struct Subject {
    name: String,
    /// `None` if there is no such file.
    text: Option<String>,
}

impl Subject {
    /// The inner error is why a file that exists cannot be checked, which is never a pass.
    pub async fn read(
        attempt: &Attempt,
        workspace: &Workspace<'_>,
        cwd: &RepoPath,
        file: Option<&RepoPath>,
    ) -> Result<Result<Self, String>, Fault> {
        let Some(name) = file.map(|file| cwd.join(file)) else {
            return Ok(Ok(Self {
                name: "the answer".to_owned(),
                text: Some(attempt.answer.clone()),
            }));
        };
        match async { workspace.read(&workspace.resolve(&name).await?).await }.await {
            Ok(text) => Ok(Ok(Self {
                name,
                text: text.map(|text| text.trim_start_matches('\u{feff}').to_owned()),
            })),
            Err(Error::Refused(why)) => Ok(Err(why)),
            Err(Error::Fault(fault)) => Err(fault),
        }
    }

    pub(super) fn matches(&self, Pattern(pattern): &Pattern, absent: bool) -> Finding {
        let name = &self.name;
        let Some(text) = &self.text else {
            return Finding::one(format!("{name} does not exist"));
        };
        match (pattern.find(text), absent) {
            (Some(found), true) => Finding::one(format!(
                "{name} must not match `{pattern}`, and has: {}",
                excerpt(found.as_str(), 200)
            )),
            (None, false) => Finding::one(format!("{name} must match `{pattern}`, and does not")),
            (Some(_), false) | (None, true) => Finding::none(),
        }
    }

    pub(super) fn fits(&self, schema: &Value) -> Finding {
        let name = &self.name;
        let Some(text) = &self.text else {
            return Finding::one(format!("{name} does not exist"));
        };
        let faults = match (
            serde_json::from_str::<Value>(unfenced(text)),
            jsonschema::validator_for(schema),
        ) {
            (Err(error), _) => return Finding::one(format!("{name} is not JSON: {error}")),
            (_, Err(error)) => return Finding::one(format!("the schema cannot be used: {error}")),
            (Ok(value), Ok(validator)) => join(
                validator
                    .iter_errors(&value)
                    .take(10)
                    .map(|error| excerpt(&format!("{} {error}", error.instance_path()), 300)),
                "\n",
            ),
        };
        if faults.is_empty() {
            Finding::none()
        } else {
            Finding::one(format!("{name} does not fit its schema:\n{faults}"))
        }
    }
}
