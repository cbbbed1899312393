//! Replies to an agent's post that do not continue the post's own thread.
//!
//! A restricted reply comes from someone whom no trigger admits there. Its run has the agent's model and nothing
//! else of the agent's: it sees the post, and the earlier restricted replies with their answers.

use std::collections::BTreeMap;

use ratchetd_core::conversation::Turn;
use ratchetd_core::event::{ChatMessage, Request};

use ratchetd_core::harness::Harness;
use ratchetd_core::id::HarnessId;

use super::Worker;

use crate::store::Error;

/// This stands for the request behind a post, which the post's readers have not seen.
const POST_REQUEST: &str = "(Show the message that you sent.)";

const RESTRICTED_PROMPT: &str = "You posted a chat message, and someone has replied to it. Answer from that \
    message and this conversation alone. You have no tools here, and you cannot look anything up, change anything \
    or pass anything on. If the answer needs more than the message says, say that you can only discuss the message \
    here. Your answer is posted in the thread as it is. Write it in Markdown.";

/// Returns the turns that a run for `request` starts with. The post stays first, however long the thread grows.
pub fn with_post(request: &Request, mut earlier: Vec<Turn>) -> Vec<Turn> {
    if let Some(post) = &request.post {
        earlier.retain(|turn| turn.request != POST_REQUEST);
        let turn = Turn {
            request: POST_REQUEST.to_owned(),
            reply: post.text.clone(),
        };
        earlier.insert(0, turn);
    }
    earlier
}

impl Worker {
    /// Stores what a restricted run may have of the harness `full`.
    pub(super) async fn restricted_harness(&self, full: &HarnessId) -> Result<HarnessId, Error> {
        let full = self.store.harnesses().get(full).await?;
        self.store.harnesses().save(&restricted(full)).await
    }

    /// Intake cannot know who is in a user group. So a reply to a post from someone who turns out to be in none is
    /// submitted again, as a restricted one. Doing that twice stores one request.
    pub(super) async fn submit_restricted(
        &self,
        request: &Request,
        message: &ChatMessage,
    ) -> Result<(), Error> {
        let mut rules = message.author.iter().flat_map(|author| &author.rules);
        if rules.all(|rule| rule.groups.is_empty()) {
            return Ok(());
        }
        let store = &self.store;
        let post = message.parent();
        if store.posts().thread(&post).await?.as_ref() != Some(&request.thread) {
            return Ok(());
        }
        let id = self.harnesses.current_id(store, request.agent()).await?;
        let harness = store.harnesses().get(&id).await?;
        if harness.model.is_none() {
            return Ok(());
        }
        let again = Request {
            event: message.restricted_event(),
            ..request.clone()
        };
        let again = again.restricted_to_post(store.posts().text(&post).await?);
        store.inbox().submit(&again).await.map(drop)
    }
}

/// Every field is named, so that the author of a new one must decide whether a restricted run may have it.
fn restricted(full: Harness) -> Harness {
    Harness {
        agent: full.agent,
        model: full.model,
        fallback: full.fallback,
        policy: full.policy,
        max_attempts: full.max_attempts,
        limits: full.limits,
        approvals: full.approvals,
        follow_up: full.follow_up,
        progress_after: full.progress_after,
        system: RESTRICTED_PROMPT.to_owned(),
        engine: None,
        engine_model: None,
        tools: Vec::new(),
        reaches: BTreeMap::new(),
        sources: Default::default(),
        workspace_config: Default::default(),
        rubric: None,
        extensions: Default::default(),
        descriptions: BTreeMap::new(),
        skills: BTreeMap::new(),
        subagents: BTreeMap::new(),
        memory: Vec::new(),
        forge_command: None,
        other_forge_commands: Default::default(),
        texts: BTreeMap::new(),
    }
}
