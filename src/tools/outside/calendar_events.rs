use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::{Findings, Instant, Lookup, Reader, choose};

/// Lists the events that overlap a span of time, in order. With any `problems`, events may be missing.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CalendarEvents {
    /// RFC 3339, with an offset.
    from: Instant,
    /// RFC 3339, with an offset. It is not included.
    to: Instant,
    /// All of yours unless given.
    calendar: Option<String>,
}

impl Lookup for CalendarEvents {
    const LIST: &str = "events";

    async fn run(self, reader: &Reader<'_>, findings: &mut Findings) -> Result<(), String> {
        let (window, mut events) = (self.from.0..self.to.0, Vec::new());
        if window.is_empty() {
            return Err("`to` must be after `from`".to_owned());
        }
        for name in choose(
            &reader.sources.calendars,
            String::clone,
            self.calendar.as_deref(),
        )? {
            let source = format!("the calendar {name}");
            let reading = async { reader.services.calendar(name)?.agenda(window.clone()).await };
            let Some(agenda) = findings.read(&source, reading).await else {
                continue;
            };
            for problem in agenda.problems {
                let text = format!("{source}: {}", problem.text);
                if problem.may_hide_events {
                    findings.gap(text)
                } else {
                    findings.problems.push(text)
                }
            }
            events.extend(agenda.events.into_iter().map(|event| (name, event)));
        }
        events.sort_by_key(|(_, event)| event.starts_at);
        findings
            .items
            .extend(events.into_iter().map(|(name, event)| {
                let mut event = json!(event);
                event["calendar"] = json!(name);
                event
            }));
        Ok(())
    }
}
