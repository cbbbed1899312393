//! Reads the pull request and the issues that a commit was made for.

use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;
use serde_json::Value;

use super::discussion::DiscussionApi;
use crate::integrations::forge::closing::closed_issues;
use crate::net::json::text;
use crate::ports::Background;

const MAX_ISSUES: usize = 5;

pub async fn read_background(
    api: &dyn DiscussionApi,
    repo: &Repository,
    pull: Option<u64>,
    messages: &str,
) -> Result<Background, Fault> {
    let mut background = Background::default();
    let mut closed = Vec::new();
    if let Some(number) = pull {
        let item = api.issue(repo, number).await?;
        if is_pull(&item) {
            closed = closed_issues(text(&item["body"]), &repo.name);
            background.pull = Some(title_and_body(&item));
        } else {
            // People also end a subject with the number of an issue.
            closed.push((repo.name.clone(), number));
        }
    }
    for issue in closed_issues(messages, &repo.name) {
        if !closed.contains(&issue) {
            closed.push(issue);
        }
    }
    // The readers of this repository may have no access to another.
    closed.retain(|(owner, _)| owner.is(&repo.name));
    for (_, number) in closed.into_iter().take(MAX_ISSUES) {
        match api.issue(repo, number).await {
            // A pull request that this one closes is another answer, and not the question.
            Ok(item) if is_pull(&item) => {}
            Ok(item) => background.issues.push(title_and_body(&item)),
            Err(Fault::Permanent { .. }) if background.pull.is_some() => {}
            Err(fault) => return Err(fault),
        }
    }
    Ok(background)
}

fn is_pull(item: &Value) -> bool {
    item["pull_request"].is_object()
}

fn title_and_body(item: &Value) -> String {
    format!("{}\n\n{}", text(&item["title"]), text(&item["body"]))
}
