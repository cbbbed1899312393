//! Where a model's requests go, and the keys that they carry.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Context;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Api, Cloud, ModelSettings};
use ratchetd_core::redact::Redactor;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use super::anthropic;
use super::dialect::{Dialect, Quirk};
use super::request::Request;
use crate::config::Model;
use crate::net::{self, Credential};

pub struct Endpoint {
    pub settings: ModelSettings,
    /// The operator's headers come after the key, so that one of them can take its place.
    credentials: Vec<(Place, Credential)>,
    /// What has been learned of each model at this address, by its name. It is learned again after a restart.
    dialects: Mutex<BTreeMap<String, Dialect>>,
    http: Client,
}

/// Where a credential goes in a request.
enum Place {
    /// It goes where the API or the cloud expects a key.
    Key,
    Header(HeaderName),
}

/// The values of an endpoint's credentials, in their order.
pub struct Keys(Vec<SecretString>);

impl Keys {
    /// Returns a redactor for these values. A server may quote a header's value without its scheme, such as `Bearer`.
    pub fn redactor(&self) -> Redactor {
        let last_word = |key: &SecretString| {
            let mut words = key.expose_secret().split(' ');
            words.next_back().map(SecretString::from)
        };
        let last_words = self.0.iter().filter_map(last_word);
        Redactor::new(self.0.iter().cloned().chain(last_words), Vec::new())
    }
}

/// What decides a request's address.
pub struct Target<'a> {
    pub model: &'a ModelSettings,
    pub is_streamed: bool,
    /// A further segment after the API's own path, such as `count_tokens`.
    pub subpath: Option<&'a str>,
}

/// Whose paths a server has. Two clouds serve Anthropic's API under paths of their own, which name the model.
#[derive(Clone, Copy, PartialEq)]
pub enum Hosting {
    Vendor,
    Bedrock,
    Vertex,
}

impl Hosting {
    /// Moves out of `body` what this cloud takes from the path, and puts in what Anthropic takes from a header.
    pub fn adjust(self, body: &mut Value) {
        match self {
            Self::Vendor => {}
            Self::Bedrock => {
                body["anthropic_version"] = "bedrock-2023-05-31".into();
                body["model"] = Value::Null;
                body["stream"] = Value::Null;
            }
            Self::Vertex => {
                body["anthropic_version"] = "vertex-2023-10-16".into();
                body["model"] = Value::Null;
            }
        }
    }
}

impl Endpoint {
    pub fn new(alias: &str, model: &Model) -> anyhow::Result<Self> {
        let mut credentials = Vec::new();
        if let Some(secret) = &model.api_key {
            let key = Credential::new(format!("models.{alias}.api_key"), secret)?;
            credentials.push((Place::Key, key));
        }
        for (name, secret) in &model.headers {
            let setting = format!("models.{alias}.headers.{name}");
            let name = name.parse().context(setting.clone())?;
            credentials.push((Place::Header(name), Credential::new(setting, secret)?));
        }
        let settings = model.settings(alias);
        Ok(Self {
            http: net::client(settings.base_url.url())?,
            settings,
            credentials,
            dialects: Mutex::default(),
        })
    }

    pub fn hosting(&self, api: Api) -> Hosting {
        // Bedrock also has the Messages API itself, under this path.
        let has_vendor_paths = self.settings.base_url.url().path().contains("/anthropic");
        match (api, self.settings.cloud) {
            (Api::Anthropic, Some(Cloud::Bedrock)) if !has_vendor_paths => Hosting::Bedrock,
            (Api::Anthropic, Some(Cloud::Vertex)) => Hosting::Vertex,
            _ => Hosting::Vendor,
        }
    }

    pub fn dialect(&self, model: &ModelSettings) -> Dialect {
        let learned = self.dialects().get(&model.name).cloned();
        let dialect = learned.unwrap_or_default();
        match self.hosting(model.api) {
            Hosting::Vendor => dialect,
            Hosting::Bedrock | Hosting::Vertex => dialect.with(Quirk::CacheOnBlock),
        }
    }

