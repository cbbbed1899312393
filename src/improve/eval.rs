//! Scores one version of an agent, or compares two.

use anyhow::{bail, ensure};
use ratchetd_core::harness::{Harness, Rubric};
use ratchetd_core::id::HarnessId;
use ratchetd_core::trial::{Case, Comparison, Report, Score};
use serde::Serialize;

use super::verdicts::{self, Verdict};
use super::{Improver, cases, versions};

/// `--json` prints this, so the names of its fields must not change.
#[derive(Serialize)]
pub struct Evaluation {
    pub harness: HarnessId,
    #[serde(flatten)]
    pub report: Report,
    /// How many cases a fault left without a score.
    pub left_out: usize,
    /// The cases that did not pass, or the runs on which the judge differs from people.
    pub failed: Vec<String>,
    pub baseline: Option<HarnessId>,
    pub comparison: Option<Comparison>,
}

/// One of the versions that are evaluated.
struct Side<'a> {
    label: &'a str,
    harness: Harness,
}

/// What the versions are scored on: cases for the agent, or people's verdicts for its judge.
enum Dataset {
    Cases(Vec<Case>),
    Verdicts(Vec<Verdict>),
}

/// The versions are named as [`versions::resolve`] takes them. Both are graded by the baseline's rubric, unless it is
/// the judges that are compared.
pub async fn eval(
    improver: &Improver<'_>,
    version: &str,
    baseline: Option<&str>,
    is_for_judge: bool,
) -> anyhow::Result<Evaluation> {
    let name = &improver.agent.name;
    let mut sides = Vec::new();
    for label in baseline.into_iter().chain([version]) {
        let harness =
            versions::resolve(improver.versions, improver.store, name, label, is_for_judge).await?;
        sides.push(Side { label, harness });
    }
    let reference = &sides[0].harness;
    let Some(rubric) = &reference.rubric else {
        bail!("{name} has no rubric, so nothing can pass; add a rubric.toml");
    };
    let dataset = if is_for_judge {
        Dataset::of_verdicts(improver).await?
    } else {
        Dataset::of_cases(improver, reference).await?
    };
    let score_sides = async |salt: &str| {
        let mut scores = Vec::new();
        for (index, side) in sides.iter().enumerate() {
            let salt = format!("{salt}-{index}");
            scores.push(dataset.score(improver, &salt, side, rubric).await?);
        }
        Ok(scores)
    };
    let scores_by_side = improver.job("eval", score_sides).await?;

    let candidate = sides.len() - 1;
    let scores = &scores_by_side[candidate];
    let mut evaluation = Evaluation {
        harness: sides[candidate].harness.id()?,
        report: Report::of(&Vec::from_iter(scores.iter().flatten())),
        left_out: scores.iter().filter(|score| score.is_none()).count(),
        failed: dataset.failed_ids(scores),
        baseline: None,
        comparison: None,
    };
    if baseline.is_some() {
        evaluation.baseline = Some(reference.id()?);
        evaluation.comparison = Some(Comparison::of(&scores_by_side[0], scores));
    }
    Ok(evaluation)
}

impl Dataset {
    async fn of_verdicts(improver: &Improver<'_>) -> anyhow::Result<Self> {
        let verdicts = verdicts::list(improver).await?;
        ensure!(
            !verdicts.is_empty(),
            "no person has given a verdict on {}'s judged work; set review_share, or use `ratchetd runs rate`",
            improver.agent.name
        );
        Ok(Self::Verdicts(verdicts))
    }

    async fn of_cases(improver: &Improver<'_>, harness: &Harness) -> anyhow::Result<Self> {
        let mut cases = cases::all(improver.store, improver.agent).await?;
        ensure!(
            !cases.is_empty(),
            "{} has no cases; use `ratchetd cases add <run>`, or write some in its cases folder",
            improver.agent.name
        );
        cases::require_gradable(&cases, harness)?;
        improver.pin_commits(&mut cases, harness).await?;
        Ok(Self::Cases(cases))
    }

    async fn score(
        &self,
        improver: &Improver<'_>,
        salt: &str,
        side: &Side<'_>,
        rubric: &Rubric,
    ) -> anyhow::Result<Vec<Option<Score>>> {
        match self {
            Self::Cases(cases) => {
                let variant = improver.variant(side.harness.clone(), Some(rubric)).await?;
                improver.run_cases(salt, side.label, &variant, cases).await
            }
            Self::Verdicts(verdicts) => {
                verdicts::score_judge(improver, salt, side.label, &side.harness, verdicts).await
            }
        }
    }

    fn failed_ids(&self, scores: &[Option<Score>]) -> Vec<String> {
        let mut failed = Vec::new();
        for (index, score) in scores.iter().enumerate() {
            if score.as_ref().is_some_and(|score| !score.is_right()) {
                failed.push(match self {
                    Self::Cases(cases) => cases[index].id.clone(),
                    Self::Verdicts(verdicts) => verdicts[index].trace.run.id.to_string(),
                });
            }
        }
        failed
    }
}
