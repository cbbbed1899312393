//! Fuzz targets for what GitHub sends.

use ratchetd_fuzzing::fuzz;
use serde_json::json;

use super::command::task;
use super::events::{Event, verify};
use crate::integrations::fuzz::{SECRET, fuzz_forged_webhooks, verified};

#[test]
fn github_signatures() {
    fuzz_forged_webhooks(|headers, body| assert!(verify(&SECRET.into(), &headers, body).is_err()));
}

#[test]
fn github_payloads() {
    let (repository, user) = (
        json!({ "id": 1, "full_name": "acme/docs" }),
        json!({ "login": "ann", "type": "User" }),
    );
    let subject = json!({ "number": 7, "title": "t", "body": "b", "state": "open", "head": { "sha": "abc" } });
    let comment = json!({ "id": 2, "user": user, "body": "/ratchet go", "path": "a", "diff_hunk": "@@ é", "created_at": "2026-01-01T00:00:00Z" });
    let check = json!({ "name": "ci", "head_sha": "abc", "conclusion": "failure", "pull_requests": [subject], "check_suite": { "head_branch": "main" } });
    let seeds = [
        json!({ "action": "created", "repository": repository, "issue": subject, "comment": comment }),
        json!({ "action": "created", "repository": repository, "pull_request": subject, "comment": comment }),
        json!({ "action": "submitted", "repository": repository, "pull_request": subject, "review": comment }),
        json!({ "action": "synchronize", "repository": repository, "pull_request": subject, "sender": user }),
        json!({ "action": "labeled", "repository": repository, "issue": subject, "label": { "name": "a" } }),
        json!({ "action": "completed", "repository": repository, "check_run": check }),
        json!({ "repository": repository, "state": "failure", "sha": "abc", "context": "ci", "branches": [] }),
    ];
    fuzz(&seeds.map(|seed| seed.to_string()), |input| {
        let body = verified(input);
        let events = "issue_comment pull_request_review_comment pull_request_review pull_request issues check_run status";
        for event in events
            .split(' ')
            .filter_map(|event| Event::parse(event, &body).ok())
        {
            // The name becomes a part of URLs and of a mirror's path.
            let name = event.repo().map_or("a/b".to_owned(), ToString::to_string);
            assert!(
                matches!(name.split('/').collect::<Vec<_>>()[..], [owner, repo] if owner != ".." && repo != "..")
            );
        }
    });
}

#[test]
fn github_commands() {
    let seeds = [
        "/ratchet *Stop*",
        "> it fails\n```\n/ratchet no\n```\n<!-- a -->\n /Ratchet: why?",
    ];
    fuzz(&seeds, |input| {
        let text = String::from_utf8_lossy(input);
        assert!(task(&text, "/ratchet").is_none_or(|task| task.len() < text.len()));
    });
}
