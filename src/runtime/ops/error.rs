//! The errors that the API answers with a status of their own.

/// An action that is not allowed as things stand. It has changed nothing.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refused(pub String);

/// The item that was asked for does not exist. The API answers this with 404.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Missing(pub String);

impl Missing {
    pub(super) fn run(id: &str) -> Self {
        Self(format!(
            "there is no run {id:?}; `ratchetd runs list` shows the IDs"
        ))
    }

    pub fn swept(id: &str) -> Self {
        Self(format!(
            "run {id} is older than retention.runs, and has been removed"
        ))
    }
}
