//! Gets access tokens from a provider's token endpoint, with the refresh token grant of RFC 6749, section 6.
//!
//! The provider may answer with a new refresh token, which replaces the configured one. It is saved in `data_dir`,
//! under a name that depends on the configured one, so it survives a restart and is dropped when the operator signs
//! in again. Access tokens are kept only in memory.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use ratchetd_core::fault::Fault;
use ratchetd_core::text::excerpt;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use url::{Url, form_urlencoded};

use super::account::SERVER_TIMEOUT;
use crate::config::{Mailbox, Secret};
use crate::net::{self, Credential, Response};

const SERVICE: &str = "the OAuth token endpoint";
const MAX_RESPONSE_BYTES: usize = 1 << 20;
/// The lifetime of an access token that comes without `expires_in`.
const DEFAULT_LIFETIME: TimeDelta = TimeDelta::minutes(10);
const EXPIRY_MARGIN: TimeDelta = TimeDelta::minutes(1);
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(50);

pub(super) struct OAuthClient {
    /// The table that configures it, such as `mailboxes.desk.oauth`.
    table: String,
    token_url: Url,
    client_id: String,
    client_secret: Option<Credential>,
    refresh_token: Credential,
    scope: Option<String>,
    /// The folder of the saved refresh tokens.
    folder: PathBuf,
    tokens: Mutex<Tokens>,
}

#[derive(Default)]
struct Tokens {
    access: Option<AccessToken>,
    /// A new refresh token that could not be written, and the file that it belongs in.
    unsaved: Option<(PathBuf, SecretString)>,
}

struct AccessToken {
    value: SecretString,
    replace_at: DateTime<Utc>,
}

impl OAuthClient {
    /// Returns `None` if the mailbox has no `oauth` table.
    pub fn new(name: &str, mailbox: &Mailbox, data_dir: &Path) -> Option<Self> {
        let settings = mailbox.oauth.as_ref()?;
        let table = format!("mailboxes.{name}.oauth");
        let credential = |key: &str, secret| Credential::lazy(format!("{table}.{key}"), secret);
        let client_secret = settings.client_secret.as_ref();
        Some(Self {
            token_url: settings.token_url.url().clone(),
            client_id: settings.client_id.trim().to_owned(),
            client_secret: client_secret.map(|secret| credential("client_secret", secret)),
            refresh_token: credential("refresh_token", &settings.refresh_token),
            scope: settings.scope.clone(),
            folder: data_dir.join("oauth"),
            tokens: Mutex::default(),
            table,
        })
    }

    /// Returns an access token that has not expired, and that a server has not just `refused`.
    pub async fn access_token(
        self: &Arc<Self>,
        refused: Option<SecretString>,
    ) -> Result<SecretString, Fault> {
        let client = self.clone();
        // This is a task of its own, so that a caller that gives up cannot lose a new refresh token.
        let task = tokio::spawn(async move {
            let mut tokens = client.tokens.lock().await;
            let refused = refused.as_ref().map(ExposeSecret::expose_secret);
            if let Some(token) = &tokens.access
                && Utc::now() < token.replace_at
                && refused != Some(token.value.expose_secret())
            {
                return Ok(token.value.clone());
            }
            tokens.access = None;
            client.refresh(&mut tokens).await
        });
        let finished = task.await;
        finished.map_err(|_| Fault::transient("the OAuth token's refresh was interrupted"))?
    }

    async fn refresh(&self, tokens: &mut Tokens) -> Result<SecretString, Fault> {
        let configured = self.refresh_token.current().await?;
        let path = self.saved_token_path(&configured);
        // Without the lock, `doctor` and the daemon could both spend a token that works only once.
        let _lock = lock_file(&path.with_extension("lock")).await;
        let refresh_token = match &tokens.unsaved {
            Some((for_path, token)) if *for_path == path => token.clone(),
            _ => Secret::File(path.clone()).read().unwrap_or(configured),
        };

        let asked_at = Utc::now();
        let response = self.request(&refresh_token).await?;
        if !response.status.is_success() {
            return Err(self.refusal(&response));
        }
        let answer = response.json();
        if let Some(new) = self.token_in(&answer, "refresh_token")
            && new.expose_secret() != refresh_token.expose_secret()
        {
            tokens.unsaved = match save(path.clone(), new.clone()).await {
                Ok(()) => None,
                Err(error) => {
                    tracing::warn!(path = %path.display(), %error, "cannot save a new refresh token, so a restart will lose it");
                    Some((path, new))
                }
            };
        }
        let Some(value) = self.token_in(&answer, "access_token") else {
            return Err(Fault::permanent(
                format!("{SERVICE} sent no access token"),
                format!("Check `token_url` under [{}].", self.table),
            ));
        };
        tokens.access = Some(AccessToken {
            value: value.clone(),
            replace_at: asked_at + time_to_use(&answer),
        });
        Ok(value)
    }

