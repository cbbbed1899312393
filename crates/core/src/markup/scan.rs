//! Walks over a reply from marker to marker, and keeps what is the answer.
//!
//! The time is linear in the text. Whatever reads far ahead either moves past what it read, or is done a bounded number
//! of times.

use std::ops::Range;

use serde_json::Value;

use super::formats::{
    self, ANSWER_WRAPPERS, FOLDED_REASONING, HARMONY, Marker, PLAIN_HARMONY_START, REASONING_END,
    REASONING_START, SPOKEN_REASONING, UNTAGGED_REASONING_START, WORD_TAGS, pattern, skip,
};
use super::prose::{self, Place};
use super::{Separated, calls, fences, literal};
use crate::conversation::{ToolCall, ToolSpec};
use crate::text::unfenced;

/// How often one reply may be read ahead in vain, for calls that turn out to be data or examples.
const MAX_LOOKAHEADS: usize = 16;

pub struct Scanner<'a> {
    tools: &'a [ToolSpec],
    /// The text after the last markup that was removed. Ranges and `position` are offsets into it.
    text: &'a str,
    position: usize,
    /// The answer and the calls that came before `text`.
    found: Separated,
    has_markup: bool,
    has_reasoned: bool,
    /// Whether Harmony's final channel has begun.
    is_final: bool,
    /// Whether the reply began as Harmony without special tokens, so that a word like `assistantfinal` is a header.
    is_plain_harmony: bool,
    /// Whether the reply closes every fence. If not, a block may run from a draft in the reasoning into the answer.
    has_balanced_fences: bool,
    /// Where the last opening tag that the answer showed ends. The next closing tag may belong to it.
    example_start: Option<usize>,
    /// Where the last marker that the answer talks about ends.
    mention_end: Option<usize>,
    /// Where the first call that has prose after it starts.
    first_shown_call: Option<usize>,
    lookaheads: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str, tools: &'a [ToolSpec]) -> Self {
        pattern!(PLAIN_HARMONY, "{PLAIN_HARMONY_START}");
        Self {
            tools,
            text,
            position: 0,
            found: Separated::default(),
            has_markup: false,
            has_reasoned: false,
            is_final: false,
            is_plain_harmony: PLAIN_HARMONY.is_match(text),
            has_balanced_fences: fences::are_balanced(text),
            example_start: None,
            mention_end: None,
            first_shown_call: None,
            lookaheads: 0,
        }
    }

    pub fn run(mut self) -> Separated {
        self.untagged_reasoning();
        while let Some((marker, range)) = formats::next_marker(self.text, self.position) {
            self.position = range.end;
            match marker {
                Marker::CodeSpan => self.code_span(range),
                Marker::Fence => self.fence(range),
                Marker::Data => self.data(range),
                Marker::ReasoningStart => self.reasoning_start(range),
                Marker::ReasoningEnd => self.reasoning_end(range),
                Marker::Harmony => self.harmony(range),
                Marker::Call => self.call(range),
                Marker::SpecialToken => self.special_token(range),
            }
        }
        self.found.answer.push_str(self.text);
        if let Some(inner) = unwrapped(&self.found.answer, self.has_reasoned) {
            self.found.answer = inner.trim().to_owned();
        } else if self.has_markup {
            self.found.answer = self.found.answer.trim().to_owned();
        }
        self.found
    }

    fn untagged_reasoning(&mut self) {
        pattern!(WHOLE, "{SPOKEN_REASONING}|{FOLDED_REASONING}");
        pattern!(START, "{UNTAGGED_REASONING_START}");
        let mut rest = self.text;
        if skip(&mut rest, &WHOLE) {
            self.remove_reasoning(0, rest);
        } else if START.is_match(rest) {
            match from_next_message(rest, self.is_plain_harmony) {
                Some(next) => self.remove_reasoning(0, next),
                // Apriel's opening words are ordinary English, so they count only with its closing marker.
                None if rest.trim_start().starts_with("analysis") => self.remove_reasoning(0, ""),
                None => {}
            }
        }
    }

    /// Skips a code span, unless a stray backtick in the reasoning has paired with one in the answer.
    fn code_span(&mut self, range: Range<usize>) {
        pattern!(END, "{REASONING_END}");
        let from_span = &self.text[range.start..];
        if !self.has_reasoned
            && END.is_match(&self.text[range])
            && self.may_look_ahead()
            && prose::has_stray_backtick(from_span)
        {
            self.position = self.text.len() - from_span.trim_start_matches('`').len();
        }
    }

    fn fence(&mut self, range: Range<usize>) {
        pattern!(JSON_CALL, r"\A\s*```[A-Za-z]*\s*(?:<tool_call>|\[)?\s*\{{");
        let block = &self.text[range.start..];
        // Small models put a JSON call in a fence, and Gemma has a fence for calls. Any other fence holds an example.
        let is_call = self.is_at_start(range.start)
            && if JSON_CALL.is_match(block) {
                self.bare_calls(range.start, unfenced(block))
            } else {
                block.trim_start().starts_with("```tool_code")
                    && self.bare_calls(range.start, block)
            };
        if is_call {
            return;
        }
        let length = fences::block_len(block).unwrap_or(block.len());
        self.position = range.start + length;
        if !self.has_balanced_fences {
            self.end_unopened_reasoning(range.start..self.position);
        }
    }

    fn data(&mut self, range: Range<usize>) {
        let (before, data) = self.text.split_at(range.start);
        if self.found.answer.is_empty() && self.prefixed_calls(before, data) {
            return;
        }
        let starts_line = before.ends_with('\n') || self.is_at_start(range.start);
        if starts_line && self.bare_calls(range.start, data) {
            return;
        }
        // The strings of JSON may quote any marker.
        if let Some(length) = prose::json_len(data) {
            self.position = self.position.max(range.start + length);
        }
    }

    /// Takes a reply that is only `<tools>{…}</tools>` or `tool{…}`. Anywhere else, those are ordinary text.
    fn prefixed_calls(&mut self, before: &str, data: &str) -> bool {
        let prefix = before.trim();
        if prefix == "<tools>" {
            let body = data.split_once("</tools>").unwrap_or((data, ""));
            return calls::is_end(body.1) && self.bare_calls(0, body.0);
        }
        calls::is_offered(prefix, self.tools) && self.bare_calls(0, self.text)
    }

    /// Takes calls that have no marker. They must end the reply, so that an answer that shows one stays an answer.
    fn bare_calls(&mut self, start: usize, body: &str) -> bool {
        if self.tools.is_empty() || !self.may_look_ahead() {
            return false;
        }
        if let Some(calls) = calls::only_calls(body, self.tools) {
            if self.is_at_start(start) {
                self.remove_calls(start, "", calls);
            } else {
                // After prose, this may be a call or an example.
                self.refuse(start);
            }
            return true;
        }
        if !calls::starts_like_call(body, self.tools) {
            return false;
        }
        let is_answer = if serde_json::from_str::<Value>(body).is_ok() {
            true
        } else if self.is_at_start(start) {
            // A reply that opens with a call and then goes on has made up the result.
            false
        } else {
            literal::value(&mut { body }).is_some()
                || calls::read(&mut { body }, self.tools).is_some()
        };
        if !is_answer {
            self.refuse(start);
        }
        !is_answer
    }

    fn reasoning_start(&mut self, range: Range<usize>) {
        pattern!(END, r"{REASONING_END}|<\|START_(?:RESPONSE|TEXT|ACTION)\|>");
        let (before, after) = self.around(&range);
        if is_word_tag(&self.text[range.clone()]) && !self.is_at_start(range.start) {
            self.mention_end = Some(range.end);
            return;
        }
        let is_block = match self.place(&range) {
            Place::Apart => !prose::is_between_words(before, after),
            Place::AfterColon | Place::InSentence => {
                after.starts_with('\n') && !prose::is_mention(before, after)
            }
            Place::Quoted => false,
        };
        let is_subject =
            is_block && prose::goes_on(after) && self.may_look_ahead() && !END.is_match(after);
        if !is_block || is_subject || prose::is_discussed(after) {
            self.example_start = Some(range.end);
            self.mention_end = Some(range.end);
            return;
        }
        let end = END
            .find_iter(after)
            .find(|end| !prose::is_named(&after[end.end()..]));
        let rest = match end {
            // Cohere may go on to its answer or its calls without closing its reasoning.
            Some(end) if end.as_str().starts_with("<|START_") => &after[end.start()..],
            Some(end) => &after[end.end()..],
            None => "",
        };
        self.remove_reasoning(range.start, rest);
    }

    /// Handles a closing tag with no opening one, which many templates put in the prompt.
    fn reasoning_end(&mut self, range: Range<usize>) {
        let (_, after) = self.around(&range);
        if self.is_closing_tag_shown(&range) {
            self.mention_end = Some(range.end);
        } else if self.has_reasoned && calls::is_end(after) {
            self.remove(range.start, "");
        } else {
            self.discard_all_before(after);
        }
    }

    /// Whether a closing tag is part of the answer.
    fn is_closing_tag_shown(&mut self, range: &Range<usize>) -> bool {
        let (before, after) = self.around(range);
        let tag = &self.text[range.clone()];
        if is_word_tag(tag) {
            // EXAONE has `<thought>` in its prompt, and closes it at the start of a line.
            let may_end_reasoning = !self.has_reasoned && before.ends_with('\n');
            let opening = format!("<{}", tag_name(tag));
            return !may_end_reasoning || !self.may_look_ahead() || before.contains(&opening);
        }
        let inside = self.example_start.take().map(|start| &before[start..]);
        if inside.is_some_and(|inside| prose::is_pair(inside, after)) {
            return true;
        }
        // Reasoning may stop at any word, so the words before the tag prove nothing here.
        if !self.has_reasoned && prose::ends_line(after) {
            return prose::starts_list_item(before);
        }
        let is_subject = self.is_at_start(range.start) && prose::goes_on(after);
        if prose::is_between_words(before, after) {
            return !prose::is_between_sentences(before, after);
        }
        is_subject || self.is_mention(range)
    }

    fn harmony(&mut self, range: Range<usize>) {
        pattern!(
            HEADER,
            r"(?x) \A (?:<\|start\|>)? (?:assistant)?
            (?: \ ?to=(?<early>[A-Za-z0-9_.-]+) )? \ ? (?:<\|channel\|>)? (?<channel>analysis|commentary|final)?
            (?: \ to=(?<late>[A-Za-z0-9_.-]+) )?
            (?: \ ?(?: <\|channel\|>commentary | <\|constrain\|>[A-Za-z]*
                     | (?:json|code) (?: \s*(?<brace>\{{) | <\|message\|> ) ) )*
            \ ?(?:<\|message\|>)?"
        );
        if self.is_mention(&range) {
            self.mention_end = Some(range.end);
            return;
        }
        let message = &self.text[range.start..];
        let Some(header) = HEADER.captures(message) else {
            return;
        };
        let header_end = header.get(0).map_or(0, |whole| whole.end());
        let mut rest = &message[header
            .name("brace")
            .map_or(header_end, |brace| brace.start())..];
        let channel = header.name("channel").map(|channel| channel.as_str());
        let recipient = header.name("early").or(header.name("late"));
        let is_call = recipient.is_some() && rest.trim_start().starts_with('{');
        let has_tokens = message[..header_end].contains("<|");
        let is_expected = self.is_plain_harmony || self.is_at_start(range.start);
        // On its own, `to=functions.` could be a piece of code, and `assistantfinal` a piece of a name.
        let is_header = !message.starts_with("to=") && (has_tokens || is_expected);
        if !is_call && !is_header {
            return;
        }

        if is_call && !self.is_at_start(range.start) && self.skip_harmony_example(rest) {
            return;
        }

        // What came before the final channel was reasoning, or a remark on the way.
        if !self.is_final {
            self.found.answer.clear();
            self.text = message;
        }
        let start = self.text.len() - message.len();
        self.is_final |= channel == Some("final");
        if let Some(recipient) = recipient {
            let name = calls::harmony_name(recipient.as_str(), self.tools);
            match literal::value(&mut rest) {
                Some(arguments) => {
                    self.remove_calls(start, rest, vec![calls::call(name, &arguments)])
                }
                None => self.refuse(start),
            }
        } else if channel == Some("analysis") {
            let next = from_next_message(rest, !has_tokens);
            self.remove_reasoning(start, next.unwrap_or_default());
        } else {
            self.remove(start, rest);
        }
    }

    /// Moves past the arguments of a Harmony call and the token that ends it, if prose comes next.
    fn skip_harmony_example(&mut self, mut rest: &str) -> bool {
        pattern!(TOKEN, r"\A\s*<\|(?:call|end)\|>");
        if self.is_plain_harmony || literal::value(&mut rest).is_none() {
            return false;
        }
        skip(&mut rest, &TOKEN);
        let is_example = !calls::is_end(rest) && from_next_message(rest, true).is_none();
        if is_example {
            self.position = self.text.len() - rest.len();
        }
        is_example
    }

    fn call(&mut self, range: Range<usize>) {
        pattern!(WORDS, r"\A (?:[a-z]+[ ,.]|[-–—(])");
        let (before, after) = self.around(&range);
        let place = self.place(&range);
        let markup = &self.text[range.start..];
        let is_plain_word = markup.starts_with("functools");
        let is_doubtful = place != Place::Apart || is_plain_word;
        let is_discussed = prose::is_discussed(after) || WORDS.is_match(after);
        if is_discussed || (is_doubtful && !self.may_look_ahead()) {
            self.mention_end = Some(range.end);
            return;
        }
        let mut rest = markup;
        let Some(calls) = calls::read_series(&mut rest, self.tools) else {
            let has_body = after.trim_start().starts_with(['{', '[', '<']);
            let is_broken = match place {
                Place::Apart => !is_plain_word || has_body,
                Place::AfterColon => has_body,
                Place::InSentence => has_body && after.starts_with('\n'),
                Place::Quoted => false,
            };
            if is_broken {
                self.refuse(range.start);
            } else {
                self.mention_end = Some(range.end);
            }
            return;
        };
        // A model that really calls stops after its calls.
        if place == Place::Quoted || !calls::is_end(rest) {
            self.position = self.text.len() - rest.len();
            if place == Place::Apart {
                self.first_shown_call.get_or_insert(range.start);
            } else {
                self.mention_end = Some(self.position);
            }
            return;
        }
        let stands_apart = place == Place::Apart && !before.ends_with(':');
        if self.first_shown_call.is_none() && (stands_apart || prose::ends_line(after)) {
            self.remove_calls(range.start, rest, calls);
        } else {
            // These may be calls or examples, so they are neither run nor posted, and the model tries again.
            self.refuse(self.first_shown_call.unwrap_or(range.start));
        }
    }

    fn special_token(&mut self, range: Range<usize>) {
        let (before, after) = self.around(&range);
        let closes_html = self.text[range.start..].starts_with("</s>") && before.contains("<s>");
        if closes_html || prose::is_between_words(before, after) || self.is_mention(&range) {
            self.mention_end = Some(range.end);
        } else {
            self.remove(range.start, after);
        }
    }

    /// Turns the rest of the reply into a refused call, because nothing shows where a broken call ends.
    fn refuse(&mut self, start: usize) {
        let markup = &self.text[start..];
        if !self.end_unopened_reasoning(start..self.text.len()) {
            self.remove_calls(start, "", vec![calls::refused(markup, self.tools)]);
        }
    }

    /// Goes on after the reasoning, if an unfinished fence or call turns out to be a draft in it.
    fn end_unopened_reasoning(&mut self, draft: Range<usize>) -> bool {
        if self.has_reasoned {
            return false;
        }
        let Some(length) = unopened_reasoning_len(&self.text[draft.clone()]) else {
            return false;
        };
        self.discard_all_before(&self.text[draft.start + length..]);
        true
    }

    fn around(&self, range: &Range<usize>) -> (&'a str, &'a str) {
        (&self.text[..range.start], &self.text[range.end..])
    }

    fn is_at_start(&self, start: usize) -> bool {
        self.found.answer.is_empty() && self.text[..start].trim_end().is_empty()
    }

    /// Whether a marker is in the same run of characters as one that the answer talks about.
    fn touches_mention(&self, range: &Range<usize>) -> bool {
        let between = self
            .mention_end
            .and_then(|end| self.text.get(end..range.start));
        between.is_some_and(|between| !between.contains(char::is_whitespace))
    }

    fn place(&self, range: &Range<usize>) -> Place {
        if self.touches_mention(range) {
            return Place::Quoted;
        }
        prose::place(&self.text[..range.start])
    }

    fn is_mention(&self, range: &Range<usize>) -> bool {
        let (before, after) = self.around(range);
        self.touches_mention(range) || prose::is_mention(before, after)
    }

    fn may_look_ahead(&mut self) -> bool {
        self.lookaheads += 1;
        self.lookaheads <= MAX_LOOKAHEADS
    }

    /// Keeps the text before `start`, and goes on at `rest`.
    fn remove(&mut self, start: usize, rest: &'a str) {
        let kept = &self.text[..start];
        let is_first = self.found.answer.is_empty();
        self.found
            .answer
            .push_str(if is_first { kept.trim_start() } else { kept });
        self.text = rest;
        self.position = 0;
        self.mention_end = None;
        self.example_start = None;
        self.first_shown_call = None;
        self.has_markup = true;
    }

    fn remove_reasoning(&mut self, start: usize, rest: &'a str) {
        self.remove(start, rest);
        if !self.has_reasoned {
            // Drafts in the reasoning must not use up what the answer needs.
            self.lookaheads = 0;
        }
        self.has_reasoned = true;
    }

    fn remove_calls(&mut self, start: usize, rest: &'a str, calls: Vec<ToolCall>) {
        self.remove(start, rest);
        self.found.calls.extend(calls);
    }

    /// Treats all that came before `rest` as reasoning, so a call that was drafted there is not made.
    fn discard_all_before(&mut self, rest: &'a str) {
        self.found = Separated::default();
        self.remove_reasoning(0, rest);
    }
}

fn tag_name(tag: &str) -> &str {
    tag.trim_matches(['<', '/', '>'])
}

fn is_word_tag(tag: &str) -> bool {
    WORD_TAGS.contains(&tag_name(tag).to_lowercase().as_str())
}

/// Returns the length of `draft` through the first closing tag that has no opening one, and that ends a line or
/// follows a line or a sentence.
fn unopened_reasoning_len(draft: &str) -> Option<usize> {
    pattern!(TAG, "(?<opening>{REASONING_START})|{REASONING_END}");
    let mut is_open = false;
    for groups in TAG.captures_iter(draft) {
        let tag = groups.get(0)?;
        let (before, after) = (&draft[..tag.start()], &draft[tag.end()..]);
        if groups.name("opening").is_some() {
            is_open = !prose::is_discussed(after) && !prose::goes_on(after);
            continue;
        }
        let was_open = std::mem::take(&mut is_open);
        let is_at_break = if is_word_tag(tag.as_str()) {
            before.ends_with('\n')
        } else {
            prose::ends_line(after) || before.ends_with(['\n', '.', '!', '?', '。'])
        };
        if !was_open && is_at_break && !prose::is_discussed(after) {
            return Some(tag.end());
        }
    }
    None
}

/// Returns the text from the header of the next Harmony message on.
fn from_next_message(text: &str, is_plain_harmony: bool) -> Option<&str> {
    pattern!(NEXT, "{HARMONY}");
    let next = NEXT.find_iter(text).find(|header| {
        let is_word = header.as_str().chars().all(char::is_alphabetic);
        let is_mention = prose::is_mention(&text[..header.start()], &text[header.end()..]);
        !is_mention && (is_plain_harmony || !is_word)
    })?;
    Some(&text[next.start()..])
}

/// Returns what is inside a tag that wraps the whole answer.
fn unwrapped(answer: &str, has_reasoned: bool) -> Option<&str> {
    ANSWER_WRAPPERS.iter().find_map(|(open, close)| {
        let inner = answer.trim().strip_prefix(open)?;
        if prose::is_discussed(inner) {
            return None;
        }
        match inner.strip_suffix(close) {
            // An XML document may have a root of the same name.
            Some(inner) => (has_reasoned || !inner.trim_start().starts_with('<')).then_some(inner),
            None => (has_reasoned && !inner.contains(close)).then_some(inner),
        }
    })
}
