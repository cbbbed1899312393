//! Other systems' webhooks, their bursts, and the results that go to programs.

use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::assert_has;
use crate::support::model::says;
use crate::support::oversized::{deep_json, longest_run, nested};
use crate::support::site::Site;
use crate::support::{Signal, World, eventually, nats, output, sign, text, wait_until};

const OLD: &str = "whsec_b2xkLXNlY3JldC1vbGQtc2VjcmV0";
const NEW: &str = "whsec_bmV3LXNlY3JldC1uZXctc2VjcmV0";

async fn world_with(trigger: &str) -> World {
    let mut world = World::new().await;
    world.model.echoes();
    world.configure(&format!(
        "webhooks.alerts = {{ header = 'X-Signature', secret = '{NEW}', previous_secret = '{OLD}' }}"
    ));
    world.agent(&format!(
        "model = 'main'\n[[on.webhook]]\nname = 'alerts'\ntask = 'Look into {{body.alert.name}}.'\n{trigger}"
    ));
    world
}

async fn post(world: &World, secret: &str, body: impl ToString) -> u16 {
    let body = body.to_string();
    world
        .post(
            "/hooks/alerts",
            &[(
                "X-Signature",
                format!("sha256={}", sign(secret, &[body.as_bytes()])),
            )],
            body,
        )
        .await
        .0
}

fn alert(id: u32, incident: &str) -> Value {
    json!({ "id": id, "incident": incident, "state": "firing", "alert": { "name": format!("alert-{id}") } })
}

#[tokio::test]
async fn events_are_verified_filtered_deduplicated_and_threaded() {
    let settings = "id = '/id'\nthread = '/incident'\nfilter = { '/state' = ['firing'] }\nto = { file = 'out/results.jsonl' }";
    let mut world = world_with(settings).await;
    world.start().await;
    assert_eq!(post(&world, "another secret", alert(9, "db")).await, 401);
    assert_eq!(world.post("/hooks/alerts", &[], "{}").await.0, 401);
    assert_eq!(post(&world, NEW, "not JSON").await, 400);
    assert_eq!(post(&world, NEW, json!({ "state": "firing" })).await, 400);
    assert_eq!(post(&world, NEW, " ".repeat(2 << 20)).await, 413);
    assert_eq!(post(&world, NEW, json!({ "state": "resolved" })).await, 200);
    for (secret, body) in [
        (NEW, alert(1, "db").to_string()),
        (OLD, format!("{:#}", alert(1, "db"))),
        (OLD, alert(2, "db").to_string()),
    ] {
        assert_eq!(post(&world, secret, body).await, 200);
    }
    world.settle().await;
    let lines = world.read("agents/docs/out/results.jsonl");
    let lines: Vec<Value> = lines.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(lines.len(), 2);
    assert_eq!(lines[1]["thread"], "docs/webhook/alerts/db");
    assert_eq!(lines[1]["status"], "done");
    assert_has!(lines[1]["text"], "Look into alert-2.");
    assert_eq!(
        world.model.calls()[1].user_messages[0],
        "Look into alert-1."
    );
    world.finish().await;
}

#[tokio::test]
async fn a_burst_is_one_run_even_across_a_crash() {
    let mut world = world_with("id = '/id'\nwindow = '6s'\nto = { slack = '#team' }").await;
    world.shorten_lease();
    world.start().await;
    for id in [1, 2, 2, 3] {
        assert_eq!(post(&world, NEW, alert(id, "db")).await, 200);
    }
    world.stop(Signal::KILL).await;
    world.start().await;
    assert_has!(
        world.slack.next_post(Value::Null).await["text"],
        "alert-1",
        "2 more events",
        "alert-2",
        "alert-3"
    );
    world.until_statuses(&["done", "ignored", "ignored"]).await;
    assert_eq!(post(&world, NEW, alert(4, "db")).await, 200);
    assert_has!(world.slack.next_post(Value::Null).await["text"], "alert-4");
    assert_eq!(world.model.calls().len(), 2);
    world.finish().await;
}

#[tokio::test]
async fn a_header_webhook_must_say_what_names_an_event() {
    let refused = world_with("").await.cli(&["check"]).await;
    assert_ne!(refused.code, Some(0));
    assert_has!(
        refused.stdout + &refused.stderr,
        "on.webhook[0].id",
        "dropped as a repeat"
    );

    for id in ["/at", ""] {
        let mut world = world_with(&format!("id = '{id}'")).await;
        world.start().await;
        for (at, state) in [(1, "down"), (2, "up"), (1, "down"), (3, "down")] {
            assert_eq!(
                post(&world, NEW, json!({ "at": at, "alert": { "name": state } })).await,
                200
            );
        }
        world.settle().await;
        let requests = world.requests().await;
        assert_eq!(
            requests,
            ["Look into down.", "Look into up.", "Look into down."]
        );
        world.finish().await;
    }
}

