//! Fuzz targets for what GitHub sends.

use ratchetd_fuzzing::fuzz;
use serde_json::json;

use super::events::{parse_webhook, verify};
use crate::integrations::fuzz::{SECRET, assert_is_safe_path, fuzz_forged_webhooks, verified};

const EVENT_NAMES: [&str; 7] = [
    "issue_comment",
    "pull_request_review_comment",
    "pull_request_review",
    "pull_request",
    "issues",
    "check_run",
    "status",
];

#[test]
fn github_signatures() {
    fuzz_forged_webhooks(|headers, body| assert!(verify(&SECRET.into(), &headers, body).is_err()));
}

#[test]
fn github_payloads() {
    let repository = json!({ "id": 1, "full_name": "acme/docs" });
    let user = json!({ "login": "ann", "type": "User" });
    let subject = json!({ "number": 7, "title": "t", "body": "b", "state": "open", "head": { "sha": "abc" } });
    let comment = json!({ "id": 2, "user": user, "body": "/ratchet go", "path": "a", "diff_hunk": "@@ é", "created_at": "2026-01-01T00:00:00Z" });
    let check = json!({ "name": "ci", "head_sha": "abc", "conclusion": "failure", "pull_requests": [subject], "check_suite": { "head_branch": "main" } });
    let seeds = [
        json!({ "action": "created", "repository": repository, "issue": subject, "comment": comment }),
        json!({ "action": "created", "repository": repository, "pull_request": subject, "comment": comment }),
        json!({ "action": "submitted", "repository": repository, "pull_request": subject, "review": comment }),
        json!({ "action": "synchronize", "repository": repository, "pull_request": subject, "sender": user }),
        json!({ "action": "closed", "repository": repository, "pull_request": { "number": 7, "merged": true, "base": { "ref": "main" } } }),
        json!({ "action": "labeled", "repository": repository, "issue": subject, "label": { "name": "a" } }),
        json!({ "action": "completed", "repository": repository, "check_run": check }),
        json!({ "repository": repository, "state": "failure", "sha": "abc", "context": "ci", "branches": [] }),
    ];
    fuzz(&seeds.map(|seed| seed.to_string()), |input| {
        let body = verified(input);
        for name in EVENT_NAMES {
            if let Ok(event) = parse_webhook(name, &body)
                && let Some(repo) = event.repo()
            {
                assert_is_safe_path(repo);
            }
        }
    });
}
