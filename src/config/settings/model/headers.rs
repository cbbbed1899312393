//! `models.<name>.headers`: which of them are valid, and which are secret.

use std::collections::{BTreeMap, BTreeSet};

use reqwest::header::{HeaderName, HeaderValue};
use secrecy::{ExposeSecret, SecretString};

use crate::config::read::Validator;
use crate::config::settings::secret::{Secret, SecretResolver, SecretUse};

/// These describe the connection or the body, so another value would break the request.
const RESERVED: [&str; 7] = [
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "host",
    "transfer-encoding",
];
/// A header whose name holds one of these carries a credential.
const CREDENTIAL_WORDS: [&str; 10] = [
    "auth",
    "cookie",
    "credential",
    "jwt",
    "key",
    "pass",
    "secret",
    "session",
    "signature",
    "token",
];

pub fn resolve_secrets(
    alias: &str,
    headers: &mut BTreeMap<String, Secret>,
    resolver: &mut SecretResolver<'_>,
) {
    for (name, value) in headers {
        // Masking a value such as "ratchetd" would garble every answer and log line that has the word.
        if matches!(value, Secret::Inline(_)) && !is_credential(name) {
            continue;
        }
        let key = format!("models.{alias}.headers.{name}");
        resolver.add(&key, SecretUse::Worker, [value]);
    }
}

pub fn validate(headers: &BTreeMap<String, Secret>, validator: &mut Validator<'_>) {
    let mut seen = BTreeSet::new();
    for (name, value) in headers {
        let key = format!("headers.{name}");
        let lowercase = name.to_lowercase();
        validator.require(
            HeaderName::try_from(name).is_ok(),
            &key,
            "this is not a header's name; use letters, digits and hyphens",
        );
        validator.require(
            !RESERVED.contains(&lowercase.as_str()),
            &key,
            "ratchetd sets this header itself; remove it",
        );
        validator.require(
            seen.insert(lowercase),
            &key,
            "this header is set twice, since case makes no difference; remove one",
        );
        match read_if_at_hand(value) {
            Some(text) => validator.require(
                HeaderValue::try_from(text.expose_secret()).is_ok(),
                &key,
                "the value holds a line break or a control character; remove that",
            ),
            None => validator.require(
                !matches!(value, Secret::Inline(_)),
                &key,
                "the value is empty; give it one, or remove the header",
            ),
        }
    }
}

fn is_credential(name: &str) -> bool {
    let name = name.to_lowercase();
    CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
}

/// Reads a value that needs no I/O. Every command loads the settings, and most of them call no model.
fn read_if_at_hand(value: &Secret) -> Option<SecretString> {
    if matches!(value, Secret::Inline(_) | Secret::Env(_)) {
        value.read().ok()
    } else {
        None
    }
}
