use std::sync::{Arc, Mutex};

use axum::http::HeaderMap;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{Fake, fails, held, says};
use crate::support::slack::message;
use crate::support::{
    AGENT, Daemon, ON_SLACK, Signal, Trouble, World, eventually, kill, nats, sign, text,
};

/// A receiver of alerts that checks their signatures, and a dead man's switch.
#[derive(Clone, Default)]
pub struct Pager {
    alerts: Arc<Mutex<Vec<Value>>>,
    pings: Arc<Mutex<usize>>,
    /// Alerts get 503 for as long as this is set. It counts them.
    refused: Arc<Mutex<Option<usize>>>,
}

impl Pager {
    pub async fn for_world(world: &mut World, watchdog: &str) -> Self {
        let (pager, listener) = (
            Self::default(),
            tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap(),
        );
        let (
            url,
            Self {
                alerts,
                pings,
                refused,
            },
        ) = (
            format!("http://{}", listener.local_addr().unwrap()),
            pager.clone(),
        );
        let receive = async move |headers: HeaderMap, body: String| {
            let header = |name: &str| headers[name].to_str().unwrap();
            let signed = format!(
                "{}.{}.{body}",
                header("webhook-id"),
                header("webhook-timestamp")
            );
            assert_eq!(
                header("webhook-signature"),
                format!(
                    "v1,{}",
                    STANDARD.encode(hex::decode(sign("the key", &[signed.as_bytes()])).unwrap())
                )
            );
            if let Some(refused) = refused.lock().unwrap().as_mut() {
                *refused += 1;
                return axum::http::StatusCode::SERVICE_UNAVAILABLE;
            }
            let alert: Value = body.parse().unwrap();
            // How full this machine's disk is is no part of any test.
            alerts
                .lock()
                .unwrap()
                .extend((!text(&alert["incident"]).starts_with("disk/")).then_some(alert));
            axum::http::StatusCode::OK
        };
        let routes = axum::Router::new()
            .route("/alerts", axum::routing::post(receive))
            .route(
                "/ping",
                axum::routing::get(async move || *pings.lock().unwrap() += 1),
            );
        tokio::spawn(axum::serve(listener, routes).into_future());
        let secret = STANDARD.encode("the key");
        world.configure(&format!("alerts = {{ webhook_url = '{url}/alerts', webhook_secret = 'whsec_{secret}', ping_url = '{url}/ping' }}\n[watchdog]\ninterval = '100ms'\n{watchdog}"));
        pager
    }

    pub fn about(&self, kind: &str, incident: &str) -> Vec<String> {
        let alerts = self.alerts.lock().unwrap();
        alerts
            .iter()
            .filter(|alert| alert["type"] == kind && text(&alert["incident"]).starts_with(incident))
            .map(|alert| text(&alert["text"]))
            .collect()
    }

    pub async fn hears(&self, kind: &str, incident: &str) -> String {
        eventually(&format!("{kind} {incident}"), async || {
            self.about(kind, incident).pop()
        })
        .await
    }

    async fn until_refused(&self, times: usize) {
        eventually("a refused alert", async || {
            (*self.refused.lock().unwrap() >= Some(times)).then_some(())
        })
        .await;
    }

    /// Waits until the watchdog has looked a few more times.
    async fn is_pinged(&self) {
        let so_far = *self.pings.lock().unwrap();
        eventually("pings", async || {
            (*self.pings.lock().unwrap() > so_far + 4).then_some(())
        })
        .await;
    }
}

