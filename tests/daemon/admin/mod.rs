//! The dashboard, the API, metrics and telemetry.

mod actions;
mod api;
mod sessions;
mod telemetry;
