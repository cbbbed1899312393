//! Keeps secrets out of what is logged, shown, published or read by a model.
//!
//! There are three levels, and each hides more than the one before: [`Redactor::mask`] for text that must otherwise stay
//! exact, [`Redactor::mask_for_posting`] for messages, and [`Redactor::redact`] for output and logs.

mod encoded;
mod set;

use std::borrow::Cow;
use std::cmp::Reverse;
use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex, regex};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

pub use self::set::ChangingSecrets;
use self::set::SecretSet;

const MASK: &str = "[redacted]";
/// Shorter secrets are not masked. Local model servers take keys such as `none`, which also occur in ordinary text.
pub const MIN_SECRET_LEN: usize = 8;

/// Matches keys that can be recognised by their format. Prose and code are unlikely to look like these.
/// One can follow an escape, such as `\n` in JSON or `%3D` in an address, which is then masked with it.
const KEY_FORMATS: &str = r"
    (?:\b|\\[nrt]|%[0-9A-Fa-f]{2}|_)
    (?: (?:xox[a-z]|xapp)-[\w-]{10,}
      | (?:gh[pousr]|github_pat)_[\w.-]{16,}
      | hooks\.slack\.com/services/T\w+/B\w+/\w{20,}
      | AIza[\w-]{30,}
      | (?:AKIA|ASIA)[0-9A-Z]{16}(?:\b|_) )";

/// Matches what is masked in a message. It never covers an ordinary word, so that nothing can be hidden from an approver.
static MASKED_IN_POSTS: LazyLock<Regex> = LazyLock::new(|| {
    let gap = r"(?:[\s>+-]|\\[nr])*";
    let pattern = format!(
        r"(?x-u) {KEY_FORMATS}
        | (?:\b|\\[nrt]|%[0-9A-Fa-f]{{2}})(?<maybe_name>sk[-_][\w-]{{20,}})
        | -----BEGIN[A-Z\ ]*PRIVATE\ KEY[A-Z\ ]*-----
            (?:{gap}(?:(?:Proc-Type|DEK-Info|Version):\ [\w,.-]+|[A-Za-z0-9+/=]{{16,}}))+
            (?:(?:{gap}[A-Za-z0-9+/=]{{1,15}})?(?:{gap}=[A-Za-z0-9+/]{{4}})?{gap}-----END[A-Z\ ]*-----)?"
    );
    Regex::new(&pattern).expect("the pattern is valid")
});

