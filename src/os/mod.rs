//! Small helpers around the operating system.

pub mod jsonl;
pub mod process;
pub mod short_command;
pub mod shutdown;

/// Returns an ID for something that has nothing to be named after. It is unique, but not secret.
pub fn nonce() -> String {
    format!("{:016x}", fastrand::u64(..))
}
