//! JavaScript's runners: Mocha, Jest, Vitest, AVA, and those that speak TAP, such as `node --test` and tape.

use regex::regex;

use super::{Roster, Status, says_it_did_not_load};

pub(super) fn read(text: &str, roster: &mut Roster) {
    if regex!(r"(?m)^(?:TAP version \d+|1\.\.\d+)").is_match(text) {
        read_tap(text, roster);
    }
    if regex!(r"(?m)^ +Test Files +\d").is_match(text) {
        read_vitest(text, roster);
    } else if regex!(r"(?m)^Test Suites: ").is_match(text) {
        read_jest(text, roster);
    } else if regex!(r"(?m)^  \d+ passing \(").is_match(text) {
        read_mocha(text, roster);
    } else if regex!(r"(?m)^  \d+ (?:tests? (?:passed|failed|skipped)|uncaught exception)")
        .is_match(text)
    {
        read_ava(text, roster);
    } else if regex!(r"(?m)^ℹ tests \d").is_match(text) {
        read_node_spec(text, roster);
    }
    if says_it_did_not_load(text) {
        let files = roster.cases.values_mut().filter(|it| is_file(&it.function));
        files
            .filter(|it| it.status == Status::Failed)
            .for_each(|it| it.status = Status::Broken);
    }
    roster.has_runner |= regex!(
        r"(?m)^(?:No tests found, exiting with code 0|No test files found, exiting with code 0|  0 passing \(|[#ℹ] pass +0$)"
    )
    .is_match(text);
}

/// The headings that the current line is indented under.
#[derive(Default)]
struct Suites<'a>(Vec<(usize, &'a str)>);

impl<'a> Suites<'a> {
    fn enter(&mut self, indent: usize, title: &'a str) {
        self.0.retain(|(its, _)| *its < indent);
        self.0.push((indent, title));
    }

    fn name(&self, indent: usize, title: &str) -> String {
        let above = self.0.iter().filter(|(its, _)| *its < indent);
        let mut parts: Vec<&str> = above.map(|(_, title)| *title).collect();
        parts.push(title);
        parts.join(" > ")
    }
}

fn indented(line: &str) -> (usize, &str) {
    let text = line.trim_start();
    (line.len() - text.len(), text.trim_end())
}

fn without_time(title: &str) -> &str {
    let time = regex!(r" (?:\([\d.]+ ?m?s\)|[\d.]+m?s)(?: \(retry x\d+\))?$").find(title);
    &title[..time.map_or(title.len(), |it| it.start())]
}

fn is_file(title: &str) -> bool {
    regex!(r"^\S+\.[cm]?[jt]sx?$").is_match(title)
}

fn list(roster: &mut Roster, name: &str, title: &str, status: Status) {
    roster.has_runner = true;
    // A file that names no test, or that throws before it does, is shown as one test.
    match is_file(title) {
        true => roster.add(name, title, status, false),
        false => roster.list(name, title, status),
    }
}

fn read_tap(text: &str, roster: &mut Roster) {
    let point = regex!(r"^(not ok|ok)(?: \d+)?(?: -)?(?: (.*?))??(?: # (.*))?$");
    let has_subtests = text.contains("# Subtest");
    let mut suites = Suites::default();
    // tape names a test in a comment, and then has a point for each assertion.
    let mut group: Option<(&str, Option<Status>)> = None;
    let mut last_indent = 0;
    let is_tape = text.contains("\n# tests ");
    let close = |group: Option<(&str, Option<Status>)>, roster: &mut Roster| {
        if let Some((title, Some(status))) = group {
            list(roster, title, title, status);
        }
    };
    for (indent, line) in text.lines().map(indented) {
        if let Some(title) = line.strip_prefix("# Subtest: ") {
            suites.enter(indent, title);
        } else if let Some(title) = line.strip_prefix("# ").filter(|_| !has_subtests) {
            close(group.replace((title, None)), roster);
        } else if line.starts_with("Bail out!") {
            roster.is_cut_short = true;
        } else if let Some(found) = point.captures(line) {
            let directive = found.get(3).map_or("", |it| it.as_str());
            let status = match &found[1] {
                _ if regex!("(?i)^(?:skip|todo)").is_match(directive) => Status::Skipped,
                "ok" => Status::Passed,
                _ => Status::Failed,
            };
            let title = found.get(2).map_or("", |it| it.as_str());
            // A suite's own point follows those of its tests, and only sums them up.
            let is_suite = indent < std::mem::replace(&mut last_indent, indent);
            match &mut group {
                Some((_, worst)) if is_tape => *worst = Some(status).max(*worst),
                _ if is_suite => {}
                _ => list(roster, &suites.name(indent, title), title, status),
            }
        }
    }
    close(group, roster);
    roster.is_cut_short |= !regex!(r"(?m)^1\.\.\d").is_match(text);
}

