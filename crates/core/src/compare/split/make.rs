//! Finds the parts of a Makefile that run a check: its target, the targets behind that, and their variables.

use std::collections::BTreeSet;
use std::ops::Range;

use regex::regex;

use super::regions::{Place, Region};
use crate::compare::launch::{Launch, is_build, roots, words};

/// In the order in which `make` looks for them.
pub const NAMES: [&str; 3] = ["GNUmakefile", "makefile", "Makefile"];
/// Each of these can make every recipe succeed.
const GLOBAL: [&str; 6] = [
    ".IGNORE",
    ".DEFAULT_GOAL",
    ".ONESHELL",
    ".SHELLFLAGS",
    "SHELL",
    "MAKEFLAGS",
];

/// A rule with its recipe, or an assignment.
struct Block<'a> {
    names: Vec<&'a str>,
    is_rule: bool,
    lines: Range<usize>,
}

fn blocks<'a>(lines: &[&'a str]) -> Vec<Block<'a>> {
    let assignment = regex!(r"^(?:export +|override +)*([\w.-]+) *(?:[:?+!]|::)?=");
    let rule = regex!(r"^([^\s#:=][^#:=]*):");
    let mut blocks: Vec<Block<'_>> = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let is_continued = index > 0 && lines[index - 1].trim_end().ends_with('\\');
        let last = blocks.last_mut();
        if let Some(last) = last.filter(|it| is_continued || (it.is_rule && line.starts_with('\t')))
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

/// The blocks that `launch` reaches.
fn reached<'a>(lines: &[&'a str], launch: &Launch) -> Vec<Block<'a>> {
    if !launch.uses(&["make", "gmake"]) {
        return Vec::new();
    }
    let mut blocks = blocks(lines);
    let rules = blocks.iter().filter(|it| it.is_rule);
    let targets = rules.flat_map(|it| it.names.iter().copied());
    let targets: BTreeSet<&str> = targets
        .filter(|it| !it.contains(['.', '/', '%', '$']))
        .collect();
    let mut waiting = roots(targets.iter().copied(), &launch.words);
    if waiting.is_empty() {
        // With no target named, `make` takes the first.
        let mut names = blocks.iter().flat_map(|it| &it.names);
        waiting.extend(names.find(|it| targets.contains(*it)));
    }
    waiting.extend(GLOBAL);
    let mut reached = BTreeSet::new();
    while let Some(name) = waiting.pop() {
        if !reached.insert(name) {
            continue;
        }
        let its_blocks = blocks.iter().filter(|it| it.names.contains(&name));
        for (index, line) in its_blocks.flat_map(|it| lines[it.lines.clone()].iter().enumerate()) {
            let variables = regex!(r"\$[({]([\w.-]+)").captures_iter(line);
            waiting.extend(variables.map(|it| it.extract::<1>().1[0]));
            if index == 0 || line.contains("MAKE") || line.contains("make ") {
                let named = words(line).map(|word| word.trim_matches(':'));
                waiting.extend(named.filter(|it| targets.contains(it) && !is_build(it)));
            }
        }
    }
    blocks.retain(|it| it.names.iter().any(|name| reached.contains(name)));
    blocks
}

pub(super) fn regions(lines: &[&str], launch: &Launch) -> Vec<Region> {
    let region = |block: Block<'_>| Region {
        name: block.names.join(" "),
        place: Place::End,
        lines: block.lines,
    };
    reached(lines, launch).into_iter().map(region).collect()
}

/// The commands that `launch` has `make` run.
pub fn recipes(text: &str, launch: &Launch) -> Vec<String> {
    let lines: Vec<&str> = text.lines().collect();
    let mut commands = Vec::new();
    for block in reached(&lines, launch).into_iter().filter(|it| it.is_rule) {
        let inline = lines[block.lines.start]
            .split_once(';')
            .map(|(_, command)| command);
        let recipe = lines[block.lines].iter().skip(1).copied();
        let recipe = inline.into_iter().chain(recipe);
        commands.extend(recipe.map(|it| it.trim().trim_start_matches(['@', '-']).to_owned()));
    }
    commands
}
