//! Says, for `check`, what Gitea cannot do of what is configured. docs/gitea.md has the whole list.

use ratchetd_core::event::{Permission, Service};
use ratchetd_core::harness::{Check, ToolName};

use crate::config::{Agent, Gitea};

/// Returns a sentence for each of the server's limits that `agent` will meet.
pub fn of_gitea(agent: &Agent, gitea: &Gitea) -> Vec<&'static str> {
    let triggers = &agent.on.gitea;
    let works_there = agent
        .forge_repos()
        .any(|repos| repos.forge() == Service::GITEA);
    let has_tool = |tool| agent.tools.contains(&tool);
    let mut criteria = agent.rubric.iter().flat_map(|rubric| &rubric.criteria);
    let waits_for_ci =
        works_there && criteria.any(|criterion| matches!(criterion.check, Check::Ci { .. }));
    let watches_checks = triggers
        .iter()
        .any(|trigger| trigger.on_failed_check.is_some());
    let reads_logs = waits_for_ci
        || has_tool(ToolName::GiteaChecks)
        || (works_there && has_tool(ToolName::CiLogs));
    let has_webhooks = gitea.webhook_secret.is_some();

    let limits = [
        (
            !triggers.is_empty() && !has_webhooks,
            "Polling cannot see that a comment was edited in its first second, perhaps by another writer, so nobody can \
             approve there. Add a webhook.",
        ),
        (
            triggers
                .iter()
                .any(|trigger| trigger.permission == Permission::Admin),
            "A writer cannot see who administers a repository. Unless the bot is an administrator, `permission = \"admin\"` \
             admits only owners, and the administrating teams that the bot is in.",
        ),
        (
            triggers
                .iter()
                .any(|trigger| trigger.permission == Permission::Write),
            "A writer cannot see all that others may do. If a team can only read a repository, some writers may be \
             refused. `ratchetd doctor` names the cure.",
        ),
        (
            watches_checks && gitea.poll.is_none(),
            "Forgejo sends no webhook for a failed status from outside Actions, so `on_failed_check` starts late there. Set `poll`.",
        ),
        (
            reads_logs,
            "Only Gitea Actions has logs, and Forgejo serves none. In a private repository, a writer finds a job's log only \
             through the webhook event Workflow Jobs.",
        ),
    ];
    let met = limits.into_iter().filter(|(applies, _)| *applies);
    met.map(|(_, sentence)| sentence).collect()
}
