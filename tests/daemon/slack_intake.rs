use serde_json::json;

use crate::assert_has;
use crate::support::model::{held, says};
use crate::support::slack::{self, envelope, message, reply, ts};
use crate::support::{AGENT, ON_SLACK, World, eventually, text, with};

async fn listening(filters: &str) -> World {
    let mut world = World::new().await;
    world.agent(&format!("{AGENT}{ON_SLACK}{filters}"));
    world.start().await;
    world
}

async fn requests(world: &World) -> Vec<String> {
    world.settle().await;
    world
        .runs()
        .await
        .iter()
        .filter(|run| run["status"] != "ignored")
        .map(|run| text(&run["request"]))
        .collect()
}

#[tokio::test]
async fn one_message_is_one_run_however_it_comes() {
    let world = listening("").await;
    let original = message(1, "<@U0BOT> is a &lt; b?");
    let mention = with(original.clone(), json!({ "type": "app_mention" }));
    tokio::join!(
        world.send(original.clone()),
        world.send(mention.clone()),
        world.send(original.clone())
    );
    assert_eq!(world.slack.next_reply(1).await, "Answer to: is a < b?");

    world
        .send(with(
            mention,
            json!({ "text": "<@U0BOT> edited", "edited": {} }),
        ))
        .await;
    world
        .send(with(
            message(2, ""),
            json!({ "subtype": "message_changed", "message": original }),
        ))
        .await;
    assert_eq!(requests(&world).await, ["is a < b?"]);
    assert_eq!(
        world.runs().await[0]["thread"],
        "docs/slack/C0DOCS/1700000000.000001"
    );
    eventually("the reaction", async || {
        (world.slack.state().reactions == [json!(ts(1))]).then_some(())
    })
    .await;
    world.finish().await;
}

