//! Tests of the rules that span several of a run's subjects.

pub(super) mod fixtures;
mod recovery;
mod rounds;
mod simulation;
mod steps;
mod thread;
