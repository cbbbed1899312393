//! How a real Gitea's events become requests: by webhook, by polling, and by the search for missed events.

use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::Sha256;
use url::form_urlencoded::Serializer;

use crate::assert_has;
use crate::support::gitea::{BOT, Gitea, ON_GITEA, OWNER, SECRET, WRITER};
use crate::support::{Fault, Signal, World, eventually, wait_until};

const WATCHER: &str =
    "model = 'main'\nprogress_after = '1h'\nfollow_up = 'queue'\nrepo = { path = '../../repo' }\n";

/// The agent has `triggers`, and the model echoes each request. The daemon is not started.
async fn watching(triggers: &str) -> (World, Arc<Gitea>) {
    let mut world = World::new().await;
    let gitea = world.use_gitea("").await;
    world.agent(&format!("{WATCHER}{triggers}"));
    world.model.echoes();
    (world, gitea)
}

/// Opens a pull request that adds `notes.md`, and returns its number and its head.
async fn open_pull(gitea: &Gitea) -> (u64, String) {
    let head = gitea
        .push(WRITER, "main", "notes", "notes.md", "One.\nTwo.\n")
        .await;
    (gitea.open_pull(WRITER, "notes").await, head)
}

/// Sends a webhook as a form with only Forgejo's headers, and returns the status of the response.
async fn send_as_forgejo(gitea: &Gitea, event: &str, payload: &Value, secret: &str) -> u16 {
    let mut delivery = gitea.webhooks.until_delivered(|_| true).await;
    let form = Serializer::new(String::new())
        .append_pair("payload", &payload.to_string())
        .finish();
    let mut mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).unwrap();
    mac.update(form.as_bytes());
    let signature = hex::encode(mac.finalize().into_bytes());
    delivery.body = form.into();
    let headers = &mut delivery.headers;
    headers.clear();
    headers.insert("x-forgejo-event", event.parse().unwrap());
    headers.insert("x-forgejo-signature", signature.parse().unwrap());
    gitea.webhooks.redeliver(&delivery).await
}

/// Builds the payload of an `issue_comment` event that the writer caused.
async fn comment_payload(gitea: &Gitea, action: &str, number: u64, comment: &Value) -> Value {
    json!({
        "action": action,
        "repository": gitea.get("repos/acme/docs").await,
        "issue": gitea.get(&format!("repos/acme/docs/issues/{number}")).await,
        "sender": gitea.get(&format!("users/{WRITER}")).await,
        "comment": comment,
    })
}

/// Restarts the daemon with polling, and waits until it has read all that has happened. That must start nothing new.
async fn assert_polling_finds_nothing_new(world: &mut World, gitea: &Gitea) {
    world.settle().await;
    let requests = world.requests().await;
    world.stop(Signal::TERM).await;
    world.configure("gitea.poll = '300ms'");
    let searches = || {
        let calls = gitea.interceptor.calls();
        let is_search = |call: &&String| call.contains("/issues?state=all");
        calls.iter().filter(is_search).count()
    };
    let before = searches();
    world.start().await;
    wait_until("a whole poll", async || searches() >= before + 2).await;
    assert_eq!(world.requests().await, requests);
}

