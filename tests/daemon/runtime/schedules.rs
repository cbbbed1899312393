//! When a schedule fires.

use std::collections::HashSet;

use serde_json::Value;

use crate::assert_has;
use crate::support::model::{held, says};
use crate::support::{Daemon, Signal, World, nats, text, wait_until};

#[tokio::test]
async fn each_instant_runs_once_across_two_daemons() {
    let mut world = World::new().await;
    world.model.echoes();
    let _server = nats::Server::start_for(&mut world).await;
    world.agent("model = 'main'\n[[on.schedule]]\nname = 'often'\noverlap = 'allow'\ncron = '* * * * * *'\ntimezone = 'Asia/Kolkata'\ntask = 'Report.'\nto = { slack = '#team' }");
    world
        .ignore_messages("the schedule posts each second, for as long as the test happens to take");
    world.start().await;
    let _second = Daemon::start(world.another_daemon("second", &[])).await;

    let mut keys = HashSet::new();
    for _ in 0..4 {
        let post = world.slack.next_post(Value::Null).await;
        assert_eq!(post["channel"], "C0TEAM");
        assert_has!(post["text"], "Answer to: Report.", "Asia/Kolkata");
        assert!(keys.insert(text(&post["blocks"][0]["block_id"])));
    }
    world.stop(Signal::TERM).await;
    let instant = |run: &Value| {
        text(&run["thread"])
            .strip_prefix("docs/schedule/often/")
            .unwrap()
            .parse::<chrono::DateTime<chrono::Utc>>()
            .unwrap()
    };
    let instants: Vec<_> = world.runs().await.iter().map(instant).collect();
    assert!(
        instants
            .windows(2)
            .all(|pair| (pair[1] - pair[0]).num_seconds() == 1),
        "{instants:?}"
    );
    world.abandon("the schedule fires each second");
}

fn schedule(name: &str, cron: &str, settings: &str) -> String {
    format!("[[on.schedule]]\nname = '{name}'\ncron = '{cron}'\ntask = 'Report.'\n{settings}\n")
}

/// A cron line for one instant, a few seconds from now.
fn soon(seconds: i64) -> (String, chrono::DateTime<chrono::Utc>) {
    let due = chrono::Utc::now() + chrono::TimeDelta::seconds(seconds);
    (due.format("%-S %-M %-H %-d %-m *").to_string(), due)
}

async fn last_results(world: &World) -> Vec<Value> {
    world
        .json(&["schedules", "list"])
        .await
        .iter()
        .map(|schedule| schedule["last"]["result"].clone())
        .collect()
}

#[tokio::test]
async fn overlap_skips_queues_or_allows() {
    for (overlap, shows_it) in [
        ("skip", "skipped"),
        ("queue", "waiting"),
        ("allow", "running"),
    ] {
        let mut world = World::new().await;
        world.agent(&format!(
            "model = 'main'\n{}",
            schedule("often", "* * * * * *", &format!("overlap = '{overlap}'"))
        ));
        world.model.script([held(says("Done."))]);
        world.start().await;
        world
            .model
            .until_called(if overlap == "allow" { 2 } else { 1 })
            .await;
        wait_until(shows_it, async || last_results(&world).await == [shows_it]).await;
        assert_eq!(world.model.calls().len() > 1, overlap == "allow");
        world.model.release();
        wait_until("a second run", async || {
            world
                .statuses()
                .await
                .get(1)
                .is_some_and(|status| status == "done")
        })
        .await;
        world.abandon("the schedule fires each second");
    }
}

#[tokio::test]
async fn after_downtime_an_instant_is_caught_up_once_or_recorded_as_missed() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.model.echoes();
    let server = nats::Server::start_for(&mut world).await;
    let (cron, due) = soon(6);
    let known = [
        schedule("a", &cron, ""),
        schedule("b", &cron, ""),
        schedule("strict", &cron, "grace = '0s'"),
    ]
    .concat();
    world.agent(&format!("model = 'main'\n{known}"));
    world.start().await;
    let cursors = async || {
        server
            .messages("STATE")
            .await
            .iter()
            .filter(|(subject, _)| subject.starts_with("state.schedule"))
            .count()
    };
    wait_until("the cursors", async || cursors().await == 3).await;
    world.stop(Signal::KILL).await;
    wait_until("the instant to pass", async || chrono::Utc::now() > due).await;

    world.agent(&format!(
        "model = 'main'\n{known}{}",
        schedule("new", &cron, "")
    ));
    for _ in 0..2 {
        world.start().await;
        let expected = ["done".into(), "done".into(), "missed".into(), Value::Null];
        wait_until("the catch-ups", async || {
            last_results(&world).await == expected
        })
        .await;
        world.stop(Signal::TERM).await;
    }
    assert_eq!(world.model.calls().len(), 2);
}

#[tokio::test]
async fn a_thousand_schedules_due_in_one_second_all_fire() {
    let mut world = World::new().await;
    let server = nats::Server::start_for(&mut world).await;
    let (cron, _) = soon(8);
    world.agent(&format!(
        "model = 'main'\n{}",
        (0..1000)
            .map(|name| schedule(&name.to_string(), &cron, ""))
            .collect::<String>()
    ));
    world.model.script([held(says("Done."))]);
    world.start().await;
    let stored = async || {
        server
            .jetstream
            .get_stream("EVENTS")
            .await
            .unwrap()
            .cached_info()
            .state
            .messages
    };
    wait_until("every request", async || stored().await == 1000).await;
    world.abandon("the model never answers");
}

#[tokio::test]
async fn a_schedule_shows_its_next_instants_and_can_be_fired_by_hand() {
    let mut world = World::new().await;
    world.model.echoes();
    world.agent(&format!(
        "model = 'main'\n{}",
        schedule(
            "yearly",
            "0 8 1 1 *",
            "timezone = 'Asia/Kolkata'\nto = { slack = '#team' }"
        )
    ));
    let next = world.json(&["schedules", "list"]).await.remove(0)["next"].take();
    assert_eq!(
        next.as_array()
            .unwrap()
            .iter()
            .map(|due| text(due)[4..].to_owned())
            .collect::<Vec<_>>(),
        ["-01-01T08:00:00+05:30"; 3]
    );
    assert_has!(
        world.cli(&["schedules", "fire", "daily"]).await.stderr,
        "does not name one schedule"
    );
    world.cli(&["schedules", "fire", "docs/yearly"]).await;
    world.start().await;
    assert_has!(
        world.slack.next_post(Value::Null).await["text"],
        "Answer to: Report."
    );
    world.finish().await;
}
