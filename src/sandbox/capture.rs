//! Keeps the head and the tail of a stream of any size, redacted, in bounded memory.

use ratchetd_core::redact::Redactor;
use regex::regex;
use tokio::io::{AsyncRead, AsyncReadExt};

const MAX_HEAD_LINES: usize = 20;
const MAX_TAIL_LINES: usize = 80;
const MAX_HEAD_BYTES: usize = 4_000;
const MAX_TAIL_BYTES: usize = 12_000;
/// How much of each end is buffered. It is far more than is shown, so a secret that reaches into the shown part is
/// buffered whole, and can be redacted.
const BUFFER_BYTES: usize = 128 << 10;
/// The largest output that can be returned exactly as it was written.
pub const MAX_FULL_OUTPUT_BYTES: usize = 2 * BUFFER_BYTES;
/// The limit applies to each stream.
const MAX_TRANSCRIPT_MIB: usize = 32;

/// One of a command's output streams.
pub struct Capture<'a> {
    redactor: &'a Redactor,
    head: Vec<u8>,
    tail: Vec<u8>,
    /// How many newlines were discarded between the head and the tail. It is `None` if no byte was.
    dropped_newlines: Option<usize>,
    /// All of the stream, if that was asked for and it has not outgrown [`MAX_TRANSCRIPT_MIB`].
    transcript: Option<Vec<u8>>,
}

impl<'a> Capture<'a> {
    pub fn new(redactor: &'a Redactor, keeps_transcript: bool) -> Self {
        Self {
            redactor,
            head: Vec::new(),
            tail: Vec::new(),
            dropped_newlines: None,
            transcript: keeps_transcript.then(Vec::new),
        }
    }

    pub async fn read(&mut self, mut stream: impl AsyncRead + Unpin) {
        let mut chunk = vec![0; 64 << 10];
        while let Ok(size @ 1..) = stream.read(&mut chunk).await {
            self.push(&chunk[..size]);
        }
    }

