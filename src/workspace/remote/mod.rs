//! A repository on a forge, through its mirror: fetching, building a commit and pushing it.

mod refusal;

use std::path::{Path, PathBuf};

use ratchetd_core::event::{Repository, Timestamp};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Author;
use ratchetd_core::id::digest;
use ratchetd_core::run::{Changes, Push};

use self::refusal::Refusal;
use super::git;
use super::mirrors::Mirrors;
use crate::ports::Forge;

#[derive(Clone)]
pub struct Remote<'a> {
    pub client: &'a dyn Forge,
    pub repo: Repository,
    pub(super) mirrors: &'a Mirrors,
    pub(super) mirror: PathBuf,
}

pub struct Tip {
    /// This is `None` if there is no such reference.
    pub commit: Option<String>,
    pub default_branch: String,
}

impl Tip {
    pub fn require(self, reference: &str) -> Result<(String, String), Fault> {
        let missing = || {
            Fault::permanent(
                format!("the repository has no {reference}"),
                "Check the agent's repo and base.",
            )
        };
        Ok((self.commit.ok_or_else(missing)?, self.default_branch))
    }
}

pub struct Commit<'a> {
    pub parent: &'a str,
    pub changes: &'a Changes,
    pub message: &'a str,
    pub author: &'a Author,
    pub at: Timestamp,
}

impl Commit<'_> {
    /// Writes the input of `git fast-import`, which then prints the commit's ID.
    fn import_script(&self) -> Vec<u8> {
        const BRANCH: &str = "refs/ratchetd/building";
        let Self {
            parent,
            changes,
            message,
            author,
            at,
        } = self;
        let header = format!(
            "commit {BRANCH}\nmark :1\ncommitter {} {} +0000\ndata {}\n{message}\nfrom {parent}\n",
            author.0,
            at.timestamp(),
            message.len()
        );
        let mut script = header.into_bytes();
        // Deletions come first, or one would take with it the folder that replaced the file.
        let (deleted, written): (Vec<_>, Vec<_>) =
            changes.iter().partition(|(_, file)| file.is_none());
        for (path, file) in deleted.into_iter().chain(written) {
            let path = path.replace('\\', "\\\\").replace('"', "\\\"");
            let Some(file) = file else {
                script.extend(format!("D \"{path}\"\n").bytes());
                continue;
            };
            let mode = file.mode.in_git();
            script.extend(
                format!("M {mode} inline \"{path}\"\ndata {}\n", file.content.len()).bytes(),
            );
            script.extend(file.content.iter().chain(b"\n"));
        }
        // A branch that is reset to nothing is not written, so two runs never conflict over it.
        script.extend(format!("\nget-mark :1\nreset {BRANCH}\n\n").bytes());
        script
    }
}

pub enum Pushed {
    Done,
    /// The branch has commits that ours does not.
    Behind,
    Refused(String),
}

impl<'a> Remote<'a> {
    pub(super) fn new(client: &'a dyn Forge, repo: Repository, mirrors: &'a Mirrors) -> Self {
        Self {
            client,
            mirror: mirrors.path_of(&repo.name),
            repo,
            mirrors,
        }
    }

    /// Runs a git command that talks to the forge. The token is fetched for this one command, and replaced once if the
    /// forge refuses it.
    async fn run_on_remote(
        &self,
        command: &[&str],
        arguments: &[&str],
    ) -> Result<git::Output, Fault> {
        let url = self.client.git_url(&self.repo.name);
        let run = || async {
            let token = self.client.token(&self.repo).await?;
            git::run_on_remote(&self.mirror, command, &url, arguments, Some(&token)).await
        };
        let output = run().await?;
        if output.was_denied() && self.client.forget_token(&self.repo).await {
            return run().await;
        }
        Ok(output)
    }

