//! Calling models.

mod apis;
mod clouds;
mod dialects;
mod lost_calls;
mod replies;
