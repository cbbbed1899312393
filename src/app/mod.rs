//! The command line, and the wiring of the daemon.

mod cli;
mod daemon;
mod demo;
mod doctor;
mod init;
mod local_loop;
mod terminal;

pub use cli::main;
