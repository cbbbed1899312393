//! What the daemon does when Slack limits a list, or refuses the shape of a message.

use serde_json::json;

use crate::assert_has;
use crate::support::model::says;
use crate::support::slack::{message, reply, ts};
use crate::support::{AGENT, ON_SLACK, World, wait_until, with};

const GATED: &str = "approvals = { publish = true, approvers = ['slack:U0LEAD'] }\n";

async fn refusing(blocks: &[&'static str], settings: &str, answer: &str) -> World {
    let mut world = World::new().await;
    world.agent(&format!("{AGENT}{settings}{ON_SLACK}"));
    world.slack.state().refused_blocks = blocks.to_vec();
    world.model.script([says(answer)]);
    world.start().await;
    world
}

fn long_answer() -> String {
    format!("Start.\n{}End.", "A line about the café.\n".repeat(250))
}

#[tokio::test]
async fn a_list_of_channels_goes_on_from_the_page_that_was_limited() {
    let mut world = World::new().await;
    world.agent(&format!("{AGENT}{ON_SLACK}"));
    world.model.echoes();
    world.slack.state().limits_channels = true;
    world.start().await;
    wait_until("the second page is asked for again", async || {
        world.slack.count("users.conversations") >= 3
    })
    .await;
    world.send(message(1, "Hello.")).await;
    world.slack.expect_replies([1], "Answer to: Hello.").await;
    world.finish().await;
}

#[tokio::test]
async fn an_answer_whose_blocks_and_metadata_are_refused_arrives_as_plain_text() {
    let world = refusing(&["markdown"], "", "**Done**, as 1 < 2. <!channel>").await;
    world.slack.state().refuses_metadata = true;
    world.send(message(1, "go")).await;
    let post = world.slack.next_post(json!(ts(1))).await;
    assert_has!(post["text"], "**Done**, as 1 &lt; 2.");
    assert!(post["blocks"].is_null(), "{post}");
    world.finish().await;
}

#[tokio::test]
async fn a_long_answer_arrives_whole_whichever_blocks_are_refused() {
    for refused in [&["markdown"][..], &["markdown", "section"]] {
        let world = refusing(refused, "", &long_answer()).await;
        world.send(message(1, "go")).await;
        assert_eq!(world.slack.next_reply(1).await, long_answer());
        world.finish().await;
    }
}

#[tokio::test]
async fn a_question_keeps_its_buttons_without_markdown_and_loses_them_when_decided() {
    let world = refusing(&["markdown"], GATED, "Done.").await;
    world.send(message(1, "go")).await;
    let question = world.slack.next_post(json!(ts(1))).await;
    world.press(&question, "U0LEAD", "approve").await;
    let closed = world.slack.until_edited(&question, "approved by").await;
    assert_eq!(closed["blocks"], json!([]));
    world.slack.expect_replies([1], "Done.").await;
    world.finish().await;
}

#[tokio::test]
async fn a_question_that_can_have_no_blocks_says_how_to_decide_it() {
    let world = refusing(&["markdown", "section"], GATED, &long_answer()).await;
    world.send(message(1, "go")).await;
    let question = world.slack.next_post(json!(ts(1))).await;
    assert_has!(question["text"], "End.", "Reply `approve` or");
    world
        .send(with(reply(1, 2, "approve"), json!({ "user": "U0LEAD" })))
        .await;
    world.slack.until_edited(&question, "approved by").await;
    world.slack.expect_replies([1], "End.").await;
    world.finish().await;
}

#[tokio::test]
async fn asking_a_person_for_approval_needs_the_scopes_of_direct_messages() {
    let world = World::new().await;
    world.model.echoes();
    world.model.passes_rubric();
    world.agent(&format!(
        "{AGENT}{}",
        GATED.replace(" }", ", to = 'U0LEAD' }")
    ));
    assert_has!(
        world.cli(&["doctor"]).await.stdout,
        "im:history, im:read, im:write"
    );
}
