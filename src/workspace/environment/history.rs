//! Gives commands a `.git` with history and tags, which is thrown away with the rest of what they did.
//!
//! The daemon never opens it. It writes files in the temporary folder, and a confined script hands those to git.

use std::fs::File;
use std::io::Write;

use cap_std::fs::Dir;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Grants;

use super::Environment;
use crate::sandbox::new_record;
use crate::workspace::shell::{Shell, disk};
use crate::workspace::{Base, Workspace, git};

/// A restored file has a new inode, so git is told to go by sizes and times alone.
const CREATE: &str = r#"
if [ ! -d .git ]; then
    git init --quiet --template= --initial-branch=main --object-format="$2"
    printf '%s\n' '[core]' 'checkStat = minimal' 'trustctime = false' '[gc]' 'auto = 0' '[maintenance]' 'auto = false' \
        '[user]' 'name = ratchetd' 'email = ratchetd@localhost' >> .git/config
fi
"#;
const MOVE_HEAD: &str = r#"
git index-pack --stdin < "$TMPDIR/pack" > /dev/null
if [ -s "$TMPDIR/shallow" ]; then cp "$TMPDIR/shallow" .git/shallow; fi
rm -rf .git/refs/tags/*
cp "$TMPDIR/tags" .git/packed-refs
git update-ref HEAD "$1"
git read-tree --reset HEAD
git update-index --assume-unchanged -z --stdin < "$TMPDIR/paths"
git update-index -q --refresh > /dev/null || true
git config --file .gitmodules --name-only --get-regexp '\.path$' 2> /dev/null | while read -r key; do
    git config "${key%.path}.update" none
done
"#;
/// For an agent that is kept to some folders. History would show it the others.
const START_WITHOUT_HISTORY: &str = r#"
git read-tree --empty
git update-index --add -z --stdin < "$TMPDIR/paths"
git update-ref HEAD "$(git commit-tree -m "The files of $1" "$(git write-tree)")"
"#;
const COMMIT: &str = r#"
git update-index --add --remove --replace -z --stdin < "$TMPDIR/paths"
git update-ref HEAD "$(git commit-tree -p HEAD -m 'The change that is checked' "$(git write-tree)")"
"#;
const EXCLUDE: &str = r#"mkdir -p .git/info; cp "$TMPDIR/exclude" .git/info/exclude"#;
const SHA1_DIGITS: usize = 40;

impl Environment {
    /// Puts `.git` at the commit of `workspace`, whose files are on disk.
    pub(super) async fn move_head(
        &mut self,
        shell: &Shell<'_>,
        workspace: &Workspace<'_>,
    ) -> Result<(), Fault> {
        let Some(base) = workspace.base() else {
            return Ok(());
        };
        if self.head.as_ref() == Some(&base.commit) {
            return Ok(());
        }
        let script = if workspace.rules.paths.is_empty() {
            self.give_history(workspace, base).await?;
            let attributes = workspace.attributes().await?;
            let paths = base.files().map(|(path, ..)| path);
            // This git has neither LFS nor the submodules' history, and would show those as changed.
            let in_lfs = paths.filter(|path| attributes.of(path).is_lfs);
            self.give_paths(in_lfs.chain(base.tree.submodules.keys().map(String::as_str)))?;
            MOVE_HEAD
        } else {
            let paths = base.files().map(|(path, ..)| path);
            self.give_paths(paths.filter(|path| workspace.is_file(path)))?;
            START_WITHOUT_HISTORY
        };
        let format = match base.commit.len() {
            SHA1_DIGITS => "sha1",
            _ => "sha256",
        };
        let script = format!("{CREATE}{script}");
        self.run_script(shell, &script, &[&base.commit, format])
            .await?;
        self.head = Some(base.commit.clone());
        Ok(())
    }

    /// Checks see the change as a commit, as CI will.
    pub(super) async fn commit_changes(
        &self,
        shell: &Shell<'_>,
        workspace: &Workspace<'_>,
    ) -> Result<(), Fault> {
        if self.head.is_none() || workspace.changes.is_empty() {
            return Ok(());
        }
        self.give_paths(workspace.changes.keys().map(String::as_str))?;
        self.run_script(shell, COMMIT, &[]).await
    }

    /// Keeps what the set-up left out of `git status`.
    pub(super) async fn hide_from_git(&self, shell: &Shell<'_>) -> Result<(), Fault> {
        let left = &self.worktree.checkout.ambient;
        if self.head.is_none() || left.is_empty() {
            return Ok(());
        }
        let patterns: String = left
            .iter()
            .map(|path| format!("/{}\n", globset::escape(path)))
            .collect();
        self.give("exclude", patterns.as_bytes())?;
        self.run_script(shell, EXCLUDE, &[]).await
    }

    /// Only what leads to the commit is copied. The mirror also holds what other runs pushed or fetched.
    async fn give_history(&self, workspace: &Workspace<'_>, base: &Base) -> Result<(), Fault> {
        workspace.fetch_tags().await;
        let Base {
            repository, commit, ..
        } = base;
        let format = "--format=%(objectname) %(refname)";
        let list_tags = ["for-each-ref", format, "--merged", commit, "refs/tags"];
        let tags = git::run(repository, &list_tags).await?;
        let tag_ids = tags.lines().filter_map(|line| line.split(' ').next());
        let mut wanted: String = tag_ids
            .chain([commit.as_str()])
            .flat_map(|id| [id, "\n"])
            .collect();
        if let Some(head) = &self.head
            && git::run(repository, &["cat-file", "-e", head])
                .await
                .is_ok()
        {
            wanted += &format!("^{head}\n");
        }
        let pack = [
            "pack-objects",
            "--quiet",
            "--revs",
            "--stdout",
            "--delta-base-offset",
            // A partial clone lacks old versions of files.
            "--missing=allow-any",
        ];
        git::feed_into(repository, &pack, wanted.into(), self.create("pack")?).await?;
        self.give("tags", tags.as_bytes())?;
        let shallow = std::fs::read(git::own_file(repository, "shallow").await?);
        self.give("shallow", &shallow.unwrap_or_default())
    }

    fn give_paths<'a>(&self, paths: impl Iterator<Item = &'a str>) -> Result<(), Fault> {
        let list: String = paths.flat_map(|path| [path, "\0"]).collect();
        self.give("paths", list.as_bytes())
    }

    fn give(&self, name: &str, content: &[u8]) -> Result<(), Fault> {
        let mut file = self.create(name)?;
        disk(|| file.write_all(content))
    }

    fn create(&self, name: &str) -> Result<File, Fault> {
        disk(|| {
            let folder = Dir::open_ambient_dir(self.place().tmp(), cap_std::ambient_authority())?;
            Ok(folder.create(name)?.into_std())
        })
    }

    /// A failure only leaves commands without git, as in a wrapper's container that lacks it.
    async fn run_script(
        &self,
        shell: &Shell<'_>,
        script: &str,
        arguments: &[&str],
    ) -> Result<(), Fault> {
        let tidy = r#"trap 'cd "$TMPDIR"; rm -f pack tags shallow paths exclude' EXIT"#;
        let script = format!("{tidy}\n{script}");
        let argv = [&["sh", "-ec", &script, "sh"], arguments].concat();
        let argv = argv.into_iter().map(str::to_owned).collect();
        let record = new_record(argv, String::new(), None, &[]);
        // The agent's limits are for its own commands, and may be too tight for a large repository.
        let limits = Default::default();
        let mut job = shell.job(record, self.place(), Grants::default());
        job.limits = &limits;
        job.timeout = limits.timeout;
        let record = shell.shells.runner.supervise(job, None).await?.record;
        if !record.succeeded() {
            tracing::warn!(why = record.complaint(), "commands have no working git");
        }
        Ok(())
    }
}
