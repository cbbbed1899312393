//! What `.gitattributes` says about how a file is stored: its line ends, and whether it is in LFS.

use std::borrow::Cow;

use globset::{GlobBuilder, GlobSet};
use ratchetd_core::fault::Fault;
use ratchetd_core::id::digest;
use ratchetd_core::run::{File, Mode};

use super::Workspace;

pub const FILE_NAME: &str = ".gitattributes";

pub struct Attributes {
    /// Outermost first, since an inner file's rules win.
    files: Vec<Rules>,
    /// It differs for any other rules.
    pub digest: String,
}

/// One file's.
struct Rules {
    /// It ends in `/`, unless it is the top.
    folder: String,
    /// A submodule's files follow no rule from outside it.
    starts_anew: bool,
    patterns: GlobSet,
    /// For each pattern.
    settings: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FileAttributes {
    pub is_lfs: bool,
    pub text: Text,
    /// What `eol` says, if anything.
    pub wants_crlf: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Text {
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
        let committed = self.checked_out().flat_map(|it| &it.tree.attribute_files);
        let changed = self.changes.keys().filter(|it| is_attributes_file(it));
        let tops: Vec<String> = self
            .checked_out()
            .map(|base| format!("{}{FILE_NAME}", base.prefix))
            .collect();
        let mut paths: Vec<&String> = committed.chain(changed).chain(&tops).collect();
        paths.sort_by_key(|path| (path.len(), *path));
        paths.dedup();
        let mut files = Vec::new();
        let mut all_text = String::new();
        for path in paths {
            let file = self.file(path).await?.filter(|it| it.mode != Mode::Link);
            let content = file.map(|file| file.content).unwrap_or_default();
            let text = String::from_utf8_lossy(&content);
            all_text += &format!("{path}\0{text}\0");
            let folder = path.strip_suffix(FILE_NAME).unwrap_or_default();
            files.push(Rules::parse(folder, tops.contains(path), &text));
        }
        Ok(Attributes {
            files,
            digest: digest(&[&all_text]),
        })
    }
}

impl Rules {
    /// A line that git could not read is left out, as git leaves it out.
    fn parse(folder: &str, starts_anew: bool, text: &str) -> Self {
        let mut patterns = GlobSet::builder();
        let mut settings = Vec::new();
        for line in text.trim_start_matches('\u{feff}').lines().map(str::trim) {
            let parts = match line.strip_prefix('"') {
                Some(quoted) => quoted.split_once('"'),
                None => line.split_once([' ', '\t']),
            };
            let Some((pattern, rest)) = parts.filter(|_| !line.starts_with(['#', '!'])) else {
                continue;
            };
            // `git lfs track` writes a space in this way, and git has no braces.
            let pattern = pattern
                .replace("[[:space:]]", " ")
                .replace('{', "[{]")
                .replace('}', "[}]");
            let glob = match pattern.contains('/') {
                true => pattern.trim_start_matches('/').to_owned(),
                false => format!("**/{pattern}"),
            };
            if let Ok(glob) = GlobBuilder::new(&glob).literal_separator(true).build() {
                patterns.add(glob);
                settings.push(rest.to_owned());
            }
        }
        Self {
            folder: folder.to_owned(),
            starts_anew,
            patterns: patterns.build().unwrap_or_default(),
            settings,
        }
    }
}

impl Attributes {
    pub fn of(&self, path: &str) -> FileAttributes {
        let mut attributes = FileAttributes::default();
        for rules in &self.files {
            let Some(relative) = path.strip_prefix(&rules.folder) else {
                continue;
            };
            if rules.starts_anew {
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
            "text" => self.text = Text::Always,
            "text=auto" => self.text = Text::Auto,
            "-text" | "binary" => self.text = Text::Never,
            "!text" => self.text = Text::Unspecified,
            "eol=crlf" => self.wants_crlf = Some(true),
            "eol=lf" => self.wants_crlf = Some(false),
            "-eol" | "!eol" => self.wants_crlf = None,
            "-filter" | "!filter" => self.is_lfs = false,
            _ if setting.starts_with("filter=") => self.is_lfs = setting == "filter=lfs",
            _ => {}
        }
    }

    /// Whether git stores the file with `\n` whatever it is given. `stored` is what git has for it now.
    pub fn normalizes(self, file: &File, stored: Option<&File>) -> bool {
        let has_crlf = |file: &File| memchr::memmem::find(&file.content, b"\r\n").is_some();
        match self.text {
            _ if file.mode == Mode::Link => false,
            Text::Always => true,
            Text::Unspecified => self.wants_crlf.is_some(),
            Text::Auto => !file.content.contains(&0) && !stored.is_some_and(has_crlf),
            Text::Never => false,
        }
    }

    /// The file as git would check it out.
    pub fn for_disk(self, stored: &File) -> Cow<'_, File> {
        if self.wants_crlf == Some(true) && self.normalizes(stored, Some(stored)) {
            Cow::Owned(File {
                mode: stored.mode,
                content: super::conventions::with_crlf(&stored.content).into(),
            })
        } else {
            Cow::Borrowed(stored)
        }
    }
}
