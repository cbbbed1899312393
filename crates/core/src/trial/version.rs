//! One line of `harness log`. These fields are public.

use serde::{Deserialize, Serialize};

use crate::event::Timestamp;
use crate::id::HarnessId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Version {
    pub harness: HarnessId,
    pub at: Timestamp,
    /// `folder`, `promotion` or `rollback`.
    pub cause: String,
    pub proposal: Option<String>,
    pub by: Option<String>,
}

impl Version {
    pub const FOLDER: &str = "folder";
    pub const PROMOTION: &str = "promotion";
    pub const ROLLBACK: &str = "rollback";
}
