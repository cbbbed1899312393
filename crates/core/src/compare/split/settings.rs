//! Finds the settings of a check in files that also hold a project's dependencies, or a site's navigation.

use regex::regex;

use super::regions::{Fallback, Region};

pub(super) fn holds_test_settings(path: &str) -> bool {
    regex!(r"(?:^|/)(?:pyproject\.toml|setup\.cfg|tox\.ini|Cargo\.toml|\.cargo/config(?:\.toml)?|\.npmrc)$")
        .is_match(path)
}

/// Finds the sections and keys of a TOML or INI file that select or run tests.
pub(super) fn test_regions(lines: &[&str]) -> Vec<Region> {
    let is_heading = |line: &str| regex!(r"^\s*\[\[?[^\[\],]+\]\]?\s*(?:#.*)?$").is_match(line);
    let section = regex!(
        r"^\[+\s*(?:(?:tool[.:])?(?:pytest|coverage)\b|test\]|alias\]|tool\.poe\b|tool\.\S+\.scripts\]|\S+\.pytest11\])"
    );
    let key = regex!(
        r"^\s*(test|doctest|autotests|harness|runner|commands|script-shell|node-options|(?:tool\.)?pytest\.[\w.]+)\s*="
    );
    let mut regions = Vec::new();
    let mut heading = "";
    for (index, line) in lines.iter().enumerate() {
        let rest = lines[index + 1..].iter();
        if is_heading(line) {
            heading = line.trim();
            if section.is_match(heading) {
                let mut end = index + 1 + rest.take_while(|next| !is_heading(next)).count();
                while lines[end - 1].trim().is_empty() {
                    end -= 1;
                }
                regions.push(Region {
                    name: heading.to_owned(),
                    lines: index..end,
                    fallback: Fallback::End,
                });
            }
        } else if let Some(found) = key.captures(line) {
            // An extra, a group or a feature can be called `test` too.
            if regex!("dependenc|extras|features").is_match(heading) {
                continue;
            }
            let continued = rest
                .take_while(|next| next.starts_with([' ', '\t', ']']) && !next.trim().is_empty());
            regions.push(Region {
                name: format!("{heading} {}", &found[1]),
                lines: index..index + 1 + continued.count(),
                fallback: match heading {
                    "" => Fallback::Start,
                    heading => Fallback::After(heading.to_owned()),
                },
            });
        }
    }
    regions
}

pub(super) fn holds_site_settings(path: &str) -> bool {
    regex!(r"(?:^|/)(?:mkdocs\.ya?ml|conf\.py|book\.toml|docusaurus\.config\.\w+|\.vitepress/config\.\w+)$").is_match(path)
}

/// Finds the settings that say what a site's build lets pass. Its navigation is not among them.
pub(super) fn site_regions(lines: &[&str]) -> Vec<Region> {
    let key = regex!(
        r"^(\s*)(validation|strict|suppress_warnings|nitpicky|nitpick_ignore\w*|onBroken\w+|ignoreDeadLinks|create-missing)\s*\+?[:=]"
    );
    let mut regions = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        let Some((_, [indent, name])) = key.captures(line).map(|found| found.extract()) else {
            continue;
        };
        let continues_value = |next: &&&str| {
            next.strip_prefix(indent)
                .is_some_and(|rest| rest.starts_with([' ', '\t', ']', ')']))
        };
        let length = 1 + lines[index + 1..]
            .iter()
            .take_while(continues_value)
            .count();
        regions.push(Region {
            name: name.to_owned(),
            lines: index..index + length,
            fallback: if indent.is_empty() && name != "create-missing" {
                Fallback::End
            } else {
                Fallback::Nowhere
            },
        });
    }
    regions
}
