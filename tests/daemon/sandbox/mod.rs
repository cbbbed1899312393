//! Running commands, and what they can reach.

mod commands;
mod confinement;
mod downloads;
