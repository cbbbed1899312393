//! Finds the parts of a `package.json` that run a check: its scripts, and its test runner's settings.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::part::{MixedFile, Role, Versions};
use crate::compare::expanded::{ExpandedCommand, is_build, words};

pub const FILE_NAME: &str = "package.json";
/// The keys under which test runners keep their settings.
const RUNNER_KEYS: [&str; 7] = ["jest", "vitest", "ava", "mocha", "tap", "nyc", "c8"];

type Object = Map<String, Value>;

/// Returns the command lines of the scripts that `command` runs.
pub fn scripts(manifest: &str, command: &ExpandedCommand) -> Vec<String> {
    let scripts = reached_scripts(&parse(manifest).unwrap_or_default(), command);
    let lines = scripts.values().filter_map(Value::as_str);
    lines.map(str::to_owned).collect()
}

/// Returns `None` if either version is not JSON. The package manager will say why.
pub(super) fn separate(before: &str, after: &str, command: &ExpandedCommand) -> Option<MixedFile> {
    let old = SplitManifest::new(before, command)?;
    let new = SplitManifest::new(after, command)?;
    Some(MixedFile {
        test_role: Role::Runner,
        tests: Versions {
            before: old.tests(),
            after: new.tests(),
        },
        code: Versions {
            before: old.code(),
            after: new.code(),
        },
        new_code_with_old_tests: new.with_tests_of(&old),
        old_code_with_new_tests: old.with_tests_of(&new),
    })
}

fn parse(text: &str) -> Option<Object> {
    match text.trim_start_matches('\u{feff}') {
        "" => Some(Object::new()),
        text => serde_json::from_str(text).ok(),
    }
}

/// Returns the scripts that `command` runs, directly or not, by name.
fn reached_scripts(manifest: &Object, command: &ExpandedCommand) -> Object {
    if !command.uses_any(&["npm", "pnpm", "yarn", "bun"]) {
        return Object::new();
    }
    let Some(Value::Object(scripts)) = manifest.get("scripts") else {
        return Object::new();
    };
    let names = || scripts.keys().map(String::as_str);
    let mut waiting = command.entry_points(names());
    let mut reached = BTreeSet::new();
    while let Some(name) = waiting.pop() {
        if !reached.insert(name) {
            continue;
        }
        let script_words: Vec<&str> = words(scripts[name].as_str().unwrap_or_default()).collect();
        let is_called = |other: &str| script_words.iter().any(|word| names_script(word, other));
        let is_hook = |other: &str| {
            other.strip_prefix("pre") == Some(name) || other.strip_prefix("post") == Some(name)
        };
        waiting.extend(
            names().filter(|other| is_hook(other) || (is_called(other) && !is_build(other))),
        );
    }
    let entry = |name: &str| (name.to_owned(), scripts[name].clone());
    reached.into_iter().map(entry).collect()
}

/// `run-s test:*` names scripts by a pattern, and `concurrently npm:lint` with a prefix.
fn names_script(word: &str, script: &str) -> bool {
    match word.strip_suffix('*') {
        Some(start) => start.ends_with(':') && script.starts_with(start),
        None => word.trim_start_matches("npm:") == script,
    }
}

/// One version of a manifest, with the check's scripts and settings taken out of the rest.
struct SplitManifest {
    scripts: Object,
    settings: Object,
    rest: Object,
}

impl SplitManifest {
    fn new(text: &str, command: &ExpandedCommand) -> Option<Self> {
        let mut rest = parse(text)?;
        let scripts = reached_scripts(&rest, command);
        if let Some(Value::Object(all)) = rest.get_mut("scripts") {
            all.retain(|name, _| !scripts.contains_key(name));
        }
        let mut settings = Object::new();
        if command.runs_tests {
            settings.extend(
                RUNNER_KEYS
                    .iter()
                    .filter_map(|key| rest.shift_remove_entry(*key)),
            );
        }
        Some(Self {
            scripts,
            settings,
            rest,
        })
    }

    fn tests(&self) -> String {
        let line = |(key, value): (&String, &Value)| match value.as_str() {
            Some(script) => format!("{key}: {script}\n"),
            None => format!("{key}: {value:#}\n"),
        };
        self.scripts
            .iter()
            .chain(&self.settings)
            .map(line)
            .collect()
    }

    fn code(&self) -> String {
        Value::from(self.rest.clone()).to_string()
    }

    fn with_tests_of(&self, donor: &Self) -> String {
        let mut whole = self.rest.clone();
        whole.extend(donor.settings.clone());
        if let Value::Object(scripts) = whole.entry("scripts").or_insert(Object::new().into()) {
            scripts.extend(donor.scripts.clone());
        }
        format!("{:#}\n", Value::from(whole))
    }
}
