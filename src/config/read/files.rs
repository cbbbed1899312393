//! Lists folders and reads text files, within the limits that hold for all configuration.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// What to do about a file that its folder lists, but that cannot be found.
pub const BROKEN_LINK_HINT: &str = "fix the symbolic link";

/// Reads a file's text, without a byte-order mark and with Unix line ends.
pub fn read_text(path: &Path) -> io::Result<String> {
    if std::fs::metadata(path)?.len() > MAX_FILE_BYTES {
        return Err(io::Error::other("it is larger than the limit of 1 MiB"));
    }
    match std::fs::read_to_string(path) {
        Ok(text) => Ok(normalize_text(&text)),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(io::Error::other(
            "it is not UTF-8; save it with that encoding",
        )),
        Err(error) => Err(error),
    }
}

/// Removes a byte-order mark, and converts Windows line ends.
pub fn normalize_text(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// Lists a folder in sorted order, without hidden entries. A folder that cannot be read counts as empty.
pub fn visible_entries(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(folder) else {
        return Vec::new();
    };
    let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| !file_name(path).starts_with('.'));
    paths.sort();
    paths
}

/// Lists the visible entries that have `extension`, in any letter case.
pub fn files_with_extension(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let mut paths = visible_entries(folder);
    paths.retain(|path| {
        path.extension()
            .is_some_and(|found| found.eq_ignore_ascii_case(extension))
    });
    paths
}

pub fn file_name(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    name.to_string_lossy().into_owned()
}

pub fn file_stem(path: &Path) -> String {
    file_name(&path.with_extension(""))
}

/// Loads and validates a JSON Schema. A string names a JSON file in `folder`, and a table is the schema itself.
pub fn load_json_schema(value: Value, folder: &Path) -> Result<Value, String> {
    let schema = match value {
        Value::String(name) => {
            let text = read_text(&folder.join(&name))
                .map_err(|error| format!("cannot read {name}: {error}"))?;
            serde_json::from_str(&text).map_err(|error| format!("{name} is not JSON: {error}"))?
        }
        schema => schema,
    };
    jsonschema::validator_for(&schema).map_err(|error| format!("not a JSON Schema: {error}"))?;
    Ok(schema)
}
