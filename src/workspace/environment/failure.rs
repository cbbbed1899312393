//! A set-up that failed: what caused that, and how it is reported. Snapshots store these.

use ratchetd_core::fault::Fault;
use ratchetd_core::harness::REPOSITORY_FILE;
use ratchetd_core::project::StepGroup;
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub struct SetupFailure {
    pub group: StepGroup,
    /// The words that complete "the setup command failed,".
    #[serde(rename = "complaint")]
    pub(super) detail: String,

    pub blame: Blame,
    pub(super) was_refused_a_host: bool,
}

/// Why a set-up failed, which decides whether the failure counts against the attempt.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Blame {
    /// The set-up fails on the default branch too.
    DefaultBranch,
    /// The run's changes broke the set-up.
    Change,
    /// The set-up needs a host that it may reach only on the default branch.
    #[serde(rename = "Rights")]
    NeedsGrant,
    /// The set-up needs a privilege that a fork's code does not have.
    Fork,
}

impl SetupFailure {
    pub fn describe(&self) -> String {
        format!("the setup command failed, {}", self.detail)
    }

    pub fn as_fault(&self) -> Fault {
        let description = self.describe();
        match self.blame {
            Blame::DefaultBranch | Blame::Change => Fault::permanent(
                description,
                format!(
                    "Fix the repository or the machine, or say how it is set up in {REPOSITORY_FILE} or in the \
                     agent's `setup`."
                ),
            ),
            Blame::NeedsGrant => Fault::permanent(
                format!("the checks are unverified, since on the changed files {description}"),
                "Only the default branch's setup reaches other hosts. Add that one to commands.hosts.",
            ),
            Blame::Fork => Fault::permanent(
                format!("this fork's checks are unverified, since {description}"),
                "Name what a fork may have in commands.forks.",
            ),
        }
    }
}