#[tokio::test]
async fn each_kind_of_bad_request_has_its_status() {
    let world = listening("").await;
    let body = envelope(message(1, "hello"));
    let status = async |secret, age| {
        world
            .post(
                "/hooks/slack",
                &slack::signed(secret, age, body.as_bytes()),
                body.clone(),
            )
            .await
            .0
    };
    assert_eq!(
        [
            status("wrong", 0).await,
            status(slack::SECRET, 400).await,
            status(slack::SECRET, -400).await
        ],
        [401; 3]
    );
    assert_eq!(world.post("/hooks/slack", &[], body.clone()).await.0, 401);
    let nested = "[".repeat(100_000);
    for malformed in [
        "{",
        "[]",
        "{}",
        "",
        r#"{"type":"event_callback"}"#,
        &envelope(json!({ "type": "message" })),
        &nested,
    ] {
        assert_eq!(world.post_slack(malformed).await.0, 400, "{malformed:.40}");
    }
    assert_eq!(world.post_slack(vec![b' '; 5 << 20]).await.0, 413);

    let challenge = json!({ "type": "url_verification", "challenge": "abc" }).to_string();
    assert_eq!(
        world.post_slack(challenge.clone()).await,
        (200, r#"{"challenge":"abc"}"#.to_owned())
    );
    assert_eq!(
        world
            .post(
                "/hooks/slack",
                &slack::signed("wrong", 0, challenge.as_bytes()),
                challenge
            )
            .await
            .0,
        401
    );
    for ignored in [
        "ssl_check=1&token=x",
        r#"{"type":"app_rate_limited"}"#,
        &envelope(json!({ "type": "reaction_added" })),
    ] {
        assert_eq!(world.post_slack(ignored).await.0, 200, "{ignored}");
    }
    assert_eq!(world.runs().await.len(), 0);
}

#[tokio::test]
async fn only_people_and_listed_bots_start_runs() {
    let world = listening("bots = ['B0FORM', 'B0BOT']").await;
    for (number, author) in (1..).zip([
        json!({ "user": "U0BOT", "bot_id": "B0BOT" }),
        json!({ "user": null, "bot_id": "B0BOT", "subtype": "bot_message" }),
        json!({ "user": "U0APP", "bot_id": "B0OTHER" }),
        json!({ "user": "U0APP", "bot_id": "B0OTHER", "type": "app_mention" }),
        json!({ "subtype": "channel_join" }),
        json!({ "channel": "C0TEAM" }),
    ]) {
        world.send(with(message(number, "no"), author)).await;
    }
    world
        .send(with(
            message(9, "a form"),
            json!({ "user": null, "bot_id": "B0FORM", "subtype": "bot_message" }),
        ))
        .await;
    assert_eq!(requests(&world).await, ["a form"]);
}

#[tokio::test]
async fn our_own_post_does_not_disturb_the_run_in_its_thread() {
    let world = listening("").await;
    world.model.script([held(says("Done."))]);
    world.send(message(1, "work")).await;
    world.model.until_asked(1).await;
    world
        .send(with(
            reply(1, 2, "Working on it"),
            json!({ "user": "U0BOT", "bot_id": "B0BOT" }),
        ))
        .await;
    world.model.release();
    assert_eq!(world.slack.next_reply(1).await, "Done.");
    assert_eq!(
        (world.statuses().await, world.model.asked().len()),
        (vec!["done".to_owned()], 1)
    );
    world.finish().await;
}

#[tokio::test]
async fn a_reply_in_a_known_thread_skips_mention_and_keywords() {
    let world = listening("mention = true\nkeywords = ['Docs']").await;
    world.send(message(1, "docs, with no mention")).await;
    world.send(message(2, "<@U0BOT> no keyword")).await;
    world.send(message(3, "<@U0BOT> the DOCS")).await;
    world.send(reply(3, 4, "and this")).await;
    world.send(reply(1, 5, "in another thread")).await;
    // The filter refused the first delivery, so it did not use the message up.
    world
        .send(with(
            message(1, "<@U0BOT> docs, edited"),
            json!({ "type": "app_mention", "edited": {} }),
        ))
        .await;
    assert_eq!(
        requests(&world).await,
        ["the DOCS", "and this", "docs, edited"]
    );
}

#[tokio::test]
async fn users_and_groups_hold_inside_a_thread_too() {
    let world = listening("users = ['U0LISTED']\ngroups = ['S0EMPTY', 'S0WRITERS']").await;
    for (number, user) in (1..).zip(["U0LISTED", "U0MEMBER", "U0WRITER"]) {
        world
            .send(with(reply(1, number, user), json!({ "user": user })))
            .await;
    }
    assert_eq!(requests(&world).await, ["U0LISTED", "U0WRITER"]);
}

#[tokio::test]
async fn guests_and_outsiders_are_refused_unless_allowed() {
    for (filters, served) in [
        ("", &[][..]),
        ("allow_guests = true", &["guest"]),
        ("allow_external = true", &["outsider", "shared"]),
    ] {
        let world = listening(filters).await;
        world
            .send(with(message(1, "guest"), json!({ "user": "U0GUEST" })))
            .await;
        world
            .send(with(
                message(2, "outsider"),
                json!({ "user": "U0OUTSIDER" }),
            ))
            .await;
        world
            .send(with(
                message(3, "shared"),
                json!({ "user_team": "T0THEIRS" }),
            ))
            .await;
        assert_eq!(requests(&world).await, served);
        assert_eq!(
            (world.model.asked().len(), world.slack.untaken().len()),
            (served.len(), served.len())
        );
    }
}

#[tokio::test]
async fn chatter_ends_ignored_in_silence() {
    let world = listening("intent = 'It asks about the docs.'").await;
    world.model.judges(|asked| match asked.last_said() {
        question if question.contains(r#""message": "Thanks!""#) => {
            says(json!({ "reason": "It is thanks.", "is_request": false }))
        }
        _ => says("I cannot tell."),
    });
    world.send(message(1, "Thanks!")).await;
    world.send(reply(1, 2, "Where is the guide?")).await;
    assert_eq!(
        world.slack.next_reply(1).await,
        "Answer to: Where is the guide?"
    );
    assert_eq!(world.statuses().await, ["ignored", "done"]);
    assert_has!(
        world.model.judge_calls()[0].last_said(),
        "It asks about the docs."
    );
    assert!(!world.slack.state().reactions.contains(&json!(ts(1))));
    world.finish().await;
}

#[tokio::test]
async fn a_bot_loop_is_capped_and_told_once() {
    let world = listening("bots = ['B0LOOP']\n[limits]\nthread_runs_per_hour = 2").await;
    for number in 1..=6 {
        world
            .send(with(
                reply(1, number, "again"),
                json!({ "bot_id": "B0LOOP" }),
            ))
            .await;
    }
    world.send(message(7, "elsewhere")).await;
    for expected in [
        "Answer to: again",
        "Answer to: again",
        "limit of 2 runs an hour",
    ] {
        assert_has!(world.slack.next_reply(1).await, expected);
    }
    world.slack.next_reply(7).await;
    world.settle().await;
    assert_eq!(world.model.asked().len(), 3);
    let letters = world.json(&["dlq", "list"]).await;
    assert_eq!(letters.len(), 4);
    world
        .cli(&["dlq", "retry", letters[0]["id"].as_str().unwrap()])
        .await;
    assert_eq!(world.slack.next_reply(1).await, "Answer to: again");
    world.finish().await;
}

#[tokio::test]
async fn a_person_past_the_cap_is_told_and_waits() {
    let world = listening("[limits]\nthread_runs_per_hour = 1").await;
    for number in 1..=3 {
        world.send(reply(1, number, "again")).await;
    }
    assert_eq!(world.slack.next_reply(1).await, "Answer to: again");
    assert_has!(
        world.slack.next_reply(1).await,
        "limit of 1 run an hour",
        "I will go on at"
    );
    assert_eq!(world.statuses().await, ["done", "waiting", "queued"]);
    world.finish().await;
}

#[tokio::test]
async fn events_are_refused_not_dropped_until_slack_has_answered() {
    let mut world = World::new().await;
    world.slack.state().is_down = true;
    world.start().await;
    assert_eq!(world.post_slack(envelope(message(1, "early"))).await.0, 503);
    assert_eq!(
        (world.get("/healthz").await.0, world.get("/readyz").await.0),
        (200, 503)
    );
    world.slack.state().is_down = false;
    eventually("readiness", async || {
        (world.get("/readyz").await.0 == 200).then_some(())
    })
    .await;
    world.send(message(1, "early")).await;
    assert_eq!(world.slack.next_reply(1).await, "Answer to: early");
}

#[tokio::test]
async fn an_unknown_channel_is_reported_and_the_others_are_served() {
    let world = listening("[[on.slack]]\nchannel = '#no-such'").await;
    world.send(message(1, "hello")).await;
    world.slack.next_reply(1).await;
    let (status, why) = world.get("/readyz").await;
    assert_eq!(status, 503);
    assert_has!(why, "no channel #no-such", "/invite");
}

#[tokio::test]
async fn a_channel_that_could_be_the_missing_one_is_refused_not_dropped() {
    let world = listening("[[on.slack]]\nchannel = '#private'").await;
    let status = async |channel| {
        world
            .post_slack(envelope(with(
                message(1, "hello"),
                json!({ "channel": channel }),
            )))
            .await
            .0
    };
    assert_eq!(
        [
            status("C0TEAM").await,
            status("D0DIRECT").await,
            status("C0UNLISTED").await
        ],
        [200, 200, 503]
    );
}

#[tokio::test]
async fn a_loop_of_failures_is_capped_too() {
    let world = listening("intent = 'Anything.'\n[limits]\nthread_runs_per_hour = 2").await;
    world
        .model
        .judges(|_| crate::support::model::fails(402, json!({})));
    for number in 1..=6 {
        world.send(reply(1, number, "again")).await;
    }
    world.settle().await;
    assert_eq!(
        (world.model.asked().len(), world.slack.untaken().len()),
        (2, 3)
    );
}

#[tokio::test]
async fn any_trigger_can_admit_and_a_refusal_gives_the_agent_no_thread() {
    let world = listening("mention = true\ngroups = ['S0EMPTY']\n[[on.slack]]\nchannel = 'docs-plz'\nmention = true\nusers = ['U0MEMBER']").await;
    world
        .send(with(
            message(1, "<@U0BOT> refused"),
            json!({ "user": "U0OTHER" }),
        ))
        .await;
    world.settle().await;
    world.send(reply(1, 2, "lunch?")).await;
    world.send(message(3, "<@U0BOT> admitted")).await;
    assert_eq!(requests(&world).await, ["admitted"]);
}
