//! `--json`, and the one way in which a list is printed.

use serde::Serialize;

use crate::app::terminal::Terminal;

#[derive(Clone, Copy, clap::Args)]
pub struct Format {
    /// Print JSON, one object a line
    #[arg(long)]
    pub json: bool,
}

impl Format {
    /// One object a line, or else a table, or `if_none` in place of an empty table.
    pub fn list<T: Serialize, const N: usize>(
        self,
        terminal: &Terminal,
        items: &[T],
        if_none: &str,
        heading: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> anyhow::Result<()> {
        match items {
            _ if self.json => items.iter().try_for_each(|item| terminal.json(item))?,
            [] => terminal.say(if_none),
            _ => terminal.table(heading, items.iter().map(row)),
        }
        Ok(())
    }
}
