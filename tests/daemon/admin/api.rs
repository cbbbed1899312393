//! The admin API: who may use it, and what it lists and does.

use reqwest::Method;
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::admin::{Admin, answer, browser};
use crate::support::model::{self, fails, held, reads, says};
use crate::support::oversized::deep_json;
use crate::support::slack::message;
use crate::support::{AGENT, ON_GITHUB, ON_SLACK, RUBRIC, Signal, World, text, wait_until, with};

#[tokio::test]
async fn everything_needs_the_token_and_no_other_site_can_use_the_cookie() {
    let mut world = World::new().await;
    let admin = Admin::start(&mut world).await;
    let browser = browser();
    let url = |path: &str| format!("{}{path}", admin.url);
    for path in ["/", "/api/runs", "/api/openapi.json", "/metrics"] {
        assert_eq!(answer(browser.get(url(path))).await.0, 401);
        assert_eq!(
            answer(browser.get(url(path)).bearer_auth("wrong")).await.0,
            401
        );
        assert_eq!(world.get(path).await.0, 404);
    }
    assert_eq!(answer(browser.get(url("/readyz"))).await.0, 200);
    assert!(
        !browser
            .get(url("/?token=wrong"))
            .send()
            .await
            .unwrap()
            .headers()
            .contains_key("set-cookie")
    );
    let mode =
        std::os::unix::fs::MetadataExt::mode(&world.path("data/admin.token").metadata().unwrap());
    assert_eq!(mode & 0o777, 0o600);

    let signed_in = browser
        .get(url(&format!("/?token={}", admin.token)))
        .send()
        .await
        .unwrap();
    assert_has!(
        signed_in.headers()["content-security-policy"]
            .to_str()
            .unwrap(),
        "default-src 'none'"
    );
    let cookie = signed_in.headers()["set-cookie"]
        .to_str()
        .unwrap()
        .split(';')
        .next()
        .unwrap();
    let pause = async |name: &str, value: &str| {
        answer(
            browser
                .post(url("/api/agents/docs/pause"))
                .header("cookie", cookie)
                .header(name, value),
        )
        .await
        .0
    };
    for (name, value) in [
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
        ("sec-fetch-site", "same-site"),
    ] {
        assert_eq!(pause(name, value).await, 403);
    }
    assert_eq!(pause("origin", &admin.url).await, 200);
    assert_eq!(
        admin.get("/api/audit").await["entries"][0]["by"],
        "the dashboard"
    );
    assert!(!world.daemon().log().contains(&admin.token));
    world.finish().await;
}

