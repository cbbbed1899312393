//! Lists the repositories that a pattern such as `acme/*` stands for, and tells which are public.

use async_trait::async_trait;
use ratchetd_core::event::{ForgeEvent, Permission, RepoName, RepoPattern, Repository};
use ratchetd_core::fault::Fault;
use reqwest::{Method, StatusCode};
use secrecy::SecretString;
use serde_json::{Value, json};
use url::Url;

use super::Client;
use super::credentials::Auth;
use super::paging::{List, MOST_PAGES};
use crate::net::json::some_text;
use crate::ports::{Access, Repositories};

#[async_trait]
impl Repositories for Client {
    async fn repositories(&self, pattern: &RepoPattern) -> Result<Vec<RepoName>, Fault> {
        if let Some(name) = pattern.exact() {
            return Ok(vec![name]);
        }
        let listed = match &self.auth {
            Auth::Token(_) => self.repositories_for_token(pattern.owner()).await?,
            Auth::App(_) => self.repositories_for_app(pattern.owner()).await?,
        };
        let active = listed.iter().filter(|repo| repo["archived"] != true);
        let names = active.filter_map(|repo| repo["full_name"].as_str());
        let mut names: Vec<RepoName> = names
            .flat_map(|name| RepoName::try_from(name.to_owned()))
            .filter(|name| pattern.matches(name))
            .collect();
        names.sort();
        Ok(names)
    }

    async fn is_public(&self, repo: &Repository) -> Result<bool, Fault> {
        Ok(self.get(repo, &[]).await?["private"] == false)
    }

    async fn branch_head(&self, repo: &Repository, branch: &str) -> Result<String, Fault> {
        let about = self.get(repo, &["branches", branch]).await?;
        some_text(&about["commit"]["sha"])
            .ok_or_else(|| Fault::transient("GitHub sent a branch with no head"))
    }

    async fn authorize(&self, comment: &ForgeEvent) -> Result<Access, Fault> {
        let ForgeEvent {
            repo,
            author,
            permission: needed,
            ..
        } = comment;
        self.login().await?;
        if self.is_us(author) {
            return Ok(Access::Refused(format!(
                "{author} is the account that replies are posted from"
            )));
        }
        let answer = self
            .call(
                Method::GET,
                repo,
                self.url(repo, &["collaborators", author, "permission"]),
                None,
            )
            .await?;
        let body = if answer.response.status == StatusCode::NOT_FOUND {
            Value::Null
        } else {
            answer.into_json()?
        };
        let held = match body["permission"].as_str() {
            Some("admin") => Some(Permission::Admin),
            Some("write" | "maintain") => Some(Permission::Write),
            Some("read" | "triage") => Some(Permission::Read),
            _ => None,
        };
        if held >= Some(*needed) {
            return Ok(Access::Granted);
        }
        Ok(Access::Refused(format!(
            "{author} does not have {needed} permission on {}",
            repo.name
        )))
    }
}

impl Client {
    async fn repositories_for_token(&self, owner: &str) -> Result<Vec<Value>, Fault> {
        let of_organisation = self.api.join(["orgs", owner, "repos"]);
        let answer = self.get_as_ourselves(of_organisation.clone()).await?;
        // A person's private repositories are listed only among the token's own.
        let url = match answer.response.status {
            StatusCode::NOT_FOUND => self.api.join(["user", "repos"]),
            _ => of_organisation,
        };
        self.list(whole(url)).await
    }

    async fn repositories_for_app(&self, owner: &str) -> Result<Vec<Value>, Fault> {
        let installations = self.list(whole(self.api.join(["app", "installations"])));
        let installations = installations.await?;
        let is_owners = |installation: &&Value| {
            let account = installation["account"]["login"].as_str();
            account.is_some_and(|login| login.eq_ignore_ascii_case(owner))
        };
        let Some(installation) = installations.iter().find(is_owners) else {
            let cause = format!("the App is not installed for {owner}");
            return Err(Fault::permanent(cause, "Install it there."));
        };
        let id = installation["id"].to_string();
        let url = self
            .api
            .join(["app", "installations", &id, "access_tokens"]);
        let only_names = json!({ "permissions": { "metadata": "read" } });
        let ourselves = self.own_token()?;
        let grant = self.send(Method::POST, url, &ourselves, Some(&only_names));
        let grant = grant.await?.into_json()?;
        let token = SecretString::from(grant["token"].as_str().unwrap_or_default());
        self.list(List {
            token: Some(&token),
            field: Some("repositories"),
            ..whole(self.api.join(["installation", "repositories"]))
        })
        .await
    }
}

fn whole<'a>(url: Url) -> List<'a> {
    List {
        repo: None,
        token: None,
        url,
        field: None,
        since: None,
        most_pages: MOST_PAGES,
    }
}
