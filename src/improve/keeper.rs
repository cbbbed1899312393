//! What a daemon does for loop 4 by itself: adds cases, starts `improve`, and watches live runs after a promotion.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use futures_util::future::join_all;
use ratchetd_core::event::Timestamp;
use ratchetd_core::run::{Outline, Status};
use ratchetd_core::trial::stats::drop_test;
use ratchetd_core::trial::{State, Version};

use super::{Aim, Lab, cases, decisions, improve, review};
use crate::config::{AddCases, Agent, Config};
use crate::os::shutdown::Shutdown;
use crate::runtime::activity::Activity;
use crate::runtime::ops::{Operator, Watched};
use crate::runtime::worker::AgentVersions;
use crate::store::{Store, Stored};

/// On each side of a promotion.
const FEWEST_COMPARED: usize = 10;
const MOST_COMPARED: usize = 200;
/// Far below the usual 0.05, because the test is repeated after every run.
const CLEAR_FALL: f64 = 0.002;
const MOST_REMEMBERED: usize = 5_000;
const AFTER_FAILURE: Duration = Duration::from_secs(3600);

struct Keeper {
    config: Arc<Config>,
    store: Store,
    activity: Arc<Activity>,
}

/// An agent's latest endings that say something about its quality.
#[derive(Default)]
struct Endings {
    latest: VecDeque<Stored<Outline>>,
    read_to: u64,
}

/// It has a thread of its own, so that no live run's step waits for it.
pub fn keep(config: &Arc<Config>, store: &Store, activity: &Arc<Activity>, shutdown: &Shutdown) {
    let keeper = Keeper {
        config: config.clone(),
        store: store.clone(),
        activity: activity.clone(),
    };
    let (stop, runtime) = (shutdown.stop.clone(), tokio::runtime::Handle::current());
    shutdown.tasks.spawn_blocking(move || {
        let agents = || keeper.config.agents.values();
        let watching = join_all(agents().map(|agent| keeper.watch(agent)));
        let climbing = join_all(
            agents()
                .filter(|agent| agent.improve.is_automatic())
                .map(|agent| keeper.climb(agent)),
        );
        runtime.block_on(stop.run_until_cancelled(async {
            tokio::join!(keeper.watch_folders(), watching, climbing)
        }));
    });
}

impl Endings {
    async fn catch_up(&mut self, store: &Store, agent: &str) -> anyhow::Result<()> {
        let (new, read_to) = store.run_index().list(Some(agent), self.read_to).await?;
        self.latest.extend(
            new.into_iter()
                .filter(|outline| outline.value.has_passed().is_some()),
        );
        self.latest
            .drain(..self.latest.len().saturating_sub(MOST_REMEMBERED));
        self.read_to = read_to;
        Ok(())
    }
}

fn is_failure(outline: &Outline) -> bool {
    outline.status != Status::Passed || outline.attempts > 1
}

impl Keeper {
    async fn pause(&self) {
        tokio::time::sleep(self.config.settings.watchdog.interval).await;
    }