    /// Call this only once the server has answered in `dialect`, so that a wrong guess is not kept.
    pub fn remember(&self, model: &ModelSettings, dialect: &Dialect) {
        let mut dialects = self.dialects();
        let known = dialects.entry(model.name.clone()).or_default();
        known.learn_from(dialect);
    }

    fn dialects(&self) -> MutexGuard<'_, BTreeMap<String, Dialect>> {
        self.dialects.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn keys(&self) -> Result<Keys, Fault> {
        Ok(Keys(Credential::current_of_all(&self.credentials).await?))
    }

    /// Reads the credentials again, and returns whether any differs from the one that was refused.
    pub async fn renew(&self, refused: &Keys) -> Result<bool, Fault> {
        Credential::renew_all(&self.credentials, &refused.0).await
    }

    pub fn http_request(
        &self,
        request: &Request<'_>,
        keys: &Keys,
    ) -> Result<RequestBuilder, Fault> {
        let target = Target {
            model: request.model,
            is_streamed: request.is_streamed(),
            subpath: None,
        };
        let post = self.post(&target, HeaderMap::new(), keys)?;
        Ok(post.json(&request.body()))
    }

    /// Starts a request that lacks only its body. The credentials replace any of `headers` with the same name.
    pub fn post(
        &self,
        target: &Target<'_>,
        mut headers: HeaderMap,
        keys: &Keys,
    ) -> Result<RequestBuilder, Fault> {
        let api = target.model.api;
        if api == Api::Anthropic {
            let version = HeaderValue::from_static(anthropic::VERSION);
            headers.entry("anthropic-version").or_insert(version);
        }
        for ((place, _), value) in self.credentials.iter().zip(&keys.0) {
            let (name, prefix) = match place {
                Place::Key => self.key_header(api, value.expose_secret()),
                Place::Header(name) => (name.clone(), ""),
            };
            headers.insert(name, net::secret_header(prefix, value)?);
        }
        let mut url = self.url(target);
        if let Ok(mut path) = url.path_segments_mut() {
            path.extend(target.subpath);
        }
        Ok(self.http.post(url).headers(headers))
    }

    /// Returns the header for `key`, and the text that goes before it.
    fn key_header(&self, api: Api, key: &str) -> (HeaderName, &'static str) {
        let bearer = (AUTHORIZATION, "Bearer ");
        let plain = |name| (HeaderName::from_static(name), "");
        // Azure and Google take either a key or an OAuth token, each in its own header. They differ in how they start.
        let is_json_web_token = key.starts_with("eyJ");
        let is_google_key = key.starts_with("AIza") || key.starts_with("AQ.");
        match (self.settings.cloud, api) {
            (Some(Cloud::Azure), _) if is_json_web_token => bearer,
            (Some(Cloud::Azure), Api::OpenaiChat | Api::OpenaiResponses) => plain("api-key"),
            (Some(Cloud::Vertex), _) if is_google_key => plain("x-goog-api-key"),
            (_, Api::Anthropic) if self.hosting(api) == Hosting::Vendor => plain("x-api-key"),
            _ => bearer,
        }
    }

    fn url(&self, target: &Target<'_>) -> Url {
        let base = &self.settings.base_url;
        let name = target.model.name.as_str();
        match (target.model.api, self.hosting(target.model.api)) {
            (Api::OpenaiChat, _) => base.join(["chat", "completions"]),
            (Api::OpenaiResponses, _) => base.join(["responses"]),
            // Anthropic's own SDKs take the base without `/v1`, so people write it both ways.
            (Api::Anthropic, Hosting::Vendor) if base.url().path().ends_with("/v1") => {
                base.join(["messages"])
            }
            (Api::Anthropic, Hosting::Vendor) => base.join(["v1", "messages"]),
            (Api::Anthropic, Hosting::Bedrock) if target.is_streamed => {
                base.join(["model", name, "invoke-with-response-stream"])
            }
            (Api::Anthropic, Hosting::Bedrock) => base.join(["model", name, "invoke"]),
            (Api::Anthropic, Hosting::Vertex) => {
                let method = if target.is_streamed {
                    format!("{name}:streamRawPredict")
                } else {
                    format!("{name}:rawPredict")
                };
                base.join(["publishers", "anthropic", "models", &method])
            }
        }
    }
}