#[tokio::test]
async fn runs_are_submitted_once_listed_paged_and_acted_on_as_the_description_says() {
    let mut world = World::new().await;
    world.model.passes_rubric();
    world.rubric(RUBRIC);
    world.agent(&format!(
        "{AGENT}[[on.schedule]]\nname = 'rare'\ncron = '0 0 29 2 *'\ntask = 'Report.'"
    ));
    world
        .model
        .acts(|call| match (call.user_messages[0].as_str(), call.turn) {
            ("dead", _) => fails(400, json!("no")),
            ("slow", _) => held(says("Late.")),
            (_, 0) => reads("README.md"),
            _ => says(format!("The key is {}.", model::KEY)),
        });
    let admin = Admin::start(&mut world).await;
    let submit = async |key: &str, task: &str| {
        let request = admin
            .request(Method::POST, "/api/runs")
            .header("idempotency-key", key);
        answer(request.json(&json!({ "agent": "docs", "task": task }))).await
    };
    let (status, first) = submit("a", "first").await;
    assert_eq!(status, 201);
    assert_eq!(submit("a", "first").await, (200, first.clone()));
    assert_eq!(submit("a", "other").await.0, 409);
    assert_eq!(submit("b", " ").await.0, 400);
    let dead = text(&submit("c", "dead").await.1["id"]);
    let slow = text(&submit("d", "slow").await.1["id"]);
    for number in 0..37 {
        submit(&format!("key {number}"), "more").await;
    }
    let ids = async |query: &str| {
        let page = admin.get(&format!("/api/runs?{query}")).await;
        (
            page["runs"]
                .as_array()
                .unwrap()
                .iter()
                .map(|run| text(&run["id"]))
                .collect::<Vec<_>>(),
            page["next"].clone(),
        )
    };
    wait_until("the runs", async || {
        ids("status=passed").await.0.len() == 38
    })
    .await;
    assert_eq!(
        [
            ids("status=dead").await.0,
            ids("status=Running&agent=").await.0
        ],
        [[dead.clone()], [slow.clone()]]
    );
    assert!(ids("until=1h").await.0.is_empty() && ids("agent=other").await.0.is_empty());
    let (newest, next) = ids("limit=38&since=2020-01-01").await;
    assert_eq!(newest.len(), 38);
    assert_eq!(
        ids(&format!("before={next}")).await,
        (vec![dead.clone(), text(&first["id"])], Value::Null)
    );
    assert_eq!(
        world
            .json(&["runs", "list", "--status", "passed"])
            .await
            .len(),
        38
    );
    for query in ["status=fine", "limit=0", "since=soon", "agnet=docs"] {
        assert_eq!(
            answer(admin.request(Method::GET, &format!("/api/runs?{query}")))
                .await
                .0,
            400
        );
    }

    let run = admin
        .get(&format!("/api/runs/{:.12}", text(&first["id"])))
        .await;
    let steps = run["steps"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|step| step["kind"] != "note");
    let steps: Vec<_> = steps
        .map(|step| json!([step["path"], step["kind"], step["title"]]))
        .collect();
    let expected = json!([
        [[1, 1], "model", "fake"],
        [[1, 1], "tool", "read_file"],
        [[1, 2], "model", "fake"],
        [[1], "grade", "links, tone"]
    ]);
    assert_eq!(json!(steps), expected);
    assert!(!run.to_string().contains(model::KEY));
    let today = &admin.get("/api/overview").await["days"][0];
    assert_eq!(
        json!([today["statuses"], today["tokens"]]),
        json!([{ "passed": 38, "dead": 1 }, 38 * 330])
    );

    let description = admin.get("/api/openapi.json").await;
    for (path, methods) in description["paths"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|(_, methods)| methods["get"].is_object())
        // These need a backtest, so the tests of backtests check them.
        .filter(|(path, _)| !path.starts_with("/api/backtests/"))
        // The tests of inputs check these.
        .filter(|(path, _)| !path.starts_with("/api/runs/{id}/"))
    {
        let schema = &methods["get"]["responses"]["200"]["content"]["application/json"]["schema"];
        let schema = with(
            schema.clone(),
            json!({ "components": description["components"] }),
        );
        jsonschema::validate(&schema, &admin.get(&path.replace("{id}", &dead)).await).unwrap();
    }

    world.model.script([says("Done.")]);
    let actions = [
        format!("runs/{slow}/cancel"),
        format!("dlq/{dead:.8}/retry"),
        format!("runs/{}/rerun", text(&first["id"])),
        "schedules/docs/rare/fire".to_owned(),
    ];
    for action in actions {
        assert_eq!(
            admin.post(&format!("/api/{action}")).await.0,
            200,
            "{action}"
        );
    }
    wait_until("the new runs", async || {
        ids("status=passed").await.0.len() == 41
    })
    .await;
    assert_eq!(admin.post("/api/dlq/0000/drop").await.0, 404);
    assert_eq!(admin.post("/api/runs/ffffffffff/cancel").await.0, 404);
    let audit = admin.get("/api/audit").await;
    assert_eq!(
        [0, 1, 2, 3].map(|index| text(&audit["entries"][index]["action"])),
        ["fire", "rerun", "retry", "cancel"]
    );
    let metrics = text(&admin.get("/metrics").await);
    assert_has!(
        metrics,
        "ratchetd_runs_total{agent=\"docs\",status=\"passed\"} 41\n",
        "ratchetd_store_up 1\n",
        "ratchetd_approvals 0\n"
    );

    world.stop(Signal::TERM).await;
    let restarted = Admin::start(&mut world).await;
    assert_eq!(restarted.token, admin.token);
    assert_eq!(
        restarted.get("/api/overview").await["days"][0]["statuses"],
        json!({ "passed": 41, "cancelled": 1 })
    );
    world.finish().await;
}

#[tokio::test]
async fn ignored_events_are_listed_with_their_reason_and_without_their_text() {
    let mut world = World::new().await;
    world.agent(&format!("{AGENT}{ON_SLACK}mention = true\n{ON_GITHUB}"));
    let admin = Admin::start(&mut world).await;
    for _ in 0..300 {
        world.post("/hooks/github", &[], "private words").await;
    }
    world.send(message(1, "private words")).await;
    world
        .send(with(
            message(2, "private words"),
            json!({ "channel": "C0TEAM" }),
        ))
        .await;
    world.comment(1, "maintainer", "private words").await;
    let ignored = admin.get("/api/ignored").await;
    let shown = ignored["events"]
        .as_array()
        .unwrap()
        .iter()
        .map(|event| json!([event["place"], event["count"]]));
    assert_eq!(
        json!(shown.collect::<Vec<_>>()),
        json!([
            ["acme/docs", 1],
            ["C0TEAM", 1],
            ["#docs-plz", 1],
            ["/hooks/github", 300]
        ])
    );
    assert_has!(
        ignored,
        "trigger's command",
        "no agent listens",
        "lacks the mention"
    );
    assert!(!ignored.to_string().contains("private"));
    world.finish().await;
}

#[tokio::test]
async fn requests_that_are_too_deep_or_too_large() {
    let mut world = World::new().await;
    let admin = Admin::start(&mut world).await;
    world.cap_memory();
    let submit = async |body: String| {
        let request = admin
            .request(Method::POST, "/api/runs")
            .header("content-type", "application/json");
        answer(request.body(body)).await.0
    };
    assert_eq!(submit(deep_json()).await, 422);
    assert_eq!(submit(" ".repeat((2 << 20) + 1)).await, 413);
    for path in ["/api/runs?limit=201", "/api/overview?days=367"] {
        assert_eq!(answer(admin.request(Method::GET, path)).await.0, 400);
    }
    world.finish().await;
}
