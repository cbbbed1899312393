//! The `ci_logs` tool.

use ratchetd_core::fault::Fault;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Output, Tool, tool};
use crate::workspace::{Error, refuse};

/// Lists the checks on the commit that you started from, with the end of each failing one's log.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {}

impl Tool for tool::CiLogs {
    type Arguments = Arguments;

    async fn run(_: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let (Some(remote), Some(commit)) = (&context.remote, context.workspace.commit()) else {
            return refuse("this repository is not on a forge");
        };
        match remote.client.checks(&remote.repo, commit).await {
            Ok(checks) if checks.is_empty() => Ok("[no checks]".to_owned().into()),
            Ok(checks) => Ok(remote
                .client
                .describe_checks(&remote.repo, &checks, context.redactor)
                .await
                .into()),
            // The agent can do without them.
            Err(Fault::Permanent { cause, .. }) => refuse(cause),
            Err(fault) => Err(fault.into()),
        }
    }
}
