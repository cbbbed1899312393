//! What is known of a model without being told: its window, its output limit, its prices and whether it reads images.
//!
//! The facts are in `table.tsv`, which `update.py` makes from LiteLLM's price table. The same name has other limits
//! and prices elsewhere, so a model is looked up by its provider too.

mod provider;
mod table;

use ratchetd_core::harness::{BaseUrl, Cloud};

use self::provider::Host;
pub use self::table::Entry;

pub struct KnownModel {
    pub entry: Entry,
    /// Whether the host is only assumed to pass requests on to the entry's provider.
    pub is_behind_gateway: bool,
}

pub fn look_up(base_url: &BaseUrl, cloud: Option<Cloud>, name: &str) -> Option<KnownModel> {
    let name = name.to_lowercase();
    let host = Host::of(base_url, cloud);
    let entry = match host {
        Host::Provider { provider, region } => find(provider, region, &name),
        Host::Gateway => find_behind_gateway(&name),
    }?;
    Some(KnownModel {
        entry,
        is_behind_gateway: matches!(host, Host::Gateway),
    })
}

/// Finds the entry of that very name, or else the one for the same model under another date or alias.
fn find(provider: &str, region: &str, name: &str) -> Option<Entry> {
    let name = without_decoration(provider, name);
    let stem = stem(name);
    let mut versions: Vec<Entry> = table::entries(provider, |known| self::stem(known) == stem)
        .filter(|entry| entry.region.is_empty() || entry.region == region)
        .collect();
    // The best match comes last. Among mere guesses that is the most expensive, so that a budget holds.
    versions.sort_by(|a, b| {
        let rank = |entry: &Entry| {
            let is_undated = without_version(entry.name) == entry.name;
            (entry.name == name, is_undated, entry.region == region)
        };
        let by_price = a.output_price().total_cmp(&b.output_price());
        rank(a).cmp(&rank(b)).then(by_price)
    });
    versions.pop()
}

/// A model whose weights are not public can only come from its maker or a cloud, so a gateway pays their price.
/// Any other model may be served by anyone, at any price and with any window.
fn find_behind_gateway(name: &str) -> Option<Entry> {
    let (route, model) = name.rsplit_once('/').unwrap_or(("", name));
    let cloud = match route.split('/').next() {
        Some("azure" | "azure_ai") => Some("azure"),
        Some("vertex_ai") => Some("vertex"),
        Some("bedrock") => Some("bedrock"),
        _ if model.contains("anthropic.claude-") => Some("bedrock"),
        _ => None,
    };
    let from_cloud = cloud.and_then(|cloud| find(cloud, "", model));
    from_cloud.or_else(|| find(maker_of_closed_model(model)?, "", model))
}

fn maker_of_closed_model(name: &str) -> Option<&'static str> {
    match name.split('-').next()? {
        "claude" => Some("anthropic"),
        // Local servers answer to the two oldest names, for clients that know no others.
        "gpt" if matches!(name, "gpt-3.5-turbo" | "gpt-4") => None,
        "gpt" if name.starts_with("gpt-oss") => None,
        "gpt" | "o1" | "o3" | "o4" => Some("openai"),
        "gemini" => Some("gemini"),
        "grok" => Some("xai"),
        _ => None,
    }
}

/// Removes what a provider lets its callers put around a model's name.
fn without_decoration<'a>(provider: &str, name: &'a str) -> &'a str {
    match provider {
        "gemini" => name.trim_start_matches("models/"),
        "vertex" => name.trim_start_matches("google/"),
        // An ARN ends in the name.
        "bedrock" => name.rsplit('/').next().unwrap_or(name),
        // A fine-tuned model is `ft:<base>:<owner>:…`, and is priced by its base.
        "openai" => match name.match_indices(':').nth(1) {
            Some((end, _)) => &name[..end],
            None => name,
        },
        _ => name,
    }
}

/// Returns what the names of one model's versions share. Gateways write `4.5` where Anthropic writes `4-5`.
fn stem(name: &str) -> String {
    without_version(name).replace('.', "-")
}

/// Removes an ending such as `-20250929`, `-2025-08-07`, `@20250929`, `-latest` or Bedrock's `-v1:0`.
fn without_version(name: &str) -> &str {
    let mut name = name.split('@').next().unwrap_or(name);
    for pattern in ["-v#:#", "-latest", "-########", "-####-##-##"] {
        name = strip_ending(name, pattern).unwrap_or(name);
    }
    name
}

/// In `pattern`, `#` stands for any digit.
fn strip_ending<'a>(name: &'a str, pattern: &str) -> Option<&'a str> {
    let (start, ending) = name.split_at_checked(name.len().checked_sub(pattern.len())?)?;
    let mut pairs = ending.bytes().zip(pattern.bytes());
    let is_match = pairs.all(|(byte, wanted)| match wanted {
        b'#' => byte.is_ascii_digit(),
        _ => byte == wanted,
    });
    is_match.then_some(start)
}
