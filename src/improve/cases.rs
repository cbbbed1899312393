//! An agent's cases: those made from runs, and those in its folder.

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

/// Files first, and then the newest.
pub async fn all(store: &Store, agent: &Agent) -> Result<Vec<Case>, Error> {
    let written = agent.cases.iter().cloned().map(
        |(
            id,
            CaseFile {
                request,
                context,
                commit,
                thread,
                criteria,
                recorded,
            },
        )| Case {
            thread: ThreadId::new(
                &agent.name,
                "case",
                format_args!("{}", thread.as_ref().unwrap_or(&id)),
            ),
            id,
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
        },
    );
    let mut stored = store.cases().list(&agent.name).await?;
    stored.sort_by_key(|case| std::cmp::Reverse(case.added_at));
    Ok(written.chain(stored).collect())
}

/// With whether it is new.
pub async fn add(store: &Store, run: &Run) -> anyhow::Result<(Case, bool)> {
    let refusal = |why| anyhow!("run {} cannot be a case, because {why}", run.id);
    let harness = store
        .harnesses()
        .get(
            run.harness
                .as_ref()
                .with_context(|| refusal("it has not started"))?,
        )
        .await?;
    let case = Case::of(run, &harness, Utc::now()).map_err(refusal)?;
    let is_new = store.cases().add(&case).await?;
    Ok((case, is_new))
}

/// A case on which every criterion is skipped can never pass, and would be counted as a failure.
pub(super) fn require_gradable(cases: &[Case], harness: &Harness) -> anyhow::Result<()> {
    let mut criteria = harness.rubric.iter().flat_map(|rubric| &rubric.criteria);
    ensure!(
        criteria.any(|it| it.check.applies_in_trials())
            || cases.iter().all(|case| !case.setting.criteria.is_empty()),
        "the cases of {} cannot pass, because a trial skips `human` and `github_checks` criteria, and its rubric has no \
         other; add one of another kind, such as `judge`, or give each case its own `criteria`",
        harness.agent
    );
    Ok(())
}

/// Of `items`, those that a proposer never sees: one for each thread, since a thread's are not independent.
pub(super) fn unseen<T>(
    mut items: Vec<T>,
    thread: fn(&T) -> &ThreadId,
    agent: &Agent,
    noun: &str,
) -> anyhow::Result<Vec<T>> {
    let (mut known, least) = (HashSet::new(), usize::from(agent.improve.min_cases));
    items.retain(|item| !is_seen(thread(item)) && known.insert(thread(item).clone()));
    items.truncate(agent.improve.max_cases.into());
    items.sort_by_cached_key(|item| digest(&[&thread(item).to_string()]));
    let missing = least.saturating_sub(items.len());
    ensure!(
        missing == 0,
        "{} has {} unseen {noun}, and needs {least}: {missing} more. Three in ten are seen, so add about {}, each from another thread",
        agent.name,
        items.len(),
        (missing * 10).div_ceil(7)
    );
    Ok(items)
}
