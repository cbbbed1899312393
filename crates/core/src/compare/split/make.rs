//! Finds the parts of a Makefile that run a check: its target, the targets behind that, and their variables.

use std::collections::BTreeSet;
use std::ops::Range;

use regex::regex;

use super::regions::{Fallback, Region};
use crate::compare::expanded::{ExpandedCommand, is_build, words};

/// A Makefile's names, in the order in which `make` looks for them.
pub const FILE_NAMES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
/// Each of these can make every recipe succeed.
const GLOBAL_SETTINGS: [&str; 6] = [
    ".IGNORE",
    ".DEFAULT_GOAL",
    ".ONESHELL",
    ".SHELLFLAGS",
    "SHELL",
    "MAKEFLAGS",
];

/// Returns the commands that `command` has `make` run.
pub fn recipes(makefile: &str, command: &ExpandedCommand) -> Vec<String> {
    let lines: Vec<&str> = makefile.lines().collect();
    let mut recipes = Vec::new();
    for rule in reached_blocks(&lines, command)
        .into_iter()
        .filter(|block| block.is_rule)
    {
        let inline = lines[rule.lines.start]
            .split_once(';')
            .map(|(_, recipe)| recipe);
        let indented = lines[rule.lines].iter().skip(1).copied();
        for line in inline.into_iter().chain(indented) {
            recipes.push(line.trim().trim_start_matches(['@', '-']).to_owned());
        }
    }
    recipes
}

pub(super) fn regions(lines: &[&str], command: &ExpandedCommand) -> Vec<Region> {
    let region = |block: Block<'_>| Region {
        name: block.names.join(" "),
        fallback: Fallback::End,
        lines: block.lines,
    };
    reached_blocks(lines, command)
        .into_iter()
        .map(region)
        .collect()
}

/// A rule with its recipe, or an assignment.
struct Block<'a> {
    /// The rule's targets, or the variable's name.
    names: Vec<&'a str>,
    is_rule: bool,
    lines: Range<usize>,
}

/// Returns the rules and variables that `command` uses, directly or not.
fn reached_blocks<'a>(lines: &[&'a str], command: &ExpandedCommand) -> Vec<Block<'a>> {
    if !command.uses_any(&["make", "gmake"]) {
        return Vec::new();
    }
    let mut blocks = parse_blocks(lines);
    let targets: BTreeSet<&str> = blocks
        .iter()
        .filter(|block| block.is_rule)
        .flat_map(|rule| rule.names.iter().copied())
        .filter(|target| !target.contains(['.', '/', '%', '$']))
        .collect();
    let mut waiting = command.entry_points(targets.iter().copied());
    if waiting.is_empty() {
        // With no target named, `make` takes the first.
        let mut names = blocks.iter().flat_map(|block| &block.names);
        waiting.extend(names.find(|name| targets.contains(*name)));
    }
    waiting.extend(GLOBAL_SETTINGS);
    let mut reached = BTreeSet::new();
    while let Some(name) = waiting.pop() {
        if reached.insert(name) {
            for block in blocks.iter().filter(|block| block.names.contains(&name)) {
                waiting.extend(references(&lines[block.lines.clone()], &targets));
            }
        }
    }
    blocks.retain(|block| block.names.iter().any(|name| reached.contains(name)));
    blocks
}

/// Returns the variables that a block uses, and the `targets` that it depends on or calls, apart from builds.
fn references<'a>(block: &[&'a str], targets: &BTreeSet<&str>) -> Vec<&'a str> {
    let mut names = Vec::new();
    for (index, line) in block.iter().enumerate() {
        let variables = regex!(r"\$[({]([\w.-]+)").captures_iter(line);
        names.extend(variables.map(|found| found.extract::<1>().1[0]));
        if index == 0 || line.contains("MAKE") || line.contains("make ") {
            let words = words(line).map(|word| word.trim_matches(':'));
            names.extend(words.filter(|word| targets.contains(word) && !is_build(word)));
        }
    }
    names
}

fn parse_blocks<'a>(lines: &[&'a str]) -> Vec<Block<'a>> {
    let assignment = regex!(r"^(?:export +|override +)*([\w.-]+) *(?:[:?+!]|::)?=");
    let rule = regex!(r"^([^\s#:=][^#:=]*):");
    let mut blocks: Vec<Block<'_>> = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let is_continuation = index > 0 && lines[index - 1].trim_end().ends_with('\\');
        if let Some(last) = blocks.last_mut()
            && (is_continuation || (last.is_rule && line.starts_with('\t')))
        {
            last.lines.end = index + 1;
        } else if let Some(found) = assignment.captures(line).or_else(|| rule.captures(line)) {
            let (_, [names]) = found.extract();
            blocks.push(Block {
                names: names.split_whitespace().collect(),
                is_rule: !assignment.is_match(line),
                lines: index..index + 1,
            });
        }
    }
    blocks
}
