//! An operator's action reaches the target that it names, takes effect once, and is logged with what came of it.

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::admin::{Admin, answer};
use crate::support::model::{fails, says, writes};
use crate::support::nats::Server;
use crate::support::slack::message;
use crate::support::{AGENT, Fault, ON_SLACK, World, eventually, text, wait_until};

async fn submit(admin: &Admin, task: &str) -> String {
    let task = json!({ "agent": "docs", "task": task });
    let (_, body) = answer(admin.request(Method::POST, "/api/runs").json(&task)).await;
    text(&body["id"])
}

/// Waits until `/api/<path>` has `count` items under `field`, and returns their IDs.
async fn until_listed(admin: &Admin, path: &str, field: &str, count: usize) -> Vec<String> {
    eventually(field, async || {
        let list = admin.get(&format!("/api/{path}")).await;
        let ids = Vec::from_iter(list[field].as_array()?.iter().map(|item| text(&item["id"])));
        (ids.len() == count).then_some(ids)
    })
    .await
}

#[tokio::test]
async fn a_fire_or_a_rerun_that_is_sent_again_with_its_key_starts_one_run() {
    let mut world = World::new().await;
    world.agent(&format!(
        "{AGENT}[[on.schedule]]\nname = 'rare'\ncron = '0 0 29 2 *'\ntask = 'Report.'"
    ));
    world.model.acts(|_| says("Done."));
    let admin = Admin::start(&mut world).await;
    let first = submit(&admin, "first").await;
    world.until_statuses(&["done"]).await;

    let paths = [
        ("rerun", format!("/api/runs/{first}/rerun")),
        ("fire", "/api/schedules/docs/rare/fire".to_owned()),
    ];
    for (action, path) in paths {
        let send = async |key: &str| {
            let request = admin.request(Method::POST, &path);
            let (status, body) = answer(request.header("idempotency-key", key)).await;
            assert_eq!(status, 200, "{body}");
            text(&body["run"])
        };
        let runs = join_all(["a"; 3].map(&send)).await;
        assert_eq!(runs, [runs[0].as_str(); 3], "{action}");
        assert_eq!(
            admin.outcomes(action).await,
            ["done", "unchanged", "unchanged"]
        );
        assert_ne!(send("b").await, runs[0]);
    }
    world.until_statuses(&["done"; 5]).await;
    world.finish().await;
}

#[tokio::test]
async fn of_two_decisions_on_a_question_one_counts_and_only_that_one_is_logged_as_done() {
    let mut world = World::new().await;
    world.agent(&format!("{AGENT}[approvals]\ntools = ['write_file']"));
    world.model.acts(|call| match call.turn {
        0 => writes("a.md", "A"),
        _ => says("Done."),
    });
    let admin = Admin::start(&mut world).await;
    for _ in 0..4 {
        submit(&admin, "write").await;
    }
    for id in until_listed(&admin, "approvals", "approvals", 4).await {
        let winner = admin
            .race(&format!("/api/approvals/{id}"), ["approve", "reject"])
            .await;
        let mut entries = admin.audit().await;
        entries.retain(|entry| entry["target"] == id && entry["outcome"] != "refused");
        let logged = Vec::from_iter(
            entries
                .iter()
                .map(|entry| json!([entry["action"], entry["outcome"]])),
        );
        assert_eq!(logged, [json!([winner, "done"])]);
    }
    world.finish().await;
}

#[tokio::test]
async fn a_shortened_id_that_is_repeated_does_not_approve_the_next_call() {
    let mut world = World::new().await;
    world.agent(&format!("{AGENT}[approvals]\ntools = ['write_file']"));
    world
        .model
        .script([writes("a.md", "A"), writes("b.md", "B"), says("Done.")]);
    let admin = Admin::start(&mut world).await;
    let run = submit(&admin, "write").await;
    until_listed(&admin, "approvals", "approvals", 1).await;
    let approve = ["approvals", "approve", &run[..8]];
    assert_eq!(world.cli(&approve).await.code, Some(0));

    let second = format!("{run}-q2");
    wait_until("the second question", async || {
        admin.get("/api/approvals").await["approvals"][0]["id"] == second
    })
    .await;
    assert_has!(
        world.cli(&approve).await.stderr,
        "give the whole ID",
        &second
    );
    assert_eq!(
        admin.post(&format!("/api/approvals/{run}/approve")).await.0,
        400
    );
    assert_eq!(
        world.cli(&["approvals", "approve", &second]).await.code,
        Some(0)
    );
    world.finish().await;
}

