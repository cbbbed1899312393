use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use crate::support::github::APP_KEY;
use crate::support::slack::message;
use crate::support::{AGENT, ON_GITHUB, ON_SLACK, Signal, World, eventually, text, with};

async fn requests(world: &World) -> Vec<String> {
    world
        .runs()
        .await
        .iter()
        .map(|run| text(&run["request"]))
        .collect()
}

async fn until_requests(world: &World, expected: &[&str]) {
    eventually(&format!("{expected:?}"), async || {
        (requests(world).await == expected).then_some(())
    })
    .await;
}

#[tokio::test]
async fn what_github_could_not_deliver_runs_once_and_a_first_start_replays_nothing() {
    for route in ["app", "hook", "comments"] {
        let mut world = World::new().await;
        world.agent(&format!("{AGENT}{ON_GITHUB}"));
        if route == "app" {
            world.settings["github"]
                .as_table_mut()
                .unwrap()
                .remove("token");
            world.write("app.pem", APP_KEY);
            world.configure("github = { app_id = 1234, private_key = { file = 'app.pem' } }");
        }
        world.github.state().may_read_hooks = route == "hook";
        world
            .github
            .remember(1, "/ratchet before its time", TimeDelta::minutes(1), &[0]);
        world.start().await;
        world.comment(2, "maintainer", "/ratchet arrived").await;
        world.stop(Signal::KILL).await;

        let remember =
            |id, body, statuses| world.github.remember(id, body, TimeDelta::zero(), statuses);
        remember(2, "/ratchet arrived", &[0]);
        remember(3, "/ratchet unanswered", &[0]);
        remember(4, "no command", &[502]);
        remember(5, "/ratchet refused twice", &[503, 503]);
        remember(6, "redelivered by hand", &[0, 200]);
        world.configure("missed_events.interval = '200ms'");
        world.start().await;
        until_requests(&world, &["arrived", "unanswered", "refused twice"]).await;

        world
            .github
            .remember(7, "/ratchet lost while it ran", TimeDelta::zero(), &[504]);
        until_requests(
            &world,
            &[
                "arrived",
                "unanswered",
                "refused twice",
                "lost while it ran",
            ],
        )
        .await;
        world.settle().await;
        assert_eq!(world.github.untaken().len(), 4);
        let calls = world.github.state().calls.join("\n");
        assert_eq!(
            calls.contains("issues/comments\n"),
            route == "comments",
            "{calls}"
        );
        assert!(
            !calls.contains(&format!("deliveries/{}", (1_u64 << 60) + 6)),
            "{calls}"
        );
    }
}

#[tokio::test]
async fn slack_history_is_caught_up_through_the_same_filters() {
    let mut world = World::new().await;
    world.agent(&format!("{AGENT}{ON_SLACK}mention = true"));
    let say = |world: &World, words: &str, parent: &Value| {
        let at =
            json!({ "ts": Utc::now().format("%s%.6f").to_string(), "thread_ts": parent["ts"] });
        let said = with(message(0, words), at);
        world.slack.state().history.push(said.clone());
        said
    };
    say(&world, "<@U0BOT> before its time", &Value::Null);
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
    until_requests(&world, &["arrived", "a follow-up", "missed"]).await;
    world.stop(Signal::TERM).await;

    // Two pages are left, and the second meets a limit whenever it follows the first.
    world.slack.state().history.truncate(17);
    world.slack.state().limits_history = Some(false);
    say(&world, "despite limits", &chat);
    world.start().await;
    until_requests(
        &world,
        &["arrived", "a follow-up", "missed", "despite limits"],
    )
    .await;
    world.stop(Signal::TERM).await;

    world.configure("missed_events.look_back = '1ms'");
    say(&world, "<@U0BOT> too long ago", &Value::Null);
    world.start().await;
    eventually("a warning", async || {
        world
            .daemon()
            .log()
            .contains("beyond the look-back")
            .then_some(())
    })
    .await;
    assert_eq!(requests(&world).await.len(), 4);
}

#[tokio::test]
async fn what_github_delivered_after_a_backup_is_found_after_its_restore() {
    let mut world = World::new().await;
    world.agent(&format!("{AGENT}{ON_GITHUB}"));
    world.github.state().may_read_hooks = true;
    world.start().await;
    let file = world.path("backup").display().to_string();
    world.cli(&["backup", &file]).await;
    world.comment(1, "maintainer", "/ratchet since").await;
    world
        .github
        .remember(1, "/ratchet since", TimeDelta::zero(), &[200]);
    world.until_statuses(&["done"]).await;
    world.settle().await;
    world.stop(Signal::TERM).await;
    world.cli(&["restore", "--replace", &file]).await;
    assert!(requests(&world).await.is_empty());
    world.start().await;
    world.until_statuses(&["done"]).await;
    world.settle().await;
    assert_eq!(world.github.untaken().len(), 1);
}

#[tokio::test]
async fn a_missed_message_is_matched_by_the_triggers_of_its_time() {
    for restarts in [false, true] {
        let mut world = World::new().await;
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
        until_requests(&world, &["old, and missed", "new, and missed"]).await;
    }
}

#[tokio::test]
async fn a_reply_during_downtime_is_found_in_a_thread_older_than_the_look_back() {
    let mut world = World::new().await;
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
    until_requests(&world, &["last week", "today"]).await;
}
