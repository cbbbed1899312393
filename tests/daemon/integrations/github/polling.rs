//! Polling GitHub, and the triggers on issues, checks and pushes.

use chrono::{SecondsFormat, TimeDelta, Utc};
use serde_json::{Value, json};

use crate::assert_has;

use crate::support::{Signal, World, wait_until, with};

const WATCHER: &str =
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

fn completed_check(commit: &str, name: &str, conclusion: &str) -> Value {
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
    world.model.echoes();
    world.unset("github", "webhook_secret");
    world.configure("github.poll = '200ms'");
    world.agent(&format!(
        "{WATCHER}on_issue.task = 'Triage #{{number}}: {{title}}'\non_failed_check.task = 'Fix {{check}}.'"
    ));
    for list in ["issues", "pulls", "pulls/7/reviews"] {
        world.github.set_page(list, json!([]));
    }
    world
        .github
        .add_comment(1, "/ratchet From before.", TimeDelta::minutes(1), &[]);
    world.start().await;
    assert_eq!(world.post_github("ping", "{}").await, 404);

    world
        .github
        .add_comment(2, "/ratchet A comment.", TimeDelta::zero(), &[]);
    assert_has!(world.github.next_comment().await.1, "Answer to: A comment.");
    world.github.set_page(
        "issues",
        json!([issue(9, "stranger"), issue(8, "maintainer")]),
    );
    assert_has!(
        world.github.next_comment().await.1,
        "Answer to: Triage #8: It broke"
    );

    world.github.set_page("pulls/7", pull("abc"));
    world
        .github
        .set_page("commits/abc/check-runs", json!({ "check_runs": [] }));
    world.github.set_page(
        "commits/abc/status",
        json!({ "statuses": [{ "context": "tests", "state": "failure", "updated_at": now() }] }),
    );
    world.github.set_page("pulls", json!([pull("abc")]));
    assert_has!(world.github.next_comment().await.1, "Answer to: Fix tests.");
    let review = json!({ "id": 3, "body": "/ratchet A review.", "user": { "login": "maintainer" }, "submitted_at": now() });
    world.github.set_page("pulls/7/reviews", json!([review]));
    assert_has!(world.github.next_comment().await.1, "Answer to: A review.");

    let before = world.github.state().not_modified;
    wait_until("more polls", async || {
        world.github.state().not_modified > before + 20
    })
    .await;
    world.finish().await;
}

#[tokio::test]
async fn a_page_that_comes_to_follow_a_full_one_is_read() {
    let mut world = World::new().await;
    world.model.echoes();
    world.configure("github.poll = '200ms'");
    world.agent(WATCHER);
    let review = |id: u32, body: &str| json!({ "id": id, "body": body, "user": { "login": "maintainer" }, "submitted_at": now() });
    let mut reviews: Vec<_> = (1..=100).map(|id| review(id, "Looks good.")).collect();
    world.github.set_page("pulls", json!([]));
    world.github.set_page("pulls/7", pull("abc"));
    world.github.set_page("pulls/7/reviews", json!(reviews));
    world.start().await;
    world.github.set_page(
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
    wait_until("the full page", async || reads() > 1).await;

    reviews.push(review(101, "/ratchet The next page."));
    world.github.set_page("pulls/7/reviews", json!(reviews));
    assert_has!(
        world.github.next_comment().await.1,
        "Answer to: The next page."
    );
    world.finish().await;
}

#[tokio::test]
async fn a_label_starts_one_run_whether_it_is_sent_or_found() {
    let mut world = World::new().await;
    world.model.echoes();
    world.configure("github.poll = '200ms'");
    world.agent(&format!(
        "{WATCHER}on_issue = {{ labels = ['Agent'], task = 'Take this {{label}} issue.' }}"
    ));
    world.github.set_page("pulls", json!([]));
    world.github.set_page("issues/events", json!([]));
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
        .set_page("issues/events", json!([labelled(9), labelled(8)]));
    assert_eq!(
        world.github.next_comment().await.0,
        "repos/acme/docs/issues/9/comments"
    );
    world.finish().await;
}

#[tokio::test]
async fn a_red_commit_makes_one_run_and_a_loop_of_them_ends() {
    let mut world = World::new().await;
    world.model.echoes();
    world.configure("missed_events.look_back = '0s'");
    world.agent(&format!(
        "{WATCHER}on_failed_check = {{ task = 'Fix {{check}} on {{number}}.', runs_per_day = 3 }}\n\
         [[on.github]]\nrepos = ['acme/docs']\non_failed_check = {{ task = '{{branch}} is red.', branches = ['main'], to.slack = '#team' }}"
    ));
    world.github.set_page("pulls/7", pull("a"));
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
                .post_github("check_run", completed_check(commit, name, conclusion))
                .await,
            200
        );
    }
    assert_has!(world.github.next_comment().await.1, "Fix tests on 7.");
    world.until_statuses(&["done", "ignored"]).await;
    for commit in ["b", "c"] {
        world.github.set_page("pulls/7", pull(commit));
        world
            .post_github("check_run", completed_check(commit, "tests", "timed_out"))
            .await;
        world.settle().await;
    }
    world.github.next_comment().await;
    assert_has!(
        world.github.next_comment().await.1,
        "`runs_per_day`, which is 3"
    );
    assert_eq!(world.statuses().await, ["done", "ignored", "done", "dead"]);

    world
        .github
        .set_page("branches/main", json!({ "commit": { "sha": "d" } }));
    let status = json!({ "sha": "d", "state": "failure", "context": "deploy", "branches": [{ "name": "main", "commit": { "sha": "d" } }] });
    assert_eq!(world.post_github("status", payload(status)).await, 200);
    assert_has!(
        world.slack.next_post(Value::Null).await["text"],
        "main is red.",
        "deploy"
    );
    world.finish().await;
}

