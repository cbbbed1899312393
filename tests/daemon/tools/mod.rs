//! The tools that an agent calls. Those that read a service are tested under `integrations`.

mod commands;
mod extensions;
mod fetch_url;
mod files;
mod oversized;
mod reading;
