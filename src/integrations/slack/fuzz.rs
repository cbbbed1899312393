//! Fuzz targets for what Slack sends.

use ratchetd_core::event::Timestamp;
use ratchetd_core::markdown::without_invisible_characters;
use ratchetd_fuzzing::fuzz;
use serde_json::json;

use super::events::{Payload, verify};
use super::markup;
use crate::integrations::fuzz::{SECRET, fuzz_forged_webhooks, verified};
use crate::integrations::signature::sign;

#[test]
fn slack_signatures() {
    fuzz_forged_webhooks(|mut headers, body| {
        let now = Timestamp::UNIX_EPOCH;
        assert!(verify(&SECRET.into(), &headers, body.clone(), now).is_err());

        // With the right signature, only the timestamp decides.
        let Ok(timestamp) = headers["x-slack-request-timestamp"].to_str() else {
            return;
        };
        let is_fresh = timestamp
            .parse()
            .is_ok_and(|seconds: i64| (-300..=300).contains(&seconds));
        let signature = hex::encode(sign(SECRET.as_bytes(), &format!("v0:{timestamp}:"), &body));
        headers.insert(
            "x-slack-signature",
            format!("v0={signature}").parse().unwrap(),
        );
        assert_eq!(
            verify(&SECRET.into(), &headers, body, now).is_ok(),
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
    fuzz(&seeds, |input| match Payload::parse(&verified(input)) {
        Ok(Payload::Message(message)) => {
            message.written_at();
            assert_ne!(message.parent, Some(message.ts));
        }
        Ok(_) => {}
        Err(problem) => assert!(!problem.is_empty()),
    });
}

#[test]
fn slack_markup() {
    let seed =
        "<@U0> see <#C1|docs>, <https://a.example/?x=1&amp;y=2|this> <!here> <é|> &lt;@U3&gt;";
    fuzz(&[seed], |input| {
        let text = without_invisible_characters(&String::from_utf8_lossy(input));
        assert!(markup::plain_text(&text, "U0").len() <= 2 * text.len());
        // Slack escapes what a person types, so typed text is never taken for markup.
        let typed = markup::escape(&text);
        assert_eq!(markup::plain_text(&typed, "U0"), text.trim());
        assert!(!markup::mentions(&typed, "U0"));
    });
}
