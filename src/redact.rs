//! Keeps secrets out of what is logged, shown, published or read by a model.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::sync::LazyLock;

use regex::Regex;
use secrecy::{ExposeSecret, SecretString};

const MASK: &str = "[redacted]";
/// Local model servers take keys such as `none`. Masking those would shred ordinary text.
const SHORTEST_SECRET: usize = 8;

static CREDENTIALS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u)
          -----BEGIN[A-Z\ ]*PRIVATE\ KEY-----(?:[A-Za-z0-9+/=\s]|\\[nr])*(?:-----END[A-Z\ ]*PRIVATE\ KEY-----)?
        | \b(?:xox[a-z]|xapp)-[\w-]{10,}
        | \b(?:gh[pousr]|github_pat)_[\w.-]{16,}
        | \bsk-[\w-]{20,}
        | \b(?:AKIA|ASIA)[0-9A-Z]{16}\b
        | (?<label>(?i:\bbearer\ +))[\w.~+/=-]{16,}
        | (?<key>(?i:(?:password|api_?key|secret|token)=))[\w.~+/=!@%^*-]+";
    Regex::new(pattern).expect("the pattern is valid")
});

#[derive(Default)]
pub struct Redactor {
    /// Longest first, so that a secret that holds another is masked whole.
    secrets: Vec<SecretString>,
}

impl Redactor {
    pub fn new(configured: impl IntoIterator<Item = SecretString>) -> Self {
        let mut forms = Vec::new();
        for secret in configured {
            let secret = secret.expose_secret();
            // A secret also shows up quoted inside JSON, and a private key one line at a time.
            let quoted = serde_json::Value::from(secret).to_string();
            forms.extend([secret, &quoted[1..quoted.len() - 1]].map(str::to_owned));
            forms.extend(secret.lines().filter(|line| !line.starts_with("-----")).map(str::to_owned));
        }
        forms.retain(|form| form.len() >= SHORTEST_SECRET);
        forms.sort_by_key(|form| (Reverse(form.len()), form.clone()));
        forms.dedup();
        Self { secrets: forms.into_iter().map(SecretString::from).collect() }
    }

    /// Hides the configured secrets only, so a page that documents `api_key=` stays as it is.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.secrets.iter().map(ExposeSecret::expose_secret).fold(text.into(), |text, secret| {
            if text.contains(secret) { text.replace(secret, MASK).into() } else { text }
        })
    }

    /// Hides the configured secrets and anything shaped like a credential. JSON stays valid.
    pub fn redact(&self, text: &str) -> String {
        CREDENTIALS.replace_all(&self.mask(text), format!("${{label}}${{key}}{MASK}")).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redactor(secrets: &[&str]) -> Redactor {
        Redactor::new(secrets.iter().map(|secret| SecretString::from(*secret)))
    }

    #[test]
    fn masking_leaves_documentation_alone() {
        let redactor = redactor(&["hunter2-hunter2", "none"]);
        assert_eq!(redactor.mask("api_key=yours, none: hunter2-hunter2"), "api_key=yours, none: [redacted]");
    }

    #[test]
    fn a_secret_is_found_quoted_and_by_the_line() {
        let redactor = redactor(&["first \"line\" here\nsecond line here"]);
        assert_eq!(redactor.mask(r#""first \"line\" here\nsecond line here""#), r#""[redacted]""#);
        assert_eq!(redactor.mask("2: second line here"), "2: [redacted]");
    }

    #[test]
    fn credentials_are_known_by_their_shape() {
        let redact = |text: &str| Redactor::default().redact(text);
        let tail = "0123456789abcdefghijkl";
        assert_eq!(redact(&format!("Authorization: Bearer {tail}")), "Authorization: Bearer [redacted]");
        assert_eq!(redact(r#"{"url":"/a?password=pw1&b=2"}"#), r#"{"url":"/a?password=[redacted]&b=2"}"#);
        for prefix in ["xoxb-", "ghs_12_", "github_pat_", "sk-ant-"] {
            assert_eq!(redact(&format!("({prefix}{tail})")), "([redacted])");
        }
        assert_eq!(redact("the bearer of a task-list"), "the bearer of a task-list");
    }
}
