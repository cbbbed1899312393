//! `rubric.toml`: what an attempt must do to pass.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;

use super::agent::check_model;
use super::criterion::Written;
use super::{Criterion, Problem, Problems, Settings, Source};

pub struct Rubric {
    pub judge: Judge,
    pub criteria: Vec<Criterion>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RubricFile {
    #[serde(default)]
    judge: Judge,
    #[serde(default)]
    criteria: Vec<Written>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Judge {
    /// The agent's own model unless set.
    pub model: Option<String>,
    /// Added to the judge's prompt.
    pub instructions: Option<String>,
    /// Saves the judge's cost on an attempt that has already failed a cheaper check.
    pub skip_on_failure: bool,
}

impl Rubric {
    pub(super) fn is_judged(&self) -> bool {
        self.criteria.iter().any(|criterion| criterion.check.statement().is_some())
    }

    pub(super) fn load(path: &Path, settings: &Settings, problems: &mut Problems) -> Option<Self> {
        // A dangling link is a fault to report, not a choice to go without grading.
        path.symlink_metadata().ok()?;
        let source = problems.note(Source::read(path, "mend the link"))?;
        let RubricFile { judge, criteria: written } = source.parse(problems)?;
        if written.is_empty() {
            problems
                .push(Problem::in_file(path, "no [[criteria]]; add one, or delete the file to skip grading"));
        }
        if let Some(model) = &judge.model {
            problems.note(check_model(model, settings).map_err(|why| source.problem("judge.model", why)));
        }
        let mut criteria: Vec<Criterion> = Vec::new();
        for (index, criterion) in written.into_iter().enumerate() {
            let problem = |key: &str, why: &str| source.problem(&format!("criteria[{index}].{key}"), why);
            if criteria.iter().any(|earlier| earlier.id == criterion.id) {
                problems.push(problem("id", "an earlier criterion has this id; give each its own"));
            }
            criteria.extend(
                problems.note(criterion.validate(source.folder()).map_err(|(key, why)| problem(key, &why))),
            );
        }
        Some(Self { judge, criteria })
    }
}
