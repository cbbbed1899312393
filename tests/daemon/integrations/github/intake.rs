//! Which GitHub webhooks start a run, and what GitHub is told of the rest.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::github::{self, as_form, comment};
use crate::support::model::{held, says};
use crate::support::oversized::{deep_json, longest_run};
use crate::support::{ON_GITHUB, World, text, wait_until};

async fn watching(settings: &str) -> World {
    let mut world = World::new().await;
    world.agent(&format!(
        "model = 'main'\ntools = ['read_file']\n{ON_GITHUB}{settings}"
    ));
    world.model.script([says("Done.")]);
    world.start().await;
    world
}

fn on_pull_request(action: &str, key: &str, writing: Value) -> Value {
    json!({ "action": action, "repository": { "id": 5, "full_name": "acme/docs" }, "pull_request": { "number": 7 }, key: writing })
}

#[tokio::test]
async fn each_kind_of_comment_is_answered_once_in_its_place() {
    let world = watching("").await;
    // The three share an ID, as they can on GitHub.
    let conversation = comment(1, "maintainer", "/ratchet first");
    let writing = json!({ "id": 1, "user": { "login": "maintainer" }, "body": "/ratchet next", "in_reply_to_id": 90, "path": "a.md", "diff_hunk": "+the line" });
    for (event, payload, place, reaction) in [
        (
            "issue_comment",
            conversation,
            "issues/7/comments",
            "issues/comments/1",
        ),
        (
            "pull_request_review_comment",
            on_pull_request("created", "comment", writing.clone()),
            "pulls/7/comments/90/replies",
            "pulls/comments/1",
        ),
        (
            "pull_request_review",
            on_pull_request("submitted", "review", writing),
            "issues/7/comments",
            "issues/7",
        ),
    ] {
        assert_eq!(
            [
                world.post_github(event, as_form(&payload)).await,
                world.post_github(event, &payload).await
            ],
            [200; 2]
        );
        let (path, body) = world.github.next_comment().await;
        assert_eq!(path, format!("repos/acme/docs/{place}"));
        assert!(body.starts_with("Done.\n\n<!-- ratchetd:"), "{body}");
        let reaction = format!("POST repos/acme/docs/{reaction}/reactions");
        wait_until("the reaction", async || {
            world.github.state().calls.contains(&reaction)
        })
        .await;
    }
    assert_has!(
        world.model.calls()[1].last_user_message(),
        "next",
        "a.md",
        "+the line"
    );
    let threads: Vec<String> = world
        .runs()
        .await
        .iter()
        .map(|run| text(&run["thread"]))
        .collect();
    assert_eq!(threads, ["docs/github/acme/docs/7"; 3]);
    world.finish().await;
}

#[tokio::test]
async fn what_is_not_a_persons_new_command_is_ignored() {
    let world = watching("").await;
    world.comment(1, "maintainer", "/ratchet go").await;
    let (_, ours) = world.github.next_comment().await;
    for (id, (author, body)) in (2..).zip([
        ("maintainer", "> /ratchet go"),
        ("maintainer", "```\n/ratchet go\n```"),
        ("our-account", "/ratchet go"),
        ("other[bot]", "/ratchet go"),
        ("maintainer", &format!("/ratchet go\n{ours}")),
    ]) {
        world.comment(id, author, body).await;
    }
    for (pointer, value) in [
        ("/action", "edited"),
        ("/repository/full_name", "acme/other"),
        ("/comment/user/type", "Bot"),
    ] {
        let mut payload = comment(20, "maintainer", "/ratchet go");
        *payload.pointer_mut(pointer).unwrap() = json!(value);
        assert_eq!(world.post_github("issue_comment", payload).await, 200);
    }
    assert_eq!(
        world.post_github("ping", json!({ "zen": "Hello." })).await,
        200
    );
    assert_eq!(world.runs().await.len(), 1);
    world.finish().await;
}

