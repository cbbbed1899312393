//! The checks that end every test.
//!
//! Dropping a [`World`] fails its test if:
//!
//! - Slack or a forge got a message that the test did not take, with `next_reply`, `next_comment` or the like;
//! - the model got a call for which the test gave it no answer;
//! - a fake got a request that the real service would refuse;
//! - the daemon panicked;
//! - a daemon was left running, since it could have sent a message after these checks. A test ends with
//!   [`World::finish`] to rule that out.

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use super::{World, wait_until};

#[derive(Default)]
pub(super) struct Teardown {
    /// Whether the test ran a daemon beside `World::daemon`.
    has_other_daemons: AtomicBool,
    /// Whether the test called `finish` or `abandon`.
    has_ended: bool,
    ignores_messages: bool,
}

impl Teardown {
    pub(super) fn note_another_daemon(&self) {
        self.has_other_daemons.store(true, Ordering::Relaxed);
    }
}

impl World {
    /// Waits until no work is left, so that what has not happened by then never will.
    pub async fn settle(&self) {
        let is_empty = |queue: &Value| queue["waiting"] == 0 && queue["in_hand"] == 0;
        wait_until("the queues to drain", async || {
            let status = self.json(&["status"]).await.remove(0);
            let agents = status["agents"].as_array().unwrap();
            agents.iter().all(is_empty) && is_empty(&status["outbox"])
        })
        .await;
    }

    /// Lets the daemon do all the work that it has, and then makes the checks.
    pub async fn finish(mut self) {
        self.settle().await;
        self.teardown.has_ended = true;
    }

    /// Makes the checks at once, on the messages so far, for a test that leaves work which cannot finish.
    pub fn abandon(mut self, _reason: &str) {
        self.teardown.has_ended = true;
    }

    /// Turns off the check on messages, for a test that cannot predict them. The other checks stay.
    pub fn ignore_messages(&mut self, _reason: &str) {
        self.teardown.ignores_messages = true;
    }
}

impl Drop for World {
    fn drop(&mut self) {
        let log = match &self.daemon {
            Some(daemon) => daemon.log(),
            None => String::new(),
        };
        let mut problems = self.violations.list();
        if std::thread::panicking() {
            eprintln!("the daemon's log:\n{log}\nviolations: {problems:#?}");
            return;
        }
        if !self.teardown.ignores_messages {
            for post in self.slack.untaken() {
                let thread = &post["thread_ts"];
                let words = post["blocks"][0]["text"].to_string();
                problems.push(format!(
                    "an unexpected Slack post under {thread}: {words:.500}"
                ));
            }
            let on_gitea = self.gitea.iter().flat_map(|gitea| gitea.untaken());
            for comment in self.github.untaken().into_iter().chain(on_gitea) {
                let path = &comment["path"];
                let words = comment["body"].to_string();
                problems.push(format!("an unexpected comment at {path}: {words:.500}"));
            }
        }
        let may_be_working = self.daemon.is_some() || *self.teardown.has_other_daemons.get_mut();
        if may_be_working && !self.teardown.has_ended {
            problems.push("a daemon was left running; end with `world.finish().await`".to_owned());
        }
        if log.contains("panicked") {
            problems.push(format!("the daemon panicked:\n{log}"));
        }
        assert!(problems.is_empty(), "{}", problems.join("\n"));
    }
}
