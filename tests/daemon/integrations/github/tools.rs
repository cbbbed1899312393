//! The tools that read GitHub.

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::{World, with};

#[tokio::test]
async fn github_is_read_only_where_the_agent_may() {
    let world = World::new().await;
    world.agent("model = 'main'\ngithub_repos = ['acme/docs']");
    let pull = |number: u32, more: Value| {
        with(
            json!({ "number": number, "title": "Fix", "updated_at": "2027-01-04T08:00:00Z" }),
            more,
        )
    };
    let pulls = [
        pull(
            1,
            json!({ "requested_reviewers": [{ "login": "reviewer" }] }),
        ),
        pull(
            2,
            json!({ "requested_teams": [{ "slug": "docs" }], "draft": true }),
        ),
        pull(3, json!({ "merged_at": "2027-01-02T08:00:00Z" })),
        pull(4, json!({ "merged_at": "2026-12-02T08:00:00Z" })),
    ];
    world.github.set_page("pulls", json!(pulls));
    world.github.set_page(
        "issues",
        json!([
            pull(5, json!({ "body": "A Crash" })),
            pull(6, json!({})),
            pull(7, json!({ "pull_request": {}, "body": "crash" }))
        ]),
    );
    for (arguments, number) in [
        (
            json!({ "what": "merged", "since": "2027-01-01T08:00:00+01:00" }),
            3,
        ),
        (
            json!({ "what": "open_issues", "text": "crash", "repo": "ACME/docs" }),
            5,
        ),
    ] {
        let found = world.call_tool("github_search", arguments).await.0;
        assert_eq!(found["items"][0]["number"], json!(number));
        assert_eq!(found["items"][1], Value::Null);
        assert_eq!(found["problems"], json!([]));
    }
    assert_eq!(
        world
            .call_tool(
                "github_search",
                json!({ "what": "merged", "repo": "acme/pay" })
            )
            .await
            .0,
        "Error: you can read only acme/docs"
    );

    world
        .github
        .set_page("", json!({ "default_branch": "main" }));
    world
        .github
        .set_page("branches/main", json!({ "commit": { "sha": "abc" } }));
    world.github.set_page(
        "commits/abc/check-runs",
        json!({ "check_runs": [{ "name": "lint", "status": "queued" }] }),
    );
    world.github.set_page(
        "commits/abc/status",
        json!({ "statuses": [{ "context": "tests", "state": "error" }] }),
    );
    let build = world.call_tool("github_checks", json!({})).await.0["builds"][0].take();
    assert_eq!(build["failed"][0]["name"], "tests");
    assert_eq!(build["pending"], 1);
    assert_eq!(build["passed"], 0);
}

#[tokio::test]
async fn waiting_reviews_has_those_with_no_reviewer_and_how_long_each_has_waited() {
    let world = World::new().await;
    world.agent("model = 'main'\ngithub_repos = ['acme/docs']");
    let ago = |hours| Utc::now() - TimeDelta::hours(hours);
    let bob = json!({ "login": "bob" });
    let asked = |hours| json!({ "event": "review_requested", "requested_reviewer": bob, "created_at": ago(hours) });
    let reviewed = |user: Value| json!({ "event": "reviewed", "state": "commented", "user": user });
    let cases = [
        (
            json!({ "requested_reviewers": [bob] }),
            json!([asked(90), reviewed(bob.clone()), asked(5)]),
        ),
        (
            json!({}),
            json!([
                reviewed(json!({ "login": "ann" })),
                reviewed(json!({ "login": "lint", "type": "Bot" }))
            ]),
        ),
        (
            json!({}),
            json!([{ "event": "ready_for_review", "created_at": ago(30) }]),
        ),
        (json!({}), json!([reviewed(bob.clone())])),
        (json!({ "draft": true }), json!([])),
    ];
    let mut pulls = Vec::new();
    for (number, (fields, timeline)) in (1..).zip(cases) {
        let pull = json!({ "number": number, "user": { "login": "ann" }, "created_at": ago(100), "updated_at": ago(1) });
        pulls.push(with(pull, fields));
        world
            .github
            .set_page(&format!("issues/{number}/timeline"), timeline);
    }
    world.github.set_page("pulls", json!(pulls));

    let (found, _) = world
        .call_tool("github_search", json!({ "what": "waiting_reviews" }))
        .await;
    let items = found["items"].as_array().unwrap().iter();
    let waits: Value = items
        .map(|item| json!([item["number"], item["no_reviewer"], item["waited"]]))
        .collect();
    assert_eq!(
        waits,
        json!([
            [1, null, "5 hours"],
            [2, true, "4 days"],
            [3, true, "30 hours"]
        ])
    );
    assert_eq!(found["problems"], json!([]));
}

#[tokio::test]
async fn a_red_builds_log_is_read_only_when_it_is_asked_for() {
    let world = World::new().await;
    world.agent("model = 'main'\ngithub_repos = ['acme/docs']");
    world
        .github
        .set_page("branches/main", json!({ "commit": { "sha": "abc" } }));
    world.github.state().check_runs =
        vec![json!({ "id": 1, "name": "test", "status": "completed", "conclusion": "failure" })];
    world.github.state().statuses = vec![json!({ "context": "deploy", "state": "error" })];
    let failures = async |logs: bool| {
        let arguments = json!({ "branch": "main", "logs": logs });
        world.call_tool("github_checks", arguments).await.0["builds"][0]["failed"].take()
    };
    let failed = failures(true).await;
    assert_has!(failed[0]["log"], "assertion failed with [redacted]");
    assert_has!(failed[1]["log"], "GitHub does not keep this check's log");
    assert_eq!(failures(false).await[0]["log"], Value::Null);
}
