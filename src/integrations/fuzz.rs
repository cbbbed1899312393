use bytes::Bytes;
use ratchetd_core::command::{self, Goal, MOST_GOALS, ThreadCommand};
use ratchetd_core::event::Timestamp;
use ratchetd_core::markdown;
use ratchetd_fuzzing::fuzz;
use reqwest::header::{HeaderMap, HeaderValue};
use serde_json::json;

use super::signature::{Verified, sign};
use super::{github, slack, webhook};

const KEY: &str = "c2VjcmV0";

fn signed(body: &[u8]) -> Verified {
    let signature = sign(KEY.as_bytes(), "", body);
    Verified::by_any(
        [KEY.as_bytes()],
        "",
        Bytes::copy_from_slice(body),
        &[signature],
    )
    .unwrap()
}

/// The input is a signature, a timestamp and a body, each on its line.
#[test]
fn signatures() {
    let (hex, base64) = ("ab".repeat(32), format!("{}=", "A".repeat(43)));
    let seeds = [
        format!("v0={hex}"),
        format!("sha256={hex}, v1={base64}"),
        format!("v1,{base64} v1a,{base64}"),
    ];
    fuzz(&seeds.map(|signature| signature + "\n0\n{}"), |input| {
        let mut lines = input.splitn(3, |byte| *byte == b'\n');
        let mut value = || HeaderValue::from_bytes(lines.next()?).ok();
        let (Some(signature), Some(time)) = (value(), value()) else {
            return;
        };
        let mut headers = HeaderMap::new();
        for name in [
            "x-slack-signature",
            "x-hub-signature-256",
            "webhook-signature",
        ] {
            headers.insert(name, signature.clone());
        }
        for name in [
            "x-slack-request-timestamp",
            "webhook-timestamp",
            "webhook-id",
        ] {
            headers.insert(name, time.clone());
        }
        let (body, now) = (
            Bytes::copy_from_slice(lines.next().unwrap_or_default()),
            Timestamp::UNIX_EPOCH,
        );
        assert!(slack::verify(&KEY.into(), &headers, body.clone(), now).is_err());
        assert!(github::verify(&KEY.into(), &headers, body.clone()).is_err());
        for header in [None, Some("webhook-signature")] {
            let settings =
                serde_json::from_value(json!({ "secret": KEY, "header": header })).unwrap();
            assert!(
                webhook::Scheme::new(&settings)
                    .unwrap()
                    .verify(&headers, body.clone(), now)
                    .is_err()
            );
        }

        let Ok(time) = time.to_str() else { return };
        let right = hex::encode(sign(KEY.as_bytes(), &format!("v0:{time}:"), &body));
        headers.insert("x-slack-signature", format!("v0={right}").parse().unwrap());
        let is_fresh = time
            .parse()
            .is_ok_and(|seconds: i64| (-300..=300).contains(&seconds));
        assert_eq!(
            slack::verify(&KEY.into(), &headers, body, now).is_ok(),
            is_fresh
        );
    });
}

#[test]
fn slack_payloads() {
    let message = json!({
        "type": "message", "subtype": "file_share", "channel": "C1", "ts": "1700000000.000100", "thread_ts": "1.2",
        "user": "U1", "text": "hi", "files": [{ "id": "F1", "name": "a.png", "mimetype": "image/png", "size": 9 }],
    });
    let thumb = json!({ "type": "reaction_added", "reaction": "+1::skin-tone-2", "user": "U1", "item": { "ts": "1.2" } });
    let press = json!({
        "type": "block_actions", "user": { "id": "U1" }, "container": { "channel_id": "C1", "message_ts": "1.2" },
        "actions": [{ "action_id": "approve", "value": "0123456789abcdef-1" }],
    });
    let seeds = [
        json!({ "type": "event_callback", "event": message }).to_string(),
        json!({ "type": "event_callback", "event": thumb }).to_string(),
        json!({ "type": "url_verification", "challenge": "c" }).to_string(),
        format!("payload={press}"),
        "command=%2Fask&channel_id=C1&trigger_id=1.2&user_id=U1&text=a+b".to_owned(),
    ];
    fuzz(&seeds, |input| {
        match slack::Delivery::parse(&signed(input)) {
            Ok(slack::Delivery::Message(message)) => {
                message.written_at();
                assert_ne!(message.parent, Some(message.ts));
            }
            Ok(_) => {}
            Err(why) => assert!(!why.is_empty()),
        }
    });
}

