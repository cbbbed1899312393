//! Tries an agent on its repository's own history.
//!
//! `cases` turns commits into cases, `trials` runs each version on them, and `hidden` says whether a run solved its
//! case. Each of them stores what it learns, so a backtest that is cut short goes on from where it was.

pub mod cases;
mod copies;
mod estimate;
pub mod hidden;
mod request;
mod trials;
mod wording;

use std::cell::Cell;

use anyhow::{Context, anyhow, ensure};
use chrono::Utc;
use futures_util::FutureExt;
use ratchetd_core::backtest::report::{LeftOut, Report};
use ratchetd_core::harness::{Budget, Harness, Repo};
use ratchetd_core::text::{count, excerpt};

use self::cases::Mined;
use self::trials::Trials;
pub use self::wording::{describe_left_out, describe_usage, short_commit};
use super::improver::{Variant, use_repo};
use super::{Improver, versions};
use crate::workspace::future_warnings;

const MAX_DETAIL_BYTES: usize = 800;

pub struct Plan {
    pub repo: Repo,
    /// How many of the newest commits are looked at.
    pub last: usize,
    /// The versions, named as [`versions::resolve`] takes them. The first one's rubric grades them all.
    pub versions: Vec<String>,
    /// It covers the whole backtest, with what was spent before an interruption.
    pub budget: Budget,
}

/// One of the versions that are tried.
struct Side {
    label: String,
    harness: Harness,
    variant: Variant,
}

/// The job ends with this as its error, so that it keeps its salt and can be resumed.
#[derive(Debug, thiserror::Error)]
#[error("the backtest stopped before its end")]
struct Unfinished(Option<Report>);

/// Runs the backtest and stores its report. `confirm` is called before anything is spent, and if it says no, this
/// returns `None`. The work stops when `interrupt` completes.
pub async fn run(
    improver: &Improver<'_>,
    plan: &Plan,
    confirm: impl AsyncFnOnce() -> anyhow::Result<bool>,
    interrupt: impl Future<Output = ()>,
) -> anyhow::Result<Option<Report>> {
    let sides = resolve_sides(improver, plan).await?;
    let interrupt = interrupt.shared();
    let mining = Box::pin(mine(improver, plan, &sides[0].harness));
    let mined = unless(interrupt.clone(), mining).await?;
    let has_job = Cell::new(false);
    let work = async |salt: &str| {
        has_job.set(true);
        let trying = Box::pin(try_sides(improver, plan, &sides, &mined, salt, confirm));
        unless(interrupt.clone(), trying).await
    };
    // Once this process has the job, an interrupt ends the work instead, so that the job is released at once.
    let interrupt_while_waiting = async {
        interrupt.clone().await;
        if has_job.get() {
            std::future::pending().await
        }
    };
    match unless(interrupt_while_waiting, improver.job("backtest", work)).await {
        Ok(report) => Ok(report),
        Err(error) => Ok(error.downcast::<Unfinished>()?.0),
    }
}

async fn unless<T>(
    interrupt: impl Future<Output = ()>,
    work: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    tokio::select! {
        biased;
        () = interrupt => Err(anyhow!("interrupted; give the same command again to go on from here")),
        result = work => result,
    }
}

/// Finds every mistake in the versions that can be found before the slow work begins.
async fn resolve_sides(improver: &Improver<'_>, plan: &Plan) -> anyhow::Result<Vec<Side>> {
    let name = &improver.agent.name;
    let mut sides: Vec<Side> = Vec::new();
    for label in &plan.versions {
        let harness =
            versions::resolve(improver.versions, improver.store, name, label, false).await?;
        let baseline = sides.first().map_or(&harness, |first| &first.harness);
        let rubric = baseline.rubric.as_ref().with_context(|| {
            format!("{name} has no rubric, so nothing can pass; add a rubric.toml to its folder")
        })?;
        ensure!(
            !harness.only_reads() && !harness.is_reviewer(),
            "{name} cannot change code, so it could solve no case; give it `edit_file` and `write_file`, or name another agent"
        );
        if plan.budget.usd.is_some()
            && let Some(model) = estimate::unpriced_model(&harness, rubric)
        {
            anyhow::bail!(
                "--budget is in dollars, and the price of {} is not known; set `price` under [models.{}], or use --budget-tokens",
                model.name,
                model.alias
            );
        }
        let variant = improver.variant(harness.clone(), Some(rubric)).await?;
        sides.push(Side {
            label: label.clone(),
            harness,
            variant,
        });
    }
    Ok(sides)
}

