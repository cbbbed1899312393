//! Public payloads and recorded model responses, fed to the real binary.
//!
//! The files are not part of this project. Set `RATCHETD_CORPUS` to their folder, and run with `--ignored`.

#![allow(clippy::unwrap_used)]

mod model_replies;
#[allow(dead_code)]
#[path = "../support/mod.rs"]
mod support;

use std::path::PathBuf;

use serde_json::{Value, json};
use support::model::{Answer, in_order, says};
use support::{AGENT, QUEUE_FOLLOW_UPS, World, github, text};

fn corpus(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("RATCHETD_CORPUS").expect("RATCHETD_CORPUS names the corpus"))
        .join(path)
}

/// Each file's name and content.
fn files(folder: &str) -> Vec<(String, String)> {
    let read = |file: std::fs::DirEntry| {
        (
            file.file_name().into_string().unwrap(),
            std::fs::read_to_string(file.path()).unwrap(),
        )
    };
    let mut files: Vec<_> = std::fs::read_dir(corpus(folder))
        .unwrap()
        .map(|file| read(file.unwrap()))
        .collect();
    files.sort();
    assert!(!files.is_empty());
    files
}

#[tokio::test]
#[ignore = "needs RATCHETD_CORPUS"]
async fn published_signatures_verify() {
    let vectors: Value = std::fs::read_to_string(corpus("payloads/signatures.json"))
        .unwrap()
        .parse()
        .unwrap();
    let slack = &vectors["slack"];
    let github = &vectors["github"];
    let mut world = World::new().await;
    world.configure(&format!(
        "slack.signing_secret = {}\ngithub.webhook_secret = {}",
        slack["secret"], github["secret"]
    ));
    world.start().await;

    let headers = [
        ("X-Slack-Request-Timestamp", text(&slack["timestamp"])),
        ("X-Slack-Signature", text(&slack["signature"])),
    ];
    assert_has!(
        world
            .post("/hooks/slack", &headers, text(&slack["body"]))
            .await
            .1,
        "the signature is right, but its timestamp"
    );
    assert_has!(
        world
            .post("/hooks/slack", &headers, text(&slack["body"]) + " ")
            .await
            .1,
        "does not match"
    );
    // Its body is not JSON, so 400 shows that the signature passed.
    let headers = [
        ("X-GitHub-Event", "ping".to_owned()),
        ("X-Hub-Signature-256", text(&github["signature"])),
    ];
    assert_eq!(
        world
            .post("/hooks/github", &headers, text(&github["body"]))
            .await
            .0,
        400
    );
    assert_eq!(
        world
            .post("/hooks/github", &headers, text(&github["body"]) + " ")
            .await
            .0,
        401
    );
    world.finish().await;
}

#[tokio::test]
#[ignore = "needs RATCHETD_CORPUS"]
async fn every_slack_payload_is_handled() {
    let mut world = World::new().await;
    world.model.echoes();
    let payloads = files("payloads/slack").into_iter().map(|(name, content)| {
        // A Socket Mode frame wraps what the Events API would have sent.
        let inner = content
            .parse::<Value>()
            .ok()
            .map(|frame| frame["payload"].clone())
            .filter(|payload| payload["event"].is_object());
        (name, inner.map_or(content, |payload| payload.to_string()))
    });
    let payloads: Vec<_> = payloads.collect();
    let channels = payloads
        .iter()
        .filter_map(|(_, body)| body.parse::<Value>().ok()?["event"].get("channel").cloned());
    let triggers: String = channels
        .map(|channel| format!("[[on.slack]]\nchannel = {channel}\n"))
        .collect();
    world.agent(&format!("{QUEUE_FOLLOW_UPS}{AGENT}{triggers}"));
    world.start().await;

    let mut started = Vec::new();
    for (name, body) in payloads {
        let before = world.runs().await.len();
        assert_eq!(world.post_slack(body).await.0, 200, "{name}");
        started.extend((world.runs().await.len() > before).then_some(name));
    }
    let expected = [
        "app_mention.json",
        "message.file_share.json",
        "message.json",
        "message.thread_broadcast.json",
        "message.thread_reply.channel.json",
        "message.thread_reply.im.json",
        "socket.events_api.app_mention.json",
    ];
    assert_eq!(started, expected);
    world.settle().await;
    assert_eq!(world.statuses().await, ["done"; 7]);
    world.slack.expect_posts(7, "Answer to:").await;
    assert_eq!(
        world.runs().await[3]["thread"],
        "docs/slack/C111/1633663824.000500"
    );
    world.finish().await;
}

#[tokio::test]
#[ignore = "needs RATCHETD_CORPUS"]
async fn every_github_payload_is_handled() {
    let mut world = World::new().await;
    world.model.echoes();
    let payloads: Vec<(String, Value)> = files("payloads/github")
        .into_iter()
        .map(|(name, body)| (name, body.parse().unwrap()))
        .collect();
    let repos: Vec<&Value> = payloads
        .iter()
        .filter_map(|(_, payload)| payload["repository"].get("full_name"))
        .collect();
    world.agent(&format!(
        "model = 'main'\n[[on.github]]\nrepos = {}",
        json!(repos)
    ));
    world.start().await;

    let mut answered = Vec::new();
    for (name, mut payload) in payloads.clone() {
        let event = name.split('.').next().unwrap();
        assert_eq!(world.post_github(event, &payload).await, 200, "{name}");
        for body in ["/comment/body", "/review/body"] {
            if let Some(body) = payload.pointer_mut(body) {
                *body = json!("/ratchet help");
            }
        }
        // Several files are about one comment, and must not pass for duplicates.
        if let Some(id) = payload
            .pointer_mut("/comment/id")
            .filter(|_| !name.contains(".created"))
        {
            *id = json!(name.len());
        }
        assert_eq!(
            [
                world.post_github(event, github::as_form(&payload)).await,
                world.post_github(event, &payload).await
            ],
            [200; 2]
        );
        world.settle().await;
        while !world.github.untaken().is_empty() {
            answered.push(format!("{name} {}", world.github.next_comment().await.0));
        }
    }
    insta::assert_snapshot!(answered.join("\n"));
    world.finish().await;
}