#[tokio::test]
async fn two_daemons_raise_one_alert_and_one_note_of_recovery() {
    let mut world = World::new().await;
    let _server = nats::Server::start_for(&mut world).await;
    let pager = Pager::for_world(&mut world, "").await;
    world.configure("alerts.slack = '#team'");
    world.model.acts(|_| fails(401, json!("bad key")));
    world.start().await;
    world.configure("data_dir = 'second'");
    let _second = Daemon::start(world.command(&["serve"])).await;
    pager.is_pinged().await;
    assert!(world.model.asked().is_empty() && pager.alerts.lock().unwrap().is_empty());

    for number in 1..=5 {
        world.send(message(number, &format!("task {number}"))).await;
    }
    assert_has!(
        pager.hears("alert", "paused/docs").await,
        "bad key",
        "agents resume docs"
    );
    pager.hears("alert", "dlq").await;
    world.cli(&["agents", "resume", "docs"]).await;
    pager.hears("recovered", "paused/docs").await;
    pager.is_pinged().await;
    world.settle().await;
    assert_eq!(
        (
            pager.alerts.lock().unwrap().len(),
            world
                .slack
                .untaken()
                .iter()
                .filter(|post| post["channel"] == "C0TEAM" && !text(&post["text"]).contains("disk"))
                .count()
        ),
        (3, 3)
    );
}

#[tokio::test]
async fn a_silent_daemon_is_noticed_and_one_that_said_goodbye_is_not() {
    let mut world = World::new().await;
    let _server = nats::Server::start_for(&mut world).await;
    let pager = Pager::for_world(&mut world, "").await;
    world.start().await;
    pager.is_pinged().await;
    world.configure("data_dir = 'second'");
    let _second = Daemon::start(world.command(&["serve"])).await;
    kill(world.daemon().pid(), Signal::STOP);
    assert_has!(
        pager.hears("alert", "silent").await,
        "/data has gone silent"
    );
    kill(world.daemon().pid(), Signal::CONT);
    pager.hears("recovered", "silent").await;
    world.stop(Signal::TERM).await;
    pager.is_pinged().await;
    assert_eq!(
        pager
            .about("alert", "silent")
            .iter()
            .filter(|alert| alert.contains("/data has"))
            .count(),
        1
    );
}

#[tokio::test]
async fn the_alert_that_the_store_is_down_does_not_need_the_store() {
    let mut world = World::new().await;
    let pager = Pager::for_world(&mut world, "").await;
    // A private server that is frozen would be replaced.
    let (process, url) = nats::spawn(&world, &[]).await;
    world.configure(&format!("nats.url = '{url}'"));
    world.start().await;
    let server = process.id().unwrap();
    *pager.refused.lock().unwrap() = Some(0);
    kill(server, Signal::STOP);
    pager.until_refused(1).await;
    *pager.refused.lock().unwrap() = None;
    assert_has!(pager.hears("alert", "store").await, "503");
    kill(server, Signal::CONT);
    pager.hears("recovered", "store").await;
    assert_eq!(pager.about("alert", "store").len(), 1);
}

#[tokio::test]
async fn a_step_past_its_deadline_is_ended_and_tried_again() {
    let mut world = World::new().await;
    let pager = Pager::for_world(&mut world, "step_deadline = '3s'").await;
    world
        .model
        .acts(Fake::in_order([held(says("Never.")), says("Done.")]));
    world.start().await;
    world.send(message(1, "go")).await;
    world.model.until_asked(1).await;
    assert_eq!(
        world.json(&["status"]).await[0]["daemons"][0]["steps"][0]["step"],
        "model"
    );
    let id = world.run_id(0).await;
    assert_has!(pager.hears("alert", "overdue").await, id);
    assert_eq!(world.slack.next_reply(1).await, "Done.");
}

#[tokio::test]
async fn a_stuck_queue_is_noticed_and_a_long_step_is_still_life() {
    let mut world = World::new().await;
    let pager = Pager::for_world(&mut world, "stuck_after = '500ms'").await;
    world.configure("worker.concurrency = 1");
    world
        .slack
        .state()
        .troubles
        .push_back(Trouble::Refuse(429, json!({}), Some(600)));
    world.model.script([held(says("Done."))]);
    world.start().await;
    for number in 1..=3 {
        world.send(message(number, &format!("task {number}"))).await;
    }
    pager.hears("alert", "queue/docs").await;
    pager.is_pinged().await;
    world.model.release();
    pager.hears("recovered", "queue/docs").await;
    pager.hears("alert", "outbox").await;
}

