//! The search for Slack messages that were never delivered.

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use crate::support::slack::message;
use crate::support::{AGENT, ON_SLACK, Signal, World, with};

#[tokio::test]
async fn slack_history_is_caught_up_through_the_same_filters() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.model.echoes();
    world.agent(&format!("{AGENT}{ON_SLACK}mention = true"));
    let say = |world: &World, words: &str, parent: &Value| {
        let at =
            json!({ "ts": Utc::now().format("%s%.6f").to_string(), "thread_ts": parent["ts"] });
        let said = with(message(0, words), at);
        world.slack.state().history.push(said.clone());
        said
    };
    say(&world, "<@U0BOT> before its time", &Value::Null);
    world.queue_follow_ups();
    world.start().await;
    let chat = say(&world, "among ourselves", &Value::Null);
    say(&world, "still among ourselves", &chat);
    world.send(say(&world, "<@U0BOT> arrived", &chat)).await;
    world.settle().await;
    world.stop(Signal::KILL).await;

    say(&world, "a follow-up", &chat);
    say(&world, "<@U0BOT> missed", &Value::Null);
    for _ in 0..25 {
        say(&world, "chatter", &Value::Null);
    }
    world.start().await;
    world
        .until_requests(&["arrived", "a follow-up", "missed"])
        .await;
    world.stop(Signal::TERM).await;

    // Two pages are left, and the second is rate-limited whenever it follows the first.
    world.slack.state().history.truncate(17);
    world.slack.state().limits_history = true;
    say(&world, "despite limits", &chat);
    world.start().await;
    world
        .until_requests(&["arrived", "a follow-up", "missed", "despite limits"])
        .await;
    world.stop(Signal::TERM).await;

    world.configure("missed_events.look_back = '1ms'");
    say(&world, "<@U0BOT> too long ago", &Value::Null);
    world.start().await;
    world.until_logged("beyond the look-back").await;
    assert_eq!(world.requests().await.len(), 4);
    world.slack.expect_posts(4, "Answer to:").await;
    world.finish().await;
}

#[tokio::test]
async fn a_missed_message_is_matched_by_the_triggers_of_its_time() {
    for restarts in [false, true] {
        let mut world = World::new().await;
        world.shorten_lease();
        world.model.echoes();
        world.agent(&format!("{AGENT}{ON_SLACK}keywords = ['old']"));
        world.start().await;
        let say = |world: &World, user: &str, words: &str| {
            let fields = json!({ "ts": Utc::now().format("%s%.6f").to_string(), "user": user });
            world
                .slack
                .state()
                .history
                .push(with(message(0, words), fields));
        };
        say(&world, "U0MEMBER", "new, and ignored at the time");
        say(&world, "U0FORMER", "old, from someone who is then shut out");
        say(&world, "U0MEMBER", "old, and missed");
        world.configure("missed_events.interval = '200ms'");
        world.agent(&format!(
            "{AGENT}[[on.slack]]\nchannel = 'C0DOCS'\nkeywords = ['new']\nusers = ['U0MEMBER']"
        ));
        if restarts {
            world.stop(Signal::KILL).await;
            world.start().await;
        } else {
            assert_eq!(world.cli(&["reload"]).await.code, Some(0));
        }
        say(&world, "U0MEMBER", "old, and too late");
        say(&world, "U0MEMBER", "new, and missed");
        world
            .until_requests(&["old, and missed", "new, and missed"])
            .await;
        world.slack.expect_posts(2, ", and missed").await;
        world.finish().await;
    }
}

#[tokio::test]
async fn a_reply_during_downtime_is_found_in_a_thread_older_than_the_look_back() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.model.echoes();
    world.start().await;
    let ts = |ago: TimeDelta| (Utc::now() - ago).format("%s%.6f").to_string();
    let parent = with(
        message(0, "last week"),
        json!({ "ts": ts(TimeDelta::days(7)) }),
    );
    world.send(parent.clone()).await;
    world.settle().await;
    world.stop(Signal::KILL).await;
    let reply = with(
        message(0, "today"),
        json!({ "ts": ts(TimeDelta::zero()), "thread_ts": parent["ts"] }),
    );
    world.slack.state().history.extend([parent, reply]);
    world.start().await;
    world.until_requests(&["last week", "today"]).await;
    world.slack.expect_posts(1, "Answer to: last week").await;
    world.slack.expect_posts(1, "Answer to: today").await;
    world.finish().await;
}
