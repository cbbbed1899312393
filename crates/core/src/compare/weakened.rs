//! Recognizes an edit to a script, a recipe or a setting that may make the check cover less.

use regex::regex;

use super::split::ChangedPart;

/// Whether one of the runner's old commands is gone. A command that has only gained more at its end is still there.
pub fn loses_command(runner: &ChangedPart) -> bool {
    let is_kept = |old: &str| {
        let mut additions = commands(&runner.after).filter_map(|new| new.strip_prefix(old));
        additions.any(|added| {
            added.is_empty()
                || added.starts_with(" &&")
                || (old.contains(':') && added.starts_with(' '))
        })
    };
    !commands(&runner.before).all(is_kept)
}

/// Whether the runner has gained a way to exit with success before its last line.
pub fn exits_earlier(runner: &ChangedPart) -> bool {
    let early_exits = |text: &Option<String>| {
        let mut lines: Vec<&str> = commands(text).collect();
        lines.pop();
        let exit = regex!(r"\bexit(?: 0|\(0?\)|$)");
        lines.iter().filter(|line| exit.is_match(line)).count()
    };
    runner.before.is_some() && early_exits(&runner.after) > early_exits(&runner.before)
}

/// Whether a command that could fail the check has gained a way not to, such as `|| true`.
pub fn ignores_failures(runner: &ChangedPart) -> bool {
    let suppression =
        regex!(r"^-\s*|\s*(?:\|\||;)\s*(?:true|:|exit 0|echo\b.*)$|\s+--passWithNoTests");
    let was_there = |line: &str| commands(&runner.before).any(|old| old == line);
    let mut new_lines = commands(&runner.after).filter(|line| !was_there(line));
    new_lines
        .any(|line| line.starts_with(".IGNORE") || was_there(&suppression.replace_all(line, "")))
}

fn commands(text: &Option<String>) -> impl Iterator<Item = &str> {
    let lines = text.as_deref().unwrap_or_default().lines().map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#'))
}
