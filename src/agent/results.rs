//! Fits a tool's result into the conversation. The journal keeps all of its text, which `read_result` can read.

use ratchetd_core::conversation::ToolResult;
use ratchetd_core::harness::{Harness, ToolName};
use ratchetd_core::run::{Fact, Run};

/// A command's output is shown whole up to this size.
const MAX_COMMAND_OUTPUT_BYTES: usize = 30_000;
// Vendors refuse a request that holds many more images, or many more bytes, than these.
const MAX_IMAGES: usize = 20;
const MAX_IMAGE_BYTES: usize = 16_000_000;

/// Shortens `result` if it is long. `unrecorded` holds the results that come before it, and that `run` lacks so far.
pub fn fit_result(result: &mut ToolResult, run: &Run, harness: &Harness, unrecorded: &[Fact]) {
    drop_image_if_full(result, run, unrecorded);
    if result.tool == ToolName::READ_RESULT || !harness.has_tool(ToolName::ReadResult) {
        return;
    }
    let number = run.results().count() + results_in(unrecorded).count() + 1;
    let bytes_before = results_in(unrecorded).map(|result| result.output.len());
    let room = run.room_for_result(harness, bytes_before.sum());
    let is_command = result.tool == ToolName::RunCmd.name();
    let room = if is_command {
        room.min(MAX_COMMAND_OUTPUT_BYTES)
    } else {
        room
    };
    if result.output.len() <= room {
        return;
    }
    let shown = if is_command {
        both_ends(&result.output, number, room)
    } else {
        result.page(number, 0, room)
    };
    result.full_output = Some(std::mem::replace(&mut result.output, shown.into()).to_string());
}

/// A command says most at its end, so that gets two thirds of the room.
fn both_ends(text: &str, number: usize, room: usize) -> String {
    let head = &text[..text.floor_char_boundary(room / 3)];
    let tail = &text[text.ceil_char_boundary(text.len() - room * 2 / 3)..];
    format!(
        "{head}\n[{} bytes are left out here; use read_result, number {number}, with offset {} or with a pattern]\n{tail}",
        text.len() - head.len() - tail.len(),
        head.len()
    )
}

fn drop_image_if_full(result: &mut ToolResult, run: &Run, unrecorded: &[Fact]) {
    let Some(image) = &result.image else {
        return;
    };
    let recorded = run.entries[run.conversation_start()..].iter();
    let earlier = results_in(recorded.map(|entry| &entry.fact).chain(unrecorded));
    let images = earlier
        .filter_map(|result| result.image.as_ref())
        .chain([image]);
    let sizes = Vec::from_iter(images.map(|image| image.base64.len()));
    if sizes.len() > MAX_IMAGES || sizes.iter().sum::<usize>() > MAX_IMAGE_BYTES {
        result.image = None;
        result.output = "Error: this conversation has no room for another image".into();
        result.is_error = true;
    }
}

fn results_in<'a>(
    facts: impl IntoIterator<Item = &'a Fact>,
) -> impl Iterator<Item = &'a ToolResult> {
    facts.into_iter().filter_map(|fact| match fact {
        Fact::ToolReturned { result, .. } => Some(result),
        _ => None,
    })
}
