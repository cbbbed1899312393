//! The figures of the overview, `status` and `agents list` agree with the runs, and with each other.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::admin::{Admin, answer};
use crate::support::model::{fails, held, reads, says};
use crate::support::{AGENT, RUBRIC, World, wait_until};

async fn submit(admin: &Admin, agent: &str, task: &str) {
    let request = admin.request(Method::POST, "/api/runs");
    let body = json!({ "agent": agent, "task": task });
    assert_eq!(answer(request.json(&body)).await.0, 201);
}

#[tokio::test]
async fn only_graded_runs_make_a_pass_rate_and_each_count_is_that_of_a_list() {
    let mut world = World::new().await;
    world.rubric(RUBRIC);
    world.write("agents/plain/agent.toml", "model = 'main'");
    world.write("agents/plain/prompt.md", "Answer.");
    world.model.passes_rubric();
    world
        .model
        .acts(|call| match (call.last_user_message(), call.turn) {
            // It dies only after a reply that was paid for, as runs that count against a version do.
            ("Die.", 0) => reads("README.md"),
            ("Die.", _) => fails(400, json!("no")),
            ("Wait.", _) => held(says("Done.")),
            _ => says("Done."),
        });
    let admin = Admin::start(&mut world).await;
    for (agent, task) in [
        ("plain", "Go."),
        ("plain", "Die."),
        ("docs", "Go."),
        ("docs", "Die."),
        ("docs", "Wait."),
    ] {
        submit(&admin, agent, task).await;
    }
    wait_until("four endings", async || {
        admin.get("/api/overview").await["total"]["runs"] == 4
    })
    .await;

    let overview = admin.get("/api/overview").await;
    let shown = |figures: &Value| {
        let names = ["received", "graded", "pass_rate", "attempts_per_run"];
        Value::from_iter(names.map(|name| figures[name].clone()))
    };
    assert_eq!(
        shown(&overview["agents"]["plain"]),
        json!([2, 0, null, 1.0])
    );
    assert_eq!(shown(&overview["agents"]["docs"]), json!([3, 1, 1.0, 1.0]));
    assert_eq!(shown(&overview["total"]), json!([5, 1, 1.0, 1.0]));
    assert_eq!(world.json(&["harness", "log", "plain"]).await[0]["runs"], 0);

    // These zones are 25 hours apart, so at any time at least one has another date than UTC.
    for zone in ["Pacific/Kiritimati", "Pacific/Pago_Pago"] {
        let overview = admin.get(&format!("/api/overview?zone={zone}")).await;
        let days = overview["days"].as_array().unwrap();
        assert!(days.len() >= 2);
        for row in days {
            let [agent, day] = ["agent", "day"].map(|name| row[name].as_str().unwrap());
            let list = format!("/api/runs?agent={agent}&since={day}&until={day}&zone={zone}");
            let runs = admin.get(&list).await["runs"].take();
            assert_eq!(row["received"], runs.as_array().unwrap().len(), "{list}");
        }
    }
    let unknown_zone = admin.request(Method::GET, "/api/overview?zone=Mars");
    assert_eq!(answer(unknown_zone).await.0, 400);
    world.model.release();
    world.finish().await;
}

#[tokio::test]
async fn requests_that_a_limit_or_a_pause_holds_back_are_waiting_everywhere() {
    let mut world = World::new().await;
    world.agent(&format!("{AGENT}limits.concurrency = 1"));
    world.model.script([held(says("Done."))]);
    let admin = Admin::start(&mut world).await;
    let until_queue_is = async |waiting: u64, in_hand: u64| {
        wait_until(
            &format!("{waiting} waiting, {in_hand} in hand"),
            async || {
                let status = world.json(&["status"]).await.remove(0);
                let served = admin.get("/api/status").await;
                let listed = world.json(&["agents", "list"]).await.remove(0);
                let queues = [&status["agents"][0], &served["queue"], &listed];
                queues
                    .iter()
                    .all(|queue| queue["waiting"] == waiting && queue["in_hand"] == in_hand)
            },
        )
        .await;
    };
    for task in ["One.", "Two.", "Three."] {
        submit(&admin, "docs", task).await;
    }
    until_queue_is(2, 1).await;

    world.model.release();
    until_queue_is(0, 0).await;
    assert_eq!(admin.post("/api/agents/docs/pause").await.0, 200);
    for task in ["Four.", "Five.", "Six."] {
        submit(&admin, "docs", task).await;
    }
    until_queue_is(3, 0).await;

    assert_eq!(admin.post("/api/agents/docs/resume").await.0, 200);
    world.until_statuses(&["done"; 6]).await;
    world.finish().await;
}
