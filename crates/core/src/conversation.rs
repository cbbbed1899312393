//! What passes between an agent and a model, in terms that no one vendor owns.

use std::borrow::Cow;
use std::ops::AddAssign;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

#[derive(Clone)]
pub struct Prompt<'a> {
    pub system: &'a str,
    pub messages: Vec<Message<'a>>,
    pub tools: Cow<'a, [ToolSpec]>,
    /// The JSON schema that the reply must follow.
    pub schema: Option<Value>,
}

impl<'a> Prompt<'a> {
    /// One question, to be answered in JSON.
    pub fn for_json(system: &'a str, question: String, schema: Value) -> Self {
        Self {
            system,
            messages: vec![Message::User(question.into())],
            tools: Cow::default(),
            schema: Some(schema),
        }
    }
}

/// The schema of an object that has all of these members and no other, which is all that vendors' strict modes take.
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
    /// From the user too.
    Image(&'a Image),
    /// What the agent answered in an earlier run of the thread.
    EarlierAnswer(&'a str),
    Assistant(&'a Reply),
    Tool(&'a ToolResult),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reply {
    /// The turn as the vendor wrote it. It holds opaque state, so it goes back unchanged.
    pub raw: Vec<Box<RawValue>>,
    pub text: String,
    pub calls: Vec<ToolCall>,
    pub finish: Finish,
    pub usage: Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    Complete,
    /// Stopped by the limit on output. Its calls must not run.
    CutOff,
    Declined,
    /// The model wants to be sent its own turn, to go on.
    Paused,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    /// `None` when the model wrote the call as text. Its result then goes back as text too.
    pub id: Option<String>,
    pub name: String,
    /// As the model wrote them, so perhaps not JSON.
    pub arguments: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    pub call_id: Option<String>,
    pub tool: String,
    /// Shared between the journal's entry and the conversation.
    pub output: Arc<str>,
    pub is_error: bool,
    /// The sources that it could not read whole, each with the reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<String>,
    /// All of it, if `output` is only its beginning.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub whole: Option<String>,
}

impl ToolResult {
    pub fn new(call: &ToolCall, output: String, is_error: bool) -> Self {
        Self {
            call_id: call.id.clone(),
            tool: call.name.clone(),
            output: output.into(),
            is_error,
            gaps: Vec::new(),
            whole: None,
        }
    }

    /// Up to `room` bytes from `offset`, and how to go on. It is the run's result with this `number`.
    pub fn page(&self, number: usize, offset: usize, room: usize) -> String {
        let whole = self.in_full();
        let (start, end) = (
            whole.floor_char_boundary(offset),
            whole.floor_char_boundary(offset.saturating_add(room)),
        );
        let rest = (end < whole.len()).then(|| {
            format!(
                "\n[{end} of {} bytes; go on with read_result, number {number}, offset {end}]",
                whole.len()
            )
        });
        whole[start..end].to_owned() + &rest.unwrap_or_default()
    }

    pub fn in_full(&self) -> &str {
        self.whole.as_deref().unwrap_or(&self.output)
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
    /// Why not.
    Unreadable(String),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Image {
    pub media_type: String,
    pub base64: String,
}

impl Image {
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

/// Token counts. No token is in two of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub input: u64,
    pub cached_input: u64,
    pub cache_write: u64,
    pub output: u64,
    /// `None` when the model has no price.
    pub cost_usd: Option<f64>,
    /// The server gave no counts, so these come from the size of the text.
    pub estimated: bool,
}

impl Usage {
    /// By a rough rule, for when no counts were reported, so that a limit on tokens still binds.
    pub fn estimate(bytes_read: usize, bytes_written: usize) -> Self {
        let [input, output] = [bytes_read, bytes_written].map(|bytes| bytes.div_ceil(4) as u64);
        Self {
            input,
            output,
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

/// `None` only if neither has a price.
pub fn add_costs(a: Option<f64>, b: Option<f64>) -> Option<f64> {
    a.into_iter().chain(b).reduce(|sum, cost| sum + cost)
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
