//! Decides which of a reviewer's findings reach people, and words the review.
//!
//! The agent only claims. After its answer, [`Reviewing::next_task`] names one piece of verification at a time, and the
//! worker records each result as a [`Progress`]. So a crash repeats only the piece that was under way.
//!
//! | Module | Job |
//! |---|---|
//! | `finding` | What is kept of a finding for later reviews |
//! | `command` | Tells a command that runs code from one that only reads text |
//! | `case` | The evidence on one finding, and what follows from it |
//! | `state` | The order of the work, and the journal's part in it |
//! | `excerpt` | Picks the part of long tests that a command or its output names |
//! | `wording` | The review, and what the agent is told before it starts |

mod case;
mod command;
mod excerpt;
mod finding;
mod state;
#[cfg(test)]
mod tests;

mod wording;

pub use case::{Answer, Case, Checks, CommandRun, Criterion, Side, Verdict};
pub use excerpt::excerpt_of_tests;
pub use finding::{EarlierFinding, KeptFinding, Reproduction};
pub use state::{Conclusion, Progress, Reviewing, Scope, Subject, Task};

pub use wording::briefing;

pub use crate::review_finding::Finding;

/// A reviewer may report this many findings in one run.
pub const MAX_FINDINGS: usize = 20;
/// One review holds this many findings that are not proven.
pub const MAX_UNPROVEN: usize = 3;
