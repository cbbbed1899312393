//! What a run changed in its repository. With the commit, this is a snapshot that any machine can restore.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

/// The changed files by path. `None` is a file that was deleted.
pub type Changes = BTreeMap<String, Option<File>>;

/// The edited files by path.
pub type Edits = BTreeMap<String, Edit>;

/// One file, before and after. `None` is a file that is not there.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub before: Option<File>,
    pub after: Option<File>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "StoredFile", into = "StoredFile")]
pub struct File {
    pub mode: Mode,
    /// The content of a link is its target.
    pub content: Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Regular,
    Executable,
    Link,
}

impl Mode {
    /// Returns `None` for a submodule.
    pub fn of_git(mode: &str) -> Option<Self> {
        [Self::Regular, Self::Executable, Self::Link]
            .into_iter()
            .find(|known| known.in_git() == mode)
    }

    pub fn in_git(self) -> &'static str {
        match self {
            Self::Regular => "100644",
            Self::Executable => "100755",
            Self::Link => "120000",
        }
    }
}

impl File {
    pub fn text(&self) -> Option<&str> {
        as_text(&self.content)
    }
}

/// Returns `None` for binary data.
pub fn as_text(bytes: &[u8]) -> Option<&str> {
    let text = str::from_utf8(bytes).ok()?;
    (!text.contains('\0')).then_some(text)
}

#[derive(Serialize, Deserialize)]
struct StoredFile {
    mode: Mode,
    content: Content,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Content {
    Text(String),
    Base64(String),
}

impl From<File> for StoredFile {
    fn from(file: File) -> Self {
        let content = match file.text() {
            Some(text) => Content::Text(text.to_owned()),
            None => Content::Base64(STANDARD.encode(&file.content)),
        };
        Self {
            mode: file.mode,
            content,
        }
    }
}

impl TryFrom<StoredFile> for File {
    type Error = base64::DecodeError;

    fn try_from(StoredFile { mode, content }: StoredFile) -> Result<Self, Self::Error> {
        let content = match content {
            Content::Text(text) => text.into(),
            Content::Base64(encoded) => STANDARD.decode(encoded)?.into(),
        };
        Ok(Self { mode, content })
    }
}
