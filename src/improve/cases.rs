//! An agent's cases: those made from runs, and those in its folder.

use std::cmp::Reverse;
use std::collections::HashSet;

use anyhow::{Context, anyhow, ensure};
use chrono::Utc;
use ratchetd_core::event::TrialFixture;
use ratchetd_core::harness::Harness;
use ratchetd_core::id::{ThreadId, digest};
use ratchetd_core::run::Run;
use ratchetd_core::trial::{Case, is_seen};

use crate::config::{Agent, CaseFile};
use crate::store::{Error, Store};

/// Lists the cases in the agent's folder, and then the stored ones, newest first.
pub async fn all(store: &Store, agent: &Agent) -> Result<Vec<Case>, Error> {
    let files = agent.cases.iter().cloned();
    let written = files.map(|(id, file)| from_file(agent, id, file));
    let mut stored = store.cases().list(&agent.name).await?;
    stored.sort_by_key(|case| Reverse(case.added_at));
    Ok(written.chain(stored).collect())
}

fn from_file(agent: &Agent, id: String, file: CaseFile) -> Case {
    let CaseFile {
        request,
        context,
        commit,
        thread,
        criteria,
        recorded,
    } = file;
    let thread = thread.as_ref().unwrap_or(&id);
    let thread = ThreadId::new(&agent.name, "case", format_args!("{thread}"));
    Case {
        id,
        thread,
        run: None,
        added_at: None,
        request,
        context,
        setting: TrialFixture {
            commit,
            criteria,
            recorded,
            ..TrialFixture::default()
        },
        hidden: None,
    }
}

/// Stores `run` as a case. Returns the case, and whether it is new.
pub async fn add(store: &Store, run: &Run) -> anyhow::Result<(Case, bool)> {
    let refusal = |why| anyhow!("run {} cannot be a case, because {why}", run.id);
    let harness_id = run
        .harness
        .as_ref()
        .with_context(|| refusal("it has not started"))?;
    let harness = store.harnesses().get(harness_id).await?;
    let case = Case::of(run, &harness, Utc::now()).map_err(refusal)?;
    let is_new = store.cases().add(&case).await?;
    Ok((case, is_new))
}

/// A case on which every criterion is skipped can never pass, and would be counted as a failure.
pub(super) fn require_gradable(cases: &[Case], harness: &Harness) -> anyhow::Result<()> {
    let mut criteria = harness.rubric.iter().flat_map(|rubric| &rubric.criteria);
    ensure!(
        criteria.any(|criterion| criterion.check.applies_in_trials())
            || cases.iter().all(|case| !case.setting.criteria.is_empty()),
        "the cases of {} cannot pass, because a trial skips `human`, `github_checks` and `gitea_checks` criteria, and its rubric has no \
         other; add one of another kind, such as `judge`, or give each case its own `criteria`",
        harness.agent
    );
    Ok(())
}

/// Keeps the items that a proposer never sees, and fails if they are too few. It keeps only one of each thread, since
/// those of one thread are not independent.
pub(super) fn unseen<T>(
    mut items: Vec<T>,
    thread_of: fn(&T) -> &ThreadId,
    agent: &Agent,
    noun: &str,
) -> anyhow::Result<Vec<T>> {
    let mut threads = HashSet::new();
    items.retain(|item| !is_seen(thread_of(item)) && threads.insert(thread_of(item).clone()));
    items.truncate(agent.improve.max_cases.into());
    items.sort_by_cached_key(|item| digest(&[&thread_of(item).to_string()]));
    let needed = usize::from(agent.improve.min_cases);
    let missing = needed.saturating_sub(items.len());
    ensure!(
        missing == 0,
        "{} has {} unseen {noun}, and needs {needed}: {missing} more. Three in ten are seen, so add about {}, each from another thread",
        agent.name,
        items.len(),
        (missing * 10).div_ceil(7)
    );
    Ok(items)
}