    /// Finds where `reference` points now. That commit is in the mirror afterwards.
    pub async fn tip(&self, reference: &str) -> Result<Tip, Fault> {
        self.mirrors.create(&self.mirror).await?;
        let listing = self
            .run_on_remote(&["ls-remote", "--symref"], &["HEAD", reference])
            .await?
            .or_fault("reach")?;
        let values = |name: &'_ str| {
            listing
                .lines()
                .filter_map(|line| line.split_once('\t'))
                .filter(|(_, listed)| *listed == name)
                .map(|(value, _)| value)
                .collect::<Vec<_>>()
        };
        let default_branch = values("HEAD")
            .iter()
            .find_map(|value| value.strip_prefix("ref: refs/heads/"))
            .unwrap_or("main")
            .to_owned();
        let commit = values(reference)
            .into_iter()
            .find(|value| !value.starts_with("ref:"))
            .map(str::to_owned);
        if let Some(commit) = &commit {
            self.fetch(commit, reference).await?;
        }
        Ok(Tip {
            commit,
            default_branch,
        })
    }

    /// Fetches `reference`, which leads to `commit`, unless the mirror has that.
    pub(super) async fn fetch(&self, commit: &str, reference: &str) -> Result<(), Fault> {
        let name = format!("refs/ratchetd/{}", digest(&[reference]));
        self.mirrors.create(&self.mirror).await?;
        let _lock = self.mirrors.lock(&self.mirror).await;
        // A commit that a reference reaches is whole. One that merely exists may be from a fetch that broke off.
        if !self.contains(&name, commit).await {
            self.run_on_remote(
                &["fetch", "--quiet", "--no-tags"],
                &[&format!("+{reference}:{name}")],
            )
            .await?
            .or_fault("fetch")?;
        }
        Ok(())
    }

    pub(super) async fn fetch_tags(&self) -> Result<(), Fault> {
        let _lock = self.mirrors.lock(&self.mirror).await;
        let fetch = ["fetch", "--quiet", "--no-tags", "--prune"];
        let output = self
            .run_on_remote(&fetch, &["+refs/tags/*:refs/tags/*"])
            .await?;
        output.or_fault("fetch").map(drop)
    }

    /// Whether it can be read with no token.
    pub(super) async fn is_public(&self) -> bool {
        let url = self.client.git_url(&self.repo.name);
        let output =
            git::run_on_remote(Path::new("/"), &["ls-remote"], &url, &["HEAD"], None).await;
        output.is_ok_and(|output| output.or_fault("reach").is_ok())
    }

    pub async fn contains(&self, tip: &str, commit: &str) -> bool {
        git::run(&self.mirror, &["merge-base", "--is-ancestor", commit, tip])
            .await
            .is_ok()
    }

    /// Finds the commit at which `head` left the branch `base`.
    pub async fn branch_point(&self, base: &str, head: &str) -> Result<String, Fault> {
        let base = format!("refs/heads/{base}");
        let tip = self.tip(&base).await?.require(&base)?.0;
        Ok(git::run(&self.mirror, &["merge-base", &tip, head])
            .await?
            .trim()
            .to_owned())
    }

    /// Shows what `head` changes under `path` since it left the branch `base`: a line for each file, and the patch.
    pub async fn changes_since(
        &self,
        base: &str,
        head: &str,
        path: &str,
    ) -> Result<(String, String), Fault> {
        let range = format!("{}..{head}", self.branch_point(base, head).await?);
        let path = format!(":(literal){path}");
        let [summary, patch] = ["--numstat", "--patch"].map(|form| {
            [
                "diff",
                "--no-ext-diff",
                "--no-textconv",
                "--no-color",
                form,
                &range,
                "--",
                &path,
            ]
        });
        tokio::try_join!(
            git::run(&self.mirror, &summary),
            git::run(&self.mirror, &patch)
        )
    }

    /// Builds a commit in the mirror. The same inputs give the same commit on any machine.
    pub async fn commit(&self, commit: Commit<'_>) -> Result<String, Fault> {
        let id = git::feed(
            &self.mirror,
            &["fast-import", "--quiet"],
            commit.import_script(),
        )
        .await?;
        Ok(id.trim().to_owned())
    }

    /// Pushes without force.
    pub async fn push(&self, Push { commit, branch }: &Push) -> Result<Pushed, Fault> {
        self.push_refspec(&format!("{commit}:refs/heads/{branch}"))
            .await
    }

    /// A refusal that a retry may cure is a transient fault.
    async fn push_refspec(&self, refspec: &str) -> Result<Pushed, Fault> {
        let push = ["push", "--porcelain", "--no-verify"];
        let output = self.run_on_remote(&push, &[refspec]).await?;
        match refusal::find(&output.stdout) {
            Some((Refusal::Behind, _)) => Ok(Pushed::Behind),
            Some((Refusal::Permanent, summary)) => Ok(Pushed::Refused(summary.to_owned())),
            Some((Refusal::Transient, summary)) => Err(Fault::transient(format!(
                "cannot push to the repository: {summary}"
            ))),
            None => output.or_fault("push to").map(|_| Pushed::Done),
        }
    }

    /// A branch that is not there is no error.
    pub async fn delete_branch(&self, branch: &str) -> Result<(), Fault> {
        self.mirrors.create(&self.mirror).await?;
        let reference = format!("refs/heads/{branch}");
        let listed = self.run_on_remote(&["ls-remote"], &[&reference]).await?;
        if listed.or_fault("reach")?.trim().is_empty() {
            return Ok(());
        }
        match self.push_refspec(&format!(":{reference}")).await? {
            Pushed::Done => Ok(()),
            Pushed::Behind => Err(Fault::transient(
                "the branch moved while it was being deleted",
            )),
            Pushed::Refused(reason) => Err(Fault::permanent(
                format!("cannot delete the branch {branch}: {reason}"),
                "Let the repository's rules allow that, or delete it by hand.",
            )),
        }
    }
}
