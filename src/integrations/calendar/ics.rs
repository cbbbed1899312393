//! The syntax of an iCalendar file. Values stay text, so that an invalid one affects only its own event.
//!
//! The parser of `calcard` 0.3.14 is not used, because it cannot tell us that events are missing:
//!
//! - Its default mode accepts a file that is cut off, and lets any `END` close the innermost component. A broken
//!   download would pass for a short calendar, and replace the cached copy.
//! - Its strict mode returns `InvalidLine` at every nested `BEGIN`, so it rejects any calendar that has an event.
//! - Its components have no line numbers, which our reports need.
//! - It takes a `&str`, so a character that a fold has split is lost before the lines are joined.
//! - It reads `COUNT=-1`, which some exports write for an endless series, as `COUNT=1`.

use anyhow::{bail, ensure};

const MAX_DEPTH: usize = 16;
/// An event's place among the open components: after the file and the calendar.
const EVENT_DEPTH: usize = 2;
const TIME_PROPERTIES: [&str; 5] = ["DTSTART", "DTEND", "RECURRENCE-ID", "EXDATE", "RDATE"];

/// Returns the file's calendars, of which there is usually one.
pub fn parse(file: &[u8]) -> anyhow::Result<Vec<Component>> {
    let mut parser = Parser {
        open: vec![Component::default()],
        first_stray_event: None,
        first_invalid_utf8: None,
    };
    for (line, text) in unfold(file) {
        parser.read_line(line, &text)?;
    }
    parser.finish()
}

#[derive(Debug, Default)]
pub struct Component {
    /// The name is in upper case, as are the names of properties and parameters.
    pub name: String,
    pub line: usize,
    properties: Vec<Property>,
    children: Vec<Component>,
    /// Whether its `END` is missing.
    pub is_unfinished: bool,
    /// What is wrong with the file as a whole. Only the first calendar has these.
    pub file_problems: Vec<String>,
}

impl Component {
    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Property> {
        self.properties
            .iter()
            .filter(move |property| property.name == name)
    }

    pub fn get(&self, name: &str) -> Option<&Property> {
        self.properties
            .iter()
            .find(|property| property.name == name)
    }

    /// Returns the property's unescaped text, unless that is blank.
    pub fn text(&self, name: &str) -> Option<String> {
        let text = self.get(name)?.text();
        if text.is_empty() { None } else { Some(text) }
    }

    pub fn has_value(&self, name: &str, value: &str) -> bool {
        self.get(name)
            .is_some_and(|property| property.value.eq_ignore_ascii_case(value))
    }

    pub fn children(&self) -> &[Self] {
        &self.children
    }

    pub fn children_named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }
}

#[derive(Debug)]
pub struct Property {
    pub name: String,
    parameters: Vec<(String, String)>,
    pub value: String,
}

impl Property {
    fn parse(line: &str) -> Option<Self> {
        let mut delimiters = find_delimiters(line);
        let name = line[..*delimiters.first()?].trim().to_uppercase();
        let before_value = delimiters.last_mut()?;
        if TIME_PROPERTIES.contains(&name.as_str()) {
            // A time holds no colon, and zones such as GMT+05:30 are often left unquoted.
            *before_value += line[*before_value..].rfind(':')?;
        }
        let value = line[*before_value + 1..].trim().to_owned();
        let parameters = delimiters
            .windows(2)
            .filter_map(|pair| parse_parameter(&line[pair[0] + 1..pair[1]]))
            .collect();
        Some(Self {
            name,
            parameters,
            value,
        })
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        let (_, value) = self.parameters.iter().find(|(key, _)| key == name)?;
        Some(value)
    }

    /// Returns the items of a comma-separated value, without the blank ones.
    pub fn items(&self) -> impl Iterator<Item = &str> {
        self.value.split(',').filter(|item| !item.trim().is_empty())
    }

    fn text(&self) -> String {
        let mut text = String::new();
        let mut characters = self.value.chars();
        while let Some(character) = characters.next() {
            if character != '\\' {
                text.push(character);
                continue;
            }
            match characters.next() {
                Some('n' | 'N') => text.push('\n'),
                Some(escaped) => text.push(escaped),
                None => text.push('\\'),
            }
        }
        text.trim().to_owned()
    }
}

/// Returns the positions of the unquoted semicolons before the first unquoted colon, and then that colon's.
fn find_delimiters(line: &str) -> Vec<usize> {
    let mut delimiters = Vec::new();
    let mut is_quoted = false;
    for (position, character) in line.char_indices() {
        match character {
            '"' => is_quoted = !is_quoted,
            ';' if !is_quoted => delimiters.push(position),
            ':' if !is_quoted => {
                delimiters.push(position);
                break;
            }
            _ => {}
        }
    }
    delimiters
}

