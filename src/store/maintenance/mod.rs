//! Keeps the store itself in order: its health, the detection of damage, retention and backups.
//!
//! Damage is only found here. The runtime repairs it from the journals, and `docs/storage.md` says how far.

mod backup;
mod census;
mod health;
mod retention;
mod scrub;

pub use backup::Backups;
pub use census::Census;
pub use health::{HealthState, StoreHealth};
pub use retention::Sweeper;
pub use scrub::{Scrub, Scrubber};
