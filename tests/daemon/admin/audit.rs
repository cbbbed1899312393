//! Paging and filtering the audit log.

use reqwest::Method;
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::admin::{Admin, answer};
use crate::support::nats::Server;
use crate::support::{World, text};

/// Stores one of an action's two messages. Action `number` is taken that many minutes after noon.
async fn log(server: &Server, number: u32, by: &str, outcome: &str) {
    let entry = json!({
        "at": format!("2027-01-05T{}:{:02}:00Z", 12 + number / 60, number % 60),
        "by": by,
        "action": if number.is_multiple_of(2) { "pause" } else { "resume" },
        "target": format!("agent-{number}"),
        "outcome": outcome,
    });
    let stored = json!({ "v": 1, "data": entry });
    server.publish(&format!("audit.n{number}"), &stored).await;
}

/// Follows `next` to the end, and returns the number of each action.
async fn numbers(admin: &Admin, query: &str) -> Vec<u32> {
    let mut numbers = Vec::new();
    let mut before = String::new();
    loop {
        let path = format!("/api/audit?{query}&before={before}");
        let page = admin.get(&path).await;
        let entries = page["entries"].as_array().unwrap();
        assert!(before.is_empty() || !entries.is_empty(), "{path} is empty");
        for entry in entries {
            numbers.push(text(&entry["target"])["agent-".len()..].parse().unwrap());
        }
        match &page["next"] {
            Value::Null => return numbers,
            next => before = next.to_string(),
        }
    }
}

#[tokio::test]
async fn every_action_is_reached_once_by_pages_and_by_filters() {
    let mut world = World::new().await;
    let server = Server::start_for(&mut world).await;
    let admin = Admin::start(&mut world).await;
    assert!(numbers(&admin, "").await.is_empty());

    // The first action ends after all the others, and the second never does.
    log(&server, 0, "alice (API)", "unknown").await;
    log(&server, 1, "malice", "unknown").await;
    for number in 2..230 {
        log(&server, number, "bob", "unknown").await;
        log(&server, number, "bob", "done").await;
    }
    log(&server, 0, "alice (API)", "failed").await;

    let all = Vec::from_iter((0..230).rev());
    for limit in ["", "23", "50"] {
        assert_eq!(numbers(&admin, &format!("limit={limit}")).await, all);
    }
    let cases: [(&str, &[u32]); 8] = [
        ("by=Alice&limit=1", &[0]),
        ("by=alice (API)", &[0]),
        ("outcome=failed&limit=1", &[0]),
        ("outcome=unknown&limit=1", &[1]),
        (
            "target=agent-22&action=resume&limit=2",
            &[229, 227, 225, 223, 221],
        ),
        (
            "since=2027-01-05T12:03:00Z&until=2027-01-05T12:06:00Z&limit=2",
            &[5, 4, 3],
        ),
        ("since=2027-01-05T15:48:00Z&limit=5", &[229, 228]),
        ("by=nobody", &[]),
    ];
    for (query, expected) in cases {
        assert_eq!(numbers(&admin, query).await, expected, "{query}");
    }
    assert_eq!(
        numbers(&admin, "since=2027-01-05&until=2027-01-05").await,
        all
    );
    let in_auckland = "until=2027-01-05&zone=Pacific/Auckland";
    assert!(numbers(&admin, in_auckland).await.is_empty());

    for (query, named) in [
        ("outcome=fine", "write done"),
        ("limit=201", "1 to 200"),
        ("before=x", "before"),
        ("who=bob", "no parameter"),
    ] {
        let path = format!("/api/audit?{query}");
        let (status, body) = answer(admin.request(Method::GET, &path)).await;
        assert_eq!(status, 400);
        assert_has!(body, named);
    }
    world.finish().await;
}
