//! Turns what a tool or a command wrote into what git should store, so that a diff holds only what was meant.

use std::collections::HashSet;

use ratchetd_core::fault::Fault;
use ratchetd_core::run::{Changes, File, Mode};

use super::attributes::{FileAttributes, TextAttribute};
use super::lfs::Pointer;
use super::{Base, Workspace, line_endings};

/// The words that follow a path, to tell the model why its write was refused.
pub const IN_LFS: &str = "is stored in Git LFS, which cannot be written to from here";

/// Who wrote a file.
#[derive(Clone, Copy, PartialEq)]
pub enum Writer {
    /// A model cannot see line endings or a byte-order mark, so it never means to change them.
    Model,
    /// A command that changes only those, as `dos2unix` does, means to change them.
    Command,
}

pub struct Normalized {
    pub changes: Changes,
    /// The paths that were left out, since they belong in LFS.
    pub in_lfs: Vec<String>,
}

impl Workspace<'_> {
    /// Converts `written` to what git should store, and drops the files that then turn out to be unchanged.
    pub async fn normalize(&self, written: Changes, writer: Writer) -> Result<Normalized, Fault> {
        let mut normalized = Normalized {
            changes: Changes::new(),
            in_lfs: Vec::new(),
        };
        if written.is_empty() {
            return Ok(normalized);
        }
        // The same command may have changed `.gitattributes`.
        let mut all_changes = self.changes.clone();
        all_changes.extend(written.clone());
        let attributes = self.with(&all_changes).attributes().await?;
        let mut old_files = self.files_at(written.keys().map(String::as_str)).await?;
        let mut committed_pointers = None;
        for (path, after) in written {
            let before = old_files.remove(&path);
            let attributes = attributes.for_path(&path);
            let after = match after {
                // An LFS file can be moved or copied, since the server has its content already.
                Some(file) if attributes.is_lfs && file.mode != Mode::Link => {
                    let pointer = Pointer::parse(&file)
                        .unwrap_or_else(|| Pointer::for_content(&file.content));
                    let known = match &committed_pointers {
                        Some(known) => known,
                        None => committed_pointers.insert(self.lfs_pointers().await?),
                    };
                    if !known.contains(&pointer) {
                        normalized.in_lfs.push(path);
                        continue;
                    }
                    Some(pointer.as_file(file.mode))
                }
                Some(file) => Some(as_stored(file, before.as_ref(), attributes, writer)),
                None => None,
            };
            if after != before {
                normalized.changes.insert(path, after);
            }
        }
        Ok(normalized)
    }

    /// Returns the LFS pointers that are committed in the run's repository.
    async fn lfs_pointers(&self) -> Result<HashSet<Pointer>, Fault> {
        let unchanged = Changes::new();
        let committed = self.with(&unchanged);
        let attributes = committed.attributes().await?;
        let paths = self.base().into_iter().flat_map(Base::files);
        let paths = paths.map(|(path, ..)| path);
        let files = committed.files_at(paths.filter(|path| attributes.for_path(path).is_lfs));
        Ok(files.await?.values().filter_map(Pointer::parse).collect())
    }
}

/// Returns `after` with the line endings that git should store. `before` is the file that it replaces.
fn as_stored(
    after: File,
    before: Option<&File>,
    attributes: FileAttributes,
    writer: Writer,
) -> File {
    let mut content = after.content.to_vec();
    let is_text = |file: &File| file.mode != Mode::Link && !file.content.contains(&0);
    if let Some(before) = before
        && is_text(before)
        && is_text(&after)
    {
        let keeps_style = match writer {
            Writer::Model => true,
            Writer::Command => {
                attributes.text != TextAttribute::Never
                    && line_endings::differ_beyond_style(&before.content, &content)
            }
        };
        if keeps_style {
            content = line_endings::in_style_of(&before.content, content);
        }
    }
    if attributes.is_stored_with_lf(&after, before) {
        content = line_endings::to_lf(&content);
    }
    File {
        mode: after.mode,
        content: content.into(),
    }
}
