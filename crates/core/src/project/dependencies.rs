//! Finds which projects of one repository use each other.

use std::collections::BTreeSet;

use regex::regex;

use super::paths::resolve;

/// Returns the folders that the `manifest` in `folder` names by a path such as `../shared`, or `..`.
pub fn path_dependencies(folder: &str, manifest: &str) -> Vec<String> {
    let path = regex!(r#"(?mR)[\s"':=](\.\.(?:/[\w./-]*)?)(?:[\s"'\[]|$)"#);
    path.captures_iter(manifest)
        .map(|found| resolve(folder, &found[1]))
        .collect()
}

/// Returns the folders of the projects that the one at `folder` uses, directly or not.
///
/// Each comes after those that it uses, so they can be built in this order.
pub fn transitive_dependencies(folder: &str, direct: &dyn Fn(&str) -> Vec<String>) -> Vec<String> {
    let mut seen = BTreeSet::from([folder.to_owned()]);
    let mut ordered = Vec::new();
    // The stack holds each project on the way down, with its dependencies that are still to be visited.
    let mut stack = vec![(folder.to_owned(), direct(folder))];
    while let Some((_, waiting)) = stack.last_mut() {
        match waiting.pop() {
            Some(next) if seen.insert(next.clone()) => stack.push((next.clone(), direct(&next))),
            Some(_) => {}
            None => ordered.extend(stack.pop().map(|(done, _)| done)),
        }
    }
    // The last is `folder` itself.
    ordered.pop();
    ordered
}
