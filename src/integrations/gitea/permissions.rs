//! Works out whether someone has a permission, from what Gitea shows to an account that can only write.
//!
//! Only an administrator of a repository may ask for another's permission. A writer sees who can be assigned, which is
//! every writer but also every member of a team that can only read. It sees the repository's teams, but the members
//! only of those that it is in. So the answer can be unknown, and that is never taken for yes.

use ratchetd_core::event::{Permission, Repository};
use ratchetd_core::fault::Fault;
use reqwest::StatusCode;
use serde_json::Value;

use super::client::Client;
use super::paging::List;
use crate::net::json::{items, text};
use crate::ports::Repositories;

pub(super) enum Holds {
    Yes,
    No,
    /// `hidden_teams` have the permission, and we may not see their members.
    Unknown {
        hidden_teams: Vec<String>,
    },
}

/// A team that has access to a repository.
pub(super) struct Team {
    pub name: String,
    /// What it may do with the code.
    pub permission: Option<Permission>,
    pub is_owners: bool,
    /// It is `None` if we may not see them.
    pub members: Option<Vec<Value>>,
}

impl Team {
    pub fn has(&self, permission: Permission) -> bool {
        self.permission >= Some(permission)
    }

    pub fn includes(&self, login: &str) -> Option<bool> {
        Some(is_listed(self.members.as_ref()?, login))
    }
}

impl Client {
    pub(super) async fn holds(
        &self,
        repo: &Repository,
        login: &str,
        wanted: Permission,
    ) -> Result<Holds, Fault> {
        let (owner, _) = repo.name.owner_and_name();
        if owner.eq_ignore_ascii_case(login) {
            return Ok(Holds::Yes);
        }
        let url = self.url(repo, &["collaborators", login, "permission"]);
        let stated = self.fetch(url).await?.into_json_if_shown()?;
        if let Some(stated) = &stated {
            if parse_permission(&stated["permission"]) >= Some(wanted) {
                return Ok(Holds::Yes);
            }
            // The answer leaves out what a team gives for the code alone, but that is never admin.
            if wanted == Permission::Admin {
                return Ok(Holds::No);
            }
        }
        if is_listed(items(&self.get(repo, &["assignees"]).await?), login) {
            return self.holds_as_assignee(repo, login, wanted).await;
        }
        let can_read = wanted == Permission::Read && self.can_read(repo, login).await?;
        Ok(if can_read { Holds::Yes } else { Holds::No })
    }

    async fn can_read(&self, repo: &Repository, login: &str) -> Result<bool, Fault> {
        if self.is_open_to_every_account(repo).await? {
            return Ok(true);
        }
        Ok(is_listed(
            items(&self.get(repo, &["reviewers"]).await?),
            login,
        ))
    }

    async fn holds_as_assignee(
        &self,
        repo: &Repository,
        login: &str,
        wanted: Permission,
    ) -> Result<Holds, Fault> {
        if wanted == Permission::Read {
            return Ok(Holds::Yes);
        }
        let Some(teams) = self.teams(repo).await? else {
            return Ok(Holds::Unknown {
                hidden_teams: Vec::new(),
            });
        };
        let (enough, lesser): (Vec<&Team>, Vec<&Team>) =
            teams.iter().partition(|team| team.has(wanted));
        if enough.iter().any(|team| team.includes(login) == Some(true)) {
            return Ok(Holds::Yes);
        }
        let (owner, _) = repo.name.owner_and_name();
        // Whoever is not an assignee through a lesser team is one because they can write.
        if wanted == Permission::Write {
            let is_in_no_lesser_team = lesser
                .iter()
                .all(|team| team.includes(login) == Some(false));
            if is_in_no_lesser_team || self.is_outside_organisation(owner, login).await? {
                return Ok(Holds::Yes);
            }
        }
        if !teams.is_empty() && self.owns_organisation(owner, login).await? {
            return Ok(Holds::Yes);
        }
        let hidden = enough
            .iter()
            .filter(|team| team.members.is_none() && !team.is_owners);
        let hidden_teams: Vec<String> = hidden.map(|team| team.name.clone()).collect();
        if hidden_teams.is_empty() && !self.is_collaborator(repo, login).await? {
            return Ok(Holds::No);
        }
        Ok(Holds::Unknown { hidden_teams })
    }

    /// Returns `None` if we may not see them. A person's repository has none.
    pub(super) async fn teams(&self, repo: &Repository) -> Result<Option<Vec<Team>>, Fault> {
        let response = self.fetch(self.url(repo, &["teams"])).await?;
        if response.status() == StatusCode::METHOD_NOT_ALLOWED {
            return Ok(Some(Vec::new()));
        }
        let Some(listed) = response.into_json_if_shown()? else {
            return Ok(None);
        };
        let mut teams = Vec::new();
        for team in items(&listed) {
            let url = self.api_url(&["teams", &team["id"].to_string(), "members"]);
            teams.push(Team {
                name: text(&team["name"]).to_owned(),
                permission: team_permission(team),
                is_owners: team["permission"] == "owner",
                members: self.list_if_shown(List::new(url)).await?,
            });
        }
        Ok(Some(teams))
    }

    async fn is_collaborator(&self, repo: &Repository, login: &str) -> Result<bool, Fault> {
        let found = self.get_if_found(repo, &["collaborators", login]).await?;
        Ok(found.is_some())
    }

    async fn owns_organisation(&self, organisation: &str, login: &str) -> Result<bool, Fault> {
        let url = self.api_url(&["users", login, "orgs", organisation, "permissions"]);
        let permissions = self.fetch(url).await?.into_json_if_shown()?;
        Ok(permissions.is_some_and(|permissions| permissions["is_owner"] == true))
    }

    /// Returns false if that is not known. Only a member is shown all the other members.
    async fn is_outside_organisation(
        &self,
        organisation: &str,
        login: &str,
    ) -> Result<bool, Fault> {
        let membership =
            |login| self.fetch(self.api_url(&["orgs", organisation, "members", login]));
        let ours = membership(self.login().await?.unwrap_or_default()).await?;
        if ours.http.is_worth_retrying() {
            return Err(ours.fault());
        }
        if ours.status() != StatusCode::NO_CONTENT {
            return Ok(false);
        }
        let theirs = membership(login).await?;
        if theirs.status() == StatusCode::NOT_FOUND {
            return Ok(true);
        }
        theirs.into_json()?;
        Ok(false)
    }
}

pub(super) fn is_listed(accounts: &[Value], login: &str) -> bool {
    accounts
        .iter()
        .any(|account| text(&account["login"]).eq_ignore_ascii_case(login))
}

fn parse_permission(name: &Value) -> Option<Permission> {
    match text(name) {
        "owner" | "admin" => Some(Permission::Admin),
        "write" => Some(Permission::Write),
        "read" => Some(Permission::Read),
        _ => None,
    }
}

/// A team that is not for administrators has a permission for each part of a repository.
fn team_permission(team: &Value) -> Option<Permission> {
    match parse_permission(&team["permission"]) {
        Some(Permission::Admin) => Some(Permission::Admin),
        _ => parse_permission(&team["units_map"]["repo.code"]).min(Some(Permission::Write)),
    }
}
