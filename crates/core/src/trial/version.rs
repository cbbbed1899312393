//! One line of `harness log`. The fields are part of its JSON output.

use serde::{Deserialize, Serialize};

use crate::event::Timestamp;
use crate::id::HarnessId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub harness: HarnessId,
    pub at: Timestamp,
    /// What made this version: `folder`, `promotion` or `rollback`.
    pub cause: String,
    pub proposal: Option<String>,
    /// Who accepted the proposal or rolled it back.
    pub by: Option<String>,
}

impl Version {
    pub const FOLDER: &str = "folder";
    pub const PROMOTION: &str = "promotion";
    pub const ROLLBACK: &str = "rollback";
}