    fn push(&mut self, chunk: &[u8]) {
        self.transcript
            .take_if(|kept| kept.len() + chunk.len() > MAX_TRANSCRIPT_MIB << 20);
        if let Some(kept) = &mut self.transcript {
            kept.extend_from_slice(chunk);
        }
        let (head, tail) = chunk.split_at(chunk.len().min(BUFFER_BYTES - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend_from_slice(tail);
        if self.tail.len() > 4 * BUFFER_BYTES {
            self.trim_tail();
        }
    }

    fn trim_tail(&mut self) {
        if let excess @ 1.. = self.tail.len().saturating_sub(BUFFER_BYTES) {
            *self.dropped_newlines.get_or_insert(0) +=
                memchr::memchr_iter(b'\n', &self.tail[..excess]).count();
            self.tail.drain(..excess);
        }
    }

    /// Returns the whole stream, redacted and without colours, if it was kept.
    pub fn take_transcript(&mut self) -> Option<String> {
        let bytes = self.transcript.take()?;
        Some(self.redactor.redact(&strip_colours(&bytes)))
    }

    /// Returns the whole stream as it was written, unless it is larger than [`MAX_FULL_OUTPUT_BYTES`].
    pub fn raw(&self) -> Option<String> {
        if self.dropped_newlines.is_some()
            || self.head.len() + self.tail.len() > MAX_FULL_OUTPUT_BYTES
        {
            return None;
        }
        let bytes = [self.head.as_slice(), &self.tail].concat();
        Some(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Returns the first and last lines, redacted, with a count of those between them.
    ///
    /// The result does not depend on how the stream was split into chunks.
    pub fn finish(mut self) -> String {
        self.trim_tail();
        let redact = |bytes: &[u8]| self.redactor.redact(&strip_colours(bytes));
        let (text, seam) = match self.dropped_newlines {
            None => (redact(&[self.head.as_slice(), &self.tail].concat()), None),
            Some(_) => {
                let head = redact(&self.head);
                let seam = head.len();
                (head + &redact(&self.tail), Some(seam))
            }
        };
        // Half a secret could lie on either side of the seam, so nothing near it is shown.
        let margin = self.redactor.longest_secret().max(512);
        let (head_limit, tail_limit) = match seam {
            Some(seam) => (seam.saturating_sub(margin), seam + margin),
            None => (text.len(), 0),
        };
        let head_end = head_end(&text[..text.floor_char_boundary(head_limit)]);
        let tail_start = tail_start(&text, text.ceil_char_boundary(tail_limit));
        if tail_start <= head_end {
            return text;
        }
        let head = &text[..head_end];
        let cut = &text[head_end..tail_start];
        let tail = &text[tail_start..];
        // A line counts as truncated if any part of it was cut.
        let lines = cut.matches('\n').count()
            + self.dropped_newlines.unwrap_or(0)
            + usize::from(!cut.ends_with('\n'));
        let line_end = if head.ends_with('\n') || head.is_empty() {
            ""
        } else {
            "\n"
        };
        format!("{head}{line_end}...truncated {lines} lines...\n{tail}")
    }
}

/// Returns where the shown head ends: after a whole line, unless the first line alone is too long.
fn head_end(text: &str) -> usize {
    let fitting = &text[..text.floor_char_boundary(MAX_HEAD_BYTES)];
    let after_lines = fitting
        .match_indices('\n')
        .take(MAX_HEAD_LINES)
        .last()
        .map(|(at, _)| at + 1);
    after_lines.unwrap_or(fitting.len())
}

/// Returns where the shown tail starts: at the start of a line, unless the last line alone is too long.
fn tail_start(text: &str, earliest: usize) -> usize {
    let from = text
        .ceil_char_boundary(text.len().saturating_sub(MAX_TAIL_BYTES))
        .max(earliest);
    let fitting = text[from..].strip_suffix('\n').unwrap_or(&text[from..]);
    let mut starts: Vec<usize> = fitting
        .rmatch_indices('\n')
        .map(|(at, _)| from + at + 1)
        .take(MAX_TAIL_LINES)
        .collect();
    if starts.len() < MAX_TAIL_LINES && (from == 0 || text[..from].ends_with('\n')) {
        starts.push(from);
    }
    starts.pop().unwrap_or(from)
}

fn strip_colours(bytes: &[u8]) -> String {
    let text = String::from_utf8_lossy(bytes);
    regex!("\x1b\\[[0-9;]*m")
        .replace_all(&text, "")
        .into_owned()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SECRET: &str = "first-line-of-it\nsecond-line-of-it";

    fn captured(text: &str, chunk_size: usize) -> String {
        let redactor = Redactor::new([SECRET.into()], Vec::new());
        let mut capture = Capture::new(&redactor, false);
        for chunk in text.as_bytes().chunks(chunk_size) {
            capture.push(chunk);
            assert!(capture.head.len() + capture.tail.len() <= 5 * BUFFER_BYTES);
        }
        capture.finish()
    }

    fn numbered(lines: std::ops::RangeInclusive<usize>) -> String {
        lines.map(|number| format!("{number}\n")).collect()
    }

    #[test]
    fn the_middle_lines_are_counted_exactly() {
        assert_eq!(captured(&numbered(1..=100), 7), numbered(1..=100));
        for last in [101, 5_000, 200_000] {
            let expected = format!(
                "{}...truncated {} lines...\n{}",
                numbered(1..=20),
                last - 100,
                numbered(last - 79..=last)
            );
            assert_eq!(captured(&numbered(1..=last), 4096), expected);
        }
    }

    #[test]
    fn an_endless_line_keeps_its_end_and_the_last_line() {
        let endless = "é".repeat(1 << 20);
        assert!(captured(&format!("{endless}end"), 1001).ends_with(&format!(
            "é\n...truncated 1 lines...\n{}end",
            "é".repeat(5998)
        )));
        assert!(
            captured(&format!("{endless}\nlast"), 1001)
                .ends_with("é\n...truncated 1 lines...\nlast")
        );
    }

    #[test]
    fn a_transcript_is_whole_or_is_not_given() {
        let redactor = Redactor::default();
        let transcript = |text: &str| {
            let mut capture = Capture::new(&redactor, true);
            for chunk in text.as_bytes().chunks(9_999) {
                capture.push(chunk);
            }
            capture.take_transcript()
        };
        let long = numbered(1..=200_000);
        assert_eq!(transcript(&long), Some(long));
        assert_eq!(
            transcript(&"x".repeat((MAX_TRANSCRIPT_MIB << 20) + 1)),
            None
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_part_of_a_secret_survives_any_cut(padding in 0..40usize, copies in 1..12_000usize, chunk_size in 1..70_000usize) {
            let text = "x".repeat(padding) + &SECRET.repeat(copies);
            let shown = captured(&text, chunk_size);
            prop_assert!(!shown.contains('-') && !shown.contains("fir"), "{shown}");
            prop_assert_eq!(shown, captured(&text, 8192));
        }
    }
}
