//! The services that requests come from and results go to.

mod calendar;
mod forge;
mod gitea;
mod github;
mod mail;
mod slack;
mod webhook;
