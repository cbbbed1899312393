//! The ways in which a server differs from the API that it speaks.
//!
//! No list of servers could keep up with them, and a gateway hides which one is behind it. So a request starts in the
//! API's own form. If the refusal names something that has another form, the request is sent again in that one.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use regex::RegexSet;

use super::error::Refusal;
use super::request::Request;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Quirk {
    NoStreamOptions,
    /// OpenAI streams some models only to organisations that it has verified.
    NoStream,
    /// OpenAI's models that do not reason refuse to be asked for their encrypted reasoning.
    NoEncryptedReasoning,
    NoCacheKey,
    /// The clouds take Anthropic's `cache_control` only on a block.
    CacheOnBlock,
    NoCache,
    /// OpenAI's reasoning models refuse `max_tokens`.
    MaxCompletionTokens,
    /// The model cannot write as much as we ask for by default on Anthropic's API.
    ShortReplies,
    /// DeepSeek has only a JSON mode.
    NoJsonSchema,
    NoJsonMode,
    /// DeepSeek wants `reasoning_content` on every turn of the assistant, also on those that it did not write.
    ReasoningOnEveryTurn,
    /// Some servers refuse fields that they wrote themselves.
    StandardFieldsOnly,
    /// Mistral and some chat templates refuse a user's message after a tool's result, or after another user's message.
    AlternatingRoles,
    NoSystemRole,
    /// Older Claude models take a number of tokens for thinking, and no effort.
    ThinkingBudget,
    /// Signed or encrypted reasoning is no longer accepted, as after a change of key.
    StaleReasoning,
    /// One of the conversation's images was refused, or the model reads none.
    RefusedImage,
}

/// The words by which a refusal shows each quirk. The first that would change the request is tried first.
const SIGNS: &[(Quirk, &str)] = &[
    (Quirk::NoStreamOptions, r"stream_options|include_usage"),
    (
        Quirk::NoStream,
        r"verified to stream|(support\w*|allow\w*|use).{0,40}\bstream(ing)?\b|\bstream(ing)?\b.{0,40}(support|allowed|available|enabled)|withresponsestream",
    ),
    (
        Quirk::StaleReasoning,
        r"invalid_encrypted_content|could not be (verified|decrypted)|invalid .?signature|different conversation",
    ),
    (
        Quirk::NoEncryptedReasoning,
        r"encrypted.content|\binclude\b",
    ),
    (Quirk::NoCacheKey, r"prompt_cache_key"),
    (Quirk::CacheOnBlock, r"cache_control"),
    (Quirk::NoCache, r"cache_control|prompt caching"),
    (Quirk::MaxCompletionTokens, r"max_completion_tokens"),
    (
        Quirk::ThinkingBudget,
        r"adaptive|support the effort|output_config\.effort: extra",
    ),
    (
        Quirk::ShortReplies,
        r"max_tokens.{0,80}(maximum|less than|at most|range)",
    ),
    (Quirk::NoJsonSchema, JSON_SIGNS),
    (Quirk::NoJsonMode, JSON_SIGNS),
    (
        Quirk::ReasoningOnEveryTurn,
        r"reasoning_content.*(passed back|is missing|is required)|missing .?reasoning_content",
    ),
    (
        Quirk::AlternatingRoles,
        r"unexpected role|expected last role|must alternate|successive user|invalid_request_message_order",
    ),
    (
        Quirk::NoSystemRole,
        r"not support 'system'|system (role|message)s? (is |are )?not supported|developer instruction is not enabled",
    ),
    (
        Quirk::StandardFieldsOnly,
        r"reasoning_content|is unsupported|extra (inputs|fields)|unknown (field|parameter|name)|unrecognized|additional properties",
    ),
    (Quirk::RefusedImage, r"image|multimodal|\bvision\b"),
];
const JSON_SIGNS: &str = r"json.?(schema|object|mode)|response.format|text\.format|output_config|output.format|structured.output";

static SIGN_PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new(SIGNS.iter().map(|(_, sign)| sign)).expect("the patterns are valid")
});

impl Quirk {
    /// Whether `words`, which are in lower case, hold a sign of this quirk.
    pub fn is_shown_by(self, words: &str) -> bool {
        let mut signs = SIGN_PATTERNS.matches(words).into_iter();
        signs.any(|index| SIGNS[index].0 == self)
    }
}

/// The quirks of one model on one server.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dialect(BTreeSet<Quirk>);

impl Dialect {
    pub fn has(&self, quirk: Quirk) -> bool {
        self.0.contains(&quirk)
    }

    pub fn with(mut self, quirk: Quirk) -> Self {
        self.0.insert(quirk);
        self
    }

    pub fn enforces_schemas(&self) -> bool {
        !self.has(Quirk::NoJsonSchema)
    }

    /// Adds the quirks of `other` that are about the server. The rest are about one conversation.
    pub fn learn_from(&mut self, other: &Self) {
        let is_lasting =
            |quirk: &&Quirk| !matches!(quirk, Quirk::StaleReasoning | Quirk::RefusedImage);
        self.0.extend(other.0.iter().filter(is_lasting));
    }
}

/// Returns the dialect in which to send a refused request again, if the refusal shows one.
///
/// Each has one more quirk than the last, so the tries come to an end.
pub fn adapt(request: &Request<'_>, refusal: &Refusal) -> Option<Dialect> {
    if !refusal.may_be_about_form() {
        return None;
    }
    let refused_body = request.body();
    for index in SIGN_PATTERNS.matches(refusal.words()) {
        let (quirk, _) = SIGNS[index];
        let adapted = Request {
            dialect: request.dialect.clone().with(quirk),
            ..*request
        };
        if adapted.body() != refused_body || adapted.is_streamed() != request.is_streamed() {
            tracing::info!(model = %request.model.name, ?quirk, "the request is sent again in another form");
            return Some(adapted.dialect);
        }
    }
    None
}
