//! Says whether a run solved a case that was made from a commit.
//!
//! A verdict is stored under the change that it is about, and the settings that it was tested with. So a resumed job
//! runs no test twice, and nor do two runs that made the same change.

use anyhow::Context;
use ratchetd_core::backtest::{HiddenTests, Verdict};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Criterion, Harness};
use ratchetd_core::id::digest;
use ratchetd_core::run::{Attempt, Changes, Run};
use ratchetd_core::trial::Case;
use serde_json::json;

use crate::grade::RealCommit;
use crate::improve::Improver;

/// Grades the attempt that would have been published. Returns `None` if the case has no hidden tests.
pub async fn grade(
    improver: &Improver<'_>,
    case: &Case,
    run: &Run,
) -> anyhow::Result<Option<Verdict>> {
    grade_attempt(improver, case, run, run.best()).await
}

/// Does as [`grade`] for any attempt of `run`.
pub async fn grade_attempt(
    improver: &Improver<'_>,
    case: &Case,
    run: &Run,
    attempt: Option<&Attempt>,
) -> anyhow::Result<Option<Verdict>> {
    let Some(hidden) = &case.hidden else {
        return Ok(None);
    };
    let Some(attempt) = attempt.filter(|attempt| !attempt.diff.is_empty()) else {
        return Ok(Some(Verdict::unsolved("the run changed nothing")));
    };
    let cannot_run = || format!("cannot run the hidden tests of case {}", case.id);
    let harness = run.harness.as_ref().with_context(cannot_run)?;
    let harness = improver.store.harnesses().get(harness).await?;
    let config = &harness.workspace_config;
    let inputs = json!([
        hidden.suites,
        attempt.changes,
        config.paths,
        config.commands,
        config.settings_for(hidden.repo.on_forge()),
    ]);
    let key = digest(&["hidden tests", &hidden.commit, &inputs.to_string()]);
    let saved = improver.store.saved_values();
    if let Some(verdict) = saved.get(&key).await? {
        return Ok(Some(verdict));
    }

    let parent = case.setting.commit.as_ref().with_context(cannot_run)?;
    let testing = run_tests(improver, case, hidden, parent, &harness, &attempt.changes);
    let verdict = Box::pin(testing).await.with_context(cannot_run)?;
    Ok(Some(saved.get_or_insert(&key, verdict).await?))
}

async fn run_tests(
    improver: &Improver<'_>,
    case: &Case,
    hidden: &HiddenTests,
    parent: &str,
    harness: &Harness,
    changes: &Changes,
) -> Result<Verdict, Fault> {
    let worker = &improver.worker;
    let config = &harness.workspace_config;
    let unchanged = Changes::new();
    let opening = worker.open_commit(&hidden.repo, &hidden.commit, parent, config, &unchanged);
    let (files, parent_files) = opening.await?;
    let criteria = hidden.suites.iter().map(|suite| &suite.criterion);
    let mut checks = harness.check_names();
    checks.extend(Criterion::check_names(criteria));
    let as_of = hidden
        .committed_at
        .max(case.setting.as_of.unwrap_or_default());
    let shell = worker.shell_in_the_past(config, checks, as_of);
    let real = RealCommit {
        files: &files,
        parent: &parent_files,
        shell: &shell,
        redactor: &improver.redactor,
    };
    let verdict = real
        .grade(&hidden.suites, &parent_files.with(changes))
        .await;
    shell.close().await;
    verdict
}
