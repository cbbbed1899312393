//! Makes what an engine says fit for the journal: without secrets, and of a bounded size.

use ratchetd_core::redact::Redactor;
use ratchetd_core::run::{EngineCall, EngineMessage, EngineUpdate, Fact};
use ratchetd_core::text::clip;

const MAX_TEXT_BYTES: usize = 8_000;
const MAX_LABEL_BYTES: usize = 300;
const MAX_ITEMS: usize = 32;
/// All the messages of one call's input share this much, and so do all its tool calls.
const MAX_LIST_BYTES: usize = 24_000;

pub(super) fn call(mut call: EngineCall, redactor: &Redactor) -> Fact {
    let fit = |text: &mut String, limit| fit(text, limit, redactor);
    let share = |items: usize| (MAX_LIST_BYTES / items.max(1)).min(MAX_TEXT_BYTES);

    // The newest messages are the ones that the reply answers.
    let surplus = call.input.len().saturating_sub(MAX_ITEMS);
    call.input.drain(..surplus);
    let limit = share(call.input.len());
    for message in &mut call.input {
        match message {
            EngineMessage::User(text) => fit(text, limit),
            EngineMessage::ToolResult { call_id, output } => {
                call_id.iter_mut().for_each(|id| fit(id, MAX_LABEL_BYTES));
                fit(output, limit);
            }
        }
    }
    call.calls.truncate(MAX_ITEMS);
    let limit = share(call.calls.len());
    for tool in &mut call.calls {
        tool.id.iter_mut().for_each(|id| fit(id, MAX_LABEL_BYTES));
        fit(&mut tool.name, MAX_LABEL_BYTES);
        fit(&mut tool.arguments, limit);
    }
    fit(&mut call.text, MAX_TEXT_BYTES);
    if let Some(error) = &mut call.error {
        fit(error, MAX_TEXT_BYTES);
    }
    Fact::EngineCall(Box::new(call))
}

pub(super) fn update(mut update: EngineUpdate, redactor: &Redactor) -> Fact {
    let fit = |text: &mut String, limit| fit(text, limit, redactor);
    match &mut update {
        EngineUpdate::Plan(items) => {
            items.truncate(MAX_ITEMS);
            for item in items {
                fit(&mut item.text, MAX_LABEL_BYTES);
            }
        }
        EngineUpdate::Tool(tool) => {
            fit(&mut tool.id, MAX_LABEL_BYTES);
            fit(&mut tool.title, MAX_LABEL_BYTES);
            fit(&mut tool.input, MAX_TEXT_BYTES);
            fit(&mut tool.output, MAX_TEXT_BYTES);
        }
        EngineUpdate::Text(text) => fit(text, MAX_TEXT_BYTES),
        // People decide on the whole of a call, and files are kept whole.
        EngineUpdate::Requested(_) | EngineUpdate::Decided { .. } | EngineUpdate::Paused { .. } => {
        }
    }
    Fact::EngineUpdate(Box::new(update))
}

/// Masks before it cuts, since a part of a secret would not be recognised.
fn fit(text: &mut String, limit: usize, redactor: &Redactor) {
    *text = clip(&redactor.mask(text), limit).into_owned();
}
