//! The search for GitHub's webhooks that were never delivered.

use chrono::TimeDelta;

use crate::support::github::APP_KEY;
use crate::support::{AGENT, ON_GITHUB, Signal, World};

#[tokio::test]
async fn what_github_could_not_deliver_runs_once_and_a_first_start_replays_nothing() {
    for route in ["app", "hook", "comments"] {
        let mut world = World::new().await;
        world.shorten_lease();
        world.model.echoes();
        world.agent(&format!("{AGENT}{ON_GITHUB}"));
        if route == "app" {
            world.unset("github", "token");
            world.write("app.pem", APP_KEY);
            world.configure("github = { app_id = 1234, private_key = { file = 'app.pem' } }");
        }
        world.github.state().may_read_hooks = route == "hook";
        world
            .github
            .add_comment(1, "/ratchet before its time", TimeDelta::minutes(1), &[0]);
        world.queue_follow_ups();
        world.start().await;
        world.comment(2, "maintainer", "/ratchet arrived").await;
        world.stop(Signal::KILL).await;

        let remember = |id, body, statuses| {
            world
                .github
                .add_comment(id, body, TimeDelta::zero(), statuses)
        };
        remember(2, "/ratchet arrived", &[0]);
        remember(3, "/ratchet unanswered", &[0]);
        remember(4, "no command", &[502]);
        remember(5, "/ratchet refused twice", &[503, 503]);
        remember(6, "redelivered by hand", &[0, 200]);
        world.configure("missed_events.interval = '200ms'");
        world.start().await;
        world
            .until_requests(&["arrived", "unanswered", "refused twice"])
            .await;

        world
            .github
            .add_comment(7, "/ratchet lost while it ran", TimeDelta::zero(), &[504]);
        world
            .until_requests(&[
                "arrived",
                "unanswered",
                "refused twice",
                "lost while it ran",
            ])
            .await;
        world.settle().await;
        assert_eq!(world.github.take_all().len(), 4);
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
        world.finish().await;
    }
}

#[tokio::test]
async fn what_github_delivered_after_a_backup_is_found_after_its_restore() {
    let mut world = World::new().await;
    world.model.echoes();
    world.agent(&format!("{AGENT}{ON_GITHUB}"));
    world.github.state().may_read_hooks = true;
    world.start().await;
    let file = world.path("backup").display().to_string();
    world.cli(&["backup", &file]).await;
    world.comment(1, "maintainer", "/ratchet since").await;
    world
        .github
        .add_comment(1, "/ratchet since", TimeDelta::zero(), &[200]);
    world.until_statuses(&["done"]).await;
    world.settle().await;
    world.stop(Signal::TERM).await;
    world.cli(&["restore", "--replace", &file]).await;
    assert!(world.requests().await.is_empty());
    world.start().await;
    world.until_statuses(&["done"]).await;
    world.settle().await;
    assert_eq!(world.github.take_all().len(), 1);
    world.finish().await;
}
