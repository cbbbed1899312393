//! The syntax of an iCalendar file. Values stay text, so that one which is wrong spoils only its own event.

use anyhow::{bail, ensure};

const DEEPEST: usize = 16;

#[derive(Debug, Default)]
pub struct Component {
    /// In upper case, as are the names of properties and parameters.
    pub name: String,
    pub line: usize,
    properties: Vec<Property>,
    children: Vec<Component>,
    /// Its `END` never came.
    pub is_unfinished: bool,
    /// What is wrong with the file as a whole. Its first calendar has these.
    pub flaws: Vec<String>,
}

#[derive(Debug)]
pub struct Property {
    pub name: String,
    parameters: Vec<(String, String)>,
    pub value: String,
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

    /// `None` if it is blank.
    pub fn text(&self, name: &str) -> Option<String> {
        self.get(name)
            .map(Property::text)
            .filter(|text| !text.is_empty())
    }

    pub fn is(&self, name: &str, value: &str) -> bool {
        self.get(name)
            .is_some_and(|property| property.value.eq_ignore_ascii_case(value))
    }

    pub fn children(&self) -> &[Self] {
        &self.children
    }

    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Self> {
        self.children.iter().filter(move |child| child.name == name)
    }
}

impl Property {
    fn parse(line: &str) -> Option<Self> {
        let (mut is_quoted, mut cuts) = (false, Vec::new());
        for (at, c) in line.char_indices() {
            is_quoted ^= c == '"';
            if !is_quoted && matches!(c, ';' | ':') {
                cuts.push(at);
                if c == ':' {
                    break;
                }
            }
        }
        let name = line[..*cuts.first()?].trim().to_uppercase();
        // A time holds no colon, and zones such as GMT+05:30 are often left unquoted.
        if matches!(
            name.as_str(),
            "DTSTART" | "DTEND" | "RECURRENCE-ID" | "EXDATE" | "RDATE"
        ) {
            *cuts.last_mut()? = line.rfind(':').filter(|colon| Some(colon) >= cuts.last())?;
        }
        let parameter = |cut: &[usize]| {
            let (key, value) = line[cut[0] + 1..cut[1]].split_once('=')?;
            Some((
                key.trim().to_uppercase(),
                value.trim().trim_matches('"').to_owned(),
            ))
        };
        Some(Self {
            name,
            parameters: cuts.windows(2).filter_map(parameter).collect(),
            value: line[cuts.last()? + 1..].trim().to_owned(),
        })
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters
            .iter()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> String {
        let (mut text, mut letters) = (String::new(), self.value.chars());
        while let Some(letter) = letters.next() {
            text.push(match letter {
                '\\' => letters.next().map_or('\\', |next| {
                    if matches!(next, 'n' | 'N') {
                        '\n'
                    } else {
                        next
                    }
                }),
                _ => letter,
            });
        }
        text.trim().to_owned()
    }
}

/// The file's calendars, of which there is usually one.
pub fn parse(file: &[u8]) -> anyhow::Result<Vec<Component>> {
    let (mut open, mut stray) = (vec![Component::default()], None);
    let mut garbled = None;
    for (line, text) in unfold(file) {
        garbled = garbled.or(text.contains(char::REPLACEMENT_CHARACTER).then_some(line));
        let Some(property) = Property::parse(&text) else {
            continue;
        };
        match property.name.as_str() {
            "BEGIN" => {
                let name = property.value.to_uppercase();
                let is_event = name == "VEVENT";
                stray = stray.or((is_event
                    && open.get(1).is_none_or(|outer| outer.name != "VCALENDAR"))
                .then_some(line));
                // An event is inside nothing but its calendar, so whatever else is still open has lost its end.
                let lost = open.iter().position(|outer| outer.name == name);
                if let Some(depth) = (is_event && open.len() > 2).then_some(2).or(lost) {
                    open[depth].is_unfinished = true;
                    close(&mut open, depth);
                }
                ensure!(
                    open.len() <= DEEPEST,
                    "its parts nest more than {DEEPEST} deep"
                );
                open.push(Component {
                    name,
                    line,
                    ..Component::default()
                });
            }
            "END" => {
                if let Some(depth) = open
                    .iter()
                    .rposition(|outer| outer.name.eq_ignore_ascii_case(&property.value))
                {
                    open[depth + 1..]
                        .iter_mut()
                        .for_each(|inner| inner.is_unfinished = true);
                    close(&mut open, depth);
                } else if property.value.eq_ignore_ascii_case("VEVENT") {
                    stray = stray.or(Some(line));
                }
            }
            _ => {
                if let Some(inner) = open.last_mut() {
                    inner.properties.push(property);
                }
            }
        }
    }
    let Ok([mut file]) = <[Component; 1]>::try_from(open) else {
        bail!("it is cut off before END:VCALENDAR")
    };
    file.children.retain(|child| child.name == "VCALENDAR");
    ensure!(
        !file.children.is_empty(),
        "it is not an iCalendar file in UTF-8"
    );
    let flaws = &mut file.children[0].flaws;
    flaws.extend(stray.map(|line| {
        format!("the event at line {line} is left out: it has no BEGIN:VEVENT, or is outside the calendar")
    }));
    flaws.extend(garbled.map(|line| {
        format!("line {line} is not UTF-8, so its text may be misread; export it as UTF-8")
    }));
    Ok(file.children)
}

/// Ends the component at `depth`, and all that are open inside it.
fn close(open: &mut Vec<Component>, depth: usize) {
    while open.len() > depth.max(1)
        && let Some(inner) = open.pop()
        && let Some(outer) = open.last_mut()
    {
        outer.children.push(inner);
    }
}

/// Each line, with the number at which it starts. A fold can fall inside a character, so bytes are joined first.
fn unfold(file: &[u8]) -> impl Iterator<Item = (usize, String)> {
    let file = file.strip_prefix("\u{feff}".as_bytes()).unwrap_or(file);
    let end = if file.contains(&b'\n') { b'\n' } else { b'\r' };
    let lines = file
        .split(move |byte| *byte == end)
        .map(|line| line.strip_suffix(b"\r").unwrap_or(line));
    let mut lines = (1..)
        .zip(lines)
        .filter(|(_, line)| !line.is_empty())
        .peekable();
    std::iter::from_fn(move || {
        let (number, first) = lines.next()?;
        let mut whole = first.to_vec();
        while let Some((_, more)) = lines.next_if(|(_, line)| matches!(line[0], b' ' | b'\t')) {
            whole.extend(&more[1..]);
        }
        Some((number, String::from_utf8_lossy(&whole).into_owned()))
    })
}