#[test]
fn github_payloads() {
    let (repository, user) = (
        json!({ "id": 1, "full_name": "acme/docs" }),
        json!({ "login": "ann", "type": "User" }),
    );
    let subject = json!({ "number": 7, "title": "t", "body": "b", "state": "open", "head": { "sha": "abc" } });
    let comment = json!({ "id": 2, "user": user, "body": "/ratchet go", "path": "a", "diff_hunk": "@@ é", "created_at": "2026-01-01T00:00:00Z" });
    let check = json!({ "name": "ci", "head_sha": "abc", "conclusion": "failure", "pull_requests": [subject], "check_suite": { "head_branch": "main" } });
    let seeds = [
        json!({ "action": "created", "repository": repository, "issue": subject, "comment": comment }),
        json!({ "action": "created", "repository": repository, "pull_request": subject, "comment": comment }),
        json!({ "action": "submitted", "repository": repository, "pull_request": subject, "review": comment }),
        json!({ "action": "synchronize", "repository": repository, "pull_request": subject, "sender": user }),
        json!({ "action": "labeled", "repository": repository, "issue": subject, "label": { "name": "a" } }),
        json!({ "action": "completed", "repository": repository, "check_run": check }),
        json!({ "repository": repository, "state": "failure", "sha": "abc", "context": "ci", "branches": [] }),
    ];
    fuzz(&seeds.map(|seed| seed.to_string()), |input| {
        let body = signed(input);
        let events = "issue_comment pull_request_review_comment pull_request_review pull_request issues check_run status";
        for event in events
            .split(' ')
            .filter_map(|event| github::Event::parse(event, &body).ok())
        {
            // The name becomes a part of URLs and of a mirror's path.
            let name = event.repo().map_or("a/b".to_owned(), ToString::to_string);
            assert!(
                matches!(name.split('/').collect::<Vec<_>>()[..], [owner, repo] if owner != ".." && repo != "..")
            );
        }
    });
}

#[test]
fn chat_commands() {
    let seeds = [
        "/ratchet *Stop*",
        "approve: 0123456789abcdef-1 go on",
        "Reject: use staging",
        "/goal the page is right",
        "/rubric Fix it.\r\n1. One\n2) Two\n• Three\n* [x] Four",
        "> it fails\n```\n/ratchet no\n```\n<!-- a -->\n /Ratchet: why?",
    ];
    fuzz(&seeds, |input| {
        let text = String::from_utf8_lossy(input);
        let (order, goal) = (ThreadCommand::parse(&text), Goal::parse(&text));
        assert!(order.is_none() || goal.is_none());
        assert_eq!(ThreadCommand::parse(&format!(" {text}\r\n")), order);
        assert_eq!(
            command::assent(&format!(" {text}\r\n")),
            command::assent(&text)
        );
        if let Some(Goal::Set { criteria, .. }) = goal {
            assert!(
                (1..=MOST_GOALS).contains(&criteria.len()) && !criteria.contains(&String::new())
            );
        }
        assert!(github::task(&text, "/ratchet").is_none_or(|task| task.len() < text.len()));
    });
}

#[test]
fn slack_markup() {
    fuzz(
        &["<@U0> see <#C1|docs>, <https://a.example/?x=1&amp;y=2|this> <!here> <é|> &lt;@U3&gt;"],
        |input| {
            let text = String::from_utf8_lossy(input);
            assert!(slack::plain_text(&text, "U0").len() <= 2 * text.len());
            // As Slack sends what somebody typed.
            let typed = text
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;");
            assert_eq!(slack::plain_text(&typed, "U0"), text.trim());
            assert!(!slack::mentions(&typed, "U0"));
        },
    );
}

#[test]
fn replies() {
    const LIMIT: usize = 500;
    let seeds = [
        "@channel <!here|here> <@U1> `<!channel>` &#64;ann https://example.com/@a ann@example.com\n\n"
            .repeat(3),
        format!(
            "1. ```sh\n{}   ```\n> ~~~\n> é\n> ~~~\n\n````\n{}",
            "   make <@U1>\n".repeat(12),
            "é ".repeat(60)
        ),
    ];
    fuzz(&seeds, |input| {
        let text = String::from_utf8_lossy(input);
        let parts = markdown::postable(&text, LIMIT);
        for part in &parts {
            assert!(
                !["<!channel>", "<!here>", "<!everyone>", "<@U"]
                    .iter()
                    .any(|call| part.contains(call)),
                "{part}"
            );
            assert!(part.len() <= 2 * LIMIT, "{part}");
        }
        assert!(parts.concat().matches('é').count() >= text.matches('é').count());
    });
}