/// A recorded HTTP response, as the fake's next answer.
fn recorded(response: &str) -> Answer {
    let (head, body) = response
        .split_once("\r\n\r\n")
        .or(response.split_once("\n\n"))
        .unwrap();
    let kind = head
        .lines()
        .find_map(|line| line.strip_prefix("Content-Type: "))
        .unwrap();
    Answer::Http {
        status: head[9..12].parse().unwrap(),
        headers: vec![("content-type".to_owned(), kind.to_owned())],
        body: body.to_owned(),
    }
}

#[tokio::test]
#[ignore = "needs RATCHETD_CORPUS"]
async fn every_recorded_model_response_is_understood() {
    let mut understood = Vec::new();
    for (name, response) in files("model-responses")
        .into_iter()
        .filter(|(name, _)| name.ends_with(".http"))
    {
        let api = match name.split('-').next().unwrap() {
            "openai" => "openai-chat",
            "responses" => "openai-responses",
            other => other,
        };
        let mut world = World::new().await;
        world.configure(&format!(
            "models.main.api = '{api}'\nworker.max_retries = 0"
        ));
        world
            .model
            .acts(in_order([recorded(&response), says("Done.")]));
        let run = world.run_task().await;
        let sent_back = world
            .model
            .calls()
            .get(1)
            .map(|call| [&call.results[..], &call.user_messages[1..]].concat())
            .unwrap_or_default();
        understood.push(format!(
            "{name}\n  {} {}\n  {sent_back:?}",
            run["stop"], run["tokens"]
        ));
    }
    insta::assert_snapshot!(understood.join("\n"));
}

async fn replay(arguments: &[&str], cases: &str) -> Vec<Value> {
    let cases = corpus(&format!("controller/{cases}.jsonl"))
        .display()
        .to_string();
    World::new()
        .await
        .json(&[&["controller", "replay", &cases], arguments].concat())
        .await
}

#[tokio::test]
#[ignore = "needs RATCHETD_CORPUS"]
async fn loopgain_matches_every_vector() {
    let vectors = std::fs::read_to_string(corpus("controller/vectors.jsonl")).unwrap();
    let played = replay(&["--policy", "loopgain"], "vectors").await;
    assert_eq!(played.len(), 600);
    for (vector, played) in vectors.lines().zip(played) {
        let fields = |case: Value| {
            ["states", "outcome", "iterations_used", "best_index"].map(|name| case[name].clone())
        };
        assert_eq!(fields(played), fields(vector.parse().unwrap()), "{vector}");
    }
}

#[tokio::test]
#[ignore = "needs RATCHETD_CORPUS"]
async fn adaptive_beats_loopgain_and_is_patient_with_no_history() {
    let figures = |scores: &[Value], policy: &str| {
        let score = scores
            .iter()
            .find(|score| score["policy"] == policy)
            .unwrap();
        ["cost", "solved", "false_stops"].map(|name| score[name].as_f64().unwrap())
    };
    let scores = replay(&["--summary"], "trajectories").await;
    let [cost, solved, false_stops] = figures(&scores, "adaptive");
    let theirs = figures(&scores, "loopgain");
    assert_eq!(theirs[1..], [687.0, 23.0]);
    assert!(
        cost <= 0.92 * theirs[0] && solved > theirs[1] && false_stops < theirs[2],
        "{scores:#?}"
    );
    assert!(
        figures(
            &replay(&["--summary"], "trajectories-outer").await,
            "adaptive, no history"
        )[1] >= 24.0
    );
}

#[tokio::test]
#[ignore = "needs RATCHETD_CORPUS"]
async fn every_calendar_gives_its_expected_starts() {
    let mut world = World::new().await;
    world.configure("calendars.team.path = 'team.ics'");
    world.agent("model = 'main'\ncalendars = ['team']");
    let expected: Value = std::fs::read_to_string(corpus("payloads/ics/expected_starts.json"))
        .unwrap()
        .parse()
        .unwrap();
    let in_utc = |event: &Value| {
        let instant = text(&event["start"]).parse::<chrono::DateTime<chrono::Utc>>();
        instant.map_or(event["start"].clone(), |instant| json!(instant))
    };
    for (name, content) in files("payloads/ics")
        .into_iter()
        .filter(|(name, _)| name.ends_with(".ics"))
    {
        for line_end in ["\n", "\r\n"] {
            world.write("team.ics", content.replace('\n', line_end));
            let ever = json!({ "from": "2000-01-01T00:00:00Z", "to": "2040-01-01T00:00:00Z" });
            let found = world.call_tool("calendar_events", ever).await.0;
            let starts: Value = found["events"]
                .as_array()
                .unwrap()
                .iter()
                .map(in_utc)
                .collect();
            assert_eq!(starts, expected[&name], "{name}");
            assert_eq!(found["problems"], json!([]), "{name}");
        }
    }
}
