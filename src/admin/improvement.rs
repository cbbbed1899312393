//! The handlers of `/api/proposals` and `/api/versions`.

use axum::Extension;
use axum::extract::{Path, State};
use ratchetd_core::trial::Proposal;
use serde_json::json;

use super::auth::Caller;
use super::error::ApiError;
use super::parameters::parse_note;
use super::{AdminState, ApiResult};
use crate::improve::{review, versions};
use crate::runtime::worker::AgentVersions;

pub async fn proposals(State(admin): AdminState) -> ApiResult {
    let agent_versions = AgentVersions::read(&admin.config, &admin.store).await?;
    let proposals = review::list(&agent_versions, &admin.store).await?;
    let with_diff = |proposal: &Proposal| {
        let mut shown = json!(proposal);
        shown["diff"] = json!(proposal.change.diff());
        shown
    };
    let proposals: Vec<_> = proposals.iter().map(with_diff).collect();
    admin.respond(json!({ "proposals": proposals }))
}

pub async fn decide(
    State(admin): AdminState,
    caller: Extension<Caller>,
    Path((id, action)): Path<(String, String)>,
    body: String,
) -> ApiResult {
    let operator = admin.operator(caller);
    admin.respond(match action.as_str() {
        "accept" => review::accept(&operator, &id).await?,
        "reject" => review::reject(&operator, &id, parse_note(&body)?).await?,
        "rollback" => review::roll_back(&operator, &id, None).await?,
        _ => return Err(ApiError::unknown_action(&action)),
    })
}

pub async fn versions(State(admin): AdminState) -> ApiResult {
    let contents = admin.run_cache.current(&admin.store).await?;
    let mut agents = Vec::new();
    for name in admin.config.agents.keys() {
        let log = versions::log(&admin.store, &contents.index, name).await?;
        agents.push(json!({ "name": name, "versions": log }));
    }
    admin.respond(json!({ "agents": agents }))
}
