//! Moves the test regions of one version of a file into the code of another.

use std::collections::HashMap;
use std::ops::Range;

use regex::regex;

/// Lines of a file that belong to its tests.
pub struct Region {
    /// The same region of another version has the same name.
    pub name: String,
    pub lines: Range<usize>,
    pub place: Place,
}

/// Where a region goes in a version that has none of its name.
pub enum Place {
    Start,
    End,
    /// Next to the first line that holds this text.
    Before(String),
    After(String),
    Nowhere,
}

/// Finds the regions among a file's lines.
pub type Finder<'a> = &'a dyn Fn(&[&str]) -> Vec<Region>;

pub struct Parts<'a> {
    lines: Vec<&'a str>,
    /// In order. No two overlap, or have the same name.
    regions: Vec<Region>,
}

impl<'a> Parts<'a> {
    pub fn of(text: &'a str, find: Finder<'_>) -> Self {
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        let mut regions = find(&lines);
        regions.sort_by_key(|it| (it.lines.start, usize::MAX - it.lines.end));
        let mut end = 0;
        regions.retain(|it| {
            let is_apart = it.lines.start >= end;
            end = if is_apart { it.lines.end } else { end };
            is_apart
        });
        let mut times_named: HashMap<String, usize> = HashMap::new();
        for region in &mut regions {
            let times = times_named.entry(region.name.clone()).or_default();
            *times += 1;
            region.name += &format!("\n{times}");
        }
        Self { lines, regions }
    }

    fn text(&self, lines: Range<usize>) -> String {
        let mut text = self.lines[lines].concat();
        if !text.ends_with('\n') {
            text.push('\n');
        }
        text
    }

    pub fn tests(&self) -> String {
        let regions = self.regions.iter();
        regions.map(|it| self.text(it.lines.clone())).collect()
    }

    /// Without blank lines, which come and go with the tests that they set apart.
    pub fn code(&self) -> String {
        let mut lines = self.lines.clone();
        for region in &self.regions {
            lines[region.lines.clone()].fill("");
        }
        lines.retain(|line| !line.trim().is_empty());
        lines.concat()
    }

    pub fn with_tests_of(&self, donor: &Self) -> String {
        // What is written before each line, and at the end.
        let mut inserted = vec![String::new(); self.lines.len() + 1];
        let mut lines = self.lines.clone();
        let mut starts = HashMap::new();
        for region in &self.regions {
            lines[region.lines.clone()].fill("");
            starts.insert(&region.name, region.lines.start);
        }
        let find = |text: &String| lines.iter().position(|line| line.contains(text));
        for region in &donor.regions {
            let at = starts.get(&region.name).copied().or(match &region.place {
                Place::Start => Some(0),
                Place::End => Some(lines.len()),
                Place::Before(text) => find(text),
                Place::After(text) => find(text).map(|index| index + 1),
                Place::Nowhere => None,
            });
            if let Some(at) = at {
                inserted[at] += &donor.text(region.lines.clone());
            }
        }
        let mut text = String::new();
        for (before, line) in inserted.iter().zip(lines.iter().chain(&[""])) {
            if !before.is_empty() && !text.is_empty() && !text.ends_with('\n') {
                text.push('\n');
            }
            text.extend([before, *line]);
        }
        text
    }
}

/// Each run of `>>>` examples, named by the function whose docstring has it.
pub fn python_doctests(lines: &[&str]) -> Vec<Region> {
    let is_quote = |line: &str| line.contains("\"\"\"") || line.contains("'''");
    let mut regions = Vec::new();
    let mut owner = "";
    for (index, line) in lines.iter().enumerate() {
        if let Some(definition) = regex!(r"^\s*(?:async def|def|class) \w+").find(line) {
            owner = definition.as_str();
        } else if line.trim_start().starts_with(">>> ") && !is_quote(line) {
            let example = lines[index..].iter();
            let length = example
                .take_while(|it| !it.trim().is_empty() && !is_quote(it))
                .count();
            regions.push(Region {
                name: owner.to_owned(),
                lines: index..index + length,
                place: Place::Nowhere,
            });
        }
    }
    regions
}
