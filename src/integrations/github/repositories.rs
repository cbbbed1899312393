//! Lists the repositories that a pattern such as `acme/*` stands for, and reads their branches and permissions.

use async_trait::async_trait;
use ratchetd_core::event::{ForgeEvent, Permission, RepoName, RepoPattern, Repository};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Author;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::client::Client;
use super::credentials::Credentials;
use super::paging::{Caller, List};
use crate::integrations::forge::access;
use crate::integrations::forge::rest::matching;
use crate::net::json::{some_text, text};
use crate::ports::{Access, Repositories};

#[async_trait]
impl Repositories for Client {
    fn is_bot(&self, login: &str) -> bool {
        login.ends_with("[bot]")
    }

    async fn repositories(&self, pattern: &RepoPattern) -> Result<Vec<RepoName>, Fault> {
        if let Some(name) = pattern.exact() {
            return Ok(vec![name]);
        }
        let listed = match &self.credentials {
            Credentials::Token(_) => self.repositories_for_token(pattern.owner()).await?,
            Credentials::App(_) => self.repositories_for_app(pattern.owner()).await?,
        };
        Ok(matching(&listed, pattern))
    }

    async fn is_public(&self, repo: &Repository) -> Result<bool, Fault> {
        let repository = self.get(repo, &[]).await?;
        Ok(repository["private"] == false)
    }

    async fn default_branch(&self, repo: &Repository) -> Result<String, Fault> {
        let repository = self.get(repo, &[]).await?;
        some_text(&repository["default_branch"])
            .ok_or_else(|| Fault::transient("GitHub named no default branch"))
    }

    async fn branch_head(&self, repo: &Repository, branch: &str) -> Result<String, Fault> {
        let branch = self.get(repo, &["branches", branch]).await?;
        some_text(&branch["commit"]["sha"])
            .ok_or_else(|| Fault::transient("GitHub sent a branch with no head"))
    }

    async fn authorize(&self, event: &ForgeEvent) -> Result<Access, Fault> {
        if let Some(refusal) = access::refuse_ourselves(event, self.login().await?) {
            return Ok(refusal);
        }
        let held = self.permission_of(&event.repo, &event.author).await?;
        if held.is_some_and(|held| held >= event.permission) {
            return Ok(Access::Granted);
        }
        Ok(access::lacks_permission(event))
    }

    async fn identity_of(&self, login: &str) -> Result<Option<Author>, Fault> {
        self.fetch_identity(login).await
    }
}

impl Client {
    async fn permission_of(
        &self,
        repo: &Repository,
        login: &str,
    ) -> Result<Option<Permission>, Fault> {
        let url = self.url(repo, &["collaborators", login, "permission"]);
        let response = self.call(Method::GET, repo, url, None).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let collaborator = response.into_json()?;
        Ok(match text(&collaborator["permission"]) {
            "admin" => Some(Permission::Admin),
            "write" | "maintain" => Some(Permission::Write),
            "read" | "triage" => Some(Permission::Read),
            _ => None,
        })
    }

    async fn repositories_for_token(&self, owner: &str) -> Result<Vec<Value>, Fault> {
        let mut url = self.api.join(["orgs", owner, "repos"]);
        let response = self.get_as_ourselves(url.clone()).await?;
        if response.status() == StatusCode::NOT_FOUND {
            // The owner is a person, whose private repositories are listed only among the token's own.
            url = self.api.join(["user", "repos"]);
        }
        self.list(List::new(Caller::Ourselves, url)).await
    }

    async fn repositories_for_app(&self, owner: &str) -> Result<Vec<Value>, Fault> {
        let installation = self.find_installation(owner).await?;
        let names_only = json!({ "permissions": { "metadata": "read" } });
        let token = self.installation_token(&installation, &names_only).await?;
        let url = self.api.join(["installation", "repositories"]);
        let list = List::new(Caller::Token(&token), url).items_field("repositories");
        self.list(list).await
    }

    /// Returns the ID of the App's installation on the account `owner`.
    async fn find_installation(&self, owner: &str) -> Result<String, Fault> {
        let url = self.api.join(["app", "installations"]);
        for installation in self.list(List::new(Caller::Ourselves, url)).await? {
            if text(&installation["account"]["login"]).eq_ignore_ascii_case(owner) {
                return Ok(installation["id"].to_string());
            }
        }
        let cause = format!("the App is not installed for {owner}");
        Err(Fault::permanent(cause, "Install it there."))
    }
}