/// Matches what is masked in output and logs, where masking too much does no harm.
static CREDENTIALS: LazyLock<Regex> = LazyLock::new(|| {
    let others = r#"
        | -----BEGIN[A-Z\ ]*PRIVATE\ KEY[A-Z\ ]*-----
            (?:(?u:[^"]*?)-----END[A-Z\ ]*-----|(?:[A-Za-z0-9+/=\s]|\\[nr])*)
        | (?:\b|\\[nrt]|%[0-9A-Fa-f]{2})sk[-_][\w-]{20,}
        | (?<scheme>(?i:\bbearer\ +|authorization:\ *(?:basic|token)\ +))[\w.~+/=-]{8,}
        | (?<key>(?i:passw(?:or)?d|api[_-]?key|access_key|secret(?:_key)?|token)\ ?=\ ?["']?|(?i:password)["']?:\ ?["']?)
            (?u:[^\s"'&\\\[,=][^\s"'&\\]*)
        | (?<field>(?i:api[_-]?key|access_?key|secret|token)["']?:\ ?["']?)[\w.~+/=-]{16,}"#;
    Regex::new(&format!("(?x-u) {KEY_FORMATS} {others}")).expect("the pattern is valid")
});

#[derive(Default)]
pub struct Redactor {
    fixed: SecretSet,
    changing: ChangingSecrets,
    /// The patterns that the operator configured.
    patterns: Vec<Regex>,
}

impl Redactor {
    pub fn new(configured: impl IntoIterator<Item = SecretString>, patterns: Vec<Regex>) -> Self {
        Self {
            fixed: SecretSet::new(configured),
            changing: ChangingSecrets::default(),
            patterns,
        }
    }

    /// Also masks the values in `changing`, including those that are added to it later.
    pub fn following(mut self, changing: &ChangingSecrets) -> Self {
        self.changing = changing.clone();
        self
    }

    /// Returns the most bytes that one secret can take up in a text, encoded or not.
    pub fn longest_secret(&self) -> usize {
        let changing = self.changing.current();
        let secrets = plain_secrets([&self.fixed, &changing]);
        secrets.first().map_or(0, |secret| secret.len()) * encoded::MAX_CHARS_PER_BYTE
    }

    /// Hides the configured secrets only, encoded or not, so a page that documents `api_key=` stays as it is.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let changing = self.changing.current();
        let sets = [&self.fixed, &changing];
        let mut text = Cow::from(text);
        for secret in plain_secrets(sets) {
            if text.contains(secret) {
                text = text.replace(secret, MASK).into();
            }
        }
        let found = merge_overlaps(find_encoded(sets, &text));
        if found.is_empty() {
            return text;
        }
        let mut masked = String::new();
        let mut copied = 0;
        for range in found {
            masked += &text[copied..range.start];
            masked += MASK;
            copied = range.end;
        }
        (masked + &text[copied..]).into()
    }

    /// Returns the parts of `text` that [`Self::mask`] hides, in order and without overlaps.
    pub fn masked_ranges(&self, text: &str) -> Vec<Range<usize>> {
        let changing = self.changing.current();
        let sets = [&self.fixed, &changing];
        let mut found = find_encoded(sets, text);
        for secret in plain_secrets(sets) {
            found.extend(
                text.match_indices(secret)
                    .map(|(at, _)| at..at + secret.len()),
            );
        }
        merge_overlaps(found)
    }

    /// Hides the configured secrets, keys in a known format and the operator's patterns, but not `api_key=`.
    pub fn mask_for_posting(&self, text: &str) -> String {
        // Markdown shows `ghp\_…` without its backslash.
        let mask_escaped = |word: &Captures<'_>| {
            let shown = regex!(r"\\([[:punct:]])").replace_all(&word[0], "$1");
            let is_secret = self.mask_known_keys(&shown) != shown;
            if is_secret { MASK } else { &word[0] }.to_owned()
        };
        let text = self.mask_known_keys(text);
        regex!(r"[[:alnum:]_.-]+(?:\\[[:punct:]][[:alnum:]_.-]*)+")
            .replace_all(&text, mask_escaped)
            .into_owned()
    }

    fn mask_known_keys(&self, text: &str) -> String {
        let mask_key = |found: &Captures<'_>| {
            // A name such as `sk_buff_head_of_the_queue` starts as a key does.
            let is_name = found.name("maybe_name").is_some_and(|word| {
                !word
                    .as_str()
                    .contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
            });
            if is_name { &found[0] } else { MASK }.to_owned()
        };
        let text = self.mask(text);
        self.mask_patterns(MASKED_IN_POSTS.replace_all(&text, mask_key).into_owned())
    }

    /// Hides the configured secrets and anything shaped like a credential.
    pub fn redact(&self, text: &str) -> String {
        let text = self.mask(text);
        // The label in front of a credential stays, and only its value is masked.
        let replacement = format!("${{scheme}}${{key}}${{field}}{MASK}");
        self.mask_patterns(CREDENTIALS.replace_all(&text, replacement).into_owned())
    }

    fn mask_patterns(&self, mut text: String) -> String {
        for pattern in &self.patterns {
            text = pattern.replace_all(&text, MASK).into_owned();
        }
        text
    }

    /// Redacts each string in `value`, so that the result is still JSON.
    pub fn redact_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.redact(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.redact_json(item)),
            Value::Object(members) => members
                .values_mut()
                .for_each(|member| self.redact_json(member)),
            Value::Null | Value::Bool(_) | Value::Number(_) => {}
        }
    }
}

/// The longest comes first, so that a secret that holds another is masked whole.
fn plain_secrets(sets: [&SecretSet; 2]) -> Vec<&str> {
    let secrets = sets.into_iter().flat_map(|set| &set.plain);
    let mut secrets: Vec<&str> = secrets.map(ExposeSecret::expose_secret).collect();
    secrets.sort_by_key(|secret| Reverse(secret.len()));
    secrets
}

fn find_encoded(sets: [&SecretSet; 2], text: &str) -> Vec<Range<usize>> {
    let finders = sets.into_iter().flat_map(|set| &set.encoded);
    finders.flat_map(|finder| finder.find(text)).collect()
}

fn merge_overlaps(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_by_key(|range| range.start);
    let mut merged: Vec<Range<usize>> = Vec::new();
    for range in ranges {
        match merged.last_mut() {
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => merged.push(range),
        }
    }
    merged
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::text::join;

    fn redactor(secrets: &[&str]) -> Redactor {
        Redactor::new(
            secrets.iter().map(|secret| SecretString::from(*secret)),
            Vec::new(),
        )
    }

    #[test]
    fn masking_leaves_documentation_alone() {
        let redactor = redactor(&["hunter2-hunter2", "none"]);
        assert_eq!(
            redactor.mask("api_key=yours, none: hunter2-hunter2"),
            "api_key=yours, none: [redacted]"
        );
    }

    #[test]
    fn a_secret_is_found_quoted_and_by_the_line() {
        let redactor = redactor(&["first \"line\" here\nsecond line here"]);
        assert_eq!(
            redactor.mask(r#""first \"line\" here\nsecond line here""#),
            r#""[redacted]""#
        );
        assert_eq!(redactor.mask("2: second line here"), "2: [redacted]");
    }

    #[test]
    fn a_message_loses_keys_and_keeps_documentation() {
        let redactor = Redactor::new([], vec![Regex::new(r"ACME-\d+").unwrap()]);
        let body = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC";
        for key in [
            "ACME-4711".to_owned(),
            format!("sk-ant-{body}"),
            format!("ghp_{body}"),
            format!("-----BEGIN PRIVATE KEY-----\n{body}\nAB==\n-----END PRIVATE KEY-----"),
            format!("-----BEGIN PRIVATE KEY-----\\n{body}"),
        ] {
            assert_eq!(
                redactor.mask_for_posting(&format!("Use {key} here.")),
                "Use [redacted] here."
            );
        }
        for harmless in [
            "Set api_key=yours, and password: anything. Send Bearer YOUR_TOKEN.",
            "See sk_buff_head_of_the_queue.",
            "echo -----BEGIN PRIVATE KEY-----; make deploy; echo -----END PRIVATE KEY-----",
        ] {
            assert_eq!(redactor.mask_for_posting(harmless), harmless);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn an_encoded_secret_is_masked(
            secret in "[!-~é][ -~é]{10,60}[!-~]",
            before in "[a-z]{0,5}",
            width in 4..80usize,
            line_end in r"\n|\r\n|\\n|\n\+| ",
        ) {
            let redactor = redactor(&[&secret]);
            let whole = format!("{before}{secret}\n");
            let wrap = |text: String| join(text.as_bytes().chunks(width).map(String::from_utf8_lossy), &line_end);
            let in_url = |text: &str| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
            for encoded in [
                wrap(STANDARD.encode(&whole)),
                wrap(URL_SAFE_NO_PAD.encode(&whole)),
                in_url(&STANDARD.encode(&whole)),
                wrap(hex::encode(&whole)),
                join(whole.bytes().map(|byte| format!("{byte:02X}")), ":"),
                join(whole.bytes().map(|byte| format!("\\x{byte:02x}")), ""),
                join(whole.bytes().map(|byte| format!("%{byte:02x}")), ""),
                in_url(&whole),
                url::form_urlencoded::byte_serialize(whole.as_bytes()).collect(),
            ] {
                let masked = redactor.mask(&encoded);
                // What is left encodes the bytes around the secret.
                let max_left = 4 * (before.len() + 3);
                prop_assert!(masked.contains(MASK), "{encoded}");
                prop_assert!(masked.replace(MASK, "").len() <= max_left, "{masked}");
            }
        }
    }

    #[test]
    fn credentials_are_known_by_their_shape() {
        let redact = |text: &str| Redactor::default().redact(text);
        let tail = "0123456789abcdefghijkl";
        assert_eq!(
            redact(&format!("Authorization: Bearer {tail}")),
            "Authorization: Bearer [redacted]"
        );
        assert_eq!(
            redact(r#"{"url":"/a?password=pw1&b=2"}"#),
            r#"{"url":"/a?password=[redacted]&b=2"}"#
        );
        for prefix in ["xoxb-", "ghs_12_", "github_pat_", "sk-ant-"] {
            assert_eq!(redact(&format!("({prefix}{tail})")), "([redacted])");
        }
        for label in [
            "PASSWORD=",
            "password: ",
            "aws_secret_access_key = ",
            "\"api_key\": \"",
            "X-Api-Key: ",
            "Authorization: Basic ",
        ] {
            assert_eq!(
                redact(&format!("{label}{tail}\nnext")),
                format!("{label}[redacted]\nnext")
            );
        }
        let key = format!(
            "-----BEGIN RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\n{tail}\n-----END RSA PRIVATE KEY-----"
        );
        assert_eq!(redact(&format!("a\n{key}\nb")), "a\n[redacted]\nb");
        assert_eq!(
            redact("token: expired, token == other"),
            "token: expired, token == other"
        );
        assert_eq!(
            redact("the bearer of a task-list"),
            "the bearer of a task-list"
        );
    }
}
