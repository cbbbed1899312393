//! `rubric.toml`: what an attempt must do to pass.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::agent::{check_model, check_name};
use super::{Problem, Problems, Settings, Source};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rubric {
    #[serde(default)]
    pub judge: Judge,
    #[serde(default)]
    pub criteria: Vec<Criterion>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Judge {
    /// The agent's own model unless set.
    pub model: Option<String>,
    /// Added to the judge's prompt.
    pub instructions: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Criterion {
    pub id: String,
    /// A statement that a model judges true or false of an attempt.
    pub judge: String,
}

impl Rubric {
    pub(super) fn load(path: &Path, settings: &Settings, problems: &mut Problems) -> Option<Self> {
        // A dangling link is a fault to report, not a choice to go without grading.
        path.symlink_metadata().ok()?;
        let source = problems.note(Source::read(path, "mend the link"))?;
        let rubric: Self = problems.note(source.parse())?;
        if rubric.criteria.is_empty() {
            problems
                .push(Problem::in_file(path, "no [[criteria]]; add one, or delete the file to skip grading"));
        }
        if let Some(model) = &rubric.judge.model {
            problems.note(check_model(model, settings).map_err(|why| source.problem("judge.model", why)));
        }
        for (index, criterion) in rubric.criteria.iter().enumerate() {
            let mut refuse = |key: &str, why: &str| {
                problems.push(source.problem(&format!("criteria[{index}].{key}"), why))
            };
            if let Err(why) = check_name(&criterion.id) {
                refuse("id", why);
            }
            if rubric.criteria[..index].iter().any(|earlier| earlier.id == criterion.id) {
                refuse("id", "an earlier criterion has this id; give each its own");
            }
            if criterion.judge.trim().is_empty() {
                refuse("judge", "is empty; write a statement that is true of a good attempt");
            }
        }
        Some(rubric)
    }
}
