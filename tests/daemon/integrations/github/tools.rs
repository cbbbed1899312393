//! The tools that read GitHub.

use serde_json::{Value, json};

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
        (json!({ "what": "waiting_reviews" }), 1),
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
