//! Picks the part of the reviewer's tests to show, when there is no room for all of them.

use regex::regex;

use super::command::as_typed;
use super::{Case, Side};
use crate::project::name_of;
use crate::text::{clip, join};

/// A test's attributes and decorators come before its name.
const LINES_BEFORE_TEST: usize = 3;

/// One line of the hunks of a patch.
struct Line<'a> {
    /// The index of its patch.
    patch: usize,
    /// Where in the patch it starts, in bytes.
    offset: usize,
    /// Its number in the file, as that is with the tests.
    number: usize,
    /// The name of the test that it begins.
    test: Option<&'a str>,
}

/// Returns about `room` bytes of `patches`, from the test that the command of `case`, or its output, names.
///
/// Each of `patches` is a path and its patch. If no test is named, their start is returned.
pub fn excerpt_of_tests(case: &Case, patches: &[(String, String)], room: usize) -> String {
    let whole = join(patches.iter().map(|(_, patch)| patch), "");
    if whole.len() <= room {
        return whole;
    }
    let lines = lines_of(patches);
    let Some(named) = named_line(case, patches, &lines) else {
        return clip(&whole, room).into_owned();
    };
    let patch = &patches[lines[named].patch].1;
    if patch.len() <= room {
        return patch.clone();
    }
    // What leads up to the named line may take half of the room, so that the line itself is never cut off.
    let is_near = |line: &Line<'_>| {
        line.patch == lines[named].patch && lines[named].offset - line.offset <= room / 2
    };
    let near = &lines[lines[..named].partition_point(|line| !is_near(line))..=named];
    let test = near.iter().rposition(|line| line.test.is_some());
    let start = near[test.unwrap_or(0).saturating_sub(LINES_BEFORE_TEST)].offset;
    let header = &patch[..patch.find("\n@@").map_or(0, |end| end + 1)];
    let room = room.saturating_sub(header.len());
    format!("{header}…\n{}", clip(&patch[start..], room))
}

/// Returns the index of the line that is most plainly named. The output may list tests that pass, so it comes last.
fn named_line(case: &Case, patches: &[(String, String)], lines: &[Line<'_>]) -> Option<usize> {
    let command = as_typed(case.finding.reproduce.as_deref()?);
    let output = &case.runs.get(&Side::Head)?.output;
    let sign = regex!(r"FAIL|ERROR|panicked|not ok|[●✖✕×]");
    let failures = join(output.lines().filter(|line| sign.is_match(line)), "\n");
    let by_name = |text: &str| {
        // A file often has the name of one of its tests, and to name the file is not to name that test.
        let names = patches.iter().map(|(path, _)| name_of(path));
        let text = names.fold(text.to_owned(), |text, name| text.replace(name, " "));
        let is_named = |line: &Line<'_>| line.test.is_some_and(|test| has_words(&text, test));
        lines.iter().position(is_named)
    };
    let by_number = || {
        let mut places = regex!(r#"([\w.-]+)(?::|", line |: line )(\d+)"#).captures_iter(output);
        places.find_map(|place| {
            let number: usize = place[2].parse().ok()?;
            let is_in_file = |line: &Line<'_>| name_of(&patches[line.patch].0) == &place[1];
            lines
                .iter()
                .position(|line| line.number == number && is_in_file(line))
        })
    };
    by_name(&command)
        .or_else(|| by_name(&failures))
        .or_else(by_number)
        .or_else(|| by_name(output))
}

/// Lists the lines that are in the files once `patches` are applied.
fn lines_of(patches: &[(String, String)]) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    for (patch, (_, text)) in patches.iter().enumerate() {
        let mut offset = 0;
        let mut next_number: Option<usize> = None;
        let mut is_marked = false;
        for line in text.split_inclusive('\n') {
            if let Some(hunk) = regex!(r"^@@ \S+ \+(\d+)").captures(line) {
                next_number = hunk[1].parse().ok();
            } else if let Some((number, code)) = next_number.zip(line.strip_prefix(['+', ' '])) {
                lines.push(Line {
                    patch,
                    offset,
                    number,
                    test: test_begun_by(code, is_marked),
                });
                next_number = number.checked_add(1);
                let is_attribute = code.trim_start().starts_with(['#', '@']);
                is_marked = is_attribute && (is_marked || code.to_lowercase().contains("test"));
            }
            offset += line.len();
        }
    }
    lines
}

/// Returns the name of the test that `code` begins. `is_marked` says that an attribute such as `#[test]` is above it.
fn test_begun_by(code: &str, is_marked: bool) -> Option<&str> {
    if let Some(found) = regex!(r#"^\s*(?:it|test)\b[\w.]*[( ]\s*['"`]([^'"`]+)"#).captures(code) {
        return Some(found.get(1)?.as_str());
    }
    let found = regex!(r"\b(?:def|fn|func|function|void)\s+(\w+)").captures(code)?;
    let name = found.get(1)?.as_str();
    (is_marked || name.to_lowercase().starts_with("test")).then_some(name)
}

/// Whether `words` are in `text`, and not just as a part of a longer name.
fn has_words(text: &str, words: &str) -> bool {
    let is_in_name = |letter: char| letter.is_alphanumeric() || letter == '_';
    text.match_indices(words).any(|(start, _)| {
        !text[..start].ends_with(is_in_name) && !text[start + words.len()..].starts_with(is_in_name)
    })
}