#[tokio::test]
async fn each_burst_is_a_thread_that_refuses_repeats_of_earlier_ones() {
    let mut world = world_with("id = '/id'\nwindow = '100ms'").await;
    world.start().await;
    for ids in [&[1][..], &[1, 2]] {
        for id in ids {
            assert_eq!(post(&world, NEW, alert(*id, "db")).await, 200);
        }
        world.until_statuses(&["done"; 2][..ids.len()]).await;
    }
    let runs = world.runs().await;
    assert_ne!(runs[0]["thread"], runs[1]["thread"]);
    assert!(!world.model.calls()[1].body.to_string().contains("alert-1"));
    world.finish().await;
}

#[tokio::test]
async fn retention_removes_old_bursts_while_new_ones_keep_coming() {
    let mut world = world_with("id = '/id'\nwindow = '100ms'").await;
    world.shorten_lease();
    world.configure("retention = { runs = '3s', keys = '3s' }\nmissed_events.look_back = '0s'");
    world.start().await;
    let mut id = 0;
    wait_until("the first burst to be removed", async || {
        id += 1;
        assert_eq!(post(&world, NEW, alert(id, "db")).await, 200);
        let runs = world.runs().await;
        runs.iter()
            .all(|run| run["request"] != "Look into alert-1.")
    })
    .await;
    world.finish().await;
}

#[tokio::test]
async fn a_result_waits_for_somebody_to_listen_on_its_subject() {
    let mut world = world_with("id = '/id'\nto = { nats = 'results.alerts' }").await;
    let server = nats::Server::start_for(&mut world).await;
    world.start().await;
    post(&world, NEW, alert(1, "db")).await;
    world.until_logged("nothing took the result").await;
    let message = server
        .jetstream
        .client()
        .subscribe("results.alerts")
        .await
        .unwrap()
        .next()
        .await
        .unwrap();
    let result: Value = serde_json::from_slice(&message.payload).unwrap();
    assert_eq!(
        message
            .headers
            .unwrap()
            .get("Nats-Msg-Id")
            .unwrap()
            .as_str(),
        result["id"]
    );
    world.finish().await;
}

#[tokio::test]
#[ignore = "needs Python's standardwebhooks; CI runs it"]
async fn the_standard_webhooks_library_signs_what_we_take_and_verifies_what_we_send() {
    let python = async |script: &str, arguments: &[&str]| {
        let script = format!(
            "import sys, json, datetime as d; from standardwebhooks import Webhook; a = sys.argv[1:]; {script}"
        );
        let ran = output(
            Command::new("python3")
                .args(["-c", &script])
                .args(arguments),
        )
        .await;
        assert_eq!(ran.code, Some(0), "{ran:?}");
        ran.stdout.trim().to_owned()
    };
    let mut world = world_with("to = { webhook = 'out' }").await;
    let site = Site::start().await;
    world.settings["webhooks"]["alerts"]
        .as_table_mut()
        .unwrap()
        .remove("header");
    world.configure(&format!(
        "webhooks.out = {{ url = '{}', secret = '{OLD}', previous_secret = '{NEW}' }}",
        site.set_page("/in", "text/plain", "")
    ));
    world.start().await;

    let body = json!({ "alert": { "name": "d\u{e9}j\u{e0} vu" } }).to_string();
    for (secret, age, status) in [
        (NEW, 600, 401),
        ("whsec_b3RoZXI=", 0, 401),
        (OLD, 0, 200),
        (NEW, 0, 200),
    ] {
        let at = (chrono::Utc::now().timestamp() - age).to_string();
        let signing = "print(Webhook(a[0]).sign('msg_1', d.datetime.fromtimestamp(int(a[1]), d.timezone.utc), a[2]))";
        let signature = format!("v1,AAAA {}", python(signing, &[secret, &at, &body]).await);
        let headers = [
            ("webhook-id", "msg_1".to_owned()),
            ("webhook-timestamp", at),
            ("webhook-signature", signature),
        ];
        assert_eq!(
            world.post("/hooks/alerts", &headers, body.clone()).await.0,
            status
        );
    }
    let (headers, sent) = site.next_post().await;
    let headers: Value = headers
        .iter()
        .map(|(name, value)| (name.as_str(), value.to_str().unwrap()))
        .collect();
    for secret in [OLD, NEW] {
        let verifying = "print(json.dumps(Webhook(a[0]).verify(a[1], json.loads(a[2]))))";
        let verified: Value = python(verifying, &[secret, &sent, &headers.to_string()])
            .await
            .parse()
            .unwrap();
        assert_has!(text(&verified["text"]), "Look into d\u{e9}j\u{e0} vu.");
    }
    assert_eq!(world.runs().await.len(), 1);
    world.finish().await;
}

