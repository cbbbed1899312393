//! A key or token that is sent with each request, and is read again when it may have expired.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Context;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use chrono::{DateTime, TimeDelta, Utc};
use ratchetd_core::fault::Fault;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use crate::config::Secret;

/// A command does not say how long its value lasts, so it is run again after this long.
const MAX_AGE: Duration = Duration::from_secs(300);
/// A JWT is replaced this long before it expires, which allows for a slow request and for clocks that differ.
const EXPIRY_MARGIN: TimeDelta = TimeDelta::minutes(2);

/// Clones share their value. Every value is masked by the configuration's redactors as soon as it is read.
#[derive(Clone)]
pub struct Credential(Arc<Shared>);

struct Shared {
    /// The setting that holds the secret, such as `models.main.api_key`.
    key: String,
    secret: Secret,
    last_value: Mutex<Option<SecretString>>,
    /// Callers wait here, so that a slow command takes up one thread and not one for each of them.
    reading: tokio::sync::Mutex<()>,
}

impl Credential {
    /// Fails if the secret is in a variable or a file that cannot be read. A command is not run yet.
    pub fn new(key: String, secret: &Secret) -> anyhow::Result<Self> {
        let credential = Self::lazy(key, secret);
        if !matches!(secret, Secret::Command(_)) {
            let value = secret.read().with_context(|| credential.0.key.clone())?;
            *credential.last_value() = Some(value);
        }
        Ok(credential)
    }

    /// Reads nothing until the value is needed.
    pub fn lazy(key: String, secret: &Secret) -> Self {
        Self(Arc::new(Shared {
            key,
            secret: secret.clone(),
            last_value: Mutex::default(),
            reading: tokio::sync::Mutex::default(),
        }))
    }

    /// Returns the value to send now.
    pub async fn current(&self) -> Result<SecretString, Fault> {
        match &self.0.secret {
            Secret::Command(command) => match command.last_value() {
                Some(last) if is_fresh(&last.value, last.at.elapsed(), Utc::now()) => {
                    Ok(last.value)
                }
                _ => self.read().await,
            },
            // Reading a small file costs no more than asking whether it has changed. It can be empty or missing for
            // a moment while another program replaces it.
            Secret::File(_) => {
                let value = self.read().await;
                value.or_else(|fault| self.last_value().clone().ok_or(fault))
            }
            Secret::Inline(_) | Secret::Env(_) => {
                let value = self.0.secret.read();
                value.map_err(|error| self.fault(&error))
            }
        }
    }

    /// Reads the secret again after a service has refused it, and returns whether there is another value to try.
    pub async fn renew(&self, refused: &SecretString) -> Result<bool, Fault> {
        let differs = |value: &SecretString| value.expose_secret() != refused.expose_secret();
        match &self.0.secret {
            // Another request was refused first, and has run the command already.
            Secret::Command(command)
                if command
                    .last_value()
                    .is_some_and(|last| differs(&last.value)) =>
            {
                Ok(true)
            }
            Secret::Command(_) | Secret::File(_) => Ok(differs(&self.read().await?)),
            Secret::Inline(_) | Secret::Env(_) => Ok(false),
        }
    }

    /// Returns the value to send now for each of a request's `credentials`, in their order.
    pub async fn current_of_all<Place>(
        credentials: &[(Place, Self)],
    ) -> Result<Vec<SecretString>, Fault> {
        let mut values = Vec::new();
        for (_, credential) in credentials {
            values.push(credential.current().await?);
        }
        Ok(values)
    }

    /// Renews each of a refused request's `credentials`, and returns whether any now has another value.
    pub async fn renew_all<Place>(
        credentials: &[(Place, Self)],
        refused: &[SecretString],
    ) -> Result<bool, Fault> {
        let mut has_changed = false;
        for ((_, credential), value) in credentials.iter().zip(refused) {
            has_changed |= credential.renew(value).await?;
        }
        Ok(has_changed)
    }

    async fn read(&self) -> Result<SecretString, Fault> {
        let asked_at = Instant::now();
        let _turn = self.0.reading.lock().await;
        let secret = self.0.secret.clone();
        let read = tokio::task::spawn_blocking(move || match &secret {
            Secret::Command(command) => command.run(asked_at),
            Secret::Inline(_) | Secret::Env(_) | Secret::File(_) => secret.read(),
        });
        let result = read.await.map_err(|error| self.fault(&error))?;
        let value = result.map_err(|error| self.fault(&error))?;
        *self.last_value() = Some(value.clone());
        Ok(value)
    }

    /// A command, or a file that could be read before, may well work at the next try.
    fn fault(&self, error: &dyn std::error::Error) -> Fault {
        let key = &self.0.key;
        let cause = format!("{key}: {error}");
        if matches!(self.0.secret, Secret::Command(_)) || self.last_value().is_some() {
            Fault::transient(cause)
        } else {
            Fault::permanent(cause, format!("Check `{key}`."))
        }
    }