    fn saved_token_path(&self, configured: &SecretString) -> PathBuf {
        let grant = format!("{} {}", self.client_id, configured.expose_secret());
        let name = hex::encode(&Sha256::digest(grant)[..16]);
        self.folder.join(name).with_extension("token")
    }

    /// The client's secret goes in the body, which is where Google and Microsoft document it.
    async fn request(&self, refresh_token: &SecretString) -> Result<Response, Fault> {
        let client_secret = match &self.client_secret {
            Some(secret) => Some(secret.current().await?),
            None => None,
        };
        let client_secret = client_secret.as_ref().map(ExposeSecret::expose_secret);
        let fields = [
            ("grant_type", Some("refresh_token")),
            ("refresh_token", Some(refresh_token.expose_secret())),
            ("client_id", Some(self.client_id.as_str())),
            ("client_secret", client_secret),
            ("scope", self.scope.as_deref()),
        ];
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(
                fields
                    .iter()
                    .filter_map(|(name, value)| Some((name, (*value)?))),
            )
            .finish();
        let http =
            net::client(&self.token_url).map_err(|error| Fault::transient(format!("{error:#}")))?;
        let request = http
            .post(self.token_url.clone())
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded")
            .header(ACCEPT, "application/json")
            .body(body)
            .timeout(SERVER_TIMEOUT);
        net::send_within(SERVICE, request, MAX_RESPONSE_BYTES).await
    }

    /// Takes a token from the provider's answer, and has it masked.
    fn token_in(&self, answer: &Value, field: &str) -> Option<SecretString> {
        let token = answer[field].as_str().filter(|token| !token.is_empty())?;
        let token = SecretString::from(token);
        Secret::mask_from_now_on(&format!("{}.{field}", self.table), &token);
        Some(token)
    }

    fn refusal(&self, response: &Response) -> Fault {
        let answer = response.json();
        let code = answer["error"].as_str().unwrap_or_default();
        let mut cause = format!("{SERVICE} answered {}", response.status);
        for detail in [
            code,
            answer["error_description"].as_str().unwrap_or_default(),
        ] {
            if !detail.is_empty() {
                cause += &format!(": {}", excerpt(detail.trim_end_matches('.'), 300));
            }
        }
        if response.is_worth_retrying() || code == "temporarily_unavailable" {
            return response.try_again(cause);
        }
        let table = &self.table;
        let cure = match code {
            "invalid_grant" | "interaction_required" => format!(
                "The refresh token has expired or was revoked. Sign in again, and put the new one in `refresh_token` under [{table}]."
            ),
            "invalid_client" | "unauthorized_client" => {
                format!("Check `client_id` and `client_secret` under [{table}].")
            }
            _ => format!("Check [{table}]."),
        };
        Fault::permanent(cause, cure)
    }
}

/// Returns for how long the access token in `answer` is used. Microsoft's older endpoint sends seconds as a string.
fn time_to_use(answer: &Value) -> TimeDelta {
    let seconds: Option<u32> = match &answer["expires_in"] {
        Value::String(seconds) => seconds.parse().ok(),
        seconds => seconds.as_u64().and_then(|seconds| seconds.try_into().ok()),
    };
    let lifetime = seconds.map_or(DEFAULT_LIFETIME, |seconds| {
        TimeDelta::seconds(seconds.into())
    });
    lifetime - EXPIRY_MARGIN.min(lifetime / 2)
}

/// Waits for other processes, and returns a file that holds the lock until it is dropped. A folder that cannot be
/// written gives `None`, and must not keep mail from being read.
async fn lock_file(path: &Path) -> Option<File> {
    let mut folder = DirBuilder::new();
    folder.recursive(true).mode(0o700);
    folder.create(path.parent()?).ok()?;
    let file = File::create(path).ok()?;
    let deadline = tokio::time::Instant::now() + 2 * SERVER_TIMEOUT;
    while let Err(std::fs::TryLockError::WouldBlock) = file.try_lock() {
        if tokio::time::Instant::now() > deadline {
            return None;
        }
        tokio::time::sleep(LOCK_POLL_INTERVAL).await;
    }
    Some(file)
}

/// Replaces the file in one step. Only its owner can read it.
async fn save(path: PathBuf, token: SecretString) -> io::Result<()> {
    let write = move || {
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        file.write_all(token.expose_secret().as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        Ok(())
    };
    spawn_blocking(write).await?
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_token_is_replaced_shortly_before_it_expires() {
        let seconds = |expires_in| time_to_use(&json!({ "expires_in": expires_in })).num_seconds();
        let lifetimes = [
            json!(3600),
            json!("3600"),
            json!(20),
            json!(null),
            json!(-1),
            json!(u64::MAX),
        ];
        assert_eq!(lifetimes.map(seconds), [3540, 3540, 10, 540, 540, 540]);
    }
}
