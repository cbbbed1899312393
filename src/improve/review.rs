//! Says whether a proposal may be accepted, rejected or undone, and what that changes.

use anyhow::{Context, bail, ensure};
use ratchetd_core::id::digest;
use ratchetd_core::trial::{self, Change, Overlay, Proposal, State, Version};
use serde_json::json;

use super::decisions::{self, Transaction};
use crate::config::Agent;
use crate::runtime::ops::{self, ActionReport, Missing, Operator, Refused};
use crate::runtime::worker::AgentVersions;
use crate::store::{Error, Store};

/// Hashes what the result of a trial depends on. A proposal is stale once this has changed.
pub(super) fn fingerprint(agent: &Agent) -> String {
    digest(&[&json!([agent.texts, agent.model, agent.tool_names()]).to_string()])
}

/// Whether the agent has the change already, as after its pull request was merged.
pub(super) fn has_landed(proposal: &Proposal, agent: &Agent) -> bool {
    matches!(&proposal.change, Change::Edit { file, after, .. } if agent.texts.get(file) == Some(after))
}

/// Lists the proposals, oldest first. An open one whose agent has changed since its trial is listed as stale.
pub async fn list(versions: &AgentVersions<'_>, store: &Store) -> Result<Vec<Proposal>, Error> {
    let mut proposals = store.proposals().list().await?;
    for proposal in &mut proposals {
        if proposal.state != State::Open {
            continue;
        }
        let agent = versions.agent(&proposal.agent);
        if !agent.is_ok_and(|agent| fingerprint(agent) == proposal.against) {
            proposal.state = State::Stale;
        }
    }
    Ok(proposals)
}

/// Finds a proposal by its ID, or by a prefix that no other ID has.
pub async fn find(
    versions: &AgentVersions<'_>,
    store: &Store,
    id: &str,
) -> anyhow::Result<Proposal> {
    let proposals = list(versions, store).await?;
    let found = ops::find_by_prefix(proposals, id, |proposal| proposal.id.clone())?;
    found.with_context(|| {
        Missing(format!(
            "there is no proposal {id:?}; `ratchetd proposals list` shows the IDs"
        ))
    })
}

async fn load(operator: &Operator<'_>, id: &str) -> anyhow::Result<Proposal> {
    let versions = AgentVersions::read(operator.config, operator.store).await?;
    find(&versions, operator.store, id).await
}

fn require_open(proposal: &Proposal) -> Result<(), Refused> {
    let id = &proposal.id;
    let decided = match proposal.state {
        State::Open | State::Stale => return Ok(()),
        State::Accepted => "accepted",
        State::Rejected => "rejected",
        State::RolledBack => "rolled back",
    };
    Err(Refused(format!(
        "{id} has been decided already: it is {decided}"
    )))
}

pub async fn accept(operator: &Operator<'_>, id: &str) -> anyhow::Result<ActionReport> {
    let proposal = load(operator, id).await?;
    let id = &proposal.id;
    let name = &proposal.agent;
    let work = async {
        loop {
            let transaction = Transaction::begin(operator, &proposal).await?;
            require_open(&transaction.proposal)?;
            let overlay = overlay_to_accept(operator, &transaction)?;
            if transaction.commit(State::Accepted, overlay, None).await? {
                return Ok(());
            }
        }
    };
    operator.audited("accept", id, work).await?;
    let message = format!(
        "{name} has the change from its next run on. To undo it: `ratchetd harness rollback {name} {id}`"
    );
    Ok(ActionReport { message, run: None })
}

/// Returns what accepting lays over the folder, if anything. It refuses a stale proposal.
fn overlay_to_accept(
    operator: &Operator<'_>,
    transaction: &Transaction<'_>,
) -> anyhow::Result<Option<Overlay>> {
    let proposal = &transaction.proposal;
    let id = &proposal.id;
    let name = &proposal.agent;
    let versions = AgentVersions::new(operator.config, &transaction.promotions);
    let agent = versions.agent(name)?;
    if has_landed(proposal, agent) {
        return Ok(None);
    }
    ensure!(
        fingerprint(agent) == proposal.against,
        Refused(format!(
            "{id} is stale, because {name}'s files have changed since its trial; run `ratchetd improve {name}` again"
        ))
    );
    let folder = &operator.config.agent(name)?.texts;
    Ok(match &proposal.change {
        Change::Edit { file, after, .. } => Some(Overlay::new(folder, file, after.clone(), None)),
        Change::Memory { .. } => None,
    })
}

pub async fn reject(
    operator: &Operator<'_>,
    id: &str,
    note: String,
) -> anyhow::Result<ActionReport> {
    let proposal = load(operator, id).await?;
    let note = Some(note.trim().to_owned()).filter(|note| !note.is_empty());
    let work = async {
        loop {
            let transaction = Transaction::begin(operator, &proposal).await?;
            require_open(&transaction.proposal)?;
            if transaction
                .commit(State::Rejected, None, note.clone())
                .await?
            {
                return Ok(());
            }
        }
    };
    operator.audited("reject", &proposal.id, work).await?;
    Ok(ActionReport {
        message: format!(
            "{} is rejected, and the next proposer will be told.",
            proposal.id
        ),
        run: None,
    })
}

