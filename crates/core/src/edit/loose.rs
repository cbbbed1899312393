//! Finds whole lines that differ from the wanted ones only in whitespace and blank lines.

use std::ops::Range;

use super::indentation::reindent;
use super::{Mismatch, is_blank, squeezed};

/// This stands in for a line that holds a secret. No squeezed line is equal to it.
const HIDDEN_LINE: &str = " ";

/// Returns the one place that `old` fits, and `new` as it should be written there.
pub(super) fn find(
    text: &str,
    hidden: &[Range<usize>],
    old: &str,
    new: &str,
) -> Result<(Range<usize>, String), Mismatch> {
    let old_lines = Vec::from_iter(old.lines().filter(|line| !is_blank(line)));
    if old_lines.is_empty() {
        return Err(Mismatch::Missing);
    }
    let lines = filled_lines(text);
    let wanted = joined(old_lines.iter().map(|line| squeezed(line)));
    let searched = joined(lines.iter().map(|line| {
        let next_hidden = hidden.partition_point(|range| range.end <= line.start);
        match hidden.get(next_hidden) {
            Some(range) if range.start < line.end => HIDDEN_LINE.to_owned(),
            _ => squeezed(&text[line.clone()]),
        }
    }));
    let at = searched.find(&wanted).ok_or(Mismatch::Missing)?;
    if searched.rfind(&wanted) != Some(at) {
        return Err(Mismatch::Ambiguous);
    }
    let first = searched[..at].matches('\n').count();
    let found = &lines[first..first + old_lines.len()];
    let file_lines = Vec::from_iter(found.iter().map(|line| &text[line.clone()]));
    let new = reindent(&without_margins_of(old, new), &old_lines, &file_lines)
        .ok_or(Mismatch::Indentation)?;

    let mut place = found[0].start..found[found.len() - 1].end;
    // Lines that are deleted take their line end with them.
    if new.is_empty() {
        let rest = &text[place.end..];
        place.end += rest.find('\n').map_or(0, |at| at + 1);
    }
    Ok((place, new))
}

/// Returns where each line that is not blank lies, without its line end.
fn filled_lines(text: &str) -> Vec<Range<usize>> {
    let mut lines = Vec::new();
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        if !is_blank(line) {
            lines.push(start..start + line.trim_end_matches(['\r', '\n']).len());
        }
        start += line.len();
    }
    lines
}

/// Puts a newline on both sides of each line, so that a search for text finds only whole lines.
fn joined(lines: impl Iterator<Item = String>) -> String {
    lines.fold("\n".to_owned(), |all, line| all + &line + "\n")
}

/// The blank lines around `old` are not replaced, so as many are left out at each end of `new`.
fn without_margins_of<'a>(old: &str, new: &'a str) -> Vec<&'a str> {
    let leading = |text: &str| text.lines().take_while(|line| is_blank(line)).count();
    let trailing = |text: &str| text.lines().rev().take_while(|line| is_blank(line)).count();
    let mut lines = Vec::from_iter(new.lines().skip(leading(old).min(leading(new))));
    lines.truncate(lines.len().saturating_sub(trailing(old).min(trailing(new))));
    lines
}
