//! Keeps what the fakes were sent, so that `tests/contracts/` can check it against the vendors' own descriptions.
//!
//! Nothing is kept unless `RATCHETD_RECORDINGS` names a folder. Each test process writes a file of JSON lines there.

use std::collections::HashSet;
use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

use serde_json::{Value, json};

/// A model's request repeats its whole conversation, and no vendor's type limits the length of a text in it.
const MAX_MODEL_TEXT_CHARS: usize = 80;
/// This is past every limit of Slack's and GitHub's, so a text that is too long for them is still too long.
const MAX_TEXT_CHARS: usize = 300_000;

struct Recording {
    file: File,
    /// The hash of each line that is in the file.
    seen: HashSet<u64>,
}

static RECORDING: LazyLock<Option<Mutex<Recording>>> = LazyLock::new(|| {
    let folder = PathBuf::from(std::env::var_os("RATCHETD_RECORDINGS")?);
    std::fs::create_dir_all(&folder).unwrap();
    let path = folder.join(format!("{}.jsonl", std::process::id()));
    let file = File::options().create(true).append(true).open(path);
    Some(Mutex::new(Recording {
        file: file.unwrap(),
        seen: HashSet::new(),
    }))
});

/// `service` is `slack`, `github` or `model`. `target` is the request's path, with its query.
pub fn record(service: &str, method: &str, target: &str, body: &Value) {
    let Some(recording) = &*RECORDING else {
        return;
    };
    let max_chars = match service {
        "model" => MAX_MODEL_TEXT_CHARS,
        _ => MAX_TEXT_CHARS,
    };
    let body = shorten(body, max_chars);
    let mut request =
        json!({ "service": service, "method": method, "target": target, "body": body });
    let mut hasher = DefaultHasher::new();
    request.hash(&mut hasher);

    let mut recording = recording.lock().unwrap();
    if recording.seen.insert(hasher.finish()) {
        // The test runner names each thread after its test, and a test's fakes run on its thread.
        request["test"] = json!(std::thread::current().name());
        let line = format!("{request}\n");
        recording.file.write_all(line.as_bytes()).unwrap();
    }
}

/// Copies `value`, with each string in it cut to `max_chars`.
fn shorten(value: &Value, max_chars: usize) -> Value {
    match value {
        Value::String(text) if text.len() > max_chars => {
            Value::String(text.chars().take(max_chars).collect())
        }
        Value::Array(items) => items.iter().map(|item| shorten(item, max_chars)).collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, field)| (key.clone(), shorten(field, max_chars)))
            .collect(),
        _ => value.clone(),
    }
}
