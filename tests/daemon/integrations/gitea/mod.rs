//! What is particular to Gitea, on a real server. What every forge does is tested in `forge`.

mod client;
mod intake;
