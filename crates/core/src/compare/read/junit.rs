//! JUnit reports.

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::{Roster, Status};
use crate::text::join;

/// An element that has been opened and not yet closed.
enum Open {
    Suite {
        name: String,
        claimed_failures: u64,
        has_failure: bool,
    },
    Case {
        name: String,
        function: String,
        status: Status,
    },
    Other,
}

/// The error completes a sentence that begins with the report's name.
pub(super) fn read(bytes: &[u8]) -> Result<Roster, String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let mut reader = Reader::from_str(&text);
    reader.config_mut().expand_empty_elements = true;
    let mut roster = Roster::default();
    let mut path = Vec::new();
    loop {
        match reader.read_event() {
            Ok(Event::Start(element)) => {
                let open = open(&element, &mut path, &mut roster)?;
                path.push(open);
            }
            Ok(Event::End(_)) => close(&mut path, &mut roster),
            Ok(Event::Eof) if !path.is_empty() => return Err("is cut short".to_owned()),
            Ok(Event::Eof) if !roster.has_runner => return Err("holds no XML".to_owned()),
            Ok(Event::Eof) => return Ok(roster),
            Ok(_) => {}
            Err(error) => return Err(format!("is not XML: {error}")),
        }
    }
}

fn attribute(element: &BytesStart<'_>, name: &str) -> String {
    let Ok(Some(found)) = element.try_get_attribute(name) else {
        return String::new();
    };
    let value = found.normalized_value(XmlVersion::Implicit1_0);
    value.unwrap_or(found.value).into_owned()
}

fn open(element: &BytesStart<'_>, path: &mut [Open], roster: &mut Roster) -> Result<Open, String> {
    let value = |name| attribute(element, name);
    match (element.local_name().into_inner(), path.last_mut()) {
        ("testsuites" | "testsuite", _) => {
            roster.has_runner = true;
            let claims = ["failures", "errors"].map(|name| value(name).trim().parse().unwrap_or(0));
            return Ok(Open::Suite {
                name: value("name"),
                claimed_failures: u64::max(claims[0], claims[1]),
                has_failure: false,
            });
        }
        (root, None) => return Err(format!("starts with <{root}>, and not with a test suite")),
        ("testcase", _) => {
            let (class, own) = (value("classname"), value("name"));
            let status = match value("status").as_str() {
                "notrun" | "disabled" | "skipped" => Status::Skipped,
                "fail" | "failed" => Status::Failed,
                _ => Status::Passed,
            };
            return Ok(Open::Case {
                name: join([&class, &own].iter().filter(|it| !it.is_empty()), "."),
                function: own
                    .split(['[', '(', '/'])
                    .next()
                    .unwrap_or_default()
                    .to_owned(),
                status,
            });
        }
        ("error", Some(Open::Case { status, .. })) if value("message") == "collection failure" => {
            *status = Status::Broken
        }
        ("failure" | "error", Some(Open::Case { status, .. })) => *status = Status::Failed,
        ("skipped", Some(Open::Case { status, .. })) => *status = Status::Skipped.max(*status),
        (
            "failure" | "error",
            Some(Open::Suite {
                name, has_failure, ..
            }),
        ) => {
            blame_suite(name, roster);
            *has_failure = true;
        }
        _ => {}
    }
    Ok(Open::Other)
}

fn close(path: &mut Vec<Open>, roster: &mut Roster) {
    let has_failed = match path.pop() {
        Some(Open::Case {
            name,
            function,
            status,
        }) => {
            roster.list(&name, &function, status);
            status.is_failure()
        }
        Some(Open::Suite {
            name,
            claimed_failures: 1..,
            has_failure: false,
        }) => {
            blame_suite(&name, roster);
            true
        }
        Some(Open::Suite { has_failure, .. }) => has_failure,
        Some(Open::Other) | None => false,
    };
    if let Some(Open::Suite { has_failure, .. }) = path.last_mut() {
        *has_failure |= has_failed;
    }
}

fn blame_suite(name: &str, roster: &mut Roster) {
    let suite = format!("the suite {name}");
    roster.blame(
        &format!("{}, outside its tests", suite.trim()),
        Status::Broken,
    );
}
