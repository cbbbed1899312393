//! The handlers for the parts of a run that are too large to send with it.

use axum::extract::{Path, State};

use super::{AdminState, ApiResult};
use crate::runtime::ops::model_input::Input;
use crate::runtime::ops::steps;

/// Answers with all that a model was sent in one call.
pub async fn call(
    State(admin): AdminState,
    Path((id, number)): Path<(String, String)>,
) -> ApiResult {
    let number = parse_number(&number)?;
    let watched = admin.find_run(&id).await?;
    admin.respond(Input::of(&admin.store, &watched.run, number, &admin.redactor).await?)
}

/// Answers with one step, whose text is not cut.
pub async fn step(
    State(admin): AdminState,
    Path((id, number)): Path<(String, String)>,
) -> ApiResult {
    let number = parse_number(&number)?;
    let watched = admin.find_run(&id).await?;
    admin.respond(steps::uncut(&admin.store, &watched.run, number, &admin.redactor).await?)
}

fn parse_number(text: &str) -> anyhow::Result<usize> {
    text.parse().map_err(|_| {
        anyhow::anyhow!("{text:?} is not a number; calls and steps are counted from 1")
    })
}
