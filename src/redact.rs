//! Keeps secrets out of what is logged, shown, published or read by a model.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::LazyLock;

use regex::Regex;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

const MASK: &str = "[redacted]";
/// Local model servers take keys such as `none`. Masking those would shred ordinary text.
pub const SHORTEST_SECRET: usize = 8;

static CREDENTIALS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?x-u)
          -----BEGIN[A-Z\ ]*PRIVATE\ KEY[A-Z\ ]*-----
            (?:(?u:[^"]*?)-----END[A-Z\ ]*-----|(?:[A-Za-z0-9+/=\s]|\\[nr])*)
        | \b(?:xox[a-z]|xapp)-[\w-]{10,}
        | \b(?:gh[pousr]|github_pat)_[\w.-]{16,}
        | \bsk[-_][\w-]{20,} | \bAIza[\w-]{30,}
        | \b(?:AKIA|ASIA)[0-9A-Z]{16}\b
        | (?<scheme>(?i:\bbearer\ +|authorization:\ *(?:basic|token)\ +))[\w.~+/=-]{8,}
        | (?<key>(?i:passw(?:or)?d|api[_-]?key|access_key|secret(?:_key)?|token)\ ?=\ ?["']?|(?i:password)["']?:\ ?["']?)
            (?u:[^\s"'&\\\[,=][^\s"'&\\]*)
        | (?<field>(?i:api[_-]?key|access_?key|secret|token)["']?:\ ?["']?)[\w.~+/=-]{16,}"#;
    Regex::new(pattern).expect("the pattern is valid")
});

#[derive(Default)]
pub struct Redactor {
    /// Longest first, so that a secret that holds another is masked whole.
    secrets: Vec<SecretString>,
    /// The operator's own.
    patterns: Vec<Regex>,
}

impl Redactor {
    pub fn new(configured: impl IntoIterator<Item = SecretString>, patterns: Vec<Regex>) -> Self {
        let mut forms = Vec::new();
        for secret in configured {
            let secret = secret.expose_secret();
            // A secret also shows up quoted inside JSON, and a private key one line at a time.
            let quoted = Value::from(secret).to_string();
            forms.extend([secret, &quoted[1..quoted.len() - 1]].map(str::to_owned));
            forms.extend(
                secret
                    .lines()
                    .filter(|line| !line.starts_with("-----"))
                    .map(str::to_owned),
            );
        }
        forms.retain(|form| form.len() >= SHORTEST_SECRET);
        forms.sort_by_key(|form| (Reverse(form.len()), form.clone()));
        forms.dedup();
        Self {
            secrets: forms.into_iter().map(SecretString::from).collect(),
            patterns,
        }
    }

    pub fn longest_secret(&self) -> usize {
        self.secrets
            .first()
            .map_or(0, |secret| secret.expose_secret().len())
    }

    /// Hides the configured secrets only, so a page that documents `api_key=` stays as it is.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.secrets
            .iter()
            .map(ExposeSecret::expose_secret)
            .fold(text.into(), |text, secret| {
                if text.contains(secret) {
                    text.replace(secret, MASK).into()
                } else {
                    text
                }
            })
    }

    /// Hides the configured secrets and anything shaped like a credential.
    pub fn redact(&self, text: &str) -> String {
        let text = CREDENTIALS
            .replace_all(
                &self.mask(text),
                format!("${{scheme}}${{key}}${{field}}{MASK}"),
            )
            .into_owned();
        self.patterns.iter().fold(text, |text, pattern| {
            pattern.replace_all(&text, MASK).into_owned()
        })
    }

    /// Redacts each string, so that it stays JSON.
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

#[cfg(test)]
mod tests {
    use super::*;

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