async fn mine(improver: &Improver<'_>, plan: &Plan, baseline: &Harness) -> anyhow::Result<Mined> {
    let mut harness = baseline.clone();
    use_repo(&mut harness, &plan.repo);
    let mined = cases::mine(improver, &harness, plan.last).await?;
    let commits = count(mined.cases.len() + mined.left_out.len(), "commit");
    ensure!(
        !mined.cases.is_empty(),
        "the last {commits} of {} gave no case, which is a commit that changes code and makes a failing test pass.{}{}",
        wording::repo_name(&plan.repo),
        describe_left_out(&left_out(&mined)),
        wording::cure_for_no_cases(&left_out(&mined)),
    );
    super::cases::require_gradable(&mined.cases, baseline)?;
    let cases = count(mined.cases.len(), "case");
    improver.report(format!("{cases} from {commits}"));
    Ok(mined)
}

async fn try_sides(
    improver: &Improver<'_>,
    plan: &Plan,
    sides: &[Side],
    mined: &Mined,
    salt: &str,
    confirm: impl AsyncFnOnce() -> anyhow::Result<bool>,
) -> anyhow::Result<Option<Report>> {
    let trials = Trials::load(improver, salt, sides, &mined.cases, plan.budget).await?;
    let mut warnings = warnings(improver, sides);
    let harnesses: Vec<_> = sides.iter().map(|side| &side.harness).collect();
    let finding = copies::warnings(improver, &plan.repo, &harnesses, &mined.cases);
    warnings.extend(Box::pin(finding).await?);
    if trials.has_work_left() {
        for warning in &warnings {
            improver.report(format!("warning: {warning}"));
        }
        let earlier = improver
            .store
            .backtests()
            .list(&improver.agent.name)
            .await?;
        improver.report(estimate::describe(sides, &trials, &earlier, plan.budget));
        if !confirm().await? {
            ensure!(!trials.has_begun(), Unfinished(None));
            return Ok(None);
        }
    }
    let versions = trials.run().await?;
    let case_count = mined.cases.len();
    let report = Report {
        id: salt.to_owned(),
        agent: improver.agent.name.clone(),
        repo: wording::repo_name(&plan.repo),
        ended_at: Utc::now(),
        commits: case_count + mined.left_out.len(),
        cases: case_count,
        left_out: left_out(mined),
        is_complete: versions.iter().all(|one| one.results.len() == case_count),
        versions,
        spent: trials.spent(),
        warnings,
    };
    improver.store.backtests().save(&report).await?;
    ensure!(report.is_complete, Unfinished(Some(report)));
    if let Some(shortfall) = wording::too_few_to_improve(improver, &mined.cases) {
        improver.report(shortfall);
    }
    Ok(Some(report))
}

fn warnings(improver: &Improver<'_>, sides: &[Side]) -> Vec<String> {
    let mut warnings = Vec::new();
    for side in sides {
        for warning in future_warnings(improver.versions.config, &side.harness) {
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
    }
    warnings
}

fn left_out(mined: &Mined) -> Vec<LeftOut> {
    let commits = mined.left_out.iter().map(|commit| LeftOut {
        commit: commit.commit.clone(),
        subject: commit.subject.clone(),
        reason: commit.reason.describe().to_owned(),
        detail: excerpt(&commit.detail, MAX_DETAIL_BYTES),
    });
    commits.collect()
}
