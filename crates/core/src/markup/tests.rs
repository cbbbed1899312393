use serde_json::{Value, json};

use super::*;

/// Each of these answers `Hello.`, and has `secret` in its reasoning.
pub const REASONING: &[&str] = &[
    "<think>secret</think>\n\nHello.",
    "secret\n</think>\n\nHello.",
    "secret</think>Hello.",
    "secret\n  </think>\nHello.",
    "<think> a secret</think>Hello.\n</tool_call>",
    "They ask what <think> does, a secret.</think>Hello.",
    "A secret here </think>Hello.",
    "secret\n</think> Hello.",
    "A secret here </think> Hello.",
    "A secret. So I answer. </think> Hello.",
    "<|think|>secret<|end|><|begin|>assistant<|content|>Hello.<|end|>",
    "secret<|end|><|begin|>assistant<|content|>Hello.",
    "<unused94>thought\nsecret<unused95>Hello.",
    "<REASONING_SCRATCHPAD>secret</REASONING_SCRATCHPAD>Hello.",
    "<scratchpad>secret</scratchpad>Hello.",
    "<Think>secret</Think>Hello.",
    "<details type=\"reasoning\" done=\"true\">\n<summary>Thought</summary>\n> secret\n</details>\nHello.",
    "secret\n<tool_call>{\"name\": \"read_file\", \"arguments\": {}}</tool_call></think>Hello.",
    "secret, so reply with </think>\n\nHello.",
    "secret, so reply with </think> \r\nHello.",
    "A secret in docs/</think>\n\nHello.",
    "A secret: </think>\n\nHello.",
    "secret\n    </think>\n\nHello.",
    "secret The user asks about <think>, fine.</think>Hello.",
    "secret Do they mean <think>? Fine.</think>Hello.",
    "secret about <think>, so reply with </think>\n\nHello.",
    "secret about <think>/<answer>.\nFine.</think>\n\nHello.",
    "secret\n```py\nunclosed\nOk done.</think>\n\nHello.",
    "secret\n```py\nunclosed\nOk done.</think>Hello.",
    "secret\n```py\nsub('<think>.*</think>')\nThe <think> tag, so</think>\n\nHello.",
    "secret\n<tool_call>{\"name\": …\nOk done.</think>\n\nHello.",
    "secret\n</thought>\n\nHello.",
    "<think> secret </think> Hello.",
    "I say \"secret\"</think>Hello.",
    "<think>secret</think><think>secret</think>Hello.",
    "secret</think>secret</think>Hello.",
    "<think>secret</think>Hello.</think>",
    "Hello.\n<think>secret, and cut o",
    "<think>The `</think>` tag is a secret.</think>Hello.",
    "A secret about the <think> tag.</think>Hello.",
    "secret\n```py\nunclosed\n</think>\nHello.",
    "secret\n```\ncode\n```</think>Hello.",
    "secret\n<tool_call>{\"name\": \"read_file\", \"arguments\": {}}</tool_call>\nNo.\n</think>\nHello.",
    "secret\n<tool_call>{\"name\": …\n</think>\nHello.",
    "<thinking>secret</thinking>Hello.",
    "<thought>secret</thought>Hello.",
    "<reasoning>secret</reasoning><reasoning> secret</reasoning>Hello.",
    "[THINK]secret[/THINK]Hello.</s>",
    "◁think▷secret◁/think▷Hello.<|im_end|>",
    "<seed:think>secret</seed:think>Hello.<seed:eos>",
    "secret</mm:think>Hello.[e~[",
    "<|channel|>analysis<|message|>secret<|end|><|start|>assistant<|channel|>final<|message|>Hello.<|return|>",
    "<|channel|>analysis<|message|>my_assistantfinal.md is secret<|end|><|start|>assistant<|channel|>final<|message|>Hello.",
    "secret<|end|><|start|>assistant<|channel|>final<|message|>Hello.",
    "analysisWe have a secret.assistantfinalHello.",
    "analysisWe have a secret.assistantanalysis more secret.assistantfinalHello.",
    "analysisSecret secret.assistantanalysisMore secret.assistantfinalHello.",
    "<|channel>thought\nsecret\n<channel|>Hello.<turn|>",
    "<|START_THINKING|>secret<|END_THINKING|><|START_RESPONSE|>Hello.<|END_RESPONSE|>",
    "<|START_THINKING|>secret<|START_TEXT|>Hello.<|END_TEXT|>",
    "Here is my thought process: secret\nHere is my response: Hello.",
    "<think>secret</think><response>Hello.</response>",
    "<think>\nsecret\n</think>\n<answer>\nHello.\n</answer>",
    "<answer>Hello.</answer>",
    "Here are my reasoning steps:\nsecret\n[BEGIN FINAL RESPONSE]\nHello.\n[END FINAL RESPONSE]<|end|>",
    "<|inner_prefix|>secret<|inner_suffix|>Hello.",
    "secret</think>Hello.<｜end▁of▁sentence｜>",
];

