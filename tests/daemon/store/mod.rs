//! The store, and the server behind it.

mod backup;
mod damage;
mod differences;
mod lists;
mod retention;
mod server;
