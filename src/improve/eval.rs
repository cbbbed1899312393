//! Runs an agent's cases on one version, or on two. These fields are public.

use anyhow::ensure;
use ratchetd_core::id::HarnessId;
use ratchetd_core::trial::{Comparison, Report, Score};
use serde::Serialize;

use super::{Lab, cases, judging, versions};

#[derive(Serialize)]
pub struct Evaluation {
    pub harness: HarnessId,
    #[serde(flatten)]
    pub report: Report,
    /// Those that a fault left without a score.
    pub left_out: usize,
    /// The cases that did not pass, or the runs on which the judge differs from people.
    pub failed: Vec<String>,
    pub baseline: Option<HarnessId>,
    pub comparison: Option<Comparison>,
}

/// The versions are as [`versions::resolve`] takes them. Both are graded by the baseline's rubric, unless it is the
/// judges that are compared.
pub async fn eval(
    lab: &Lab<'_>,
    version: &str,
    baseline: Option<&str>,
    of_judge: bool,
) -> anyhow::Result<Evaluation> {
    let (name, mut sides) = (&lab.agent.name, Vec::new());
    for version in baseline.into_iter().chain([version]) {
        sides.push((
            version,
            versions::resolve(lab.edition, lab.store, name, version, of_judge).await?,
        ));
    }
    let first = &sides[0].1;
    ensure!(
        first.rubric.is_some(),
        "{name} has no rubric, so nothing can pass; add a rubric.toml"
    );
    let (mut cases, mut verdicts) = (Vec::new(), Vec::new());
    if of_judge {
        verdicts = judging::verdicts(lab).await?;
        ensure!(
            !verdicts.is_empty(),
            "no person has given a verdict on {name}'s judged work; set review_share, or use `ratchetd runs rate`"
        );
    } else {
        cases = cases::all(lab.store, lab.agent).await?;
        ensure!(
            !cases.is_empty(),
            "{name} has no cases; use `ratchetd cases add <run>`, or write some in its cases folder"
        );
        cases::require_gradable(&cases, first)?;
        lab.pin(&mut cases, first).await?;
    }
    let scores = lab.job("eval", async |salt| {
        let mut scores: Vec<Vec<Option<Score>>> = Vec::new();
        for (index, (label, harness)) in sides.iter().enumerate() {
            let salt = &format!("{salt}-{index}");
            scores.push(match of_judge {
                true => judging::score(lab, salt, label, harness, &verdicts).await?,
                false => {
                    lab.run(
                        salt,
                        label,
                        &lab.arm(harness.clone(), first.rubric.as_ref()).await?,
                        &cases,
                    )
                    .await?
                }
            });
        }
        Ok(scores)
    });
    let (scores, last) = (scores.await?, sides.len() - 1);
    let ids = cases
        .into_iter()
        .map(|case| case.id)
        .chain(verdicts.iter().map(|it| it.trace.run.id.to_string()));
    Ok(Evaluation {
        harness: sides[last].1.id()?,
        report: Report::of(&Vec::from_iter(scores[last].iter().flatten())),
        left_out: scores[last].iter().filter(|score| score.is_none()).count(),
        failed: ids
            .zip(&scores[last])
            .filter(|(_, score)| score.as_ref().is_some_and(|it| !it.passed))
            .map(|(id, _)| id)
            .collect(),
        baseline: baseline.map(|_| first.id()).transpose()?,
        comparison: baseline.map(|_| Comparison::of(&scores[0], &scores[last])),
    })
}
