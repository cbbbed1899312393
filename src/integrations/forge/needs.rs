//! Works out what a configuration needs of a forge, for `doctor` and for an App's manifest.
//!
//! Permissions and events have GitHub's names, which are the finest. Another forge maps them to its own.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::ensure;
use ratchetd_core::event::{Permission, RepoName, RepoPattern};
use ratchetd_core::harness::{Check, Repo, ToolName};

use super::ForgeKind;
use crate::config::{Agent, Config};
use crate::integrations::doctor::{Doctor, with_cure};
use crate::ports::Forge;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Read,
    Write,
}

impl Level {
    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Write => "write",
        }
    }
}

/// What is needed of a repository.
#[derive(Clone, Default)]
pub struct Needs {
    /// The keys are GitHub's names for an App's permissions.
    pub permissions: BTreeMap<&'static str, Level>,
    pub events: BTreeSet<&'static str>,
    /// A criterion waits for all of a commit's checks, so it cannot pass unless all can be read.
    pub needs_every_check: bool,
    /// Some forges have an event of its own for a push to a pull request.
    pub watches_pushes: bool,
    /// The greatest permission that a trigger asks of those who start an agent.
    pub author_permission: Option<Permission>,
}

impl Needs {
    pub fn add(&mut self, other: &Self) {
        for (name, level) in &other.permissions {
            self.require(*level, &[name]);
        }
        self.events.extend(&other.events);
        self.needs_every_check |= other.needs_every_check;
        self.watches_pushes |= other.watches_pushes;
        self.author_permission = self.author_permission.max(other.author_permission);
    }

    pub fn pushes(&self) -> bool {
        self.permissions.get("contents") == Some(&Level::Write)
    }

    /// Says what `doctor` found, once it has found that nothing is lacking.
    pub fn describe_access(&self) -> String {
        if self.pushes() {
            "it can be read and pushed to".to_owned()
        } else {
            "it can be read".to_owned()
        }
    }

    pub fn to_read() -> Self {
        let mut needs = Self::default();
        needs.require(Level::Read, &["metadata", "contents"]);
        needs
    }

