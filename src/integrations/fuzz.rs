//! What the fuzz targets of the services with signed webhooks share.

use bytes::Bytes;
use ratchetd_core::event::RepoName;
use ratchetd_fuzzing::fuzz;
use reqwest::header::{HeaderMap, HeaderValue};

use super::signature::{Verified, sign};

/// This is valid Base64, as a Standard Webhooks secret must be.
pub const SECRET: &str = "c2VjcmV0";

const SIGNATURE_HEADERS: [&str; 5] = [
    "x-slack-signature",
    "x-gitea-signature",
    "x-forgejo-signature",
    "x-hub-signature-256",
    "webhook-signature",
];
const TIMESTAMP_AND_ID_HEADERS: [&str; 3] = [
    "x-slack-request-timestamp",
    "webhook-timestamp",
    "webhook-id",
];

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
        hex.clone(),
        format!("v0={hex}"),
        format!("sha256={hex}, v1={base64}"),
        format!("v1,{base64} v1a,{base64}"),
    ];
    let seeds = signatures.map(|signature| signature + "\n0\n{}");
    fuzz(&seeds, move |input| {
        if let Some((headers, body)) = forged_request(input) {
            target(headers, body);
        }
    });
}

/// A repository's name becomes a part of URLs and of a mirror's path.
pub fn assert_is_safe_path(repo: &RepoName) {
    let name = repo.to_string();
    let parts: Vec<_> = name.split('/').collect();
    assert!(matches!(parts[..], [owner, repo] if owner != ".." && repo != ".."));
}

fn forged_request(input: &[u8]) -> Option<(HeaderMap, Bytes)> {
    let mut lines = input.splitn(3, |byte| *byte == b'\n');
    let signature = HeaderValue::from_bytes(lines.next()?).ok()?;
    let timestamp = HeaderValue::from_bytes(lines.next()?).ok()?;
    let body = Bytes::copy_from_slice(lines.next().unwrap_or_default());
    let mut headers = HeaderMap::new();
    for name in SIGNATURE_HEADERS {
        headers.insert(name, signature.clone());
    }
    for name in TIMESTAMP_AND_ID_HEADERS {
        headers.insert(name, timestamp.clone());
    }
    Some((headers, body))
}