fn read_node_spec(text: &str, roster: &mut Roster) {
    let mut suites = Suites::default();
    let lines = text
        .lines()
        .take_while(|line| !line.starts_with("ℹ tests "));
    for (indent, line) in lines.map(indented) {
        let (mark, rest) = line.split_once(' ').unwrap_or_default();
        let title = without_time(rest.split(" # ").next().unwrap_or(rest));
        let status = match mark {
            "▶" => {
                suites.enter(indent, title);
                continue;
            }
            "﹣" | "⚠" => Status::Skipped,
            "✔" | "✖" if rest.contains(" # ") => Status::Skipped,
            "✔" => Status::Passed,
            "✖" => Status::Failed,
            _ => continue,
        };
        if suites.0.pop_if(|it| *it == (indent, title)).is_none() {
            list(roster, &suites.name(indent, title), title, status);
        }
    }
}

fn read_mocha(text: &str, roster: &mut Roster) {
    let mut suites = Suites::default();
    let is_summary = |line: &&str| regex!(r"^  \d+ passing \(").is_match(line);
    let lines: Vec<(usize, &str)> = text
        .lines()
        .take_while(|it| !is_summary(it))
        .map(indented)
        .collect();
    for (indent, line) in lines
        .into_iter()
        .filter(|(indent, line)| *indent > 0 && !line.is_empty())
    {
        let (mark, title) = line.split_once(' ').unwrap_or_default();
        let status = match mark {
            "✔" | "✓" | "√" => Status::Passed,
            "-" => Status::Skipped,
            _ if regex!(r"^\d+\)$").is_match(mark) => Status::Failed,
            _ => {
                suites.enter(indent, line);
                continue;
            }
        };
        let title = without_time(title);
        let name = suites.name(indent, title);
        if regex!(r#"^"\w+ \w+" hook"#).is_match(title) {
            // The rest of that suite is not run.
            roster.is_cut_short = true;
            roster.blame(&name, status);
        } else {
            list(roster, &name, title, status);
        }
    }
}

fn read_jest(text: &str, roster: &mut Roster) {
    let lists_passes = regex!(r"(?m)^ +[✓✕○√×] ").is_match(text);
    let mut suites = Suites::default();
    let mut is_in_list = false;
    let lines = text
        .lines()
        .take_while(|it| *it != "Summary of all failing tests");
    for (indent, line) in lines.map(indented) {
        let (mark, rest) = line.split_once(' ').unwrap_or_default();
        let title = without_time(rest);
        let status = match mark {
            "PASS" | "FAIL" if indent <= 1 => {
                suites.enter(0, title.trim());
                is_in_list = true;
                continue;
            }
            "●" if rest == "Test suite failed to run" => {
                roster.blame(&suites.name(1, rest), Status::Broken);
                continue;
            }
            "●" if !lists_passes && rest != "Console" => {
                roster.blame(&suites.name(1, rest), Status::Failed);
                continue;
            }
            _ if !is_in_list => continue,
            "✓" | "√" => Status::Passed,
            "✕" | "×" => Status::Failed,
            "○" | "✎" => Status::Skipped,
            _ if indent == 0 => {
                is_in_list = false;
                continue;
            }
            _ => {
                suites.enter(indent, line);
                continue;
            }
        };
        let title = title
            .strip_prefix("skipped ")
            .filter(|_| status == Status::Skipped)
            .unwrap_or(title);
        list(roster, &suites.name(indent, title), title, status);
    }
}

fn read_vitest(text: &str, roster: &mut Roster) {
    let result = regex!(r"(?m)^ +([✓×↓]) (.+ > .+)$");
    let lists_passes =
        result.captures_iter(text).any(|it| &it[1] == "✓") || !text.contains(" passed");
    for (_, [mark, name]) in result.captures_iter(text).map(|it| it.extract()) {
        let status = match mark {
            "✓" => Status::Passed,
            "×" => Status::Failed,
            _ => Status::Skipped,
        };
        let name = without_time(name.trim_end());
        if lists_passes || status != Status::Failed {
            list(
                roster,
                name,
                name.rsplit(" > ").next().unwrap_or(name),
                status,
            );
        }
    }
    for (_, [name]) in regex!(r"(?m)^ FAIL  (.+?)\s*$")
        .captures_iter(text)
        .map(|it| it.extract())
    {
        let status = if name.ends_with(" ]") {
            Status::Broken
        } else {
            Status::Failed
        };
        if !roster.cases.contains_key(name) {
            roster.blame(name, status);
        }
    }
}

fn read_ava(text: &str, roster: &mut Roster) {
    let mut lines = text.lines().map(str::trim);
    let results: Vec<&str> = lines.by_ref().take_while(|line| *line != "─").collect();
    let details: Vec<&str> = lines.filter(|line| !line.is_empty()).collect();
    for line in results {
        let (name, status) = if let Some(name) = line.strip_prefix("✔ ") {
            (without_time(name), Status::Passed)
        } else if let Some(name) = line.strip_prefix("- [skip] ") {
            (name, Status::Skipped)
        } else if let Some(rest) = line.strip_prefix("✘ [fail]: ") {
            // The error follows the title with nothing between them. The details below have the title alone.
            let titles = details.iter().copied().filter(|it| rest.starts_with(it));
            (
                titles.max_by_key(|it| it.len()).unwrap_or(rest),
                Status::Failed,
            )
        } else if let Some(name) = line.strip_prefix("✘ ") {
            roster.blame(name, Status::Broken);
            continue;
        } else {
            continue;
        };
        list(
            roster,
            name,
            name.rsplit(" › ").next().unwrap_or(name),
            status,
        );
    }
}
