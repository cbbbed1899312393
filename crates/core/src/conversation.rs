//! What passes between an agent and a model, in terms that no one vendor owns.

use crate::review_finding::Finding;
use std::borrow::Cow;
use std::ops::AddAssign;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

/// Everything that is sent in one call of a model.
#[derive(Clone)]
pub struct Prompt<'a> {
    pub system: &'a str,
    pub messages: Vec<Message<'a>>,
    pub tools: Cow<'a, [ToolSpec]>,
    /// The JSON schema that the reply must follow.
    pub schema: Option<Value>,
}

impl<'a> Prompt<'a> {
    /// Makes a prompt of one question, which is to be answered in JSON.
    pub fn for_json(system: &'a str, question: String, schema: Value) -> Self {
        Self {
            system,
            messages: vec![Message::User(question.into())],
            tools: Cow::default(),
            schema: Some(schema),
        }
    }
}

/// Builds the schema of an object that has all of these members and no other. Vendors' strict modes accept only
/// such objects.
pub fn object_schema<'a>(members: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    let properties: Map<_, _> = members
        .into_iter()
        .map(|(name, schema)| (name.to_owned(), schema))
        .collect();
    let required = Vec::from_iter(properties.keys());
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

#[derive(Clone)]
pub enum Message<'a> {
    User(Cow<'a, str>),
    /// An image that the user attached.
    Image(&'a Image),
    /// What the agent answered in an earlier run of the thread.
    EarlierAnswer(&'a str),
    Assistant(&'a Reply),
    Tool(&'a ToolResult),
}

/// A tool as it is offered to a model. `parameters` is a JSON Schema.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

/// One turn of the model.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reply {
    /// The turn as the vendor wrote it. It holds opaque state, so it goes back unchanged.
    pub raw: Vec<Box<RawValue>>,
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub finish: Finish,
    pub usage: Usage,
}

/// Why the model stopped writing.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    Complete,
    /// The reply reached the limit on output. Its calls may be incomplete, and must not run.
    CutOff,
    Declined,
    /// The model continues when it is sent its own turn back.
    Paused,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// It is `None` when the model wrote the call as text. The result then goes back as text too.
    pub id: Option<String>,
    pub name: String,
    /// The arguments as the model wrote them, which may not be valid JSON.
    pub arguments: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub call_id: Option<String>,
    pub tool: String,
    /// What the model is shown. The journal's entry and the conversation share it.
    pub output: Arc<str>,
    pub is_error: bool,
    /// The sources that the tool could not read completely, each with the reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
    /// The full output, if `output` is only a part of it.
    #[serde(rename = "whole", default, skip_serializing_if = "Option::is_none")]
    pub full_output: Option<String>,
    /// An image that the model is shown with `output`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    /// The files of conventions that apply where the call worked, and that the model had not been given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conventions: Vec<String>,
    /// The finding that a reviewer's call reported.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finding: Option<Box<Finding>>,
}

impl ToolResult {
    pub fn new(call: &ToolCall, output: String, is_error: bool) -> Self {
        Self {
            call_id: call.id.clone(),
            tool: call.name.clone(),
            output: output.into(),
            is_error,
            gaps: Vec::new(),
            full_output: None,
            image: None,
            conventions: Vec::new(),
            finding: None,
        }
    }

    /// Returns up to `max_bytes` from `offset`, and tells the model how to read the rest.
    ///
    /// `number` is this result's position in the run, by which `read_result` finds it.
    pub fn page(&self, number: usize, offset: usize, max_bytes: usize) -> String {
        let text = self.in_full();
        let start = text.floor_char_boundary(offset);
        let end = text.floor_char_boundary(offset.saturating_add(max_bytes));
        let page = &text[start..end];
        if end == text.len() {
            return page.to_owned();
        }
        format!(
            "{page}\n[{end} of {} bytes; go on with read_result, number {number}, offset {end}]",
            text.len()
        )
    }

    pub fn in_full(&self) -> &str {
        self.full_output.as_deref().unwrap_or(&self.output)
    }
}

/// A file that came with a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Attachment {
    pub name: String,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Content {
    Text(String),
    Image(Image),
    /// The file could not be read, for this reason.
    Unreadable(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

impl Image {
    /// Anthropic refuses a longer side, which a screenshot of a whole page can have.
    pub const MAX_PIXELS: usize = 8_000;

    pub fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type, self.base64)
    }
}

/// One earlier request of a thread and the reply that it got.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Turn {
    pub request: String,
    pub reply: String,
}

/// The tokens that calls used, and their cost. No token is counted in two fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub cached_input: u64,
    pub cache_write: u64,
    pub output: u64,
    /// It is `None` when the model has no price.
    pub cost_usd: Option<f64>,
    /// Whether the counts come from the size of the text, because the server gave none.
    pub estimated: bool,
}

impl Usage {
    /// Estimates usage from the size of the text, so that a limit on tokens holds when no counts are reported.
    pub fn estimate(bytes_read: usize, bytes_written: usize) -> Self {
        const BYTES_PER_TOKEN: usize = 4;
        Self {
            input: bytes_read.div_ceil(BYTES_PER_TOKEN) as u64,
            output: bytes_written.div_ceil(BYTES_PER_TOKEN) as u64,
            estimated: true,
            ..Self::default()
        }
    }

    pub fn tokens(&self) -> u64 {
        [self.input, self.cached_input, self.cache_write, self.output]
            .into_iter()
            .fold(0, u64::saturating_add)
    }
}

/// A call that was paid for and gave no reply, as when it was cut off or cancelled.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LostCall {
    /// The model's name under `[models]`.
    pub model: String,
    pub usage: Usage,
}

/// Adds two costs. The sum is `None` only if neither is known.
pub fn add_costs(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a + b),
        _ => a.or(b),
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        self.input = self.input.saturating_add(other.input);
        self.cached_input = self.cached_input.saturating_add(other.cached_input);
        self.cache_write = self.cache_write.saturating_add(other.cache_write);
        self.output = self.output.saturating_add(other.output);
        self.cost_usd = add_costs(self.cost_usd, other.cost_usd);
        self.estimated = self.estimated || other.estimated;
    }
}
