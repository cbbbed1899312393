//! Finds secrets that a program has encoded: in Base64, in hexadecimal, or with percent signs.

use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::MIN_SECRET_LEN;

/// The most characters that an encoding spends on one byte, as in `0x61, `.
pub const MAX_CHARS_PER_BYTE: usize = 6;

pub struct Finder {
    /// Each secret in Base64 and in hexadecimal, with only the letters and digits.
    alphanumeric: AhoCorasick,
    /// Each secret as it is, and with `+` for each space, as in a URL's query.
    plain: AhoCorasick,
}

impl Finder {
    pub fn new(secrets: &[String]) -> Self {
        let mut alphanumeric = Vec::new();
        for secret in secrets {
            alphanumeric.extend(in_base64(secret.as_bytes()));
            alphanumeric.extend(in_hexadecimal(secret.as_bytes()));
        }
        for form in &mut alphanumeric {
            form.retain(|c| c.is_ascii_alphanumeric());
        }
        alphanumeric.retain(|form| form.len() >= MIN_SECRET_LEN);
        let plain = secrets
            .iter()
            .flat_map(|secret| [secret.clone(), secret.replace(' ', "+")]);
        Self {
            alphanumeric: searcher(alphanumeric),
            plain: searcher(plain.collect()),
        }
    }

    /// Returns where `text` holds an encoded secret. The ranges are in order, and do not overlap.
    pub fn find(&self, text: &str) -> Vec<Range<usize>> {
        // Without its other characters, Base64 is the same whether it is wrapped, quoted or made safe for a URL.
        let mut found = search(&self.alphanumeric, text, u8::is_ascii_alphanumeric);
        if text.contains(['%', '+']) || text.contains("\\/") {
            found.extend(search(&self.plain, text, |_| true));
        }
        found.sort_by_key(|range| range.start);
        found.dedup_by(|later, earlier| {
            let overlaps = later.start < earlier.end;
            if overlaps {
                earlier.end = earlier.end.max(later.end);
            }
            overlaps
        });
        found
    }
}

fn searcher(forms: Vec<String>) -> AhoCorasick {
    // The default kind would take megabytes for a private key.
    AhoCorasick::builder()
        .kind(Some(AhoCorasickKind::ContiguousNFA))
        .build(forms)
        .expect("secrets are far smaller than the searcher's limit")
}

/// Base64 depends on how many bytes come first. For each of the three alignments, this returns the characters
/// that depend on `secret` alone.
fn in_base64(secret: &[u8]) -> [String; 3] {
    [0, 1, 2].map(|before: usize| {
        let encoded = STANDARD_NO_PAD.encode([&[0; 2][..before], secret].concat());
        let first = (8 * before).div_ceil(6);
        let end = 8 * (before + secret.len()) / 6;
        encoded[first..end].to_owned()
    })
}

/// Returns `secret` in both letter cases, and with each byte written as `61`, `\x61` or `0x61`.
fn in_hexadecimal(secret: &[u8]) -> impl Iterator<Item = String> {
    ["", "x", "0x"].into_iter().flat_map(move |prefix| {
        let lower = secret.iter().map(|byte| format!("{prefix}{byte:02x}"));
        let upper = secret.iter().map(|byte| format!("{prefix}{byte:02X}"));
        [lower.collect(), upper.collect()]
    })
}

/// Searches those of the unescaped bytes of `text` that `keeps` accepts.
fn search(forms: &AhoCorasick, text: &str, keeps: fn(&u8) -> bool) -> Vec<Range<usize>> {
    let mut searched = Vec::with_capacity(text.len());
    unescape(text, |byte, _| {
        if keeps(&byte) {
            searched.push(byte);
        }
    });
    // Nearly all text holds no secret, so the spans are worked out only after a match.
    if !forms.is_match(&searched) {
        return Vec::new();
    }
    let mut spans = Vec::with_capacity(searched.len());
    unescape(text, |byte, span| {
        if keeps(&byte) {
            spans.push(span);
        }
    });
    let found = forms.find_overlapping_iter(&searched);
    found
        .map(|found| spans[found.start()].start..spans[found.end() - 1].end)
        .collect()
}

/// Calls `visit` with each byte that `text` stands for, and its span in `text`. It reads `%41`, and the `\n` and `\/` of JSON.
fn unescape(text: &str, mut visit: impl FnMut(u8, Range<usize>)) {
    let bytes = text.as_bytes();
    let mut at = 0;
    while at < bytes.len() {
        let mut decoded = [0];
        let (byte, width) = match bytes[at..] {
            [b'%', high, low, ..] if hex::decode_to_slice([high, low], &mut decoded).is_ok() => {
                (decoded[0], 3)
            }
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b'/', ..] => (b'/', 2),
            _ => (bytes[at], 1),
        };
        visit(byte, at..at + width);
        at += width;
    }
}
