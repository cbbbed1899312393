//! The store, and the server behind it.

mod backup;
mod damage;
mod retention;
mod server;
