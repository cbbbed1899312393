//! Gives commands a `.git` with history and tags, which is thrown away with the rest of what they did.
//!
//! The daemon never opens it. It writes files in the temporary folder, and a confined script hands those to git.

use std::fs::File;
use std::io::Write;

use cap_std::fs::Dir;
use ratchetd_core::event::Timestamp;
use ratchetd_core::fault::Fault;
use ratchetd_core::harness::Grants;

use super::Environment;
use super::context::Context;
use crate::sandbox::new_record;
use crate::workspace::folders::on_disk;
use crate::workspace::{Base, Workspace, git};

/// A restored file has a new inode, so git is told to go by sizes and times alone.
const CREATE_SCRIPT: &str = r#"
if [ ! -d .git ]; then
    git init --quiet --template= --initial-branch=main --object-format="$2"
    printf '%s\n' '[core]' 'checkStat = minimal' 'trustctime = false' '[gc]' 'auto = 0' '[maintenance]' 'auto = false' \
        '[user]' 'name = ratchetd' 'email = ratchetd@localhost' >> .git/config
fi
"#;
const MOVE_HEAD_SCRIPT: &str = r#"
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
/// An agent that is limited to some folders gets no history, which would show it the others.
const NO_HISTORY_SCRIPT: &str = r#"
git read-tree --empty
git update-index --add -z --stdin < "$TMPDIR/paths"
git update-ref HEAD "$(git commit-tree -m "The files of $1" "$(git write-tree)")"
"#;
const COMMIT_SCRIPT: &str = r#"
git update-index --add --remove --replace -z --stdin < "$TMPDIR/paths"
git update-ref HEAD "$(git commit-tree -p HEAD -m 'The change that is checked' "$(git write-tree)")"
"#;
const EXCLUDE_SCRIPT: &str = r#"mkdir -p .git/info; cp "$TMPDIR/exclude" .git/info/exclude"#;
const SHA1_DIGITS: usize = 40;

impl Environment {
    /// Puts `.git` at the commit of `workspace`, whose files are on disk.
    pub(super) async fn move_head(
        &mut self,
        context: &Context<'_>,
        workspace: &Workspace<'_>,
    ) -> Result<(), Fault> {
        let Some(base) = workspace.base() else {
            return Ok(());
        };
        if self.head.as_ref() == Some(&base.commit) {
            return Ok(());
        }
        let script = if workspace.rules.paths.is_empty() {
            self.write_history(workspace, base, context.as_of).await?;
            let attributes = workspace.attributes().await?;
            let paths = base.files().map(|(path, ..)| path);
            // This git has neither LFS nor the submodules' history, and would show those as changed.
            let in_lfs = paths.filter(|path| attributes.for_path(path).is_lfs);
            self.write_path_list(in_lfs.chain(base.tree.submodules.keys().map(String::as_str)))?;
            MOVE_HEAD_SCRIPT
        } else {
            let paths = base.files().map(|(path, ..)| path);
            self.write_path_list(paths.filter(|path| workspace.is_file(path)))?;
            NO_HISTORY_SCRIPT
        };
        let format = match base.commit.len() {
            SHA1_DIGITS => "sha1",
            _ => "sha256",
        };
        let script = format!("{CREATE_SCRIPT}{script}");
        self.run_script(context, &script, &[&base.commit, format])
            .await?;
        self.head = Some(base.commit.clone());
        Ok(())
    }

    /// Commits the change, so that checks see it as CI will.
    pub(super) async fn commit_changes(
        &self,
        context: &Context<'_>,
        workspace: &Workspace<'_>,
    ) -> Result<(), Fault> {
        if self.head.is_none() || workspace.changes.is_empty() {
            return Ok(());
        }
        self.write_path_list(workspace.changes.keys().map(String::as_str))?;
        self.run_script(context, COMMIT_SCRIPT, &[]).await
    }

