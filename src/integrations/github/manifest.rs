//! The manifest of the GitHub App that a configuration needs.

use ratchetd_core::harness::{BaseUrl, Check, ToolName};
use serde_json::{Value, json};

use crate::config::{Agent, Config};

pub(super) fn manifest(config: &Config, url: &BaseUrl) -> Value {
    let any = |holds: fn(&Agent) -> bool| config.agents.values().any(holds);
    let (pushes, listens) = (
        any(Agent::changes_files),
        any(|agent| !agent.on.github.is_empty()),
    );
    let watches_checks = any(|agent| {
        agent
            .on
            .github
            .iter()
            .any(|on| on.on_failed_check.is_some())
    });
    let reads_logs = any(|agent| agent.tools.contains(&ToolName::CiLogs));
    let (searches, reads_checks) = (
        any(|agent| agent.tools.contains(&ToolName::GithubSearch)),
        watches_checks || any(|agent| agent.tools.contains(&ToolName::GithubChecks)),
    );
    let waits_for_checks = any(|agent| {
        agent
            .rubric
            .iter()
            .flat_map(|rubric| &rubric.criteria)
            .any(|criterion| matches!(criterion.check, Check::Ci { .. }))
    });
    let permissions = [
        (true, "metadata", "read"),
        (true, "contents", if pushes { "write" } else { "read" }),
        (
            pushes || listens || searches,
            "pull_requests",
            if pushes || listens { "write" } else { "read" },
        ),
        (
            listens || searches,
            "issues",
            if listens { "write" } else { "read" },
        ),
        (
            reads_logs || waits_for_checks || reads_checks,
            "checks",
            "read",
        ),
        (
            pushes || reads_logs || waits_for_checks || reads_checks,
            "statuses",
            if pushes { "write" } else { "read" },
        ),
        (reads_logs || waits_for_checks, "actions", "read"),
    ];
    let permissions = permissions
        .into_iter()
        .filter(|(is_needed, ..)| *is_needed)
        .map(|(_, name, level)| (name, level));
    let mut events = vec![
        "issue_comment",
        "pull_request",
        "pull_request_review",
        "pull_request_review_comment",
    ];
    events.extend(
        any(|agent| agent.on.github.iter().any(|on| on.on_issue.is_some())).then_some("issues"),
    );
    events.extend(
        ["check_run", "status"]
            .into_iter()
            .filter(|_| watches_checks),
    );
    json!({
        "name": "ratchetd",
        "url": url,
        "public": false,
        "hook_attributes": { "url": url.join(["hooks", "github"]), "active": listens },
        "default_permissions": permissions.collect::<Value>(),
        "default_events": if listens { &events[..] } else { &[] },
    })
}
