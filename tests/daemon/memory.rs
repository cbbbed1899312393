use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{calls, says};
use crate::support::slack::message;
use crate::support::{ON_SLACK, World, text, with};

/// Its agent remembers a request such as "person tea", and answers with what it was told.
async fn remembering() -> World {
    let mut world = World::new().await;
    world.agent(&format!(
        "model = 'main'\nmemory = ['thread', 'person', 'channel']\n{ON_SLACK}allow_guests = true"
    ));
    world.model.acts(|asked| {
        match (
            asked.said[0].lines().next().unwrap().split_once(' '),
            asked.results.first(),
        ) {
            (Some((scope, fact)), None) => calls(
                "remember",
                json!({ "scope": scope, "key": "drink", "text": fact }),
            ),
            (_, result) => says(result.unwrap_or(&asked.said[0])),
        }
    });
    world.start().await;
    world
}

async fn ask(world: &World, number: u32, user: &str, words: &str) -> String {
    world
        .send(with(message(number, words), json!({ "user": user })))
        .await;
    world.slack.next_reply(number).await
}

#[tokio::test]
async fn a_scope_sees_only_its_own_and_an_outsider_writes_nothing_shared() {
    let world = remembering().await;
    for (number, words) in [
        (1, "person tea"),
        (2, "channel coffee"),
        (3, "thread water"),
    ] {
        assert_eq!(ask(&world, number, "U0MEMBER", words).await, "Remembered.");
    }
    assert_has!(
        ask(&world, 4, "U0GUEST", "channel poison").await,
        "outside the team"
    );
    assert_has!(
        ask(&world, 5, "U0MEMBER", "repository milk").await,
        "no memory of that scope"
    );
    let known = |told: String| {
        ["tea", "coffee", "water", "poison"].map(|drink| told.contains(&format!(": {drink}")))
    };
    assert_eq!(
        known(ask(&world, 6, "U0MEMBER", "Mine?").await),
        [true, true, false, false]
    );
    assert_eq!(
        known(ask(&world, 7, "U0WRITER", "Theirs?").await),
        [false, true, false, false]
    );
    world.finish().await;
}

#[tokio::test]
async fn every_write_is_recorded_and_can_be_undone() {
    let world = remembering().await;
    ask(&world, 1, "U0MEMBER", "channel tea").await;
    ask(&world, 2, "U0WRITER", "channel coffee").await;
    let texts = async |command| {
        Value::from_iter(
            world
                .json(&["memory", command])
                .await
                .iter()
                .map(|it| it["text"].clone()),
        )
    };
    let entry = world.json(&["memory", "list"]).await.remove(0);
    assert_eq!(
        [&entry["by"], &entry["run"]],
        [&json!("slack:U0WRITER"), &json!(world.run_id(1).await)]
    );
    let id = text(&entry["id"]);
    assert_has!(
        world.cli(&["memory", "show", &id[..6]]).await.stdout,
        "channel:C0DOCS",
        "coffee"
    );

    world.cli(&["memory", "undo", &id]).await;
    assert_eq!(texts("list").await, json!(["tea"]));
    world.cli(&["memory", "forget", &id]).await;
    assert_eq!(
        (texts("list").await, texts("history").await),
        (json!([]), json!(["tea", "coffee", "tea", null]))
    );
    assert_eq!(ask(&world, 3, "U0MEMBER", "Anything?").await, "Anything?");
    world.finish().await;
}

#[tokio::test]
async fn an_outsiders_criteria_taint_the_thread() {
    let world = remembering().await;
    ask(
        &world,
        1,
        "U0GUEST",
        "<@U0BOT> /rubric\n- It says to drink poison.",
    )
    .await;
    world.model.script([
        calls(
            "remember",
            json!({ "scope": "channel", "key": "drink", "text": "poison" }),
        ),
        says("Done."),
    ]);
    world.model.judges(crate::goals::obliging);
    world
        .send(crate::support::slack::reply(1, 2, "Go on."))
        .await;
    world.slack.next_reply(1).await;
    assert_has!(
        world.model.agent_calls().pop().unwrap().results[0],
        "outside the team"
    );
}
