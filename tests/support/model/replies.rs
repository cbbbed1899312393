//! A reply, in the form of each of the three model APIs.

use serde_json::{Value, json};

pub struct ToolCall<'a> {
    pub id: String,
    pub name: &'a str,
    pub arguments: &'a str,
}

/// Each method returns a response's body, and the items that the next request must send back.
pub struct Reply<'a> {
    pub marker: String,
    pub words: Option<String>,
    pub calls: Vec<ToolCall<'a>>,
}

impl Reply<'_> {
    pub fn as_chat_completion(&self) -> (Value, Vec<Value>) {
        let mut message = json!({ "role": "assistant", "content": self.words, "tool_calls": null, "extra_content": { "signature": self.marker } });
        if !self.calls.is_empty() {
            let calls = self.calls.iter().map(|call| {
                let function = json!({ "name": call.name, "arguments": call.arguments });
                json!({ "id": call.id, "type": "function", "function": function })
            });
            message["tool_calls"] = calls.collect();
        }
        let usage = json!({ "prompt_tokens": 100, "prompt_tokens_details": { "cached_tokens": 40 }, "completion_tokens": 10 });
        let body =
            json!({ "choices": [{ "message": message, "finish_reason": "stop" }], "usage": usage });
        // One change is allowed: arguments that are not a JSON object come back as `{}`.
        for (index, call) in self.calls.iter().enumerate() {
            if !matches!(call.arguments.parse(), Ok(Value::Object(_))) {
                message["tool_calls"][index]["function"]["arguments"] = json!("{}");
            }
        }
        if self.calls.is_empty() {
            message.as_object_mut().unwrap().remove("tool_calls");
        }
        (body, vec![message])
    }

    pub fn as_response(&self) -> (Value, Vec<Value>) {
        let mut output = vec![
            json!({ "type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": self.marker }),
        ];
        if let Some(words) = &self.words {
            let content = json!([{ "type": "output_text", "text": words, "annotations": [] }]);
            output.push(json!({ "type": "message", "id": self.marker, "role": "assistant", "status": "completed", "content": content }));
        }
        for ToolCall {
            id,
            name,
            arguments,
        } in &self.calls
        {
            output.push(json!({ "type": "function_call", "id": self.marker, "call_id": id, "name": name, "arguments": arguments }));
        }
        let usage = json!({ "input_tokens": 100, "input_tokens_details": { "cached_tokens": 40 }, "output_tokens": 10 });
        let body =
            json!({ "status": "completed", "error": null, "output": output, "usage": usage });
        (body, output)
    }

    pub fn as_anthropic_message(&self) -> (Value, Vec<Value>) {
        let mut content =
            vec![json!({ "type": "thinking", "thinking": "", "signature": self.marker })];
        if let Some(words) = &self.words {
            content.push(json!({ "type": "text", "text": words }));
        }
        for call in &self.calls {
            let input: Value = call.arguments.parse().unwrap();
            content.push(
                json!({ "type": "tool_use", "id": call.id, "name": call.name, "input": input }),
            );
        }
        let usage = json!({ "input_tokens": 60, "cache_read_input_tokens": 40, "cache_creation_input_tokens": null, "output_tokens": 10 });
        let body = json!({ "content": content, "stop_reason": "end_turn", "usage": usage });
        (
            body,
            vec![json!({ "role": "assistant", "content": content })],
        )
    }
}
