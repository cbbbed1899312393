//! What a person thought of an answer.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rating {
    /// Who gave the rating.
    pub by: String,
    pub is_good: bool,
    pub note: String,
}
