//! Traces, the outcomes file and Prometheus metrics.

use std::sync::{Arc, Mutex};

use axum::http::HeaderMap;
use serde_json::{Value, json};
use tokio::process::Command;

use crate::assert_has;
use crate::support::admin::Admin;
use crate::support::model::{fails_criteria, in_order, reads, says};
use crate::support::slack::message;
use crate::support::{
    RUBRIC, World, eventually, free_address, http, output, serve, text, wait_until,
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
