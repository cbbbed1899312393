//! The markers that models write, as their chat templates define them.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use crate::text::join;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Marker {
    Fence,
    CodeSpan,
    /// The start of JSON or of a Python list, which may be a call with no tag around it.
    Data,
    ReasoningStart,
    ReasoningEnd,
    /// The header of a message in gpt-oss's Harmony format.
    Harmony,
    Call,
    SpecialToken,
}

/// Where two patterns match at one place, the first wins.
const MARKERS: &[(Marker, &str)] = &[
    (Marker::Fence, FENCE),
    (Marker::CodeSpan, r"``[^\n]+?``|`[^`\s][^`\n]*`"),
    (
        Marker::Data,
        r#"(?:\[\s*)?\{\s*(?:["']|name:)|\[\s*"|\[[A-Za-z0-9_-]+\("#,
    ),
    (Marker::ReasoningStart, REASONING_START),
    (Marker::ReasoningEnd, REASONING_END),
    (Marker::Harmony, HARMONY),
    (Marker::Call, CALL_START),
    (Marker::Call, XML_CALL_START),
    (Marker::SpecialToken, SPECIAL_TOKEN),
    // A server that took the call itself may leave this behind.
    (Marker::SpecialToken, "(?m:^</tool_call>)"),
];

/// People who write for Slack also open a fence at the end of a sentence.
pub const FENCE: &str =
    r"(?m:^[ \t>]*(?:[-*+] |[0-9]+[.)] )?(?:`{3,}[^`\n]*|~{3,}[^~\n]*)$| ```[a-z]*$)";

pub const REASONING_START: &str = r"(?x:
      (?i: <(?:seed:|mm:)?think> | <thinking> | <thought> | <reasoning> | <(?:reasoning_)?scratchpad> )
    | <\|think\|>                                               # Solar
    | <unused94>(?:thought)?                                    # MedGemma
    | \[THINK\]                                                 # Mistral
    | ◁think▷                                                   # Kimi
    | <\|channel>(?:thought)?                                   # Gemma
    | <\|START_THINKING\|>                                      # Cohere
    | <\|inner_prefix\|>                                        # Apertus
    | <\|begin_of_thought\|>                                    # OpenThinker
)";

pub const REASONING_END: &str = r"(?x:
      (?i: </(?:seed:|mm:)?think> | </thinking> | </thought> | </reasoning> | </(?:reasoning_)?scratchpad> )
    | <\|end\|>\s*<\|begin\|>assistant | <unused95>             # Solar, MedGemma
    | \[/THINK\] | ◁/think▷ | <channel\|> | <\|END_THINKING\|> | <\|inner_suffix\|> | <\|end_of_thought\|>
    | \[BEGIN\ FINAL\ RESPONSE\]                                # Apriel
)";

/// The reasoning tags that are ordinary words. Prompts and XML documents use them too.
pub const WORD_TAGS: [&str; 4] = ["thinking", "thought", "reasoning", "scratchpad"];

/// Granite 3.2 marks its reasoning with sentences. People write the first one too, so only the pair counts.
pub const SPOKEN_REASONING: &str =
    r"\A\s*Here(?: is|'s) my thought process:(?s:.*?)Here(?: is|'s) my response:";

/// Open WebUI folds reasoning into HTML at the start of a reply.
pub const FOLDED_REASONING: &str =
    r#"\A(?:\s*<details\s[^>]*type=["']reasoning["'](?s:.*?)(?:</details>|\z))+"#;

/// Reasoning whose opening marker is ordinary words, so that it counts only at the start of a reply.
pub const UNTAGGED_REASONING_START: &str =
    r"\A\s*(?:Here are my reasoning steps:|analysis(?:We|The|User|I|Need|Let|Okay)[ ':,])";

/// A server that drops special tokens leaves the role and the channel as one word.
pub const HARMONY: &str = r"(?x:
      <\|start\|>assistant | <\|channel\|> | (?:analysis|commentary|final)<\|message\|>
    | assistant(?:analysis|commentary|final)
    | (?:assistant\ |analysis\ |commentary\ )?to=functions\.
)";

/// How a Harmony reply begins when its special tokens were dropped: the header runs into the message.
pub const PLAIN_HARMONY_START: &str = r"(?x: \A\s* (?:
      (?:analysis|commentary)[^\s:,._/-] | assistant(?:analysis|commentary|final)
    | (?:analysis|commentary|assistant)\ to=
))";

