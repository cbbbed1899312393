//! Traces, the outcomes file and Prometheus metrics.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::assert_has;
use crate::support::admin::Admin;
use crate::support::model::{fails_criteria, in_order, reads, says};
use crate::support::slack::message;
use crate::support::{
    RUBRIC, Signal, World, eventually, free_address, http, output, serve, text, wait_until,
};

/// Runs two attempts, and returns the body of the trace that was sent.
async fn traced(world: &mut World, settings: &str) -> Vec<u8> {
    let bodies = Arc::new(Mutex::new(Vec::new()));
    let received = bodies.clone();
    let receive = async move |headers: HeaderMap, body: bytes::Bytes| {
        assert_eq!(headers["content-type"], "application/x-protobuf");
        assert_eq!(headers["x-key"], "receiver-key");
        received.lock().unwrap().push(body.to_vec());
    };
    let routes = axum::Router::new().route("/v1/traces", axum::routing::post(receive));
    let url = format!("http://{}", serve(routes).await);
    world.configure(&format!(
        "[telemetry]\notlp_url = '{url}'\notlp_headers.x-key = 'receiver-key'\n{settings}"
    ));
    world.rubric(RUBRIC);
    world.model.script([
        reads("README.md"),
        says("Private answer."),
        says("Private answer."),
    ]);
    world
        .model
        .judges(in_order([fails_criteria(&["tone"]), fails_criteria(&[])]));
    world.start().await;
    world.send(message(1, "Private request")).await;
    world.slack.expect_replies([1], "Private answer.").await;
    eventually("a trace", async || bodies.lock().unwrap().pop()).await
}

#[tokio::test]
async fn exports_hold_no_content_unless_that_is_asked_for() {
    for has_content in [false, true] {
        let mut world = World::new().await;
        let trace = traced(
            &mut world,
            &format!("outcomes_file = 'outcomes.jsonl'\ninclude_content = {has_content}"),
        )
        .await;
        let trace = String::from_utf8_lossy(&trace);
        let outcome = world.read("outcomes.jsonl");
        assert_eq!(
            outcome.parse::<Value>().unwrap()["errors"],
            json!([1.0, 0.0])
        );
        let shown = [
            "Private request",
            "Private answer",
            "# Widget",
            "About tone",
        ]
        .map(|words| trace.contains(words));
        assert_eq!(shown, [has_content; 4]);
        assert_eq!(outcome.contains("Private"), has_content);
        assert_has!(
            world.cli(&["status"]).await.stdout,
            "traces go to http://127.0.0.1",
            "outcomes.jsonl"
        );
        world.finish().await;
    }
}

#[tokio::test]
async fn a_failed_export_is_counted_and_logged_and_the_run_is_answered() {
    let mut world = World::new().await;
    world.model.echoes();
    world.configure(&format!(
        "telemetry = {{ otlp_url = '{}/none', outcomes_file = 'none/file' }}",
        world.fakes_url
    ));
    let admin = Admin::start(&mut world).await;
    world.send(message(1, "go")).await;
    world.slack.next_reply(1).await;
    let counted = "ratchetd_export_failures_total{sink=\"otlp\"} 1\nratchetd_export_failures_total{sink=\"file\"} 1\n";
    wait_until("the counts", async || {
        text(&admin.get("/metrics").await).contains(counted)
    })
    .await;
    world.until_logged("answered 404").await;
    world.finish().await;
}

/// When each request came to a receiver, and its body.
type Requests = Arc<Mutex<Vec<(Instant, bytes::Bytes)>>>;

/// Points `world` at a receiver. `answer` is given the number of requests before this one.
async fn receiver(
    world: &mut World,
    answer: impl Fn(usize, &HeaderMap) -> Response + Clone + Send + Sync + 'static,
) -> Requests {
    let requests = Requests::default();
    let received = requests.clone();
    let receive = async move |headers: HeaderMap, body: bytes::Bytes| {
        let mut received = received.lock().unwrap();
        received.push((Instant::now(), body));
        answer(received.len() - 1, &headers)
    };
    let address =
        serve(axum::Router::new().route("/v1/traces", axum::routing::post(receive))).await;
    world.configure(&format!("telemetry.otlp_url = 'http://{address}'"));
    world.model.echoes();
    requests
}

