use chrono::{SecondsFormat, TimeDelta, Utc};
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::{World, eventually, with};

const ON: &str =
    "model = 'main'\nrepo = { path = '../../repo' }\n[[on.github]]\nrepos = ['acme/docs']\n";

fn now() -> String {
    Utc::now().to_rfc3339_opts(SecondsFormat::Secs, true)
}

fn issue(number: u32, author: &str) -> Value {
    json!({ "number": number, "title": "It broke", "state": "open", "user": { "login": author }, "created_at": now() })
}

fn payload(fields: Value) -> Value {
    with(
        json!({ "repository": { "id": 5, "full_name": "acme/docs" }, "sender": { "login": "maintainer" } }),
        fields,
    )
}

fn failed(commit: &str, name: &str, conclusion: &str) -> Value {
    let pull = json!({ "number": 7, "head": { "sha": commit }, "base": { "repo": { "id": 5 } } });
    let run = json!({ "name": name, "head_sha": commit, "status": "completed", "conclusion": conclusion, "completed_at": now(), "pull_requests": [pull] });
    payload(json!({ "action": "completed", "check_run": run }))
}

fn pull(head: &str) -> Value {
    json!({ "number": 7, "state": "open", "updated_at": now(), "head": { "sha": head, "repo": { "id": 5 } }, "base": { "repo": { "id": 5 } } })
}

#[tokio::test]
async fn polling_needs_no_webhook_and_asks_conditionally() {
    let mut world = World::new().await;
    world.settings["github"]
        .as_table_mut()
        .unwrap()
        .remove("webhook_secret");
    world.configure("github.poll = '200ms'");
    world.agent(&format!(
        "{ON}on_issue.task = 'Triage #{{number}}: {{title}}'\non_failed_check.task = 'Mend {{check}}.'"
    ));
    for list in ["issues", "pulls", "pulls/7/reviews"] {
        world.github.show(list, json!([]));
    }
    world
        .github
        .remember(1, "/ratchet From before.", TimeDelta::minutes(1), &[]);
    world.start().await;
    assert_eq!(world.post_github("ping", "{}").await, 404);

    world
        .github
        .remember(2, "/ratchet A comment.", TimeDelta::zero(), &[]);
    assert_has!(world.github.next_comment().await.1, "Answer to: A comment.");
    world.github.show(
        "issues",
        json!([issue(9, "stranger"), issue(8, "maintainer")]),
    );
    assert_has!(
        world.github.next_comment().await.1,
        "Answer to: Triage #8: It broke"
    );

    world.github.show("pulls/7", pull("abc"));
    world
        .github
        .show("commits/abc/check-runs", json!({ "check_runs": [] }));
    world.github.show(
        "commits/abc/status",
        json!({ "statuses": [{ "context": "tests", "state": "failure", "updated_at": now() }] }),
    );
    world.github.show("pulls", json!([pull("abc")]));
    assert_has!(
        world.github.next_comment().await.1,
        "Answer to: Mend tests."
    );
    let review = json!({ "id": 3, "body": "/ratchet A review.", "user": { "login": "maintainer" }, "submitted_at": now() });
    world.github.show("pulls/7/reviews", json!([review]));
    assert_has!(world.github.next_comment().await.1, "Answer to: A review.");

    let before = world.github.state().not_modified;
    eventually("more polls", async || {
        (world.github.state().not_modified > before + 20).then_some(())
    })
    .await;
    world.finish().await;
}

