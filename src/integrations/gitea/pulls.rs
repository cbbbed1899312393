//! Reads, opens and updates pull requests.

use std::collections::HashMap;

use async_trait::async_trait;
use ratchetd_core::event::Repository;
use ratchetd_core::fault::Fault;
use ratchetd_core::run::Pull;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::client::Client;
use crate::integrations::forge::rest::pulls::{
    self, is_from_other_repo, parse_changed_file, review_request,
};
use crate::net::json::{items, text};
use crate::ports::{ChangedFile, NewPull, PullDetails, Pulls};

/// A pull request is a draft if its title starts with one of these, unless the site has chosen others.
const DRAFT_PREFIXES: [&str; 2] = ["WIP:", "[WIP]"];
const NEW_LABEL_COLOUR: &str = "#ededed";

#[async_trait]
impl Pulls for Client {
    async fn pull(&self, repo: &Repository, number: u64) -> Result<PullDetails, Fault> {
        let pull = self.get(repo, &["pulls", &number.to_string()]).await?;
        parse_pull(repo, &pull)
    }

    async fn changed_files(
        &self,
        repo: &Repository,
        number: u64,
    ) -> Result<Vec<ChangedFile>, Fault> {
        let listed = self
            .list_all(repo, &["pulls", &number.to_string(), "files"])
            .await?;
        let diff = self.diff(repo, number).await?;
        let patches = patches_by_path(&diff);
        let mut files: Vec<ChangedFile> = listed.iter().map(parse_changed_file).collect();
        for file in &mut files {
            file.patch = patches
                .get(file.path.as_str())
                .map(|&patch| patch.to_owned());
        }
        Ok(files)
    }

    async fn propose(&self, repo: &Repository, new: NewPull<'_>) -> Result<Pull, Fault> {
        if let Some(existing) = self.find_pull_of_branch(repo, &new).await? {
            return Ok(parse_pull(repo, &existing)?.pull);
        }
        let title = if new.is_draft {
            format!("{} {}", DRAFT_PREFIXES[0], new.title)
        } else {
            new.title.clone()
        };
        let fields =
            json!({ "head": new.branch, "base": new.base, "title": title, "body": new.body });
        let url = self.url(repo, &["pulls"]);
        let response = self.call(Method::POST, url, Some(&fields)).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Err(self.explain_not_found(repo, &new).await?);
        }
        Ok(parse_pull(repo, &response.into_json()?)?.pull)
    }

    async fn mark_ready(&self, repo: &Repository, details: &PullDetails) -> Result<(), Fault> {
        match without_draft_prefix(&details.title) {
            Some(title) => {
                self.update_pull(repo, details.pull.number, json!({ "title": title }))
                    .await
            }
            None if details.pull.is_draft => Err(Fault::permanent(
                "the pull request's title marks it as a draft in a way that only this Gitea knows",
                "Take the prefix off its title.",
            )),
            None => Ok(()),
        }
    }

    async fn set_pull_body(&self, repo: &Repository, number: u64, body: &str) -> Result<(), Fault> {
        self.update_pull(repo, number, json!({ "body": body }))
            .await
    }

    /// Gitea drops a name that is not exactly that of a label, and says nothing. Such a label is looked for in any
    /// letter case, and made if there is none.
    async fn label(&self, repo: &Repository, number: u64, labels: &[String]) -> Result<(), Fault> {
        let path = ["issues", &number.to_string(), "labels"];
        let applied = self
            .write(Method::POST, repo, &path, json!({ "labels": labels }))
            .await?;
        for name in labels {
            if find_label(items(&applied), name).is_none() {
                let id = self.find_or_create_label(repo, name).await?;
                self.write(Method::POST, repo, &path, json!({ "labels": [id] }))
                    .await?;
            }
        }
        Ok(())
    }

    async fn request_reviews(
        &self,
        repo: &Repository,
        number: u64,
        reviewers: &[String],
    ) -> Result<(), Fault> {
        let path = ["pulls", &number.to_string(), "requested_reviewers"];
        self.write(Method::POST, repo, &path, review_request(reviewers))
            .await?;
        Ok(())
    }
}

impl Client {
    /// Finds a closed or merged pull request too.
    async fn find_pull_of_branch(
        &self,
        repo: &Repository,
        new: &NewPull<'_>,
    ) -> Result<Option<Value>, Fault> {
        let is_of_branch = |pull: &Value| head_branch(pull) == new.branch && !is_fork(pull);
        let found = self
            .get_if_found(repo, &["pulls", new.base, new.branch])
            .await?;
        if let Some(pull) = found.filter(is_of_branch) {
            return Ok(Some(pull));
        }
        // Somebody may have changed its base, and Gitea cannot search by the head alone.
        let own_login = self.login().await?.unwrap_or_default();
        let mut url = self.url(repo, &["pulls"]);
        url.query_pairs_mut()
            .append_pair("state", "all")
            .append_pair("sort", "recentupdate")
            .append_pair("poster", own_login);
        let recent = self
            .fetch(url)
            .await?
            .into_json_if_shown()?
            .unwrap_or_default();
        Ok(items(&recent)
            .iter()
            .find(|pull| is_of_branch(pull))
            .cloned())
    }

