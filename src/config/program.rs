//! Finds the files that an operator's command lines name.

use std::path::Path;

use ratchetd_core::harness::Argv;

/// Replaces each word that names a file in `folder` with its full path, since the command runs elsewhere.
pub(super) fn resolve_files(command: &mut Argv, folder: &Path) {
    for word in &mut command.0 {
        let path = folder.join(&word);
        if path.is_file() {
            *word = path.display().to_string();
        }
    }
}

/// The words that look like the path of a script, and name no file.
pub fn missing_files(command: &Argv) -> impl Iterator<Item = &String> {
    let is_script = |word: &str| {
        let has_script_ending = [".py", ".sh", ".js", ".mjs"]
            .iter()
            .any(|end| word.ends_with(end));
        has_script_ending || word.starts_with(['/', '.'])
    };
    let words = command.0.iter();
    words.filter(move |word| is_script(word) && !word.contains(' ') && !Path::new(word).exists())
}
