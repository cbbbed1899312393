//! The services that requests come from and results go to.

mod calendar;
mod github;
mod mail;
mod slack;
mod webhook;
