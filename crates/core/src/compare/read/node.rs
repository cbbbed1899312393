//! Reads the output of JavaScript's runners: Mocha, Jest, Vitest, AVA, and those that speak TAP, such as `node --test` and tape.

use regex::regex;

use super::collector::CaseCollector;
use super::symptoms::has_load_error;
use crate::compare::results::Status;

pub(super) fn read(text: &str, collector: &mut CaseCollector) {
    if regex!(r"(?m)^(?:TAP version \d+|1\.\.\d+)").is_match(text) {
        read_tap(text, collector);
    }
    if regex!(r"(?m)^ +Test Files +\d").is_match(text) {
        read_vitest(text, collector);
    } else if regex!(r"(?m)^Test Suites: ").is_match(text) {
        read_jest(text, collector);
    } else if regex!(r"(?m)^  \d+ passing \(").is_match(text) {
        read_mocha(text, collector);
    } else if regex!(r"(?m)^  \d+ (?:tests? (?:passed|failed|skipped)|uncaught exception)")
        .is_match(text)
    {
        read_ava(text, collector);
    } else if regex!(r"(?m)^ℹ tests \d").is_match(text) {
        read_node_spec(text, collector);
    }
    if has_load_error(text) {
        for case in collector.cases.values_mut() {
            if case.status == Status::Failed && is_file(&case.function) {
                case.status = Status::Broken;
            }
        }
    }
    collector.saw_runner |= regex!(
        r"(?m)^(?:No tests found, exiting with code 0|No test files found, exiting with code 0|  0 passing \(|[#ℹ] pass +0$)"
    )
    .is_match(text);
}

/// The headings that the current line is indented under.
#[derive(Default)]
struct Suites<'a>(Vec<(usize, &'a str)>);

impl<'a> Suites<'a> {
    fn enter(&mut self, indent: usize, title: &'a str) {
        self.0.retain(|(level, _)| *level < indent);
        self.0.push((indent, title));
    }

    fn full_name(&self, indent: usize, title: &str) -> String {
        let above = self.0.iter().filter(|(level, _)| *level < indent);
        let mut parts: Vec<&str> = above.map(|(_, title)| *title).collect();
        parts.push(title);
        parts.join(" > ")
    }
}

/// Splits a line into the width of its indentation and its text.
fn split_indent(line: &str) -> (usize, &str) {
    let text = line.trim_start();
    (line.len() - text.len(), text.trim_end())
}

fn without_time(title: &str) -> &str {
    let time = regex!(r" (?:\([\d.]+ ?m?s\)|[\d.]+m?s)(?: \(retry x\d+\))?$").find(title);
    &title[..time.map_or(title.len(), |time| time.start())]
}

fn is_file(title: &str) -> bool {
    regex!(r"^\S+\.[cm]?[jt]sx?$").is_match(title)
}

fn add_test(collector: &mut CaseCollector, name: &str, title: &str, status: Status) {
    collector.saw_runner = true;
    // A file that names no test, or that throws before it does, is shown as one test.
    if is_file(title) {
        collector.add(name, title, status, false);
    } else {
        collector.add_listed(name, title, status);
    }
}

fn read_tap(text: &str, collector: &mut CaseCollector) {
    let point = regex!(r"^(not ok|ok)(?: \d+)?(?: -)?(?: (.*?))??(?: # (.*))?$");
    let has_subtests = text.contains("# Subtest");
    let mut suites = Suites::default();
    // tape names a test in a comment, and then has a point for each assertion.
    let mut group: Option<(&str, Option<Status>)> = None;
    let mut last_indent = 0;
    let is_tape = text.contains("\n# tests ");
    let close = |group: Option<(&str, Option<Status>)>, collector: &mut CaseCollector| {
        if let Some((title, Some(status))) = group {
            add_test(collector, title, title, status);
        }
    };
    for (indent, line) in text.lines().map(split_indent) {
        if let Some(title) = line.strip_prefix("# Subtest: ") {
            suites.enter(indent, title);
        } else if !has_subtests && let Some(title) = line.strip_prefix("# ") {
            close(group.replace((title, None)), collector);
        } else if line.starts_with("Bail out!") {
            collector.is_cut_short = true;
        } else if let Some(found) = point.captures(line) {
            let directive = found.get(3).map_or("", |group| group.as_str());
            let status = match &found[1] {
                _ if regex!("(?i)^(?:skip|todo)").is_match(directive) => Status::Skipped,
                "ok" => Status::Passed,
                _ => Status::Failed,
            };
            let title = found.get(2).map_or("", |group| group.as_str());
            // A suite's own point follows those of its tests, and only sums them up.
            let is_suite = indent < last_indent;
            last_indent = indent;
            match &mut group {
                Some((_, worst)) if is_tape => *worst = Some(status).max(*worst),
                _ if is_suite => {}
                _ => add_test(collector, &suites.full_name(indent, title), title, status),
            }
        }
    }
    close(group, collector);
    collector.is_cut_short |= !regex!(r"(?m)^1\.\.\d").is_match(text);
}

