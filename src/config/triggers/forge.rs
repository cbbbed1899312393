//! A forge's trigger, such as `[[on.github]]`: a command in a comment, and optionally pushes, merges, issues and
//! failed checks. Nothing here depends on which forge it is.

use std::num::NonZeroUsize;
use std::time::Duration;

use ratchetd_core::event::{Permission, RepoName, RepoPattern, Service};
use ratchetd_core::harness::{Template, positive_duration};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Recipient;
use crate::config::read::Validator;
use crate::config::settings::Settings;

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ForgeTrigger {
    pub repos: Vec<RepoPattern>,
    /// What a comment starts with to make a request.
    #[serde(default = "default_command")]
    pub command: String,
    #[serde(default)]
    pub permission: Permission,
    /// A description of the requests that are wanted. A model screens out the others.
    pub intent: Option<String>,
    pub on_push: Option<OnPush>,
    pub on_merge: Option<OnMerge>,
    pub on_issue: Option<OnIssue>,
    pub on_failed_check: Option<OnFailedCheck>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OnPush {
    pub task: String,
    /// How long a commit must stay the head before the agent starts, so that a burst of pushes is one run.
    #[serde(default = "default_settle", deserialize_with = "positive_duration")]
    #[schemars(with = "String")]
    pub settle: Duration,
    /// Whether a change may be pushed to a person's pull request. Otherwise it is offered in the reply.
    #[serde(default)]
    pub push: bool,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OnMerge {
    /// The agent's task. It can use {repo}, {number}, {title} and {branch}.
    pub task: Template,
    /// Only merges into these branches start the agent. The default is the repository's default branch.
    #[serde(default)]
    pub branches: Vec<String>,
    /// Where the answer goes. A change becomes a pull request in any case.
    pub to: Option<Recipient>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OnIssue {
    /// The agent's task. It can use {repo}, {number}, {title} and {label}.
    pub task: Template,
    /// The agent starts when one of these is added. With none, it starts when an issue is opened.
    #[serde(default)]
    pub labels: Vec<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OnFailedCheck {
    /// The agent's task. It can use {repo}, {check}, {commit}, and {number} or {branch}.
    pub task: Template,
    /// Only failures of checks with these names start the agent.
    #[serde(default)]
    pub checks: Vec<String>,
    /// The branches to watch, in place of pull requests.
    #[serde(default)]
    pub branches: Vec<String>,
    /// Where a branch's result goes.
    pub to: Option<Recipient>,
    /// The limit for each pull request or branch. It is needed because a fix that fails starts the agent again.
    #[serde(default = "default_runs_per_day")]
    pub runs_per_day: NonZeroUsize,
    /// Whether a fix may be pushed to a person's pull request. Otherwise it is offered in the reply.
    #[serde(default)]
    pub push: bool,
}

fn default_settle() -> Duration {
    Duration::from_secs(30)
}

fn default_command() -> String {
    ForgeTrigger::DEFAULT_COMMAND.to_owned()
}

fn default_runs_per_day() -> NonZeroUsize {
    const { NonZeroUsize::new(3).unwrap() }
}

impl ForgeTrigger {
    pub const DEFAULT_COMMAND: &str = "/ratchet";

    /// What an agent listens for on a pull request that it opened in `repo`.
    pub fn with_default_command(repo: &RepoName, permission: Permission) -> Self {
        Self {
            repos: vec![RepoPattern::from(repo)],
            command: default_command(),
            permission,
            intent: None,
            on_push: None,
            on_merge: None,
            on_issue: None,
            on_failed_check: None,
        }
    }

    pub fn watches(&self, repo: &RepoName) -> bool {
        self.repos.iter().any(|pattern| pattern.matches(repo))
    }

    pub(super) fn validate(
        &mut self,
        forge: Service,
        settings: &Settings,
        validator: &mut Validator<'_>,
    ) {
        settings.require_events("repos", forge, validator);
        for pattern in self.repos.iter().filter(|pattern| pattern.forge() != forge) {
            let other = pattern.forge();
            let message = format!(
                "{pattern} is on {}; list it under [[on.{}]]",
                other.name, other.id
            );
            validator.reject("repos", message);
        }
        validator.require(
            !self.repos.is_empty(),
            "repos",
            "is empty; list at least one \"owner/name\"",
        );
        validator.require_text("command", [&self.command]);
        validator.require_text("intent", &self.intent);
        if let Some(on_push) = &self.on_push {
            validator.require_text("on_push.task", [&on_push.task]);
        }
        if let Some(on_merge) = &mut self.on_merge {
            let placeholders = ["repo", "number", "title", "branch"];
            validator.require_template("on_merge.task", &on_merge.task, &placeholders);
            validator.require_text("on_merge.branches", &on_merge.branches);
            if let Some(to) = &mut on_merge.to {
                to.resolve("on_merge.to", settings, validator);
            }
        }
        if let Some(on_issue) = &self.on_issue {
            let placeholders = ["repo", "number", "title", "label"];
            validator.require_template("on_issue.task", &on_issue.task, &placeholders);
            validator.require_text("on_issue.labels", &on_issue.labels);
        }
        if let Some(on_failed_check) = &mut self.on_failed_check {
            on_failed_check.validate(settings, validator);
        }
    }
}

impl OnFailedCheck {
    fn validate(&mut self, settings: &Settings, validator: &mut Validator<'_>) {
        let watches_branches = !self.branches.is_empty();
        let target = if watches_branches { "branch" } else { "number" };
        let placeholders = ["repo", "check", "commit", target];
        validator.require_template("on_failed_check.task", &self.task, &placeholders);
        validator.require_text("on_failed_check", self.checks.iter().chain(&self.branches));
        validator.require(
            !(self.push && watches_branches),
            "on_failed_check.push",
            "a branch's fix always becomes a pull request; remove this, or remove `branches`",
        );
        if let Some(to) = &mut self.to {
            validator.require(
                watches_branches,
                "on_failed_check.to",
                "a pull request gets its own answer; remove this, or add `branches`",
            );
            to.resolve("on_failed_check.to", settings, validator);
        }
    }
}