/// Lists the proposals that `agent` has had accepted, newest first, including those that were rolled back.
async fn promoted(store: &Store, agent: &str) -> Result<Vec<Proposal>, Error> {
    let mut proposals = Vec::new();
    for version in store.harnesses().versions(agent).await?.into_iter().rev() {
        if version.cause == Version::PROMOTION
            && let Some(id) = version.proposal
        {
            proposals.extend(store.proposals().get(&id).await?);
        }
    }
    Ok(proposals)
}

/// Returns the last of `agent`'s promotions that has not been rolled back.
pub(super) async fn last_promotion(store: &Store, agent: &str) -> Result<Option<Proposal>, Error> {
    let mut promoted = promoted(store, agent).await?.into_iter();
    Ok(promoted.find(|proposal| proposal.state == State::Accepted))
}

/// Undoes the agent's promotion `id`, or else its newest one.
///
/// An older promotion must be named, so that a command which is repeated cannot undo a second one.
pub async fn roll_back_agent(
    operator: &Operator<'_>,
    agent: &str,
    id: Option<&str>,
) -> anyhow::Result<ActionReport> {
    let name = &operator.config.agent(agent)?.name;
    if let Some(id) = id {
        let proposal = load(operator, id).await?;
        ensure!(
            proposal.agent == *name,
            "{} is a proposal for {}; `ratchetd harness log {name}` shows those of {name}",
            proposal.id,
            proposal.agent
        );
        return roll_back(operator, &proposal.id, None).await;
    }
    decisions::finish_last(operator.store, name).await?;
    let promoted = promoted(operator.store, name).await?;
    let mut newest_first = promoted.iter();
    let Some(in_use) = newest_first.find(|proposal| proposal.state == State::Accepted) else {
        bail!("{name} has no promotion to undo");
    };
    let newest = &promoted[0];
    ensure!(
        newest.id == in_use.id,
        "{name}'s newest promotion, {}, is undone already; to undo an earlier one too, name it: `ratchetd harness rollback {name} {}`",
        newest.id,
        in_use.id
    );
    roll_back(operator, &newest.id, None).await
}

/// Takes a promotion back, and leaves whatever else has changed since. Later promotions must be undone first.
pub async fn roll_back(
    operator: &Operator<'_>,
    id: &str,
    note: Option<String>,
) -> anyhow::Result<ActionReport> {
    let proposal = load(operator, id).await?;
    let work = async {
        loop {
            let transaction = Transaction::begin(operator, &proposal).await?;
            require_last_promotion(operator.store, &transaction.proposal).await?;
            let (overlay, message) = overlay_to_undo(operator, &transaction)?;
            if transaction
                .commit(State::RolledBack, overlay, note.clone())
                .await?
            {
                return Ok(ActionReport { message, run: None });
            }
        }
    };
    operator.audited("rollback", &proposal.id, work).await
}

async fn require_last_promotion(store: &Store, proposal: &Proposal) -> anyhow::Result<()> {
    let id = &proposal.id;
    let name = &proposal.agent;
    let why = match proposal.state {
        State::Open | State::Stale | State::Rejected => {
            format!("{id} has not been accepted, so there is nothing to undo")
        }
        State::RolledBack => format!("{id} is undone already"),
        State::Accepted => {
            let promoted = promoted(store, name).await?;
            let mut later = promoted.iter().take_while(|other| other.id != *id);
            match later.find(|other| other.state == State::Accepted) {
                Some(later) => format!(
                    "{id} is not {name}'s last promotion; undo {} first",
                    later.id
                ),
                None => return Ok(()),
            }
        }
    };
    Err(Refused(why).into())
}

/// Returns what a rollback lays over the folder, if anything, and what to tell the operator.
fn overlay_to_undo(
    operator: &Operator<'_>,
    transaction: &Transaction<'_>,
) -> anyhow::Result<(Option<Overlay>, String)> {
    let id = &transaction.proposal.id;
    let name = &transaction.proposal.agent;
    let undone_message = format!("{id} is undone, from {name}'s next run on.");
    let Change::Edit {
        file,
        before,
        after,
    } = &transaction.proposal.change
    else {
        return Ok((None, undone_message));
    };
    let versions = AgentVersions::new(operator.config, &transaction.promotions);
    let texts = &versions.agent(name)?.texts;
    let current = texts.get(file).cloned().unwrap_or_default();
    let (text, message) = match trial::merge(after, before, &current) {
        Some(text) => (text, undone_message),
        None => (
            current.clone(),
            format!(
                "{id} is marked as undone. A person has edited its lines since, so {file} stays as they left it."
            ),
        ),
    };
    let folder = &operator.config.agent(name)?.texts;
    Ok((
        Some(Overlay::new(folder, file, text, Some(current))),
        message,
    ))
}
