//! What `.gitattributes` says about how a file is stored: its line endings, and whether it is in LFS.

use std::borrow::Cow;

use bytes::Bytes;
use globset::{GlobBuilder, GlobSet};
use ratchetd_core::fault::Fault;
use ratchetd_core::id::digest;
use ratchetd_core::run::{File, Mode};

use super::{Workspace, line_endings};

pub const FILE_NAME: &str = ".gitattributes";

/// The rules of all `.gitattributes` files in a workspace.
pub struct Attributes {
    /// The outermost file comes first, since an inner file's rules win.
    files: Vec<AttributeFile>,
    /// A hash of all the rules, by which a change to them is noticed.
    pub digest: String,
}

/// The rules of one `.gitattributes` file.
struct AttributeFile {
    /// The folder ends in `/`, except for the top one, which is empty.
    folder: String,
    /// A submodule's files follow no rule from outside it.
    is_repository_root: bool,
    patterns: GlobSet,
    /// The attributes on the line of each pattern, in the same order.
    settings: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FileAttributes {
    pub is_lfs: bool,
    pub text: TextAttribute,
    /// What `eol` says, if anything.
    pub wants_crlf: Option<bool>,
}

/// The `text` attribute, which tells git whether to convert line endings.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum TextAttribute {
    #[default]
    Unspecified,
    Always,
    Auto,
    Never,
}

pub fn is_attributes_file(path: &str) -> bool {
    path.rsplit('/').next() == Some(FILE_NAME)
}

impl Workspace<'_> {
    pub(super) async fn attributes(&self) -> Result<Attributes, Fault> {
        let committed = self
            .checked_out()
            .flat_map(|base| &base.tree.attribute_files);
        let changed = self.changes.keys().filter(|path| is_attributes_file(path));
        let root_files: Vec<String> = self
            .checked_out()
            .map(|base| format!("{}{FILE_NAME}", base.prefix))
            .collect();
        let mut paths: Vec<&String> = committed.chain(changed).chain(&root_files).collect();
        paths.sort_by_key(|path| (path.len(), *path));
        paths.dedup();
        let mut files = Vec::new();
        let mut all_text = String::new();
        for path in paths {
            let content = match self.file(path).await? {
                Some(file) if file.mode != Mode::Link => file.content,
                Some(_) | None => Bytes::new(),
            };
            let text = String::from_utf8_lossy(&content);
            all_text += &format!("{path}\0{text}\0");
            let folder = path.strip_suffix(FILE_NAME).unwrap_or_default();
            files.push(AttributeFile::parse(
                folder,
                root_files.contains(path),
                &text,
            ));
        }
        Ok(Attributes {
            files,
            digest: digest(&[&all_text]),
        })
    }
}

impl AttributeFile {
    /// A line that git could not read is left out, as git leaves it out.
    fn parse(folder: &str, is_repository_root: bool, text: &str) -> Self {
        let mut patterns = GlobSet::builder();
        let mut settings = Vec::new();
        for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
            if line.starts_with(['#', '!']) {
                continue;
            }
            let parts = match line.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"'),
                None => line.split_once([' ', '\t']),
            };
            let Some((pattern, rest)) = parts else {
                continue;
            };
            // `git lfs track` writes a space in this way, and braces mean nothing to git.
            let pattern = pattern
                .replace("[[:space:]]", " ")
                .replace('{', "[{]")
                .replace('}', "[}]");
            let glob = if pattern.contains('/') {
                pattern.trim_start_matches('/').to_owned()
            } else {
                format!("**/{pattern}")
            };
            if let Ok(glob) = GlobBuilder::new(&glob).literal_separator(true).build() {
                patterns.add(glob);
                settings.push(rest.to_owned());
            }
        }
        Self {
            folder: folder.to_owned(),
            is_repository_root,
            patterns: patterns.build().unwrap_or_default(),
            settings,
        }
    }
}

impl Attributes {
    pub fn for_path(&self, path: &str) -> FileAttributes {
        let mut attributes = FileAttributes::default();
        for rules in &self.files {
            let Some(relative) = path.strip_prefix(&rules.folder) else {
                continue;
            };
            if rules.is_repository_root {
                attributes = FileAttributes::default();
            }
            for index in rules.patterns.matches(relative) {
                for setting in rules.settings[index].split_whitespace() {
                    attributes.set(setting);
                }
            }
        }
        attributes
    }
}

impl FileAttributes {
    fn set(&mut self, setting: &str) {
        match setting {
            "text" => self.text = TextAttribute::Always,
            "text=auto" => self.text = TextAttribute::Auto,
            "-text" | "binary" => self.text = TextAttribute::Never,
            "!text" => self.text = TextAttribute::Unspecified,
            "eol=crlf" => self.wants_crlf = Some(true),
            "eol=lf" => self.wants_crlf = Some(false),
            "-eol" | "!eol" => self.wants_crlf = None,
            "-filter" | "!filter" => self.is_lfs = false,
            _ if setting.starts_with("filter=") => self.is_lfs = setting == "filter=lfs",
            _ => {}
        }
    }

    /// Whether git stores the file with `\n` whatever it is given. `stored` is what git has for it now.
    pub fn is_stored_with_lf(self, file: &File, stored: Option<&File>) -> bool {
        let has_crlf = |file: &File| memchr::memmem::find(&file.content, b"\r\n").is_some();
        match self.text {
            _ if file.mode == Mode::Link => false,
            TextAttribute::Always => true,
            TextAttribute::Unspecified => self.wants_crlf.is_some(),
            TextAttribute::Auto => !file.content.contains(&0) && !stored.is_some_and(has_crlf),
            TextAttribute::Never => false,
        }
    }

    /// Returns the file as git would check it out.
    pub fn for_disk(self, stored: &File) -> Cow<'_, File> {
        if self.wants_crlf == Some(true) && self.is_stored_with_lf(stored, Some(stored)) {
            Cow::Owned(File {
                mode: stored.mode,
                content: line_endings::to_crlf(&stored.content).into(),
            })
        } else {
            Cow::Borrowed(stored)
        }
    }
}
