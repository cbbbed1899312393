//! The handlers of `/api/backtests`. Every figure is computed here, so that it is the one that the command prints.

use anyhow::Context;
use axum::extract::{Path, State};
use ratchetd_core::backtest::report::{CaseResult, Report};
use serde_json::{Value, json};

use super::{Admin, AdminState, ApiResult};
use crate::runtime::ops::{self, Missing, WatchedRun};

pub async fn list(State(admin): AdminState) -> ApiResult {
    let reports = admin.store.backtests().list("*").await?;
    let backtests: Vec<_> = reports.iter().map(headline).collect();
    admin.respond(json!({ "backtests": backtests }))
}

pub async fn report(State(admin): AdminState, Path(id): Path<String>) -> ApiResult {
    let report = find_report(&admin, &id).await?;
    let mut shown = headline(&report);
    for (index, version) in report.versions.iter().enumerate() {
        shown["versions"][index]["results"] = version.results.iter().map(result_json).collect();
    }
    let reasons = report.left_out_by_reason().into_iter();
    shown["left_out_by_reason"] = reasons
        .map(|(reason, commits)| json!({ "reason": reason, "commits": commits }))
        .collect();
    shown["left_out"] = json!(report.left_out);
    shown["recommendation"] = json!(report.recommendation());
    shown["caveats"] = json!(report.caveats());
    admin.respond(shown)
}

/// Answers with one case: its request, the real commit's change, and what each version made of it.
pub async fn case(
    State(admin): AdminState,
    Path((id, case_id)): Path<(String, String)>,
) -> ApiResult {
    let report = find_report(&admin, &id).await?;
    let all_results = report.versions.iter().flat_map(|version| &version.results);
    let mut distinct: Vec<_> = all_results.collect();
    distinct.sort_by_key(|result| &result.case);
    distinct.dedup_by_key(|result| result.case.clone());
    let found = ops::find_by_prefix(distinct, &case_id, |result| result.case.clone())?
        .with_context(|| Missing(format!("backtest {id} has no case {case_id:?}")))?;

    let mut results = Vec::new();
    for version in &report.versions {
        if let Some(result) = version.results.iter().find(|each| each.case == found.case) {
            let mut shown = result_json(result);
            shown["version"] = json!(version.label);
            shown["diff"] = json!(diff_of_run(&admin, result).await?);
            results.push(shown);
        }
    }
    let cases = admin.store.cases().list(&report.agent).await?;
    let case = cases.iter().find(|case| case.id == found.case);
    let hidden = case.and_then(|case| case.hidden.as_deref());
    admin.respond(json!({
        "backtest": report.id,
        "agent": report.agent,
        "case": found.case,
        "commit": found.commit,
        "subject": found.subject,
        "request": case.map(|case| &case.request),
        "true_diff": hidden.map(|hidden| &hidden.diff),
        "hidden_tests": Vec::from_iter(hidden.into_iter().flat_map(|hidden| hidden.must_pass())),
        "results": results,
    }))
}

async fn find_report(admin: &Admin, id: &str) -> anyhow::Result<Report> {
    let reports = admin.store.backtests().list("*").await?;
    ops::find_by_prefix(reports, id, |report| report.id.clone())?.with_context(|| {
        Missing(format!(
            "there is no backtest {id:?}; only an agent's newest reports are kept"
        ))
    })
}

/// Describes a report without its cases.
fn headline(report: &Report) -> Value {
    let versions = report.versions.iter().map(|version| {
        json!({ "label": version.label, "harness": version.harness, "summary": version.summary() })
    });
    json!({
        "id": report.id,
        "agent": report.agent,
        "repo": report.repo,
        "ended_at": report.ended_at,
        "commits": report.commits,
        "cases": report.cases,
        "is_complete": report.is_complete,
        "versions": versions.collect::<Value>(),
    })
}

fn result_json(result: &CaseResult) -> Value {
    let mut shown = json!(result);
    shown["false_pass"] = json!(result.is_false_pass());
    shown
}

/// Returns the diff of the run's best attempt, or `None` if retention has removed the run.
async fn diff_of_run(admin: &Admin, result: &CaseResult) -> anyhow::Result<Option<String>> {
    let watched = match WatchedRun::find(&admin.store, result.run.as_str()).await {
        Err(error) if error.is::<Missing>() => return Ok(None),
        found => found?,
    };
    let diff = watched.run.best().map(|best| best.diff.clone());
    Ok(Some(diff.unwrap_or_default()))
}
