//! Takes a request from the queue to its reply.

pub mod activity;
pub mod ignored;
pub mod intake;
pub mod ops;
pub mod outbox;
pub mod pulls;
pub mod watchdog;
pub mod worker;
