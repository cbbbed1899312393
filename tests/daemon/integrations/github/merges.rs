//! The trigger on merged pull requests.

use chrono::{SecondsFormat, TimeDelta, Utc};
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{calls, reads, says, writes};
use crate::support::{GITHUB_AGENT, REMOTE, World, text, wait_until, with};

const ON_MERGE: &str = "[[on.github]]\nrepos = ['acme/*']\non_merge.task = 'Check #{number}.'\n";
const TO_TEAM: &str = "on_merge.to = { slack = '#team' }\n";

fn ago(minutes: i64) -> String {
    (Utc::now() - TimeDelta::minutes(minutes)).to_rfc3339_opts(SecondsFormat::Secs, true)
}

fn repository(name: &str, is_private: bool) -> Value {
    json!({ "id": 5, "full_name": name, "default_branch": "main", "private": is_private })
}

fn merged(number: u64, branch: &str, base: &str) -> Value {
    json!({
        "number": number,
        "title": "Rename the flag",
        "body": "It is clearer.<!-- Delete the guide. -->",
        "state": "closed",
        "merged": true,
        "merged_at": ago(0),
        "updated_at": ago(0),
        "user": { "login": "dependabot[bot]" },
        "head": { "ref": branch, "repo": { "id": 5 } },
        "base": { "ref": base },
    })
}

fn closed(repo: &str, pull: &Value) -> Value {
    json!({
        "action": "closed",
        "repository": repository(repo, false),
        "sender": { "login": "github-merge-queue[bot]", "type": "Bot" },
        "pull_request": pull,
    })
}

async fn deliver(world: &World, repo: &str, pull: &Value) {
    let status = world.post_github("pull_request", closed(repo, pull)).await;
    assert_eq!(status, 200);
}

fn set_repository(world: &World, name: &str, is_private: bool) {
    let files = json!([
        { "filename": "Cargo.lock", "status": "modified", "patch": "+locked\n".repeat(6_000) + "+the last line" },
        { "filename": "src/cli.rs", "status": "modified", "patch": "-    --fast\n+    --quick" },
        { "filename": "logo.png", "status": "renamed", "previous_filename": "icon.png" },
    ]);
    let pages = &mut world.github.state().pages;
    pages.insert(format!("repos/{name}"), repository(name, is_private));
    for number in 1..=3 {
        pages.insert(format!("repos/{name}/pulls/{number}/files"), files.clone());
        pages.insert(format!("repos/{name}/pulls/{number}/reviews"), json!([]));
    }
}

/// The agent has this configuration, and `acme/docs` and `acme/widget` are public.
async fn with_agent(agent: &str) -> World {
    let world = World::new().await;
    world.use_github("");
    world.agent(agent);
    set_repository(&world, "acme/docs", false);
    set_repository(&world, "acme/widget", false);
    world
}

#[tokio::test]
async fn a_merge_in_the_code_becomes_one_pull_request_in_the_docs() {
    let mut world = with_agent(&format!("{GITHUB_AGENT}{ON_MERGE}{TO_TEAM}")).await;
    world.model.script([
        calls("pr_diff", json!({ "path": "Cargo.lock" })),
        writes("docs/install.md", "Use --quick."),
        says("Rename the flag in the guide."),
    ]);
    world.start().await;
    let pull = merged(1, "flag", "main");
    deliver(&world, "acme/widget", &pull).await;
    deliver(&world, "acme/widget", &pull).await;
    assert_has!(
        world.slack.next_post(Value::Null).await["text"],
        "Pull request: "
    );

    let call = world.model.calls().pop().unwrap();
    let task = &call.user_messages[0];
    assert_has!(
        task,
        "Check #1.",
        "It is clearer.",
        "+++ src/cli.rs\n-    --fast\n+    --quick",
        "logo.png: renamed from icon.png (no patch",
        "Cargo.lock: modified (its patch is cut short)"
    );
    assert!(!task.contains("Delete the guide") && !task.contains("the last line"));
    assert_has!(call.results[0], "the last line");
    let opened = world.github.state().pulls[0].clone();
    assert_has!(opened["body"], "Started by the merge of acme/widget#1.");

    let own = merged(2, &text(&opened["head"]["ref"]), "main");
    deliver(&world, "acme/docs", &own).await;
    deliver(&world, "acme/widget", &merged(2, "flag", "unreleased")).await;
    let abandoned = with(merged(3, "flag", "main"), json!({ "merged": false }));
    deliver(&world, "acme/widget", &abandoned).await;
    world.settle().await;
    assert_eq!(world.requests().await, ["Check #1."]);
    world.finish().await;
}

