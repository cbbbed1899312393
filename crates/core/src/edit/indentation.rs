//! Indents an edit's new lines as the file does, by comparing its old lines with those that they matched.

use std::collections::BTreeMap;

use super::is_blank;

/// A tab is taken for this many spaces, where the lines do not show how wide it is.
const TAB_WIDTH: i64 = 4;
/// No real line is indented further, and the limit keeps a small edit from growing into a huge one.
const MAX_INDENT: usize = 256;

/// Returns `new` as one text, or `None` if no one rule turns the indentation of `old` into that of `file`.
pub(super) fn reindent(new: &[&str], old: &[&str], file: &[&str]) -> Option<String> {
    let pairs = old.iter().zip(file);
    let pairs = Vec::from_iter(pairs.map(|(old, file)| (indent(old), indent(file))));
    let is_same = |(old, file): &(&str, &str)| old == file;
    if pairs.iter().all(is_same) {
        return Some(new.join("\n"));
    }
    // A model often starts to copy at the first word, and leaves out only the first line's indentation.
    if let [("", first), rest @ ..] = &pairs[..]
        && !rest.is_empty()
        && rest.iter().all(is_same)
    {
        let is_missing = new
            .first()
            .is_some_and(|line| !line.is_empty() && indent(line).is_empty());
        let prefix = if is_missing { first } else { "" };
        return Some(format!("{prefix}{}", new.join("\n")));
    }
    let mut known = BTreeMap::new();
    for (old, file) in pairs {
        if *known.entry(old).or_insert(file) != file {
            return None;
        }
    }
    let rule = Rule::fit(&known)?;
    let mut lines = Vec::new();
    for line in new {
        if is_blank(line) {
            lines.push(String::new());
        } else {
            let (indentation, words) = line.split_at(indent(line).len());
            lines.push(rule.apply(indentation)? + words);
        }
    }
    Some(lines.join("\n"))
}

fn indent(line: &str) -> &str {
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// Each `old_step` characters of indentation in the edit stand for `file_step` of `unit` in the file.
struct Rule {
    /// The widths of one line's indentation, in the edit and in the file.
    origin: (i64, i64),
    old_step: i64,
    file_step: i64,
    unit: &'static str,
}

impl Rule {
    /// Finds the rule that explains all of `known`, which maps the edit's indentation to the file's.
    fn fit(known: &BTreeMap<&str, &str>) -> Option<Self> {
        let widths = |(old, file): (&&str, &&str)| (old.len() as i64, file.len() as i64);
        let shallowest = known.iter().map(widths).min()?;
        let deepest = known.iter().map(widths).max()?;
        let old_has_tabs = known.keys().any(|indent| indent.contains('\t'));
        let file_has_tabs = known.values().any(|indent| indent.contains('\t'));
        let (old_step, file_step) = match (old_has_tabs, file_has_tabs) {
            _ if deepest.0 > shallowest.0 => (deepest.0 - shallowest.0, deepest.1 - shallowest.1),
            (true, false) => (1, TAB_WIDTH),
            (false, true) if deepest.0 > 0 => (TAB_WIDTH, 1),
            _ => (1, 1),
        };
        let rule = Self {
            origin: shallowest,
            old_step,
            file_step,
            unit: if file_has_tabs { "\t" } else { " " },
        };
        let explains = |(old, file): (&&str, &&str)| rule.apply(old).as_deref() == Some(*file);
        (file_step > 0 && known.iter().all(explains)).then_some(rule)
    }

    fn apply(&self, indent: &str) -> Option<String> {
        let scaled = (indent.len() as i64 - self.origin.0) * self.file_step;
        let width = usize::try_from(self.origin.1 + scaled / self.old_step).ok()?;
        (scaled % self.old_step == 0 && width <= MAX_INDENT).then(|| self.unit.repeat(width))
    }
}
