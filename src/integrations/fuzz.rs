//! What the fuzz targets of the services with signed webhooks share.

use bytes::Bytes;
use ratchetd_fuzzing::fuzz;
use reqwest::header::{HeaderMap, HeaderValue};

use super::signature::{Verified, sign};

/// This is valid Base64, as a Standard Webhooks secret must be.
pub const SECRET: &str = "c2VjcmV0";

/// Signs `body`, so that a parser accepts it.
pub fn verified(body: &[u8]) -> Verified {
    let signature = hex::encode(sign(SECRET.as_bytes(), "", body));
    Verified::from_hex_signature(&SECRET.into(), "", Bytes::copy_from_slice(body), &signature)
        .unwrap()
}

/// Passes `target` requests that were not signed with [`SECRET`]. An input is a signature, a timestamp and a body.
pub fn fuzz_forged_webhooks(target: fn(HeaderMap, Bytes)) {
    let hex = "ab".repeat(32);
    let base64 = format!("{}=", "A".repeat(43));
    let signatures = [
        format!("v0={hex}"),
        format!("sha256={hex}, v1={base64}"),
        format!("v1,{base64} v1a,{base64}"),
    ];
    fuzz(
        &signatures.map(|signature| signature + "\n0\n{}"),
        move |input| {
            let mut lines = input.splitn(3, |byte| *byte == b'\n');
            let mut next_value = || HeaderValue::from_bytes(lines.next()?).ok();
            let (Some(signature), Some(timestamp)) = (next_value(), next_value()) else {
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
                headers.insert(name, timestamp.clone());
            }
            target(
                headers,
                Bytes::copy_from_slice(lines.next().unwrap_or_default()),
            );
        },
    );
}
