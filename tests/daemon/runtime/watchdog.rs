//! Alerts, and the notes that say when a problem is over.

use serde_json::json;

use crate::assert_has;
use crate::support::model::{fails, held, in_order, says};
use crate::support::pager::Pager;
use crate::support::slack::message;
use crate::support::{
    AGENT, Daemon, Fault, ON_SLACK, Signal, World, kill, nats, text, wait_until, with,
};

#[tokio::test]
async fn two_daemons_raise_one_alert_and_one_note_of_recovery() {
    let mut world = World::new().await;
    let _server = nats::Server::start_for(&mut world).await;
    let pager = Pager::start_for(&mut world, "").await;
    world.configure("alerts.slack = '#team'");
    world.model.acts(|_| fails(401, json!("bad key")));
    world.start().await;
    let _second = Daemon::start(world.another_daemon("second", &[])).await;
    pager.until_more_pings().await;
    assert!(world.model.calls().is_empty() && pager.state().alerts.is_empty());

    for number in 1..=5 {
        world.send(message(number, &format!("task {number}"))).await;
    }
    assert_has!(
        pager.until_notified("alert", "paused/docs").await,
        "bad key",
        "agents resume docs"
    );
    world.slack.expect_replies(1..=5, "could not finish").await;
    pager.until_notified("alert", "dlq").await;
    world.cli(&["agents", "resume", "docs"]).await;
    pager.until_notified("recovered", "paused/docs").await;
    pager.until_more_pings().await;
    world.settle().await;
    assert_eq!(pager.state().alerts.len(), 3);
    let mut posts = world.slack.take_all();
    // Whether there is an alert about the disk depends on the machine.
    posts.retain(|post| !text(&post["text"]).contains("disk"));
    let channels = Vec::from_iter(posts.iter().map(|post| text(&post["channel"])));
    assert_eq!(channels, ["C0TEAM"; 3]);
    world.finish().await;
}

#[tokio::test]
async fn a_silent_daemon_is_noticed_and_one_that_stopped_cleanly_is_not() {
    let mut world = World::new().await;
    world.shorten_lease();
    let _server = nats::Server::start_for(&mut world).await;
    let pager = Pager::start_for(&mut world, "").await;
    world.start().await;
    pager.until_more_pings().await;
    let _second = Daemon::start(world.another_daemon("second", &[])).await;
    kill(world.daemon().pid(), Signal::STOP);
    assert_has!(
        pager.until_notified("alert", "silent").await,
        "/data has gone silent"
    );
    kill(world.daemon().pid(), Signal::CONT);
    pager.until_notified("recovered", "silent").await;
    world.stop(Signal::TERM).await;
    pager.until_more_pings().await;
    assert_eq!(
        pager
            .notices("alert", "silent")
            .iter()
            .filter(|alert| alert.contains("/data has"))
            .count(),
        1
    );
    world.finish().await;
}

#[tokio::test]
async fn the_alert_that_the_store_is_down_does_not_need_the_store() {
    let mut world = World::new().await;
    world.shorten_lease();
    let pager = Pager::start_for(&mut world, "").await;
    // A private server that is frozen would be replaced.
    let (process, url) = nats::spawn(&world, &[]).await;
    world.configure(&format!("nats.url = '{url}'"));
    world.start().await;
    let server = process.id().unwrap();
    pager.state().is_down = true;
    kill(server, Signal::STOP);
    pager.until_refused(1).await;
    pager.state().is_down = false;
    assert_has!(pager.until_notified("alert", "store").await, "503");
    kill(server, Signal::CONT);
    pager.until_notified("recovered", "store").await;
    assert_eq!(pager.notices("alert", "store").len(), 1);
    world.finish().await;
}

#[tokio::test]
async fn a_step_past_its_deadline_is_ended_and_tried_again() {
    let mut world = World::new().await;
    let pager = Pager::start_for(&mut world, "step_deadline = '3s'").await;
    world
        .model
        .acts(in_order([held(says("Never.")), says("Done.")]));
    world.start().await;
    world.send(message(1, "go")).await;
    world.model.until_called(1).await;
    assert_eq!(
        world.json(&["status"]).await[0]["daemons"][0]["steps"][0]["step"],
        "model"
    );
    let id = world.run_id(0).await;
    assert_has!(pager.until_notified("alert", "overdue").await, id);
    assert_eq!(world.slack.next_reply(1).await, "Done.");
    world.finish().await;
}

#[tokio::test]
async fn a_stuck_queue_is_noticed_and_pings_continue_during_a_long_step() {
    let mut world = World::new().await;
    let pager = Pager::start_for(&mut world, "stuck_after = '500ms'").await;
    world.configure("worker.concurrency = 1");
    // A reply that is already on its way when the first is refused must meet the limit too.
    let refusals = (1..=3).map(|_| Fault::Refuse(429, json!({}), Some(600)));
    world.slack.state().faults.extend(refusals);
    world.model.script([held(says("Done."))]);
    world.start().await;
    for number in 1..=3 {
        world.send(message(number, &format!("task {number}"))).await;
    }
    pager.until_notified("alert", "queue/docs").await;
    pager.until_more_pings().await;
    world.model.release();
    pager.until_notified("recovered", "queue/docs").await;
    pager.until_notified("alert", "outbox").await;
    world.abandon("the replies wait ten minutes for the rate limit");
}

