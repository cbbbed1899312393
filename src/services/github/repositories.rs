//! Lists the repositories that a pattern such as `acme/*` stands for, and tells which are public.

use ratchetd_core::event::{RepoName, RepoPattern, Repository};
use ratchetd_core::fault::Fault;
use reqwest::{Method, StatusCode};
use secrecy::SecretString;
use serde_json::{Value, json};
use url::Url;

use super::Client;
use super::auth::Auth;
use super::paging::{List, MOST_PAGES};

impl Client {
    /// Those that we may read, but for archived ones.
    pub async fn repositories(&self, pattern: &RepoPattern) -> Result<Vec<RepoName>, Fault> {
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

    pub async fn is_public(&self, repo: &Repository) -> Result<bool, Fault> {
        Ok(self.get(repo, &[]).await?["private"] == false)
    }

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
