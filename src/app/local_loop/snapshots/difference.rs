//! Reads what differs between two snapshots, and makes others that have only a part of that.

use std::collections::HashMap;

use bytes::Bytes;
use ratchetd_core::run::{self, Changes, Edit, Edits, Mode};

use super::git::{output, output_text, output_with_input};
use super::{Snapshot, Snapshots};

/// What differs between two snapshots.
#[derive(Default)]
pub struct Difference {
    pub edits: Edits,
    /// The IDs of each file's blobs, before and after.
    blob_ids: HashMap<String, [Option<String>; 2]>,
}

/// One version of a file in the listing of `git diff-tree`.
#[derive(Clone, Copy)]
struct Blob<'a> {
    mode: Mode,
    id: &'a str,
}

impl Snapshots {
    pub fn difference(&self, from: &Snapshot, to: &Snapshot) -> anyhow::Result<Difference> {
        let listing = output(
            self.git()
                .args(["diff-tree", "-r", "-z", &from.tree, &to.tree]),
        )?;
        let listing = String::from_utf8_lossy(&listing);
        let entries = parse_diff_tree(&listing);
        let blobs = entries.iter().flat_map(|(_, sides)| sides.iter().flatten());
        let ids: String = blobs.map(|blob| format!("{}\n", blob.id)).collect();
        let batch = output_with_input(
            self.git().args(["cat-file", "--batch=%(objectsize)"]),
            ids.as_bytes(),
        )?;

        // The batch has the contents in the order in which they were asked for.
        let mut batch = Bytes::from(batch);
        let mut difference = Difference::default();
        for (path, [old, new]) in entries {
            let before = old
                .map(|blob| next_file(&mut batch, blob.mode))
                .transpose()?;
            let after = new
                .map(|blob| next_file(&mut batch, blob.mode))
                .transpose()?;
            difference
                .edits
                .insert(path.to_owned(), Edit { before, after });
            let ids = [old, new].map(|side| side.map(|blob| blob.id.to_owned()));
            difference.blob_ids.insert(path.to_owned(), ids);
        }
        Ok(difference)
    }

    /// Makes a snapshot of `base` with `changes` applied. It gets no ref, since nobody would want it back.
    ///
    /// Contents that `difference` has are already in git, and are not written again.
    pub fn with_changes(
        &self,
        base: &Snapshot,
        changes: &Changes,
        difference: &Difference,
    ) -> anyhow::Result<Snapshot> {
        let mut entries = String::new();
        for (path, file) in changes {
            let Some(file) = file else {
                // A mode of 0 removes the path.
                entries += &format!("0 {}\t{path}\0", "0".repeat(base.tree.len()));
                continue;
            };
            let id = match difference.blob_id(path, file) {
                Some(id) => id.clone(),
                None => self.write_blob(&file.content)?,
            };
            entries += &format!("{} {id}\t{path}\0", file.mode.in_git());
        }
        let git = || {
            let mut git = self.git();
            git.env("GIT_INDEX_FILE", self.folder.join("git/other-index"));
            git
        };
        output(git().args(["read-tree", &base.tree]))?;
        output_with_input(
            git().args(["update-index", "-z", "--index-info"]),
            entries.as_bytes(),
        )?;
        let tree = output_text(git().arg("write-tree"))?;
        Ok(Snapshot {
            name: tree.clone(),
            tree,
        })
    }

    fn write_blob(&self, content: &[u8]) -> anyhow::Result<String> {
        let id = output_with_input(self.git().args(["hash-object", "-w", "--stdin"]), content)?;
        Ok(str::from_utf8(&id)?.trim_end().to_owned())
    }
}

impl Difference {
    /// Returns the ID of `file`, if it is the version of `path` on either side.
    fn blob_id(&self, path: &str, file: &run::File) -> Option<&String> {
        let Edit { before, after } = self.edits.get(path)?;
        let side = [before, after]
            .iter()
            .position(|side| side.as_ref() == Some(file))?;
        self.blob_ids.get(path)?[side].as_ref()
    }
}

/// Returns each path with its blobs before and after. A submodule counts as no file.
fn parse_diff_tree(listing: &str) -> Vec<(&str, [Option<Blob<'_>>; 2])> {
    let fields: Vec<&str> = listing.split_terminator('\0').collect();
    let mut entries = Vec::new();
    // Each entry is ":<old mode> <new mode> <old ID> <new ID> <status>", and then the path.
    for entry in fields.chunks_exact(2) {
        let words: Vec<&str> = entry[0].trim_start_matches(':').split(' ').collect();
        let blob = |side: usize| {
            let mode = Mode::of_git(words.get(side)?)?;
            let id = *words.get(side + 2)?;
            Some(Blob { mode, id })
        };
        entries.push((entry[1], [blob(0), blob(1)]));
    }
    entries
}

/// Takes one file from the output of `git cat-file --batch`: a line with its size, its content and a newline.
fn next_file(batch: &mut Bytes, mode: Mode) -> anyhow::Result<run::File> {
    let header = batch.split_to(memchr::memchr(b'\n', batch).map_or(0, |end| end + 1));
    let size: usize = str::from_utf8(&header)?.trim().parse()?;
    let content = batch.split_to(size + 1).slice(..size);
    Ok(run::File { mode, content })
}