    fn require(&mut self, level: Level, names: &[&'static str]) {
        for name in names {
            let greatest = self.permissions.entry(name).or_insert(level);
            *greatest = level.max(*greatest);
        }
    }

    fn require_conversation(&mut self) {
        self.require(Level::Write, &["issues", "pull_requests"]);
        self.events.extend([
            "issue_comment",
            "pull_request",
            "pull_request_review",
            "pull_request_review_comment",
        ]);
    }

    fn require_failed_checks(&mut self) {
        self.require_ci();
        self.events.extend(["check_run", "status"]);
    }

    /// Actions serves the logs, and stands in for checks with a fine-grained token.
    fn require_ci(&mut self) {
        self.require(Level::Read, &["checks", "statuses", "actions"]);
    }
}

/// Lists each repository once, with all that the agents need of it. Reports each pattern that yields none.
pub async fn by_repo(
    client: &dyn Forge,
    forge: ForgeKind,
    config: &Config,
    doctor: &mut dyn Doctor,
) -> BTreeMap<RepoName, Needs> {
    let mut patterns: BTreeMap<String, (RepoPattern, Needs)> = BTreeMap::new();
    for (pattern, needs) in of_config(config, forge) {
        let entry = patterns.entry(pattern.to_string());
        entry.or_insert((pattern, Needs::default())).1.add(&needs);
    }
    let mut repos: BTreeMap<RepoName, Needs> = BTreeMap::new();
    for (pattern, needs) in patterns.into_values() {
        match expand(client, &pattern).await {
            Ok(names) => {
                for name in names {
                    repos.entry(name).or_default().add(&needs);
                }
            }
            Err(error) => doctor.report(&format!("{} {pattern}", forge.service.id), Err(error)),
        }
    }
    repos
}

async fn expand(client: &dyn Forge, pattern: &RepoPattern) -> anyhow::Result<Vec<RepoName>> {
    let names = client.repositories(pattern).await.map_err(with_cure)?;
    ensure!(!names.is_empty(), "the token can read no such repository");
    Ok(names)
}

/// Lists what is needed of each repository or pattern on `forge`. One may be listed several times.
pub fn of_config(config: &Config, forge: ForgeKind) -> Vec<(RepoPattern, Needs)> {
    let mut all = Vec::new();
    let gets_events = config.settings.gets_events_from(forge.service);
    for agent in config.agents.values() {
        let to_work = to_work_in(agent, config, gets_events);
        all.extend(agent.forge_repos().map(|repos| (repos, to_work.clone())));
        for trigger in (forge.triggers)(&agent.on) {
            let mut needs = Needs::to_read();
            needs.author_permission = Some(trigger.permission);
            needs.watches_pushes = trigger.on_push.is_some();
            needs.require_conversation();
            if trigger.on_issue.is_some() {
                needs.events.insert("issues");
            }
            if trigger.on_failed_check.is_some() {
                needs.require_failed_checks();
            }
            all.extend(
                trigger
                    .repos
                    .iter()
                    .map(|repos| (repos.clone(), needs.clone())),
            );
        }
        for repo in agent
            .workspace_config
            .read_repos
            .iter()
            .filter_map(Repo::on_forge)
        {
            all.push((RepoPattern::from(repo), Needs::to_read()));
        }
        for repo in agent.sources.forge_repos() {
            all.push((RepoPattern::from(&repo), as_source(agent, forge)));
        }
        if let Some(repo) = &agent.improve.repo {
            all.push((RepoPattern::from(repo), to_improve(agent)));
        }
    }
    all.retain(|(pattern, _)| pattern.forge() == forge.service);
    all
}

/// Where the forge's events arrive, an agent also answers reviews and failed checks on the pull requests that it opens.
fn to_work_in(agent: &Agent, config: &Config, gets_events: bool) -> Needs {
    // A sub-agent can work on its parent's files.
    let subagents = agent
        .subagents
        .iter()
        .filter_map(|name| config.agents.get(name));
    let team: Vec<&Agent> = subagents.chain([agent]).collect();
    let has_tool = |tool| team.iter().any(|member| member.tools.contains(&tool));
    let mut needs = Needs::to_read();
    if agent.is_reviewer() {
        // It posts reviews, and pushes nothing.
        needs.require(Level::Write, &["pull_requests"]);
    } else if team.iter().any(|member| member.changes_files()) {
        needs.require(Level::Write, &["contents", "pull_requests", "statuses"]);
        // This event says whether a pull request was merged or closed.
        needs.events.insert("pull_request");
        if gets_events {
            needs.require_conversation();
            needs.require_failed_checks();
        }
        let reviewers = &agent.workspace_config.publish.reviewers;
        if reviewers.iter().any(|reviewer| reviewer.contains('/')) {
            // GitHub finds a team only for those who may see the organisation's members.
            needs.require(Level::Read, &["members"]);
        }
    }
    if has_tool(ToolName::PrDiff) {
        needs.require(Level::Read, &["pull_requests"]);
    }
    if has_tool(ToolName::CiLogs) {
        needs.require_ci();
    }
    for criterion in agent.rubric.iter().flat_map(|rubric| &rubric.criteria) {
        if let Check::Ci { required, .. } = &criterion.check {
            needs.require_ci();
            needs.needs_every_check |= required.is_empty();
        }
    }
    needs
}

fn as_source(agent: &Agent, forge: ForgeKind) -> Needs {
    let has_tool = |job: &str| {
        let name = format!("{}_{job}", forge.service.id);
        agent.tools.iter().any(|tool| tool.name() == name)
    };
    let mut needs = Needs::to_read();
    if has_tool("search") {
        needs.require(Level::Read, &["issues", "pull_requests"]);
    }
    if has_tool("checks") {
        needs.require_ci();
        needs.require(Level::Read, &["pull_requests"]);
    }
    needs
}

fn to_improve(agent: &Agent) -> Needs {
    let mut needs = Needs::to_read();
    needs.require(Level::Write, &["contents", "pull_requests"]);
    if agent.improve.file_issues {
        needs.require(Level::Write, &["issues"]);
    }
    needs
}
