//! Follows a check's command to what it starts on the base: scripts, a Makefile's targets and a package's scripts.

use std::collections::BTreeMap;

use regex::regex;

use super::expanded::{ExpandedCommand, script_stops_early, words};
use super::split::{make, package};
use super::{Check, TestRunner};
use crate::project::inside;

const MAX_SCRIPTS: usize = 20;

pub async fn expand<B: TestRunner>(
    check: &Check<'_>,
    executor: &mut B,
) -> Result<ExpandedCommand, B::Error> {
    let mut expanded = ExpandedCommand {
        runs_tests: check.runs_tests(),
        ..ExpandedCommand::default()
    };
    expanded.add_line(&check.command_line(), check.cwd);

    let mut scripts = BTreeMap::new();
    read_scripts(&expanded, &mut scripts, executor).await?;
    // What a script runs is as likely to be the code under test, so only its calls of make or a package manager count.
    for script in scripts.values() {
        for call in regex!(r"(?m)\b(?:make|npm|pnpm|yarn|bun) .*").find_iter(script) {
            expanded
                .words
                .extend(words(call.as_str()).map(str::to_owned));
        }
    }

    let makefile = read_makefile(check.cwd, executor).await?;
    let manifest = executor
        .read_base(&inside(check.cwd, package::FILE_NAME))
        .await?
        .unwrap_or_default();
    // A recipe can call a package's script, and a script can call make, so this takes two passes.
    for _ in 0..2 {
        let recipes = make::recipes(&makefile, &expanded);
        let package_scripts = package::scripts(&manifest, &expanded);
        for line in recipes.iter().chain(&package_scripts) {
            expanded.add_line(line, check.cwd);
        }
        expanded.echoed_lines.extend(recipes);
    }

    read_scripts(&expanded, &mut scripts, executor).await?;
    let mut programs = expanded.programs.iter().take(MAX_SCRIPTS);
    expanded.stops_early |= programs.any(|path| script_stops_early(&scripts[path]));
    Ok(expanded)
}

/// Adds the texts of the command's programs that `scripts` does not have yet. A missing file is empty.
async fn read_scripts<B: TestRunner>(
    expanded: &ExpandedCommand,
    scripts: &mut BTreeMap<String, String>,
    executor: &mut B,
) -> Result<(), B::Error> {
    for path in expanded.programs.iter().take(MAX_SCRIPTS) {
        if !scripts.contains_key(path) {
            let text = executor.read_base(path).await?;
            scripts.insert(path.clone(), text.unwrap_or_default());
        }
    }
    Ok(())
}

async fn read_makefile<B: TestRunner>(folder: &str, executor: &mut B) -> Result<String, B::Error> {
    for name in make::FILE_NAMES {
        if let Some(text) = executor.read_base(&inside(folder, name)).await? {
            return Ok(text);
        }
    }
    Ok(String::new())
}