async fn until_requests(requests: &Requests, count: usize) {
    wait_until("the exports", async || {
        requests.lock().unwrap().len() >= count
    })
    .await;
}

#[tokio::test]
async fn an_export_is_retried_after_the_statuses_that_otlp_names_and_its_outcome_is_written_once() {
    let mut world = World::new().await;
    let requests = receiver(&mut world, |number, _| {
        let status = [429, 502, 503, 504].get(number).unwrap_or(&200);
        StatusCode::from_u16(*status).unwrap().into_response()
    })
    .await;
    world.configure("telemetry.outcomes_file = 'outcomes.jsonl'");
    world.start().await;
    world.run_task().await;
    until_requests(&requests, 5).await;
    let requests = requests.lock().unwrap().clone();
    for (pair, seconds) in requests.windows(2).zip([1, 2, 4, 8]) {
        assert!(pair[1].0 - pair[0].0 >= Duration::from_secs(seconds));
        assert_eq!(pair[1].1, pair[0].1);
    }
    assert_eq!(world.read("outcomes.jsonl").lines().count(), 1);
    world.finish().await;
}

#[tokio::test]
async fn retry_after_holds_back_every_trace() {
    let mut world = World::new().await;
    let requests = receiver(&mut world, |number, _| match number {
        0 => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "4")]).into_response(),
        _ => StatusCode::OK.into_response(),
    })
    .await;
    world.start().await;
    world.run_task().await;
    world.until_logged("a trace will be exported again").await;
    world.run_task().await;
    until_requests(&requests, 3).await;
    let requests = requests.lock().unwrap().clone();
    assert!(requests[1].0 - requests[0].0 >= Duration::from_secs(4));
    assert_ne!(requests[1].1, requests[2].1);
    world.finish().await;
}

#[tokio::test]
async fn an_export_that_is_refused_or_partly_taken_is_not_repeated() {
    let mut world = World::new().await;
    let requests = receiver(&mut world, |number, _| match number {
        0 => (StatusCode::BAD_REQUEST, &b"\x08\x03\x12\x08bad span"[..]).into_response(),
        1 => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        _ => b"\x0a\x0b\x08\x02\x12\x07too old"[..].into_response(),
    })
    .await;
    let admin = Admin::start(&mut world).await;
    for logged in [
        "400 Bad Request: bad span",
        "answered 500",
        "rejected 2 of the spans: too old",
    ] {
        world.run_task().await;
        world.until_logged(logged).await;
    }
    assert_has!(
        text(&admin.get("/metrics").await),
        "ratchetd_export_failures_total{sink=\"otlp\"} 3\n"
    );
    assert_eq!(requests.lock().unwrap().len(), 3);
    world.finish().await;
}

#[tokio::test]
async fn a_trace_that_waits_for_a_retry_survives_a_restart() {
    let mut world = World::new().await;
    world.shorten_lease();
    // The port is held, but refuses connections.
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    world.configure(&format!(
        "telemetry.otlp_url = 'http://{}'",
        closed.local_addr().unwrap()
    ));
    world.model.echoes();
    world.start().await;
    world.run_task().await;
    world.until_logged("cannot reach the OTLP receiver").await;
    assert_eq!(world.stop(Signal::TERM).await, Some(0));

    let requests = receiver(&mut world, |_, _| StatusCode::OK.into_response()).await;
    world.start().await;
    until_requests(&requests, 1).await;
    world.finish().await;
}

