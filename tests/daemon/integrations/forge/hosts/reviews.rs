//! The daemon's reviews as a test sees them, and the ways in which people answer one.

use serde_json::{Value, json};

use super::{Host, OnGitHub, OnGitea};
use crate::support::{World, text, wait_until};

#[derive(Debug)]
pub struct PostedReview {
    pub summary: String,
    pub commit: String,
    /// They are in the order in which they were posted.
    pub comments: Vec<PostedComment>,
}

#[derive(Debug)]
pub struct PostedComment {
    pub id: u64,
    pub path: String,
    pub line: u64,
    pub body: String,
}

pub trait ReviewHost: Host {
    async fn open_pull_as(&self, _who: &str, branch: &str) -> u64 {
        self.open_pull(branch).await
    }

    /// Waits until a pull request's diff shows the last push, which Gitea works out in the background.
    async fn until_head_is_known(&self, _world: &World, _number: u64) {}

    /// Every review of `number`, oldest first, each with its line comments.
    async fn stored_reviews(&self, number: u64) -> Vec<(Value, Vec<Value>)>;

    /// Has `who` submit a review that only comments. Each line comment is a path, a line and a body.
    async fn comment_on_lines(
        &self,
        who: &str,
        number: u64,
        summary: &str,
        comments: &[(&str, u64, &str)],
    );

    /// Leaves a comment in the conversation, for the daemon to find when it reads that.
    async fn leave_comment(&self, who: &str, number: u64, body: &str);

    async fn thumb_down(&self, who: &str, comment: u64);

    async fn reply_on_line(&self, who: &str, number: u64, to: &PostedComment, body: &str);

    async fn resolve(&self, who: &str, number: u64, comment: u64);

    /// Takes the daemon's next message, which must be a review of `number`, and returns it as the forge keeps it.
    async fn next_review(&self, number: u64) -> PostedReview {
        let (path, summary) = self.next_comment().await;
        let expected = format!("repos/acme/docs/pulls/{number}/reviews");
        assert_eq!(path, expected, "{summary}");
        let mut stored = self.stored_reviews(number).await.into_iter();
        let (review, mut comments) = stored
            .rfind(|(review, _)| review["body"] == summary)
            .unwrap();
        assert!(text(&review["state"]).starts_with("COMMENT"), "{review}");
        comments.sort_by_key(|comment| comment["id"].as_u64());
        let read = |comment: &Value| PostedComment {
            id: comment["id"].as_u64().unwrap(),
            path: text(&comment["path"]),
            line: comment
                .get("line")
                .unwrap_or(&comment["position"])
                .as_u64()
                .unwrap(),
            body: text(&comment["body"]),
        };
        PostedReview {
            summary,
            commit: text(&review["commit_id"]),
            comments: comments.iter().map(read).collect(),
        }
    }
}

impl ReviewHost for OnGitHub {
    async fn leave_comment(&self, who: &str, number: u64, body: &str) {
        let comment = json!({ "id": 1, "body": body, "user": { "login": who } });
        let list = format!("issues/{number}/comments");
        self.github.set_page(&list, json!([comment]));
    }

    async fn stored_reviews(&self, number: u64) -> Vec<(Value, Vec<Value>)> {
        let state = self.github.state();
        let mut reviews = Vec::new();
        for review in &state.reviews {
            if text(&review["pull_request_url"]).ends_with(&format!("/{number}")) {
                let mut comments = state.line_comments.clone();
                comments.retain(|comment| comment["pull_request_review_id"] == review["id"]);
                reviews.push((review.clone(), comments));
            }
        }
        reviews
    }

    async fn comment_on_lines(
        &self,
        who: &str,
        number: u64,
        summary: &str,
        comments: &[(&str, u64, &str)],
    ) {
        self.github
            .add_review(who, number, "COMMENTED", summary, comments);
    }

    async fn thumb_down(&self, who: &str, comment: u64) {
        let user = json!({ "login": who, "type": "User" });
        let reaction = json!({ "comment": comment, "content": "-1", "user": user });
        self.github.state().reactions.push(reaction);
    }

    async fn reply_on_line(&self, who: &str, number: u64, to: &PostedComment, body: &str) {
        self.github.add_reply(who, number, to.id, body);
    }

    async fn resolve(&self, who: &str, _number: u64, comment: u64) {
        self.github.resolve_thread(who, comment);
    }
}

impl ReviewHost for OnGitea {
    async fn leave_comment(&self, who: &str, number: u64, body: &str) {
        self.0.comment(who, number, body).await;
    }

    async fn open_pull_as(&self, who: &str, branch: &str) -> u64 {
        self.0.open_pull(who, branch).await
    }

    async fn until_head_is_known(&self, world: &World, number: u64) {
        let pull = self.0.get(&format!("repos/acme/docs/pulls/{number}")).await;
        let pushed = self.git(world, &["rev-parse", &text(&pull["head"]["label"])]);
        wait_until("Gitea to see the push", async || {
            self.git(world, &["rev-parse", &format!("refs/pull/{number}/head")]) == pushed
        })
        .await;
    }

    async fn stored_reviews(&self, number: u64) -> Vec<(Value, Vec<Value>)> {
        let path = format!("repos/acme/docs/pulls/{number}/reviews");
        let listed = self.0.get(&format!("{path}?limit=50")).await;
        let mut reviews = Vec::new();
        for review in listed.as_array().unwrap() {
            let comments = format!("{path}/{}/comments", review["id"]);
            let comments = self.0.get(&comments).await;
            reviews.push((review.clone(), comments.as_array().unwrap().clone()));
        }
        reviews
    }

    async fn comment_on_lines(
        &self,
        who: &str,
        number: u64,
        summary: &str,
        comments: &[(&str, u64, &str)],
    ) {
        self.0.review(who, number, summary, comments).await;
    }

    async fn thumb_down(&self, who: &str, comment: u64) {
        let path = format!("repos/acme/docs/issues/comments/{comment}/reactions");
        self.0.post(who, &path, json!({ "content": "-1" })).await;
    }

    async fn reply_on_line(&self, who: &str, number: u64, to: &PostedComment, body: &str) {
        self.comment_on_lines(who, number, "", &[(&to.path, to.line, body)])
            .await;
    }

    async fn resolve(&self, who: &str, _number: u64, comment: u64) {
        self.0.resolve(who, comment).await;
    }
}
