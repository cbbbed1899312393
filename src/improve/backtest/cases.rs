//! Makes cases from the last commits of a repository.
//!
//! What the tests showed of each commit is stored, so a second backtest runs none of them again.

use std::cell::Cell;

use anyhow::Context;
use chrono::Utc;
use futures_util::{StreamExt, TryStreamExt, stream};
use ratchetd_core::backtest::request::{is_revert, title_of};
use ratchetd_core::backtest::{
    HiddenTests, LeftOut, Reason, Rejection, RequestSource, Suite, test_criteria,
};
use ratchetd_core::event::{Repository, TrialFixture};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Criterion, Harness, Repo, WorkspaceConfig};
use ratchetd_core::id::{ThreadId, digest};
use ratchetd_core::run::Changes;
use ratchetd_core::text::{clip, count};
use ratchetd_core::trial::Case;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::request::read_request;
use crate::grade::RealCommit;
use crate::improve::Improver;
use crate::workspace::{LoggedCommit, Source, Workspace};

const ID_LENGTH: usize = 12;
const MAX_CHANGED_FILES: usize = 200;
const MAX_CHANGED_BYTES: usize = 16 << 20;
const MAX_DIFF_BYTES: usize = 32_000;
const PROGRESS_REPORTS: usize = 10;

/// Both lists have the oldest commit first. In that order, each trial can reuse the installation of the one before.
#[derive(Default)]
pub struct Mined {
    pub cases: Vec<Case>,
    pub left_out: Vec<LeftOut>,
}

/// What is stored of a commit that fixes some test.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct TestedCommit {
    suites: Vec<Suite>,
    diff: String,
}

struct Miner<'a> {
    improver: &'a Improver<'a>,
    repo: &'a Repo,
    source: Source<'a>,
    config: &'a WorkspaceConfig,
    harness: &'a Harness,
    criteria: Vec<Criterion>,
    stored: Vec<Case>,
}

/// Stores a case for each of the `last` commits that can be one, and says why each of the others cannot.
pub async fn mine(
    improver: &Improver<'_>,
    harness: &Harness,
    last: usize,
) -> anyhow::Result<Mined> {
    let mut config = harness.workspace_config.clone();
    // The tests must pass with no more rights than a trial has.
    config.commands.withhold_secrets();
    let repo = config.repo.as_ref().with_context(|| {
        let agent = &harness.agent;
        format!("{agent} has no repository to take commits from; set its `repo`")
    })?;
    let (source, head) = improver.worker.branch_head(repo, &config).await?;
    // The one commit more is the parent of the oldest.
    let commits = source.first_parents(&head, last.saturating_add(1)).await?;
    let miner = Miner {
        improver,
        repo,
        source,
        config: &config,
        harness,
        criteria: test_criteria(harness.rubric.as_ref(), repo.on_forge()),
        stored: improver.store.cases().list(&improver.agent.name).await?,
    };

    let total = commits.len().min(last);
    improver.report(format!(
        "examining {}; the first install can take minutes",
        count(total, "commit")
    ));
    let done = Cell::new(0_usize);
    let found = Cell::new(0);
    let examine = async |index: usize| {
        let commit = &commits[index];
        let outcome = miner.case_of(commit, commits.get(index + 1)).await?;
        done.update(|done| done + 1);
        found.update(|found| found + usize::from(outcome.is_ok()));
        let done = done.get();
        if done == total || done.is_multiple_of(total.div_ceil(PROGRESS_REPORTS)) {
            let cases = count(found.get(), "case");
            improver.report(format!("commits: {done} of {total} examined, {cases}"));
        }
        anyhow::Ok(outcome.map_err(|rejection| miner.left_out(commit, rejection)))
    };
    let outcomes: Vec<_> = stream::iter((0..total).rev())
        .map(examine)
        .buffered(improver.agent.improve.concurrency.get().into())
        .try_collect()
        .await?;

    let mut mined = Mined::default();
    for outcome in outcomes {
        match outcome {
            Ok(case) => mined.cases.push(case),
            Err(left_out) => mined.left_out.push(left_out),
        }
    }
    Ok(mined)
}

