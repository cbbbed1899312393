//! A fake Slack: its state, and the ways in which a test takes the daemon's posts from it.

mod api;
mod events;
pub mod socket;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};

// Each binary that includes this module uses a different part of it.
#[allow(unused_imports)]
pub use self::events::{envelope, message, press, reply, signed, ts};
use super::{Fault, Violations, eventually, text};

pub const SECRET: &str = "slack-signing-secret";
pub const TOKEN: &str = "slack-bot-token-0123";
pub const APP_TOKEN: &str = "slack-app-token-0123";
/// The ID of `#docs-plz`.
pub const CHANNEL: &str = "C0DOCS";
pub const PRIVATE_CHANNEL: &str = "C0PRIVATE";
/// A channel that is shared with another organisation.
pub const SHARED_CHANNEL: &str = "C0SHARED";

pub struct FakeSlack {
    state: Mutex<SlackState>,
    violations: Violations,
}

#[derive(Default)]
pub struct SlackState {
    /// The daemon's posts, as they are after any edits.
    pub posts: Vec<Value>,
    /// The `ts` of each post that the test has taken, and so expected.
    taken: Vec<Value>,
    /// How many posts the daemon has deleted.
    pub deleted: usize,
    /// The `ts` of each message that the daemon reacted to.
    pub reactions: Vec<Value>,
    /// The method of each API call, oldest first.
    pub methods: Vec<String>,
    /// Each post meets the next of these.
    pub faults: VecDeque<Fault>,
    /// While this is set, every call gets 503.
    pub is_down: bool,
    /// What people wrote, oldest first.
    pub history: Vec<Value>,
    /// While this is set, every second read of history gets 429.
    pub limits_history: bool,
    reads_under_limit: usize,
    /// While this is set, every second page of the app's channels gets 429.
    pub limits_channels: bool,
    /// A post or an edit with a block of one of these types gets `invalid_blocks`.
    pub refused_blocks: Vec<&'static str>,
    pub refuses_metadata: bool,
    /// While this is set, every read of history fails with it.
    pub history_error: Option<&'static str>,
    pub clock_ahead: chrono::TimeDelta,
    pub socket_url: String,
    /// The one channel that has a guest in it.
    pub guest_channel: &'static str,
}

impl FakeSlack {
    pub fn new(violations: &Violations) -> Arc<Self> {
        Arc::new(Self {
            state: Mutex::default(),
            violations: violations.clone(),
        })
    }

    pub fn state(&self) -> MutexGuard<'_, SlackState> {
        self.state.lock().unwrap()
    }

    /// The posts that the test has not taken. Any that are left at the end fail the test.
    pub fn untaken(&self) -> Vec<Value> {
        let state = self.state();
        let mut posts = state.posts.clone();
        posts.retain(|post| !state.taken.contains(&post["ts"]));
        posts
    }

    /// Takes every post so far, for a test that asserts on them together.
    #[must_use]
    pub fn take_all(&self) -> Vec<Value> {
        let posts = self.untaken();
        self.state()
            .taken
            .extend(posts.iter().map(|post| post["ts"].clone()));
        posts
    }

    /// Takes the next post under `thread_ts`, which is null for the channel itself.
    pub async fn next_post(&self, thread_ts: Value) -> Value {
        self.take_next(|post| post["thread_ts"] == thread_ts).await
    }

    /// Takes the next post in the thread of the message numbered `thread`, and returns its Markdown.
    pub async fn next_reply(&self, thread: u32) -> String {
        markdown(&self.next_post(json!(ts(thread))).await)
    }

    /// Takes the next post in each of `threads`. Each must contain `words`.
    pub async fn expect_replies(&self, threads: impl IntoIterator<Item = u32>, words: &str) {
        for thread in threads {
            let reply = self.next_reply(thread).await;
            assert!(reply.contains(words), "{words:?} is not in:\n{reply}");
        }
    }

    /// Takes the next `count` posts, wherever they are. Each must contain `words`.
    pub async fn expect_posts(&self, count: usize, words: &str) {
        for _ in 0..count {
            let post = markdown(&self.take_next(|_| true).await);
            assert!(post.contains(words), "{words:?} is not in:\n{post}");
        }
    }

    async fn take_next(&self, is_wanted: impl Fn(&Value) -> bool) -> Value {
        let post = eventually("a post", async || {
            self.untaken().into_iter().find(&is_wanted)
        })
        .await;
        self.state().taken.push(post["ts"].clone());
        post
    }

    /// Waits until `post` has been edited to contain `words`, and returns it as it is then.
    pub async fn until_edited(&self, post: &Value, words: &str) -> Value {
        let is_edited =
            |current: &&Value| current["ts"] == post["ts"] && markdown(current).contains(words);
        eventually(words, async || {
            self.state().posts.iter().find(is_edited).cloned()
        })
        .await
    }

    /// How many times the daemon has called `method`.
    pub fn count(&self, method: &str) -> usize {
        let state = self.state();
        state
            .methods
            .iter()
            .filter(|called| *called == method)
            .count()
    }
}

/// Returns what a post shows, in whichever layout it was sent.
fn markdown(post: &Value) -> String {
    let blocks = post["blocks"].as_array().map_or(&[][..], Vec::as_slice);
    match blocks.first() {
        Some(first) if first["type"] == "markdown" => text(&first["text"]),
        Some(_) => blocks
            .iter()
            .filter_map(|block| block["text"]["text"].as_str())
            .collect(),
        None => text(&post["text"]),
    }
}