#[tokio::test]
async fn a_failing_schedule_and_a_missing_channel_are_noticed() {
    let mut world = World::new().await;
    let pager = Pager::for_world(&mut world, "").await;
    world.agent(&format!("{AGENT}{ON_SLACK}[[on.slack]]\nchannel = '#gone'\n[[on.schedule]]\nname = 'often'\ncron = '*/2 * * * * *'\ntask = 'Report.'"));
    world
        .model
        .acts(|_| fails(400, json!({ "code": "context_length_exceeded" })));
    world.start().await;
    assert_has!(pager.hears("alert", "inbound").await, "#gone");
    assert_has!(
        pager.hears("alert", "schedule/docs/often").await,
        "its result is: dead"
    );
    world.model.script([says("Done.")]);
    pager.hears("recovered", "schedule/docs/often").await;
}

#[tokio::test]
async fn a_note_of_recovery_never_overtakes_its_alert() {
    let mut world = World::new().await;
    let pager = Pager::for_world(&mut world, "").await;
    *pager.refused.lock().unwrap() = Some(0);
    world.model.acts(|_| fails(400, json!("no")));
    world.start().await;
    world.send(message(1, "go")).await;
    world.until_statuses(&["dead"]).await;
    pager.until_refused(3).await;
    *pager.refused.lock().unwrap() = None;
    world.cli(&["dlq", "drop", "--agent", "docs"]).await;
    pager.hears("recovered", "dlq").await;
    assert_eq!(pager.about("alert", "dlq").len(), 1);
}

#[tokio::test]
async fn an_agent_that_no_daemon_runs_is_noticed_and_a_removed_one_holds_nothing_open() {
    let mut world = World::new().await;
    let _server = nats::Server::start_for(&mut world).await;
    let pager = Pager::for_world(&mut world, "stuck_after = '200ms'").await;
    world.daemon = Some(Daemon::start(world.command(&["serve", "--role", "intake"])).await);
    world.send(message(1, "go")).await;
    pager.hears("alert", "unserved/docs").await;
    pager.hears("alert", "queue/docs").await;
    let pings = *pager.pings.lock().unwrap();
    world.statuses().await;
    assert_eq!(*pager.pings.lock().unwrap(), pings);

    world.stop(Signal::TERM).await;
    std::fs::rename(world.path("agents/docs"), world.path("agents/renamed")).unwrap();
    world.start().await;
    pager.hears("recovered", "queue/docs").await;
    pager.is_pinged().await;
    assert!(pager.about("recovered", "unserved/docs").is_empty());
}

#[tokio::test]
async fn webhooks_that_never_come_and_an_alert_channel_that_is_not_there_are_noticed() {
    let mut world = World::new().await;
    let pager = Pager::for_world(&mut world, "").await;
    world.configure("missed_events.interval = '200ms'\nalerts.slack = '#nope'");
    world.start().await;
    assert_has!(pager.hears("alert", "alerts").await, "#nope");
    let now = json!({ "ts": chrono::Utc::now().format("%s%.6f").to_string() });
    world
        .slack
        .state()
        .history
        .push(crate::support::with(message(0, "unheard"), now));
    assert_has!(
        pager.hears("alert", "slack-webhooks").await,
        "URL and secret"
    );
    world.send(message(1, "heard")).await;
    pager.hears("recovered", "slack-webhooks").await;
}

#[tokio::test]
async fn a_schedule_that_fails_slowly_is_noticed_and_a_good_run_by_hand_ends_that() {
    let mut world = World::new().await;
    let pager = Pager::for_world(&mut world, "").await;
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
    eventually("a skip", async || (last().await == "skipped").then_some(())).await;
    world.model.release();
    assert_has!(
        pager.hears("alert", "schedule/docs/slow").await,
        "its result is: dead"
    );
    world.model.script([says("Done.")]);
    world.cli(&["schedules", "fire", "slow"]).await;
    pager.hears("recovered", "schedule/docs/slow").await;
    assert_eq!(last().await, "done");
}
