//! Fuzz targets for what Gitea sends.

use ratchetd_core::event::Service;
use ratchetd_fuzzing::fuzz;
use reqwest::header::{HeaderMap, HeaderValue};
use serde_json::json;

use super::{Webhook, verify};
use crate::integrations::forge::intake::Delivery;
use crate::integrations::fuzz::{SECRET, assert_is_safe_path, fuzz_forged_webhooks, verified};

const EVENT_NAMES: [&str; 6] = [
    "issue_comment",
    "issues",
    "pull_request",
    "pull_request_comment",
    "status",
    "action_run_failure",
];

#[test]
fn gitea_signatures() {
    fuzz_forged_webhooks(|headers, body| assert!(verify(&SECRET.into(), &headers, body).is_err()));
}

#[test]
fn gitea_payloads() {
    let user = json!({ "id": 1, "login": "ann" });
    let repository = json!({ "id": 1, "full_name": "acme/docs", "owner": user });
    let issue = json!({ "number": 7, "title": "t", "body": "b", "state": "open", "user": user });
    let pull = json!({ "number": 7, "merged": true, "head": { "label": "fix", "sha": "abc", "repo_id": 1 }, "base": { "label": "main" } });
    let comment = json!({ "id": 2, "user": user, "body": "/ratchet é", "created_at": "2026-01-01T00:00:00+02:00" });
    let payloads = [
        json!({ "action": "created", "issue": issue, "comment": comment }),
        json!({ "action": "edited", "issue": issue, "comment": comment }),
        json!({ "action": "opened", "issue": issue }),
        json!({ "action": "label_updated", "issue": issue }),
        json!({ "action": "synchronized", "pull_request": pull }),
        json!({ "action": "closed", "pull_request": pull }),
        json!({ "action": "reviewed", "pull_request": pull }),
        json!({ "state": "failure", "sha": "abc", "context": "ci" }),
        json!({ "action": "failure", "run": { "repository": repository, "commit_sha": "abc" } }),
    ];
    let mut seeds = vec!["payload=%7B%22action%22%3A+%22opened%22%7D".to_owned()];
    for mut payload in payloads {
        payload["repository"] = repository.clone();
        payload["sender"] = user.clone();
        seeds.push(payload.to_string());
    }
    fuzz(&seeds, |input| {
        let body = verified(input);
        for name in EVENT_NAMES {
            let mut headers = HeaderMap::new();
            headers.insert("x-gitea-event", HeaderValue::from_static(name));
            let delivery = Webhook::read(&headers, &body).and_then(|webhook| webhook.parse());
            let repo = match &delivery {
                Ok(Delivery::Event(event)) => event.repo(),
                Ok(Delivery::Hint(repo, _)) => Some(repo),
                Ok(Delivery::QuickEdit(_)) | Err(_) => None,
            };
            if let Some(repo) = repo {
                assert_is_safe_path(repo);
                assert_eq!(repo.forge(), Service::GITEA);
            }
        }
    });
}