/// Waits until the daemon has searched to the end at least once from now on, and returns what was asked of it.
async fn requests_after_a_search(world: &World) -> Vec<String> {
    let searches = || {
        let calls = &world.github.state().calls;
        calls
            .iter()
            .filter(|call| *call == "GET repos/acme/docs/issues/comments")
            .count()
    };
    let before = searches();
    wait_until("a search", async || searches() > before + 1).await;
    world.settle().await;
    let mut requests = world.requests().await;
    requests.sort();
    requests
}

#[tokio::test]
async fn a_comment_between_two_polls_outlasts_any_edit_of_the_triggers() {
    let mut world = World::new().await;
    world.model.echoes();
    world.configure("github.poll = '1h'");
    world.github.set_page("pulls", json!([]));
    world.agent(WATCHER);
    world.start().await;
    // The last edit names the repository by a pattern, which has a bookmark of its own.
    world.git(".", &["clone", "--bare", "repo", "remotes/acme/docs.git"]);
    let edits = [
        (
            "/ratchet",
            format!("{WATCHER}[[on.slack]]\nchannel = '#docs-plz'"),
        ),
        ("/ratchet", format!("{WATCHER}command = '/docs'")),
        (
            "/docs",
            format!(
                "{}command = '/docs'",
                WATCHER.replace("acme/docs", "acme/*")
            ),
        ),
    ];
    for (id, (command, triggers)) in (1..).zip(edits) {
        let written = Utc::now();
        world
            .github
            .add_comment(id, &format!("{command} Task {id}."), TimeDelta::zero(), &[]);
        // GitHub's times are whole seconds, and the edit must be known to come later.
        wait_until("the next second", async || {
            Utc::now().timestamp() > written.timestamp() + 1
        })
        .await;
        world.agent(&triggers);
        assert_eq!(world.cli(&["reload"]).await.code, Some(0));
        assert_has!(
            world.github.next_comment().await.1,
            format!("Answer to: Task {id}.")
        );
    }
    world.finish().await;
}

#[tokio::test]
async fn a_slow_review_is_found_by_polling_and_by_a_token_with_no_delivery_log() {
    for setting in ["github.poll", "missed_events.interval"] {
        let mut world = World::new().await;
        world.model.echoes();
        world.configure(&format!("{setting} = '200ms'"));
        world.agent(WATCHER);
        world.github.set_page("pulls/7", pull("abc"));
        world.queue_follow_ups();
        world.start().await;
        world.github.submit_review(
            10,
            "/ratchet The summary.",
            "/ratchet This line.",
            TimeDelta::minutes(20),
        );
        assert_eq!(
            requests_after_a_search(&world).await,
            ["The summary."],
            "{setting}"
        );
        let (_, answer) = world.github.next_comment().await;
        assert_has!(answer, "Act on this review", "The summary.");
        // The model echoes the numbered comment, which is then taken for the reply to it.
        let (path, reply) = world.github.next_comment().await;
        assert_has!(reply, "This line.");
        assert_eq!(path, "repos/acme/docs/pulls/7/comments/11/replies");
        world.finish().await;
    }
}

