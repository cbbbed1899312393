//! What the model is shown beside its own turns, and how much of its context window a run may fill.

use super::{Conventions, Fact, Phase, Run};
use crate::conversation::{Attachment, ToolSpec, Turn};
use crate::event::ReviewPart;
use crate::event::{ChatFile, Discussion, Origin};
use crate::harness::{Harness, ModelSettings, Point, ToolName};
use crate::text::{join, numbered};

const MAX_RESULT_BYTES: usize = 110_000;
const MIN_RESULT_BYTES: usize = 600;

#[derive(Clone, Debug, Default)]
pub struct ModelContext {
    /// The thread's conversation before this run.
    pub earlier_turns: Vec<Turn>,
    pub discussion: Option<Box<Discussion>>,
    /// The parts of the review that is the request, if it has several.
    pub review: Vec<ReviewPart>,
    pub attachments: Vec<Attachment>,
    /// What the requester has written since the run began.
    pub follow_ups: Vec<String>,
    /// What the model is told about its repository, before anything that differs from run to run.
    pub repository: String,
    pub conventions: Conventions,
    pub mcp_tools: Vec<ToolSpec>,
    /// The index of the entry at which a summary last replaced the conversation.
    pub compacted_at: Option<usize>,
    /// The model's limit in tokens, if an overflow has shown it.
    pub learned_limit: Option<usize>,
    /// What the model is told with the request, in every conversation of the run.
    pub(super) background: Vec<String>,
    /// Whether the run has read its repository's conventions, its memory and its MCP servers' tools.
    pub(super) is_gathered: bool,
}

impl Run {
    /// The request, with all that the run knows about it.
    pub fn task(&self) -> String {
        self.task_with(&self.context.repository)
    }

    /// The request for the agent's own conversation, which has the notes on the repository at its start.
    pub fn task_without_repository(&self) -> String {
        self.task_with("")
    }

    fn task_with(&self, repository: &str) -> String {
        let mut parts = Vec::from_iter(self.request.context.clone());
        if !repository.is_empty() {
            parts.push(repository.to_owned());
        }
        parts.extend_from_slice(&self.context.background);
        if !self.thread_goal.criteria.is_empty() {
            let criteria = numbered(&self.thread_goal.criteria);
            parts.push(format!(
                "The requester will accept an answer only if:\n{criteria}"
            ));
        }
        let text = self.asked_for();
        let context = join(parts, "\n\n");
        if context.is_empty() {
            return text;
        }
        format!("{text}\n\n<context>\n{context}\n</context>")
    }

    /// The request, after what was said before it. This is for a reader that has no tool with which to read more.
    pub fn task_with_discussion(&self) -> String {
        match &self.context.discussion {
            Some(discussion) if !discussion.comments.is_empty() || !discussion.gaps.is_empty() => {
                format!("{}\n\n{}", discussion.describe(false), self.task())
            }
            _ => self.task(),
        }
    }

    /// Writes the people and channels that `text` mentions by their names.
    pub fn with_names(&self, text: &str) -> String {
        match &self.context.discussion {
            Some(discussion) => discussion.with_names(text),
            None => text.to_owned(),
        }
    }

    /// The index of the first entry of the conversation that the model is in.
    pub fn conversation_start(&self) -> usize {
        let restart = self.context.compacted_at.or(self.models.fell_back_at);
        restart.unwrap_or(0)
    }

    /// How many tokens a request to the model may have, if that is known.
    pub fn context_limit(&self, harness: &Harness) -> Option<usize> {
        let configured = self.model(harness).and_then(max_input_tokens);
        let limits = [configured, self.context.learned_limit];
        limits.into_iter().flatten().min()
    }

