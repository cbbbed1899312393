//! Writes the manifest of the GitHub App that a configuration needs.

use ratchetd_core::harness::{BaseUrl, Check, ToolName};
use serde_json::{Value, json};

use crate::config::{Agent, Config};

pub(super) fn manifest(config: &Config, url: &BaseUrl) -> Value {
    let needs = Needs::of(config);
    json!({
        "name": "ratchetd",
        "url": url,
        "public": false,
        "hook_attributes": { "url": url.join(["hooks", "github"]), "active": needs.listens },
        "default_permissions": needs.permissions(),
        "default_events": needs.events(),
    })
}

/// What the agents do on GitHub. Each field is true if any agent does it.
struct Needs {
    pushes: bool,
    listens: bool,
    searches: bool,
    watches_issues: bool,
    watches_checks: bool,
    reads_checks: bool,
    reads_logs: bool,
}

impl Needs {
    fn of(config: &Config) -> Self {
        let agents = || config.agents.values();
        let triggers = || agents().flat_map(|agent| &agent.on.github);
        let has_tool = |tool| agents().any(|agent| agent.tools.contains(&tool));
        let watches_checks = triggers().any(|trigger| trigger.on_failed_check.is_some());
        let reads_logs = has_tool(ToolName::CiLogs)
            || has_tool(ToolName::GithubChecks)
            || agents().any(waits_for_ci);
        Self {
            pushes: agents().any(Agent::changes_files),
            listens: triggers().next().is_some(),
            searches: has_tool(ToolName::GithubSearch),
            watches_issues: triggers().any(|trigger| trigger.on_issue.is_some()),
            watches_checks,
            reads_checks: watches_checks || reads_logs,
            reads_logs,
        }
    }

    fn permissions(&self) -> Value {
        let mut permissions = json!({ "metadata": "read" });
        let mut grant = |name: &str, reads: bool, writes: bool| {
            if writes {
                permissions[name] = json!("write");
            } else if reads {
                permissions[name] = json!("read");
            }
        };
        grant("contents", true, self.pushes);
        grant("pull_requests", self.searches, self.pushes || self.listens);
        grant("issues", self.searches, self.listens);
        grant("checks", self.reads_checks, false);
        grant("statuses", self.reads_checks, self.pushes);
        grant("actions", self.reads_logs, false);
        permissions
    }

    fn events(&self) -> Vec<&'static str> {
        if !self.listens {
            return Vec::new();
        }
        let mut events = vec![
            "issue_comment",
            "pull_request",
            "pull_request_review",
            "pull_request_review_comment",
        ];
        if self.watches_issues {
            events.push("issues");
        }
        if self.watches_checks {
            events.extend(["check_run", "status"]);
        }
        events
    }
}

fn waits_for_ci(agent: &Agent) -> bool {
    let mut criteria = agent.rubric.iter().flat_map(|rubric| &rubric.criteria);
    criteria.any(|criterion| matches!(criterion.check, Check::Ci { .. }))
}
