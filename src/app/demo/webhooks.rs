//! Sends the daemon signed webhooks, as Slack and GitHub do.

use anyhow::Context;
use hmac::{Hmac, KeyInit, Mac};
use ratchetd_core::id::QuestionId;
use reqwest::StatusCode;
use serde_json::{Value, json};

use super::own_pull;
use super::stand_ins::{DOCS_CHANNEL_ID, GITHUB_SECRET, REQUESTER, SLACK_SECRET};
use crate::net;

pub async fn slack_message(
    daemon_url: &str,
    secret: &str,
    thread_ts: Option<&str>,
    ts: &str,
    text: &str,
) -> anyhow::Result<StatusCode> {
    let event = json!({ "type": "message", "channel": DOCS_CHANNEL_ID, "user": REQUESTER, "thread_ts": thread_ts, "ts": ts, "text": text });
    let body = json!({ "type": "event_callback", "event": event });
    send_as_slack(daemon_url, secret, body.to_string()).await
}

pub async fn press_approve(
    daemon_url: &str,
    user: &str,
    question: &QuestionId,
) -> anyhow::Result<StatusCode> {
    let payload = json!({
        "type": "block_actions",
        "user": { "id": user },
        "container": { "channel_id": DOCS_CHANNEL_ID, "message_ts": "1700000000.000900" },
        "actions": [{ "action_id": "approve", "value": question }],
    });
    let form = url::form_urlencoded::Serializer::new(String::new())
        .append_pair("payload", &payload.to_string())
        .finish();
    send_as_slack(daemon_url, SLACK_SECRET, form).await
}

pub async fn github_comment(
    daemon_url: &str,
    number: u64,
    text: &str,
) -> anyhow::Result<StatusCode> {
    let body = json!({
        "action": "created",
        "repository": { "id": 1, "full_name": "acme/widget" },
        "issue": { "number": number, "title": "Add a cart total", "pull_request": {} },
        "comment": { "id": 1000 + number, "body": text, "user": { "login": "maintainer", "type": "User" } },
    });
    send_as_github(daemon_url, "issue_comment", body.to_string()).await
}

/// Tells of the maintainer's review of `pull`. The daemon reads its line comment itself.
pub async fn github_review(daemon_url: &str, pull: &Value) -> anyhow::Result<StatusCode> {
    let body = json!({
        "action": "submitted",
        "repository": { "id": 2, "full_name": "acme/docs" },
        "pull_request": pull,
        "review": own_pull::review(),
    });
    send_as_github(daemon_url, "pull_request_review", body.to_string()).await
}

async fn send_as_github(daemon_url: &str, event: &str, body: String) -> anyhow::Result<StatusCode> {
    let signature = format!("sha256={}", sign(GITHUB_SECRET, &body)?);
    let headers = [
        ("X-GitHub-Event", event.to_owned()),
        ("X-Hub-Signature-256", signature),
    ];
    deliver(format!("{daemon_url}/hooks/github"), headers, body).await
}

async fn send_as_slack(daemon_url: &str, secret: &str, body: String) -> anyhow::Result<StatusCode> {
    let now = chrono::Utc::now().timestamp();
    let signature = format!("v0={}", sign(secret, &format!("v0:{now}:{body}"))?);
    let headers = [
        ("X-Slack-Request-Timestamp", now.to_string()),
        ("X-Slack-Signature", signature),
    ];
    deliver(format!("{daemon_url}/hooks/slack"), headers, body).await
}

fn sign(secret: &str, text: &str) -> anyhow::Result<String> {
    let mut mac = Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes())?;
    mac.update(text.as_bytes());
    Ok(hex::encode(mac.finalize().into_bytes()))
}

async fn deliver(
    url: String,
    headers: [(&str, String); 2],
    body: String,
) -> anyhow::Result<StatusCode> {
    let mut request = net::client(&url.parse()?)?.post(url).body(body);
    for (name, value) in headers {
        request = request.header(name, value);
    }
    let response = request.send().await?;
    let response = response
        .error_for_status()
        .context("the daemon refused the webhook")?;
    Ok(response.status())
}
