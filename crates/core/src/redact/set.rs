//! The secrets that a redactor looks for: those that it was built with, and those that are read later.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::{MIN_SECRET_LEN, encoded};

/// A token that is renewed for months would otherwise fill memory. One that was replaced this often has expired.
const MAX_VALUES_PER_SOURCE: usize = 32;

/// Secrets in each form in which a text can hold them.
#[derive(Default)]
pub(super) struct SecretSet {
    pub plain: Vec<SecretString>,
    pub encoded: Option<encoded::Finder>,
}

impl SecretSet {
    pub fn new(secrets: impl IntoIterator<Item = SecretString>) -> Self {
        let mut forms = Vec::new();
        for secret in secrets {
            let secret = secret.expose_secret();
            // A secret also shows up quoted inside JSON, and a private key one line at a time.
            let quoted = Value::from(secret).to_string();
            forms.extend([secret, &quoted[1..quoted.len() - 1]].map(str::to_owned));
            // A server that refuses a header's token quotes it without its scheme.
            if let Some(("Bearer" | "Basic", token)) = secret.split_once(' ') {
                forms.push(token.to_owned());
            }
            forms.extend(
                secret
                    .lines()
                    .filter(|line| !line.starts_with("-----"))
                    .map(str::to_owned),
            );
        }
        forms.retain(|form| form.len() >= MIN_SECRET_LEN);
        forms.sort_by_key(|form| (Reverse(form.len()), form.clone()));
        forms.dedup();
        Self {
            encoded: (!forms.is_empty()).then(|| encoded::Finder::new(&forms)),
            plain: forms.into_iter().map(SecretString::from).collect(),
        }
    }
}

/// The values of secrets that can change, such as tokens. A value that is added is masked at once by every redactor
/// that [follows](super::Redactor::following) this list, or a clone of it.
#[derive(Clone, Default)]
pub struct ChangingSecrets(Arc<Mutex<History>>);

#[derive(Default)]
struct History {
    /// The values that each source has given. The newest comes first.
    values: BTreeMap<String, VecDeque<SecretString>>,
    /// This is built from `values` when it is next needed.
    set: Option<Arc<SecretSet>>,
}

impl ChangingSecrets {
    /// Adds a value that came from `source`, which is any name that tells it from other secrets.
    pub fn add(&self, source: &str, value: &SecretString) {
        let mut history = self.history();
        let values = history.values.entry(source.to_owned()).or_default();
        let position = values
            .iter()
            .position(|known| known.expose_secret() == value.expose_secret());
        let is_known = position.and_then(|index| values.remove(index)).is_some();
        values.push_front(value.clone());
        values.truncate(MAX_VALUES_PER_SOURCE);
        if !is_known {
            history.set = None;
        }
    }

    pub(super) fn current(&self) -> Arc<SecretSet> {
        let History { values, set } = &mut *self.history();
        let build = || Arc::new(SecretSet::new(values.values().flatten().cloned()));
        set.get_or_insert_with(build).clone()
    }

    fn history(&self) -> MutexGuard<'_, History> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::redact::Redactor;

    #[test]
    fn a_value_that_is_read_later_is_masked_like_the_first() {
        let changing = ChangingSecrets::default();
        let redactor = Redactor::new(["first-value".into()], Vec::new()).following(&changing);
        let text = format!(
            "first-value-and-more {}",
            hex::encode("first-value-and-more")
        );
        assert!(redactor.mask(&text).starts_with("[redacted]-and-more "));

        changing.add("key", &"first-value-and-more".into());
        assert_eq!(redactor.mask(&text), "[redacted] [redacted]");
        assert_eq!(redactor.masked_ranges(&text), [0..20, 21..61]);
        assert_eq!(redactor.longest_secret(), 20 * encoded::MAX_CHARS_PER_BYTE);
    }

    #[test]
    fn a_token_that_changes_often_pushes_out_only_its_own_oldest_values() {
        let changing = ChangingSecrets::default();
        let redactor = Redactor::default().following(&changing);
        changing.add("password", &"never-changes".into());
        for number in 0..=MAX_VALUES_PER_SOURCE {
            changing.add("token", &format!("token-{number:03}").into());
        }
        assert_eq!(
            redactor.mask("never-changes token-000 token-001 token-032"),
            "[redacted] token-000 [redacted] [redacted]"
        );
    }
}
