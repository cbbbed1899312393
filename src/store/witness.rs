//! The highest sequence that a stream has acknowledged to this process, kept in a file outside the stream.
//!
//! A server that finds a damaged block cuts it short, says nothing, and gives the lost sequences out again. Only a
//! record that is kept elsewhere can show that. The file is written after the acknowledgement and is not synced, so
//! it can be behind the stream, and never ahead of a sound one.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// It knows nothing until it has been given a file.
#[derive(Default)]
pub(super) struct Witness(Mutex<Option<Kept>>);

struct Kept {
    file: File,
    highest: u64,
    is_compared: bool,
}

impl Witness {
    /// A command on a daemon's server only writes the file, since to it a restore would look like a loss.
    pub fn keep_in(&self, path: &Path, is_compared: bool) -> std::io::Result<()> {
        let mut options = File::options();
        let file = options
            .create(true)
            .read(true)
            .write(true)
            .truncate(false)
            .open(path)?;
        let highest = decode(&std::fs::read(path)?).unwrap_or(0);
        *self.kept() = Some(Kept {
            file,
            highest,
            is_compared,
        });
        Ok(())
    }

    pub fn highest(&self) -> u64 {
        let kept = self.kept();
        kept.as_ref()
            .filter(|it| it.is_compared)
            .map_or(0, |it| it.highest)
    }

    pub fn note(&self, sequence: u64) {
        if let Some(kept) = self.kept().as_mut().filter(|it| sequence > it.highest) {
            kept.set(sequence);
        }
    }

    /// For a stream whose lost sequences may be used again.
    pub fn rewind(&self, sequence: u64) {
        if let Some(kept) = self.kept().as_mut() {
            kept.set(sequence);
        }
    }

    fn kept(&self) -> MutexGuard<'_, Option<Kept>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Kept {
    fn set(&mut self, sequence: u64) {
        self.highest = sequence;
        // A write that fails only leaves the file behind.
        self.file.write_all_at(&encode(sequence), 0).ok();
    }
}

/// The number and its complement, so that damage to this file is not taken for damage to the stream.
fn encode(sequence: u64) -> Vec<u8> {
    [sequence.to_be_bytes(), (!sequence).to_be_bytes()].concat()
}

fn decode(bytes: &[u8]) -> Option<u64> {
    let sequence = u64::from_be_bytes(*bytes.first_chunk()?);
    (bytes == encode(sequence)).then_some(sequence)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_with_any_bit_flipped_witnesses_nothing() {
        assert_eq!(decode(&encode(24)), Some(24));
        for bit in 0..128 {
            let mut bytes = encode(24);
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(decode(&bytes), None);
        }
    }
}
