//! Finds the command and the paths in a tool call's input, whose shape the protocol leaves to each agent.

use std::path::{Component, Path, PathBuf};

use ratchetd_core::text::shell_line;
use serde_json::Value;

const COMMAND_KEYS: [&str; 2] = ["command", "cmd"];
const FOLDER_KEYS: [&str; 4] = ["cwd", "workdir", "directory", "dir_path"];
const PATH_KEYS: [&str; 6] = [
    "path",
    "file_path",
    "filePath",
    "filepath",
    "notebook_path",
    "abs_path",
];
const SHELLS: [&str; 4] = ["sh", "bash", "zsh", "dash"];

/// Returns the command as a line for a shell. OpenCode and Claude Code send a line, and Codex a list of arguments.
///
/// Others send a program, and its arguments in `args`. Returns `None` unless the whole command can be read.
pub fn command(input: &Value) -> Option<String> {
    let command = COMMAND_KEYS.iter().find_map(|key| input.get(key))?;
    let more_words = match &input["args"] {
        Value::Null => Vec::new(),
        arguments => words(arguments)?,
    };
    let line = match command {
        Value::String(line) if more_words.is_empty() => line.clone(),
        Value::String(start) => format!("{start} {}", shell_line(&more_words)),
        list => as_line(&[words(list)?, more_words].concat()),
    };
    (!line.trim().is_empty()).then_some(line)
}

fn words(list: &Value) -> Option<Vec<String>> {
    serde_json::from_value(list.clone()).ok()
}

fn as_line(words: &[String]) -> String {
    let is_shell = |program: &str| SHELLS.contains(&program.rsplit('/').next().unwrap_or(program));
    match words {
        [program, flag, script] if is_shell(program) && (flag == "-c" || flag == "-lc") => {
            script.clone()
        }
        _ => shell_line(words),
    }
}

/// Returns the folder in which the command runs, unless that is `cwd`.
pub fn folder(input: &Value, cwd: &Path) -> Option<PathBuf> {
    let written = FOLDER_KEYS.iter().find_map(|key| input[key].as_str())?;
    let folder = relative_to(cwd, Path::new(written));
    (!folder.as_os_str().is_empty()).then_some(folder)
}

/// Returns the paths that the input names. Codex's patches are a map from each path to its change.
pub fn paths(input: &Value) -> Vec<PathBuf> {
    let mut paths: Vec<&str> = PATH_KEYS
        .iter()
        .filter_map(|key| input[key].as_str())
        .collect();
    for (path, change) in input["changes"].as_object().into_iter().flatten() {
        paths.push(path);
        paths.extend(change["move_path"].as_str());
    }
    paths.into_iter().map(PathBuf::from).collect()
}

/// Resolves `.` and `..`, so that a gate sees one spelling of a path, and makes it relative if it is under `cwd`.
pub fn relative_to(cwd: &Path, path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in cwd.join(path).components() {
        if component == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
        }
    }
    resolved.strip_prefix(cwd).unwrap_or(&resolved).to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_agents_command_becomes_a_shell_line() {
        for (input, line) in [
            (json!({ "command": "git push" }), Some("git push")),
            (json!({ "cmd": "git push" }), Some("git push")),
            (
                json!({ "command": ["/bin/bash", "-lc", "git push"] }),
                Some("git push"),
            ),
            (
                json!({ "command": ["echo", "it's", ""] }),
                Some(r"echo 'it'\''s' ''"),
            ),
            (
                json!({ "command": ["python", "-c", "a b"] }),
                Some("python -c 'a b'"),
            ),
            (json!({ "command": [1] }), None),
            (json!("ls"), None),
        ] {
            assert_eq!(command(&input).as_deref(), line, "{input}");
        }
    }

    #[test]
    fn a_path_has_one_spelling() {
        let input =
            json!({ "filePath": "./a/../b", "changes": { "/w/c": { "move_path": "../d" } } });
        let found = paths(&input);
        let found = found.iter().map(|path| relative_to(Path::new("/w"), path));
        assert_eq!(Vec::from_iter(found), ["b", "c", "/d"].map(PathBuf::from));
    }
}
