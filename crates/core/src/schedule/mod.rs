//! When a schedule fires, and what it owes after downtime.

mod cursor;
mod timetable;

pub use cursor::{Cursor, Firing, Owed};
pub use timetable::{Cron, Hours, Timetable};
