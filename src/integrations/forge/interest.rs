//! Tells a search for missed events what could start an agent, so that it spends no calls on anything else.

use ratchetd_core::command::{Goal, ThreadCommand};
use ratchetd_core::event::RepoName;

use super::command::{find_task, without_mention};
use super::marker;
use super::triggers::ForgeKind;
use crate::config::{Agent, ForgeTrigger};
use crate::runtime::intake::SearchWindow;

/// Holds every trigger that an agent had for one repository at any time in a search's window.
pub struct Interest<'a> {
    triggers: Vec<&'a ForgeTrigger>,
    own_login: Option<&'a str>,
    /// The numbers of the open pull requests that the agent opened there.
    own_pulls: Vec<u64>,
}

impl<'a> Interest<'a> {
    pub fn new(
        forge: ForgeKind,
        agent: &'a Agent,
        repo: &RepoName,
        window: &SearchWindow<'a>,
        own_login: Option<&'a str>,
        own_pulls: Vec<u64>,
    ) -> Self {
        let mut triggers = forge.watching(&agent.on, repo);
        for past in window.past_triggers.since(window.from) {
            triggers.extend(forge.watching(past, repo));
        }
        Self {
            triggers,
            own_login,
            own_pulls,
        }
    }

    pub fn wants_comment(&self, body: &str) -> bool {
        let has_command = |trigger: &&ForgeTrigger| find_task(body, &trigger.command).is_some();
        ThreadCommand::parse(body).is_some()
            || Goal::parse(body).is_some()
            || self
                .own_login
                .is_some_and(|login| without_mention(body, login).is_some())
            || self.triggers.iter().any(has_command)
            || (!self.own_pulls.is_empty()
                && find_task(body, ForgeTrigger::DEFAULT_COMMAND).is_some())
    }

    /// A review of the agent's own pull request needs no command.
    pub fn wants_review_part(&self, number: u64, body: &str) -> bool {
        let is_by_people = !body.is_empty() && !marker::is_marked(body);
        (is_by_people && self.own_pulls.contains(&number)) || self.wants_comment(body)
    }

    pub fn wants_opened_issues(&self) -> bool {
        self.label_lists().any(<[String]>::is_empty)
    }

    pub fn wants_labels(&self) -> bool {
        self.label_lists().any(|labels| !labels.is_empty())
    }

    pub fn wants_pushes(&self) -> bool {
        self.triggers
            .iter()
            .any(|trigger| trigger.on_push.is_some())
    }

    /// Returns the labels of each `on_issue`. One without labels is for issues that are opened.
    fn label_lists(&self) -> impl Iterator<Item = &[String]> {
        let rules = self.triggers.iter().flat_map(|trigger| &trigger.on_issue);
        rules.map(|rule| rule.labels.as_slice())
    }
}