async fn every_trigger_runs_once(is_polling: bool) {
    let (mut world, gitea) = watching(&format!(
        "{ON_GITEA}on_issue.task = 'Triage {{repo}}#{{number}}.'\n\
         on_push = {{ task = 'Review it.', settle = '100ms' }}\n\
         on_failed_check.task = 'Fix {{check}} on {{number}}.'\n\
         on_merge = {{ task = 'Document {{repo}}#{{number}}.', to.slack = '#team' }}\n\
         {ON_GITEA}on_issue = {{ labels = ['plan'], task = 'Plan {{number}}.' }}\n\
         on_failed_check = {{ task = '{{branch}} is red.', branches = ['main'], to.slack = '#team' }}"
    ))
    .await;
    if is_polling {
        world.unset("gitea", "webhook_secret");
        world.configure("gitea.poll = '500ms'");
    }
    let label = json!({ "name": "Plan", "color": "#ffffff" });
    let label = gitea.post(OWNER, "repos/acme/docs/labels", label).await;
    world.start().await;
    let expect_answer = async |task: &str| {
        assert_has!(gitea.next_comment().await.1, &format!("Answer to: {task}"));
    };

    let issue = gitea.open_issue(WRITER, "It broke", "").await;
    expect_answer("Triage acme/docs#1.").await;
    let labels = json!({ "labels": [label["id"]] });
    gitea
        .post(WRITER, "repos/acme/docs/issues/1/labels", labels)
        .await;
    expect_answer("Plan 1.").await;
    gitea.comment(BOT, issue, "/ratchet From us.").await;
    let mention = format!("@{BOT} A mention.");
    gitea.comment(WRITER, issue, &mention).await;
    expect_answer("A mention.").await;

    let (pull, _) = open_pull(&gitea).await;
    expect_answer("Review it.").await;
    let head = gitea.push(OWNER, "notes", "notes", "more.md", "A.").await;
    expect_answer("Review it.").await;
    gitea.set_status(&head, "lint", "success", "").await;
    gitea.set_status(&head, "tests", "failure", "").await;
    expect_answer("Fix tests on 2.").await;

    gitea.merge(OWNER, pull).await;
    let post = world.slack.next_post(Value::Null).await;
    assert_has!(post["text"], "Document acme/docs#2.");
    let main = gitea.get("repos/acme/docs/branches/main").await;
    let main = main["commit"]["id"].as_str().unwrap();
    gitea.set_status(main, "deploy", "error", "").await;
    let post = world.slack.next_post(Value::Null).await;
    assert_has!(post["text"], "main is red.");

    assert_eq!(world.requests().await.len(), 8);
    assert_polling_finds_nothing_new(&mut world, &gitea).await;
    world.finish().await;
}

#[tokio::test]
#[ignore = "needs Gitea: put it on PATH or in RATCHETD_GITEA, and add `-- --ignored`"]
async fn every_trigger_runs_once_by_webhook() {
    every_trigger_runs_once(false).await;
}

#[tokio::test]
#[ignore = "needs Gitea: put it on PATH or in RATCHETD_GITEA, and add `-- --ignored`"]
async fn every_trigger_runs_once_by_polling() {
    every_trigger_runs_once(true).await;
}

#[tokio::test]
#[ignore = "needs Gitea: put it on PATH or in RATCHETD_GITEA, and add `-- --ignored`"]
async fn a_review_is_read_as_soon_as_it_is_submitted_and_not_before() {
    let (mut world, gitea) = watching(ON_GITEA).await;
    // Only the webhook can lead to the review.
    world.configure("missed_events.look_back = '1ms'");
    let (pull, _) = open_pull(&gitea).await;
    world.start().await;
    let line = json!({ "path": "notes.md", "new_position": 2, "body": "/ratchet A line." });
    let draft = json!({ "event": "PENDING", "body": "/ratchet A draft.", "comments": [line] });
    let reviews = format!("repos/acme/docs/pulls/{pull}/reviews");
    let draft = gitea.post(OWNER, &reviews, draft).await;

    let outage = Fault::Refuse(503, json!({}), None);
    gitea.interceptor.fail_next("GET", "/timeline", outage);
    gitea.review(WRITER, pull, "/ratchet First.", &[]).await;
    assert_has!(gitea.next_comment().await.1, "Answer to: First.");
    assert_eq!(world.requests().await, ["First."]);

    let review = format!("{reviews}/{}", draft["id"]);
    let submission = json!({ "event": "APPROVED", "body": "/ratchet A summary." });
    gitea.post(OWNER, &review, submission).await;
    world.until_requests(&["First.", "A line."]).await;
    assert_has!(
        gitea.next_comment().await.1,
        "Act on this review",
        "A summary."
    );
    assert_eq!(gitea.next_comment().await.0, reviews);
    let prompt = world.model.calls()[1].user_messages.join("\n");
    assert_has!(prompt, "this part of the diff of notes.md", "+Two.");

    world.configure("missed_events.look_back = '1h'");
    assert_polling_finds_nothing_new(&mut world, &gitea).await;
    world.finish().await;
}

