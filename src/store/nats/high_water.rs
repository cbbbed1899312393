//! The highest sequence that a stream has acknowledged to this process, kept in a file outside the stream.
//!
//! A server that finds a damaged block truncates it silently, and gives the lost sequences out again. Only a record
//! that is kept elsewhere can show that. The file is written after the acknowledgement and is not synced, so it can
//! be behind the stream, but never ahead of a healthy one.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The mark reads as 0 and ignores writes until [`HighWaterMark::open`] gives it a file.
#[derive(Default)]
pub struct HighWaterMark(Mutex<Option<MarkFile>>);

struct MarkFile {
    file: File,
    highest: u64,
    is_checked: bool,
}

impl HighWaterMark {
    /// Unless `is_checked`, the mark is written but reads as 0. A command on a daemon's server needs that, because a
    /// restore would look like a loss to it.
    pub fn open(&self, path: &Path, is_checked: bool) -> std::io::Result<()> {
        let file = File::options()
            .create(true)
            .read(true)
            .write(true)
            .truncate(false)
            .open(path)?;
        let highest = decode(&std::fs::read(path)?).unwrap_or(0);
        *self.lock() = Some(MarkFile {
            file,
            highest,
            is_checked,
        });
        Ok(())
    }

    pub fn get(&self) -> u64 {
        match &*self.lock() {
            Some(mark) if mark.is_checked => mark.highest,
            _ => 0,
        }
    }

    pub fn raise(&self, sequence: u64) {
        if let Some(mark) = &mut *self.lock()
            && sequence > mark.highest
        {
            mark.set(sequence);
        }
    }

    /// Sets the mark even if that lowers it. This is only for a stream whose lost sequences may be used again.
    pub fn reset(&self, sequence: u64) {
        if let Some(mark) = &mut *self.lock() {
            mark.set(sequence);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Option<MarkFile>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl MarkFile {
    fn set(&mut self, sequence: u64) {
        self.highest = sequence;
        // A failed write only leaves the file behind the stream, which is safe.
        self.file.write_all_at(&encode(sequence), 0).ok();
    }
}

/// The file holds the number and its complement, so that damage to it is not mistaken for damage to the stream.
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
    fn a_file_with_any_bit_flipped_is_ignored() {
        assert_eq!(decode(&encode(24)), Some(24));
        for bit in 0..128 {
            let mut bytes = encode(24);
            bytes[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(decode(&bytes), None);
        }
    }
}
