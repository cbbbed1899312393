//! Reads what differs between two snapshots, and makes others that have only a part of that.

use std::collections::HashMap;

use bytes::Bytes;
use ratchetd_core::run::{self, Changes, Edit, Edits, Mode};

use super::{Snapshot, Snapshots, feed, line, output};

/// What differs between two snapshots.
#[derive(Default)]
pub struct Difference {
    pub edits: Edits,
    /// Git's names for each file's content, before and after.
    objects: HashMap<String, [Option<String>; 2]>,
}

impl Snapshots {
    pub fn difference(&self, from: &Snapshot, to: &Snapshot) -> anyhow::Result<Difference> {
        let listing = output(
            self.git()
                .args(["diff-tree", "-r", "-z", &from.tree, &to.tree]),
        )?;
        let listing = String::from_utf8_lossy(&listing);
        let fields: Vec<&str> = listing.split_terminator('\0').collect();
        // For each path, its mode and object before and after. A submodule counts as no file.
        let mut entries = Vec::new();
        for entry in fields.chunks_exact(2) {
            let words: Vec<&str> = entry[0].trim_start_matches(':').split(' ').collect();
            let side =
                |index: usize| Some((Mode::of_git(words.get(index)?)?, *words.get(index + 2)?));
            entries.push((entry[1], [side(0), side(1)]));
        }
        let sides = entries.iter().flat_map(|(_, sides)| sides.iter().flatten());
        let wanted: String = sides.map(|(_, object)| format!("{object}\n")).collect();
        let blobs = output(
            self.git()
                .args(["cat-file", "--batch=%(objectsize)"])
                .stdin(feed(wanted.as_bytes())?),
        )?;
        let mut blobs = Bytes::from(blobs);
        let mut next_file = |(mode, _): (Mode, &str)| -> anyhow::Result<run::File> {
            let header = blobs.split_to(memchr::memchr(b'\n', &blobs).map_or(0, |end| end + 1));
            let size: usize = str::from_utf8(&header)?.trim().parse()?;
            let content = blobs.split_to(size + 1).slice(..size);
            Ok(run::File { mode, content })
        };
        let mut difference = Difference::default();
        for (path, [old, new]) in entries {
            let before = old.map(&mut next_file).transpose()?;
            let after = new.map(&mut next_file).transpose()?;
            difference
                .edits
                .insert(path.to_owned(), Edit { before, after });
            let objects = [old, new].map(|side| side.map(|(_, object)| object.to_owned()));
            difference.objects.insert(path.to_owned(), objects);
        }
        Ok(difference)
    }

    /// `base` with `changes`, whose contents git mostly knows from `difference`. It has no ref, since nobody would want it back.
    pub fn with(
        &self,
        base: &Snapshot,
        changes: &Changes,
        difference: &Difference,
    ) -> anyhow::Result<Snapshot> {
        let mut entries = String::new();
        for (path, file) in changes {
            let edit = difference.edits.get(path);
            let side = edit.and_then(|it| {
                [&it.before, &it.after]
                    .iter()
                    .position(|side| *side == file)
            });
            let known = side.and_then(|side| difference.objects.get(path)?[side].as_ref());
            let (mode, object) = match (file, known) {
                (None, _) => ("0", "0".repeat(base.tree.len())),
                (Some(file), Some(object)) => (file.mode.in_git(), object.clone()),
                (Some(file), _) => {
                    let write = ["hash-object", "-w", "--stdin"];
                    (
                        file.mode.in_git(),
                        line(self.git().args(write).stdin(feed(&file.content)?))?,
                    )
                }
            };
            entries += &format!("{mode} {object}\t{path}\0");
        }
        let git = || {
            let mut git = self.git();
            git.env("GIT_INDEX_FILE", self.folder.join("git/other-index"));
            git
        };
        output(git().args(["read-tree", &base.tree]))?;
        output(
            git()
                .args(["update-index", "-z", "--index-info"])
                .stdin(feed(entries.as_bytes())?),
        )?;
        let tree = line(git().arg("write-tree"))?;
        Ok(Snapshot {
            name: tree.clone(),
            tree,
        })
    }
}