    /// Hides the files that the set-up created from `git status`.
    pub(super) async fn hide_from_git(&self, context: &Context<'_>) -> Result<(), Fault> {
        let created = &self.worktree.checkout.setup_output;
        if self.head.is_none() || created.is_empty() {
            return Ok(());
        }
        let patterns: String = created
            .iter()
            .map(|path| format!("/{}\n", globset::escape(path)))
            .collect();
        self.write_input("exclude", patterns.as_bytes())?;
        self.run_script(context, EXCLUDE_SCRIPT, &[]).await
    }

    /// Only what leads to the commit is copied. The mirror also holds what other runs pushed or fetched.
    async fn write_history(
        &self,
        workspace: &Workspace<'_>,
        base: &Base,
        as_of: Option<Timestamp>,
    ) -> Result<(), Fault> {
        workspace.fetch_tags().await;
        let Base {
            repository, commit, ..
        } = base;
        let format = "--format=%(taggerdate:unix) %(objectname) %(refname)";
        let list_tags = ["for-each-ref", format, "--merged", commit, "refs/tags"];
        let tags = tags_made_by(&git::run(repository, &list_tags).await?, as_of);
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
        git::run_into_file(repository, &pack, wanted.into(), self.create_input("pack")?).await?;
        self.write_input("tags", tags.as_bytes())?;
        let shallow = std::fs::read(git::internal_path(repository, "shallow").await?);
        self.write_input("shallow", &shallow.unwrap_or_default())
    }

    fn write_path_list<'a>(&self, paths: impl Iterator<Item = &'a str>) -> Result<(), Fault> {
        let list: String = paths.flat_map(|path| [path, "\0"]).collect();
        self.write_input("paths", list.as_bytes())
    }

    /// Writes a file for a script to read from `$TMPDIR`.
    fn write_input(&self, name: &str, content: &[u8]) -> Result<(), Fault> {
        let mut file = self.create_input(name)?;
        on_disk(|| file.write_all(content))
    }

    fn create_input(&self, name: &str) -> Result<File, Fault> {
        on_disk(|| {
            let folder = Dir::open_ambient_dir(self.place().tmp(), cap_std::ambient_authority())?;
            Ok(folder.create(name)?.into_std())
        })
    }

    /// A failure only leaves commands without git, as in a wrapper's container that lacks it.
    async fn run_script(
        &self,
        context: &Context<'_>,
        script: &str,
        arguments: &[&str],
    ) -> Result<(), Fault> {
        let clean_up = r#"trap 'cd "$TMPDIR"; rm -f pack tags shallow paths exclude' EXIT"#;
        let script = format!("{clean_up}\n{script}");
        let argv = [&["sh", "-ec", &script, "sh"], arguments].concat();
        let argv = argv.into_iter().map(str::to_owned).collect();
        let record = new_record(argv, String::new(), None, &[]);
        // The agent's limits are for its own commands, and may be too tight for a large repository.
        let limits = Default::default();
        let mut job = context.job(record, self.place(), Grants::default());
        job.limits = &limits;
        job.timeout = limits.timeout;
        let record = context.runner.supervise(job, None).await?.record;
        if !record.succeeded() {
            tracing::warn!(
                why = record.failure_summary(),
                "commands have no working git"
            );
        }
        Ok(())
    }
}

/// Drops the time that starts each line of `listing`, and the tags that were made after `as_of`. A tag on an old
/// commit can be new, and its message can tell of what came later. One that has no message has no time either.
fn tags_made_by(listing: &str, as_of: Option<Timestamp>) -> String {
    let is_later = |time: &str| match (time.parse::<i64>(), as_of) {
        (Ok(time), Some(as_of)) => time > as_of.timestamp(),
        _ => false,
    };
    let tags = listing.lines().filter_map(|line| line.split_once(' '));
    let earlier = tags.filter(|(time, _)| !is_later(time));
    earlier.flat_map(|(_, tag)| [tag, "\n"]).collect()
}
