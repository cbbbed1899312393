//! Selects the triggers that apply to a forge, to one of its repositories, and to an event from an earlier time.

use std::borrow::Cow;
use std::collections::BTreeSet;

use ratchetd_core::event::{Permission, RepoName, RepoPattern, Service};
use ratchetd_core::text::join;

use crate::config::{Agent, ForgeTrigger, Triggers};

/// Tells the shared rules which forge they are working for.
#[derive(Clone, Copy)]
pub struct ForgeKind {
    pub service: Service,
    /// Picks this forge's list out of an agent's triggers.
    pub triggers: fn(&Triggers) -> &[ForgeTrigger],
}

impl ForgeKind {
    /// Lists the triggers that watch `repo`.
    pub fn watching<'a>(self, triggers: &'a Triggers, repo: &RepoName) -> Vec<&'a ForgeTrigger> {
        watching((self.triggers)(triggers), repo)
    }

    /// Returns the least permission with which somebody can start an agent in `repo`, if any trigger watches it.
    pub fn min_permission(self, triggers: &Triggers, repo: &RepoName) -> Option<Permission> {
        let watching = self.watching(triggers, repo);
        watching.iter().map(|trigger| trigger.permission).min()
    }

    /// Names each pattern of repositories that is watched, as a place to search for missed events.
    pub fn places(self, triggers: &Triggers) -> BTreeSet<String> {
        self.patterns(triggers).map(place_name).collect()
    }

    /// Lists where the agent may open pull requests, apart from what its triggers watch anyway.
    pub fn unwatched_patterns(self, agent: &Agent) -> Vec<RepoPattern> {
        if !agent.changes_files() && agent.subagents.is_empty() {
            return Vec::new();
        }
        let watched = self.places(&agent.on);
        let patterns = agent
            .forge_repos()
            .filter(|pattern| pattern.forge() == self.service);
        patterns
            .filter(|pattern| !watched.contains(&place_name(pattern)))
            .collect()
    }

    /// Names the places that `repo` belongs to.
    pub fn places_of(self, agent: &Agent, repo: &RepoName) -> BTreeSet<String> {
        let unwatched = self.unwatched_patterns(agent);
        let patterns = self.patterns(&agent.on).chain(&unwatched);
        let matching = patterns.filter(|pattern| pattern.matches(repo));
        matching.map(place_name).collect()
    }

    /// Returns the pattern that [`Self::places`] named `place`.
    pub fn find_pattern<'a>(self, triggers: &'a Triggers, place: &str) -> Option<&'a RepoPattern> {
        self.patterns(triggers)
            .find(|pattern| place_name(pattern) == place)
    }

    pub fn describe_triggers(self, triggers: &Triggers) -> Vec<String> {
        (self.triggers)(triggers).iter().map(describe).collect()
    }

    fn patterns(self, triggers: &Triggers) -> impl Iterator<Item = &RepoPattern> {
        let triggers = (self.triggers)(triggers);
        triggers.iter().flat_map(|trigger| &trigger.repos)
    }
}

/// An agent, with the triggers that an event is to be matched against.
pub struct Subscriber<'a> {
    pub agent: &'a Agent,
    pub service: Service,
    triggers: Cow<'a, [ForgeTrigger]>,
}

impl<'a> Subscriber<'a> {
    /// Uses the triggers that the agent has today.
    pub fn current(forge: ForgeKind, agent: &'a Agent) -> Self {
        Self {
            agent,
            service: forge.service,
            triggers: Cow::Borrowed((forge.triggers)(&agent.on)),
        }
    }

    /// Uses the agent's `past` triggers for `repo`, tightened so that none asks for less permission than today's do.
    /// If the agent no longer watches `repo`, none of them is used.
    pub fn past(forge: ForgeKind, agent: &'a Agent, past: &Triggers, repo: &RepoName) -> Self {
        let mut triggers = Vec::new();
        if let Some(min_permission) = forge.min_permission(&agent.on, repo) {
            for trigger in forge.watching(past, repo) {
                triggers.push(ForgeTrigger {
                    permission: trigger.permission.max(min_permission),
                    ..trigger.clone()
                });
            }
        }
        Self {
            agent,
            service: forge.service,
            triggers: Cow::Owned(triggers),
        }
    }

    /// Uses the agent's triggers for `repo`, where it has opened a pull request, and one for the default command.
    ///
    /// That command can push, so it needs write access, and no less than `least`.
    pub fn owner(forge: ForgeKind, agent: &'a Agent, repo: &RepoName, least: Permission) -> Self {
        let watching = forge.watching(&agent.on, repo);
        let mut triggers = Vec::from_iter(watching.into_iter().cloned());
        let own = forge.min_permission(&agent.on, repo).unwrap_or_default();
        let permission = own.max(least).max(Permission::Write);
        triggers.push(ForgeTrigger::with_default_command(repo, permission));
        Self {
            agent,
            service: forge.service,
            triggers: Cow::Owned(triggers),
        }
    }

    /// Returns the same agent, with only the triggers that are wanted.
    pub fn keeping(&self, is_wanted: impl Fn(&ForgeTrigger) -> bool) -> Self {
        let mut triggers = self.triggers.to_vec();
        triggers.retain(is_wanted);
        Self {
            triggers: Cow::Owned(triggers),
            ..*self
        }
    }

    pub fn commands(&self, repo: &RepoName) -> Vec<String> {
        let triggers = self.watching(repo).into_iter();
        triggers
            .map(|trigger| trigger.command.trim().to_owned())
            .collect()
    }

    pub fn watching(&self, repo: &RepoName) -> Vec<&ForgeTrigger> {
        watching(&self.triggers, repo)
    }
}

fn watching<'a>(triggers: &'a [ForgeTrigger], repo: &RepoName) -> Vec<&'a ForgeTrigger> {
    triggers
        .iter()
        .filter(|trigger| trigger.watches(repo))
        .collect()
}

pub(super) fn place_name(pattern: &RepoPattern) -> String {
    pattern.qualified().to_lowercase()
}

fn describe(trigger: &ForgeTrigger) -> String {
    let mut events = vec![trigger.command.as_str()];
    if trigger.on_push.is_some() {
        events.push("pushes");
    }
    if trigger.on_merge.is_some() {
        events.push("merges");
    }
    if trigger.on_issue.is_some() {
        events.push("issues");
    }
    if trigger.on_failed_check.is_some() {
        events.push("failed checks");
    }
    format!("{} in {}", events.join(", "), join(&trigger.repos, " and "))
}