#[tokio::test]
async fn a_failing_schedule_and_a_missing_channel_are_noticed() {
    let mut world = World::new().await;
    let pager = Pager::start_for(&mut world, "").await;
    world.agent(&format!("{AGENT}{ON_SLACK}[[on.slack]]\nchannel = '#gone'\n[[on.schedule]]\nname = 'often'\ncron = '*/2 * * * * *'\ntask = 'Report.'"));
    world
        .model
        .acts(|_| fails(400, json!({ "code": "context_length_exceeded" })));
    world.start().await;
    assert_has!(pager.until_notified("alert", "inbound").await, "#gone");
    assert_has!(
        pager.until_notified("alert", "schedule/docs/often").await,
        "its result is: dead"
    );
    world.model.script([says("Done.")]);
    pager
        .until_notified("recovered", "schedule/docs/often")
        .await;
    world.finish().await;
}

#[tokio::test]
async fn a_note_of_recovery_never_overtakes_its_alert() {
    let mut world = World::new().await;
    let pager = Pager::start_for(&mut world, "").await;
    pager.state().is_down = true;
    world.model.acts(|_| fails(400, json!("no")));
    world.start().await;
    world.send(message(1, "go")).await;
    world.until_statuses(&["dead"]).await;
    pager.until_refused(3).await;
    pager.state().is_down = false;
    world.cli(&["dlq", "drop", "--agent", "docs"]).await;
    pager.until_notified("recovered", "dlq").await;
    assert_eq!(pager.notices("alert", "dlq").len(), 1);
    world.slack.expect_replies([1], "could not finish").await;
    world.finish().await;
}

#[tokio::test]
async fn an_agent_that_no_daemon_runs_is_noticed_and_a_removed_one_holds_nothing_open() {
    let mut world = World::new().await;
    let _server = nats::Server::start_for(&mut world).await;
    let pager = Pager::start_for(&mut world, "stuck_after = '200ms'").await;
    world.daemon = Some(Daemon::start(world.command(&["serve", "--role", "intake"])).await);
    world.send(message(1, "go")).await;
    pager.until_notified("alert", "unserved/docs").await;
    pager.until_notified("alert", "queue/docs").await;
    let pings = pager.state().pings;
    world.statuses().await;
    assert_eq!(pager.state().pings, pings);

    world.stop(Signal::TERM).await;
    std::fs::rename(world.path("agents/docs"), world.path("agents/renamed")).unwrap();
    world.start().await;
    pager.until_notified("recovered", "queue/docs").await;
    pager.until_more_pings().await;
    assert!(pager.notices("recovered", "unserved/docs").is_empty());
    world.abandon("the agent of the queued request is gone");
}

#[tokio::test]
async fn webhooks_that_never_come_and_an_alert_channel_that_is_not_there_are_noticed() {
    let mut world = World::new().await;
    world.model.echoes();
    let pager = Pager::start_for(&mut world, "").await;
    world.configure("missed_events.interval = '200ms'\nalerts.slack = '#nope'");
    world.start().await;
    assert_has!(pager.until_notified("alert", "alerts").await, "#nope");
    let now = json!({ "ts": chrono::Utc::now().format("%s%.6f").to_string() });
    world
        .slack
        .state()
        .history
        .push(with(message(0, "unheard"), now));
    assert_has!(
        pager.until_notified("alert", "slack-webhooks").await,
        "URL and secret"
    );
    world.send(message(1, "heard")).await;
    pager.until_notified("recovered", "slack-webhooks").await;
    world.slack.expect_posts(2, "Answer to:").await;
    world.abandon("the alerts are for a channel that does not exist");
}

#[tokio::test]
async fn a_schedule_that_fails_slowly_is_noticed_and_a_good_run_by_hand_ends_that() {
    let mut world = World::new().await;
    let pager = Pager::start_for(&mut world, "").await;
    let soon = chrono::Utc::now() + chrono::TimeDelta::seconds(6);
    let soon = soon - chrono::TimeDelta::seconds(soon.timestamp() % 2);
    let cron = format!(
        "{},{} {}",
        soon.format("%-S"),
        soon.timestamp() % 60 + 1,
        soon.format("%M %H * * *")
    );
    world.agent(&format!(
        "{AGENT}[[on.schedule]]\nname = 'slow'\ncron = '{cron}'\ntask = 'Report.'"
    ));
    world.model.acts(|_| held(fails(400, json!("no"))));
    world.start().await;
    let last = async || world.json(&["schedules", "list"]).await[0]["last"]["result"].clone();
    wait_until("a skip", async || last().await == "skipped").await;
    world.model.release();
    assert_has!(
        pager.until_notified("alert", "schedule/docs/slow").await,
        "its result is: dead"
    );
    world.model.script([says("Done.")]);
    world.cli(&["schedules", "fire", "slow"]).await;
    pager
        .until_notified("recovered", "schedule/docs/slow")
        .await;
    assert_eq!(last().await, "done");
    world.finish().await;
}
