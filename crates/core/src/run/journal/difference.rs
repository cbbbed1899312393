//! A changed file as the journal stores it: what to copy from the run's previous version of the file, and what to add.
//!
//! Only [`crate::run::Run::apply`] rebuilds the whole file, so neither the store nor a run's entries hold a copy for
//! each edit.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Changes, EngineUpdate, Entry, Fact, File, Mode, as_text};

/// The format that first had differences. An earlier build would take them for no change, so it must refuse them.
const FORMAT_WITH_DIFFERENCES: u32 = 2;
/// A smaller file is stored whole.
const MIN_FILE_BYTES: usize = 1024;
/// About this much is stored for each piece, so a shorter stretch is not worth copying.
const BYTES_PER_PIECE: usize = 32;

/// The differences by path.
pub type Differences = BTreeMap<String, Difference>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Difference {
    mode: Mode,
    pieces: Vec<Piece>,
    /// The digest of the file that the pieces make. With it, a wrong base cannot give a wrong file.
    sha256: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Piece {
    /// The bytes of the base from the first offset up to the second.
    Copy(usize, usize),
    Text(String),
    Base64(String),
}

impl Entry {
    /// Moves each of the fact's files to `differences`, if it is much smaller as a difference from the one in `files`.
    pub(in crate::run) fn with_differences_from(mut self, files: &Changes) -> Self {
        let Some(changes) = self.fact.changes_mut() else {
            return self;
        };
        for (path, file) in changes.iter() {
            if let Some(file) = file
                && let Some(Some(base)) = files.get(path)
                && let Some(difference) = Difference::between(&base.content, file)
            {
                self.differences.insert(path.clone(), difference);
                self.v = FORMAT_WITH_DIFFERENCES;
            }
        }
        changes.retain(|path, _| !self.differences.contains_key(path));
        self
    }

    /// Puts each file back in the fact. Returns `None` unless `files` are those that the differences were taken from.
    pub(in crate::run) fn with_whole_files(&self, files: &Changes) -> Option<Cow<'_, Self>> {
        if self.differences.is_empty() {
            return Some(Cow::Borrowed(self));
        }
        let mut whole = self.clone();
        for (path, difference) in std::mem::take(&mut whole.differences) {
            let base = files.get(&path)?.as_ref()?;
            let file = difference.apply(&base.content)?;
            whole.fact.changes_mut()?.insert(path, Some(file));
        }
        Some(Cow::Owned(whole))
    }
}

impl Fact {
    /// A sub-agent's changes are not included, because they are in an entry of its own.
    fn changes_mut(&mut self) -> Option<&mut Changes> {
        match self {
            Self::ToolReturned { changes, .. }
            | Self::EngineRan { changes, .. }
            | Self::Rebased { changes, .. } => Some(changes),
            Self::EngineUpdate(update) => match &mut **update {
                EngineUpdate::Paused { changes, .. } => Some(changes),
                _ => None,
            },
            _ => None,
        }
    }
}

impl Difference {
    /// Returns `None` unless the difference is under half the size of `file`.
    fn between(base: &[u8], file: &File) -> Option<Self> {
        let content = &file.content[..];
        if content.len() < MIN_FILE_BYTES {
            return None;
        }
        let shared = shared_stretches(base, content);
        let copied: usize = shared.iter().map(|stretch| stretch.length).sum();
        let size = content.len() - copied + 2 * shared.len() * BYTES_PER_PIECE;
        if size > content.len() / 2 {
            return None;
        }
        let mut pieces = Vec::new();
        let mut done = 0;
        for stretch in shared {
            pieces.extend(Piece::adding(&content[done..stretch.in_new]));
            pieces.push(Piece::Copy(
                stretch.in_base,
                stretch.in_base + stretch.length,
            ));
            done = stretch.in_new + stretch.length;
        }
        pieces.extend(Piece::adding(&content[done..]));
        Some(Self {
            mode: file.mode,
            pieces,
            sha256: sha256(content),
        })
    }

    /// Returns `None` if the result is not the file that was stored.
    fn apply(&self, base: &[u8]) -> Option<File> {
        let mut parts: Vec<Cow<'_, [u8]>> = Vec::new();
        for piece in &self.pieces {
            parts.push(match piece {
                Piece::Copy(start, end) => Cow::Borrowed(base.get(*start..*end)?),
                Piece::Text(text) => Cow::Borrowed(text.as_bytes()),
                Piece::Base64(encoded) => Cow::Owned(STANDARD.decode(encoded).ok()?),
            });
        }
        let content: Vec<u8> = parts.concat();
        if sha256(&content) != self.sha256 {
            return None;
        }
        Some(File {
            mode: self.mode,
            content: content.into(),
        })
    }
}

