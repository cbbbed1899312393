//! A file of JSON lines that is rotated, for tools that follow a file. Several processes may write to it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// This counts the current file, and the older ones that end in `.1` to `.4`.
const MAX_FILES: usize = 5;

#[derive(Clone)]
pub struct Rotated {
    pub path: PathBuf,
    /// The file is rotated before a line would take it over this many bytes.
    pub largest_file: u64,
}

impl Rotated {
    pub fn append(&self, record: &impl serde::Serialize) -> io::Result<()> {
        let line = serde_json::to_string(record)? + "\n";
        // The folder is locked rather than the file, because rotation renames the file.
        let folder_lock = File::open(self.path.parent().unwrap_or(Path::new("/")))?;
        folder_lock.lock()?;
        if fs::metadata(&self.path)
            .is_ok_and(|file| file.len() + line.len() as u64 > self.largest_file)
        {
            for age in (1..MAX_FILES)
                .rev()
                .filter(|age| self.file(age - 1).exists())
            {
                fs::rename(self.file(age - 1), self.file(age))?;
            }
        }
        File::options()
            .create(true)
            .append(true)
            .open(&self.path)?
            .write_all(line.as_bytes())
    }

    fn file(&self, age: usize) -> PathBuf {
        if age == 0 {
            self.path.clone()
        } else {
            self.path.with_added_extension(age.to_string())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_newest_five_files_are_kept_and_no_line_is_split() {
        let folder = tempfile::tempdir().unwrap();
        let log = Rotated {
            path: folder.path().join("log.jsonl"),
            largest_file: 7,
        };
        (10..30).for_each(|number| log.append(&number).unwrap());
        let files: Vec<_> = (0..6)
            .map(|age| fs::read_to_string(log.file(age)).unwrap_or_default())
            .collect();
        assert_eq!(
            files,
            [
                "28\n29\n", "26\n27\n", "24\n25\n", "22\n23\n", "20\n21\n", ""
            ]
        );
        assert!(folder.path().join("log.jsonl.4").exists());
    }
}
