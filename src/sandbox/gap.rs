//! The ways in which the sandbox falls short on a machine that lacks namespaces or a recent kernel.

use std::fmt;

use ratchetd_core::text::join;
use serde::{Deserialize, Serialize};

/// Something that a confined command can still do on this machine, or a feature that it has to do without.
#[derive(Serialize, Deserialize)]
pub enum Gap {
    FileMetadata,
    ProcessList,
    FileTruncation,
    Signals,
    LoopbackPorts,
    /// Sockets cannot be confined, so they are all refused. Commands can neither install packages nor listen.
    NoSockets {
        /// What the operator can do about it.
        remedy: String,
    },
}

impl Gap {
    /// Describes several gaps in one line.
    pub fn join(gaps: &[Self]) -> String {
        join(gaps, "; ")
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FileMetadata => {
                f.write_str("changing the mode, times and attributes of this user's other files")
            }
            Self::ProcessList => f.write_str("seeing the names and arguments of other processes"),
            Self::FileTruncation => f.write_str("truncating this user's other files"),
            Self::Signals => f.write_str("signalling this user's other processes"),
            Self::LoopbackPorts => f.write_str("taking a free port on this machine's loopback"),
            Self::NoSockets { remedy } => write!(f, "commands can open no socket: {remedy}"),
        }
    }
}
