//! Reads JUnit reports.

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::collector::CaseCollector;
use crate::compare::results::Status;
use crate::text::join;

/// An element that has been opened and not yet closed.
enum OpenElement {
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
pub(super) fn read(bytes: &[u8]) -> Result<CaseCollector, String> {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    let mut reader = Reader::from_str(&text);
    reader.config_mut().expand_empty_elements = true;
    let mut collector = CaseCollector::default();
    let mut stack = Vec::new();
    loop {
        match reader.read_event() {
            Ok(Event::Start(element)) => {
                let opened = open(&element, &mut stack, &mut collector)?;
                stack.push(opened);
            }
            Ok(Event::End(_)) => close(&mut stack, &mut collector),
            Ok(Event::Eof) if !stack.is_empty() => return Err("is cut short".to_owned()),
            Ok(Event::Eof) if !collector.saw_runner => return Err("holds no XML".to_owned()),
            Ok(Event::Eof) => return Ok(collector),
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

fn open(
    element: &BytesStart<'_>,
    stack: &mut [OpenElement],
    collector: &mut CaseCollector,
) -> Result<OpenElement, String> {
    let value = |name| attribute(element, name);
    match (element.local_name().into_inner(), stack.last_mut()) {
        ("testsuites" | "testsuite", _) => {
            collector.saw_runner = true;
            let number = |name| value(name).trim().parse().unwrap_or(0);
            return Ok(OpenElement::Suite {
                name: value("name"),
                claimed_failures: u64::max(number("failures"), number("errors")),
                has_failure: false,
            });
        }
        (root, None) => return Err(format!("starts with <{root}>, and not with a test suite")),
        ("testcase", _) => {
            let class = value("classname");
            let title = value("name");
            let status = match value("status").as_str() {
                "notrun" | "disabled" | "skipped" => Status::Skipped,
                "fail" | "failed" => Status::Failed,
                _ => Status::Passed,
            };
            return Ok(OpenElement::Case {
                name: join([&class, &title].iter().filter(|part| !part.is_empty()), "."),
                function: title
                    .split(['[', '(', '/'])
                    .next()
                    .unwrap_or_default()
                    .to_owned(),
                status,
            });
        }
        ("error", Some(OpenElement::Case { status, .. }))
            if value("message") == "collection failure" =>
        {
            *status = Status::Broken
        }
        ("failure" | "error", Some(OpenElement::Case { status, .. })) => *status = Status::Failed,
        ("skipped", Some(OpenElement::Case { status, .. })) => {
            *status = Status::Skipped.max(*status)
        }
        (
            "failure" | "error",
            Some(OpenElement::Suite {
                name, has_failure, ..
            }),
        ) => {
            add_broken_suite(name, collector);
            *has_failure = true;
        }
        _ => {}
    }
    Ok(OpenElement::Other)
}

fn close(stack: &mut Vec<OpenElement>, collector: &mut CaseCollector) {
    let has_failed = match stack.pop() {
        Some(OpenElement::Case {
            name,
            function,
            status,
        }) => {
            collector.add_listed(&name, &function, status);
            status.is_failure()
        }
        Some(OpenElement::Suite {
            name,
            claimed_failures: 1..,
            has_failure: false,
        }) => {
            add_broken_suite(&name, collector);
            true
        }
        Some(OpenElement::Suite { has_failure, .. }) => has_failure,
        Some(OpenElement::Other) | None => false,
    };
    if let Some(OpenElement::Suite { has_failure, .. }) = stack.last_mut() {
        *has_failure |= has_failed;
    }
}

/// Records a failure of a suite that none of its cases explains.
fn add_broken_suite(name: &str, collector: &mut CaseCollector) {
    let suite = format!("the suite {name}");
    collector.add_unlisted(
        &format!("{}, outside its tests", suite.trim()),
        Status::Broken,
    );
}