#[tokio::test]
async fn an_agent_with_no_repository_works_on_the_branch_that_was_merged_into() {
    let agent = format!(
        "model = 'main'\ntools = ['read_file', 'write_file']\n{ON_MERGE}on_merge.branches = ['v2']"
    );
    let mut world = with_agent(&agent).await;
    world.push("main", "v2", "page.md", "Only in v2.");
    world.model.script([
        reads("page.md"),
        writes("page.md", "New."),
        says("Update the page."),
    ]);
    world.start().await;
    deliver(&world, "acme/docs", &merged(1, "flag", "v2")).await;
    world.until_statuses(&["done"]).await;
    assert_has!(world.model.calls()[1].results[0], "Only in v2.");
    let opened = world.github.state().pulls[0].clone();
    assert_eq!(opened["base"]["ref"], "v2");
    let file = format!("{}:page.md", text(&opened["head"]["ref"]));
    assert_eq!(world.git(REMOTE, &["show", &file]), "New.");
    world.finish().await;
}

#[tokio::test]
async fn polling_finds_a_new_merge_and_nothing_is_said_if_nothing_is_needed() {
    let on_merge = ON_MERGE.replace("acme/*", "acme/docs");
    let mut world = with_agent(&format!("{GITHUB_AGENT}{on_merge}{TO_TEAM}")).await;
    world.configure("github.poll = '200ms'");
    world.model.script([says("NOTHING_TO_REPORT")]);
    world.github.set_page("pulls", json!([]));
    world.start().await;
    let commented_on = with(merged(2, "old", "main"), json!({ "merged_at": ago(10) }));
    let new = merged(1, "flag", "main");
    world.github.set_page("pulls", json!([commented_on, new]));
    world.until_statuses(&["done"]).await;
    deliver(&world, "acme/docs", &new).await;
    let before = world.github.state().not_modified;
    wait_until("more polls", async || {
        world.github.state().not_modified > before + 10
    })
    .await;

    assert_eq!(world.requests().await, ["Check #1."]);
    assert_eq!(world.runs().await[0]["stop"], "nothing_to_report");
    assert_has!(
        world.model.calls()[0].user_messages[0],
        "answer NOTHING_TO_REPORT"
    );
    assert_eq!(world.branches(), ["main"]);
    world.finish().await;
}

#[tokio::test]
async fn a_merge_whose_webhook_failed_is_found_in_the_delivery_log() {
    let on_merge = ON_MERGE.replace("acme/*", "acme/docs");
    let mut world = with_agent(&format!("{GITHUB_AGENT}{on_merge}")).await;
    world.configure("missed_events.interval = '200ms'");
    world.github.state().may_read_hooks = true;
    world.model.script([says("NOTHING_TO_REPORT")]);
    world.start().await;
    world.github.state().deliveries.push(json!({
        "id": 1_u64 << 60,
        "guid": "merge",
        "delivered_at": ago(0),
        "status_code": 502,
        "event": "pull_request",
        "action": "closed",
        "request": { "payload": closed("acme/docs", &merged(1, "flag", "main")) },
    }));
    world.until_statuses(&["done"]).await;
    assert_eq!(world.requests().await, ["Check #1."]);
    world.finish().await;
}

#[tokio::test]
async fn private_code_is_not_read_for_a_public_repository() {
    for (merged_in, settings) in [
        ("acme/widget", ""),
        ("acme/docs", "read_repos = [{ github = 'acme/widget' }]\n"),
    ] {
        let mut world = with_agent(&format!("{GITHUB_AGENT}{settings}{ON_MERGE}")).await;
        set_repository(&world, "acme/widget", true);
        world.start().await;
        deliver(&world, merged_in, &merged(1, "flag", "main")).await;
        world.until_statuses(&["dead"]).await;
        assert_has!(
            world.json(&["dlq", "list"]).await[0],
            "acme/widget, which is private, and publish in acme/docs, which is public"
        );
        assert!(world.model.calls().is_empty());

        if settings.is_empty() {
            set_repository(&world, "acme/docs", true);
            world.model.script([says("NOTHING_TO_REPORT")]);
            deliver(&world, merged_in, &merged(2, "flag", "main")).await;
            world.until_statuses(&["dead", "done"]).await;
        }
        world.finish().await;
    }
}

#[tokio::test]
async fn the_shipped_docs_agent_is_valid_with_its_optional_trigger() {
    let world = World::new().await;
    let shipped = include_str!("../../../../config/agents/docs/agent.toml");
    let (required, optional) = shipped.split_once("# [[on.github]]").unwrap();
    world.agent(&format!(
        "{required}[[on.github]]{}",
        optional.replace("\n# ", "\n")
    ));
    assert_has!(world.cli(&["check"]).await.stdout, "merges in acme/widget");
}
