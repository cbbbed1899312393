use std::sync::{Arc, Mutex};

use axum::http::HeaderMap;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{Fake, fails, held, says};
use crate::support::slack::message;
use crate::support::{AGENT, Daemon, ON_SLACK, Signal, Trouble, World, eventually, kill, nats, sign, text};

/// A receiver of alerts that checks their signatures, and a dead man's switch.
#[derive(Clone, Default)]
pub struct Pager {
    alerts: Arc<Mutex<Vec<Value>>>,
    pings: Arc<Mutex<usize>>,
}

impl Pager {
    pub async fn for_world(world: &mut World, watchdog: &str) -> Self {
        let (pager, listener) =
            (Self::default(), tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap());
        let (url, Self { alerts, pings }) =
            (format!("http://{}", listener.local_addr().unwrap()), pager.clone());
        let receive = async move |headers: HeaderMap, body: String| {
            let header = |name: &str| headers[name].to_str().unwrap();
            let signed = format!("{}.{}.{body}", header("webhook-id"), header("webhook-timestamp"));
            assert_eq!(
                header("webhook-signature"),
                format!(
                    "v1,{}",
                    STANDARD.encode(hex::decode(sign("the key", &[signed.as_bytes()])).unwrap())
                )
            );
            let alert: Value = body.parse().unwrap();
            // How full this machine's disk is is no part of any test.
            alerts.lock().unwrap().extend((!text(&alert["incident"]).starts_with("disk/")).then_some(alert));
        };
        let routes = axum::Router::new()
            .route("/alerts", axum::routing::post(receive))
            .route("/ping", axum::routing::get(async move || *pings.lock().unwrap() += 1));
        tokio::spawn(axum::serve(listener, routes).into_future());
        let secret = STANDARD.encode("the key");
        world.configure(&format!("alerts = {{ webhook_url = '{url}/alerts', webhook_secret = 'whsec_{secret}', ping_url = '{url}/ping' }}\n[watchdog]\ninterval = '100ms'\n{watchdog}"));
        pager
    }

    fn about(&self, kind: &str, incident: &str) -> Vec<String> {
        let alerts = self.alerts.lock().unwrap();
        alerts
            .iter()
            .filter(|alert| alert["type"] == kind && text(&alert["incident"]).starts_with(incident))
            .map(|alert| text(&alert["text"]))
            .collect()
    }

    pub async fn hears(&self, kind: &str, incident: &str) -> String {
        eventually(&format!("{kind} {incident}"), async || self.about(kind, incident).pop()).await
    }

    /// Waits until the watchdog has looked a few more times.
    async fn is_pinged(&self) {
        let so_far = *self.pings.lock().unwrap();
        eventually("pings", async || (*self.pings.lock().unwrap() > so_far + 4).then_some(())).await;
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
    assert_has!(pager.hears("alert", "paused/docs").await, "bad key", "agents resume docs");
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
    assert_has!(pager.hears("alert", "silent").await, "/data has gone silent");
    kill(world.daemon().pid(), Signal::CONT);
    pager.hears("recovered", "silent").await;
    world.stop(Signal::TERM).await;
    pager.is_pinged().await;
    assert_eq!(pager.about("alert", "silent").iter().filter(|alert| alert.contains("/data has")).count(), 1);
}

#[tokio::test]
async fn the_alert_that_the_store_is_down_does_not_need_the_store() {
    let mut world = World::new().await;
    let pager = Pager::for_world(&mut world, "").await;
    world.start().await;
    let server = world.daemon().server_pid().unwrap();
    kill(server, Signal::STOP);
    assert_has!(pager.hears("alert", "store").await, "503");
    kill(server, Signal::CONT);
    pager.hears("recovered", "store").await;
    assert_eq!(pager.about("alert", "store").len(), 1);
}

#[tokio::test]
async fn a_step_past_its_deadline_is_ended_and_tried_again() {
    let mut world = World::new().await;
    let pager = Pager::for_world(&mut world, "step_deadline = '3s'").await;
    world.model.acts(Fake::in_order([held(says("Never.")), says("Done.")]));
    world.start().await;
    world.send(message(1, "go")).await;
    world.model.until_asked(1).await;
    assert_eq!(world.json(&["status"]).await[0]["daemons"][0]["steps"][0]["step"], "model");
    let id = world.run_id(0).await;
    assert_has!(pager.hears("alert", "overdue").await, id);
    assert_eq!(world.slack.next_reply(1).await, "Done.");
}

#[tokio::test]
async fn a_stuck_queue_is_noticed_and_stops_the_pings() {
    let mut world = World::new().await;
    let pager = Pager::for_world(&mut world, "stuck_after = '500ms'").await;
    world.configure("worker.concurrency = 1");
    world.slack.state().troubles.push_back(Trouble::Refuse(429, json!({}), Some(600)));
    world.model.script([held(says("Done."))]);
    world.start().await;
    for number in 1..=3 {
        world.send(message(number, &format!("task {number}"))).await;
    }
    pager.hears("alert", "queue/docs").await;
    let pings = *pager.pings.lock().unwrap();
    world.statuses().await;
    assert_eq!(*pager.pings.lock().unwrap(), pings);
    world.model.release();
    pager.hears("recovered", "queue/docs").await;
    pager.hears("alert", "outbox").await;
}

#[tokio::test]
async fn a_failing_schedule_and_a_missing_channel_are_noticed() {
    let mut world = World::new().await;
    let pager = Pager::for_world(&mut world, "").await;
    world.agent(&format!("{AGENT}{ON_SLACK}[[on.slack]]\nchannel = '#gone'\n[[on.schedule]]\nname = 'often'\ncron = '*/2 * * * * *'\ntask = 'Report.'"));
    world.model.acts(|_| fails(400, json!({ "code": "context_length_exceeded" })));
    world.start().await;
    assert_has!(pager.hears("alert", "inbound").await, "#gone");
    assert_has!(pager.hears("alert", "schedule/docs/often").await, "its result is: dead");
    world.model.script([says("Done.")]);
    pager.hears("recovered", "schedule/docs/often").await;
}
