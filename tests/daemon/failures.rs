use serde_json::json;

use crate::assert_has;
use crate::support::model::{self, fails, fails_criteria, reads, says, writes};
use crate::support::slack::{message, reply};
use crate::support::{AGENT, ON_SLACK, RUBRIC, Trouble, World, eventually};

#[tokio::test]
async fn five_permanent_failures_pause_the_agent_until_a_retry_works_or_it_is_resumed() {
    for lift in [
        &["agents", "resume", "docs"][..],
        &["dlq", "retry", "--agent", "docs", "--cause", "NO CREDIT"],
    ] {
        let mut world = World::new().await;
        world.model.acts(|_| fails(402, json!("no credit")));
        world.start().await;
        for number in 1..=6 {
            world.send(reply(1, number, "go")).await;
        }
        world
            .until_statuses(&["dead", "dead", "dead", "dead", "dead", "queued"])
            .await;
        assert_has!(
            world.cli(&["status"]).await.stdout,
            "docs is PAUSED",
            "no credit"
        );
        assert_has!(
            world.cli(&["run", "docs", "go"]).await.stderr,
            "agents resume docs"
        );
        assert_eq!(
            (
                world.model.asked().len(),
                world.daemon().log().matches("the agent is paused").count()
            ),
            (5, 1)
        );

        world.model.script([says("Done.")]);
        assert_eq!(world.cli(lift).await.code, Some(0));
        let earlier = if lift[0] == "dlq" { "done" } else { "dead" };
        world
            .until_statuses(&[earlier, earlier, earlier, earlier, earlier, "done"])
            .await;
        assert_eq!(
            world.cli(&["dlq", "drop", "--agent", "docs"]).await.code,
            Some(if earlier == "dead" { 0 } else { 2 })
        );
        assert!(world.json(&["dlq", "list"]).await.is_empty());
    }
}

#[tokio::test]
async fn the_fallback_starts_the_attempt_again_and_judges_too() {
    let mut world = World::new().await;
    world.configure(&format!(
        "models.spare = {{ api = 'anthropic', name = 'spare', base_url = '{}/model/v1', api_key = '{}' }}",
        world.fakes_url,
        model::KEY
    ));
    world.agent(&format!("{AGENT}fallback = 'spare'"));
    world.rubric(RUBRIC);
    world
        .model
        .acts(|asked| match (asked.body["model"] == "spare", asked.turn) {
            (false, 0) => writes("a.md", "From the first attempt."),
            (false, 1) => says("First."),
            (false, 2) => writes("a.md", "Half done."),
            (false, _) => fails(503, json!("down")),
            (true, 0) => reads("a.md"),
            (true, _) => says("Second."),
        });
    world.model.judges(|asked| {
        fails_criteria(if asked.body["model"] == "spare" {
            &[]
        } else {
            &["tone"]
        })
    });
    assert_eq!(world.run_task().await["errors"], json!([1.0, 0.0]));
    let last = world.model.agent_calls().pop().unwrap();
    assert_eq!(
        (&last.results[..], &last.body["messages"][1]["content"]),
        (
            &["From the first attempt.".to_owned()][..],
            &json!("First.")
        )
    );
    assert_has!(last.last_said(), "About tone.");
}

#[tokio::test]
async fn a_limit_holds_back_its_own_destination_only() {
    let mut world = World::new().await;
    world.agent(&format!("{AGENT}{ON_SLACK}[[on.slack]]\nchannel = '#team'"));
    world
        .slack
        .state()
        .troubles
        .push_back(Trouble::Refuse(429, json!({}), Some(600)));
    world.start().await;
    world.send(message(1, "throttled")).await;
    eventually("the limit", async || {
        world
            .daemon()
            .log()
            .contains("will be tried again")
            .then_some(())
    })
    .await;
    world.send(message(2, "same channel")).await;
    world.until_statuses(&["done", "done"]).await;
    world
        .send(crate::support::with(
            message(3, "another"),
            json!({ "channel": "C0TEAM" }),
        ))
        .await;
    world.slack.next_reply(3).await;
    assert_eq!(world.slack.count("chat.postMessage"), 2);
}
