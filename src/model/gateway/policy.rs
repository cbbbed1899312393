//! Refuses what would have the vendor reach the network, read what the account has stored, or charge unseen.
//!
//! Fields and tools are listed by what is allowed, because vendors keep adding others. Each refusal names what to put
//! in `engine.hosted_tools`.

use ratchetd_core::harness::Api;
use serde_json::{Map, Value};

use super::rejection::Rejection;
use crate::model::wire::{items, text};

/// The grant for images and files that the vendor fetches.
const URLS: &str = "urls";
/// The grant for files, prompts and conversations that the vendor keeps.
const STORED: &str = "stored";

const COMMON_FIELDS: &str = "model stream temperature top_p top_k tools tool_choice metadata service_tier \
    cache_control thinking";
const OPENAI_FIELDS: &str = "stream_options parallel_tool_calls reasoning store user safety_identifier top_logprobs \
    prompt_cache_key prompt_cache_retention prompt_cache_options";
/// After OpenAI's own come those that agents send to OpenRouter, vLLM and the like.
const CHAT_FIELDS: &str = "messages max_tokens max_completion_tokens n stop seed frequency_penalty presence_penalty \
    logit_bias logprobs response_format reasoning_effort verbosity prediction functions function_call \
    usage include_reasoning min_p repetition_penalty enable_thinking chat_template_kwargs promptCacheKey \
    reasoningSummary textVerbosity";
const RESPONSES_FIELDS: &str = "input instructions include max_output_tokens max_tool_calls text truncation \
    context_management client_metadata";
const ANTHROPIC_FIELDS: &str = "messages system max_tokens stop_sequences output_config output_format \
    context_management";

/// The engine runs these tools itself. A search for tools looks only among those of the request.
const CHAT_TOOLS: &str = "function custom";
const RESPONSES_TOOLS: &str =
    "function custom namespace local_shell shell apply_patch computer computer_use tool_search";
const ANTHROPIC_TOOLS: &str =
    "custom bash text_editor computer memory tool_search_tool_regex tool_search_tool_bm25";

/// These cost no more than the model's price says.
const ORDINARY_TIERS: &str = "auto default flex standard_only";

pub fn check(api: Api, body: &Value, granted: &[String]) -> Result<(), Rejection> {
    let policy = Policy { api, granted };
    for (name, value) in body.as_object().into_iter().flatten() {
        policy.check_field(name, value)?;
    }
    Ok(())
}

struct Policy<'a> {
    api: Api,
    granted: &'a [String],
}

