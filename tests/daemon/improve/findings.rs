//! `ratchetd signals`: the findings that come from runs and from people's ratings.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{calls, fails_criteria, reads, says, writes};
use crate::support::slack::{message, ts};
use crate::support::{AGENT, ON_SLACK, RUBRIC, World, github, with};

async fn findings(world: &World, more: &[&str]) -> Value {
    let found = world.json(&[&["signals", "docs"], more].concat()).await;
    found
        .iter()
        .map(|finding| {
            json!([
                finding["kind"],
                finding["subject"],
                finding["runs"].as_array().unwrap().len(),
                finding["file"]
            ])
        })
        .collect()
}

#[tokio::test]
async fn a_fault_in_three_runs_is_a_finding_and_clean_runs_give_none() {
    let mut world = World::new().await;
    let detectors = "[[improve.detectors]]\nid = 'sorry'\npattern = '(?i)sorry'\n[[improve.detectors]]\nid = 'legal'\nquestion = 'Is it legal advice?'\n";
    world.agent(&format!(
        "{AGENT}improve.required_tools = ['list_files']\n{detectors}{ON_SLACK}"
    ));
    world.rubric(RUBRIC);
    world.model.acts(
        |call| match (call.user_messages[0].starts_with("Clean"), call.turn) {
            (true, 0) => calls("list_files", "{}"),
            (true, _) => says("Done."),
            (false, 0) => calls("search", json!({ "patern": "x" })),
            (false, 1..=3) => reads("README.md"),
            (false, 4) => says("Rude."),
            (false, _) => says("Sorry, rude."),
        },
    );
    world.model.judges(|call| match call.schema["properties"].get("style_drift") {
        Some(_) => says(json!({ "style_drift": call.last_user_message().contains("Sorry"), "unsupported_claim": false, "own_legal": false })),
        None => fails_criteria(if call.last_user_message().contains("\"answer\": \"Done.\"") { &[] } else { &["tone"] }),
    });
    world.start().await;
    for (number, kind) in (1..).zip(["Clean", "Clean", "Clean", "Messy", "Messy", "Messy"]) {
        assert_eq!(findings(&world, &[]).await, json!([]));
        world
            .send(message(number, &format!("{kind} {number}")))
            .await;
        world.slack.next_reply(number).await;
        world.settle().await;
    }
    let calls_before = world.model.calls().len();
    let by_rule = json!([
        ["bad_arguments", "search", 3, "tools/search.md"],
        ["missing_call", "list_files", 3, "prompt.md"],
        ["repetition", "read_file", 3, "tools/read_file.md"],
        ["first_attempt_fails", "tone", 3, "prompt.md"],
    ]);
    assert_eq!(findings(&world, &[]).await, by_rule);
    assert_eq!(world.model.calls().len(), calls_before);
    assert_has!(
        world.cli(&["signals", "docs"]).await.stdout,
        "50% (3 of 6)",
        world.run_id(5).await
    );

    world.agent(&format!(
        "{AGENT}{}{ON_SLACK}",
        detectors.replace("(?i)sorry", "Rude")
    ));
    world.model.judges(|call| says(json!({ "style_drift": call.last_user_message().contains("Rude"), "unsupported_claim": false, "own_legal": true })));
    let judged = findings(&world, &["--judged"]).await.to_string();
    assert_has!(
        judged,
        r#"["detector","sorry",3"#,
        r#"["style_drift",null,3"#,
        r#"["detector","legal""#
    );
    assert!(!judged.contains("unsupported_claim"));
    world.finish().await;
}

#[tokio::test]
async fn thumbs_and_closed_pull_requests_are_findings() {
    let mut world = World::new().await;
    world.use_github("");
    world.model.script([writes("a.md", "A"), says("Done.")]);
    world.start().await;
    let thumb = |kind: &str, post: &Value| json!({ "type": kind, "user": "U0MEMBER", "reaction": "-1::skin-tone-2", "item_user": "U0BOT", "item": { "ts": post["ts"] } });
    let mut post = Value::Null;
    for number in 1..=3 {
        world.send(message(number, &format!("Task {number}"))).await;
        post = world.slack.next_post(json!(ts(number))).await;
        world.send(thumb("reaction_added", &post)).await;
        let pull = with(
            world.github.state().pulls.last().unwrap().clone(),
            json!({ "state": "closed", "title": "T", "user": { "login": "our-account", "type": "User" } }),
        );
        let closed = json!({ "action": "closed", "repository": { "id": 5, "full_name": "acme/docs" }, "pull_request": pull, "sender": { "login": "lead", "type": "User" } });
        assert_eq!(world.post_github("pull_request", closed).await, 200);
    }
    world.settle().await;
    assert_eq!(
        findings(&world, &[]).await,
        json!([
            ["thumbs_down", null, 3, "prompt.md"],
            ["closed_unmerged", null, 3, "prompt.md"]
        ])
    );
    world.send(thumb("reaction_removed", &post)).await;
    assert_eq!(
        findings(&world, &[]).await,
        json!([["closed_unmerged", null, 3, "prompt.md"]])
    );

    world.model.script([says("Done.")]);
    let on_issue = with(
        github::comment(1, "writer", "/ratchet hello"),
        json!({ "issue": { "number": 70, "title": "Docs" } }),
    );
    world.post_github("issue_comment", on_issue).await;
    world.github.next_comment().await;
    world.settle().await;
    let comment = world.github.state().comments[0]["id"].clone();
    let react = |login: &str, content: &str| {
        let reaction = json!({ "comment": comment, "content": content, "user": { "login": login, "type": "User" } });
        world.github.state().reactions.push(reaction);
    };
    // The trigger asks for write permission, which these two lack.
    react("reader", "-1");
    react("stranger", "-1");
    assert_eq!(findings(&world, &[]).await[0][0], "closed_unmerged");
    react("writer", "-1");
    assert_eq!(findings(&world, &[]).await[0][0], "thumbs_down");
    world.finish().await;
}

#[tokio::test]
async fn only_people_whom_a_trigger_admits_can_rate() {
    let mut world = World::new().await;
    world.model.echoes();
    world.agent(&format!(
        "model = 'main'\n{ON_SLACK}users = ['U0MEMBER', 'U0GUEST']\ngroups = ['S0WRITERS']\n[[on.slack]]\nchannel = '#team'"
    ));
    world.start().await;
    let mut posts = Vec::new();
    for number in 1..=3 {
        world.send(message(number, &format!("Task {number}"))).await;
        posts.push(world.slack.next_post(json!(ts(number))).await);
    }
    world.settle().await;
    for (user, expected) in [
        ("U0BYSTANDER", json!([])),
        ("U0GUEST", json!([])),
        ("U0WRITER", json!([["thumbs_down", null, 3, "prompt.md"]])),
    ] {
        for post in &posts {
            let item = json!({ "channel": post["channel"], "ts": post["ts"] });
            world.send(json!({ "type": "reaction_added", "user": user, "reaction": "-1", "item_user": "U0BOT", "item": item })).await;
        }
        assert_eq!(findings(&world, &[]).await, expected, "{user}");
    }
    world.finish().await;
}
