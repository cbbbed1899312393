//! Rebuilds, from a run's entries, the conversation that the agent's model is sent.

use ratchetd_core::conversation::{Attachment, Content, Message, Prompt, Turn};
use ratchetd_core::harness::Harness;
use ratchetd_core::run::{Entry, Fact, Run};
use ratchetd_core::text::{clip, join};

use super::context;

pub(super) const END_OF_REPOSITORY: &str = "\n</repository>\n\n";
const MAX_EARLIER_TURNS: usize = 20;
/// The limit for one request or one reply among the earlier turns.
const MAX_TURN_BYTES: usize = 8_000;
const MAX_HISTORY_BYTES: usize = 64_000;

/// Builds the prompt for the run's next model call.
///
/// A conversation only ever grows at its end, which both prompt caching and signed reasoning need. To shorten it, the
/// run starts a new one from a summary.
pub fn prompt<'a>(run: &'a Run, harness: &'a Harness) -> Prompt<'a> {
    let (past, present) = run.entries.split_at(run.conversation_start());
    let mut messages = match present.first().map(|entry| &entry.fact) {
        Some(Fact::Compacted { summary, .. }) => {
            vec![Message::User(
                context::restart_message(run, harness, past, summary).into(),
            )]
        }
        _ => opening_messages(run, past),
    };
    // These notes seldom change, so in first place a cache can serve them from one run to the next.
    let notes = &run.context.repository;
    if !notes.is_empty()
        && let Some(Message::User(first)) = messages.first_mut()
    {
        *first = format!("<repository>\n{notes}{END_OF_REPOSITORY}{first}").into();
    }
    messages.extend(present.iter().filter_map(|entry| match &entry.fact {
        Fact::Replied(reply) => Some(Message::Assistant(reply)),
        Fact::ToolReturned { result, .. } => Some(Message::Tool(result)),
        Fact::Told { text, .. } => Some(Message::User(text.into())),
        Fact::Steered { text, .. } => Some(Message::User(run.with_names(text).into())),
        _ => None,
    }));
    let tools = match run.context.mcp_tools.as_slice() {
        [] => harness.tools.as_slice().into(),
        mcp_tools => [&harness.tools, mcp_tools].concat().into(),
    };
    Prompt {
        system: &harness.system,
        messages,
        tools,
        schema: None,
    }
}

/// Returns the turns of the thread that the run after `previous` sees: the newest that fit the limits.
pub fn turns_after(previous: &Run) -> Vec<Turn> {
    let mut turns = previous.context.earlier_turns.clone();
    if let Some(ending) = &previous.ending
        && let Some(reply) = &ending.reply
    {
        let request = join(
            [&previous.request.text]
                .into_iter()
                .chain(&previous.context.follow_ups),
            "\n\n",
        );
        turns.push(Turn {
            request: clip(&previous.with_names(&request), MAX_TURN_BYTES).into(),
            reply: clip(reply, MAX_TURN_BYTES).into(),
        });
    }
    let size = |turn: &Turn| turn.request.len() + turn.reply.len();
    while turns.len() > MAX_EARLIER_TURNS
        || turns.iter().map(size).sum::<usize>() > MAX_HISTORY_BYTES
    {
        turns.remove(0);
    }
    turns
}

/// Opens a conversation with the thread's earlier turns, the attachments, the discussion and the request.
///
/// `past` holds the entries of a model that a fallback has replaced. The fallback cannot be sent that model's turns,
/// so it gets only its answers and what it was told.
fn opening_messages<'a>(run: &'a Run, past: &'a [Entry]) -> Vec<Message<'a>> {
    let mut messages = Vec::new();
    for turn in &run.context.earlier_turns {
        messages.push(Message::User(turn.request.as_str().into()));
        messages.push(Message::EarlierAnswer(&turn.reply));
    }

    messages.extend(run.context.attachments.iter().flat_map(attachment_messages));
    // These are one message, because some models' templates refuse two user messages in a row.
    let situation = run
        .context
        .discussion
        .iter()
        .map(|discussion| discussion.describe(true));
    let request = join(situation.chain([run.task_without_repository()]), "\n\n");
    messages.push(Message::User(request.into()));
    for entry in past {
        match (&entry.fact, entry.path.as_slice()) {
            // This is the feedback on a graded attempt.
            (Fact::Told { text, .. }, [number]) => {
                if let Some(attempt) = run.attempts.get(*number as usize - 1) {
                    messages.push(Message::EarlierAnswer(&attempt.answer));
                }
                messages.push(Message::User(text.into()));
            }
            // What is told before an attempt's first model call is a person's rejection.
            (Fact::Steered { text, .. }, _) | (Fact::Told { text, .. }, [_, 0]) => {
                messages.push(Message::User(text.into()));
            }
            _ => {}
        }
    }
    messages
}

fn attachment_messages(Attachment { name, content }: &Attachment) -> Vec<Message<'_>> {
    let user = |text: String| Message::User(text.into());
    match content {
        Content::Text(text) => vec![user(format!(
            "<attachment name={name:?}>\n{text}\n</attachment>"
        ))],
        Content::Image(image) => vec![
            user(format!("The image {name:?} is attached.")),
            Message::Image(image),
        ],
        Content::Unreadable(why) => vec![user(format!(
            "The file {name:?} was attached, and cannot be read: {why}"
        ))],
    }
}
