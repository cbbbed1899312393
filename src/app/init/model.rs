//! Chooses the model of a new set-up, with the help of its server if that can be asked.

use std::net::SocketAddr;
use std::num::NonZeroU32;

use anyhow::bail;
use ratchetd_core::harness::{Api, BaseUrl, Cloud, ModelSettings, Price};
use ratchetd_core::text::{join, name_of};
use secrecy::SecretString;
use serde_json::json;

use super::prompter::{Prompter, one_of, parse_non_empty, parse_url};
use super::providers::{self, Key, MODEL_API_KEY, PLACEHOLDERS, Provider};
use super::server::{ServedModel, Server};
use crate::app::terminal::Terminal;
use crate::config::{Model, Secret};

const APIS: [Api; 3] = [Api::Anthropic, Api::OpenaiResponses, Api::OpenaiChat];
const PLACEHOLDER_NAME: &str = "your-model";
const MAX_LISTED_MODELS: usize = 40;
const STAND_IN_WINDOW: NonZeroU32 = NonZeroU32::new(128_000).unwrap();

#[derive(clap::Args, Default, PartialEq)]
#[group(id = "model_flags")]
pub struct Options {
    #[arg(long, value_name = "NAME", help = format!("Who serves the model: {} [default: other]", provider_names()))]
    provider: Option<String>,
    /// anthropic, openai-responses or openai-chat [default: the provider's, or openai-chat]
    #[arg(long)]
    api: Option<String>,
    /// The model's name [default: the server's, if it has only one]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// The model's base URL [default: the provider's, or a local one for openai-chat]
    #[arg(long, value_name = "URL")]
    model_url: Option<String>,
    /// The size of the model's context window [default: what is known of it, or what its server says]
    #[arg(long, value_name = "TOKENS")]
    context_tokens: Option<NonZeroU32>,
}

/// What to write under `[models.main]`.
pub struct Choice {
    pub api: Api,
    pub name: String,
    pub base_url: BaseUrl,
    /// It is set only if the host does not show the cloud.
    pub cloud: Option<Cloud>,
    pub key: Key,
    pub context_tokens: Setting<NonZeroU32>,
    pub price: Setting<Price>,
}

#[derive(Clone, Copy)]
pub enum Setting<T> {
    Write(T),
    /// The table of known models has it. It is left out, so that a newer table takes effect.
    Known,
    Unknown,
}

impl Options {
    /// Lists the settings that a flag gives, other than the name and the URL, which say what model it is.
    pub fn given_settings(&self) -> Vec<&'static str> {
        let api = self.api.as_ref().map(|_| "api");
        let window = self.context_tokens.map(|_| "context_tokens");
        api.into_iter().chain(window).collect()
    }

    /// If no flag says who serves the model, this takes the one provider whose usual variable holds a key.
    pub fn with_provider_from_key(mut self) -> anyhow::Result<Self> {
        if self.provider.is_some() || self.model_url.is_some() {
            return Ok(self);
        }
        let has_key = |provider: &&Provider| match provider.key {
            Key::Variable(name) => read_variable(name).is_some(),
            Key::Optional | Key::Command(_) => false,
        };
        let with_keys: Vec<_> = providers::ALL.iter().filter(has_key).collect();
        match with_keys[..] {
            [only] => self.provider = Some(only.name.to_owned()),
            [] => bail!(
                "there is no ratchetd.toml here, so name a model: --provider NAME --model NAME, with its key in a variable such as \
                 ANTHROPIC_API_KEY, or --model-url URL for your own server. If you have a configuration, name it with --config"
            ),
            _ => bail!(
                "there are keys for {}; choose one with --provider",
                join(with_keys.iter().map(|provider| provider.name), " and ")
            ),
        }
        Ok(self)
    }

    /// `needed_api` is the only one that the engine speaks. It becomes the default, and so does its vendor.
    pub fn choose(
        self,
        prompter: &Prompter,
        stand_ins: Option<SocketAddr>,
        needed_api: Option<Api>,
    ) -> anyhow::Result<Choice> {
        let is_url_given = self.model_url.is_some();
        let default_provider = match needed_api {
            Some(api) if !is_url_given => providers::vendor_of(api),
            _ => &providers::OTHER,
        };
        let question = format!("Who serves the model? ({})", provider_names());
        let provider = prompter.only_if(self.api.is_none() && !is_url_given).ask(
            "provider",
            self.provider,
            &question,
            default_provider.name,
            parse_provider,
        )?;
        let question = format!(
            "Which model API? ({})",
            join(APIS.iter().map(name_of), ", ")
        );
        let api = prompter.only_if(provider.is_other()).ask(
            "api",
            self.api,
            &question,
            &name_of(&provider.default_api(needed_api)),
            parse_api,
        )?;
        let base_url = ask_for_url(prompter, provider, api, self.model_url, stand_ins)?;
        let key = match provider.key {
            Key::Optional if base_url.url().scheme() == "https" => Key::Variable(MODEL_API_KEY),
            Key::Optional if read_variable(MODEL_API_KEY).is_some() => Key::Variable(MODEL_API_KEY),
            key => key,
        };
        let mut choice = Choice {
            api,
            name: String::new(),
            cloud: provider.cloud.filter(|_| Cloud::at(&base_url).is_none()),
            base_url,
            key,
            context_tokens: self.context_tokens.map_or(Setting::Unknown, Setting::Write),
            price: Setting::Unknown,
        };
        if stand_ins.is_some() && !is_url_given {
            choice.name = prompter.ask("model", self.model, "", "stand-in", parse_non_empty)?;
            choice.context_tokens = Setting::Write(self.context_tokens.unwrap_or(STAND_IN_WINDOW));
            choice.price = Setting::Write(Price::new(0.0, None, None, 0.0));
            return Ok(choice);
        }

        let is_url_confirmed =
            is_url_given || (prompter.is_interactive && provider.is_self_hosted());
        let served = choice.ask_for_name(prompter, provider, self.model, is_url_confirmed)?;
        choice.add_facts(served)?;
        if matches!(choice.context_tokens, Setting::Unknown) {
            let question = "How many tokens does its context window hold?";
            let window = prompter.ask("context-tokens", None, question, "unknown", parse_window)?;
            choice.context_tokens = window.map_or(Setting::Unknown, Setting::Write);
        }
        Ok(choice)
    }
}

