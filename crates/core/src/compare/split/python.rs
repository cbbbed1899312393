//! Finds the tests that Python keeps beside its code, which are its doctests.

use regex::regex;

use super::regions::{Fallback, Region};

/// Returns each run of `>>>` examples, named by the function whose docstring has it.
pub fn regions(lines: &[&str]) -> Vec<Region> {
    let is_quote = |line: &str| line.contains("\"\"\"") || line.contains("'''");
    let mut regions = Vec::new();
    let mut owner = "";
    for (index, line) in lines.iter().enumerate() {
        if let Some(definition) = regex!(r"^\s*(?:async def|def|class) \w+").find(line) {
            owner = definition.as_str();
        } else if line.trim_start().starts_with(">>> ") && !is_quote(line) {
            let example = lines[index..].iter();
            let length = example
                .take_while(|line| !line.trim().is_empty() && !is_quote(line))
                .count();
            regions.push(Region {
                name: owner.to_owned(),
                lines: index..index + length,
                fallback: Fallback::Nowhere,
            });
        }
    }
    regions
}
