//! Finds where fenced code blocks end.

use super::formats::{FENCE, pattern};

/// Returns the length of the fenced block that starts `text`, or `None` if it is never closed.
pub fn block_len(text: &str) -> Option<usize> {
    let fence = first_fence(text)?;
    let mut lines = text.split_inclusive('\n');
    let mut length = lines.next()?.len();
    for line in lines {
        length += line.len();
        if let Some(rest) = after_fence(line, fence).filter(|rest| is_closing(rest)) {
            return Some(length - rest.len());
        }
    }
    None
}

/// Whether every fence in `text` has its own closing fence. A fence that names a language always opens a block.
pub fn are_balanced(text: &str) -> bool {
    pattern!(OPENING, "{FENCE}");
    let mut open = Vec::new();
    for line in text.lines() {
        let Some(&fence) = open.last() else {
            let opening = OPENING.find(line);
            open.extend(opening.and_then(|found| first_fence(found.as_str())));
            continue;
        };
        match after_fence(line, fence) {
            Some(rest) if is_closing(rest) => {
                open.pop();
            }
            Some(_) => open.push(fence),
            None => {}
        }
    }
    open.is_empty()
}

fn first_fence(text: &str) -> Option<&str> {
    pattern!(RUN, "`+|~+");
    Some(RUN.find(text)?.as_str())
}

/// Returns the rest of `line`, if it starts with `fence` or a longer one.
fn after_fence<'a>(line: &'a str, fence: &str) -> Option<&'a str> {
    let content = line.trim_start_matches([' ', '\t', '>']);
    let rest = content.strip_prefix(fence)?;
    Some(rest.trim_start_matches(fence.chars().next()?))
}

/// A marker may touch the closing fence.
fn is_closing(after_fence: &str) -> bool {
    after_fence.trim().is_empty() || after_fence.starts_with(['<', '['])
}