pub const CALL_START: &str = r"(?x:
      <(?:minimax:|seed:|longcat_)?tool_calls?>                 # Hermes, Qwen, GLM, MiniMax, Seed, Jamba, Hunyuan
    | <(?:[a-z]+:)?function_calls?>                             # Granite, OLMo, and wrappers of <invoke>
    | <TOOLCALL>                                                # Nemotron
    | \[TOOL_CALLS\]                                            # Mistral
    | \[TOOL_REQUEST\]                                          # LM Studio
    | <\|python_(?:tag|start)\|>                                # Llama
    | <｜tool▁calls?▁begin｜> | <[｜|]+DSML[｜|]+\ ?(?:function_|tool_)?calls>  # DeepSeek
    | <\|tool_calls_section_begin\|> | <\|tool_call_begin\|>    # Kimi
    | <\|tool_call> | <start_function_call>                     # Gemma
    | <\|tool_calls?\|> | functools\[                           # Granite, Phi
    | <\|START_ACTION\|>                                        # Cohere
    | <\|tool_call_start\|>                                     # LFM
    | <\|tools_prefix\|>                                        # Apertus
    | <\|action_start\|>(?:\s*<\|plugin\|>)?                    # InternLM
    | \]<\]minimax\[>\[
)";

/// The tool's name follows this.
pub const XML_CALL_START: &str =
    r#"(?:<function=|<(?:[a-z]+:|[｜|]+DSML[｜|]+ ?)?(?:invoke|function) name=["']?)"#;

pub const CALL_END: &str = r"(?x:
      </(?:minimax:|seed:|longcat_)?tool_calls?> | </(?:[a-z]+:)?function_calls?> | </TOOLCALL> | </function>
    | <｜tool▁calls?▁end｜> | </[｜|]+DSML[｜|]+\ ?(?:function_|tool_)?calls>
    | <\|tool_calls_section_end\|> | <\|tool_call_end\|> | <tool_call\|> | <end_function_call> | <\|/tool_calls?\|>
    | (?:\]<\]minimax\[>\[)</tool_call> | \[END_TOOL_REQUEST\]
)";

pub const SPECIAL_TOKEN: &str = r"(?x:
      <\|(?:im_start|begin)\|>assistant | <\|start_header_id\|>assistant | <(?:start_of_turn|\|turn)>model
    | <\|[A-Za-z_]+\|> | <｜[A-Za-z_▁]+｜>
    | <end_of_turn> | <turn\|> | <\|tool_response> | <start_function_response> | <(?:seed:)?eos> | \[e~\[
    | \[END\ FINAL\ RESPONSE\] | </s>\s*\z
)";

/// The tags that Hunyuan, Granite and ERNIE put around a whole answer.
pub const ANSWER_WRAPPERS: [(&str, &str); 2] =
    [("<answer>", "</answer>"), ("<response>", "</response>")];

/// Finds the first marker that starts at or after `from`.
pub fn next_marker(text: &str, from: usize) -> Option<(Marker, Range<usize>)> {
    static ANY: LazyLock<Regex> = LazyLock::new(|| {
        let groups = MARKERS.iter().map(|(_, pattern)| format!("({pattern})"));
        compile(&join(groups, "|"))
    });
    let groups = ANY.captures_at(text, from)?;
    let mut rows = MARKERS.iter().zip(groups.iter().skip(1));
    rows.find_map(|((marker, _), group)| Some((*marker, group?.range())))
}

pub fn compile(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

/// Moves `rest` past what `pattern` matches, and says whether it did. The pattern must start with `\A`.
pub fn skip(rest: &mut &str, pattern: &Regex) -> bool {
    let Some(found) = pattern.find(rest) else {
        return false;
    };
    *rest = &rest[found.end()..];
    true
}

/// Moves `rest` past what `pattern` matches, and returns its first group. The pattern must start with `\A`.
pub fn take<'a>(rest: &mut &'a str, pattern: &Regex) -> Option<&'a str> {
    let groups = pattern.captures(rest)?;
    let first = groups.get(1)?.as_str();
    *rest = &rest[groups.get(0)?.end()..];
    Some(first)
}

/// Moves `rest` past white space and `token`, if that comes next, and says whether it did.
pub fn eat(rest: &mut &str, token: &str) -> bool {
    let Some(after) = rest.trim_start().strip_prefix(token) else {
        return false;
    };
    *rest = after;
    true
}

/// Declares a regular expression that is compiled at its first use. The text is a format string.
macro_rules! pattern {
    ($name:ident, $($format:tt)+) => {
        static $name: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| $crate::markup::formats::compile(&std::fmt::format(format_args!($($format)+))));
    };
}
pub(super) use pattern;