#[tokio::test]
async fn a_cancelled_event_is_left_out_of_its_burst() {
    let mut world = world_with("id = '/id'\nthread = '/incident'\nwindow = '8s'").await;
    world.start().await;
    for id in 1..=4 {
        post(&world, NEW, alert(id, "db")).await;
    }
    for index in [0, 2] {
        world
            .cli(&["runs", "cancel", &world.run_id(index).await])
            .await;
    }
    world
        .until_statuses(&["cancelled", "done", "cancelled", "ignored"])
        .await;
    let prompt = world.model.calls()[0].body.to_string();
    let is_seen = [1, 2, 3, 4].map(|id| prompt.contains(&format!("alert-{id}")));
    assert_eq!(is_seen, [false, true, false, true]);
    world.finish().await;
}

#[tokio::test]
async fn events_past_the_hourly_cap_wait_and_are_then_answered_together() {
    let mut world = world_with("id = '/id'\nthread = '/incident'").await;
    let server = nats::Server::start_for(&mut world).await;
    world.model.script([says("Seen.")]);
    world.start().await;
    for id in 1..=30 {
        assert_eq!(post(&world, NEW, alert(id, "db")).await, 200);
    }
    world.until_statuses(&["done"; 30]).await;
    world.settle().await;
    // The thread's hour is made to end in a few seconds.
    let (subject, mut record) = server.messages("JOURNAL").await.pop().unwrap();
    let began = chrono::Utc::now() - chrono::TimeDelta::seconds(3600 - 8);
    record["data"]["head"]["admitted"][0] = json!(began);
    record["data"] = json!({ "writer": 0, "head": record["data"]["head"], "entries": [] });
    server.publish(&subject, &record).await;
    for id in 31..=40 {
        assert_eq!(post(&world, NEW, alert(id, "db")).await, 200);
    }
    world
        .until_statuses(&[&["done"; 31][..], &["ignored"; 9]].concat())
        .await;
    let model_calls = world.model.calls();
    assert_eq!(model_calls.len(), 31);
    for id in 31..=40 {
        assert_has!(model_calls[30].last_user_message(), format!("alert-{id}"));
    }
    world.finish().await;
}

#[tokio::test]
async fn bodies_that_are_too_deep_or_too_large() {
    let mut world = World::new().await;
    world.configure("webhooks.in = { header = 'X-Signature', secret = 'webhook-secret' }");
    world.use_github(
        "[[on.webhook]]\nname = 'in'\ntask = '{body.text}'\nid = ''\nthread = '/thread'\nwindow = '1s'\nto = { slack = '#team' }",
    );
    world.model.script([says("Done.")]);
    world.start_capped().await;
    let hook = async |body: String| {
        let signature = sign("webhook-secret", &[body.as_bytes()]);
        world
            .post("/hooks/in", &[("X-Signature", signature)], body)
            .await
            .0
    };
    assert_eq!(hook(deep_json()).await, 400);

    // Whatever is admitted must survive being stored and read back, inside our own records.
    let deepest: Value = nested("[", "", "]", 126).parse().unwrap();
    let event =
        json!({ "thread": "t".repeat(101), "text": "x".repeat(50_000), "deepest": deepest });
    assert_eq!(hook(event.to_string()).await, 200);
    world.model.until_called(1).await;
    let said = world.model.calls()[0].user_messages.concat();
    assert_eq!(longest_run('x', &said), 40_000);
    assert!(said.len() < 61_000, "{}", said.len());
    assert_eq!(
        text(&world.runs().await[0]["thread"])
            .strip_prefix("docs/webhook/in/")
            .unwrap()
            .len(),
        20
    );

    // Each adds 60 kB, so they do not all fit in one run.
    let burst = (0..5).map(|id| {
        hook(json!({ "thread": "burst", "text": id.to_string().repeat(50_000) }).to_string())
    });
    assert_eq!(futures_util::future::join_all(burst).await, [200; 5]);
    let answered = eventually("the burst's runs", async || {
        let statuses = world.statuses().await;
        let count = |wanted: &str| statuses.iter().filter(|status| *status == wanted).count();
        (count("done") + count("ignored") == 6).then_some(count("done"))
    })
    .await;
    assert!(answered > 2, "{answered}");
    world.slack.expect_posts(answered, "Done.").await;
    world.finish().await;
}