#[tokio::test]
async fn a_page_that_comes_to_follow_a_full_one_is_read() {
    let mut world = World::new().await;
    world.configure("github.poll = '200ms'");
    world.agent(ON);
    let review = |id: u32, body: &str| json!({ "id": id, "body": body, "user": { "login": "maintainer" }, "submitted_at": now() });
    let mut reviews: Vec<_> = (1..=100).map(|id| review(id, "Looks good.")).collect();
    world.github.show("pulls", json!([]));
    world.github.show("pulls/7", pull("abc"));
    world.github.show("pulls/7/reviews", json!(reviews));
    world.start().await;
    world.github.show(
        "pulls",
        json!([with(
            pull("abc"),
            json!({ "updated_at": "2999-01-01T00:00:00Z" })
        )]),
    );
    let reads = || {
        world
            .github
            .state()
            .calls
            .iter()
            .filter(|call| call.ends_with("/reviews"))
            .count()
    };
    eventually("the full page", async || (reads() > 1).then_some(())).await;

    reviews.push(review(101, "/ratchet The next page."));
    world.github.show("pulls/7/reviews", json!(reviews));
    assert_has!(
        world.github.next_comment().await.1,
        "Answer to: The next page."
    );
    world.finish().await;
}

#[tokio::test]
async fn a_label_starts_one_run_whether_it_is_sent_or_found() {
    let mut world = World::new().await;
    world.configure("github.poll = '200ms'");
    world.agent(&format!(
        "{ON}on_issue = {{ labels = ['Agent'], task = 'Take this {{label}} issue.' }}"
    ));
    world.github.show("pulls", json!([]));
    world.github.show("issues/events", json!([]));
    world.start().await;
    for (action, label) in [
        ("opened", Value::Null),
        ("labeled", json!({ "name": "bug" })),
        ("labeled", json!({ "name": "agent" })),
    ] {
        assert_eq!(
            world
                .post_github(
                    "issues",
                    payload(
                        json!({ "action": action, "issue": issue(8, "stranger"), "label": label })
                    )
                )
                .await,
            200
        );
    }
    assert_has!(
        world.github.next_comment().await.1,
        "Take this agent issue."
    );
    let labelled = |number| json!({ "event": "labeled", "actor": { "login": "maintainer" }, "label": { "name": "agent" }, "issue": issue(number, "stranger"), "created_at": now() });
    world
        .github
        .show("issues/events", json!([labelled(9), labelled(8)]));
    assert_eq!(
        world.github.next_comment().await.0,
        "repos/acme/docs/issues/9/comments"
    );
    world.finish().await;
}

#[tokio::test]
async fn a_red_commit_makes_one_run_and_a_loop_of_them_ends() {
    let mut world = World::new().await;
    world.configure("missed_events.look_back = '0s'");
    world.agent(&format!(
        "{ON}on_failed_check = {{ task = 'Mend {{check}} on {{number}}.', runs_per_day = 3 }}\n\
         [[on.github]]\nrepos = ['acme/docs']\non_failed_check = {{ task = '{{branch}} is red.', branches = ['main'], to.slack = '#team' }}"
    ));
    world.github.show("pulls/7", pull("a"));
    world.start().await;
    for (commit, name, conclusion) in [
        ("a", "slow", "cancelled"),
        ("a", "lint", "success"),
        ("a", "ratchetd", "failure"),
        ("a", "tests", "failure"),
        ("a", "docs", "failure"),
        ("old", "tests", "failure"),
    ] {
        assert_eq!(
            world
                .post_github("check_run", failed(commit, name, conclusion))
                .await,
            200
        );
    }
    assert_has!(world.github.next_comment().await.1, "Mend tests on 7.");
    world.until_statuses(&["done", "ignored"]).await;
    for commit in ["b", "c"] {
        world.github.show("pulls/7", pull(commit));
        world
            .post_github("check_run", failed(commit, "tests", "timed_out"))
            .await;
        world.settle().await;
    }
    world.github.next_comment().await;
    assert_eq!(world.runs().await.len(), 3);

    world
        .github
        .show("branches/main", json!({ "commit": { "sha": "d" } }));
    let status = json!({ "sha": "d", "state": "failure", "context": "deploy", "branches": [{ "name": "main", "commit": { "sha": "d" } }] });
    assert_eq!(world.post_github("status", payload(status)).await, 200);
    assert_has!(
        world.slack.next_post(Value::Null).await["text"],
        "main is red.",
        "deploy"
    );
    world.finish().await;
}
