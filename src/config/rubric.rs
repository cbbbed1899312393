//! `rubric.toml`: what an attempt must do to pass.

use std::path::Path;
use std::sync::LazyLock;

use ratchetd_core::harness::{Check, Convene, Criterion, OnSplit};
use regex::Regex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::written::Written;
use super::{Problem, Problems, Settings, Source, check_model};

const MOST_CRITERIA: usize = 12;

static VAGUE: LazyLock<Regex> = LazyLock::new(|| {
    let words = "good|nice|great|high[- ]quality|appropriate(ly)?|reasonable|adequate|proper(ly)?|well[- ]written|tr(y|ies) to|if possible|as needed|etc";
    Regex::new(&format!(r"(?i-u)\b({words})\b")).expect("the pattern is valid")
});
/// Two question marks, or a second clause with a subject and a verb of its own.
static TWO_QUESTIONS: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?is)\?.*\?|\band (also|is it|does it|are they|do they|it (is|has|does)|they (are|have)|the [a-z]+ (is|are|has|have|pass|passes))\b")
        .expect("the pattern is valid")
});

#[derive(Clone)]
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

#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Judge {
    /// The agent's own model unless set.
    pub model: Option<String>,
    /// Added to the judge's prompt.
    pub instructions: Option<String>,
    /// Saves the judge's cost on an attempt that has already failed a cheaper check.
    pub skip_on_failure: bool,
    /// Models that vote on each judged criterion. A tie fails.
    pub panel: Vec<String>,
    pub convene: Convene,
    pub on_split: OnSplit,
    /// The share of passing runs that a person checks before they are published.
    pub review_share: f64,
}

impl Rubric {
    pub(super) fn is_judged(&self) -> bool {
        self.criteria
            .iter()
            .any(|criterion| matches!(criterion.check, Check::Judge(_)))
    }

    /// What makes its criteria hard to answer with yes or no.
    pub fn weaknesses(&self) -> Vec<String> {
        let mut found = Vec::new();
        for Criterion { id, check, .. } in &self.criteria {
            let statement = check.statement().unwrap_or_default();
            found.extend(VAGUE.find(statement).map(|word| {
                format!(
                    "`{id}` says {:?}, which is vague; say what can be seen",
                    word.as_str()
                )
            }));
            found.extend(
                TWO_QUESTIONS
                    .is_match(statement)
                    .then(|| format!("`{id}` asks two things; make each a criterion")),
            );
        }
        let is_long = self
            .criteria
            .iter()
            .filter(|criterion| !matches!(criterion.check, Check::Review(_)))
            .count()
            > MOST_CRITERIA;
        found.extend(is_long.then(|| {
            format!("it has over {MOST_CRITERIA} criteria, and judges grow careless; keep those that matter")
        }));
        found
    }

    pub(super) fn load(path: &Path, settings: &Settings, problems: &mut Problems) -> Option<Self> {
        // A dangling link is a fault to report, not a choice to go without grading.
        path.symlink_metadata().ok()?;
        let source = problems.note(Source::read(path, "mend the link"))?;
        Self::parse(path, &source, settings, problems)
    }

    pub(super) fn of_text(path: &Path, text: &str, settings: &Settings) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        match Self::parse(path, &Source::of(path, text), settings, &mut problems) {
            Some(rubric) => problems.or(rubric),
            None => Err(problems),
        }
    }

    fn parse(
        path: &Path,
        source: &Source,
        settings: &Settings,
        problems: &mut Problems,
    ) -> Option<Self> {
        let RubricFile {
            judge,
            criteria: written,
        } = source.parse(problems)?;
        if written.is_empty() {
            problems.push(Problem::in_file(
                path,
                "no [[criteria]]; add one, or delete the file to skip grading",
            ));
        }
        let panel = judge.panel.iter().map(|model| ("judge.panel", model));
        for (key, model) in judge
            .model
            .iter()
            .map(|model| ("judge.model", model))
            .chain(panel)
        {
            problems.note(check_model(model, settings).map_err(|why| source.problem(key, why)));
        }
        let has_twice =
            (0..judge.panel.len()).any(|index| judge.panel[..index].contains(&judge.panel[index]));
        let needs_panel = judge.convene != Convene::Always || judge.on_split != OnSplit::Majority;
        for (is_so, key, why) in [
            (
                has_twice,
                "judge.panel",
                "names a model twice; give each seat its own entry under [models]",
            ),
            (
                needs_panel && judge.panel.len() < 2,
                "judge.panel",
                "`convene` and `on_split` need two models or more here",
            ),
            (
                !(0.0..=1.0).contains(&judge.review_share),
                "judge.review_share",
                "write a share from 0 to 1, such as 0.1",
            ),
            (
                judge.review_share > 0.0 && written.iter().any(|it| it.id == Criterion::REVIEW),
                "judge.review_share",
                "adds a criterion `review`; rename yours",
            ),
        ] {
            if is_so {
                problems.push(source.problem(key, why));
            }
        }
        let mut criteria: Vec<Criterion> = Vec::new();
        for (index, criterion) in written.into_iter().enumerate() {
            let problem =
                |key: &str, why: &str| source.problem(&format!("criteria[{index}].{key}"), why);
            if criteria.iter().any(|earlier| earlier.id == criterion.id) {
                problems.push(problem(
                    "id",
                    "an earlier criterion has this id; give each its own",
                ));
            }
            criteria.extend(
                problems.note(
                    criterion
                        .validate(source.folder())
                        .map_err(|(key, why)| problem(key, &why)),
                ),
            );
        }
        if judge.review_share > 0.0 {
            criteria.push(Criterion::plain(
                Criterion::REVIEW.to_owned(),
                Check::Review(judge.review_share),
            ));
        }
        Some(Self { judge, criteria })
    }
}