impl Policy<'_> {
    fn check_field(&self, name: &str, value: &Value) -> Result<(), Rejection> {
        let require = |grant| self.require(grant, &format!("the field `{name:.80}`"));
        match name {
            _ if value.is_null() => Ok(()),
            // A lenient server would take "yes" for true, and stream without reporting its usage.
            "stream" if !value.is_boolean() => {
                Err(Rejection::invalid("`stream` must be true or false."))
            }
            "background" if *value == false => Ok(()),
            "background" => Err(Rejection::invalid(
                "a call in the background cannot be counted. Leave out `background`.",
            )),
            "tools" => self.check_tools(value),
            "messages" | "input" | "system" | "instructions" | "prediction" => {
                self.check_content(value)
            }
            "n" if *value != 1 => require(name),
            "service_tier" if !lists(ORDINARY_TIERS, text(value)) => require(name),
            "context_management" if self.api == Api::Anthropic => {
                // Anthropic leaves the cost of compaction out of a reply's totals.
                let only_clears = |edit: &Value| text(&edit["type"]).starts_with("clear_");
                if items(&value["edits"]).iter().all(only_clears) {
                    return Ok(());
                }
                self.require("compact", "compaction by the vendor")
            }
            _ if self.is_ordinary_field(name) => Ok(()),
            "mcp_servers" if value.as_array().is_some_and(Vec::is_empty) => Ok(()),
            "mcp_servers" => require("mcp"),
            "web_search_options" => require("web_search"),
            "container" => require("code_execution"),
            "previous_response_id" | "conversation" | "prompt" => require(STORED),
            _ => require(name),
        }
    }

    fn is_ordinary_field(&self, name: &str) -> bool {
        let of_api: &[&str] = match self.api {
            Api::OpenaiChat => &[OPENAI_FIELDS, CHAT_FIELDS],
            Api::OpenaiResponses => &[OPENAI_FIELDS, RESPONSES_FIELDS],
            Api::Anthropic => &[ANTHROPIC_FIELDS],
        };
        lists(COMMON_FIELDS, name) || of_api.iter().any(|list| lists(list, name))
    }

    fn check_tools(&self, tools: &Value) -> Result<(), Rejection> {
        if !tools.is_array() && !tools.is_null() {
            return Err(Rejection::invalid("`tools` must be a list."));
        }
        items(tools)
            .iter()
            .try_for_each(|tool| self.check_tool(tool))
    }

    fn check_tool(&self, tool: &Value) -> Result<(), Rejection> {
        let kind = match &tool["type"] {
            Value::String(kind) => kind.as_str(),
            Value::Null if self.api == Api::Anthropic && tool["name"].is_string() => "custom",
            _ => return Err(Rejection::invalid("each tool must have a `type`.")),
        };
        for key in tool.as_object().into_iter().flat_map(Map::keys) {
            check_case(key)?;
            // Proxies take Gemini's own tools from further keys, such as `google_search`.
            let is_ordinary = lists("type function custom cache_control strict", key);
            if self.api == Api::OpenaiChat && lists(CHAT_TOOLS, kind) && !is_ordinary {
                self.require(key, &format!("the key `{key:.80}` of a tool"))?;
            }
        }
        self.check_tools(&tool["tools"])?;

        let name = tool_name(kind);
        let run_by_engine = match self.api {
            Api::OpenaiChat => CHAT_TOOLS,
            Api::OpenaiResponses => RESPONSES_TOOLS,
            Api::Anthropic => ANTHROPIC_TOOLS,
        };
        let environment = &tool["environment"];
        let is_in_container =
            name == "shell" && !environment.is_null() && environment["type"] != "local";
        if lists(run_by_engine, name) && !is_in_container {
            return Ok(());
        }
        self.require(name, &format!("the vendor's own tool `{kind:.80}`"))
    }

    /// Looks through messages, at any depth, for whatever the vendor would have to fetch.
    fn check_content(&self, content: &Value) -> Result<(), Rejection> {
        let Some(part) = content.as_object() else {
            let mut parts = items(content).iter();
            return parts.try_for_each(|part| self.check_content(part));
        };
        let kind = text(&content["type"]);
        let is_bare_id = kind.is_empty() && part.keys().all(|key| key == "id" || key == "type");
        if kind == "item_reference" || (is_bare_id && part.contains_key("id")) {
            return self.require(STORED, "a reference to a stored item");
        }
        // The results of a granted tool come back in the history, with the addresses that it read.
        let mut web_tools = ["web_search", "web_fetch"].into_iter();
        if web_tools.any(|tool| kind.starts_with(tool) && self.grants(tool)) {
            return Ok(());
        }
        for (key, value) in part {
            check_case(key)?;
            match key.as_str() {
                _ if value.is_null() => {}
                // The model wrote these, and the vendor takes them as text.
                "input" if kind.ends_with("tool_use") => {}
                "arguments" | "action" | "annotations" | "citations" => {}
                "tools" => self.check_tools(value)?,
                "file_id" => self.require(STORED, "a file that the vendor stores")?,
                _ if is_address(key, value) => self.require(URLS, "an image or a file by URL")?,
                _ => self.check_content(value)?,
            }
        }
        Ok(())
    }

    fn grants(&self, name: &str) -> bool {
        self.granted.iter().any(|granted| granted == name)
    }

    fn require(&self, grant: &str, what: &str) -> Result<(), Rejection> {
        if self.grants(grant) {
            return Ok(());
        }
        Err(Rejection::invalid(format!(
            "{what} is not granted, since it could reach outside the sandbox or cost more than is counted. Turn it \
             off in the engine, or add \"{grant:.80}\" to engine.hosted_tools."
        )))
    }
}

fn lists(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|listed| listed == name)
}

/// Returns a tool's type without its version, so that a grant outlasts the versions.
fn tool_name(kind: &str) -> &str {
    let name = kind.split("_20").next().unwrap_or(kind);
    name.trim_end_matches("_preview")
        .trim_end_matches("_toolset")
}

fn is_address(key: &str, value: &Value) -> bool {
    let Some(value) = value.as_str().filter(|value| !value.starts_with("data:")) else {
        return false;
    };
    let key = key.to_ascii_lowercase();
    // A file's data may be bare Base64, which has no colon. OpenRouter also takes an address there.
    key.ends_with("url") || key.ends_with("uri") || (key == "file_data" && value.contains(':'))
}

/// Servers that are written in Go ignore the case of a key, so they would read one that these checks did not.
fn check_case(key: &str) -> Result<(), Rejection> {
    let lower = key.to_uppercase().to_lowercase();
    if lower != key && lists("type tools environment file_id", &lower) {
        return Err(Rejection::invalid(format!("write `{key}` as `{lower}`.")));
    }
    Ok(())
}
