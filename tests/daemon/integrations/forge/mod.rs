//! What the daemon must do on every forge. Each test is written once, against [`hosts::Host`], and runs on both the fake
//! GitHub and a real Gitea.

/// Makes two tests, `<name>::github` and `<name>::gitea`, of each `async fn name<H: Host>()`.
macro_rules! on_each_forge {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            use crate::integrations::forge::hosts::{OnGitHub, OnGitea};

            #[tokio::test]
            async fn github() {
                super::$name::<OnGitHub>().await;
            }

            #[tokio::test]
            #[ignore = "needs Gitea: put it on PATH or in RATCHETD_GITEA, and add `-- --ignored`"]
            async fn gitea() {
                super::$name::<OnGitea>().await;
            }
        }
    )+};
}

mod approvals;
mod branch_rules;
mod commits;
mod crashes;
mod hosts;
mod new_pulls;
mod review_posts;
mod review_requests;
mod reviewer;
mod two_forges;
mod upkeep;

use crate::support::model::{Answer, ModelCall, says, writes};

/// A rubric with one command, which fails if any file has the word `BAD`.
const NOTHING_BAD: &str = "[[criteria]]\nid = 'tests'\ncommand = ['sh', '-c', '! grep -r BAD .']";

/// An agent that takes each request as `path content`, and writes that.
fn writes_as_asked(call: &ModelCall) -> Answer {
    let request = call.last_user_message().lines().next().unwrap();
    match (call.turn, request.split_once(' ')) {
        (0, Some((path, content))) => writes(path, content),
        _ => says("Change a page. That is all."),
    }
}
