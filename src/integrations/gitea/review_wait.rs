//! Works out from a pull request's reviews and timeline whether it waits for a review, and since when.

use serde_json::Value;

use super::pulls::without_draft_prefix;
use super::reviews::is_submitted;
use crate::integrations::forge::rest::discussion::login_of;
use crate::integrations::forge::rest::search_tool::ReviewWait;
use crate::integrations::forge::rest::timestamp;
use crate::net::json::{some_text, text};

/// `reviews` is Gitea's whole list, in which a request for a review is an entry too.
pub(super) fn review_wait(
    pull: &Value,
    reviews: &[Value],
    timeline: &[Value],
    own_login: Option<&str>,
) -> ReviewWait {
    let open_requests: Vec<&Value> = reviews
        .iter()
        .filter(|review| review["state"] == "REQUEST_REVIEW" && !is_answered(review, reviews))
        .collect();
    let was_reviewed = reviews.iter().any(|review| {
        let reviewer = login_of(review);
        let is_by_another_person = reviewer != login_of(pull) && Some(reviewer) != own_login;
        is_submitted(review) && review["dismissed"] != true && is_by_another_person
    });
    // The wait starts with the oldest request that is still open, and not before the pull request was ready.
    let asked_at = open_requests
        .iter()
        .filter_map(|request| timestamp(&request["submitted_at"]))
        .min();
    let ready_at = timeline
        .iter()
        .filter(|event| makes_ready(event))
        .filter_map(|event| timestamp(&event["created_at"]))
        .max();
    ReviewWait {
        waiting_for: open_requests
            .into_iter()
            .filter_map(reviewer_name)
            .collect(),
        was_reviewed,
        since: timestamp(&pull["created_at"]).max(ready_at).max(asked_at),
    }
}

/// Gitea removes a request once it is approved or rejected, but leaves one that got only comments.
fn is_answered(request: &Value, reviews: &[Value]) -> bool {
    reviews.iter().any(|review| {
        is_submitted(review)
            && request["user"].is_object()
            && login_of(review) == login_of(request)
            && review["id"].as_u64() > request["id"].as_u64()
    })
}

fn reviewer_name(request: &Value) -> Option<String> {
    some_text(&request["user"]["login"]).or_else(|| some_text(&request["team"]["name"]))
}

fn makes_ready(event: &Value) -> bool {
    let is_draft = |title: &Value| without_draft_prefix(text(title)).is_some();
    match text(&event["type"]) {
        "reopen" => true,
        "change_title" => is_draft(&event["old_title"]) && !is_draft(&event["new_title"]),
        _ => false,
    }
}
