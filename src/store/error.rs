//! Why an operation on the store failed.

use ratchetd_core::fault::Fault;
use ratchetd_core::run::IllegalEntry;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the store is not answering: {0}")]
    Unavailable(String),
    #[error("the disk of data_dir is full, so no new request is taken; free some space")]
    Full,
    /// A compare-and-set failed, because the subject has changed since it was read.
    #[error("another writer got there first")]
    Conflict,
    #[error(
        "{subject} has format version {version}, which is newer than this ratchetd; upgrade it"
    )]
    NewerFormat { subject: String, version: u32 },
    #[error("the stored data is damaged: {0}")]
    Damaged(String),
}

impl Error {
    pub(super) fn unavailable(error: impl std::fmt::Display) -> Self {
        Self::Unavailable(error.to_string())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::transient(error.to_string())
    }
}

impl From<IllegalEntry> for Error {
    fn from(error: IllegalEntry) -> Self {
        Self::Damaged(error.to_string())
    }
}
