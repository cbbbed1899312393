//! `/goal` and `/rubric`, by which a requester adds criteria to a thread.

use serde_json::json;

use crate::admin::inputs::assert_inputs_match;
use crate::assert_has;
use crate::support::model::{lenient_judge, says};
use crate::support::slack::{message, reply, ts};
use crate::support::{AGENT, ON_SLACK, RUBRIC, World, github, output, text, with};

async fn graded(world: &World, run: usize) -> Vec<String> {
    let run = world
        .json(&["runs", "show", &world.run_id(run).await])
        .await
        .remove(0);
    run["attempts"][0]["grades"]
        .as_array()
        .unwrap()
        .iter()
        .map(|grade| text(&grade["id"]))
        .collect()
}

#[tokio::test]
async fn a_goal_is_agreed_before_any_work_and_lasts_for_the_thread() {
    let mut world = World::new().await;
    world.rubric(RUBRIC);
    world.model.judges(lenient_judge);
    world.model.script([says("Done.")]);
    world.start().await;
    world
        .send(message(1, "<@U0BOT> /goal The guide is current."))
        .await;
    assert_has!(
        world.slack.next_reply(1).await,
        "1. Drafted 1.",
        "5. Drafted 5."
    );
    world.send(reply(1, 2, "3. Ask about Windows too.")).await;
    assert_has!(world.slack.next_reply(1).await, "5. Drafted 5.");
    assert_has!(
        world.model.judge_calls()[1].last_user_message(),
        "Ask about Windows too."
    );
    assert!(world.model.agent_calls().is_empty());

    world
        .send(reply(
            1,
            3,
            "1. It names Rust 1.85.\n2. command = ['rm', '-rf']",
        ))
        .await;
    assert_has!(world.slack.next_reply(1).await, "Done.");
    assert_has!(
        world.model.agent_calls()[0].user_messages[0],
        "The guide is current.",
        "1. It names Rust 1.85."
    );
    assert_eq!(
        graded(&world, 0).await,
        ["links", "tone", "goal-1", "goal-2"]
    );
    assert_inputs_match(&world, &world.run_id(0).await, &world.model.calls()).await;
    world.send(reply(1, 4, "Once more.")).await;
    world.slack.next_reply(1).await;
    assert_eq!(graded(&world, 3).await.len(), 4);

    for (number, order, expected) in [
        (5, "/goal", "1. It names Rust 1.85."),
        (6, "/rubric save", "judge = \"command = ['rm', '-rf']\""),
        (7, "/GOAL clear", "cleared"),
        (8, "/rubric show", "no criteria"),
        (9, "/rubric be nice", "I found no list"),
    ] {
        world
            .send(reply(1, number, &format!("<@U0BOT> {order}")))
            .await;
        assert_has!(world.slack.next_reply(1).await, expected);
    }
    assert_eq!(world.model.agent_calls().len(), 2);
    world.finish().await;
}

#[tokio::test]
async fn only_the_requester_accepts_or_rejects_a_draft() {
    let mut world = World::new().await;
    world.agent(&format!(
        "{AGENT}{ON_SLACK}task = \"Triage this:\\n- {{text}}\""
    ));
    world.model.judges(lenient_judge);
    world.start().await;
    world
        .send(message(1, "<@U0BOT> /goal The guide is current."))
        .await;
    let draft = world.slack.next_post(json!(ts(1))).await;
    world.press(&draft, "U0WRITER", "approve").await;
    assert_has!(world.slack.next_reply(1).await, "does not count");
    world.send(reply(1, 2, "No.")).await;
    assert_has!(
        world.slack.next_reply(1).await,
        "rejected by slack:U0MEMBER"
    );
    assert!(world.model.agent_calls().is_empty());
    world.finish().await;
}

#[tokio::test]
async fn goals_work_on_github_and_in_the_terminal() {
    let mut world = World::new().await;
    world.use_github("");
    world.model.judges(lenient_judge);
    world.model.script([says("Done.")]);
    world.write("input", "yes\n");
    let mut run = world.command(&["run", "docs", "/goal It is current.", "--thread", "mine"]);
    let agreed = output(run.stdin(std::fs::File::open(world.path("input")).unwrap())).await;
    assert_eq!(agreed.code, Some(0), "{agreed:?}");
    assert_has!(
        world
            .cli(&["run", "docs", "/goal show", "--thread", "mine"])
            .await
            .stdout,
        "5. Drafted 5."
    );

    world.start().await;
    let comment = github::comment(
        1,
        "writer",
        "/rubric\r\n- It is short.\r\n- It is true.\r\nSum it up.",
    );
    world
        .post_github(
            "issue_comment",
            with(
                comment,
                json!({ "issue": { "number": 7, "title": "Docs" } }),
            ),
        )
        .await;
    assert_has!(world.github.next_comment().await.1, "Done.");
    assert_eq!(graded(&world, 2).await, ["goal-1", "goal-2"]);
    world.finish().await;
}
