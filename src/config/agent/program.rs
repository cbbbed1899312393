//! Finds the files that an operator's command lines name.

use std::path::Path;

use ratchetd_core::harness::Argv;

/// Replaces each argument that names a file in `folder` with its full path, since the command runs elsewhere.
pub(super) fn resolve_files(command: &mut Argv, folder: &Path) {
    for argument in &mut command.0 {
        let path = folder.join(&argument);
        if path.is_file() {
            *argument = path.display().to_string();
        }
    }
}

/// Lists the arguments that look like the path of a script, but name no file.
pub fn missing_files(command: &Argv) -> impl Iterator<Item = &String> {
    let arguments = command.0.iter();
    arguments.filter(|argument| looks_like_script(argument) && !Path::new(argument).exists())
}

fn looks_like_script(argument: &str) -> bool {
    let extensions = [".py", ".sh", ".js", ".mjs"];
    let has_script_extension = extensions
        .iter()
        .any(|extension| argument.ends_with(extension));
    (has_script_extension || argument.starts_with(['/', '.'])) && !argument.contains(' ')
}
