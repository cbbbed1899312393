//! Says whether a proposal may be accepted, rejected or undone, and what that changes.

use anyhow::{Context, bail, ensure};
use ratchetd_core::id::digest;
use ratchetd_core::trial::{self, Change, Overlay, Proposal, State, Version};
use serde_json::json;

use super::decisions::{self, Turn};
use crate::config::Agent;
use crate::runtime::ops::{self, Done, Missing, Operator, Refused};
use crate::runtime::worker::AgentVersions;
use crate::store::{Error, Store};

pub(super) fn fingerprint(agent: &Agent) -> String {
    digest(&[&json!([agent.texts, agent.model, agent.tool_names()]).to_string()])
}

/// Whether the agent has the change already, as after its pull request was merged.
pub(super) fn has_landed(proposal: &Proposal, agent: &Agent) -> bool {
    matches!(&proposal.change, Change::Edit { file, after, .. } if agent.texts.get(file) == Some(after))
}

/// Oldest first, each in the state that today's files give it.
pub async fn list(edition: &AgentVersions<'_>, store: &Store) -> Result<Vec<Proposal>, Error> {
    let mut proposals = store.proposals().list().await?;
    for proposal in proposals
        .iter_mut()
        .filter(|proposal| proposal.state == State::Open)
    {
        if !edition
            .agent(&proposal.agent)
            .is_ok_and(|agent| fingerprint(agent) == proposal.against)
        {
            proposal.state = State::Stale;
        }
    }
    Ok(proposals)
}

/// By its ID, or by as much of it as no other shares.
pub async fn find(
    edition: &AgentVersions<'_>,
    store: &Store,
    id: &str,
) -> anyhow::Result<Proposal> {
    ops::by_start(list(edition, store).await?, id, |proposal| {
        proposal.id.clone()
    })?
    .with_context(|| {
        Missing(format!(
            "there is no proposal {id:?}; `ratchetd proposals list` shows the IDs"
        ))
    })
}

async fn named(operator: &Operator<'_>, id: &str) -> anyhow::Result<Proposal> {
    let edition = AgentVersions::read(operator.config, operator.store).await?;
    find(&edition, operator.store, id).await
}

fn require_open(Proposal { id, state, .. }: &Proposal) -> Result<(), Refused> {
    let decided = match state {
        State::Open | State::Stale => return Ok(()),
        State::Accepted => "accepted",
        State::Rejected => "rejected",
        State::RolledBack => "rolled back",
    };
    Err(Refused(format!(
        "{id} has been decided already: it is {decided}"
    )))
}

pub async fn accept(operator: &Operator<'_>, id: &str) -> anyhow::Result<Done> {
    let proposal = named(operator, id).await?;
    let (id, name) = (&proposal.id, &proposal.agent);
    let work = async {
        loop {
            let turn = Turn::begin(operator, &proposal).await?;
            require_open(&turn.proposal)?;
            let overlay = promotion(operator, &turn)?;
            if turn.decide(State::Accepted, overlay, None).await? {
                return Ok(());
            }
        }
    };
    operator.audited("accept", id, work).await?;
    let message = format!(
        "{name} has the change from its next run on. To undo it: `ratchetd harness rollback {name} {id}`"
    );
    Ok(Done { message, run: None })
}

/// What accepting lays over the folder, if anything. It refuses a stale proposal.
fn promotion(operator: &Operator<'_>, turn: &Turn<'_>) -> anyhow::Result<Option<Overlay>> {
    let proposal = &turn.proposal;
    let (id, name) = (&proposal.id, &proposal.agent);
    let edition = AgentVersions::new(operator.config, &turn.promotions);
    let agent = edition.agent(name)?;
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

pub async fn reject(operator: &Operator<'_>, id: &str, note: String) -> anyhow::Result<Done> {
    let proposal = named(operator, id).await?;
    let note = Some(note.trim().to_owned()).filter(|note| !note.is_empty());
    let work = async {
        loop {
            let turn = Turn::begin(operator, &proposal).await?;
            require_open(&turn.proposal)?;
            if turn.decide(State::Rejected, None, note.clone()).await? {
                return Ok(());
            }
        }
    };
    operator.audited("reject", &proposal.id, work).await?;
    Ok(Done {
        message: format!(
            "{} is rejected, and the next proposer will be told.",
            proposal.id
        ),
        run: None,
    })
}

/// The proposals that `agent` has had accepted, whether or not they still stand. Newest first.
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

/// The last of `agent`'s promotions that stands.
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
) -> anyhow::Result<Done> {
    let name = &operator.config.agent(agent)?.name;
    if let Some(id) = id {
        let proposal = named(operator, id).await?;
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
    let standing = promoted.iter().find(|it| it.state == State::Accepted);
    let (Some(newest), Some(standing)) = (promoted.first(), standing) else {
        bail!("{name} has no promotion to undo");
    };
    ensure!(
        newest.id == standing.id,
        "{name}'s newest promotion, {}, is undone already; to undo an earlier one too, name it: `ratchetd harness rollback {name} {}`",
        newest.id,
        standing.id
    );
    roll_back(operator, &newest.id, None).await
}

/// Takes a promotion back, and leaves whatever else has changed since. It must be the agent's last that stands.
pub async fn roll_back(
    operator: &Operator<'_>,
    id: &str,
    note: Option<String>,
) -> anyhow::Result<Done> {
    let proposal = named(operator, id).await?;
    let work = async {
        loop {
            let turn = Turn::begin(operator, &proposal).await?;
            require_last_promotion(operator.store, &turn.proposal).await?;
            let (overlay, message) = reversal(operator, &turn)?;
            if turn
                .decide(State::RolledBack, overlay, note.clone())
                .await?
            {
                return Ok(Done { message, run: None });
            }
        }
    };
    operator.audited("rollback", &proposal.id, work).await
}

async fn require_last_promotion(store: &Store, proposal: &Proposal) -> anyhow::Result<()> {
    let (id, name) = (&proposal.id, &proposal.agent);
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

/// What a rollback lays over the folder, if anything, and what to tell the operator.
fn reversal(operator: &Operator<'_>, turn: &Turn<'_>) -> anyhow::Result<(Option<Overlay>, String)> {
    let (id, name) = (&turn.proposal.id, &turn.proposal.agent);
    let is_undone = format!("{id} is undone, from {name}'s next run on.");
    let Change::Edit {
        file,
        before,
        after,
    } = &turn.proposal.change
    else {
        return Ok((None, is_undone));
    };
    let edition = AgentVersions::new(operator.config, &turn.promotions);
    let now = edition
        .agent(name)?
        .texts
        .get(file)
        .cloned()
        .unwrap_or_default();
    let (text, message) = match trial::merge(after, before, &now) {
        Some(text) => (text, is_undone),
        None => (
            now.clone(),
            format!(
                "{id} is marked as undone. A person has edited its lines since, so {file} stays as they left it."
            ),
        ),
    };
    let folder = &operator.config.agent(name)?.texts;
    Ok((Some(Overlay::new(folder, file, text, Some(now))), message))
}
