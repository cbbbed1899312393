//! The life of a request, from its acceptance to its reply.

mod approvals;
mod briefing;
mod budgets;
mod chaos;
mod clusters;
mod effects;
mod failures;

mod pause;
mod recovery;
mod replies;
mod schedules;
mod steering;
mod threads;
mod watchdog;
