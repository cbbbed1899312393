//! Signed webhooks, as Slack and GitHub send them.

use anyhow::Context;
use hmac::{Hmac, KeyInit, Mac};
use ratchetd_core::id::QuestionId;
use reqwest::StatusCode;
use serde_json::json;

use super::stand_ins::{CHANNELS, GITHUB_SECRET, PULL_REQUEST_NUMBER, REQUESTER, SLACK_SECRET};
use crate::net;

pub async fn slack_message(
    daemon: &str,
    secret: &str,
    ts: &str,
    text: &str,
) -> anyhow::Result<StatusCode> {
    let event = json!({ "type": "message", "channel": CHANNELS[0].0, "user": REQUESTER, "ts": ts, "text": text });
    as_slack(
        daemon,
        secret,
        json!({ "type": "event_callback", "event": event }).to_string(),
    )
    .await
}

pub async fn press_approve(
    daemon: &str,
    user: &str,
    question: &QuestionId,
) -> anyhow::Result<StatusCode> {
    let payload = json!({
        "type": "block_actions",
        "user": { "id": user },
        "container": { "channel_id": CHANNELS[0].0, "message_ts": "1700000000.000900" },
        "actions": [{ "action_id": "approve", "value": question }],
    });
    let form = url::form_urlencoded::Serializer::new(String::new())
        .append_pair("payload", &payload.to_string())
        .finish();
    as_slack(daemon, SLACK_SECRET, form).await
}

pub async fn github_comment(daemon: &str, text: &str) -> anyhow::Result<StatusCode> {
    let body = json!({
        "action": "created",
        "repository": { "id": 1, "full_name": "acme/widget" },
        "issue": { "number": PULL_REQUEST_NUMBER, "title": "Add a cart total", "pull_request": {} },
        "comment": { "id": 1001, "body": text, "user": { "login": "maintainer", "type": "User" } },
    })
    .to_string();
    let signature = format!("sha256={}", sign(GITHUB_SECRET, &body)?);
    deliver(
        format!("{daemon}/hooks/github"),
        [
            ("X-GitHub-Event", "issue_comment".to_owned()),
            ("X-Hub-Signature-256", signature),
        ],
        body,
    )
    .await
}

async fn as_slack(daemon: &str, secret: &str, body: String) -> anyhow::Result<StatusCode> {
    let now = chrono::Utc::now().timestamp();
    let signature = format!("v0={}", sign(secret, &format!("v0:{now}:{body}"))?);
    let headers = [
        ("X-Slack-Request-Timestamp", now.to_string()),
        ("X-Slack-Signature", signature),
    ];
    deliver(format!("{daemon}/hooks/slack"), headers, body).await
}

fn sign(secret: &str, text: &str) -> anyhow::Result<String> {
    Ok(hex::encode(
        Hmac::<sha2::Sha256>::new_from_slice(secret.as_bytes())?
            .chain_update(text)
            .finalize()
            .into_bytes(),
    ))
}

async fn deliver(
    url: String,
    headers: [(&str, String); 2],
    body: String,
) -> anyhow::Result<StatusCode> {
    let request = net::client(&url.parse()?)?.post(url).body(body);
    let response = headers
        .into_iter()
        .fold(request, |request, (name, value)| {
            request.header(name, value)
        })
        .send()
        .await?;
    Ok(response
        .error_for_status()
        .context("the daemon refused the webhook")?
        .status())
}
