//! A repository on a forge, through its mirror: fetching, building a commit and pushing it.

mod merge;
mod refusal;
pub mod signing;

use std::path::{Path, PathBuf};

use ratchetd_core::event::{Repository, Timestamp};
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::{Author, Publish};
use ratchetd_core::id::digest;
use ratchetd_core::run::{Changes, Push};

pub use self::merge::Merged;
use self::refusal::Refusal;
use self::signing::SigningKey;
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
    /// Writes the input of `git fast-import`, which then prints the commit's ID. `ancestry` is its lines that name the
    /// parents, and the files that the changes apply to.
    fn import_script(&self, ancestry: &str) -> Vec<u8> {
        const BRANCH: &str = "refs/ratchetd/building";
        let Self {
            changes,
            message,
            author,
            at,
            ..
        } = self;
        let header = format!(
            "commit {BRANCH}\nmark :1\ncommitter {} {} +0000\ndata {}\n{message}\n{ancestry}",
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
    /// The text says why, and what an operator can do about it if that is known.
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
        self.merge_base(&tip, head).await
    }

    /// Finds the newest commit that two commits of the mirror share.
    pub async fn merge_base(&self, base: &str, head: &str) -> Result<String, Fault> {
        let commit = git::run(&self.mirror, &["merge-base", base, head]).await?;
        Ok(commit.trim().to_owned())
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

    /// Builds a commit for `branch`, and also returns the branch's tip, if it has one.
    ///
    /// The signing key, or somebody's name, may have changed since an earlier try pushed this work. The commit that was
    /// pushed then is returned in place of the new one.
    pub async fn commit_for(
        &self,
        branch: String,
        commit: Commit<'_>,
    ) -> Result<(Push, Option<String>), Fault> {
        self.merge_commit_for(branch, None, commit).await
    }

    /// Does as [`Self::commit_for`]. With `into`, the commit merges its parent into that commit, which comes first.
    pub async fn merge_commit_for(
        &self,
        branch: String,
        into: Option<&str>,
        commit: Commit<'_>,
    ) -> Result<(Push, Option<String>), Fault> {
        let parent = into.unwrap_or(commit.parent);
        if let Some(head) = into
            && !self.contains(head, head).await
        {
            // The run began on another machine.
            self.fetch(head, head).await?;
        }
        let built = self.build(into, commit).await?;
        let tip = self.tip(&format!("refs/heads/{branch}")).await?.commit;
        let pushed = match &tip {
            Some(tip) => self.find_same_work(&built, parent, tip).await?,
            None => None,
        };
        let commit = pushed.unwrap_or(built);
        Ok((Push { commit, branch }, tip))
    }

    /// Finds a commit between `parent` and `tip` that has the files, the parent and the time of `commit`.
    async fn find_same_work(
        &self,
        commit: &str,
        parent: &str,
        tip: &str,
    ) -> Result<Option<String>, Fault> {
        let list = async |range: String| {
            // The operator's own settings for git could add lines about signatures.
            let log = ["log", "--no-show-signature", "--format=%H %T %P %ct"];
            git::run(&self.mirror, &[&log[..], &[&range, "--"]].concat()).await
        };
        let ours = list(format!("{parent}..{commit}")).await?;
        // A merge is followed by the commits that it brings in.
        let ours = ours.lines().next().unwrap_or_default();
        let our_work = ours.split_once(' ').map(|(_, work)| work);
        let on_branch = list(format!("{parent}..{tip}")).await?;
        let found = on_branch
            .lines()
            .filter_map(|line| line.split_once(' '))
            .find(|(_, work)| Some(*work) == our_work);
        Ok(found.map(|(id, _)| id.to_owned()))
    }

    /// Builds a commit in the mirror, and signs it if the forge has a key. The same inputs and key give the same commit
    /// on any machine.
    pub async fn commit(&self, commit: Commit<'_>) -> Result<String, Fault> {
        self.build(None, commit).await
    }

    async fn build(&self, into: Option<&str>, commit: Commit<'_>) -> Result<String, Fault> {
        let Some(secret) = self.client.signing_key() else {
            return self.import(into, commit).await;
        };
        let key = SigningKey::read(self.repo.forge(), secret)?;
        // A forge looks for the key in the account that has the committer's address, and none has the default one.
        let own_identity = if *commit.author == Publish::default().author {
            self.client.own_identity().await?
        } else {
            None
        };
        let author = own_identity.as_ref().unwrap_or(commit.author);
        let unsigned = self.import(into, Commit { author, ..commit }).await?;
        let object = git::run(&self.mirror, &["cat-file", "commit", &unsigned]).await?;
        let store = ["hash-object", "-t", "commit", "-w", "--stdin"];
        let id = git::feed(&self.mirror, &store, key.sign_commit(&object)?.into()).await?;
        Ok(id.trim().to_owned())
    }

    async fn import(&self, into: Option<&str>, commit: Commit<'_>) -> Result<String, Fault> {
        let parent = commit.parent;
        let ancestry = match into {
            None => format!("from {parent}\n"),
            // Git would start from the files of the first parent, so the whole tree is replaced.
            Some(head) => {
                let tree = format!("{parent}^{{tree}}");
                let tree = git::run(&self.mirror, &["rev-parse", &tree]).await?;
                format!(
                    "from {head}\nmerge {parent}\nM 040000 {} \"\"\n",
                    tree.trim()
                )
            }
        };
        let id = git::feed(
            &self.mirror,
            &["fast-import", "--quiet"],
            commit.import_script(&ancestry),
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
            Some((Refusal::Permanent, summary)) => {
                let is_signed = self.client.signing_key().is_some();
                let reason =
                    refusal::explain(summary, output.errors(), self.repo.forge(), is_signed);
                tracing::warn!(repo = %self.repo.name, reason, "a push was refused");
                Ok(Pushed::Refused(reason))
            }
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