    fn operator(&self, name: &str) -> Operator<'_> {
        Operator {
            name: name.to_owned(),
            config: &self.config,
            store: &self.store,
        }
    }

    fn report(&self, key: &str, trouble: anyhow::Result<Option<String>>) {
        match trouble {
            Ok(None) => self.activity.clear(key),
            Ok(Some(text)) => self.activity.warn(key, text),
            Err(error) => tracing::warn!(key, "cannot look: {error:#}"),
        }
    }

    async fn watch_folders(&self) {
        let mut has_looked = false;
        loop {
            self.pause().await;
            let displaced = async {
                // The process that made a decision may have died before it was carried out.
                for agent in self.config.agents.keys() {
                    decisions::finish_last(&self.store, agent).await?;
                }
                let edition = AgentVersions::read(&self.config, &self.store).await?;
                // The folders change only with a reload.
                let proposals = if has_looked {
                    Vec::new()
                } else {
                    self.store.proposals().list().await?
                };
                for proposal in proposals
                    .iter()
                    .filter(|proposal| proposal.state == State::Open)
                {
                    if self
                        .config
                        .agents
                        .get(&proposal.agent)
                        .is_some_and(|folder| review::has_landed(proposal, folder))
                    {
                        review::accept(&self.operator("the folder"), &proposal.id).await?;
                    }
                }
                has_looked = true;
                Ok(Some(edition.displaced.join(" ")).filter(|text| !text.is_empty()))
            };
            self.report("promotions", displaced.await);
        }
    }

    async fn watch(&self, agent: &Agent) {
        let mut endings = Endings::default();
        loop {
            self.pause().await;
            self.report(
                &format!("cases-{}", agent.name),
                self.add_cases(agent, &mut endings).await.map(|()| None),
            );
            self.report(
                &format!("fall-{}", agent.name),
                self.compare(agent, &mut endings).await,
            );
        }
    }

    /// It stops once there are as many as a trial can use.
    async fn add_cases(
        &self,
        Agent { name, improve, .. }: &Agent,
        endings: &mut Endings,
    ) -> anyhow::Result<()> {
        if improve.add_cases == AddCases::None {
            return Ok(());
        }
        endings.catch_up(&self.store, name).await?;
        let (after, most) = (
            self.store.cases().cursor(name).await?,
            usize::from(improve.max_cases) * 3 / 2,
        );
        let is_wanted = |it: &&Stored<Outline>| {
            it.sequence > after && (improve.add_cases == AddCases::All || is_failure(&it.value))
        };
        let wanted: Vec<_> = endings
            .latest
            .iter()
            .rev()
            .filter(is_wanted)
            .take(most)
            .collect();
        let Some(newest) = wanted.first() else {
            return Ok(());
        };
        let room = most.saturating_sub(self.store.cases().list(name).await?.len());
        for Stored { value: outline, .. } in wanted.iter().take(room) {
            let added = async {
                cases::add(
                    &self.store,
                    &Watched::find(&self.store, outline.run.as_str()).await?.run,
                )
                .await
            };
            match added.await {
                Err(error) if error.is::<crate::store::Error>() => return Err(error),
                Err(error) => tracing::info!("{error:#}"),
                Ok(_) => {}
            }
        }
        Ok(self
            .store
            .cases()
            .advance_cursor(name, newest.sequence)
            .await?)
    }

    /// What to say, if live runs have done clearly worse since the last promotion.
    async fn compare(
        &self,
        Agent { name, improve, .. }: &Agent,
        endings: &mut Endings,
    ) -> anyhow::Result<Option<String>> {
        // Once the agent has changed again, a fall may be that change's doing.
        let last = self.store.harnesses().versions(name).await?.pop();
        let Some(Version {
            at,
            proposal: Some(id),
            ..
        }) = last.filter(|last| last.cause == Version::PROMOTION)
        else {
            return Ok(None);
        };
        endings.catch_up(&self.store, name).await?;
        let outlines = || endings.latest.iter().map(|stored| &stored.value);
        let tally = |runs: Vec<&Outline>| {
            (
                runs.iter()
                    .filter(|run| run.status == Status::Passed)
                    .count(),
                runs.len(),
            )
        };
        let before = tally(
            outlines()
                .rev()
                .filter(|it| it.at < at)
                .take(MOST_COMPARED)
                .collect(),
        );
        let after = tally(
            outlines()
                .filter(|it| it.at >= at)
                .take(MOST_COMPARED)
                .collect(),
        );
        if before.1.min(after.1) < FEWEST_COMPARED || drop_test(before, after) > CLEAR_FALL {
            return Ok(None);
        }
        // A stricter rubric is meant to pass less.
        if review::last_promotion(&self.store, name)
            .await?
            .is_none_or(|it| it.id != id || it.is_for_rubric())
        {
            return Ok(None);
        }
        let fall = format!(
            "Since the promotion {id}, {} of {} runs of {name} have passed, against {} of {} before it.",
            after.0, after.1, before.0, before.1
        );
        if !improve.auto_rollback {
            return Ok(Some(format!(
                "{fall} To undo it: `ratchetd harness rollback {name} {id}`"
            )));
        }
        if let Err(error) =
            review::roll_back(&self.operator("auto_rollback"), &id, Some(fall.clone())).await
        {
            return Ok(Some(format!(
                "{fall} It could not be rolled back: {error:#}"
            )));
        }
        self.activity
            .note("rollback", format!("{fall} It has been rolled back."));
        Ok(None)
    }

    async fn climb(&self, agent: &Agent) {
        let (key, mut endings, mut last_try) =
            (format!("improve-{}", agent.name), Endings::default(), None);
        loop {
            self.pause().await;
            match self.is_due(agent, &mut endings, last_try).await {
                Ok(true) => {}
                other => {
                    other
                        .inspect_err(|error| tracing::warn!(key, "cannot look: {error:#}"))
                        .ok();
                    continue;
                }
            }
            last_try = Some(Utc::now());
            let trouble = self
                .improve(&agent.name)
                .await
                .err()
                .map(|error| format!("{} is not being improved: {error:#}", agent.name));
            let wait = if trouble.is_some() {
                AFTER_FAILURE
            } else {
                Duration::ZERO
            };
            self.report(&key, Ok(trouble));
            tokio::time::sleep(wait).await;
        }
    }

    async fn is_due(
        &self,
        Agent { name, improve, .. }: &Agent,
        endings: &mut Endings,
        last_try: Option<Timestamp>,
    ) -> anyhow::Result<bool> {
        let (job, now) = (
            self.store
                .improvement()
                .job(&format!("improve.{name}"))
                .await?,
            Utc::now(),
        );
        let last = last_try.max((job.sequence > 0).then_some(job.value.began_at));
        endings.catch_up(&self.store, name).await?;
        // Its failures are to be among the cases by then.
        self.add_cases(&self.config.agents[name], endings).await?;
        let failures = endings
            .latest
            .iter()
            .filter(|it| Some(it.value.at) > last && is_failure(&it.value))
            .count();
        let is_time = improve
            .cron
            .as_ref()
            .and_then(|cron| cron.next_after(last.unwrap_or(self.config.read_at)))
            .is_some_and(|due| due <= now);
        let has_failed_enough = improve
            .after_failures
            .is_some_and(|enough| failures >= enough.get().into());
        Ok(
            job.value.held_until < now
                && (job.value.salt.is_some() || is_time || has_failed_enough),
        )
    }

    async fn improve(&self, agent: &str) -> anyhow::Result<()> {
        let (edition, say) = (
            AgentVersions::read(&self.config, &self.store).await?,
            |line: String| tracing::info!(agent, "{}", line.trim()),
        );
        let mut lab = Lab::new(&self.config, &self.store, &edition, agent, &say)?;
        lab.gives_way = true;
        if let Some(proposal) = improve(&lab, &Aim::default(), false).await?.proposal {
            tracing::info!(agent, proposal = proposal.id, "a proposal waits for review");
        }
        Ok(())
    }
}