    /// How many bytes the next tool result may have, after `unrecorded_bytes` of results that the run lacks so far.
    ///
    /// At about four bytes to a token, one result gets an eighth of the context, and all those of a reply a quarter.
    pub fn room_for_result(&self, harness: &Harness, unrecorded_bytes: usize) -> usize {
        let Some(tokens) = self.context_limit(harness) else {
            return MAX_RESULT_BYTES;
        };
        let mut bytes_this_turn = unrecorded_bytes;
        for fact in self.facts().rev() {
            match fact {
                Fact::Replied(_) => break,
                Fact::ToolReturned { result, .. } => bytes_this_turn += result.output.len(),
                _ => {}
            }
        }
        let bytes_left = tokens.saturating_sub(bytes_this_turn);
        bytes_left
            .min(tokens / 2)
            .clamp(MIN_RESULT_BYTES, MAX_RESULT_BYTES)
    }

    /// The request's own files come first, because only so many are fetched.
    pub(super) fn unfetched_files(&self) -> Vec<ChatFile> {
        let is_pending = self.context.attachments.is_empty() && !self.role.is_subagent;
        match &self.request.origin {
            Origin::Chat(message) if is_pending => {
                let earlier = self
                    .context
                    .discussion
                    .iter()
                    .flat_map(|discussion| &discussion.files);
                message.files.iter().chain(earlier).cloned().collect()
            }
            _ => Vec::new(),
        }
    }

    pub(super) fn needs_context(&self, harness: &Harness) -> bool {
        let has_conventions =
            harness.works_on_files() && (self.pin.is_some() || self.needs_pin(harness));
        let has_memory = harness.has_tool(ToolName::UpdateState)
            || !harness.memory.is_empty()
            || harness.shares_memory();
        let has_mcp_servers = !harness.extensions.mcp.is_empty();
        !self.context.is_gathered && (has_conventions || has_memory || has_mcp_servers)
    }

    pub(super) fn fold_context(&mut self, fact: &Fact, phase: Phase) -> Option<Phase> {
        match (fact, phase) {
            (Fact::Attached(attachments), Phase::Thinking) => {
                self.context.attachments.clone_from(attachments);
            }
            (
                Fact::ContextGathered {
                    notes,
                    tools,
                    is_tainted,
                    audience,
                    outside_tools,
                    repository,
                    folder_conventions,
                },
                Phase::Thinking,
            ) => {
                if !notes.is_empty() {
                    self.context.background.push(notes.clone());
                }
                self.context.mcp_tools.clone_from(tools);
                self.context.repository.clone_from(repository);
                self.context
                    .conventions
                    .in_folders
                    .clone_from(folder_conventions);
                self.context.is_gathered = true;
                self.memory.is_tainted |= is_tainted;
                self.memory.audience.clone_from(audience);
                self.memory.outside_tools.extend(outside_tools.clone());
            }
            (Fact::Steered { text, .. }, Phase::Thinking) => {
                self.context.follow_ups.push(text.clone());
            }
            (Fact::Compacted { context_tokens, .. }, Phase::Thinking) => {
                self.hooks.rearm(Point::BeforeModel);
                self.context.conventions.forget_given();
                self.context.compacted_at = Some(self.entries.len());
                self.context.learned_limit = context_tokens.or(self.context.learned_limit);
            }
            (Fact::Told { .. }, Phase::Warning(_)) => {}
            (Fact::Told { conventions, .. }, Phase::Thinking) => {
                self.hooks.notes.clear();
                self.context.conventions.note_given(conventions);
            }
            (Fact::Told { restored, .. }, Phase::Continuing) => {
                if let Some(index) = restored {
                    self.changes = self.attempts.get(*index)?.changes.clone();
                }
                self.begin_attempt();
            }
            _ => return None,
        }
        Some(Phase::Thinking)
    }
}

/// The model's configured window, less the part that is kept for its reply.
fn max_input_tokens(model: &ModelSettings) -> Option<usize> {
    let window = model.context_tokens?.get() as usize;
    let kept_for_reply = match model.max_output_tokens {
        Some(max_output) => (max_output.get() as usize).min(window / 2),
        None => window / 8,
    };
    Some(window - kept_for_reply)
}
