//! The command line.

mod commands;
mod demo;
mod doctor;
mod engines;
mod forges;
mod init;
mod local_loop;
mod operating;
