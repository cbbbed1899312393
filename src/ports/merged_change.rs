//! Writes out what a merged pull request changed, for a model.

use std::path::Path;

use ratchetd_core::event::MergedPull;
use ratchetd_core::fault::Fault;
use ratchetd_core::markdown::without_invisible_characters;
use ratchetd_core::redact::Redactor;
use ratchetd_core::text::{clip, fenced};

use super::Forge;

impl dyn Forge + '_ {
    /// Lists the files under `path`, and then gives as many of their patches as fit in about `limit` bytes.
    pub async fn describe_merge(
        &self,
        merge: &MergedPull,
        path: &str,
        limit: usize,
        redactor: &Redactor,
    ) -> Result<String, Fault> {
        let mut files = self.changed_files(&merge.repo, merge.number).await?;
        let path = path.trim_start_matches("./");
        files.retain(|file| path == "." || Path::new(&file.path).starts_with(path));
        if files.is_empty() {
            return Ok("[no changes]".to_owned());
        }
        // The shortest patches come first, so that a lock file does not crowd out the code.
        files.sort_by_key(|file| file.patch.as_ref().map(String::len));
        let mut list = String::new();
        let mut patches = String::new();
        let mut room = limit * 3 / 4;
        for file in &files {
            let mut note = "";
            match &file.patch {
                None => note = " (no patch: it is binary, very large or only moved)",
                Some(_) if room == 0 => note = " (its patch is left out)",
                Some(patch) => {
                    let patch = without_invisible_characters(patch);
                    let patch = format!("+++ {}\n{}", file.path, redactor.mask(&patch));
                    if patch.len() > room {
                        note = " (its patch is cut short)";
                    }
                    patches += &format!("{}\n", clip(&patch, room));
                    room = room.saturating_sub(patch.len());
                }
            }
            list += &format!("- {}: {}{note}\n", file.path, file.change);
        }
        if list.len() > limit / 4 {
            list = format!(
                "{}\n[the list is cut short; it has {} files]\n",
                clip(&list, limit / 4),
                files.len()
            );
        }
        Ok(format!("{list}\n{}", fenced("diff", &patches)))
    }
}
