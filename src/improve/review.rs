//! Accepts, rejects and undoes proposals. One write to the promotions changes every daemon's next run.

use anyhow::{Context, bail, ensure};
use chrono::{TimeDelta, Utc};
use serde_json::json;

use crate::config::Agent;
use crate::id::digest;
use crate::ops::{self, Done, Missing, Operator};
use crate::run::Memory;
use crate::store::{Error, Store, Stored};
use crate::trial::{self, Change, Proposal, State, Version};
use crate::worker::Edition;

const MEMORY_LASTS: TimeDelta = TimeDelta::days(730);

pub(super) fn fingerprint(agent: &Agent) -> String {
    digest(&[&json!([agent.texts, agent.model, agent.tool_names()]).to_string()])
}

/// Whether the agent has the change already, as after its pull request was merged.
pub(super) fn has_landed(proposal: &Proposal, agent: &Agent) -> bool {
    matches!(&proposal.change, Change::Edit { file, after, .. } if agent.texts.get(file) == Some(after))
}

/// Oldest first, each in the state that today's files give it.
pub async fn list(edition: &Edition<'_>, store: &Store) -> Result<Vec<Proposal>, Error> {
    let mut proposals = store.proposals().await?;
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
pub async fn find(edition: &Edition<'_>, store: &Store, id: &str) -> anyhow::Result<Proposal> {
    ops::by_start(list(edition, store).await?, id, |proposal| {
        proposal.id.clone()
    })?
    .with_context(|| {
        Missing(format!(
            "there is no proposal {id:?}; `ratchetd proposals list` shows the IDs"
        ))
    })
}

pub async fn accept(operator: &Operator<'_>, id: &str) -> anyhow::Result<Done> {
    let Operator { config, store, .. } = *operator;
    let Stored {
        sequence,
        value: mut promotions,
    } = store.promotions().await?;
    let edition = Edition::new(config, &promotions);
    let proposal = find(&edition, store, id).await?;
    let (
        Proposal {
            id, agent: name, ..
        },
        agent,
    ) = (&proposal, edition.agent(&proposal.agent)?);
    match proposal.state {
        State::Open => {}
        State::Stale if has_landed(&proposal, agent) => {}
        State::Stale => bail!(
            "{id} is stale, because {name}'s files have changed since its trial; run `ratchetd improve {name}` again"
        ),
        State::Accepted | State::Rejected | State::RolledBack => {
            bail!("{id} has been decided already")
        }
    }
    operator.audit("accept", id).await?;
    match &proposal.change {
        Change::Edit { .. } if has_landed(&proposal, agent) => {}
        Change::Edit { file, after, .. } => {
            promotions.set(name, file, &config.agent(name)?.texts, after.clone(), None);
            store.replace_promotions(sequence, &promotions).await?;
        }
        Change::Memory { scope, text } => remember(operator, &proposal, scope, Some(text)).await?,
    }
    record(operator, &proposal, State::Accepted, None).await?;
    let message = format!(
        "{name} has the change from its next run on. To undo it: `ratchetd harness rollback {name}`"
    );
    Ok(Done { message, run: None })
}

pub async fn reject(operator: &Operator<'_>, id: &str, note: String) -> anyhow::Result<Done> {
    let Proposal { id, .. } = find(
        &Edition::read(operator.config, operator.store).await?,
        operator.store,
        id,
    )
    .await?;
    operator.audit("reject", &id).await?;
    let rejected = |known: Option<&Proposal>| {
        let open = known.filter(|known| known.state == State::Open)?.clone();
        let note = Some(note.trim().to_owned()).filter(|note| !note.is_empty());
        Some(Proposal {
            state: State::Rejected,
            decided_by: Some(operator.name.clone()),
            note,
            ..open
        })
    };
    let before = operator.store.update_proposal(&id, rejected).await?;
    ensure!(
        before.is_some_and(|before| before.state == State::Open),
        "{id} has been decided already"
    );
    Ok(Done {
        message: format!("{id} is rejected, and the next proposer will be told."),
        run: None,
    })
}

/// The last of `agent`'s promotions that stands, with its line in the log.
pub(super) async fn last_promotion(
    store: &Store,
    agent: &str,
) -> Result<Option<(Proposal, Version)>, Error> {
    let mut versions = store.versions(agent).await?;
    versions.retain(|version| version.cause == Version::PROMOTION);
    let proposals = if versions.is_empty() {
        Vec::new()
    } else {
        store.proposals().await?
    };
    let standing = |version: Version| {
        let is_it = |it: &&Proposal| {
            Some(&it.id) == version.proposal.as_ref() && it.state == State::Accepted
        };
        Some((proposals.iter().find(is_it)?.clone(), version))
    };
    Ok(versions.into_iter().rev().find_map(standing))
}

/// Takes the last promotion back, and leaves whatever else has changed since.
///
/// A daemon gives the one that it `blames`, and why, so that two of them cannot undo two.
pub async fn roll_back(
    operator: &Operator<'_>,
    name: &str,
    blames: Option<(&str, String)>,
) -> anyhow::Result<Done> {
    let Operator { config, store, .. } = *operator;
    let (
        folder,
        Stored {
            sequence,
            value: mut promotions,
        },
    ) = (config.agent(name)?, store.promotions().await?);
    let (proposal, _) = last_promotion(store, name)
        .await?
        .with_context(|| format!("{name} has no promotion to undo"))?;
    ensure!(
        blames.as_ref().is_none_or(|(id, _)| *id == proposal.id),
        "it is no longer the last promotion"
    );
    operator.audit("rollback", &proposal.id).await?;
    let mut message = format!("{} is undone, from {name}'s next run on.", proposal.id);
    match &proposal.change {
        Change::Edit {
            file,
            before,
            after,
        } => {
            let now = Edition::new(config, &promotions)
                .agent(name)?
                .texts
                .get(file)
                .cloned()
                .unwrap_or_default();
            let undone = trial::merge(after, before, &now);
            if undone.is_none() {
                message = format!(
                    "{} is marked as undone. A person has edited its lines since, so {file} stays as they left it.",
                    proposal.id
                );
            }
            promotions.set(
                name,
                file,
                &folder.texts,
                undone.unwrap_or_else(|| now.clone()),
                Some(now),
            );
            store.replace_promotions(sequence, &promotions).await?;
        }
        Change::Memory { scope, .. } => remember(operator, &proposal, scope, None).await?,
    }
    record(
        operator,
        &proposal,
        State::RolledBack,
        blames.map(|(_, why)| why),
    )
    .await?;
    Ok(Done { message, run: None })
}

async fn remember(
    operator: &Operator<'_>,
    proposal: &Proposal,
    scope: &str,
    text: Option<&String>,
) -> Result<(), Error> {
    let write = Memory {
        id: digest(&[&proposal.id, &text.is_some().to_string()]),
        agent: proposal.agent.clone(),
        scope: scope.to_owned(),
        key: format!("lesson {:.6}", proposal.id),
        text: text.cloned(),
        expires_at: Utc::now() + MEMORY_LASTS,
        by: operator.signature(),
        at: Utc::now(),
        run: None,
    };
    operator.store.remember(&write).await
}

async fn record(
    Operator {
        name: by,
        config,
        store,
    }: &Operator<'_>,
    proposal: &Proposal,
    state: State,
    note: Option<String>,
) -> anyhow::Result<()> {
    let edition = Edition::read(config, store).await?;
    let version = Version {
        harness: store
            .save_harness(&edition.harness(edition.agent(&proposal.agent)?)?)
            .await?,
        at: Utc::now(),
        cause: if state == State::Accepted {
            Version::PROMOTION
        } else {
            Version::ROLLBACK
        }
        .to_owned(),
        proposal: Some(proposal.id.clone()),
        by: Some(by.clone()),
    };
    store.log_version(&proposal.agent, &version).await?;
    let decided = |known: Option<&Proposal>| {
        Some(Proposal {
            state,
            decided_by: Some(by.clone()),
            note: note.clone(),
            ..known?.clone()
        })
    };
    Ok(store
        .update_proposal(&proposal.id, decided)
        .await
        .map(drop)?)
}
