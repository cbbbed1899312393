//! Makes an agent's decisions on proposals one at a time, and carries each out in full.
//!
//! A decision is made by one compare-and-set on the agent's last decision, so of two at the same instant one wins,
//! and the other is judged again on what the winner left. The promotion, the memory entry, the version and the
//! proposal's state all follow from that record. Each is safe to repeat, so after a crash the next decision or any
//! daemon finishes them.

use anyhow::Context;
use chrono::{TimeDelta, Utc};
use ratchetd_core::id::digest;
use ratchetd_core::run::Memory;
use ratchetd_core::trial::{Change, Decision, Overlay, Promotions, Proposal, State, Version};

use crate::runtime::ops::Operator;
use crate::runtime::worker::AgentVersions;
use crate::store::{Error, Store, Stored};

const MEMORY_LIFETIME: TimeDelta = TimeDelta::days(730);

/// One try at a decision. What it has read includes the effects of every earlier decision.
pub struct Transaction<'a> {
    operator: &'a Operator<'a>,
    /// The sequence of the agent's last decision, or 0.
    after: u64,
    pub promotions: Promotions,
    pub proposal: Proposal,
}

impl<'a> Transaction<'a> {
    pub async fn begin(operator: &'a Operator<'a>, proposal: &Proposal) -> anyhow::Result<Self> {
        let store = operator.store;
        let after = finish_last(store, &proposal.agent).await?;
        Ok(Self {
            operator,
            after,
            promotions: store.proposals().promotions().await?.value,
            proposal: store
                .proposals()
                .get(&proposal.id)
                .await?
                .with_context(|| format!("proposal {} is no longer stored", proposal.id))?,
        })
    }

    /// Returns false if another decision came first. Nothing has changed then, and the caller must begin again.
    pub async fn commit(
        mut self,
        to: State,
        overlay: Option<Overlay>,
        note: Option<String>,
    ) -> anyhow::Result<bool> {
        let Operator { config, store, .. } = *self.operator;
        let agent = &self.proposal.agent;
        if let Change::Edit { file, .. } = &self.proposal.change
            && let Some(overlay) = &overlay
        {
            self.promotions.set(agent, file, overlay.clone());
        }
        let harness = if to == State::Rejected {
            None
        } else {
            let versions = AgentVersions::new(config, &self.promotions);
            let harness = versions.harness(versions.agent(agent)?)?;
            Some(store.harnesses().save(&harness).await?)
        };
        let decision = Decision {
            proposal: self.proposal.id.clone(),
            from: self.proposal.state,
            to,
            by: self.operator.name.clone(),
            at: Utc::now(),
            note,
            overlay,
            harness,
        };
        match store
            .proposals()
            .append_decision(agent, self.after, &decision)
            .await
        {
            Err(Error::Conflict) => return Ok(false),
            appended => appended?,
        }
        carry_out(store, &decision)
            .await
            .context("the decision is stored, and a daemon will finish carrying it out")?;
        Ok(true)
    }
}

/// Carries out what is left of the agent's last decision. Returns its sequence, or 0 if there is none.
pub async fn finish_last(store: &Store, agent: &str) -> Result<u64, Error> {
    let Some(Stored { sequence, value }) = store.proposals().last_decision(agent).await? else {
        return Ok(0);
    };
    carry_out(store, &value).await?;
    Ok(sequence)
}

async fn carry_out(store: &Store, decision: &Decision) -> Result<(), Error> {
    let proposal = loop {
        // The promotions are read first. If this decision is still unfinished after that, the next one has not
        // written to them yet, and so a slow process cannot overwrite what it writes.
        let mut promotions = store.proposals().promotions().await?;
        let proposal = store.proposals().get(&decision.proposal).await?;
        let Some(proposal) = proposal.filter(|proposal| proposal.state == decision.from) else {
            return Ok(());
        };
        let Change::Edit { file, .. } = &proposal.change else {
            break proposal;
        };
        let Some(overlay) = &decision.overlay else {
            break proposal;
        };
        promotions.value.set(&proposal.agent, file, overlay.clone());
        match store
            .proposals()
            .replace_promotions(promotions.sequence, &promotions.value)
            .await
        {
            Ok(()) => break proposal,
            Err(Error::Conflict) => {}
            Err(error) => return Err(error),
        }
    };
    if let Some(write) = memory_write(&proposal, decision) {
        store.memory().remember(&write).await?;
    }
    if let Some(version) = version(decision) {
        store
            .harnesses()
            .log_version(&proposal.agent, &version)
            .await?;
    }
    // The state changes last, because it marks the decision as carried out.
    let decided = |stored: Option<&Proposal>| {
        let undecided = stored.filter(|stored| stored.state == decision.from)?;
        Some(Proposal {
            state: decision.to,
            decided_by: Some(decision.by.clone()),
            note: decision.note.clone(),
            ..undecided.clone()
        })
    };
    store.proposals().update(&proposal.id, decided).await?;
    Ok(())
}

fn memory_write(proposal: &Proposal, decision: &Decision) -> Option<Memory> {
    let Change::Memory { scope, text } = &proposal.change else {
        return None;
    };
    let text = match decision.to {
        State::Accepted => Some(text.clone()),
        State::RolledBack => None,
        State::Open | State::Stale | State::Rejected => return None,
    };
    Some(Memory {
        id: digest(&[&proposal.id, &text.is_some().to_string()]),
        agent: proposal.agent.clone(),
        scope: scope.clone(),
        key: format!("lesson {:.6}", proposal.id),
        text,
        expires_at: decision.at + MEMORY_LIFETIME,
        by: Operator::signature_of(&decision.by),
        at: decision.at,
        run: None,
    })
}

fn version(decision: &Decision) -> Option<Version> {
    let cause = match decision.to {
        State::Accepted => Version::PROMOTION,
        State::RolledBack => Version::ROLLBACK,
        State::Open | State::Stale | State::Rejected => return None,
    };
    Some(Version {
        harness: decision.harness.clone()?,
        at: decision.at,
        cause: cause.to_owned(),
        proposal: Some(decision.proposal.clone()),
        by: Some(decision.by.clone()),
    })
}
