//! The stored format of a run: its entries, and all that they hold.
//!
//! Older stores must stay readable, so the names that serde writes never change. Where a name in the code differs
//! from the stored one, `#[serde(rename)]` says so.

mod audience;
mod changes;
mod command;
mod difference;
mod engine;
mod entry;
mod grade;
mod memory;
mod proof;
mod question;
mod stop;
mod target;

pub use audience::{Audience, Readers};
pub use changes::{Changes, Edit, Edits, File, Mode, as_text};
pub use command::CommandRecord;
pub use difference::Differences;
pub use engine::{EngineCall, EngineMessage, EngineTool, EngineUpdate, PlanItem, WorkStatus};
pub use entry::{ConventionFiles, Entry, FIRST_FORMAT, FORMAT, Fact, HookRuling, SubagentTask};
pub use grade::{Decider, Grade, GradeOutcome, Vote};
pub use memory::Memory;
pub use proof::{Alteration, Altered, Names, Proof, Ruling};
pub use question::{Question, Subject};
pub use stop::{Ending, Halt, Status, Stop};
pub use target::{BRANCH_PREFIX, Pin, Pull, PullState, Push, Remote, Withheld};