fn ask_for_url(
    prompter: &Prompter,
    provider: &Provider,
    api: Api,
    given: Option<String>,
    stand_ins: Option<SocketAddr>,
) -> anyhow::Result<BaseUrl> {
    let default = match stand_ins {
        Some(address) => format!("http://{address}/model"),
        None => provider.default_url(api),
    };
    let can_differ = provider.cloud.is_some() || provider.is_self_hosted();
    let prompter = prompter.only_if(can_differ);
    let url = prompter.ask(
        "model-url",
        given,
        "At which URL?",
        &default,
        parse_model_url,
    )?;
    Ok(provider.complete_url(url, api))
}

impl Choice {
    /// Whether a flag, an answer or the server gave the model's name.
    pub fn is_named(&self) -> bool {
        self.name != PLACEHOLDER_NAME
    }

    /// Lists what the operator still has to fill in.
    pub fn next_steps(&self) -> Vec<String> {
        let mut steps = Vec::new();
        if !self.is_named() {
            steps.push("Set the model's `name` under [models.main].".to_owned());
        }
        if matches!(self.context_tokens, Setting::Unknown) {
            steps.push(
                "Set `context_tokens` under [models.main], unless `ratchetd check` shows the model's window."
                    .to_owned(),
            );
        }
        steps
    }

    /// Sets the model's name, and returns what the server says of that model.
    fn ask_for_name(
        &mut self,
        prompter: &Prompter,
        provider: &Provider,
        given: Option<String>,
        is_url_confirmed: bool,
    ) -> anyhow::Result<Option<ServedModel>> {
        let terminal = Terminal::default();
        let url = self.base_url.clone();
        let (server, models) = match self.list_models(provider, is_url_confirmed) {
            Ok((server, models)) => (Some(server), models),
            Err(reason) => {
                prompter.tell(format!(
                    "Going on without a list of the models at {url}: {reason}."
                ));
                (None, Vec::new())
            }
        };
        let default = match &models[..] {
            [only] => &only.name,
            _ => PLACEHOLDER_NAME,
        };
        if given.is_none() && !models.is_empty() {
            prompter.tell(format!("The models at {url}: {}.", list(&models)));
        }
        let question = match provider.cloud {
            Some(Cloud::Azure) => "The deployment's name?",
            Some(Cloud::Bedrock | Cloud::Vertex) | None => "The model's name?",
        };
        self.name = prompter.ask("model", given, question, default, parse_non_empty)?;

        let Some(server) = server else {
            return Ok(None);
        };
        // Ollama lists a model with the tag that it assumes when none is given, and Gemini with a prefix.
        let names = [
            self.name.clone(),
            format!("{}:latest", self.name),
            format!("models/{}", self.name),
        ];
        let Some(mut served) = models
            .iter()
            .find(|model| names.contains(&model.name))
            .cloned()
        else {
            // A vendor takes aliases that it does not list.
            if self.is_named() && self.as_loaded()?.context_tokens.is_none() {
                terminal.warn(format!(
                    "{url} does not list {}; it has {}",
                    self.name,
                    list(&models)
                ));
            }
            return Ok(None);
        };
        if provider.is_self_hosted() {
            server.add_details(&mut served);
        }
        Ok(Some(served))
    }

