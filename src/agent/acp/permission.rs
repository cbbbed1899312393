//! An agent's requests for permission, and how a decision becomes one of the options that it offered.

use std::path::PathBuf;

use agent_client_protocol::RawJsonRpcId;
use agent_client_protocol::v1::schema::{
    PermissionOption, PermissionOptionId, PermissionOptionKind, RequestPermissionOutcome,
    RequestPermissionResponse, SelectedPermissionOutcome,
};
use serde_json::Value;

use super::wire::{MAX_ID_BYTES, Wire};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PermissionId(pub(super) u64);

/// All that is known of a tool call that waits for permission, from the request and from earlier updates.
#[derive(Clone, Debug, PartialEq)]
pub struct PermissionRequest {
    pub id: PermissionId,
    pub title: String,
    /// The protocol's name for the kind of tool, such as `edit` or `execute`.
    pub kind: &'static str,
    /// The command as a line for a shell.
    pub command: Option<String>,
    /// Where the command runs, unless that is the top of the workspace.
    pub folder: Option<PathBuf>,
    /// The files that the call touches. Those in the workspace are relative to it.
    pub paths: Vec<PathBuf>,
    pub input: Value,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Allow,
    Reject,
}

/// A request that the agent has yet to get an answer to.
pub(super) struct OpenPermission {
    request_id: RawJsonRpcId,
    allow: Option<PermissionOptionId>,
    reject: Option<PermissionOptionId>,
}

impl OpenPermission {
    pub fn new(request_id: RawJsonRpcId, options: &[PermissionOption]) -> Self {
        let find = |kind| {
            options
                .iter()
                .find(|option| option.kind == kind && option.option_id.0.len() <= MAX_ID_BYTES)
                .map(|option| option.option_id.clone())
        };
        Self {
            request_id,
            // "Always" is never chosen, because the agent would stop asking and later calls would pass no gate.
            allow: find(PermissionOptionKind::AllowOnce),
            reject: find(PermissionOptionKind::RejectOnce)
                .or_else(|| find(PermissionOptionKind::RejectAlways)),
        }
    }

    /// Answers with the option for `decision`. With no decision, or no such option, the request is cancelled.
    pub fn answer(self, decision: Option<Decision>, wire: &mut Wire) {
        let option = match decision {
            Some(Decision::Allow) => self.allow,
            Some(Decision::Reject) => self.reject,
            None => None,
        };
        let outcome = match option {
            Some(id) => RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(id)),
            None => RequestPermissionOutcome::Cancelled,
        };
        wire.respond(self.request_id, &RequestPermissionResponse::new(outcome));
    }
}
