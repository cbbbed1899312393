//! Tells the operator what to set up on a Gitea server, which has no manifest to do that from.

use super::answers::Answers;
use super::repositories::Forge;
use crate::config::{Agent, Config};

/// These are the labels on the webhook's form. They cover every kind of trigger, so a later edit needs no more.
const EVENTS: &str = "Statuses, Issues, Issue Labeled, Issue Comment, Pull Request, Pull Request Comment, \
                      Pull Request Reviewed, Pull Request Synchronized and Workflow Jobs";

pub fn next_steps(answers: &Answers, config: &Config) -> Vec<String> {
    let Forge::Gitea(site) = &answers.forge else {
        return Vec::new();
    };
    let agents = answers
        .agents
        .iter()
        .filter_map(|name| config.agents.get(*name));
    let agents: Vec<&Agent> = agents.collect();
    // An agent that opens pull requests listens to what is said on them.
    let listens = agents
        .iter()
        .any(|agent| !agent.on.gitea.is_empty() || agent.changes_files());
    let level = if listens { "write" } else { "read" };
    let mut steps = vec![format!(
        "On Gitea, give the bot an account of its own, with {level} access to the repositories. As that account, make a token at \
         {} with the scopes {level}:repository, {level}:issue, read:organization and read:user.",
        site.join(["user", "settings", "applications"])
    )];
    let gitea = config.settings.gitea.as_ref();
    if listens && gitea.is_some_and(|gitea| gitea.webhook_secret.is_some()) {
        steps.push(format!(
            "Add a Gitea webhook to each repository, or to their organisation, for {} with the same secret as `webhook_secret`. \
             Under Custom Events, tick {EVENTS}. If that address is private, list it in the server's webhook.ALLOWED_HOST_LIST.",
            answers.public_url.join(["hooks", "gitea"])
        ));
    }
    steps
}
