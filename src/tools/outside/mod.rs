//! The tools that read an agent's sources. Each answers with JSON, in which `problems` lists what is missing.
//!
//! A source that fails is a result and not a fault, so that one dead feed does not hold up a whole briefing.

mod calendar_events;
mod fetch_url;
mod github_checks;
mod github_search;
mod mail_search;
mod slack_history;

use std::fmt::Display;
use std::time::Duration;

pub use calendar_events::CalendarEvents;
use chrono::{DateTime, FixedOffset};
pub use fetch_url::FetchUrl;
pub use github_checks::GithubChecks;
pub use github_search::GithubSearch;
pub use mail_search::MailSearch;
use ratchetd_core::conversation::{ToolCall, ToolResult};
use ratchetd_core::harness::{Sources, ToolName};
use ratchetd_core::redact::Redactor;
use ratchetd_core::run::Fact;
use ratchetd_core::text::{excerpt, join};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
pub use slack_history::SlackHistory;

use super::{LARGEST_OUTPUT, arguments, error, returned};
use crate::services::Services;

/// For each source.
const PATIENCE: Duration = Duration::from_secs(120);
const MOST_PROBLEMS: usize = 30;

pub struct Reader<'a> {
    pub sources: &'a Sources,
    pub services: &'a Services,
    pub redactor: &'a Redactor,
}

/// A tool's arguments. Their doc comments are the descriptions that the model reads.
trait Lookup: DeserializeOwned {
    /// The key of the result's list.
    const LIST: &str;

    /// An error is the model's mistake.
    async fn run(self, reader: &Reader<'_>, findings: &mut Findings) -> Result<(), String>;
}

#[derive(Default)]
struct Findings {
    items: Vec<Value>,
    problems: Vec<String>,
    /// Those of the problems that people must hear of.
    gaps: Vec<String>,
}

impl Findings {
    /// What `reading` gives, or else a gap that names `source`.
    async fn read<T, E: Display>(
        &mut self,
        source: &str,
        reading: impl Future<Output = Result<T, E>>,
    ) -> Option<T> {
        let why = match tokio::time::timeout(PATIENCE, reading).await {
            Ok(Ok(found)) => return Some(found),
            Ok(Err(why)) => format!("{why:#}"),
            Err(_) => "it did not answer in time".to_owned(),
        };
        self.gap(format!("{source} could not be read: {why}"));
        None
    }

    fn gap(&mut self, text: String) {
        self.problems.insert(self.gaps.len(), text.clone());
        self.gaps.push(text);
    }

    fn into_result(mut self, call: &ToolCall, list: &str, redactor: &Redactor) -> ToolResult {
        let (found, mut size) = (self.items.len(), 0);
        self.items.retain_mut(|item| {
            redactor.redact_json(item);
            size += item.to_string().len();
            size <= LARGEST_OUTPUT
        });
        let tidy = |texts: &[String]| {
            texts
                .iter()
                .take(MOST_PROBLEMS)
                .map(|text| excerpt(&redactor.redact(text), 500))
                .collect::<Vec<_>>()
        };
        let mut problems = tidy(&self.problems);
        if self.problems.len() > MOST_PROBLEMS {
            problems.push(format!(
                "there are {} more problems",
                self.problems.len() - MOST_PROBLEMS
            ));
        }
        if self.items.len() < found {
            problems.push(format!(
                "this is cut short, after {} of {found}; ask for less at once",
                self.items.len()
            ));
        }
        let output = json!({ list: self.items, "problems": problems }).to_string();
        ToolResult {
            gaps: tidy(&self.gaps),
            ..ToolResult::new(call, output, false)
        }
    }
}

pub async fn read(call: &ToolCall, reader: &Reader<'_>) -> Fact {
    async fn run<T: Lookup>(call: &ToolCall, reader: &Reader<'_>) -> Result<ToolResult, String> {
        let mut findings = Findings::default();
        arguments::<T>(call)?.run(reader, &mut findings).await?;
        Ok(findings.into_result(call, T::LIST, reader.redactor))
    }
    let outcome = match ToolName::listed(&call.name) {
        Some(ToolName::CalendarEvents) => run::<CalendarEvents>(call, reader).await,
        Some(ToolName::GithubSearch) => run::<GithubSearch>(call, reader).await,
        Some(ToolName::GithubChecks) => run::<GithubChecks>(call, reader).await,
        Some(ToolName::SlackHistory) => run::<SlackHistory>(call, reader).await,
        Some(ToolName::MailSearch) => run::<MailSearch>(call, reader).await,
        Some(ToolName::FetchUrl) => run::<FetchUrl>(call, reader).await,
        _ => Err("this version of ratchetd does not have that tool".to_owned()),
    };
    match outcome {
        Ok(result) => returned(result),
        Err(why) => error(call, &reader.redactor.mask(&why)),
    }
}

/// The one that the model named, or else all that it may read.
fn choose<'a, T>(
    allowed: &'a [T],
    name: impl Fn(&T) -> String,
    named: Option<&str>,
) -> Result<Vec<&'a T>, String> {
    let bare = |name: &str| name.trim().trim_start_matches('#').to_lowercase();
    let named = named.filter(|named| !named.trim().is_empty());
    let chosen: Vec<_> = allowed
        .iter()
        .filter(|one| named.is_none_or(|named| bare(named) == bare(&name(one))))
        .collect();
    if chosen.is_empty() {
        Err(format!(
            "you can read only {}",
            join(allowed.iter().map(name), ", ")
        ))
    } else {
        Ok(chosen)
    }
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
struct Instant(#[schemars(with = "String")] DateTime<FixedOffset>);

impl TryFrom<String> for Instant {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let instant = DateTime::parse_from_rfc3339(text.trim());
        instant.map(Self).map_err(
            |_| "write an RFC 3339 time with its offset, such as 2027-01-04T08:00:00+01:00",
        )
    }
}
