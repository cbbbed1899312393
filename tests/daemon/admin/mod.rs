//! The dashboard, the API, metrics and telemetry.

mod actions;
mod api;
mod approvals;
mod audit;
mod figures;
mod ignored;
pub mod inputs;
mod sessions;
mod telemetry;
mod tokens;
