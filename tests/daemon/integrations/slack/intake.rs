//! Which Slack events start a run, and what Slack is told of the rest.

use serde_json::json;

use crate::assert_has;
use crate::support::model::{fails, held, says};
use crate::support::oversized::deep_json;
use crate::support::slack::{self, envelope, message, reply, ts};
use crate::support::{AGENT, ON_SLACK, QUEUE_FOLLOW_UPS, World, text, wait_until, with};

/// A running daemon whose agent echoes, and whose trigger ends with `filters`.
async fn listening(filters: &str) -> World {
    start_with(&format!("{AGENT}{ON_SLACK}{filters}")).await
}

/// As `listening`, with each follow-up a run of its own.
async fn queueing(filters: &str) -> World {
    start_with(&format!("{QUEUE_FOLLOW_UPS}{AGENT}{ON_SLACK}{filters}")).await
}

async fn start_with(agent: &str) -> World {
    let mut world = World::new().await;
    world.model.echoes();
    world.agent(agent);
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
    wait_until("the reaction", async || {
        world.slack.state().reactions == [json!(ts(1))]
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
    world.finish().await;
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
    world.slack.expect_replies([9], "Answer to: a form").await;
    world.finish().await;
}

#[tokio::test]
async fn our_own_post_does_not_disturb_the_run_in_its_thread() {
    let world = listening("").await;
    world.model.script([held(says("Done."))]);
    world.send(message(1, "work")).await;
    world.model.until_called(1).await;
    world
        .send(with(
            reply(1, 2, "Working on it"),
            json!({ "user": "U0BOT", "bot_id": "B0BOT" }),
        ))
        .await;
    world.model.release();
    assert_eq!(world.slack.next_reply(1).await, "Done.");
    assert_eq!(world.statuses().await, ["done"]);
    assert_eq!(world.model.calls().len(), 1);
    world.finish().await;
}

#[tokio::test]
async fn a_reply_in_a_known_thread_skips_mention_and_keywords() {
    let world = queueing("mention = true\nkeywords = ['Docs']").await;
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
    world.slack.expect_replies([3, 3, 1], "Answer to:").await;
    world.finish().await;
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
    world.slack.expect_replies([1], "Answer to: U0LISTED").await;
    world.slack.expect_replies([1], "Answer to: U0WRITER").await;
    world.finish().await;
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
        assert_eq!(world.model.calls().len(), served.len());
        assert_eq!(world.slack.take_all().len(), served.len());
        world.finish().await;
    }
}

#[tokio::test]
async fn a_message_that_is_not_a_request_is_ignored_without_a_reply() {
    let world = listening("intent = 'It asks about the docs.'").await;
    world.model.judges(|call| match call.last_user_message() {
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
        world.model.judge_calls()[0].last_user_message(),
        "It asks about the docs."
    );
    assert!(!world.slack.state().reactions.contains(&json!(ts(1))));
    world.finish().await;
}

#[tokio::test]
async fn a_bot_loop_is_capped_with_one_notice() {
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
    assert_eq!(world.model.calls().len(), 3);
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
    let world = queueing("[limits]\nthread_runs_per_hour = 1").await;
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
    world.model.echoes();
    world.slack.state().is_down = true;
    world.start().await;
    assert_eq!(world.post_slack(envelope(message(1, "early"))).await.0, 503);
    assert_eq!(world.get("/healthz").await.0, 200);
    assert_eq!(world.get("/readyz").await.0, 503);
    world.slack.state().is_down = false;
    wait_until("readiness", async || world.get("/readyz").await.0 == 200).await;
    world.send(message(1, "early")).await;
    assert_eq!(world.slack.next_reply(1).await, "Answer to: early");
    world.finish().await;
}

#[tokio::test]
async fn an_unknown_channel_is_reported_and_the_others_are_served() {
    let world = listening("[[on.slack]]\nchannel = '#no-such'").await;
    world.send(message(1, "hello")).await;
    world.slack.next_reply(1).await;
    let (status, why) = world.get("/readyz").await;
    assert_eq!(status, 503);
    assert_has!(why, "no channel #no-such", "/invite");
    world.finish().await;
}

#[tokio::test]
async fn an_event_that_could_be_from_an_unresolved_channel_is_refused_not_dropped() {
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
    world.finish().await;
}

#[tokio::test]
async fn a_loop_of_failures_is_capped_too() {
    let world = listening("intent = 'Anything.'\n[limits]\nthread_runs_per_hour = 2").await;
    world.model.judges(|_| fails(402, json!({})));
    for number in 1..=6 {
        world.send(reply(1, number, "again")).await;
    }
    world.settle().await;
    assert_eq!(world.model.calls().len(), 2);
    assert_eq!(world.slack.take_all().len(), 3);
    world.finish().await;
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
    world.slack.expect_replies([3], "Answer to: admitted").await;
    world.finish().await;
}

#[tokio::test]
async fn events_that_are_too_deep_or_too_large() {
    let mut world = World::new().await;
    world.start_capped().await;
    let deep = format!(r#"{{"type":"event_callback","event":{}}}"#, deep_json());
    assert_eq!(world.post_slack(deep).await.0, 400);

    let log = format!("{}/slack/files/error.log", world.fakes_url);
    let files =
        vec![json!({ "name": "error.log", "mimetype": "text/plain", "url_private": log }); 11];
    world.model.script([says("Done.")]);
    world
        .send(with(
            message(1, "See these."),
            json!({ "subtype": "file_share", "files": files }),
        ))
        .await;
    world.slack.next_reply(1).await;
    let prompt = world.model.calls().pop().unwrap().body.to_string();
    assert_eq!(
        [
            prompt.matches("it broke").count(),
            prompt.matches("too many files").count()
        ],
        [10, 1]
    );

    for (number, list) in [
        (2, "\n- It is true.".repeat(13)),
        (3, format!("\n- {}", "x".repeat(501))),
    ] {
        world.send(message(number, &format!("/rubric{list}"))).await;
        assert_has!(
            world.slack.next_reply(number).await,
            "at most 12 criteria, each of at most 500 bytes"
        );
    }
    world.finish().await;
}
