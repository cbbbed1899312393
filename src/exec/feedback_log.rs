//! `feedback_record.jsonl`: every command's record, for tools that follow a file. The journal is the truth.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::run::CommandRecord;

const NAME: &str = "feedback_record.jsonl";
const LARGEST_FILE: u64 = 1_000_000;
/// The current one, and `.1` to `.4`.
const FILES: usize = 5;

pub struct FeedbackLog {
    folder: PathBuf,
}

impl FeedbackLog {
    pub fn new(data_dir: &Path) -> Self {
        Self { folder: data_dir.to_owned() }
    }

    pub fn append(&self, record: &CommandRecord) {
        if let Err(error) = self.try_append(record) {
            tracing::warn!(%error, "cannot write {NAME}");
        }
    }

    fn try_append(&self, record: &CommandRecord) -> io::Result<()> {
        let line = serde_json::to_string(record)? + "\n";
        // A command's own worker may be writing too.
        let turn = File::open(&self.folder)?;
        turn.lock()?;
        if fs::metadata(self.file(0)).is_ok_and(|file| file.len() + line.len() as u64 > LARGEST_FILE) {
            for age in (1..FILES).rev().filter(|age| self.file(age - 1).exists()) {
                fs::rename(self.file(age - 1), self.file(age))?;
            }
        }
        File::options().create(true).append(true).open(self.file(0))?.write_all(line.as_bytes())
    }

    fn file(&self, age: usize) -> PathBuf {
        self.folder.join(if age == 0 { NAME.to_owned() } else { format!("{NAME}.{age}") })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_files_of_a_megabyte_are_kept_newest_first() {
        let folder = tempfile::tempdir().unwrap();
        let log = FeedbackLog::new(folder.path());
        for number in 0..14 {
            let record = CommandRecord::new(vec![number.to_string()], String::new(), None, &[]);
            log.append(&CommandRecord { stdout_tail: "x".repeat(400_000), ..record });
        }
        let commands = |age| -> Vec<String> {
            let text = fs::read_to_string(log.file(age)).unwrap();
            text.lines()
                .map(|line| serde_json::from_str::<CommandRecord>(line).unwrap().command.concat())
                .collect()
        };
        assert_eq!([0, 1, 4].map(commands), [["12", "13"], ["10", "11"], ["4", "5"]]);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), FILES);
    }
}
