//! Turns what a tool or a command wrote into what git should store, so that a diff holds only what was meant.

use std::collections::HashSet;

use ratchetd_core::fault::Fault;
use ratchetd_core::run::{Changes, File, Mode};

use super::attributes::{FileAttributes, Text};
use super::lfs::Pointer;
use super::{Base, Workspace};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
pub const IN_LFS: &str = "is stored in Git LFS, which cannot be written to from here";

#[derive(Clone, Copy, PartialEq)]
pub enum Writer {
    /// It cannot see line ends or a byte-order mark, so it never means to change them.
    Model,
    /// A command that changes only those, as `dos2unix` does, means to.
    Command,
}

pub struct Conformed {
    pub changes: Changes,
    /// The paths that were left out, since they belong in LFS.
    pub in_lfs: Vec<String>,
}

impl Workspace<'_> {
    /// `written` as git should store it, less whatever then changes nothing.
    pub async fn conform(&self, written: Changes, writer: Writer) -> Result<Conformed, Fault> {
        let mut conformed = Conformed {
            changes: Changes::new(),
            in_lfs: Vec::new(),
        };
        if written.is_empty() {
            return Ok(conformed);
        }
        // The same command may have changed the rules.
        let mut together = self.changes.clone();
        together.extend(written.clone());
        let attributes = self.with(&together).attributes().await?;
        let mut befores = self.files_at(written.keys().map(String::as_str)).await?;
        let mut pointers = None;
        for (path, after) in written {
            let before = befores.remove(&path);
            let attributes = attributes.of(&path);
            let after = match after {
                // An LFS file can be moved or copied, since the server has its content already.
                Some(file) if attributes.is_lfs && file.mode != Mode::Link => {
                    let pointer = Pointer::of(&file).unwrap_or_else(|| Pointer::to(&file.content));
                    let known = match &pointers {
                        Some(known) => known,
                        None => pointers.insert(self.lfs_pointers().await?),
                    };
                    if !known.contains(&pointer) {
                        conformed.in_lfs.push(path);
                        continue;
                    }
                    Some(pointer.as_file(file.mode))
                }
                Some(file) => Some(stored(file, before.as_ref(), attributes, writer)),
                None => None,
            };
            if after != before {
                conformed.changes.insert(path, after);
            }
        }
        Ok(conformed)
    }

    async fn lfs_pointers(&self) -> Result<HashSet<Pointer>, Fault> {
        let unchanged = Changes::new();
        let committed = self.with(&unchanged);
        let attributes = committed.attributes().await?;
        let paths = self.base().into_iter().flat_map(Base::files);
        let paths = paths.map(|(path, ..)| path);
        let files = committed.files_at(paths.filter(|path| attributes.of(path).is_lfs));
        Ok(files.await?.values().filter_map(Pointer::of).collect())
    }
}

fn stored(after: File, before: Option<&File>, attributes: FileAttributes, writer: Writer) -> File {
    let mut content = after.content.to_vec();
    let is_text = |file: &File| file.mode != Mode::Link && !file.content.contains(&0);
    if let Some(before) = before.filter(|before| is_text(before) && is_text(&after)) {
        let changes_words = plain(&before.content) != plain(&content);
        let is_exact = attributes.text == Text::Never;
        if writer == Writer::Model || (changes_words && !is_exact) {
            content = in_style_of(&before.content, content);
        }
    }
    if attributes.normalizes(&after, before) {
        content = with_lf(&content);
    }
    File {
        mode: after.mode,
        content: content.into(),
    }
}

/// `content`, with the line ends and the byte-order mark of `before`. A file with mixed line ends has no style.
fn in_style_of(before: &[u8], mut content: Vec<u8>) -> Vec<u8> {
    if is_all_crlf(before) {
        content = with_crlf(&content);
    } else if before.contains(&b'\n') && !before.contains(&b'\r') && is_all_crlf(&content) {
        content = with_lf(&content);
    }
    if before.starts_with(BYTE_ORDER_MARK) && !content.starts_with(BYTE_ORDER_MARK) {
        content = [BYTE_ORDER_MARK, &content].concat();
    }
    content
}

fn plain(content: &[u8]) -> Vec<u8> {
    with_lf(content.strip_prefix(BYTE_ORDER_MARK).unwrap_or(content))
}

fn is_all_crlf(content: &[u8]) -> bool {
    content.contains(&b'\n') && with_crlf(content) == content
}

fn with_line_end(content: &[u8], end: &[u8]) -> Vec<u8> {
    let mut result = Vec::with_capacity(content.len());
    for line in content.split_inclusive(|byte| *byte == b'\n') {
        match line.strip_suffix(b"\n") {
            Some(text) => result.extend([text.strip_suffix(b"\r").unwrap_or(text), end].concat()),
            None => result.extend(line),
        }
    }
    result
}

fn with_lf(content: &[u8]) -> Vec<u8> {
    with_line_end(content, b"\n")
}

pub(super) fn with_crlf(content: &[u8]) -> Vec<u8> {
    with_line_end(content, b"\r\n")
}
