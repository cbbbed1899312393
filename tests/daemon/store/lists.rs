//! Lists, searches and totals of runs, and how little of the store they read.

use chrono::{Timelike, Utc};
use futures_util::{StreamExt, stream};
use reqwest::Method;
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::admin::{Admin, answer};
use crate::support::model::{self, fails, fails_criteria, held, in_order, reads, says};
use crate::support::nats::Server;
use crate::support::slack::{message, reply};
use crate::support::{RUBRIC, Signal, World, text, wait_until};

/// This is in every request that reads a journal from one record to the next.
const JOURNAL_READ: &str = r#""next_by_subj":"j."#;
/// One of these is in every request that reads the requests of all threads.
const INBOX_SCANS: [&str; 2] = [r#""next_by_subj":"ev.>""#, r#""filter_subject":"ev.>""#];

/// Returns the result of `work`, and how many requests to the server had any of `marks` in them meanwhile.
async fn counting<T>(server: &Server, marks: &[&str], work: impl Future<Output = T>) -> (T, usize) {
    let client = server.jetstream.client();
    let mut seen = client.subscribe(">").await.unwrap();
    // The answer to a request shows that the server has the subscription.
    server.names("").await;
    let result = work.await;
    client.publish("counted", "".into()).await.unwrap();
    let mut count = 0;
    while let Some(message) = seen.next().await
        && message.subject.as_str() != "counted"
    {
        let payload = String::from_utf8_lossy(&message.payload);
        let is_request = message.subject.starts_with("$JS.API.");
        count += usize::from(is_request && marks.iter().any(|mark| payload.contains(mark)));
    }
    (result, count)
}

fn each(runs: &[Value], field: &str) -> Vec<String> {
    runs.iter().map(|run| text(&run[field])).collect()
}

async fn page(admin: &Admin, query: &str) -> Vec<Value> {
    let page = admin.get(&format!("/api/runs?{query}")).await;
    page["runs"].as_array().unwrap().clone()
}

/// The first run passes at its second attempt, the second dies, and the third waits for the model.
async fn world_with_three_runs() -> (World, Server, Admin) {
    let mut world = World::new().await;
    let server = Server::start_for(&mut world).await;
    world.configure("models.main.price = { input = 1e6, output = 2e6 }");
    world.rubric(RUBRIC);
    world.queue_follow_ups();
    world.model.judges(in_order([
        fails_criteria(&["tone"]),
        fails_criteria(&[]),
        fails_criteria(&[]),
        fails_criteria(&[]),
    ]));
    world.model.acts(|call| {
        let words = call.last_user_message();
        match call.turn {
            0 => reads("README.md"),
            _ if words.starts_with("Die") => fails(400, json!("no")),
            _ if words.starts_with("Wait") => held(says("Waited.")),
            turn => says(format!("Answer {turn}.")),
        }
    });
    let admin = Admin::start(&mut world).await;
    for (number, words) in [(1, "Pass."), (2, "Die.")] {
        world.send(message(number, words)).await;
        world.slack.next_reply(number).await;
    }
    world.settle().await;
    let calls = world.model.calls().len();
    world.send(message(3, "Wait.")).await;
    world.model.until_called(calls + 2).await;
    (world, server, admin)
}

#[tokio::test]
async fn a_list_reads_no_journal_and_says_what_the_journals_do() {
    let (world, server, admin) = world_with_three_runs().await;
    world.send(reply(3, 4, "Next.")).await;
    world
        .until_statuses(&["passed", "dead", "running", "queued"])
        .await;
    let lists = async {
        let filtered = world.json(&["runs", "list", "--agent", "docs"]).await;
        let all = world.json(&["runs", "list"]).await;
        [page(&admin, "").await, filtered, all]
    };
    let ([listed, filtered, all], reads) = counting(&server, &[JOURNAL_READ], lists).await;
    assert_eq!(reads, 0);
    assert_eq!([&filtered, &all], [&listed; 2]);
    assert_eq!(listed.len(), 4);
    assert_ne!(listed[1]["tokens"]["input"], 0);
    for summary in &listed {
        let path = format!("/api/runs/{}", text(&summary["id"]));
        let (whole, reads) = counting(&server, &[JOURNAL_READ], admin.get(&path)).await;
        assert_ne!(reads, 0);
        for (field, value) in summary.as_object().unwrap() {
            assert_eq!(&whole[field], value, "{field}");
        }
    }
    world.model.release();
    for _ in 0..2 {
        world.slack.next_reply(3).await;
    }
    world.finish().await;
}

#[tokio::test]
async fn totals_are_the_same_from_outlines_as_from_the_journals_of_an_earlier_release() {
    let (mut world, server, _admin) = world_with_three_runs().await;
    let spent_so_far = world.json(&["spend", "--by", "agent"]).await.remove(0);
    let runs = world.runs().await;
    let costs = runs.iter().map(|run| run["cost_usd"].as_f64().unwrap());
    assert_eq!(spent_so_far["total"]["cost_usd"], costs.sum::<f64>());
    world.model.release();
    world.slack.next_reply(3).await;
    world.settle().await;
    world.stop(Signal::TERM).await;

    let reports = async || {
        [
            world.json(&["spend"]).await,
            world.json(&["grades"]).await,
            world.json(&["runs", "list"]).await,
            world.json(&["runs", "list", "--search", "waited"]).await,
        ]
    };
    let (from_outlines, reads) = counting(&server, &[JOURNAL_READ], reports()).await;
    assert_eq!(reads, 0);
    let tone = &from_outlines[1][1];
    assert_eq!(json!([tone["passed"], tone["graded"]]), json!([2, 3]));
    assert_eq!(each(&from_outlines[3], "request"), ["Wait."]);

    // The later of two outlines of one ending counts.
    for (subject, mut outline) in server.messages("RUNS").await {
        let fields = outline["data"].as_object_mut().unwrap();
        fields.remove("details").unwrap();
        server.publish(&subject, &outline).await;
    }
    let (from_journals, reads) = counting(&server, &[JOURNAL_READ], reports()).await;
    assert_ne!(reads, 0);
    assert_eq!(from_journals, from_outlines);
    world.finish().await;
}

#[tokio::test]
async fn a_filtered_list_asks_a_daemon_and_does_without_one() {
    let mut world = World::new().await;
    let server = Server::start_for(&mut world).await;
    world.model.script([fails(400, json!("no"))]);
    world.start().await;
    world.send(message(1, "Die.")).await;
    world.slack.next_reply(1).await;
    world.settle().await;
    let dead = ["runs", "list", "--status", "dead"];
    let from_daemon = world.json(&dead).await;
    assert_eq!(each(&from_daemon, "request"), ["Die."]);
    let (_, scans) = counting(&server, &INBOX_SCANS, world.json(&dead)).await;
    assert_eq!(scans, 0);

    world.stop(Signal::TERM).await;
    let (from_store, scans) = counting(&server, &INBOX_SCANS, world.json(&dead)).await;
    assert_ne!(scans, 0);
    assert_eq!(from_store, from_daemon);
    world.finish().await;
}

#[tokio::test]
async fn a_search_needs_every_word_in_the_request_or_the_reply_and_sees_no_secret() {
    let mut world = World::new().await;
    world.configure("worker.concurrency = 16");
    world.agent("model = 'main'");
    world.model.acts(|call| match call.last_user_message() {
        words if words.starts_with("Long") => says("word ".repeat(4000) + "needle"),
        words if words.starts_with("Why") => says("The ÉCLAIR was deployed."),
        _ => says("Done."),
    });
    let admin = Admin::start(&mut world).await;
    let submit = async |task: String| {
        let request = admin.request(Method::POST, "/api/runs");
        let body = json!({ "agent": "docs", "task": task });
        assert_eq!(answer(request.json(&body)).await.0, 201);
    };
    for task in [
        "Why is it DOWN?",
        "Long one.",
        &format!("Use {}", model::KEY),
    ] {
        submit(task.to_owned()).await;
    }
    // So many lie in front of those that the search goes on in bulk.
    let fillers = (0..200).map(|number| format!("filler {number}"));
    stream::iter(fillers).for_each_concurrent(8, submit).await;
    wait_until("the runs to end", async || {
        page(&admin, "status=queued&limit=1").await.is_empty()
    })
    .await;
    world.settle().await;

    for (words, expected) in [
        ("down", &["Why is it DOWN?"][..]),
        (" Deploy  why éclair", &["Why is it DOWN?"]),
        ("down needle", &[]),
        ("needle", &["Long one."]),
        ("filler 199", &["filler 199"]),
        (model::KEY, &[]),
    ] {
        let listed = world.json(&["runs", "list", "--search", words]).await;
        assert_eq!(each(&listed, "request"), expected, "{words}");
        assert_eq!(page(&admin, &format!("search={words}")).await, listed);
    }
    let first = admin.get("/api/runs?search=done&limit=200").await;
    let rest = page(&admin, &format!("search=done&before={}", first["next"])).await;
    assert_eq!(each(&rest, "request"), ["Use [redacted]"]);
    let exported = world.cli(&["runs", "export", "--search", "éclair"]).await;
    assert_eq!(exported.stdout.lines().count(), 1);
    world.finish().await;
}

#[tokio::test]
async fn a_day_is_the_viewers_and_until_includes_all_of_it() {
    let mut world = World::new().await;
    // In this zone the date is not UTC's, and will not change for half an hour at least.
    let now = Utc::now();
    let (zone, offset_hours) = match now.num_seconds_from_midnight() / 1800 {
        0..22 => ("Etc/GMT+12", -12),
        _ => ("Etc/GMT-14", 14),
    };
    world
        .variables
        .insert("TZ", format!("ZONE{}", -offset_hours));
    let today = (now + chrono::TimeDelta::hours(offset_hours)).date_naive();
    let today = today.to_string();
    let in_utc = now.date_naive().to_string();
    world.model.echoes();
    let admin = Admin::start(&mut world).await;
    world.run_task().await;

    for (since, until, expected) in [
        ("today", "today", 1),
        ("yesterday", "Today", 1),
        ("yesterday", "yesterday", 0),
        (&today, &today, 1),
        (&in_utc, &in_utc, 0),
    ] {
        let command = ["runs", "list", "--since", since, "--until", until];
        assert_eq!(world.json(&command).await.len(), expected, "{command:?}");
        let zone = zone.replace('+', "%2B");
        let query = format!("since={since}&until={until}&zone={zone}");
        assert_eq!(page(&admin, &query).await.len(), expected, "{query}");
    }
    let (status, body) = answer(admin.request(Method::GET, "/api/runs?zone=Mars")).await;
    assert_eq!(status, 400);
    assert_has!(body.to_string(), "zone: write an IANA name");
    world.finish().await;
}
