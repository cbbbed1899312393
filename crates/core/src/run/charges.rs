//! What a run has paid for, by day and by model. It is kept as entries are applied, because which model made a call
//! depends on the state of the run at that time.

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use super::models::Availability;
use super::{Entry, Fact, Run};
use crate::conversation::Usage;
use crate::harness::{Harness, ModelSettings};

/// The sum of what one payee was paid on one day, in UTC.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Charge {
    pub day: NaiveDate,
    pub payee: Payee,
    pub usage: Usage,
}

/// A model, named by its place in a harness, since entries are applied without one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Payee {
    work: Work,
    availability: Availability,
    /// The sub-agent that made the call, after its ancestors.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    subagents: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Work {
    Conversation,
    Intent,
    Judging,
    /// The vote of the panel's judge with this alias.
    Vote(String),
    /// A call of the model with this alias, which gave no reply.
    LostCall(String),
    EngineCall,
    /// No model of ours did it.
    Other,
}

impl Payee {
    /// Returns `None` for an engine that calls a model of its own.
    pub fn model<'h>(&self, harness: &'h Harness) -> Option<&'h ModelSettings> {
        let mut harness = harness;
        for subagent in &self.subagents {
            harness = harness.for_subagent(subagent);
        }
        let judge = self.availability.judge(harness);
        let mut panel = harness.rubric.iter().flat_map(|rubric| &rubric.panel);
        match &self.work {
            Work::Conversation => self.availability.model(harness),
            Work::Intent => self.availability.intent_model(harness),
            Work::Judging => judge,
            Work::Vote(alias) => panel.find(|voter| voter.alias == *alias).or(judge),
            Work::LostCall(alias) => {
                let own = harness.model.iter().chain(&harness.fallback);
                let mut models = own.chain(judge).chain(panel);
                models.find(|model| model.alias == *alias)
            }
            Work::EngineCall => harness.engine_model(),
            Work::Other => None,
        }
    }

    pub fn is_judge(&self) -> bool {
        matches!(self.work, Work::Judging | Work::Vote(_))
    }
}

impl Run {
    /// The model that was paid for `fact`, which is the next to be applied. An engine is not a model.
    pub fn charged_model<'h>(
        &self,
        fact: &Fact,
        harness: &'h Harness,
    ) -> Option<&'h ModelSettings> {
        self.payee_of(fact).model(harness)
    }

    /// What was paid for `entry`, which is the next to be applied.
    pub(super) fn charge_for(&self, entry: &Entry) -> Option<Charge> {
        let usage = entry.fact.usage()?;
        (usage != Usage::default()).then(|| Charge {
            day: entry.at.date_naive(),
            payee: self.payee_of(&entry.fact),
            usage,
        })
    }

    /// Adds `charge` to the sum for its day and payee, and makes that sum the last.
    pub(super) fn add_charge(&mut self, mut charge: Charge) {
        let is_same = |sum: &Charge| sum.day == charge.day && sum.payee == charge.payee;
        if let Some(index) = self.charges.iter().position(is_same) {
            charge.usage += self.charges.remove(index).usage;
        }
        self.charges.push(charge);
    }

    fn payee_of(&self, fact: &Fact) -> Payee {
        if let Fact::InSubagent { child, entry } = fact
            && let Some(child) = self.subagents.runs.get(*child)
        {
            let mut payee = child.payee_of(&entry.fact);
            payee.subagents.insert(0, child.agent.clone());
            return payee;
        }
        let work = match fact {
            Fact::Replied(_) | Fact::Compacted { .. } => Work::Conversation,
            Fact::IntentChecked { .. } | Fact::Drafted { .. } => Work::Intent,
            Fact::Graded { .. } | Fact::VerdictUnreadable { .. } | Fact::Reviewed { .. } => {
                Work::Judging
            }
            Fact::Voted { vote, .. } => Work::Vote(vote.judge.clone()),
            Fact::CallLost(call) => Work::LostCall(call.model.clone()),
            Fact::EngineCall(_) => Work::EngineCall,
            _ => Work::Other,
        };
        Payee {
            work,
            availability: self.availability(),
            subagents: Vec::new(),
        }
    }
}