#[tokio::test]
#[ignore = "needs Gitea: put it on PATH or in RATCHETD_GITEA, and add `-- --ignored`"]
async fn a_missed_event_runs_only_in_its_authors_own_words() {
    let (mut world, gitea) = watching(ON_GITEA).await;
    let (pull, _) = open_pull(&gitea).await;
    world.start().await;
    world.stop(Signal::KILL).await;

    let edited = gitea.comment(OWNER, pull, "Thanks.").await;
    let line = ("notes.md", 1, "Nice.");
    let review = gitea.review(OWNER, pull, "/ratchet Mine.", &[line]).await;
    let lines = format!("pulls/{pull}/reviews/{}/comments", review["id"]);
    let line = &gitea.get(&format!("repos/acme/docs/{lines}")).await[0];
    let timeline = format!("repos/acme/docs/issues/{pull}/timeline");
    let timeline = gitea.get(&timeline).await;
    let mut entries = timeline.as_array().unwrap().iter();
    let summary = entries.find(|entry| entry["type"] == "review").unwrap();
    for comment in [&edited, line, summary] {
        let path = format!("repos/acme/docs/issues/comments/{}", comment["id"]);
        eventually("an edit in a later second", async || {
            let body = json!({ "body": format!("/ratchet Forged {}.", fastrand::u32(..)) });
            let changed = gitea.patch(WRITER, &path, body).await;
            (changed["updated_at"] != changed["created_at"]).then_some(())
        })
        .await;
    }
    gitea.comment(WRITER, pull, "/ratchet Missed.").await;
    let is_last = |payload: Value| payload["comment"]["body"] == "/ratchet Missed.";
    gitea
        .webhooks
        .until_delivered(|delivery| is_last(delivery.payload()))
        .await;
    world.start().await;
    world.until_requests(&["Mine.", "Missed."]).await;
    let (_, answer) = gitea.next_comment().await;
    assert!(
        answer.contains("Mine.") && !answer.contains("Forged"),
        "{answer}"
    );
    let on_line = eventually("a reply", async || gitea.untaken().into_iter().next()).await;
    assert_has!(on_line.to_string(), "I did not act on this comment");
    gitea.next_comment().await;
    assert_has!(gitea.next_comment().await.1, "Answer to: Missed.");
    world.finish().await;
}

#[tokio::test]
#[ignore = "needs Gitea: put it on PATH or in RATCHETD_GITEA, and add `-- --ignored`"]
async fn an_edit_that_only_a_signed_webhook_shows_is_remembered() {
    let (mut world, gitea) = watching(ON_GITEA).await;
    let issue = gitea.open_issue(WRITER, "It broke", "").await;
    world.configure("missed_events.look_back = '1ms'");
    world.start().await;

    // A test cannot be sure to edit within a second, so this stands for the comment as such an edit leaves it.
    gitea.webhooks.deliver_to(None);
    let comment = gitea.comment(OWNER, issue, "/ratchet Forged.").await;
    gitea
        .webhooks
        .until_delivered(|delivery| delivery.event_type() == "issue_comment")
        .await;
    world.stop(Signal::TERM).await;
    // Gitea's times are whole seconds, so the search at the start could still reach a comment of this second.
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    world.start().await;
    let edit = comment_payload(&gitea, "edited", issue, &comment).await;
    let malformed = json!({ "action": "created" });
    for (payload, secret, expected) in [
        (&edit, "another secret", 401),
        (&malformed, SECRET, 400),
        (&edit, SECRET, 200),
    ] {
        let status = send_as_forgejo(&gitea, "issue_comment", payload, secret).await;
        assert_eq!(status, expected);
    }
    world.configure("missed_events.look_back = '1h'");
    assert_polling_finds_nothing_new(&mut world, &gitea).await;
    assert!(world.requests().await.is_empty());
    world.finish().await;
}

#[tokio::test]
#[ignore = "needs Gitea: put it on PATH or in RATCHETD_GITEA, and add `-- --ignored`"]
async fn comments_ask_for_status_approve_and_stop() {
    let approvals = format!("[approvals]\napprovers = ['gitea:{OWNER}']\npublish = true\n");
    let (mut world, gitea) = watching(&format!("{approvals}{ON_GITEA}")).await;
    let issue = gitea.open_issue(WRITER, "It broke", "").await;
    world.start().await;
    let say = async |who: &str, body: &str| {
        gitea.comment(who, issue, body).await;
        gitea.next_comment().await.1
    };
    assert_has!(say(WRITER, "/ratchet One.").await, "approve");
    assert_has!(say(WRITER, "status").await.to_lowercase(), "wait");
    assert_has!(say(OWNER, "approve").await, "Answer to: One.");
    assert_has!(say(WRITER, "/ratchet Two.").await, "approve");
    say(WRITER, "/ratchet stop").await;
    world.until_statuses(&["done", "cancelled"]).await;
    assert_polling_finds_nothing_new(&mut world, &gitea).await;
    world.finish().await;
}
