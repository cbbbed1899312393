//! Asks a model server which models it has, and what it knows of one of them.

use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::{anyhow, bail, ensure};
use ratchetd_core::harness::{Api, BaseUrl, Price};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::{Client, RequestBuilder};
use secrecy::SecretString;
use serde_json::{Value, json};
use url::Url;

use crate::net;
use crate::net::json::{items, text};

const TIMEOUT: Duration = Duration::from_secs(10);

/// Where servers put the window in a list of models. The size that a model was trained for is not among these,
/// because a server is often started with less.
const WINDOW_FIELDS: [&str; 8] = [
    "/max_model_len",               // vLLM, SGLang
    "/meta/n_ctx",                  // llama.cpp
    "/context_length",              // OpenRouter, Together, Ollama's running models
    "/top_provider/context_length", // OpenRouter
    "/context_window",              // Groq
    "/max_context_length",          // Mistral
    "/max_input_tokens",            // Anthropic, LiteLLM
    "/model_info/max_input_tokens", // LiteLLM's details
];

#[derive(Clone)]
pub struct ServedModel {
    pub name: String,
    pub context_tokens: Option<NonZeroU32>,
    pub price: Option<Price>,
}

pub struct Server {
    http: Client,
    api: Api,
    base_url: BaseUrl,
}

impl Server {
    pub fn new(api: Api, base_url: &BaseUrl, key: Option<&SecretString>) -> anyhow::Result<Self> {
        let mut headers = HeaderMap::new();
        if api == Api::Anthropic {
            headers.insert(
                "anthropic-version",
                HeaderValue::from_static(crate::model::ANTHROPIC_VERSION),
            );
        }
        match key {
            Some(key) if api == Api::Anthropic => {
                headers.insert("x-api-key", net::secret_header("", key)?);
            }
            Some(key) => {
                headers.insert(AUTHORIZATION, net::secret_header("Bearer ", key)?);
            }
            None => {}
        }
        let builder = net::builder(base_url.url())
            .default_headers(headers)
            .timeout(TIMEOUT)
            // Each request has a runtime of its own, which its connection cannot outlive.
            .pool_max_idle_per_host(0);
        Ok(Self {
            http: builder.build()?,
            api,
            base_url: base_url.clone(),
        })
    }

    pub fn models(&self) -> anyhow::Result<Vec<ServedModel>> {
        let request = match self.api {
            // Anthropic lists 20 models unless it is asked for more.
            Api::Anthropic => self.get("v1/models").query(&[("limit", 1000)]),
            Api::OpenaiChat | Api::OpenaiResponses => self.http.get(self.base_url.join(["models"])),
        };
        let body = send(request)?;
        // Together sends the bare list.
        let list = body.get("data").unwrap_or(&body);
        let mut models = Vec::new();
        for item in items(list) {
            // Gemini lists its models with this prefix, and takes them without.
            let name = match text(&item["id"]).strip_prefix("models/") {
                Some(name) if item["owned_by"] == "google" => name,
                _ => text(&item["id"]),
            };
            if !name.is_empty() && !name.contains(char::is_control) {
                models.push(ServedModel {
                    name: name.to_owned(),
                    context_tokens: window(item),
                    price: price(item),
                });
            }
        }
        ensure!(!models.is_empty(), "it lists none");
        Ok(models)
    }

    /// Fills in what a self-hosted server tells only on a route of its own. The others answer 404 there.
    pub fn add_details(&self, model: &mut ServedModel) {
        let name = &model.name;
        if let Some(item) = self.find_in("model/info", "data", "model_name", name) {
            model.context_tokens = model.context_tokens.or(window(&item));
            model.price = model.price.or(price(&item));
        }
        model.context_tokens = model
            .context_tokens
            .or_else(|| self.llama_cpp_window())
            .or_else(|| self.lm_studio_window(name))
            .or_else(|| self.ollama_window(name));
    }