    /// Nothing is sent anywhere unless the operator has given a key or a URL.
    fn list_models(
        &self,
        provider: &Provider,
        is_url_confirmed: bool,
    ) -> anyhow::Result<(Server, Vec<ServedModel>)> {
        if provider.cloud.or(Cloud::at(&self.base_url)).is_some() {
            bail!("a cloud lists yours only in its console");
        }
        let key = match self.key {
            Key::Variable(name) => read_variable(name),
            Key::Optional | Key::Command(_) => None,
        };
        // MODEL_API_KEY does not say whose key it is, so it is never sent to a URL that is only a default.
        let has_providers_key = key.is_some() && matches!(provider.key, Key::Variable(_));
        if !is_url_confirmed && !has_providers_key {
            match provider.key {
                Key::Variable(name) => bail!("it is asked only if {name} is set"),
                Key::Optional | Key::Command(_) => {
                    bail!("it is asked only if --model-url names it")
                }
            }
        }
        let server = Server::new(self.api, &self.base_url, key.as_ref())?;
        let models = server.models()?;
        Ok((server, models))
    }

    /// Takes from the server what the table of known models lacks, and a window that is smaller than the table's.
    fn add_facts(&mut self, served: Option<ServedModel>) -> anyhow::Result<()> {
        let known = self.as_loaded()?;
        let served_window = served.as_ref().and_then(|model| model.context_tokens);
        if matches!(self.context_tokens, Setting::Unknown) {
            self.context_tokens = match (known.context_tokens, served_window) {
                (Some(known), Some(served)) if served < known => Setting::Write(served),
                (Some(_), _) => Setting::Known,
                (None, Some(served)) => Setting::Write(served),
                (None, None) => Setting::Unknown,
            };
        }
        self.price = match (known.price, served.and_then(|model| model.price)) {
            (Some(_), _) => Setting::Known,
            (None, Some(served)) => Setting::Write(served),
            (None, None) => Setting::Unknown,
        };
        Ok(())
    }

    /// Returns what the daemon will know of this model from its name and its address alone.
    fn as_loaded(&self) -> anyhow::Result<ModelSettings> {
        let model = json!({ "api": self.api, "name": self.name, "base_url": self.base_url, "cloud": self.cloud });
        Ok(serde_json::from_value::<Model>(model)?.settings("main"))
    }
}

fn read_variable(name: &str) -> Option<SecretString> {
    Secret::Env(name.to_owned()).read().ok()
}

fn list(models: &[ServedModel]) -> String {
    let names = models.iter().map(|model| &model.name);
    let shown = join(names.take(MAX_LISTED_MODELS), ", ");
    match models.len().saturating_sub(MAX_LISTED_MODELS) {
        0 => shown,
        rest => format!("{shown} and {rest} more"),
    }
}

fn provider_names() -> String {
    join(providers::ALL.iter().map(|provider| provider.name), ", ")
}

fn parse_provider(name: &str) -> Result<&'static Provider, String> {
    one_of(name, providers::ALL, |provider| provider.name.to_owned())
}

fn parse_api(name: &str) -> Result<Api, String> {
    one_of(name, &APIS, name_of).copied()
}

fn parse_model_url(text: &str) -> Result<BaseUrl, String> {
    let mut words = text.split(|c: char| !c.is_alphanumeric());
    if words.any(|word| PLACEHOLDERS.contains(&word)) {
        return Err(format!("write your own values for the capitals in {text}"));
    }
    parse_url(text)
}

fn parse_window(text: &str) -> Result<Option<NonZeroU32>, String> {
    if text == "unknown" {
        return Ok(None);
    }
    let tokens = text.replace([',', '_'], "").parse();
    tokens
        .map(Some)
        .map_err(|_| "write a number, such as 32768".to_owned())
}