impl Miner<'_> {
    async fn case_of(
        &self,
        commit: &LoggedCommit,
        parent: Option<&LoggedCommit>,
    ) -> anyhow::Result<Result<Case, Rejection>> {
        let Some(parent) = parent else {
            let detail = if self.source.is_shallow().await? {
                "the clone is shallow; `git fetch --unshallow` gets the rest"
            } else {
                "it is the first commit"
            };
            return Ok(Err(Reason::NoParent.with(detail)));
        };
        if is_revert(&commit.message) {
            let detail = "the answer is in the history that the agent is given";
            return Ok(Err(Reason::Revert.with(detail)));
        }
        let tested = match self.recall_or_test(commit, parent).await? {
            Ok(tested) => tested,
            Err(rejection) => return Ok(Err(rejection)),
        };

        let id = &commit.id[..ID_LENGTH];
        let stored = self.stored.iter().find(|case| case.id == id);
        let request = match stored.and_then(request_from_forge) {
            Some(request) => Some(request),
            None => read_request(self.improver, &self.source, commit).await?,
        };
        let Some((request, request_from)) = request else {
            return Ok(Err(Reason::NoRequest.with("")));
        };
        let hidden = HiddenTests {
            repo: self.repo.clone(),
            commit: commit.id.clone(),
            subject: self.subject(commit),
            committed_at: commit.committed_at,
            request_from,
            diff: tested.diff,
            suites: tested.suites,
        };
        let case = Case {
            id: id.to_owned(),
            thread: ThreadId::new(&self.improver.agent.name, "commit", format_args!("{id}")),
            run: None,
            added_at: stored.map_or(Some(Utc::now()), |stored| stored.added_at),
            request,
            context: None,
            setting: TrialFixture {
                repo: self.repo.on_forge().map(Repository::named),
                commit: Some(parent.id.clone()),
                as_of: Some(parent.committed_at),
                ..TrialFixture::default()
            },
            hidden: Some(hidden.into()),
        };
        if stored != Some(&case) {
            self.improver.store.cases().set(&case).await?;
        }
        Ok(Ok(case))
    }

    async fn recall_or_test(
        &self,
        commit: &LoggedCommit,
        parent: &LoggedCommit,
    ) -> anyhow::Result<Result<TestedCommit, Rejection>> {
        let inputs = json!([
            env!("CARGO_PKG_VERSION"),
            self.criteria,
            self.config.paths,
            self.config.commands,
            self.config.settings_for(self.repo.on_forge()),
        ]);
        let key = digest(&["tested commit", &commit.id, &inputs.to_string()]);
        let saved = self.improver.store.saved_values();
        if let Some(outcome) = saved.get(&key).await? {
            return Ok(outcome);
        }
        let outcome = match Box::pin(self.test(commit, parent)).await {
            Ok(outcome) => outcome,
            Err(fault @ Fault::Permanent { .. }) => Err(Reason::CannotRun.with(fault.to_string())),
            Err(fault) => return Err(fault).context(format!("cannot test commit {}", commit.id)),
        };
        // Tests that do not run are tried again next time, since somebody may have installed what they lack.
        if !matches!(&outcome, Err(rejection) if rejection.reason == Reason::CannotRun) {
            saved.set(&key, &outcome).await?;
        }
        Ok(outcome)
    }

    async fn test(
        &self,
        commit: &LoggedCommit,
        parent: &LoggedCommit,
    ) -> Result<Result<TestedCommit, Rejection>, Fault> {
        let worker = &self.improver.worker;
        let unchanged = Changes::new();
        let opening =
            worker.open_commit(self.repo, &commit.id, &parent.id, self.config, &unchanged);
        let (files, parent_files) = opening.await?;
        if let Some(rejection) = why_not_readable(&files, &parent_files) {
            return Ok(Err(rejection));
        }
        let mut checks = self.harness.check_names();
        checks.extend(Criterion::check_names(&self.criteria));
        let as_of = commit.committed_at.max(parent.committed_at);
        let shell = worker.shell_in_the_past(self.config, checks, as_of);
        let real = RealCommit {
            files: &files,
            parent: &parent_files,
            shell: &shell,
            redactor: &self.improver.redactor,
        };
        let learned = real.learn(&self.criteria).await;
        shell.close().await;
        let suites = match learned? {
            Ok(suites) => suites,
            Err(rejection) => return Ok(Err(rejection)),
        };
        let diff = files.diff_since(&parent_files).await?;
        let diff = clip(&self.improver.redactor.mask(&diff), MAX_DIFF_BYTES).into_owned();
        Ok(Ok(TestedCommit { suites, diff }))
    }

    fn subject(&self, commit: &LoggedCommit) -> String {
        let subject = title_of(&commit.message);
        self.improver.redactor.mask(&subject).into_owned()
    }

    fn left_out(&self, commit: &LoggedCommit, rejection: Rejection) -> LeftOut {
        LeftOut {
            commit: commit.id.clone(),
            subject: self.subject(commit),
            reason: rejection.reason,
            detail: self.improver.redactor.mask(&rejection.detail).into_owned(),
        }
    }
}

/// An issue can be edited, but a case keeps the words that it was first given, so that its trials stay comparable.
fn request_from_forge(case: &Case) -> Option<(String, RequestSource)> {
    let source = case.hidden.as_ref()?.request_from;
    (source != RequestSource::Message).then(|| (case.request.clone(), source))
}

/// Says why the commit's files are not even read.
fn why_not_readable(files: &Workspace<'_>, parent: &Workspace<'_>) -> Option<Rejection> {
    let size = files.size_of_change(parent);
    if let Some(path) = size.submodule {
        return Some(Reason::Submodule.with(format!("an agent cannot change {path}")));
    }
    let detail = if size.files > MAX_CHANGED_FILES {
        format!(
            "it changes {} files, and the limit is {MAX_CHANGED_FILES}",
            size.files
        )
    } else if size.bytes > MAX_CHANGED_BYTES {
        format!("its files hold over {} MiB", MAX_CHANGED_BYTES >> 20)
    } else {
        return None;
    };
    Some(Reason::TooLarge.with(detail))
}