    fn llama_cpp_window(&self) -> Option<NonZeroU32> {
        let properties = send(self.get("props")).ok()?;
        tokens(&properties["default_generation_settings"]["n_ctx"])
    }

    fn lm_studio_window(&self, name: &str) -> Option<NonZeroU32> {
        tokens(&self.find_in("api/v0/models", "data", "id", name)?["loaded_context_length"])
    }

    /// Ollama tells the window of a model that is running, or whose Modelfile sets one.
    fn ollama_window(&self, name: &str) -> Option<NonZeroU32> {
        let running = self.find_in("api/ps", "models", "name", name);
        if let Some(window) = running.as_ref().and_then(window) {
            return Some(window);
        }
        let request = self.http.post(self.url_from_root("api/show"));
        let shown = send(request.json(&json!({ "model": name }))).ok()?;
        let mut parameters = text(&shown["parameters"]).lines();
        let value = parameters.find_map(|line| line.strip_prefix("num_ctx"))?;
        value.trim().parse().ok()
    }

    /// Fetches `path`, and returns the item of its `list` whose `field` is `name`.
    fn find_in(&self, path: &str, list: &str, field: &str, name: &str) -> Option<Value> {
        let body = send(self.get(path)).ok()?;
        let found = items(&body[list]).iter().find(|item| item[field] == name);
        found.cloned()
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.http.get(self.url_from_root(path))
    }

    /// Puts `path` in place of the base URL's `/v1`.
    fn url_from_root(&self, path: &str) -> Url {
        let mut url = self.base_url.url().clone();
        let root = url.path().trim_end_matches('/').trim_end_matches("/v1");
        let path = format!("{root}/{path}");
        url.set_path(&path);
        url
    }
}

/// Sends a request and waits. `init` blocks on the terminal between requests, so it is not asynchronous.
fn send(request: RequestBuilder) -> anyhow::Result<Value> {
    let exchange = || -> anyhow::Result<net::Response> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let response = runtime.block_on(net::send("it", request));
        // A name lookup that hangs must not hold `init` up beyond the time-out.
        runtime.shutdown_background();
        Ok(response?)
    };
    // A runtime cannot be started on a thread that belongs to another.
    let response = std::thread::scope(|scope| scope.spawn(exchange).join())
        .map_err(|_| anyhow!("the request failed"))??;
    // The body is left out of errors, because it may quote the key.
    match response.status.as_u16() {
        200..300 => Ok(response.json()),
        401 | 403 => bail!("it wants a valid key"),
        _ => bail!("it answered {}", response.status),
    }
}

fn window(item: &Value) -> Option<NonZeroU32> {
    let fields = WINDOW_FIELDS.iter().filter_map(|field| item.pointer(field));
    fields.filter_map(tokens).min()
}

fn tokens(value: &Value) -> Option<NonZeroU32> {
    NonZeroU32::new(value.as_u64()?.try_into().ok()?)
}

/// Reads OpenRouter's prices or LiteLLM's, which are both in dollars per token.
fn price(item: &Value) -> Option<Price> {
    let (table, fields) = match item.get("model_info") {
        Some(table) => (
            table,
            [
                "input_cost_per_token",
                "cache_read_input_token_cost",
                "cache_creation_input_token_cost",
                "output_cost_per_token",
            ],
        ),
        None => (
            &item["pricing"],
            [
                "prompt",
                "input_cache_read",
                "input_cache_write",
                "completion",
            ],
        ),
    };
    let [input, cached_input, cache_write, output] = fields.map(|field| per_million(&table[field]));
    Some(Price::new(input?, cached_input, cache_write, output?))
}

/// Servers write zero or -1 for a price that they do not know.
fn per_million(per_token: &Value) -> Option<f64> {
    let per_token = per_token.as_f64().or(text(per_token).parse().ok())?;
    let rounded = (per_token * 1e12).round() / 1e6;
    (rounded.is_finite() && rounded > 0.0).then_some(rounded)
}
