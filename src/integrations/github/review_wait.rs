//! Works out from a pull request's timeline whether it waits for a review, and since when.

use ratchetd_core::event::Timestamp;
use serde_json::Value;

use super::response::timestamp;
use crate::net::json::{items, text};

/// Lists the people and the teams that were asked for a review. GitHub takes off those who have given one.
pub fn requested_reviewers(pull: &Value) -> Vec<&Value> {
    let people = items(&pull["requested_reviewers"]).iter();
    let teams = items(&pull["requested_teams"]).iter();
    let logins = people.map(|person| &person["login"]);
    logins.chain(teams.map(|team| &team["slug"])).collect()
}

/// Whether a person other than the author has given a review that still stands.
pub fn was_reviewed(pull: &Value, timeline: &[Value]) -> bool {
    timeline.iter().any(|event| {
        event["event"] == "reviewed"
            && event["user"]["login"] != pull["user"]["login"]
            && event["user"]["type"] != "Bot"
            && !matches!(
                &*text(&event["state"]).to_lowercase(),
                "dismissed" | "pending"
            )
    })
}

/// The wait starts with the oldest request that is still open, and not before the pull request was ready.
pub fn waiting_since(pull: &Value, timeline: &[Value]) -> Option<Timestamp> {
    let last_time = |is_wanted: &dyn Fn(&Value) -> bool| {
        let events = timeline.iter().filter(|event| is_wanted(event));
        events
            .filter_map(|event| timestamp(&event["created_at"]))
            .max()
    };
    let ready_at =
        last_time(&|event| matches!(text(&event["event"]), "ready_for_review" | "reopened"));
    let requests = requested_reviewers(pull).into_iter().map(|reviewer| {
        last_time(&|event| {
            event["event"] == "review_requested"
                && (event["requested_reviewer"]["login"] == *reviewer
                    || event["requested_team"]["slug"] == *reviewer)
        })
    });
    let asked_at = requests.min().flatten();
    timestamp(&pull["created_at"]).max(ready_at).max(asked_at)
}
