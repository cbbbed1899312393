//! What the API says of an open question, and to someone who decides it too late.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::admin::{Admin, answer};
use crate::support::model::says;
use crate::support::{World, eventually, text, wait_until};

const HUMAN: &str = "[[criteria]]\nid = 'kind'\nhuman = 'It is kind.'";

/// Starts a run of an agent with these settings.
async fn start(settings: &str, rubric: Option<&str>) -> (World, Admin) {
    let mut world = World::new().await;
    world.agent(&format!("model = 'main'\n{settings}"));
    if let Some(rubric) = rubric {
        world.rubric(rubric);
    }
    world
        .model
        .acts(|call| says(format!("Draft {}.", call.turn)));
    let admin = Admin::start(&mut world).await;
    let submit = admin.request(reqwest::Method::POST, "/api/runs");
    answer(submit.json(&json!({ "agent": "docs", "task": "Greet them." }))).await;
    (world, admin)
}

async fn question(admin: &Admin, number: u32) -> Value {
    eventually("a question", async || {
        let first = admin.get("/api/approvals").await["approvals"][0].clone();
        let is_wanted = first["id"].as_str()?.ends_with(&format!("-q{number}"));
        is_wanted.then_some(first)
    })
    .await
}

async fn decide(admin: &Admin, question: &Value, action: &str, note: &str) -> (u16, Value) {
    let path = format!("/api/approvals/{}/{action}", text(&question["id"]));
    let request = admin.request(reqwest::Method::POST, &path);
    answer(request.json(&json!({ "note": note }))).await
}

#[tokio::test]
async fn a_rejection_ends_the_run_when_the_question_said_that_it_would() {
    let publishing = "max_attempts = 2\napprovals = { publish = true, on_timeout = 'approve' }";
    let cases = [
        (publishing, None, "without_note", "cancelled"),
        ("max_attempts = 2", Some(HUMAN), "no", "unmet"),
    ];
    for (settings, rubric, at_first, status) in cases {
        let (world, admin) = start(settings, rubric).await;
        let first = question(&admin, 1).await;
        assert_eq!(first["request"], "Greet them.");
        assert_eq!(first["approves_on_timeout"], rubric.is_none());
        assert_eq!(first["rejection_ends_run"], at_first);
        decide(&admin, &first, "reject", "Warmer.").await;

        let second = question(&admin, 2).await;
        assert_eq!(second["rejection_ends_run"], "always");
        decide(&admin, &second, "reject", "Warmer still.").await;
        world.until_statuses(&[status]).await;
        world.finish().await;
    }
}

#[tokio::test]
async fn a_long_note_decides_nothing_and_a_late_decision_is_told_what_won() {
    let (world, admin) = start("approvals.publish = true", None).await;
    let open = question(&admin, 1).await;
    let (status, body) = decide(&admin, &open, "reject", &"é".repeat(10_001)).await;
    assert_eq!(status, 400);
    assert_has!(body, "20002 bytes", "limit is 20000");

    assert_eq!(decide(&admin, &open, "approve", "private").await.0, 200);
    let at_once = decide(&admin, &open, "reject", "").await.1;
    let run = format!("/api/runs/{}", text(&open["run"]));
    wait_until("the end", async || {
        admin.get(&run).await["status"] == "done"
    })
    .await;
    let later = decide(&admin, &open, "reject", "").await.1;
    for refusal in [at_once, later] {
        assert_eq!(
            refusal["error"],
            "it has been decided already: it was approved by operator:the API"
        );
    }
    world.finish().await;
}