#[tokio::test]
async fn a_dead_letter_is_either_retried_or_dropped() {
    let mut world = World::new().await;
    world.model.acts(|_| fails(400, json!("no")));
    let admin = Admin::start(&mut world).await;
    for _ in 0..4 {
        submit(&admin, "fail").await;
    }
    let letters = until_listed(&admin, "dlq", "letters", 4).await;
    world.model.acts(|_| says("Done."));
    for (index, id) in letters.iter().enumerate() {
        let mut actions = ["retry", "drop"];
        actions.rotate_left(index % 2);
        let expected = match admin.race(&format!("/api/dlq/{id}"), actions).await {
            "retry" => "done",
            _ => "dead",
        };
        let run = format!("/api/runs/{}", id.split_once('-').unwrap().0);
        wait_until(expected, async || {
            admin.get(&run).await["status"] == expected
        })
        .await;
    }
    until_listed(&admin, "dlq", "letters", 0).await;
    world.finish().await;
}

#[tokio::test]
async fn dropping_a_runs_dead_letter_twice_leaves_that_of_its_reply() {
    let mut world = World::new().await;
    world.agent(&format!("{AGENT}{ON_SLACK}"));
    world.model.acts(|_| fails(400, json!("no")));
    let refusal = json!({ "ok": false, "error": "is_archived" });
    world
        .slack
        .state()
        .faults
        .push_back(Fault::Refuse(200, refusal, None));
    let admin = Admin::start(&mut world).await;
    world.send(message(1, "fail")).await;
    let letters = until_listed(&admin, "dlq", "letters", 2).await;
    let of_run = letters.iter().min().unwrap();
    let of_reply = letters.iter().max().unwrap();
    assert!(of_reply.starts_with(of_run), "{letters:?}");

    let path = format!("/api/dlq/{of_run}/drop");
    assert_eq!(admin.post(&path).await.0, 200);
    assert_eq!(admin.post(&path).await.0, 404);
    assert_eq!(
        until_listed(&admin, "dlq", "letters", 1).await,
        [of_reply.as_str()]
    );
    world.finish().await;
}

#[tokio::test]
async fn the_audit_log_says_what_came_of_each_action() {
    let mut world = World::new().await;
    let server = Server::start_for(&mut world).await;
    world.model.acts(|_| says("Done."));
    let admin = Admin::start(&mut world).await;
    // An earlier release stored no outcome.
    let old = json!({ "at": "2020-01-01T00:00:00Z", "by": "ada", "action": "fire", "target": "docs/rare" });
    server
        .publish("audit.old", &json!({ "v": 1, "data": old }))
        .await;

    let run = submit(&admin, "first").await;
    world.until_statuses(&["done"]).await;
    assert_eq!(admin.post(&format!("/api/runs/{run}/cancel")).await.0, 400);
    for action in ["pause", "resume", "resume"] {
        admin.post(&format!("/api/agents/docs/{action}")).await;
    }
    world.cli(&["improve", "docs"]).await;

    let entries = admin.audit().await;
    let logged = entries
        .iter()
        .map(|entry| json!([entry["action"], entry["outcome"]]));
    let expected = json!([
        ["improve", "failed"],
        ["resume", "unchanged"],
        ["resume", "done"],
        ["pause", "done"],
        ["cancel", "refused"],
        ["submit", "done"],
        ["fire", "unknown"]
    ]);
    assert_eq!(Value::from_iter(logged), expected);
    assert_has!(entries[0]["reason"], "has no rubric");
    assert_has!(entries[4]["reason"], "has already ended");

    for _ in 0..200 {
        admin.post("/api/agents/docs/resume").await;
    }
    assert_eq!(admin.outcomes("resume").await, ["unchanged"; 200]);
    world.finish().await;
}

#[tokio::test]
async fn running_a_dead_run_again_closes_its_letter_and_starts_one_run() {
    let mut world = World::new().await;
    world.agent(AGENT);
    world.model.acts(|_| fails(400, json!("retired")));
    let admin = Admin::start(&mut world).await;
    let dead = submit(&admin, "first").await;
    let letters = until_listed(&admin, "dlq", "letters", 1).await;
    world.model.acts(|_| says("Done."));

    world.cli(&["runs", "rerun", &dead, "--dry-run"]).await;
    assert_eq!(until_listed(&admin, "dlq", "letters", 1).await, letters);

    let by_command = world.cli(&["runs", "rerun", &dead]).await.stdout;
    assert_has!(by_command, "The dead letter is closed.");
    assert_eq!(admin.get("/api/dlq").await["letters"], json!([]));
    let retry = admin.post(&format!("/api/dlq/{}/retry", letters[0])).await;
    assert_eq!(retry.0, 404);
    let (_, by_api) = admin.post(&format!("/api/runs/{dead}/rerun")).await;
    assert_has!(by_command, &text(&by_api["run"]));
    assert_has!(text(&by_api["message"]), "was queued already");
    let runs = admin.get("/api/runs").await;
    assert_eq!(runs["runs"].as_array().unwrap().len(), 3);
    world.finish().await;
}