    fn last_value(&self) -> MutexGuard<'_, Option<SecretString>> {
        let value = self.0.last_value.lock();
        value.unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_fresh(value: &SecretString, age: Duration, now: DateTime<Utc>) -> bool {
    let expiry = jwt_expiry(value.expose_secret());
    age < MAX_AGE && expiry.is_none_or(|expiry| now + EXPIRY_MARGIN < expiry)
}

/// Returns the `exp` claim, if `token` is a JWT that has one. Its signature is the service's business.
fn jwt_expiry(token: &str) -> Option<DateTime<Utc>> {
    let claims = token.split('.').nth(1)?.trim_end_matches('=');
    let claims = BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?;
    let claims: Value = serde_json::from_slice(&claims).ok()?;
    DateTime::from_timestamp(claims["exp"].as_f64()? as i64, 0)
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;
    use crate::config::Config;

    /// Returns a credential for the secret that `toml` describes, in a configuration in `folder`.
    fn configured(folder: &tempfile::TempDir, toml: &str) -> (Credential, Config) {
        let path = folder.path().join("ratchetd.toml");
        std::fs::write(&path, format!("secrets.KEY = {toml}")).unwrap();
        let config = Config::load_without_agents(&path).unwrap();
        let credential = Credential::new("key".to_owned(), &config.settings.secrets["KEY"]);
        (credential.unwrap(), config)
    }

    async fn current(credential: &Credential) -> String {
        let value = credential.current().await.unwrap();
        value.expose_secret().to_owned()
    }

    #[test]
    fn a_value_is_fresh_until_it_is_old_or_about_to_expire() {
        let now = DateTime::from_timestamp(1_000_000, 0).unwrap();
        let jwt =
            |claims: &str| format!("Bearer e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(claims));
        for (value, age, expected) in [
            ("ya29.opaque".to_owned(), 299, true),
            ("ya29.opaque".to_owned(), 300, false),
            (jwt(r#"{"exp":1000121}"#), 0, true),
            (jwt(r#"{"exp":1000120}"#), 0, false),
            (jwt(r#"{"exp":1e300}"#), 0, true),
            (jwt("[]"), 0, true),
        ] {
            let is_fresh = is_fresh(&value.as_str().into(), Duration::from_secs(age), now);
            assert_eq!(is_fresh, expected, "{value} after {age} s");
        }
    }

    #[tokio::test]
    async fn callers_share_one_run_of_a_command_and_each_value_is_masked() {
        let folder = tempfile::tempdir().unwrap();
        let script = "echo >> runs; echo printed-value-$(wc -l < runs)";
        let (credential, config) = configured(
            &folder,
            &format!("{{ command = ['sh', '-c', '{script}'] }}"),
        );
        let redactor = config.redactor();
        assert!(!folder.path().join("runs").exists());

        let values = join_all((0..5).map(|_| current(&credential))).await;
        assert_eq!(values, ["printed-value-1"; 5]);
        let refused = "printed-value-1".into();
        let renewed = join_all((0..5).map(|_| credential.renew(&refused))).await;
        assert_eq!(renewed, vec![Ok(true); 5]);
        assert_eq!(current(&credential).await, "printed-value-2");
        assert_eq!(
            redactor.mask("printed-value-1 printed-value-2"),
            "[redacted] [redacted]"
        );
    }

    #[tokio::test]
    async fn a_command_that_fails_may_be_tried_again() {
        let folder = tempfile::tempdir().unwrap();
        let (credential, _) = configured(&folder, "{ command = ['cat', 'token'] }");
        let fault = credential.current().await.unwrap_err();
        assert!(matches!(fault, Fault::Transient { .. }), "{fault}");
        std::fs::write(folder.path().join("token"), "after-signing-in").unwrap();
        assert_eq!(current(&credential).await, "after-signing-in");
    }

    #[tokio::test]
    async fn a_file_is_followed_and_outlasts_being_rewritten() {
        let folder = tempfile::tempdir().unwrap();
        let write = |text: &str| std::fs::write(folder.path().join("token"), text).unwrap();
        write("first-in-the-file\n");
        let (credential, config) = configured(&folder, "{ file = 'token' }");
        let redactor = config.redactor();
        assert_eq!(
            credential.renew(&"first-in-the-file".into()).await,
            Ok(false)
        );
        write("");
        assert_eq!(current(&credential).await, "first-in-the-file");
        write("second-in-the-file");
        assert_eq!(current(&credential).await, "second-in-the-file");
        assert_eq!(redactor.mask("second-in-the-file"), "[redacted]");
    }
}
