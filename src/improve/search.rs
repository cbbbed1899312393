//! Drafts and scores real candidates for the core's search, [`ratchetd_core::trial::climb`].

use std::cell::Cell;

use ratchetd_core::harness::Harness;
use ratchetd_core::id::digest;
use ratchetd_core::trial::{Case, Change, Evaluator, Score, Set, Tried};

use super::brief::Brief;
use super::improver::MemoryEntry;
use super::proposer::Draft;
use super::verdicts::{self, Verdict};
use super::{Improver, review};
use crate::store::{Error, Store};

pub struct Search<'a> {
    pub improver: &'a Improver<'a>,
    pub salt: &'a str,
    pub incumbent: &'a Harness,
    pub brief: Brief<'a>,
    pub unseen: Unseen,
    /// How many candidates have been drafted.
    pub drafts: Cell<u32>,
}

/// What candidates are measured on.
pub enum Unseen {
    Cases(Vec<Case>),
    Verdicts(Vec<Verdict>),
}

impl Unseen {
    /// Returns the cases that the job began with, since cases may be added and branches may move before it is resumed.
    pub async fn keep_for_job(self, store: &Store, salt: &str) -> Result<Self, Error> {
        let Self::Cases(current) = self else {
            return Ok(self);
        };
        let key = digest(&[salt, "cases"]);
        let cases = store.saved_values().get(&key).await?.unwrap_or(current);
        store.saved_values().set(&key, &cases).await?;
        Ok(Self::Cases(cases))
    }
}

impl Evaluator for Search<'_> {
    type Candidate = Draft;

    async fn draft(
        &self,
        best: Option<&Draft>,
        tried: &[Tried],
    ) -> anyhow::Result<Result<Draft, Tried>> {
        let number = self.drafts.get() + 1;
        self.drafts.set(number);
        let key = digest(&[
            self.salt,
            &self.brief.finding.name(),
            &review::fingerprint(self.improver.agent),
            &number.to_string(),
        ]);
        let best = best.map(|best| &best.change);
        let draft = self.brief.draft(self.improver, &key, best, tried).await?;
        let summary = match &draft {
            Ok(draft) => &draft.reason,
            Err(refused) => &refused.why,
        };
        self.improver
            .report(format!("candidate {number}: {summary}"));
        Ok(draft)
    }

    async fn run(&self, candidate: Option<&Draft>, set: Set) -> anyhow::Result<Vec<Option<Score>>> {
        let Self {
            improver,
            salt,
            incumbent,
            ..
        } = *self;
        let (harness, side) = match candidate {
            Some(draft) => (improver.versions.harness(&draft.agent)?, "candidate"),
            None => (incumbent.clone(), "incumbent"),
        };
        let label = match set {
            Set::Choosing => format!("  {side}, to choose"),
            Set::Confirming => format!("  {side}, to confirm"),
        };
        match &self.unseen {
            Unseen::Verdicts(verdicts) => {
                verdicts::score_judge(improver, salt, &label, &harness, set.of(verdicts)).await
            }
            Unseen::Cases(cases) => {
                let mut variant = improver.variant(harness, incumbent.rubric.as_ref()).await?;
                if let Some(Change::Memory { scope, text }) = candidate.map(|draft| &draft.change) {
                    variant.memory = Some(MemoryEntry {
                        scope: scope.clone(),
                        text: text.clone(),
                    });
                }
                improver
                    .run_cases(salt, &label, &variant, set.of(cases))
                    .await
            }
        }
    }

    fn diff(candidate: &Draft) -> String {
        candidate.change.diff()
    }
}
