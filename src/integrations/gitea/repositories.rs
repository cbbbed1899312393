//! Lists the repositories that a pattern such as `acme/*` stands for, and reads their branches and who can see them.

use async_trait::async_trait;
use ratchetd_core::event::{ForgeEvent, RepoName, RepoPattern, Repository};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Author;
use ratchetd_core::text::join;

use super::client::Client;
use super::paging::List;
use super::permissions::Holds;
use crate::integrations::forge::access;
use crate::integrations::forge::rest::matching;
use crate::net::json::some_text;
use crate::ports::{Access, Repositories};

#[async_trait]
impl Repositories for Client {
    async fn repositories(&self, pattern: &RepoPattern) -> Result<Vec<RepoName>, Fault> {
        if let Some(name) = pattern.exact() {
            return Ok(vec![name]);
        }
        // The first list works for an organisation too. It leaves out what we may not read only after it has cut the
        // page, and it is hidden if the owner is private, so the account's own list is read as well.
        let of_owner = List::new(self.api_url(&["users", pattern.owner(), "repos"]));
        let mut listed = self.list_if_shown(of_owner).await?.unwrap_or_default();
        listed.extend(
            self.list(List::new(self.api_url(&["user", "repos"])))
                .await?,
        );
        Ok(matching(&listed, pattern))
    }

    /// A repository that is not marked private can still be hidden, by its owner's visibility or by a site that
    /// requires sign-in. One that is marked private can be opened to visitors. So this asks as a visitor.
    async fn is_public(&self, repo: &Repository) -> Result<bool, Fault> {
        let details = self.get(repo, &[]).await?;
        let as_visitor = self.fetch_as_visitor(self.url(repo, &[])).await?;
        if as_visitor.http.is_worth_retrying() {
            return Err(as_visitor.fault());
        }
        Ok(as_visitor.http.json()["id"] == details["id"])
    }

    async fn is_open_to_every_account(&self, repo: &Repository) -> Result<bool, Fault> {
        let details = self.get(repo, &[]).await?;
        Ok(details["private"] == false && details["owner"]["visibility"] != "private")
    }

    async fn default_branch(&self, repo: &Repository) -> Result<String, Fault> {
        let details = self.get(repo, &[]).await?;
        some_text(&details["default_branch"])
            .ok_or_else(|| Fault::transient("Gitea named no default branch"))
    }

    async fn branch_head(&self, repo: &Repository, branch: &str) -> Result<String, Fault> {
        let branch = self.get(repo, &["branches", branch]).await?;
        some_text(&branch["commit"]["id"])
            .ok_or_else(|| Fault::transient("Gitea sent a branch with no head"))
    }

    async fn authorize(&self, event: &ForgeEvent) -> Result<Access, Fault> {
        if let Some(refusal) = access::refuse_ourselves(event, self.login().await?) {
            return Ok(refusal);
        }
        let ForgeEvent {
            repo,
            author,
            permission,
            ..
        } = event;
        Ok(match self.holds(repo, author, *permission).await? {
            Holds::Yes => Access::Granted,
            Holds::No => access::lacks_permission(event),
            Holds::Unknown { hidden_teams } => {
                let mut reason = format!(
                    "Gitea does not tell our account whether {author} has {permission} permission on {}",
                    repo.name
                );
                if hidden_teams.is_empty() {
                    reason += "; put them and our account in a team that has it, or make our account an \
                               administrator of the repository";
                } else {
                    reason += &format!(
                        "; add our account to their team, which may be {}",
                        join(&hidden_teams, " or ")
                    );
                }
                Access::Refused(reason)
            }
        })
    }

    async fn identity_of(&self, login: &str) -> Result<Option<Author>, Fault> {
        self.no_reply_identity(login).await
    }
}
