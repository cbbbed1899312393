//! Remembers the searches that ended without a proposal, so that they are not paid for again.

use ratchetd_core::id::digest;
use ratchetd_core::trial::{Case, Finding, Tried};

use super::{Improver, review};
use crate::store::{Error, Store};

/// How many of the candidates that earlier searches dropped are kept.
const MAX_REMEMBERED: usize = 8;

/// The failed searches on an agent's present files.
pub struct SearchHistory<'a> {
    store: &'a Store,
    agent: &'a str,
    fingerprint: String,
    cases_digest: String,
}

impl<'a> SearchHistory<'a> {
    pub fn new(improver: &Improver<'a>, cases: &[Case]) -> anyhow::Result<Self> {
        Ok(Self {
            store: improver.store,
            agent: &improver.agent.name,
            fingerprint: review::fingerprint(improver.agent),
            cases_digest: digest(&[&serde_json::to_string(cases)?]),
        })
    }

    /// Returns the candidates that were dropped for `finding`, or `None` if no search for it has failed.
    pub async fn dropped(&self, finding: &Finding) -> Result<Option<Vec<Tried>>, Error> {
        let values = self.store.saved_values();
        if let Some(dropped) = values.get(&self.no_winner_key(finding)).await? {
            return Ok(Some(dropped));
        }
        values.get(&self.not_shown_key(finding)).await
    }

    /// Records a search that dropped the candidates `tried`. If it tried none, the cases did not show the fault.
    pub async fn record(
        &self,
        finding: &Finding,
        earlier: &[Tried],
        tried: &[Tried],
    ) -> Result<(), Error> {
        let key = if tried.is_empty() {
            self.not_shown_key(finding)
        } else {
            self.no_winner_key(finding)
        };
        let recent = &earlier[earlier.len().saturating_sub(MAX_REMEMBERED)..];
        let dropped = [recent, tried].concat();
        self.store.saved_values().set(&key, &dropped).await
    }

    fn no_winner_key(&self, finding: &Finding) -> String {
        digest(&["in vain", self.agent, &self.fingerprint, &finding.name()])
    }

    /// This key changes with the cases, since new ones may show the fault.
    fn not_shown_key(&self, finding: &Finding) -> String {
        digest(&[&self.no_winner_key(finding), &self.cases_digest])
    }
}
