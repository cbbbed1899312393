//! Finds the tests that Rust keeps beside its code: `#[cfg(test)]` items, `#[test]` functions and doctests.

use regex::regex;

use super::regions::{Fallback, Region};

pub(super) fn regions(lines: &[&str]) -> Vec<Region> {
    let mut regions = test_items(lines);
    regions.extend(doctests(lines));
    regions
}

/// A bracket or a semicolon that is in no comment and no string.
struct Delimiter<'a> {
    line: usize,
    text: &'a str,
}

fn delimiters(text: &str) -> Vec<Delimiter<'_>> {
    let token = regex!(
        r####"(?sx)
        //[^\n]* | /\*.*?\*/ | r\#\#\#".*?"\#\#\# | r\#\#".*?"\#\# | r\#".*?"\# | \bb?r"[^"]*"
        | "(?:\\.|[^"\\])*" | '(?:\\.[^'\n]{0,8}|[^'\\])' | \#\[ | [{}\[\]();]"####
    );
    let mut line = 0;
    let mut counted_up_to = 0;
    let mut delimiters = Vec::new();
    for found in token.find_iter(text) {
        line += text[counted_up_to..found.start()].matches('\n').count();
        counted_up_to = found.start();
        if found.len() == 1 || found.as_str() == "#[" {
            delimiters.push(Delimiter {
                line,
                text: found.as_str(),
            });
        }
    }
    delimiters
}

/// Returns the line on which the item that starts at the first of `delimiters` ends.
fn last_line(delimiters: &[Delimiter<'_>]) -> Option<usize> {
    let mut depth = 0_usize;
    for delimiter in delimiters {
        match delimiter.text {
            "#[" | "[" | "(" | "{" => depth += 1,
            "]" | ")" | "}" => depth = depth.checked_sub(1)?,
            _ => {}
        }
        if depth == 0 && matches!(delimiter.text, ";" | "}") {
            return Some(delimiter.line);
        }
    }
    None
}

fn test_items(lines: &[&str]) -> Vec<Region> {
    let attribute = regex!(
        r"^\s*#\[\s*(?:cfg\((?:all\()?test\b|(?:\w+::)*(?:test|rstest|test_case|quickcheck)\b)"
    );
    let header = regex!(
        r"^(?:\s*(?:#\[[^\n]*?\]|//[^\n]*))*\s*(?:pub(?:\([^)]*\))? )?(?:async |unsafe )*((?:mod|fn|struct|enum|const|static|type|trait|macro_rules!) \w+|use |impl\b|extern |\w+! ?\{)"
    );
    let text = lines.concat();
    let delimiters = delimiters(&text);
    let mut regions = Vec::new();
    let mut end = 0;
    for (index, delimiter) in delimiters.iter().enumerate() {
        let line = lines[delimiter.line];
        if delimiter.line < end || !matches!(delimiter.text, "#[" | "{") {
            continue;
        }
        if !attribute.is_match(line) && !regex!(r"^\s*mod tests? \{").is_match(line) {
            continue;
        }
        let Some(last) = last_line(&delimiters[index..]) else {
            continue;
        };
        // A field or a statement can be under `cfg(test)` too, and is too small a part to move.
        let item = lines[delimiter.line..=last].concat();
        let Some(name) = header.captures(&item).map(|found| found[1].to_owned()) else {
            continue;
        };
        let is_attribute_or_doc = |line: &&&str| regex!(r"^\s*(?:#\[|///)").is_match(line);
        let above = lines[end..delimiter.line]
            .iter()
            .rev()
            .take_while(is_attribute_or_doc)
            .count();
        end = last + 1;
        regions.push(Region {
            name,
            lines: delimiter.line - above..end,
            fallback: if line.starts_with(char::is_whitespace) {
                Fallback::Nowhere
            } else {
                Fallback::End
            },
        });
    }
    regions
}

fn doctests(lines: &[&str]) -> Vec<Region> {
    let mut regions = Vec::new();
    let mut open_fence = None;
    for (index, line) in lines.iter().enumerate() {
        if !regex!(r"^\s*//[/!]").is_match(line) {
            open_fence = None;
        }
        if !regex!(r"^\s*//[/!]\s*```").is_match(line) {
            continue;
        }
        if let Some(start) = open_fence.take() {
            let (name, fallback) = if line.contains("//!") {
                (String::new(), Fallback::Start)
            } else {
                documented_item(&lines[index..])
            };
            regions.push(Region {
                name,
                lines: start..index + 1,
                fallback,
            });
        } else {
            open_fence = Some(index);
        }
    }
    regions
}

/// Returns the name and fallback of a doctest, which come from the item that follows its comment.
fn documented_item(lines: &[&str]) -> (String, Fallback) {
    let line = lines
        .iter()
        .find(|line| !regex!(r"^\s*(?://|#\[)").is_match(line));
    let header = regex!(r"\b(?:fn|struct|enum|trait|type|mod|macro_rules!) \w+.");
    match line.and_then(|line| header.find(line)) {
        Some(found) => (
            found.as_str().to_owned(),
            Fallback::Before(found.as_str().to_owned()),
        ),
        None => ("an item".to_owned(), Fallback::Nowhere),
    }
}
