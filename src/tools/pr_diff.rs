//! The `pr_diff` tool.

use ratchetd_core::event::Origin;
use ratchetd_core::text::clip;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, MAX_OUTPUT_BYTES, Output, Tool, tool};
use crate::workspace::{Error, refuse};

/// Shows what the pull request changes, as it was before your own edits.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// Only this file or folder.
    path: Option<String>,
}

impl Tool for tool::PrDiff {
    type Arguments = Arguments;

    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        if let Origin::Merge(merge) = &context.run.request.origin {
            let forge = context.services.forge(merge.repo.forge())?;
            let path = arguments.path.unwrap_or_default();
            let diff = forge.describe_merge(merge, &path, MAX_OUTPUT_BYTES, context.redactor);
            return Ok(diff.await?.into());
        }
        let (Some(remote), Some(pull), Some(head)) = (
            &context.remote,
            context.run.pinned_pull(),
            context.workspace.commit(),
        ) else {
            return refuse("this request is not about an open pull request");
        };
        let path = context
            .resolve(arguments.path.as_deref().unwrap_or_default())
            .await?;
        let (summary, patch) = remote
            .changes_since(&pull.base, head, path.as_str())
            .await?;
        let patch = context.redactor.mask(&patch);
        Ok(match patch.len() {
            0 => "[no changes]".to_owned(),
            1..=MAX_OUTPUT_BYTES => patch.into_owned(),
            _ => format!(
                "{}\n[cut short; ask for one path at a time]\n{}",
                clip(&patch, MAX_OUTPUT_BYTES * 4 / 5),
                clip(&summary, MAX_OUTPUT_BYTES / 5)
            ),
        }
        .into())
    }
}
