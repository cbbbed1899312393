//! Slack. The format and delivery of replies are tested in `runtime::replies`.

mod attachments;
mod discussion;
mod intake;
mod missed_events;
mod post_replies;
mod refusals;
mod socket_mode;
mod tools;
