//! A decision on a proposal, with all that is needed to carry it out.

use serde::{Deserialize, Serialize};

use super::{Overlay, State};
use crate::event::Timestamp;
use crate::id::HarnessId;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Decision {
    pub proposal: String,
    /// The proposal's stored state before the decision. No proposal returns to a state that it has left.
    pub from: State,
    pub to: State,
    pub by: String,
    pub at: Timestamp,
    pub note: Option<String>,
    /// The overlay that the proposal's file has from now on, if that changes.
    pub overlay: Option<Overlay>,
    /// The harness that the agent has afterwards. A rejection makes no new version, and has none.
    pub harness: Option<HarnessId>,
}
