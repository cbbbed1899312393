//! The `calendar_events` tool.

use ratchetd_core::text::clip;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::tools::sources::{Findings, Instant, choose};
use crate::tools::{Context, Output, Tool, tool};
use crate::workspace::{Error, refuse};

/// A list of more events than this has only the start of each description.
const MAX_EVENTS_IN_FULL: usize = 5;
const MAX_LISTED_DESCRIPTION_LEN: usize = 1_000;

/// Lists the events that overlap a span of time, in order. `owner_answer` is what the calendar's owner said to an
/// invitation. A shorter span shows more of each description. With any `problems`, events may be missing.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// RFC 3339, with an offset.
    from: Instant,
    /// RFC 3339, with an offset. It is not included.
    to: Instant,
    /// All of yours unless given.
    calendar: Option<String>,
}

impl Tool for tool::CalendarEvents {
    type Arguments = Arguments;

    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let window = arguments.from.0..arguments.to.0;
        if window.is_empty() {
            return refuse("`to` must be after `from`");
        }
        let allowed = &context.harness.sources.calendars;
        let mut findings = Findings::default();
        let mut events = Vec::new();
        for name in choose(allowed, String::clone, arguments.calendar.as_deref())? {
            let source = format!("the calendar {name}");
            let reading = async {
                let calendar = super::calendar(context.services, name)?;
                calendar.agenda(window.clone()).await
            };
            let Some(agenda) = findings.read(&source, reading).await else {
                continue;
            };
            for problem in agenda.problems {
                let text = format!("{source}: {}", problem.text);
                if problem.may_hide_events {
                    findings.gap(text);
                } else {
                    findings.problems.push(text);
                }
            }
            events.extend(agenda.events.into_iter().map(|event| (name, event)));
        }
        events.sort_by_key(|(_, event)| event.starts_at);
        let is_long = events.len() > MAX_EVENTS_IN_FULL;
        for (name, event) in events {
            let mut item = json!(event);
            item["calendar"] = json!(name);
            if is_long && let Some(description) = item["description"].as_str() {
                item["description"] = json!(clip(description, MAX_LISTED_DESCRIPTION_LEN));
            }
            findings.items.push(item);
        }
        Ok(findings.into_output("events", context.redactor))
    }
}
