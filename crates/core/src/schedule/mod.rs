//! When a schedule fires, and how it catches up after downtime.

mod cursor;
mod timetable;

pub use cursor::{Cursor, Due, Firing};
pub use timetable::{ActiveHours, Cron, Timetable};
