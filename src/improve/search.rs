//! The bench on which real candidates are drafted and tried.

use std::cell::Cell;

use ratchetd_core::harness::Harness;
use ratchetd_core::id::digest;
use ratchetd_core::trial::{Case, Change, Evaluator, Score, Set, Tried};

use super::brief::Brief;
use super::judging::{self, Verdict};
use super::proposer::Draft;
use super::{Lab, review};

/// What candidates are measured on.
pub enum Unseen {
    Cases(Vec<Case>),
    Verdicts(Vec<Verdict>),
}

pub struct Search<'a> {
    pub lab: &'a Lab<'a>,
    pub salt: &'a str,
    pub incumbent: &'a Harness,
    pub brief: Brief<'a>,
    pub unseen: Unseen,
    pub rounds: Cell<u32>,
}

impl Evaluator for Search<'_> {
    type Candidate = Draft;

    async fn draft(
        &self,
        best: Option<&Draft>,
        tried: &[Tried],
    ) -> anyhow::Result<Result<Draft, Tried>> {
        self.rounds.update(|rounds| rounds + 1);
        let (round, best) = (self.rounds.get(), best.map(|best| &best.change));
        let draft = self
            .brief
            .draft(
                self.lab,
                &digest(&[
                    self.salt,
                    &self.brief.finding.name(),
                    &review::fingerprint(self.lab.agent),
                    &round.to_string(),
                ]),
                best,
                tried,
            )
            .await?;
        (self.lab.say)(format!(
            "candidate {round}: {}",
            draft
                .as_ref()
                .map_or_else(|refused| &refused.why, |draft| &draft.reason)
        ));
        Ok(draft)
    }

    async fn run(&self, candidate: Option<&Draft>, set: Set) -> anyhow::Result<Vec<Option<Score>>> {
        let Self {
            lab,
            salt,
            incumbent,
            ..
        } = *self;
        let (harness, side) = match candidate {
            Some(draft) => (lab.edition.harness(&draft.agent)?, "candidate"),
            None => (incumbent.clone(), "incumbent"),
        };
        let label = format!(
            "  {side}, {}",
            if set == Set::Choosing {
                "to choose"
            } else {
                "to confirm"
            }
        );
        match &self.unseen {
            Unseen::Verdicts(verdicts) => {
                judging::score(lab, salt, &label, &harness, set.of(verdicts)).await
            }
            Unseen::Cases(cases) => {
                let mut arm = lab.arm(harness, incumbent.rubric.as_ref()).await?;
                if let Some(Change::Memory { scope, text }) = candidate.map(|draft| &draft.change) {
                    arm.memory = Some((scope.clone(), text.clone()));
                }
                lab.run(salt, &label, &arm, set.of(cases)).await
            }
        }
    }

    fn diff(candidate: &Draft) -> String {
        candidate.change.diff()
    }
}