impl Piece {
    fn adding(bytes: &[u8]) -> Option<Self> {
        match as_text(bytes) {
            Some("") => None,
            Some(text) => Some(Self::Text(text.to_owned())),
            None => Some(Self::Base64(STANDARD.encode(bytes))),
        }
    }
}

/// Some bytes that two versions of a file share, with their offset in each.
struct Stretch {
    in_base: usize,
    in_new: usize,
    length: usize,
}

/// Finds what `new` shares with `base`, in the order of `new`: a common start, a common end, and between them any
/// stretch that begins with a whole line. It is not the shortest difference, but it takes linear time on any input.
fn shared_stretches(base: &[u8], new: &[u8]) -> Vec<Stretch> {
    let start = common_length(base.iter(), new.iter());
    let tail = common_length(base[start..].iter().rev(), new[start..].iter().rev());
    let base_end = base.len() - tail;
    let new_end = new.len() - tail;

    let mut line_offsets = HashMap::new();
    let mut offset = start;
    for line in lines(&base[start..base_end]) {
        line_offsets.entry(line).or_insert(offset);
        offset += line.len();
    }

    let mut shared = vec![Stretch {
        in_base: 0,
        in_new: 0,
        length: start,
    }];
    let mut in_new = start;
    while let Some(line) = lines(&new[in_new..new_end]).next() {
        if let Some(&in_base) = line_offsets.get(line)
            && let length = common_length(base[in_base..].iter(), new[in_new..new_end].iter())
            && length >= BYTES_PER_PIECE
        {
            shared.push(Stretch {
                in_base,
                in_new,
                length,
            });
            in_new += length;
        } else {
            in_new += line.len();
        }
    }
    shared.push(Stretch {
        in_base: base_end,
        in_new: new_end,
        length: tail,
    });
    shared.retain(|stretch| stretch.length > 0);
    shared
}

fn lines(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n')
}

fn common_length<'a>(a: impl Iterator<Item = &'a u8>, b: impl Iterator<Item = &'a u8>) -> usize {
    a.zip(b).take_while(|(a, b)| a == b).count()
}

fn sha256(content: &[u8]) -> String {
    hex::encode(&Sha256::digest(content)[..])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn page() -> String {
        (0..2000)
            .map(|number| format!("línea {number}\n"))
            .collect()
    }

    fn file(content: impl Into<Vec<u8>>) -> File {
        let content: Vec<u8> = content.into();
        File {
            mode: Mode::Executable,
            content: content.into(),
        }
    }

    #[test]
    fn small_edits_are_small_wherever_they_are() {
        let base = page();
        let (first_half, second_half) = base.split_at(base.find("línea 1000").unwrap());
        for edited in [
            base.clone(),
            base.replace("línea 700\n", "lìnea 700\n"),
            format!("first\n{}last", base.replace("línea 900\n", "\0")),
            format!("{second_half}{first_half}"),
        ] {
            let edited = file(edited);
            let difference = Difference::between(base.as_bytes(), &edited).unwrap();
            let stored = serde_json::to_string(&difference).unwrap();
            assert!(stored.len() < 400, "{stored}");
            let read: Difference = serde_json::from_str(&stored).unwrap();
            assert_eq!(read.apply(base.as_bytes()), Some(edited));
        }
    }

    #[test]
    fn a_rewritten_file_is_stored_whole() {
        let rewritten = file(page().to_uppercase());
        assert!(Difference::between(page().as_bytes(), &rewritten).is_none());
    }

    #[test]
    fn a_wrong_base_gives_no_file() {
        let base = page();
        let difference = Difference::between(base.as_bytes(), &file(page() + "end")).unwrap();
        for wrong in [base.replace("línea 5\n", "línea X\n"), "short".to_owned()] {
            assert_eq!(difference.apply(wrong.as_bytes()), None);
        }
    }

    proptest! {
        #[test]
        fn any_edits_come_back_exactly(
            edits in prop::collection::vec((0..20_000usize, 0..200usize, any::<Vec<u8>>()), 0..8),
        ) {
            let base = page().into_bytes();
            let mut edited = base.clone();
            for (at, removed, added) in edits {
                drop(edited.splice(at..at + removed, added));
            }
            let edited = file(edited);
            let difference = Difference::between(&base, &edited).unwrap();
            prop_assert_eq!(difference.apply(&base), Some(edited));
        }
    }
}
