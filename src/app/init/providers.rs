//! The providers of models that `init` knows by name.

use ratchetd_core::harness::{Api, BaseUrl, Cloud};

pub struct Provider {
    pub name: &'static str,
    pub api: Api,
    /// The base URL. A cloud's has words in capitals, which stand for what only the operator knows.
    pub url: &'static str,
    pub key: Key,
    pub cloud: Option<Cloud>,
}

#[derive(Clone, Copy)]
pub enum Key {
    /// A key in the environment variable of this name.
    Variable(&'static str),
    /// The server needs a key only if it was started with one.
    Optional,
    /// A short-lived token, which this command prints.
    Command(&'static [&'static str]),
}

/// The variable for a key that has no customary one.
pub const MODEL_API_KEY: &str = "MODEL_API_KEY";
/// The words that stand for a part of a cloud's URL.
pub const PLACEHOLDERS: [&str; 3] = ["NAME", "REGION", "PROJECT"];

/// Any server that speaks one of the three APIs.
pub const OTHER: Provider = own_server("other", "http://127.0.0.1:8000/v1");

#[rustfmt::skip]
pub const ALL: &[Provider] = &[
    hosted("anthropic", Api::Anthropic, "https://api.anthropic.com/v1", "ANTHROPIC_API_KEY"),
    hosted("openai", Api::OpenaiResponses, "https://api.openai.com/v1", "OPENAI_API_KEY"),
    Provider {
        name: "azure",
        api: Api::OpenaiResponses,
        url: "https://NAME.openai.azure.com/openai/v1",
        key: Key::Variable("AZURE_OPENAI_API_KEY"),
        cloud: Some(Cloud::Azure),
    },
    Provider {
        name: "bedrock",
        api: Api::Anthropic,
        url: "https://bedrock-runtime.REGION.amazonaws.com",
        key: Key::Variable("AWS_BEARER_TOKEN_BEDROCK"),
        cloud: Some(Cloud::Bedrock),
    },
    Provider {
        name: "vertex",
        api: Api::Anthropic,
        url: "https://REGION-aiplatform.googleapis.com/v1/projects/PROJECT/locations/REGION",
        key: Key::Command(&["gcloud", "auth", "print-access-token"]),
        cloud: Some(Cloud::Vertex),
    },
    hosted("gemini", Api::OpenaiChat, "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"),
    hosted("openrouter", Api::OpenaiChat, "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    hosted("deepseek", Api::OpenaiChat, "https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    hosted("mistral", Api::OpenaiChat, "https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    hosted("groq", Api::OpenaiChat, "https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    hosted("xai", Api::OpenaiChat, "https://api.x.ai/v1", "XAI_API_KEY"),
    hosted("together", Api::OpenaiChat, "https://api.together.xyz/v1", "TOGETHER_API_KEY"),
    hosted("cerebras", Api::OpenaiChat, "https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"),
    hosted("litellm", Api::OpenaiChat, "http://127.0.0.1:4000/v1", "LITELLM_API_KEY"),
    own_server("ollama", "http://127.0.0.1:11434/v1"),
    own_server("llama.cpp", "http://127.0.0.1:8080/v1"),
    own_server("vllm", "http://127.0.0.1:8000/v1"),
    own_server("lm-studio", "http://127.0.0.1:1234/v1"),
    OTHER,
];

/// Returns the first provider of `api`, which for Anthropic's and for Responses is the API's own vendor.
pub fn vendor_of(api: Api) -> &'static Provider {
    let found = ALL.iter().find(|provider| provider.api == api);
    found.unwrap_or(&OTHER)
}

const fn hosted(
    name: &'static str,
    api: Api,
    url: &'static str,
    key_variable: &'static str,
) -> Provider {
    Provider {
        name,
        api,
        url,
        key: Key::Variable(key_variable),
        cloud: None,
    }
}

const fn own_server(name: &'static str, url: &'static str) -> Provider {
    Provider {
        name,
        api: Api::OpenaiChat,
        url,
        key: Key::Optional,
        cloud: None,
    }
}

impl Provider {
    pub fn is_other(&self) -> bool {
        self.name == OTHER.name
    }

    /// Whether it is a program that the operator runs, and not a service.
    pub fn is_self_hosted(&self) -> bool {
        self.url.starts_with("http://")
    }

    /// A server of the operator's own often speaks several APIs, so it is taken to speak the one that is `needed`.
    pub fn default_api(&self, needed: Option<Api>) -> Api {
        match needed {
            Some(api) if self.is_self_hosted() => api,
            _ => self.api,
        }
    }

    pub fn default_url(&self, api: Api) -> String {
        if self.is_other() && api != Api::OpenaiChat {
            return api.vendor_url().to_string();
        }
        self.url.to_owned()
    }

    /// Adds the path at which this provider serves `api`, since consoles and logs often show a URL without it.
    pub fn complete_url(&self, url: BaseUrl, api: Api) -> BaseUrl {
        let path = url.url().path();
        let missing = match (self.cloud, api) {
            (Some(Cloud::Vertex), Api::OpenaiChat) if !path.contains("/endpoints/") => {
                "endpoints/openapi"
            }
            _ if path != "/" || self.is_other() => return url,
            (Some(Cloud::Azure), Api::Anthropic) => "anthropic",
            (Some(Cloud::Vertex), _) | (_, Api::Anthropic) => return url,
            (Some(Cloud::Azure | Cloud::Bedrock), _) => "openai/v1",
            (None, _) => self.url.splitn(4, '/').nth(3).unwrap_or_default(),
        };
        BaseUrl::try_from(url.join(missing.split('/')).to_string()).unwrap_or(url)
    }
}
