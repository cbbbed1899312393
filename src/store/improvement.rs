//! STATE: cases, proposals, promotions and versions, and what loop 4 needs in order to resume.

use std::collections::{BTreeMap, HashSet};

use chrono::{NaiveDate, Utc};
use ratchetd_core::conversation::Usage;
use ratchetd_core::event::Timestamp;
use ratchetd_core::id::{HarnessId, ThreadKey, digest};
use ratchetd_core::trial::{Case, Decision, Opinion, Promotions, Proposal, Version};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Error, Store, Stored};

const PROMOTIONS: &str = "state.promotions";
const MOST_VERSIONS: usize = 500;

/// An `eval` or an `improve`, which one process has at a time.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Job {
    /// Names its trials. It stays until the job is finished, so that whoever takes it up again finds them.
    pub salt: Option<String>,
    pub held_until: Timestamp,
    pub began_at: Timestamp,
}

/// What one agent's proposer and labeller used of one model, in one day.
#[derive(Clone, Serialize, Deserialize)]
pub struct Outlay {
    pub agent: String,
    pub day: NaiveDate,
    pub model: String,
    pub usage: Usage,
}

impl Store {
    async fn value<T: DeserializeOwned>(&self, subject: &str) -> Result<Option<T>, Error> {
        Ok(self.0.state.last(subject).await?.map(|stored| stored.value))
    }

    /// The last value of each subject.
    async fn values<T: DeserializeOwned>(&self, subjects: &str) -> Result<Vec<T>, Error> {
        let (mut after, mut latest) = (0, BTreeMap::new());
        while let Some(message) = self.0.state.sealed_next(subjects, after).await? {
            after = message.sequence();
            latest.insert(
                message.subject().to_owned(),
                self.0.state.unseal(&message).await?,
            );
        }
        Ok(latest.into_values().collect())
    }

    pub async fn promotions(&self) -> Result<Stored<Promotions>, Error> {
        Ok(self.0.state.last(PROMOTIONS).await?.unwrap_or(Stored {
            sequence: 0,
            value: Promotions::default(),
        }))
    }

    pub async fn promotions_sequence(&self) -> Result<u64, Error> {
        self.0.state.last_sequence(PROMOTIONS).await
    }

    /// [`Error::Conflict`] if they have changed since sequence `after`.
    pub async fn replace_promotions(
        &self,
        after: u64,
        promotions: &Promotions,
    ) -> Result<(), Error> {
        self.0
            .state
            .append(PROMOTIONS, after, promotions)
            .await
            .map(drop)
    }

    pub async fn update_promotions(&self, change: impl Fn(&mut Promotions)) -> Result<(), Error> {
        let changed = |known: Option<&Promotions>| {
            let mut promotions = known?.clone();
            change(&mut promotions);
            (Some(&promotions) != known).then_some(promotions)
        };
        self.update(PROMOTIONS, changed).await.map(drop)
    }

    /// Oldest first.
    pub async fn versions(&self, agent: &str) -> Result<Vec<Version>, Error> {
        Ok(self
            .value(&format!("state.versions.{agent}"))
            .await?
            .unwrap_or_default())
    }

    pub async fn current_harness(&self, agent: &str) -> Result<Option<HarnessId>, Error> {
        Ok(self
            .versions(agent)
            .await?
            .pop()
            .map(|version| version.harness))
    }

    /// A folder that gives the harness in use is no news, and neither is a decision that is in the log already.
    pub async fn log_version(&self, agent: &str, version: &Version) -> Result<(), Error> {
        let logged = |known: Option<&Vec<Version>>| {
            let known = known.map_or(&[][..], Vec::as_slice);
            let is_news = match version.proposal {
                Some(_) => !known.contains(version),
                None => known
                    .last()
                    .is_none_or(|last| last.harness != version.harness),
            };
            is_news.then(|| {
                [
                    &known[known.len().saturating_sub(MOST_VERSIONS)..],
                    std::slice::from_ref(version),
                ]
                .concat()
            })
        };
        self.update(&format!("state.versions.{agent}"), logged)
            .await
            .map(drop)
    }

    /// False if it is there already.
    pub async fn add_case(&self, case: &Case) -> Result<bool, Error> {
        self.0.state.write_once(&case_subject(case), case).await
    }

    pub async fn remove_case(&self, case: &Case) -> Result<(), Error> {
        let subject = case_subject(case);
        self.removing(self.0.state.remove_through(&subject, u64::MAX))
            .await
    }

    /// `agent` can be `*`.
    pub async fn cases(&self, agent: &str) -> Result<Vec<Case>, Error> {
        self.values(&format!("state.case.{agent}.*")).await
    }

    /// Oldest first.
    pub async fn proposals(&self) -> Result<Vec<Proposal>, Error> {
        let mut proposals: Vec<Proposal> = self.values("state.proposal.*").await?;
        proposals.sort_by_key(|proposal| proposal.made_at);
        Ok(proposals)
    }

    pub async fn proposal(&self, id: &str) -> Result<Option<Proposal>, Error> {
        self.value(&format!("state.proposal.{id}")).await
    }

    pub async fn last_decision(&self, agent: &str) -> Result<Option<Stored<Decision>>, Error> {
        self.0.state.last(&format!("state.decision.{agent}")).await
    }

