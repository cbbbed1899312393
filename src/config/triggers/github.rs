//! `[[on.github]]`: a command in a comment, and optionally pushes, issues and failed checks.

use std::num::NonZeroUsize;
use std::time::Duration;

use ratchetd_core::event::{Permission, RepoName, RepoPattern};
use ratchetd_core::harness::{Template, positive_duration};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Checker, Recipient};

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GithubTrigger {
    pub repos: Vec<RepoPattern>,
    #[serde(default = "default_command")]
    pub command: String,
    #[serde(default)]
    pub permission: Permission,
    pub intent: Option<String>,
    pub on_push: Option<OnPush>,
    pub on_issue: Option<OnIssue>,
    pub on_failed_check: Option<OnFailedCheck>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OnPush {
    pub task: String,
    /// How long a head must stay the head. A burst of pushes is then one run.
    #[serde(default = "default_settle", deserialize_with = "positive_duration")]
    #[schemars(with = "String")]
    pub settle: Duration,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OnIssue {
    /// It can use {repo}, {number}, {title} and {label}.
    pub task: Template,
    /// Start when one of these is added. With none, start when an issue is opened.
    #[serde(default)]
    pub labels: Vec<String>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OnFailedCheck {
    /// It can use {repo}, {check}, {commit}, and {number} or {branch}.
    pub task: Template,
    /// Only those with these names.
    #[serde(default)]
    pub checks: Vec<String>,
    /// Watch these, in place of pull requests.
    #[serde(default)]
    pub branches: Vec<String>,
    /// Where a branch's result goes.
    pub to: Option<Recipient>,
    /// For each pull request or branch, since a fix that fails starts the agent again.
    #[serde(default = "default_runs_per_day")]
    pub runs_per_day: NonZeroUsize,
}

fn default_settle() -> Duration {
    Duration::from_secs(30)
}

fn default_command() -> String {
    "/ratchet".to_owned()
}

fn default_runs_per_day() -> NonZeroUsize {
    const { NonZeroUsize::new(3).unwrap() }
}

impl GithubTrigger {
    pub fn watches(&self, repo: &RepoName) -> bool {
        self.repos.iter().any(|pattern| pattern.matches(repo))
    }

    pub(super) fn check(&mut self, checker: &mut Checker<'_>) {
        let github = checker.settings.github.as_ref();
        let is_signed = github.is_some_and(|github| github.webhook_secret.is_some());
        checker.require(
            is_signed || github.is_some_and(|github| github.poll.is_some()),
            "repos",
            "needs a [github] table with `webhook_secret` or `poll` in the main configuration",
        );
        checker.require(
            !self.repos.is_empty(),
            "repos",
            "is empty; list at least one \"owner/name\"",
        );
        checker.none_blank("command", [&self.command]);
        checker.none_blank("intent", &self.intent);
        checker.none_blank("on_push.task", self.on_push.iter().map(|push| &push.task));
        if let Some(OnIssue { task, labels }) = &self.on_issue {
            checker.template(
                "on_issue.task",
                [task],
                &["repo", "number", "title", "label"],
            );
            checker.none_blank("on_issue.labels", labels);
        }
        if let Some(OnFailedCheck {
            task,
            checks,
            branches,
            to,
            ..
        }) = &mut self.on_failed_check
        {
            let place = if branches.is_empty() {
                "number"
            } else {
                "branch"
            };
            checker.template(
                "on_failed_check.task",
                [&*task],
                &["repo", "check", "commit", place],
            );
            checker.none_blank("on_failed_check", checks.iter().chain(&*branches));
            checker.require(
                to.is_none() || !branches.is_empty(),
                "on_failed_check.to",
                "a pull request gets its own answer; remove this, or add `branches`",
            );
            checker.recipient("on_failed_check.to", to);
        }
    }
}
