//! Removes the files in which a set-up stored one of its secrets, such as `.npmrc`, before the agent can read them.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ratchetd_core::redact::MIN_SECRET_LEN;

use crate::workspace::folders::remove;

const ESCAPED_IN_URLS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

pub fn remove_files_with(secrets: &[&str], folders: &[PathBuf]) -> io::Result<()> {
    let mut forms: Vec<String> = secrets
        .iter()
        .flat_map(|secret| encodings(secret))
        .collect();
    forms.retain(|form| form.len() >= MIN_SECRET_LEN && !form.starts_with("-----"));
    if forms.is_empty() {
        return Ok(());
    }
    // `os::process` does not fit: the patterns must go to standard input, where no other process can see them, and
    // status 1 is not a failure.
    let mut grep = Command::new("grep")
        .args(["-rlaFZ", "-D", "skip", "-f", "-", "--"])
        .args(folders)
        .env("LC_ALL", "C")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    if let Some(mut patterns) = grep.stdin.take() {
        patterns.write_all(forms.join("\n").as_bytes())?;
    }
    let found = grep.wait_with_output()?;
    // 0 and 1 mean that every file was read. After anything else, a secret may still be there.
    if !matches!(found.status.code(), Some(0 | 1)) {
        return Err(io::Error::other(format!(
            "the search for the set-up's secrets failed, with {}",
            found.status
        )));
    }
    let files: Vec<PathBuf> = found
        .stdout
        .split(|byte| *byte == 0)
        .filter(|name| !name.is_empty())
        .map(|name| OsStr::from_bytes(name).into())
        .collect();
    remove(&files);
    Ok(())
}

/// Returns the secret as it is, in a URL, and in base64 after any number of other bytes, as in `user:token`.
fn encodings(secret: &str) -> Vec<String> {
    let mut forms: Vec<String> = secret.lines().map(str::to_owned).collect();
    forms.push(utf8_percent_encode(secret, ESCAPED_IN_URLS).to_string());
    for skipped in 0..3 {
        let rest = secret.as_bytes().get(skipped..).unwrap_or_default();
        forms.push(STANDARD_NO_PAD.encode(&rest[..rest.len() / 3 * 3]));
    }
    forms
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_that_cannot_read_every_file_is_an_error() {
        let folder = tempfile::tempdir().unwrap();
        let secrets = ["a-secret-that-is-long-enough"];
        assert!(remove_files_with(&secrets, &[folder.path().to_owned()]).is_ok());
        assert!(remove_files_with(&secrets, &[folder.path().join("gone")]).is_err());
    }
}
