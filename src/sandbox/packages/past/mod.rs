//! Shows a command the package indexes as they were at some time in the past.
//!
//! [`Past::shows`] decides for one release. Each ecosystem's file applies that to its listings and downloads.

pub(super) mod cargo;
pub(super) mod go;
pub(super) mod npm;
pub(super) mod python;

use std::collections::BTreeSet;

use axum::response::{IntoResponse, Response};
use chrono::DateTime;
use hyper::header;
use ratchetd_core::event::Timestamp;
use regex::regex;

use super::index::Ecosystem;
use super::python::normalize_name;
use crate::sandbox::Past;

impl Past {
    /// Whether a release belongs to the past. `published` is `None` if the index gives no date.
    fn shows(
        &self,
        ecosystem: Ecosystem,
        name: &str,
        version: &str,
        published: Option<Timestamp>,
    ) -> bool {
        if published.is_some_and(|published| published > self.as_of) {
            return false;
        }
        if !self.is_own(ecosystem, name) {
            return true;
        }
        let is_earlier = has_tag_for(&self.earlier_tags, version);
        let is_later = has_tag_for(&self.later_tags, version);
        match published {
            // A fix can be released from another branch before it reaches this one.
            Some(_) => is_earlier || !is_later,
            None => is_earlier && !is_later,
        }
    }

    /// Whether the repository itself publishes the package `name`.
    fn is_own(&self, ecosystem: Ecosystem, name: &str) -> bool {
        let own = &self.own_packages;
        let names = match ecosystem {
            Ecosystem::Python => &own.python,
            Ecosystem::Npm => &own.npm,
            Ecosystem::Cargo => &own.cargo,
            // A later major version is a module of its own, under the same path.
            Ecosystem::Go => {
                let is_under = |module: &String| {
                    let root = regex!(r"/v[0-9]+$").replace(module, "");
                    format!("{name}/").starts_with(&format!("{root}/"))
                };
                return own.go.iter().any(is_under);
            }
        };
        let name = normalize_name(name);
        names.iter().any(|own| normalize_name(own) == name)
    }
}

/// Whether one of `tags` ends in `version`, as `v1.2`, `1.2.0` and `widget-1.2.0` all do in 1.2.0.
fn has_tag_for(tags: &BTreeSet<String>, version: &str) -> bool {
    let version = version_in(version);
    version.is_some() && tags.iter().any(|tag| version_in(tag) == version)
}

fn version_in(text: &str) -> Option<&str> {
    let found = regex!(r"[0-9]+(?:\.[0-9]+)+.*$").find(text)?;
    Some(found.as_str().trim_end_matches(".0"))
}

fn parse_time(text: &str) -> Option<Timestamp> {
    Some(DateTime::parse_from_rfc3339(text).ok()?.to_utc())
}

/// A listing is for one time only, and a client's cache goes on to later ones. So it must always be asked for again.
fn listing(content_type: &'static str, body: String) -> Response {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, body).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_decides_and_the_projects_own_releases_also_go_by_its_tags() {
        let mut past = Past {
            as_of: parse_time("2024-06-01T00:00:00Z").unwrap(),
            earlier_tags: ["v1.0".to_owned()].into(),
            later_tags: ["widget-1.0.1".to_owned()].into(),
            ..Past::default()
        };
        past.own_packages.cargo.insert("My_Widget".to_owned());
        let before = parse_time("2024-01-01T00:00:00Z");
        let after = parse_time("2024-06-01T00:00:01Z");
        for (name, version, published, is_shown) in [
            ("other", "1.0.1", before, true),
            ("other", "1.0.0", after, false),
            ("other", "9.0.0", None, true),
            ("my-widget", "0.9.0", before, true),
            ("my-widget", "1.0.1", before, false),
            ("my-widget", "1.0.0", after, false),
            ("my-widget", "1.0.0", None, true),
            ("my-widget", "0.9.0", None, false),
            ("my-widget", "10.0.0", None, false),
        ] {
            let shown = past.shows(Ecosystem::Cargo, name, version, published);
            assert_eq!(shown, is_shown, "{name} {version} {published:?}");
        }
    }
}
