//! The `--json` flag, and the printing of lists and table cells.

use serde::Serialize;

use crate::app::terminal::Terminal;

#[derive(Clone, Copy, clap::Args)]
pub struct Format {
    /// Print JSON, one object a line
    #[arg(long)]
    pub json: bool,
}

impl Format {
    /// Prints `items` as JSON lines or as a table. An empty table is replaced by `if_empty`.
    pub fn print_list<T: Serialize, const N: usize>(
        self,
        terminal: &Terminal,
        items: &[T],
        if_empty: &str,
        heading: [&str; N],
        row: impl Fn(&T) -> [String; N],
    ) -> anyhow::Result<()> {
        if self.json {
            terminal.print_json_lines(items)?;
        } else if items.is_empty() {
            terminal.print(if_empty);
        } else {
            terminal.print_table(heading, items.iter().map(row));
        }
        Ok(())
    }
}

/// Formats a table cell, with a dash for a missing value.
pub fn or_dash(value: Option<impl ToString>) -> String {
    match value {
        Some(value) => value.to_string(),
        None => "-".to_owned(),
    }
}
