//! Tells from a model's URL who serves it.

use ratchetd_core::harness::{BaseUrl, Cloud};

/// The table's region for any endpoint that keeps data in one region, where all of those cost the same.
const REGIONAL: &str = "regional";

#[derive(Clone, Copy)]
pub enum Host<'a> {
    /// A provider of the table. The region is empty where it makes no difference.
    Provider {
        provider: &'static str,
        region: &'a str,
    },

    /// Any other host, which may pass requests on to a provider.
    Gateway,
}

impl<'a> Host<'a> {
    pub fn of(base_url: &'a BaseUrl, cloud: Option<Cloud>) -> Self {
        let url = base_url.url();
        let host = url.host_str().unwrap_or_default();
        let (provider, region) = match (cloud, host) {
            (Some(Cloud::Azure), _) => ("azure", ""),
            (Some(Cloud::Bedrock), _) => ("bedrock", aws_region(host)),
            (Some(Cloud::Vertex), _) if url.path().contains("/locations/global") => ("vertex", ""),
            (Some(Cloud::Vertex), _) => ("vertex", REGIONAL),
            (None, "api.anthropic.com") => ("anthropic", ""),
            (None, "api.cerebras.ai") => ("cerebras", ""),
            (None, "api.deepseek.com") => ("deepseek", ""),
            (None, "api.groq.com") => ("groq", ""),
            (None, "api.mistral.ai" | "codestral.mistral.ai") => ("mistral", ""),
            (None, "api.openai.com") => ("openai", ""),
            (None, _) if host.ends_with(".api.openai.com") => ("openai", REGIONAL),
            (None, "api.together.ai" | "api.together.xyz") => ("together", ""),
            (None, "api.x.ai") => ("xai", ""),
            (None, "generativelanguage.googleapis.com") => ("gemini", ""),

            (None, _) => return Self::Gateway,
        };
        Self::Provider { provider, region }
    }
}

/// Returns the region in a host such as `bedrock-runtime.eu-west-1.amazonaws.com`.
fn aws_region(host: &str) -> &str {
    let mut labels = host
        .split('.')
        .skip_while(|label| !label.starts_with("bedrock-runtime"));
    labels.nth(1).unwrap_or_default()
}
