//! What the tools that read an agent's sources share. Each answers with JSON, in which `problems` lists what is
//! missing.
//!
//! A source that fails is a result and not a fault, so that one dead feed does not hold up a whole briefing.

use std::fmt::Display;
use std::time::Duration;

use chrono::{DateTime, FixedOffset};
use ratchetd_core::redact::Redactor;
use ratchetd_core::text::{excerpt, join};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{MAX_OUTPUT_BYTES, Output};
use crate::workspace::{Error, refuse};

/// Each source gets this long.
const READ_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_PROBLEMS: usize = 30;

/// What a tool has read so far.
#[derive(Default)]
pub struct Findings {
    pub items: Vec<Value>,
    pub problems: Vec<String>,
    /// These are the problems that people must hear of too.
    gaps: Vec<String>,
}

impl Findings {
    /// Returns what `reading` gives. If it fails, this notes a gap that names `source`.
    pub async fn read<T, E: Display>(
        &mut self,
        source: &str,
        reading: impl Future<Output = Result<T, E>>,
    ) -> Option<T> {
        let why = match tokio::time::timeout(READ_TIMEOUT, reading).await {
            Ok(Ok(found)) => return Some(found),
            Ok(Err(why)) => format!("{why:#}"),
            Err(_) => "it did not answer in time".to_owned(),
        };
        self.gap(format!("{source} could not be read: {why}"));
        None
    }

    pub fn gap(&mut self, text: String) {
        self.problems.insert(self.gaps.len(), text.clone());
        self.gaps.push(text);
    }

    /// `list` is the key under which the items go.
    pub fn into_output(mut self, list: &str, redactor: &Redactor) -> Output {
        let found = self.items.len();
        let mut size = 0;
        self.items.retain_mut(|item| {
            redactor.redact_json(item);
            size += item.to_string().len();
            size <= MAX_OUTPUT_BYTES
        });
        let tidy = |texts: &[String]| {
            texts
                .iter()
                .take(MAX_PROBLEMS)
                .map(|text| excerpt(&redactor.redact(text), 500))
                .collect::<Vec<_>>()
        };
        let mut problems = tidy(&self.problems);
        if self.problems.len() > MAX_PROBLEMS {
            problems.push(format!(
                "there are {} more problems",
                self.problems.len() - MAX_PROBLEMS
            ));
        }
        if self.items.len() < found {
            problems.push(format!(
                "this is cut short, after {} of {found}; ask for less at once",
                self.items.len()
            ));
        }
        let output = json!({ list: self.items, "problems": problems }).to_string();
        Output {
            gaps: tidy(&self.gaps),
            ..output.into()
        }
    }
}

/// Returns the source that the model named, or else all that it may read.
pub fn choose<'a, T>(
    allowed: &'a [T],
    name: impl Fn(&T) -> String,
    named: Option<&str>,
) -> Result<Vec<&'a T>, Error> {
    let bare = |name: &str| name.trim().trim_start_matches('#').to_lowercase();
    let named = named.filter(|named| !named.trim().is_empty());
    let chosen: Vec<_> = allowed
        .iter()
        .filter(|one| named.is_none_or(|named| bare(named) == bare(&name(one))))
        .collect();
    if chosen.is_empty() {
        refuse(format!(
            "you can read only {}",
            join(allowed.iter().map(name), ", ")
        ))
    } else {
        Ok(chosen)
    }
}

// A time in an argument. A doc comment here would be shown to the model.
#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Instant(#[schemars(with = "String")] pub DateTime<FixedOffset>);

impl TryFrom<String> for Instant {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let instant = DateTime::parse_from_rfc3339(text.trim());
        instant.map(Self).map_err(
            |_| "write an RFC 3339 time with its offset, such as 2027-01-04T08:00:00+01:00",
        )
    }
}
