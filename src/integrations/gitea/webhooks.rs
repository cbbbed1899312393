//! Checks, for `doctor`, that a repository has a webhook with the events that its triggers need.
//!
//! Only an administrator may list webhooks, and Gitea shows a writer no trace of them. Then this warns.

use anyhow::{bail, ensure};
use ratchetd_core::event::Repository;
use ratchetd_core::text::join;
use serde_json::Value;

use super::client::Client;
use super::doctor::Finding;
use super::paging::List;
use crate::integrations::doctor::with_cure;
use crate::integrations::forge::needs::Needs;
use crate::net::json::{items, text};

const ROUTE: &str = "/hooks/gitea";

pub(super) async fn inspect(
    client: &Client,
    repo: &Repository,
    needs: &Needs,
    is_forgejo: bool,
) -> anyhow::Result<Finding> {
    let events = needed_events(needs, is_forgejo);
    let wanted = format!(
        "a webhook to {ROUTE} with the events {}",
        join(&events, ", ")
    );
    let of_repo = client
        .list_if_shown(List::new(client.url(repo, &["hooks"])))
        .await;
    let of_repo = of_repo.map_err(with_cure)?;
    let of_owner = hooks_of_owner(client, repo).await;
    let ours: Vec<&Value> = of_repo
        .iter()
        .chain(&of_owner)
        .flatten()
        .filter(|hook| is_ours(hook))
        .collect();
    if !ours.is_empty() {
        return inspect_hooks(&ours, &events).map(Finding::Good);
    }
    let how_to_check = format!(
        "have an administrator look under Settings > Webhooks for {wanted}, and see that its recent deliveries \
         succeeded, or set poll under [gitea]"
    );
    match (of_repo, of_owner) {
        (None, _) => Ok(Finding::Warning(format!(
            "not checked, because only an administrator may list webhooks; {how_to_check}"
        ))),
        (Some(_), None) => Ok(Finding::Warning(format!(
            "the repository has none, and its owner's cannot be listed; {how_to_check}"
        ))),
        (Some(_), Some(_)) => bail!("there is none; add {wanted}, or set poll under [gitea]"),
    }
}

/// Returns `None` if they cannot be listed.
async fn hooks_of_owner(client: &Client, repo: &Repository) -> Option<Vec<Value>> {
    let (owner, _) = repo.name.owner_and_name();
    let is_our_own = client.known_login()?.eq_ignore_ascii_case(owner);
    let url = if is_our_own {
        client.api_url(&["user", "hooks"])
    } else {
        client.api_url(&["orgs", owner, "hooks"])
    };
    client.list(List::new(url)).await.ok()
}

fn is_ours(hook: &Value) -> bool {
    let url = text(&hook["config"]["url"]);
    url.split('?')
        .next()
        .is_some_and(|path| path.ends_with(ROUTE))
}

/// The secret cannot be checked, because Gitea never shows it.
fn inspect_hooks(hooks: &[&Value], events: &[&str]) -> anyhow::Result<String> {
    let mut usable = hooks.to_vec();
    usable.retain(|hook| hook["active"] == true);
    ensure!(
        !usable.is_empty(),
        "it is not active; activate it in its settings"
    );
    let sent: Vec<&str> = usable
        .iter()
        .flat_map(|hook| items(&hook["events"]))
        .map(text)
        .collect();
    let mut missing = events.to_vec();
    // Forgejo lists each verdict of a review as an event of its own.
    missing.retain(|event| {
        !sent.contains(event) && !sent.contains(&format!("{event}_approved").as_str())
    });
    ensure!(
        missing.is_empty(),
        "it lacks the events {}; add them in its settings",
        join(&missing, ", ")
    );
    Ok("it is active, and has the events that are needed".to_owned())
}

/// Turns GitHub's names for events into Gitea's.
fn needed_events(needs: &Needs, is_forgejo: bool) -> Vec<&'static str> {
    let mut events = Vec::new();
    for event in &needs.events {
        match *event {
            "issue_comment" => events.extend(["issue_comment", "pull_request_comment"]),
            "issues" => events.extend(["issues", "issue_label"]),
            "pull_request" if needs.watches_pushes => {
                events.extend(["pull_request", "pull_request_sync"])
            }
            "pull_request" | "pull_request_review" => events.push(event),
            // Forgejo sends no event for a status.
            "status" if !is_forgejo => events.push("status"),
            _ => {}
        }
    }
    events
}