/// Each of these calls `read_file` with the path `42` and the limit 7. `$ARGUMENTS` stands for those as JSON.
const CALLS: &[&str] = &[
    r#"{"name": "read_file", "arguments": $ARGUMENTS}"#,
    r#"[{"name": "read_file", "parameters": $ARGUMENTS}]"#,
    "{'name': 'read_file', 'arguments': {'path': '42', 'limit': 7}}",
    "<tool_call>\n{\"name\": \"read_file\", \"arguments\": $ARGUMENTS}\n</tool_call>",
    "<tool_call>\n```json\n{\"name\": \"read_file\", \"arguments\": $ARGUMENTS}\n```\n</tool_call>",
    "<tool_call>\n<function=read_file>\n<parameter=path>\n42\n</parameter>\n<parameter=limit>\n7\n</parameter>\n</function>\n</tool_call>",
    "<function=read_file><parameter=path>42</parameter><parameter=limit>7</parameter></function></tool_call>",
    "<tool_call>read_file\n<arg_key>path</arg_key>\n<arg_value>42</arg_value>\n<arg_key>limit</arg_key>\n<arg_value>7</arg_value>\n</tool_call>",
    r#"[TOOL_CALLS][{"name": "read_file", "arguments": $ARGUMENTS, "id": "abcdefghi"}]</s>"#,
    "[TOOL_REQUEST]\n{\"name\": \"read_file\", \"arguments\": $ARGUMENTS}\n[END_TOOL_REQUEST]",
    "[TOOL_CALLS]read_file$ARGUMENTS",
    "[TOOL_CALLS]read_file[CALL_ID]abcdefghi[ARGS]$ARGUMENTS",
    r#"<|python_tag|>{"type": "function", "name": "read_file", "parameters": $ARGUMENTS}<|eom_id|>"#,
    r#"<|python_tag|>read_file.call(path="42", limit=7)"#,
    "<function=read_file>$ARGUMENTS</function>",
    r#"[read_file(path="42", limit=7)]"#,
    "<|tool_call_start|>[read_file(path='42', limit=7)]<|tool_call_end|>",
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>read_file\n```json\n$ARGUMENTS\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>read_file<｜tool▁sep｜>$ARGUMENTS<｜tool▁call▁end｜><｜tool▁calls▁end｜>",
    "<｜DSML｜function_calls>\n<｜DSML｜invoke name=\"read_file\">\n<｜DSML｜parameter name=\"path\" string=\"true\">42</｜DSML｜parameter>\n<｜DSML｜parameter name=\"limit\" string=\"false\">7</｜DSML｜parameter>\n</｜DSML｜invoke>\n</｜DSML｜function_calls>",
    "<|tool_calls_section_begin|><|tool_call_begin|>functions.read_file:0<|tool_call_argument_begin|>$ARGUMENTS<|tool_call_end|><|tool_calls_section_end|>",
    "<minimax:tool_call>\n<invoke name=\"read_file\">\n<parameter name=\"path\">42</parameter>\n<parameter name=\"limit\">7</parameter>\n</invoke>\n</minimax:tool_call>",
    "]<]minimax[>[<tool_call>\n]<]minimax[>[<invoke name=\"read_file\">]<]minimax[>[<path>42]<]minimax[>[</path>]<]minimax[>[<limit>7]<]minimax[>[</limit>]<]minimax[>[</invoke>\n]<]minimax[>[</tool_call>",
    "<|channel|>commentary to=functions.read_file <|constrain|>json<|message|>$ARGUMENTS<|call|>",
    "<|start|>assistant to=functions.read_file<|channel|>commentary json<|message|>$ARGUMENTS<|call|>",
    "assistantcommentary to=functions.read_file json$ARGUMENTS",
    "assistantcommentary to=functions.read_filejson$ARGUMENTS",
    "<|tool_call>call:read_file{path:<|\"|>42<|\"|>,limit:7}<tool_call|><|tool_response>",
    "<start_function_call>call:read_file{path:<escape>42<escape>,limit:7}<end_function_call>",
    r#"functools[{"name": "read_file", "arguments": $ARGUMENTS}]"#,
    r#"<|tool_call|>[{"name": "read_file", "arguments": $ARGUMENTS}]<|/tool_call|>"#,
    r#"<function_call> {"name": "read_file", "arguments": $ARGUMENTS}"#,
    r#"<|START_ACTION|>[{"tool_call_id": "0", "tool_name": "read_file", "parameters": $ARGUMENTS}]<|END_ACTION|>"#,
    r#"<TOOLCALL>[{"name": "read_file", "arguments": $ARGUMENTS}]</TOOLCALL>"#,
    r#"<|tools_prefix|>[{"read_file": $ARGUMENTS}]<|tools_suffix|>"#,
    r#"<|action_start|><|plugin|>{"name": "read_file", "parameters": $ARGUMENTS}<|action_end|>"#,
];

const CALL: &str = r#"{"name": "read_file", "arguments": {"path": "a", "limit": 7}}"#;

pub const ANSWERS: &[&str] = &[
    "  All green.\r\n\n",
    "Strip the </think> tag.",
    "Strip the </think> XML tag.",
    "Use this prompt:\n<Scratchpad>\nWhy.\n</Scratchpad>\nThen run it.",
    "<details><summary>Log</summary>Fine.</details>",
    "<tools>\n{\"name\": \"read_file\", \"description\": \"\", \"parameters\": {\"properties\": {}}}\n</tools>",
    "Gemma writes:\n```tool_code\nread_file(path=\"a\")\n```",
    "A Hermes call looks like this:\n\n<tool_call>\n{\"name\": \"read_file\", \"arguments\": {}}\n</tool_call>\n\nThe server parses it.",
    "Two:\n<function=read_file>{}</function>\n<function=read_file>{}</function>\nThe server parses them.",
    "So:\n<|channel|>commentary to=functions.read_file<|message|>{}<|call|>\nThe server parses it.",
    "The reply ends with </think>",
    "Split on </think> and keep the rest.",
    "<think> tags hold reasoning, and </think> closes them.",
    "Qwen writes <think>its reasoning</think> first.",
    "Look for \"</think>\" or (<think>) or **<tool_call>**.",
    "Use `<think>` and `</think>`, or ``<tool_call>{`a`}``.",
    "Tags:\n- <think>\n- </think>\n- <tool_call>\n1. [TOOL_CALLS]\n\n| <|im_end|> | stop |",
    "So:\n```\n<think>\na\n</think>\n<tool_call>{\"name\": \"read_file\", \"arguments\": {}}</tool_call>\n```\nDone.",
    "So:\n~~~xml\n<function=read_file>{}</function>",
    "So:\n\n    <tool_call>{\"name\": \"read_file\", \"arguments\": {}}</tool_call>",
    "It wrote:\n> <tool_call>{\"name\": \"read_file\", \"arguments\": {}}</tool_call>",
    r#"It writes <tool_call>{"name": "read_file", "arguments": {}}</tool_call> and stops."#,
    "It writes <tool_call><function=x> first.",
    "[TOOL_CALLS] begins a call, and <|im_end|> ends a turn.",
    "The header has to=functions.read_file in it, then assistantfinal follows.",
    r#"{"pass": false, "why": "It posted x.</think>y <tool_call>{\"name\": \"read_file\"}<|im_end|>"}"#,
    "Verdict:\n{\n  \"notes\": [1, true, \"a.</think>b\"]\n}",
    r#"Call it so: {"name": "read_file", "arguments": {}}"#,
    "Call it so:\n```json\n{\"name\": \"read_file\", \"arguments\": {}}\n```",
    r#"{"name": "my-package", "arguments": []}"#,
    r#"{"name": "read_file"}"#,
    r#"{"name": "read_file", "uses": 3}"#,
    "[the guide](a.md) has it",
    "[read_file()](a.md) has it",
    "</think> appears when the template opens the block.",
    "<think> appears in Qwen's replies.",
    "Set reply_to=functions.notify and retry.",
    "```python\nread_file(path=\"a\")\n```",
    "```\n<function=read_file>{}</function>\n```",
    "Like so: ```\n<function=read_file>{}</function>\n```",
    "It sent\n{\"name\": \"read_file\", \"arguments\": {}}\nand stopped.",
    "analysisResult is null.",
    "Here is my thought process: it is a race.",
    "<response><status>ok</status></response>",
    "<doc>\n  <reasoning>why</reasoning>\n</doc>",
    "It is <s>gone</s>",
    "Step 1: keep this. The file is docs/my_assistantfinal.md and done.",
    "analysis of docs/my_assistantanalysis.md is done.",
    "Step 1: split on the closing </think> (see template). Step 2.",
    "Step 1: split. <think> (see template) comes first. Step 2.",
    "Step 1: stop on <|im_end|> (see template). Step 2.",
    "Use this prompt:\n<reasoning>\nWhy it holds.\n</reasoning>\nThen run it.",
    "Use this prompt. <thought>Why.</thought><thinking>How.</thinking> Then run it.",
    "Like so:\n<reasoning effort=\"low\">\nWhy.\n</reasoning>\nDone.",
    "Close it with </reasoning>\nThen run it.",
    "It ends so:\n```\nDone.\n</think>\n\nHi.\n```\nAnd:\n```py\nx=1\n```",
    "It ends so:\n```\n</think>\n```py\nx=1\n```\n```",
    "It ends so:\n````\n</think>\n```py\n````\nDone.",
    "So:\n```\n<think>\na\n</think>\nand cut o",
    "So:\n\n    <think>\n    a\n    </think>\n\nDone.",
    "Split on `</think>`\nor on `Done.</think>Hi` and `x`.",
    "Split on `</think>` but not on a ` sign.",
    "The form is <think>why</think>\nor, padded, <think> why </think>\nDone.",
    "The tags are <think> and </think>\nDone.",
    "Stop at:\n- </think>\n- <|im_end|>\n\nDone.",
];

pub fn tools() -> Vec<ToolSpec> {
    let properties =
        json!({ "path": { "type": "string" }, "limit": { "type": ["integer", "null"] } });
    vec![ToolSpec {
        name: "read_file".into(),
        description: String::new(),
        parameters: json!({ "properties": properties }),
    }]
}

pub fn written_calls() -> impl Iterator<Item = String> {
    CALLS
        .iter()
        .map(|call| call.replace("$ARGUMENTS", r#"{"path": "42", "limit": 7}"#))
}

/// Returns the answer, and each call's name and arguments. Arguments that are not JSON are null.
fn outcome(text: &str) -> (String, Vec<(String, Value)>) {
    let Separated { answer, calls } = separate(text, &tools());
    let calls = calls.into_iter().map(|call| {
        (
            call.name,
            serde_json::from_str(&call.arguments).unwrap_or_default(),
        )
    });
    (answer, calls.collect())
}

fn read_file(path: &str) -> (String, Value) {
    ("read_file".into(), json!({ "path": path, "limit": 7 }))
}

#[test]
fn reasoning_is_removed_in_every_format() {
    for text in REASONING {
        assert_eq!(outcome(text), ("Hello.".into(), vec![]), "{text}");
    }
}

#[test]
fn code_that_the_reasoning_leaves_open_does_not_pair_with_code_in_the_answer() {
    for (reasoning, answer) in [
        (
            "secret draft:\n```python\nx=1\n</think>\n",
            "Hello:\n```python\nx=1\n```",
        ),
        (
            "secret draft:\n```\nx=1\n</think>\n",
            "Hello:\n```\nx=1\n```",
        ),
        (
            "secret\n```py\nx\n```py\ny\nOk.</think>",
            "Hello:\n```py\ny\n```",
        ),
        (
            "secret\n```\nx\n```\n```\ny\n</think>\n",
            "It ends so:\n```\n</think>\n```",
        ),
        ("A secret `draft, done.</think>", "Run `ls` now."),
        ("A secret `a` and `b</think>", "`ls` or `pwd`."),
    ] {
        let text = format!("{reasoning}{answer}");
        assert_eq!(outcome(&text), (answer.into(), vec![]), "{text}");
    }
}

#[test]
fn reasoning_that_is_cut_off_leaves_no_answer() {
    for text in [
        "<think>secret",
        "[THINK]secret",
        "<|channel|>analysis<|message|>secret",
        "analysisWe need",
        "secret</think>",
    ] {
        assert_eq!(separate(text, &tools()), Separated::default(), "{text}");
    }
}

#[test]
fn calls_are_read_in_every_format() {
    for call in written_calls() {
        let once = (String::new(), vec![read_file("42")]);
        assert_eq!(outcome(&call), once, "{call}");
        assert_eq!(
            outcome(&format!("<think>secret</think>\n{call}")),
            once,
            "{call}"
        );
        assert_eq!(
            outcome(&format!("{call}\n{call}").replace("</s>", ""))
                .1
                .len(),
            2,
            "{call}"
        );

        let (answer, calls) = outcome(&format!("I will look.\n{call}"));
        let is_bare = ["{", "[{", "[read_file"]
            .iter()
            .any(|start| call.starts_with(start));
        let refused = vec![("read_file".into(), Value::Null)];
        assert_eq!(calls, if is_bare { refused } else { once.1 }, "{call}");
        // Text before a Harmony header is of no known channel, so it may be reasoning.
        assert_eq!(
            answer,
            if call.contains("to=") {
                ""
            } else {
                "I will look."
            },
            "{call}"
        );
    }
}

#[test]
fn a_reply_that_is_only_a_fenced_call_is_a_call() {
    let text =
        "```json\n{\"name\": \"read_file\", \"arguments\": {\"path\": \"a\", \"limit\": 7}}\n```";
    assert_eq!(outcome(text), (String::new(), vec![read_file("a")]));
    assert_eq!(separate(text, &[]).answer, text);
}

#[test]
fn arguments_keep_the_markers_in_them() {
    let path = "a.</think>b <tool_call>x</tool_call> </parameter> <|im_end|> `";
    for call in written_calls() {
        let call = call.replace("42", path);
        assert_eq!(
            outcome(&call),
            (String::new(), vec![read_file(path)]),
            "{call}"
        );
    }
    let lines = "a\n</think>\nb";
    let call = format!(
        "<function=read_file><parameter=path>{lines}</parameter><parameter=limit>7</parameter></function>"
    );
    assert_eq!(outcome(&call), (String::new(), vec![read_file(lines)]));

    let inner = "<function=f>\n<parameter=a>\n1\n</parameter>\n</function>";
    let outer = format!(
        "<function=read_file><parameter=path>{inner}</parameter><parameter=limit>7</parameter></function>"
    );
    assert_eq!(outcome(&outer), (String::new(), vec![read_file(inner)]));
}

#[test]
fn a_call_that_is_cut_off_is_refused_and_not_posted() {
    for call in written_calls() {
        let cut = &call[..call.find("42").unwrap() + 1];
        assert_eq!(
            outcome(cut),
            (String::new(), vec![("read_file".into(), Value::Null)]),
            "{cut}"
        );
    }
    let refused = vec![("unreadable_call".into(), Value::Null)];
    assert_eq!(
        outcome("One moment.\n<tool_call>"),
        ("One moment.".into(), refused)
    );
}

#[test]
fn a_malformed_call_is_refused_and_not_posted() {
    for text in [
        "{name: read_file, arguments: path}",
        r#"<tool_call>{"name": "read_file", "arguments": {"path": "a"}}, "limit": 7}}</tool_call>"#,
        r#"{"name": "read_file", "arguments": {}} The file is empty."#,
    ] {
        assert_eq!(
            outcome(text),
            (String::new(), vec![("read_file".into(), Value::Null)]),
            "{text}"
        );
    }
}

#[test]
fn what_may_be_a_call_or_an_example_is_neither_run_nor_posted() {
    for (prose, markup) in [
        ("It writes", " <tool_call>$CALL</tool_call>"),
        (
            "Qwen writes a call like this:",
            " <tool_call>$CALL</tool_call>",
        ),
        ("Like this:", "<tool_call>$CALL</tool_call>"),
        ("The request body is:", "\n$CALL"),
        (
            "One:",
            "\n<tool_call>$CALL</tool_call>\nTwo:\n<tool_call>$CALL</tool_call>",
        ),
    ] {
        let text = format!("{prose}{markup}").replace("$CALL", CALL);
        let Separated { answer, calls } = separate(&text, &tools());
        assert_eq!((answer.as_str(), calls.len()), (prose, 1), "{text}");
        assert!(refusal(&calls[0]).unwrap().contains("code fence"), "{text}");
    }
}

#[test]
fn a_call_runs_when_its_tag_ends_a_line_and_it_ends_the_reply() {
    let text = format!("I will read it <tool_call>\n{CALL}\n</tool_call>");
    assert_eq!(
        outcome(&text),
        ("I will read it".into(), vec![read_file("a")])
    );
    assert_eq!(refusal(&separate(&text, &tools()).calls[0]), None);
}

#[test]
fn some_forms_are_calls_only_as_the_whole_reply() {
    for call in [
        &format!("<tools>\n{CALL}\n</tools>"),
        r#"read_file{"path":"a","limit":7}"#,
        "```tool_code\nread_file(path=\"a\", limit=7)\n```",
        "```tool_code\nprint(read_file(path=\"a\", limit=7))\n```",
    ] {
        for text in [call, &format!("<think>secret</think>\n{call}")] {
            assert_eq!(
                outcome(text),
                (String::new(), vec![read_file("a")]),
                "{text}"
            );
        }
        let example = format!("So:\n{call}\nThe server parses it.");
        assert_eq!(outcome(&example), (example.clone(), vec![]));
    }
}

#[test]
fn markup_is_removed_when_its_tool_is_not_offered() {
    let separated = separate(
        r#"Wait. <tool_call>{"name": "made_up", "arguments": {}}</tool_call>"#,
        &[],
    );
    assert_eq!(separated.answer, "Wait.");
    assert_eq!(separated.calls[0].name, "made_up");
}

#[test]
fn an_answer_comes_back_whole_and_runs_nothing() {
    for text in ANSWERS {
        assert_eq!(outcome(text), (text.to_string(), vec![]), "{text}");
        let after_reasoning = format!("<think>secret</think>\n\n{text}");
        if !text.starts_with("<response>") {
            assert_eq!(
                outcome(&after_reasoning),
                (text.trim().to_owned(), vec![]),
                "{text}"
            );
        }
    }
}

/// With quadratic time, one of these would take minutes.
#[test]
fn long_runs_of_markers_are_read_in_one_pass() {
    let pieces = [
        "a <tool_call>{'a':'",
        "\n[f(a=[",
        "{\"a\":",
        "the </think> ",
        " <|end|>",
        "```\n",
        "` ``",
        "a <think>",
        "`</think>` ",
        "<thought a>\n</thought>",
    ];
    for piece in pieces {
        let text = piece.repeat(10_000);
        assert!(separate(&text, &tools()).answer.len() <= text.len());
    }
}
