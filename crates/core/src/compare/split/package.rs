//! Finds the parts of a `package.json` that run a check: its scripts, and its test runner's settings.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::{Mixed, Role};
use crate::compare::launch::{Launch, is_build, roots, words};

pub const NAME: &str = "package.json";
const RUNNERS: [&str; 7] = ["jest", "vitest", "ava", "mocha", "tap", "nyc", "c8"];

type Object = Map<String, Value>;

fn parse(text: &str) -> Option<Object> {
    match text.trim_start_matches('\u{feff}') {
        "" => Some(Object::new()),
        text => serde_json::from_str(text).ok(),
    }
}

/// The scripts that `launch` reaches, by name.
fn reached(manifest: &Object, launch: &Launch) -> Object {
    let scripts = manifest.get("scripts").and_then(Value::as_object);
    let Some(scripts) = scripts.filter(|_| launch.uses(&["npm", "pnpm", "yarn", "bun"])) else {
        return Object::new();
    };
    let names = || scripts.keys().map(String::as_str);
    let mut waiting = roots(names(), &launch.words);
    let mut reached = BTreeSet::new();
    while let Some(name) = waiting.pop() {
        if !reached.insert(name) {
            continue;
        }
        let called: Vec<&str> = words(scripts[name].as_str().unwrap_or_default()).collect();
        let is_called = |other: &str| {
            // `run-s test:*` calls by a pattern, and `concurrently npm:lint` by a prefix.
            called.iter().any(|word| match word.strip_suffix('*') {
                Some(start) => start.ends_with(':') && other.starts_with(start),
                None => word.trim_start_matches("npm:") == other,
            })
        };
        let is_hook = |other: &str| {
            ["pre", "post"]
                .iter()
                .any(|it| other.strip_prefix(it) == Some(name))
        };
        waiting.extend(names().filter(|it| is_hook(it) || (is_called(it) && !is_build(it))));
    }
    let entry = |name: &str| (name.to_owned(), scripts[name].clone());
    reached.into_iter().map(entry).collect()
}

/// The command lines of the scripts that `launch` reaches.
pub fn scripts(text: &str, launch: &Launch) -> Vec<String> {
    let scripts = reached(&parse(text).unwrap_or_default(), launch);
    let lines = scripts.values().filter_map(Value::as_str);
    lines.map(str::to_owned).collect()
}

/// A manifest in two parts.
#[derive(Clone)]
struct Manifest {
    scripts: Object,
    settings: Object,
    rest: Object,
}

impl Manifest {
    fn of(text: &str, launch: &Launch) -> Option<Self> {
        let mut rest = parse(text)?;
        let scripts = reached(&rest, launch);
        if let Some(Value::Object(all)) = rest.get_mut("scripts") {
            all.retain(|name, _| !scripts.contains_key(name));
        }
        let runners = RUNNERS.iter().filter(|_| launch.runs_tests);
        let settings = runners
            .filter_map(|key| rest.shift_remove_entry(*key))
            .collect();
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

/// `None` if either version is not JSON. The package manager will say why.
pub(super) fn mixed(before: &str, after: &str, launch: &Launch) -> Option<Mixed> {
    let old = Manifest::of(before, launch)?;
    let new = Manifest::of(after, launch)?;
    Some(Mixed {
        role: Role::Runner,
        tests: [old.tests(), new.tests()],
        code: [old.code(), new.code()],
        new_code_with_old_tests: new.with_tests_of(&old),
        old_code_with_new_tests: old.with_tests_of(&new),
    })
}
