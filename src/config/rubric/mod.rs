//! `rubric.toml`: the criteria that an attempt must meet to pass, and who judges them.

mod criterion;
mod lint;

use std::path::Path;

use ratchetd_core::harness::{Check, Convene, Criterion, OnSplit};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::criterion::CheckTable;
use self::criterion::CriterionTable;
use super::read::{BROKEN_LINK_HINT, Problem, Problems, SourceFile, Validator, has_duplicates};
use super::settings::Settings;

/// A validated `rubric.toml`. It names its models, which a harness's rubric holds in full.
#[derive(Clone, PartialEq)]
pub struct Rubric {
    pub judge: Judge,
    pub criteria: Vec<Criterion>,
}

/// What an attempt must do to pass.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RubricFile {
    #[serde(default)]
    judge: Judge,
    #[serde(default)]
    criteria: Vec<CriterionTable>,
}

/// The models that answer judged criteria.
#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Judge {
    /// The default is the agent's own model.
    pub model: Option<String>,
    /// Text that is added to the judge's prompt.
    pub instructions: Option<String>,
    /// Do not call the judge for an attempt that has already failed a cheaper check.
    pub skip_on_failure: bool,
    /// Models that vote on each judged criterion. A tie fails.
    pub panel: Vec<String>,
    pub convene: Convene,
    pub on_split: OnSplit,
    /// The share of passing runs that a person checks before they are published.
    pub review_share: f64,
}

impl Rubric {
    /// Returns `None` if there is no file at `path`, or if it cannot be parsed.
    pub(super) fn load(path: &Path, settings: &Settings, problems: &mut Problems) -> Option<Self> {
        // A broken link is an error to report, and not a choice to go without grading.
        path.symlink_metadata().ok()?;
        let source = problems.record(SourceFile::read(path, BROKEN_LINK_HINT))?;
        Self::parse(&source, settings, problems)
    }

    /// Parses `text` as if it were the file at `path`.
    pub(super) fn from_text(
        path: &Path,
        text: &str,
        settings: &Settings,
    ) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        match Self::parse(&SourceFile::from_text(path, text), settings, &mut problems) {
            Some(rubric) => problems.into_result(rubric),
            None => Err(problems),
        }
    }

    fn parse(source: &SourceFile, settings: &Settings, problems: &mut Problems) -> Option<Self> {
        let file: RubricFile = source.parse(problems)?;
        if file.criteria.is_empty() {
            problems.push(Problem::in_file(
                source.path(),
                "no [[criteria]]; add one, or delete the file to skip grading",
            ));
        }
        let mut validator = Validator::new(source, problems);
        let judge = file.judge;
        judge.validate(settings, &mut validator.table("judge"));
        let has_review = judge.review_share > 0.0;
        if has_review
            && file
                .criteria
                .iter()
                .any(|table| table.id == Criterion::REVIEW)
        {
            validator.reject(
                "judge.review_share",
                "adds a criterion `review`; rename yours",
            );
        }
        let mut criteria = validate_criteria(file.criteria, &mut validator);
        if has_review {
            let review = Check::Review(judge.review_share);
            criteria.push(Criterion::plain(Criterion::REVIEW.to_owned(), review));
        }
        Some(Self { judge, criteria })
    }

    /// Whether any criterion needs a judge.
    pub(super) fn is_judged(&self) -> bool {
        self.criteria
            .iter()
            .any(|criterion| matches!(criterion.check, Check::Judge(_)))
    }

    /// Whether the two are the same except for what the judge is told: instructions, statements and examples.
    pub(super) fn differs_only_in_wording(&self, other: &Self) -> bool {
        self.without_wording() == other.without_wording()
    }

    fn without_wording(&self) -> Self {
        let mut rubric = self.clone();
        rubric.judge.instructions = None;
        for criterion in &mut rubric.criteria {
            if let Check::Judge(statement) = &mut criterion.check {
                statement.clear();
                criterion.passing_examples.clear();
                criterion.failing_examples.clear();
            }
        }
        rubric
    }
}

impl Judge {
    fn validate(&self, settings: &Settings, validator: &mut Validator<'_>) {
        if let Some(model) = &self.model {
            settings.require_model("model", model, validator);
        }
        for model in &self.panel {
            settings.require_model("panel", model, validator);
        }
        if has_duplicates(&self.panel) {
            validator.reject(
                "panel",
                "names a model twice; give each seat its own entry under [models]",
            );
        }
        let needs_panel = self.convene != Convene::Always || self.on_split != OnSplit::Majority;
        if needs_panel && self.panel.len() < 2 {
            validator.reject(
                "panel",
                "`convene` and `on_split` need two models or more here",
            );
        }
        validator.require(
            (0.0..=1.0).contains(&self.review_share),
            "review_share",
            "write a share from 0 to 1, such as 0.1",
        );
    }
}

/// Returns the criteria that are valid, and rejects the others.
fn validate_criteria(tables: Vec<CriterionTable>, validator: &mut Validator<'_>) -> Vec<Criterion> {
    let mut criteria: Vec<Criterion> = Vec::new();
    validator.each("criteria", tables, |table, validator| {
        if criteria.iter().any(|earlier| earlier.id == table.id) {
            validator.reject("id", "an earlier criterion has this id; give each its own");
        }
        match table.into_criterion(validator.folder()) {
            Ok(criterion) => criteria.push(criterion),
            Err(invalid) => validator.reject(invalid.key, invalid.message),
        }
    });
    criteria
}