    /// [`Error::Conflict`] if the agent has had a decision since sequence `after`.
    pub async fn append_decision(
        &self,
        agent: &str,
        after: u64,
        decision: &Decision,
    ) -> Result<(), Error> {
        self.0
            .state
            .append(&format!("state.decision.{agent}"), after, decision)
            .await
            .map(drop)
    }

    /// Stores what `change` makes of it, if anything, and returns what it was.
    pub async fn update_proposal(
        &self,
        id: &str,
        change: impl Fn(Option<&Proposal>) -> Option<Proposal>,
    ) -> Result<Option<Proposal>, Error> {
        self.update(&format!("state.proposal.{id}"), change).await
    }

    /// The threads that retention must leave.
    pub(super) async fn cited_threads(&self) -> Result<HashSet<ThreadKey>, Error> {
        let cited = self
            .proposals()
            .await?
            .into_iter()
            .filter(Proposal::pins_runs)
            .flat_map(|it| it.threads);
        Ok(self
            .cases("*")
            .await?
            .into_iter()
            .map(|case| case.thread)
            .chain(cited)
            .map(|thread| thread.key())
            .collect())
    }

    /// `about` is a run's ID, or the `ts` of a post. A person's opinion replaces their last, and `None` withdraws it.
    pub async fn set_opinion(
        &self,
        about: &str,
        by: &str,
        opinion: Option<&Opinion>,
    ) -> Result<(), Error> {
        let replaced = |known: Option<&Vec<Opinion>>| {
            let others = known.into_iter().flatten().filter(|it| it.by != by);
            Some(others.chain(opinion).cloned().collect()).filter(|new| Some(new) != known)
        };
        self.update(&format!("state.opinion.{}", digest(&[about])), replaced)
            .await
            .map(drop)
    }

    pub async fn opinions(&self, about: &str) -> Result<Vec<Opinion>, Error> {
        Ok(self
            .value(&format!("state.opinion.{}", digest(&[about])))
            .await?
            .unwrap_or_default())
    }

    pub async fn job(&self, name: &str) -> Result<Stored<Job>, Error> {
        Ok(self
            .0
            .state
            .last(&format!("state.job.{name}"))
            .await?
            .unwrap_or(Stored {
                sequence: 0,
                value: Job::default(),
            }))
    }

    /// [`Error::Conflict`] if another process has it now.
    pub async fn replace_job(&self, name: &str, after: u64, job: &Job) -> Result<u64, Error> {
        self.0
            .state
            .append(&format!("state.job.{name}"), after, job)
            .await
    }

    /// What was paid for, or chosen, and must stay the same. Retention removes it.
    pub async fn memo<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>, Error> {
        self.value(&format!("state.memo.{key}")).await
    }

    pub async fn save_memo<T: Clone + PartialEq + Serialize + DeserializeOwned>(
        &self,
        key: &str,
        value: &T,
    ) -> Result<(), Error> {
        self.set(&format!("state.memo.{key}"), value).await
    }

    /// Stores `value` unless `key` has one, and returns the one that it has now.
    pub async fn first_memo<T: Clone + Serialize + DeserializeOwned>(
        &self,
        key: &str,
        value: T,
    ) -> Result<T, Error> {
        let if_absent = |known: Option<&T>| known.is_none().then(|| value.clone());
        let earlier = self.update(&format!("state.memo.{key}"), if_absent).await?;
        Ok(earlier.unwrap_or(value))
    }

    pub async fn note_outlay(&self, agent: &str, model: &str, usage: Usage) -> Result<(), Error> {
        let day = Utc::now().date_naive();
        let added = |known: Option<&Outlay>| {
            let mut outlay = Outlay {
                agent: agent.to_owned(),
                day,
                model: model.to_owned(),
                usage,
            };
            outlay.usage += known.map(|known| known.usage).unwrap_or_default();
            Some(outlay)
        };
        self.update(
            &format!("state.outlay.{}", digest(&[agent, model, &day.to_string()])),
            added,
        )
        .await
        .map(drop)
    }

    pub async fn outlays(&self) -> Result<Vec<Outlay>, Error> {
        self.values("state.outlay.*").await
    }

    /// Notes whether a finding has its issue, and returns whether it had.
    pub async fn mark_filed(
        &self,
        agent: &str,
        finding: &str,
        is_filed: bool,
    ) -> Result<bool, Error> {
        let subject = format!("state.filed.{}", digest(&[agent, finding]));
        Ok(self
            .update(&subject, |known| {
                (known != Some(&is_filed)).then_some(is_filed)
            })
            .await?
            == Some(true))
    }

    /// The sequence of the agent's last ending that was looked at for cases.
    pub async fn cases_cursor(&self, agent: &str) -> Result<u64, Error> {
        Ok(self
            .value(&format!("state.collected.{agent}"))
            .await?
            .unwrap_or_default())
    }

    pub async fn move_cases_cursor(&self, agent: &str, to: u64) -> Result<(), Error> {
        self.update(&format!("state.collected.{agent}"), |known| {
            (Some(&to) > known).then_some(to)
        })
        .await
        .map(drop)
    }
}

fn case_subject(case: &Case) -> String {
    format!("state.case.{}.{}", case.thread.agent(), case.id)
}
