//! What retention removes, and what it keeps.

use serde_json::json;

use crate::support::model::{fails, held, says};
use crate::support::slack::{message, reply};
use crate::support::{AGENT, ON_SLACK, Signal, World, nats, wait_until};

#[tokio::test]
async fn finished_runs_are_swept_and_their_keys_outlast_them() {
    let mut world = World::new().await;
    world.shorten_lease();
    let server = nats::Server::start_for(&mut world).await;
    world.configure("retention.runs = '1s'");
    world.model.acts(|call| match call.last_user_message() {
        "dead" => fails(400, json!("no")),
        "running" => held(says("At last.")),
        _ => says("Done."),
    });
    world.start().await;
    let large = "large ".repeat(120_000);
    for (number, words) in [(1, large.as_str()), (2, "dead"), (3, "running")] {
        world.send(message(number, words)).await;
    }
    world.until_statuses(&["dead", "running"]).await;
    world.send(message(1, &large)).await;
    world.send(reply(1, 4, "a late follow-up")).await;
    for _ in 0..2 {
        assert_eq!(world.slack.next_reply(1).await, "Done.");
    }
    assert_eq!(
        world.model.calls().last().unwrap().user_messages,
        ["a late follow-up"]
    );

    world.model.release();
    world.cli(&["dlq", "drop", "--agent", "docs"]).await;
    world.until_statuses(&[]).await;
    world.stop(Signal::TERM).await;
    world.configure("retention.keys = '1s'\nmissed_events.look_back = '0s'");
    world.start().await;
    wait_until("an empty store", async || {
        let mut left = server.messages("").await;
        left.retain(|(subject, _)| {
            !subject.starts_with("$O.LARGE.M")
                && (!subject.starts_with("state.") || subject.contains("asked"))
        });
        left.is_empty()
    })
    .await;
    assert_eq!(world.model.calls().len(), 4);
    assert_eq!(world.slack.state().posts.len(), 4);
    world.slack.expect_replies([2], "could not finish").await;
    world.slack.expect_replies([3], "At last.").await;
    world.finish().await;
}

#[tokio::test]
async fn a_rare_schedules_last_run_is_kept_so_that_it_never_fires_again() {
    let mut world = World::new().await;
    world.model.echoes();
    world.configure(
        "retention = { runs = '1s', keys = '1s' }\nmissed_events.look_back = '0s'\nworker.lease = '500ms'",
    );
    let cron = (chrono::Utc::now() + chrono::TimeDelta::seconds(8)).format("%S %M %H * * *");
    world.agent(&format!(
        "{AGENT}{ON_SLACK}[[on.schedule]]\ncron = '{cron}'\ntask = 'Report.'"
    ));
    world.start().await;
    world.until_statuses(&["done"]).await;
    world.send(message(1, "swept")).await;
    world.slack.next_reply(1).await;
    world.until_statuses(&["done"]).await;
    assert_eq!(world.runs().await[0]["request"], "Report.");
    world.finish().await;
}
