//! The records that outlast any one run: an agent's health, spending and experience, and the cluster's incidents.

mod experience;
mod health;
mod incidents;
mod spending;

pub use experience::Experience;
pub use health::{Health, Sample};
pub use incidents::{Incident, Incidents, Symptoms};
pub use spending::{Day, Spent};