fn parse_parameter(text: &str) -> Option<(String, String)> {
    let (key, value) = text.split_once('=')?;
    let value = value.trim().trim_matches('"');
    Some((key.trim().to_uppercase(), value.to_owned()))
}

/// Builds the tree of components, and recovers from a missing `BEGIN` or `END`.
struct Parser {
    /// The components that have not ended, from the outside in. The first stands for the file itself.
    open: Vec<Component>,
    /// The line of the first event that has no `BEGIN`, or is outside a calendar.
    first_stray_event: Option<usize>,
    first_invalid_utf8: Option<usize>,
}

impl Parser {
    fn read_line(&mut self, line: usize, text: &str) -> anyhow::Result<()> {
        if text.contains(char::REPLACEMENT_CHARACTER) {
            self.first_invalid_utf8.get_or_insert(line);
        }
        let Some(property) = Property::parse(text) else {
            return Ok(());
        };
        match property.name.as_str() {
            "BEGIN" => self.begin(line, property.value.to_uppercase())?,
            "END" => self.end(line, &property.value),
            _ => {
                if let Some(innermost) = self.open.last_mut() {
                    innermost.properties.push(property);
                }
            }
        }
        Ok(())
    }

    fn begin(&mut self, line: usize, name: String) -> anyhow::Result<()> {
        let is_event = name == "VEVENT";
        let outermost = self.open.get(1);
        if is_event && outermost.is_none_or(|outer| outer.name != "VCALENDAR") {
            self.first_stray_event.get_or_insert(line);
        }
        // An event is inside nothing but its calendar, and no component is inside one of its own kind. Whatever
        // is open in spite of that has lost its `END`.
        let unfinished = if is_event && self.open.len() > EVENT_DEPTH {
            Some(EVENT_DEPTH)
        } else {
            self.open.iter().position(|outer| outer.name == name)
        };
        if let Some(depth) = unfinished {
            self.open[depth].is_unfinished = true;
            self.close(depth);
        }
        ensure!(
            self.open.len() <= MAX_DEPTH,
            "its parts nest more than {MAX_DEPTH} deep"
        );
        self.open.push(Component {
            name,
            line,
            ..Component::default()
        });
        Ok(())
    }

    fn end(&mut self, line: usize, name: &str) {
        let has_name = |component: &Component| component.name.eq_ignore_ascii_case(name);
        if let Some(depth) = self.open.iter().rposition(has_name) {
            for inner in &mut self.open[depth + 1..] {
                inner.is_unfinished = true;
            }
            self.close(depth);
        } else if name.eq_ignore_ascii_case("VEVENT") {
            self.first_stray_event.get_or_insert(line);
        }
    }

    /// Ends the component at `depth`, and all that are open inside it.
    fn close(&mut self, depth: usize) {
        while self.open.len() > depth.max(1)
            && let Some(inner) = self.open.pop()
            && let Some(outer) = self.open.last_mut()
        {
            outer.children.push(inner);
        }
    }

    fn finish(self) -> anyhow::Result<Vec<Component>> {
        let Ok([file]) = <[Component; 1]>::try_from(self.open) else {
            bail!("it is cut off before END:VCALENDAR")
        };
        let mut calendars = file.children;
        calendars.retain(|child| child.name == "VCALENDAR");
        let Some(first) = calendars.first_mut() else {
            bail!("it is not an iCalendar file in UTF-8")
        };
        if let Some(line) = self.first_stray_event {
            first.file_problems.push(format!(
                "the event at line {line} is left out: it has no BEGIN:VEVENT, or is outside the calendar"
            ));
        }
        if let Some(line) = self.first_invalid_utf8 {
            first.file_problems.push(format!(
                "line {line} is not UTF-8, so its text may be misread; export it as UTF-8"
            ));
        }
        Ok(calendars)
    }
}

/// Returns each unfolded line, with the number at which it starts. A fold can fall inside a character, so the bytes
/// are joined before they are decoded.
fn unfold(file: &[u8]) -> impl Iterator<Item = (usize, String)> {
    let file = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file);
    let line_end = if file.contains(&b'\n') { b'\n' } else { b'\r' };
    let lines = file
        .split(move |byte| *byte == line_end)
        .map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    let numbered = (1..).zip(lines);
    let mut lines = numbered.filter(|(_, line)| !line.is_empty()).peekable();
    std::iter::from_fn(move || {
        let (number, first) = lines.next()?;
        let mut whole = first.to_vec();
        while let Some((_, more)) = lines.next_if(|(_, line)| matches!(line[0], b' ' | b'\t')) {
            whole.extend(&more[1..]);
        }
        Some((number, String::from_utf8_lossy(&whole).into_owned()))
    })
}
