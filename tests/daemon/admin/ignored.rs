//! "Why did nothing happen?": missing keys, repeats, unknown hooks, and how far back it knows.

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::admin::Admin;
use crate::support::slack::message;
use crate::support::{AGENT, ON_GITHUB, ON_SLACK, Signal, World, sign, text};

const SECRET: &str = "the-webhooks-secret";

async fn start() -> (World, Admin) {
    let mut world = World::new().await;
    world.model.echoes();
    world.configure(&format!(
        "webhooks.alerts = {{ header = 'X-Signature', secret = '{SECRET}' }}"
    ));
    world.agent("model = 'main'\n[[on.webhook]]\nname = 'alerts'\ntask = 'Look.'\nid = '/id'");
    let admin = Admin::start(&mut world).await;
    (world, admin)
}

async fn post(world: &World, secret: &str, body: &str) -> u16 {
    let headers = [("X-Signature", sign(secret, &[body.as_bytes()]))];
    world.post("/hooks/alerts", &headers, body).await.0
}

async fn events(admin: &Admin) -> Vec<Value> {
    let ignored = admin.get("/api/ignored").await;
    ignored["events"].as_array().unwrap().clone()
}

#[tokio::test]
async fn each_cause_has_its_own_reason_and_unknown_hooks_push_none_out() {
    let (world, admin) = start().await;
    assert_eq!(post(&world, SECRET, r#"{"private":1}"#).await, 400);
    assert_eq!(post(&world, SECRET, "private").await, 400);
    assert_eq!(post(&world, "another", "{}").await, 401);
    for _ in 0..3 {
        assert_eq!(post(&world, SECRET, r#"{"id":7}"#).await, 200);
    }
    let known = events(&admin).await;
    let rows = known.iter().map(|row| json!([row["agent"], row["count"]]));
    assert_eq!(
        json!(Vec::from_iter(rows)),
        json!([["docs", 2], [null, 1], [null, 1], ["docs", 1]])
    );
    assert_has!(known[0], "repeats an event");
    assert_has!(known[2], "malformed");
    assert_has!(known[3], "at /id", "have the sender include it");

    for number in 0..220 {
        let path = format!("/hooks/typo-{number}?key=private");
        assert_eq!(world.post(&path, &[], "private").await.0, 404);
    }
    world.post(&"/private".repeat(11), &[], "").await;
    world.get("/favicon.ico").await;
    let all = events(&admin).await;
    assert_eq!(all[0]["place"], "a long or unusual path");
    assert_eq!(all[1]["place"], "/hooks/typo-219");
    assert_has!(all[1], "no hook at this path");
    assert_eq!(all[20..], known[..]);
    assert!(!json!(all).to_string().contains("private"));
    world.until_statuses(&["done"]).await;
    world.finish().await;
}

#[tokio::test]
async fn the_list_outlives_a_reload_and_dates_itself_from_a_restart() {
    let (mut world, admin) = start().await;
    post(&world, "another", "{}").await;
    let before = admin.get("/api/ignored").await;
    world.cli(&["reload"]).await;
    assert_eq!(admin.get("/api/ignored").await, before);

    world.stop(Signal::TERM).await;
    let stopped = Utc::now();
    let after = Admin::start(&mut world).await.get("/api/ignored").await;
    let since = |list: &Value| text(&list["since"]).parse::<DateTime<Utc>>().unwrap();
    assert!(since(&before) < stopped && stopped < since(&after));
    assert_eq!(
        json!([after["events"], after["unanswered"]]),
        json!([[], 0])
    );
    world.finish().await;
}

#[tokio::test]
async fn repeats_from_slack_and_a_forge_are_listed() {
    let mut world = World::new().await;
    world.model.echoes();
    world.agent(&format!("{AGENT}{ON_SLACK}{ON_GITHUB}"));
    let admin = Admin::start(&mut world).await;
    for _ in 0..2 {
        world.send(message(1, "Hello.")).await;
        world.comment(1, "maintainer", "/ratchet go").await;
    }
    world.slack.next_reply(1).await;
    world.github.next_comment().await;
    let mut repeats = events(&admin).await;
    repeats.retain(|row| text(&row["reason"]).contains("repeats"));
    let places = Vec::from_iter(repeats.iter().map(|row| text(&row["place"])));
    assert_eq!(places, ["acme/docs", "#docs-plz"]);
    world.finish().await;
}
