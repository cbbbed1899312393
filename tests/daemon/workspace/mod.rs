//! Checkouts, environments, changes and publishing.

mod changes;
mod checkouts;
mod environments;
mod projects;
mod publishing;
