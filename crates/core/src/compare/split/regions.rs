//! Moves the test regions of one version of a file into the code of another.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Range;

/// Lines of a file that belong to its tests.
pub struct Region {
    /// The same region of another version has the same name.
    pub name: String,
    pub lines: Range<usize>,
    pub fallback: Fallback,
}

/// Where a region goes in a version that has none of its name.
pub enum Fallback {
    Start,
    End,
    /// The region goes before the first line that holds this text.
    Before(String),
    /// The region goes after the first line that holds this text.
    After(String),
    /// The region is left out.
    Nowhere,
}

/// Finds the regions among a file's lines.
pub type Finder<'a> = &'a dyn Fn(&[&str]) -> Vec<Region>;

/// One version of a file, with its test regions marked.
pub struct SplitFile<'a> {
    lines: Vec<&'a str>,
    /// The regions are in order. No two overlap, or have the same name.
    regions: Vec<Region>,
}

impl<'a> SplitFile<'a> {
    pub fn new(text: &'a str, find: Finder<'_>) -> Self {
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        let mut regions = find(&lines);
        // Where regions overlap, the earliest is kept, or the longest of those that start together.
        regions.sort_by_key(|region| (region.lines.start, Reverse(region.lines.end)));
        regions.dedup_by(|region, kept| region.lines.start < kept.lines.end);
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
        regions
            .map(|region| self.text(region.lines.clone()))
            .collect()
    }

    /// Returns the lines outside the regions. Blank lines are left out, since they come and go with the tests that they set apart.
    pub fn code(&self) -> String {
        let mut lines = self.lines.clone();
        for region in &self.regions {
            lines[region.lines.clone()].fill("");
        }
        lines.retain(|line| !line.trim().is_empty());
        lines.concat()
    }

    /// Returns this version's text, with the regions of `donor` in place of its own.
    pub fn with_tests_of(&self, donor: &Self) -> String {
        // This holds the text to insert before each line, and at the end.
        let mut inserted = vec![String::new(); self.lines.len() + 1];
        let mut lines = self.lines.clone();
        let mut starts = HashMap::new();
        for region in &self.regions {
            lines[region.lines.clone()].fill("");
            starts.insert(&region.name, region.lines.start);
        }
        let find = |text: &String| lines.iter().position(|line| line.contains(text));
        for region in &donor.regions {
            let fallback = match &region.fallback {
                Fallback::Start => Some(0),
                Fallback::End => Some(lines.len()),
                Fallback::Before(text) => find(text),
                Fallback::After(text) => find(text).map(|index| index + 1),
                Fallback::Nowhere => None,
            };
            if let Some(index) = starts.get(&region.name).copied().or(fallback) {
                inserted[index] += &donor.text(region.lines.clone());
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