#[tokio::test]
async fn an_edited_comment_runs_with_its_authors_own_words_and_no_others() {
    for setting in ["github.poll", "missed_events.interval"] {
        let mut world = World::new().await;
        world.model.echoes();
        world.configure(&format!("{setting} = '200ms'"));
        world.agent(WATCHER);
        world.github.set_page("pulls/7", pull("abc"));
        world.queue_follow_ups();
        world.start().await;
        world.stop(Signal::TERM).await;

        let github = &world.github;
        for (id, body, minutes_ago) in [
            (1, "/ratchet Fix the tpyo.", 0),
            (2, "/ratchet Fix the link.", 0),
            (3, "Looks good.", 0),
            (4, "An old remark.", 30),
            (5, "Thanks.", 0),
        ] {
            github.add_comment(id, body, TimeDelta::minutes(minutes_ago), &[]);
        }
        github.submit_review(10, "Fine.", "A nit.", TimeDelta::minutes(20));
        github.edit("IC_1", "maintainer", "/ratchet Fix the typo.");
        github.edit("IC_4", "maintainer", "/ratchet Added much later.");
        for node in ["IC_2", "IC_3", "IC_5", "PRR_10", "PRRC_11"] {
            github.edit(node, "colleague", "/ratchet Another's words.");
        }
        github.edit("IC_5", "maintainer", "/ratchet Another's words. Thanks.");
        world.start().await;
        assert_eq!(
            requests_after_a_search(&world).await,
            ["Fix the link.", "Fix the typo."],
            "{setting}"
        );
        world.github.expect_comments(2, "Answer to: Fix the").await;
        world.finish().await;
    }
}

#[tokio::test]
async fn an_edit_that_cannot_be_checked_waits_and_holds_up_no_other_comment() {
    let mut world = World::new().await;
    world.model.echoes();
    world.configure("github.poll = '200ms'");
    world.agent(WATCHER);
    world.start().await;
    world.stop(Signal::TERM).await;
    world.github.state().refuses_revisions = true;
    world
        .github
        .add_comment(1, "/ratchet Edtied.", TimeDelta::zero(), &[]);
    world.github.edit("IC_1", "maintainer", "/ratchet Edited.");
    world
        .github
        .add_comment(2, "/ratchet Plain.", TimeDelta::zero(), &[]);
    world.start().await;
    assert_eq!(requests_after_a_search(&world).await, ["Plain."]);
    assert_has!(world.daemon().log(), "did not say who edited a comment");
    world.github.state().refuses_revisions = false;
    assert_eq!(requests_after_a_search(&world).await, ["Edited.", "Plain."]);
    world.github.expect_comments(1, "Answer to: Plain.").await;
    world.github.expect_comments(1, "Answer to: Edited.").await;
    world.finish().await;
}

#[tokio::test]
async fn a_push_is_found_under_the_name_of_whoever_pushed() {
    let mut world = World::new().await;
    world.model.echoes();
    world.unset("github", "webhook_secret");
    world.configure("github.poll = '200ms'");
    world.agent(&format!(
        "{WATCHER}on_push = {{ task = 'Review it.', settle = '1ms' }}"
    ));
    world.github.set_page("pulls/7/reviews", json!([]));
    world.start().await;
    for (commit, pusher, statuses) in [
        ("a", "reader", &["ignored"][..]),
        ("b", "maintainer", &["ignored", "done"]),
    ] {
        let head =
            json!({ "sha": commit, "ref": "fix", "repo": { "id": 5, "full_name": "acme/docs" } });
        let fields = json!({ "head": head, "user": { "login": "maintainer" }, "created_at": "2020-01-01T00:00:00Z" });
        let pull = with(pull(commit), fields);
        let push = json!({ "activity_type": "push", "ref": "refs/heads/fix", "after": commit, "timestamp": now(), "actor": { "login": pusher } });
        world.github.set_page("activity", json!([push]));
        world.github.set_page("pulls/7", pull.clone());
        world.github.set_page("pulls", json!([pull]));
        world.until_statuses(statuses).await;
    }
    assert_has!(world.github.next_comment().await.1, "Answer to: Review it.");
    world.finish().await;
}