    /// Gitea answers a new pull request with the same 404 whatever is missing.
    async fn explain_not_found(
        &self,
        repo: &Repository,
        new: &NewPull<'_>,
    ) -> Result<Fault, Fault> {
        if self.get(repo, &[]).await?["has_pull_requests"] == false {
            let cause = format!("{} has pull requests turned off", repo.name);
            return Ok(Fault::permanent(cause, "Turn them on in its settings."));
        }
        if self
            .get_if_found(repo, &["branches", new.base])
            .await?
            .is_none()
        {
            let cause = format!("{} no longer has the branch {}", repo.name, new.base);
            return Ok(Fault::permanent(cause, "Restore it, or ask again."));
        }
        Ok(Fault::transient(
            "Gitea does not show the branch that was pushed yet",
        ))
    }

    async fn update_pull(
        &self,
        repo: &Repository,
        number: u64,
        fields: Value,
    ) -> Result<(), Fault> {
        let path = ["pulls", &number.to_string()];
        self.write(Method::PATCH, repo, &path, fields).await?;
        Ok(())
    }

    /// Returns an empty diff for one that is too large to read.
    async fn diff(&self, repo: &Repository, number: u64) -> Result<String, Fault> {
        let url = self.url(repo, &["pulls", &format!("{number}.diff")]);
        let response = match self.fetch(url).await {
            Err(Fault::Permanent { .. }) => return Ok(String::new()),
            result => result?,
        };
        if !response.status().is_success() {
            return Err(response.fault());
        }
        Ok(String::from_utf8_lossy(&response.http.body).into_owned())
    }

    /// Returns the label's ID.
    async fn find_or_create_label(&self, repo: &Repository, name: &str) -> Result<Value, Fault> {
        let existing = self.list_all(repo, &["labels"]).await?;
        if let Some(label) = find_label(&existing, name) {
            return Ok(label["id"].clone());
        }
        let fields = json!({ "name": name, "color": NEW_LABEL_COLOUR });
        let created = self.write(Method::POST, repo, &["labels"], fields).await?;
        Ok(created["id"].clone())
    }
}

/// Whether its commits are on no branch of the repository itself, so that anybody may have written them.
///
/// Anyone who can read may push to `refs/for/main`, which opens a pull request with no fork and no branch. Gitea gives
/// that one no label, and Forgejo gives it a `flow`.
pub(super) fn is_fork(pull: &Value) -> bool {
    is_from_other_repo(pull) || text(&pull["head"]["label"]).is_empty() || pull["flow"] == 1
}

/// Once the branch is deleted, only the label still has its name.
pub(super) fn head_branch(pull: &Value) -> &str {
    let head = &pull["head"];
    match (text(&head["ref"]), text(&head["label"])) {
        (reference, label) if reference.starts_with("refs/pull/") && !label.is_empty() => label,
        (reference, _) => reference,
    }
}

/// Returns `None` if the title does not mark a draft.
pub(super) fn without_draft_prefix(title: &str) -> Option<&str> {
    DRAFT_PREFIXES.iter().find_map(|prefix| {
        let (start, rest) = title.split_at_checked(prefix.len())?;
        start
            .eq_ignore_ascii_case(prefix)
            .then(|| rest.trim_start())
    })
}

fn parse_pull(repo: &Repository, pull: &Value) -> Result<PullDetails, Fault> {
    let mut details = pulls::parse_pull(repo, pull)?;
    details.pull.branch = head_branch(pull).to_owned();
    details.pull.is_fork = is_fork(pull);
    Ok(details)
}

fn find_label<'a>(labels: &'a [Value], name: &str) -> Option<&'a Value> {
    let name = name.trim().to_lowercase();
    labels
        .iter()
        .find(|label| text(&label["name"]).to_lowercase() == name)
}

/// Splits a diff into each file's hunks, because Gitea's list of files has none.
fn patches_by_path(diff: &str) -> HashMap<&str, &str> {
    let mut patches = HashMap::new();
    for section in diff.split("\ndiff --git ") {
        let Some(start) = section.find("\n@@ ") else {
            continue;
        };
        let (header, hunks) = section.split_at(start);
        let named = |prefix| header.lines().find_map(|line| line.strip_prefix(prefix));
        // A deleted file has only its old name. Git puts a tab after a name with a space in it.
        if let Some(path) = named("+++ b/").or_else(|| named("--- a/")) {
            patches.insert(path.trim_end_matches('\t'), hunks.trim_matches('\n'));
        }
    }
    patches
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_is_split_by_its_headers_and_not_by_what_files_hold() {
        let diff = "diff --git a/a b b/a b\n--- /dev/null\n+++ b/a b\t\n@@ -0,0 +1,2 @@\n+++ b/forged\n+diff --git x\n\
                    diff --git a/logo b/logo\nBinary files a/logo and b/logo differ\n\
                    diff --git a/old b/old\n--- a/old\n+++ /dev/null\n@@ -1 +0,0 @@\n-gone\n";
        let expected = [
            ("a b", "@@ -0,0 +1,2 @@\n+++ b/forged\n+diff --git x"),
            ("old", "@@ -1 +0,0 @@\n-gone"),
        ];
        assert_eq!(patches_by_path(diff), HashMap::from(expected));
    }
}