#[tokio::test]
async fn each_kind_of_bad_request_has_its_status() {
    let world = watching("").await;
    let body = comment(1, "maintainer", "/ratchet go").to_string();
    assert_eq!(
        world
            .post(
                "/hooks/github",
                &github::signed("wrong", "issue_comment", body.as_bytes()),
                body.clone()
            )
            .await
            .0,
        401
    );
    assert_eq!(world.post("/hooks/github", &[], body.clone()).await.0, 401);
    for (event, malformed) in [
        ("issue_comment", "{"),
        ("issue_comment", "payload=%7B"),
        ("issue_comment", r#"{"action":"created"}"#),
        ("pull_request_review_comment", &body),
    ] {
        assert_eq!(
            world.post_github(event, malformed).await,
            400,
            "{malformed}"
        );
    }
    assert_eq!(
        world
            .post("/hooks/github", &[], vec![b' '; 26 << 20])
            .await
            .0,
        413
    );
    assert_eq!(world.runs().await.len(), 0);
    world.finish().await;
}

#[tokio::test]
async fn permission_is_asked_for_before_any_model_call() {
    for (setting, statuses) in [
        ("intent = 'Anything.'", ["ignored", "ignored"]),
        ("permission = 'read'", ["ignored", "done"]),
    ] {
        let world = watching(setting).await;
        world.comment(1, "stranger", "/ratchet go").await;
        world.comment(2, "reader", "/ratchet go").await;
        world.settle().await;
        assert_eq!(world.statuses().await, statuses);
        let served = usize::from(statuses[1] == "done");
        assert_eq!(world.model.calls().len(), served);
        assert_eq!(world.github.take_all().len(), served);
        world.finish().await;
    }
}

#[tokio::test]
async fn an_app_signs_in_and_replaces_a_token_that_has_expired() {
    let mut world = World::new().await;
    world.model.echoes();
    world.agent(&format!("model = 'main'\n{ON_GITHUB}"));
    world.write("app.pem", github::APP_KEY.replace('\n', "\r\n"));
    world.unset("github", "token");
    world.configure("github = { app_id = 1234, private_key = { file = 'app.pem' } }");
    world.start().await;
    world.comment(1, "maintainer", "/ratchet one").await;
    world.github.next_comment().await;
    assert_eq!(world.github.state().tokens_granted, 1);

    world.github.state().tokens_granted += 1;
    world.comment(2, "maintainer", "/ratchet two").await;
    assert_has!(world.github.next_comment().await.1, "Answer to: two");
    assert!(
        world
            .github
            .state()
            .calls
            .contains(&"POST app/installations/77/access_tokens".to_owned())
    );
    world.finish().await;
}

#[tokio::test]
async fn someone_who_could_not_be_checked_is_told_little_and_once() {
    let world = watching("").await;
    for id in 1..=3 {
        world.comment(id, "forbidden", "/ratchet go").await;
    }
    let (_, reply) = world.github.next_comment().await;
    assert!(
        reply.contains("could not finish") && !reply.contains("403"),
        "{reply}"
    );
    world.until_statuses(&["dead"; 3]).await;
    world.finish().await;
}

#[tokio::test]
async fn webhooks_that_are_too_deep_or_too_large() {
    let mut world = World::new().await;
    world.use_github("");
    world.model.script([says("Done.")]);
    world.start_capped().await;
    let check_run = format!(r#"{{"action":"completed","check_run":{}}}"#, deep_json());
    assert_eq!(world.post_github("check_run", check_run).await, 400);
    // A field that is not used is skipped, at any depth.
    assert_eq!(world.post_github("issue_comment", deep_json()).await, 200);

    let mut comment = github::comment(1, "member", "/ratchet Look.");
    comment["issue"] = json!({ "number": 8, "title": "Long", "body": "x".repeat(17_000) });
    assert_eq!(world.post_github("issue_comment", comment).await, 200);
    world.github.next_comment().await;
    assert_eq!(
        longest_run('x', &world.model.calls().pop().unwrap().body),
        16_000
    );
    world.finish().await;
}

#[tokio::test]
async fn a_stop_that_was_written_before_a_request_does_not_stop_it() {
    let mut world = World::new().await;
    world.agent(&format!("model = 'main'\n{ON_GITHUB}"));
    world.model.script([held(says("Done."))]);
    world.start().await;
    world.comment(1, "maintainer", "stop").await;
    world.comment(3, "maintainer", "/ratchet go on").await;
    world.model.until_called(1).await;
    // The first is delivered again, and the second is delivered late.
    world.comment(1, "maintainer", "stop").await;
    world.comment(2, "maintainer", "stop").await;
    world.github.expect_comments(1, "Nothing is running").await;
    world.model.release();
    world.github.expect_comments(1, "Done.").await;
    world.finish().await;
}
