//! The signed webhooks that GitHub sends to the daemon.

use serde_json::{Value, json};

use super::SECRET;
use crate::support::{World, sign};

/// An `issue_comment` on pull request 7 of `acme/docs`.
pub fn comment(id: u64, author: &str, body: &str) -> Value {
    json!({
        "action": "created",
        "repository": { "id": 5, "full_name": "acme/docs" },
        "issue": { "number": 7, "title": "Fix the guide", "body": null, "pull_request": {} },
        "comment": { "id": id, "body": body, "author_association": "OWNER", "user": { "login": author, "type": "User" } },
    })
}

/// The headers that sign `body`. Each delivery has a new ID.
pub fn signed(secret: &str, event: &str, body: &[u8]) -> [(&'static str, String); 3] {
    [
        ("X-GitHub-Event", event.to_owned()),
        ("X-GitHub-Delivery", fastrand::u64(..).to_string()),
        (
            "X-Hub-Signature-256",
            format!("sha256={}", sign(secret, &[body])),
        ),
    ]
}

impl World {
    /// Signs and delivers a webhook, and returns the status of the response.
    pub async fn post_github(&self, event: &str, body: impl ToString) -> u16 {
        let body = body.to_string();
        let headers = signed(SECRET, event, body.as_bytes());
        self.post("/hooks/github", &headers, body).await.0
    }

    /// Delivers a comment, which must be acknowledged.
    pub async fn comment(&self, id: u64, author: &str, body: &str) {
        assert_eq!(
            self.post_github("issue_comment", comment(id, author, body))
                .await,
            200
        );
    }
}
