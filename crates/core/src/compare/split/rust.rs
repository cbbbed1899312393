//! Finds the tests that Rust keeps beside its code: `#[cfg(test)]` items, `#[test]` functions and doctests.

use regex::regex;

use super::regions::{Place, Region};

pub(super) fn regions(lines: &[&str]) -> Vec<Region> {
    let mut regions = items(lines);
    regions.extend(doctests(lines));
    regions
}

/// A bracket or a semicolon that is in no comment and no string.
struct Mark<'a> {
    line: usize,
    text: &'a str,
}

fn marks(text: &str) -> Vec<Mark<'_>> {
    let token = regex!(
        r####"(?sx)
        //[^\n]* | /\*.*?\*/ | r\#\#\#".*?"\#\#\# | r\#\#".*?"\#\# | r\#".*?"\# | \bb?r"[^"]*"
        | "(?:\\.|[^"\\])*" | '(?:\\.[^'\n]{0,8}|[^'\\])' | \#\[ | [{}\[\]();]"####
    );
    let (mut line, mut seen) = (0, 0);
    let mut marks = Vec::new();
    for found in token.find_iter(text) {
        line += text[seen..found.start()].matches('\n').count();
        seen = found.start();
        if found.len() == 1 || found.as_str() == "#[" {
            marks.push(Mark {
                line,
                text: found.as_str(),
            });
        }
    }
    marks
}

/// The line on which the item that starts at the first of `marks` ends.
fn last_line(marks: &[Mark<'_>]) -> Option<usize> {
    let mut depth = 0_usize;
    for mark in marks {
        match mark.text {
            "#[" | "[" | "(" | "{" => depth += 1,
            "]" | ")" | "}" => depth = depth.checked_sub(1)?,
            _ => {}
        }
        if depth == 0 && matches!(mark.text, ";" | "}") {
            return Some(mark.line);
        }
    }
    None
}

fn items(lines: &[&str]) -> Vec<Region> {
    let attribute = regex!(
        r"^\s*#\[\s*(?:cfg\((?:all\()?test\b|(?:\w+::)*(?:test|rstest|test_case|quickcheck)\b)"
    );
    let header = regex!(
        r"^(?:\s*(?:#\[[^\n]*?\]|//[^\n]*))*\s*(?:pub(?:\([^)]*\))? )?(?:async |unsafe )*((?:mod|fn|struct|enum|const|static|type|trait|macro_rules!) \w+|use |impl\b|extern |\w+! ?\{)"
    );
    let text = lines.concat();
    let marks = marks(&text);
    let mut regions = Vec::new();
    let mut end = 0;
    for (index, mark) in marks
        .iter()
        .enumerate()
        .filter(|(_, it)| matches!(it.text, "#[" | "{"))
    {
        let line = lines[mark.line];
        if mark.line < end
            || !(attribute.is_match(line) || regex!(r"^\s*mod tests? \{").is_match(line))
        {
            continue;
        }
        let Some(last) = last_line(&marks[index..]) else {
            continue;
        };
        // A field or a statement can be under `cfg(test)` too, and is too small a part to move.
        let item = lines[mark.line..=last].concat();
        let Some(name) = header.captures(&item).map(|it| it[1].to_owned()) else {
            continue;
        };
        let is_part = |line: &&&str| regex!(r"^\s*(?:#\[|///)").is_match(line);
        let above = lines[end..mark.line]
            .iter()
            .rev()
            .take_while(is_part)
            .count();
        end = last + 1;
        regions.push(Region {
            name,
            lines: mark.line - above..end,
            place: if line.starts_with(char::is_whitespace) {
                Place::Nowhere
            } else {
                Place::End
            },
        });
    }
    regions
}

fn doctests(lines: &[&str]) -> Vec<Region> {
    let mut regions = Vec::new();
    let mut opened = None;
    for (index, line) in lines.iter().enumerate() {
        if !regex!(r"^\s*//[/!]").is_match(line) {
            opened = None;
        } else if !regex!(r"^\s*//[/!]\s*```").is_match(line) {
            continue;
        } else if let Some(start) = opened.take() {
            let (name, place) = match line.contains("//!") {
                true => (String::new(), Place::Start),
                false => documented_item(&lines[index..]),
            };
            regions.push(Region {
                name,
                lines: start..index + 1,
                place,
            });
        } else {
            opened = Some(index);
        }
    }
    regions
}

fn documented_item(lines: &[&str]) -> (String, Place) {
    let line = lines
        .iter()
        .find(|line| !regex!(r"^\s*(?://|#\[)").is_match(line));
    let header = regex!(r"\b(?:fn|struct|enum|trait|type|mod|macro_rules!) \w+.");
    match line.and_then(|line| header.find(line)) {
        Some(found) => (
            found.as_str().to_owned(),
            Place::Before(found.as_str().to_owned()),
        ),
        None => ("an item".to_owned(), Place::Nowhere),
    }
}
