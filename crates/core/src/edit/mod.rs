//! Finds the place in a file that a model's edit is meant for, and makes the edit.
//!
//! An exact match comes first. Failing that, whole lines are compared without regard to whitespace. Either way the
//! edit is made only if it fits in one place.

mod indentation;
mod loose;
mod nearest;
#[cfg(test)]
mod tests;

use std::ops::Range;

pub use nearest::nearest;

/// One piece of text to replace.
pub struct Replacement<'a> {
    pub old: &'a str,
    pub new: &'a str,
    /// Whether to replace every exact occurrence of `old`.
    pub is_for_all: bool,
}

#[derive(Debug, PartialEq)]
pub struct Edited {
    pub text: String,
    /// The line at which the first replacement starts, counted from 1.
    pub line: usize,
    pub places: usize,
    /// Whether `old` differed from the file in its whitespace.
    pub is_loose: bool,
}

/// Why an edit was not made.
#[derive(Debug, PartialEq)]
pub enum Mismatch {
    Empty,
    Unchanged,
    Missing,
    Ambiguous,
    /// The lines are in the file, but their indentation does not show how to indent the new text.
    Indentation,
    TooLarge,
}

/// Returns `text` with the replacement made, unless that would be longer than `max_bytes`.
///
/// No match touches the `hidden` ranges, which are in order. So the result says nothing about what is in them.
pub fn replace(
    text: &str,
    hidden: &[Range<usize>],
    replacement: &Replacement<'_>,
    max_bytes: usize,
) -> Result<Edited, Mismatch> {
    let old = with_line_ends_of(text, replacement.old);
    let mut new = with_line_ends_of(text, replacement.new);
    if old.is_empty() {
        return Err(Mismatch::Empty);
    }
    if old == new {
        return Err(Mismatch::Unchanged);
    }
    let mut places = exact_places(text, hidden, &old, replacement.is_for_all)?;
    let loose = match &places[..] {
        [] => Some(loose::find(text, hidden, &old, &new)?),
        // The lines that it adds would have too little indentation.
        [place] if new.trim_end().contains('\n') && is_under_indented(text, place) => {
            loose::find(text, hidden, &old, &new).ok()
        }
        _ => None,
    };
    let is_loose = loose.is_some();
    if let Some((place, indented)) = loose {
        places = vec![place];
        new = with_line_ends_of(text, &indented);
    }
    let removed: usize = places.iter().map(Range::len).sum();
    let added = new.len().saturating_mul(places.len());
    if added.saturating_add(text.len() - removed) > max_bytes {
        return Err(Mismatch::TooLarge);
    }
    let mut edited = String::new();
    let mut copied = 0;
    for place in &places {
        edited += &text[copied..place.start];
        edited += &new;
        copied = place.end;
    }
    Ok(Edited {
        text: edited + &text[copied..],
        line: text[..places[0].start].matches('\n').count() + 1,
        places: places.len(),
        is_loose,
    })
}

fn exact_places(
    text: &str,
    hidden: &[Range<usize>],
    old: &str,
    may_be_several: bool,
) -> Result<Vec<Range<usize>>, Mismatch> {
    let mut places = Vec::new();
    let mut start = 0;
    let end_of_text = text.len()..text.len();
    for gap in hidden.iter().chain([&end_of_text]) {
        let visible = &text[start..gap.start.max(start)];
        let found = visible.match_indices(old);
        places.extend(found.map(|(at, _)| start + at..start + at + old.len()));
        // Searching from both ends also notices two occurrences that overlap.
        if !may_be_several && (places.len() > 1 || visible.find(old) != visible.rfind(old)) {
            return Err(Mismatch::Ambiguous);
        }
        start = start.max(gap.end);
    }
    Ok(places)
}

/// Whether `place` is one line that starts in the middle of the file's indentation.
fn is_under_indented(text: &str, place: &Range<usize>) -> bool {
    let matched = &text[place.clone()];
    let before = text[..place.start].rsplit('\n').next().unwrap_or_default();
    matched.starts_with([' ', '\t'])
        && !matched.trim_end().contains('\n')
        && !before.is_empty()
        && is_blank(before)
}

/// Models write `\n` whatever the file has.
fn with_line_ends_of(file: &str, text: &str) -> String {
    let is_crlf =
        file.contains("\r\n") && file.matches("\r\n").count() == file.matches('\n').count();
    if is_crlf {
        text.replace("\r\n", "\n").replace('\n', "\r\n")
    } else {
        text.to_owned()
    }
}

fn is_blank(line: &str) -> bool {
    line.trim().is_empty()
}

/// Returns the words of `line`, with one space between each two.
fn squeezed(line: &str) -> String {
    Vec::from_iter(line.split_whitespace()).join(" ")
}