#[tokio::test]
async fn a_header_that_the_receiver_refuses_is_read_again() {
    let mut world = World::new().await;
    let requests = receiver(&mut world, |_, headers| match headers["x-key"].as_bytes() {
        b"the-second-key" => StatusCode::OK.into_response(),
        _ => StatusCode::UNAUTHORIZED.into_response(),
    })
    .await;
    world.configure("telemetry.otlp_headers.x-key = { command = ['cat', 'key'] }");
    world.write("key", "the-first-key");
    world.start().await;
    world.write("key", "the-second-key");
    world.run_task().await;
    until_requests(&requests, 2).await;
    assert!(!world.daemon().log().contains("an export failed"));
    world.finish().await;
}

#[tokio::test]
#[ignore = "needs Python's opentelemetry-proto; CI runs it"]
async fn opentelemetrys_own_schema_decodes_a_trace_that_nests_as_the_loops_do() {
    const DECODE: &str = "import sys; from google.protobuf.json_format import MessageToJson\n\
        from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest as Export\n\
        print(MessageToJson(Export.FromString(open(sys.argv[1], 'rb').read())))";
    let mut world = World::new().await;
    let trace = traced(&mut world, "").await;
    world.write("trace", trace);
    let decoded = output(
        Command::new("python3")
            .args(["-c", DECODE])
            .arg(world.path("trace")),
    )
    .await;
    let decoded: Value = decoded
        .stdout
        .parse()
        .unwrap_or_else(|_| panic!("{decoded:?}"));
    let spans = decoded["resourceSpans"][0]["scopeSpans"][0]["spans"]
        .as_array()
        .unwrap();
    fn tree(spans: &[Value], parent: &Value) -> String {
        let children = spans.iter().filter(|span| span["parentSpanId"] == *parent);
        children
            .map(|span| format!("({}{})", text(&span["name"]), tree(spans, &span["spanId"])))
            .collect()
    }
    assert_eq!(
        tree(spans, &Value::Null),
        "(invoke_agent docs(attempt 1(chat fake)(execute_tool read_file)(chat fake)(grade links, tone(chat fake)))\
         (attempt 2(chat fake)(grade links, tone(chat fake))))"
    );
    assert_has!(
        spans[3]["attributes"],
        r#"{"key":"gen_ai.usage.input_tokens","value":{"intValue":"100"}}"#
    );
    world.finish().await;
}

#[tokio::test]
#[ignore = "needs prometheus on PATH; CI runs it"]
async fn prometheus_scrapes_the_metrics_and_loads_the_rules() {
    let mut world = World::new().await;
    world.model.echoes();
    let admin = Admin::start(&mut world).await;
    world.run_task().await;
    let job = json!({
        "job_name": "ratchetd",
        "scrape_interval": "1s",
        "authorization": { "credentials_file": "data/admin.token" },
        "static_configs": [{ "targets": [admin.url.trim_start_matches("http://")] }],
    });
    let rules = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/prometheus/alerts.yml");
    world.write(
        "prometheus.yml",
        json!({ "scrape_configs": [job], "rule_files": [rules] }).to_string(),
    );
    let address = free_address();
    let mut prometheus = Command::new("prometheus");
    prometheus.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=series",
        "--log.level=error",
    ]);
    let _prometheus = prometheus
        .arg(format!("--web.listen-address={address}"))
        .current_dir(world.path(""))
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let ask = async |path: &str| {
        http()
            .get(format!("http://{address}/api/v1/{path}"))
            .send()
            .await
            .ok()?
            .json::<Value>()
            .await
            .ok()
    };
    let has_run = async || {
        (ask("query?query=sum(ratchetd_runs_total)").await?["data"]["result"][0]["value"][1] == "1")
            .then_some(())
    };
    eventually("a scrape", has_run).await;
    let scraped = text(&admin.get("/metrics").await);
    let loaded = ask("rules").await.unwrap().to_string();
    let names = regex::Regex::new(r"ratchetd_\w+").unwrap();
    assert!(names.is_match(&loaded));
    for name in names.find_iter(&loaded) {
        assert_has!(scraped, name.as_str());
    }
    world.finish().await;
}
