//! The ways in which an action can end without a fact.

use ratchetd_core::conversation::Usage;
use ratchetd_core::fault::Fault;
use ratchetd_core::run::{Halt, Stop, Subject};

use crate::model;

pub enum Interruption {
    Fault(Fault),
    /// The fault came after money was spent.
    PaidFault(Fault, Usage),
    Stop(Stop),
    /// A person must answer before the action can go on.
    Ask(Subject),
}

impl From<Fault> for Interruption {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl From<model::Error> for Interruption {
    fn from(error: model::Error) -> Self {
        match error {
            model::Error::ContextFull { other_limit: None } => {
                Self::Stop(Stop::Halted(Halt::ContextFull))
            }
            model::Error::ContextFull {
                other_limit: Some(fault),
            }
            | model::Error::Fault(fault) => Self::Fault(fault),
        }
    }
}

/// The run asked for a step without what that step needs, which the fold should make impossible.
pub fn inconsistent_journal() -> Fault {
    Fault::permanent(
        "the run's journal does not support its next step",
        "Make the request again.",
    )
}