fn read_node_spec(text: &str, collector: &mut CaseCollector) {
    let mut suites = Suites::default();
    let lines = text
        .lines()
        .take_while(|line| !line.starts_with("ℹ tests "));
    for (indent, line) in lines.map(split_indent) {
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
        // A suite's own result follows those of its tests, and only sums them up.
        let ended_suite = suites.0.pop_if(|suite| *suite == (indent, title));
        if ended_suite.is_none() {
            add_test(collector, &suites.full_name(indent, title), title, status);
        }
    }
}

fn read_mocha(text: &str, collector: &mut CaseCollector) {
    let mut suites = Suites::default();
    let is_summary = |line: &&str| regex!(r"^  \d+ passing \(").is_match(line);
    let lines = text.lines().take_while(|line| !is_summary(line));
    for (indent, line) in lines.map(split_indent) {
        if indent == 0 || line.is_empty() {
            continue;
        }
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
        let name = suites.full_name(indent, title);
        if regex!(r#"^"\w+ \w+" hook"#).is_match(title) {
            // The rest of that suite is not run.
            collector.is_cut_short = true;
            collector.add_unlisted(&name, status);
        } else {
            add_test(collector, &name, title, status);
        }
    }
}

fn read_jest(text: &str, collector: &mut CaseCollector) {
    let lists_passes = regex!(r"(?m)^ +[✓✕○√×] ").is_match(text);
    let mut suites = Suites::default();
    let mut is_in_list = false;
    let lines = text
        .lines()
        .take_while(|line| *line != "Summary of all failing tests");
    for (indent, line) in lines.map(split_indent) {
        let (mark, rest) = line.split_once(' ').unwrap_or_default();
        let title = without_time(rest);
        let status = match mark {
            "PASS" | "FAIL" if indent <= 1 => {
                suites.enter(0, title.trim());
                is_in_list = true;
                continue;
            }
            "●" if rest == "Test suite failed to run" => {
                collector.add_unlisted(&suites.full_name(1, rest), Status::Broken);
                continue;
            }
            "●" if !lists_passes && rest != "Console" => {
                collector.add_unlisted(&suites.full_name(1, rest), Status::Failed);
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
        let title = match title.strip_prefix("skipped ") {
            Some(rest) if status == Status::Skipped => rest,
            _ => title,
        };
        add_test(collector, &suites.full_name(indent, title), title, status);
    }
}

fn read_vitest(text: &str, collector: &mut CaseCollector) {
    let result = regex!(r"(?m)^ +([✓×↓]) (.+ > .+)$");
    let lists_passes =
        result.captures_iter(text).any(|found| &found[1] == "✓") || !text.contains(" passed");
    for (_, [mark, name]) in result.captures_iter(text).map(|found| found.extract()) {
        let status = match mark {
            "✓" => Status::Passed,
            "×" => Status::Failed,
            _ => Status::Skipped,
        };
        let name = without_time(name.trim_end());
        if lists_passes || status != Status::Failed {
            let title = name.rsplit(" > ").next().unwrap_or(name);
            add_test(collector, name, title, status);
        }
    }
    let failure = regex!(r"(?m)^ FAIL  (.+?)\s*$");
    for (_, [name]) in failure.captures_iter(text).map(|found| found.extract()) {
        let status = if name.ends_with(" ]") {
            Status::Broken
        } else {
            Status::Failed
        };
        if !collector.cases.contains_key(name) {
            collector.add_unlisted(name, status);
        }
    }
}

fn read_ava(text: &str, collector: &mut CaseCollector) {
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
            let titles = details
                .iter()
                .copied()
                .filter(|title| rest.starts_with(title));
            (
                titles.max_by_key(|title| title.len()).unwrap_or(rest),
                Status::Failed,
            )
        } else if let Some(name) = line.strip_prefix("✘ ") {
            collector.add_unlisted(name, Status::Broken);
            continue;
        } else {
            continue;
        };
        let title = name.rsplit(" › ").next().unwrap_or(name);
        add_test(collector, name, title, status);
    }
}
