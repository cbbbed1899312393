//! Finds the lines that an edit which fits nowhere was probably meant for, so that the model can correct it.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::{is_blank, squeezed};

const LINES_BEFORE: usize = 3;
const MAX_LINES: usize = 16;
/// A line that occurs more often than this, such as a closing brace, says nothing about the place.
const MAX_OCCURRENCES: usize = 20;
const MAX_COMPARED_BYTES: usize = 200;
const MIN_SIMILARITY: f64 = 0.5;

/// Returns the indexes of the lines around the first difference between `old` and its nearest match in `text`.
pub fn nearest(text: &str, old: &str) -> Option<Range<usize>> {
    let lines = Vec::from_iter(text.lines().map(squeezed));
    let wanted = Vec::from_iter(old.lines().skip_while(|line| is_blank(line)).map(squeezed));
    let start = by_equal_lines(&lines, &wanted).or_else(|| by_similar_line(&lines, &wanted))?;
    let pairs = lines[start..].iter().zip(&wanted);
    let equal = pairs.take_while(|(line, wanted)| line == wanted).count();
    let difference = if equal < wanted.len() { equal } else { 0 };
    let first = start + difference.saturating_sub(LINES_BEFORE);
    let end = (start + wanted.len()).min(first + MAX_LINES);
    Some(first..end.min(lines.len()))
}

/// Returns the start at which the most lines are equal.
fn by_equal_lines(lines: &[String], wanted: &[String]) -> Option<usize> {
    let mut occurrences: HashMap<&str, Vec<usize>> = HashMap::new();
    for (index, line) in lines.iter().enumerate() {
        occurrences.entry(line).or_default().push(index);
    }
    occurrences.retain(|line, found| !line.is_empty() && found.len() <= MAX_OCCURRENCES);
    let mut votes: BTreeMap<usize, usize> = BTreeMap::new();
    for (offset, line) in wanted.iter().enumerate() {
        for index in occurrences.get(line.as_str()).into_iter().flatten() {
            *votes.entry(index.saturating_sub(offset)).or_default() += 1;
        }
    }
    let (start, _) = votes.into_iter().rev().max_by_key(|(_, count)| *count)?;
    Some(start)
}

/// Returns the line that is most like the first wanted one.
fn by_similar_line(lines: &[String], wanted: &[String]) -> Option<usize> {
    fn beginning(line: &str) -> &str {
        &line[..line.floor_char_boundary(MAX_COMPARED_BYTES)]
    }
    let first = beginning(wanted.first()?);
    let scores = lines
        .iter()
        .map(|line| strsim::sorensen_dice(beginning(line), first));
    let (index, score) = scores.enumerate().max_by(|a, b| a.1.total_cmp(&b.1))?;
    (score >= MIN_SIMILARITY).then_some(index)
}
