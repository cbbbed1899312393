//! `/api/proposals` and `/api/versions`

use axum::Extension;
use axum::extract::{Path, State};
use ratchetd_core::trial::Proposal;
use serde_json::json;

use super::api::{Answer, Shared, note_in};
use super::auth::Caller;
use super::failure::Failure;
use crate::improve::{review, versions};
use crate::runtime::worker::AgentVersions;

pub async fn proposals(State(admin): Shared) -> Answer {
    let proposals = review::list(
        &AgentVersions::read(&admin.config, &admin.store).await?,
        &admin.store,
    )
    .await?;
    let with_diff = |proposal: &Proposal| {
        let mut shown = json!(proposal);
        shown["diff"] = json!(proposal.change.diff());
        shown
    };
    admin.answer(json!({ "proposals": Vec::from_iter(proposals.iter().map(with_diff)) }))
}

pub async fn decide(
    State(admin): Shared,
    caller: Extension<Caller>,
    Path((id, action)): Path<(String, String)>,
    body: String,
) -> Answer {
    admin.answer(match action.as_str() {
        "accept" => review::accept(&admin.operator(caller), &id).await?,
        "reject" => review::reject(&admin.operator(caller), &id, note_in(&body)?).await?,
        "rollback" => review::roll_back(&admin.operator(caller), &id, None).await?,
        _ => return Err(Failure::no_action(&action)),
    })
}

pub async fn versions(State(admin): Shared) -> Answer {
    let (contents, mut agents) = (admin.catalogue.current(&admin.store).await?, Vec::new());
    for name in admin.config.agents.keys() {
        agents.push(
            json!({ "name": name, "versions": versions::log(&admin.store, &contents.index, name).await? }),
        );
    }
    admin.answer(json!({ "agents": agents }))
}
