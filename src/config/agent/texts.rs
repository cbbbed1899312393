//! The files of an agent's folder that a promotion can change. None of them grants a tool, a secret or a host.

use std::path::Path;

use anyhow::ensure;
use ratchetd_core::harness::Texts;

use super::Agent;
use super::folder::{parse_prompt, parse_skill};
use crate::config::read::{Problems, read_text};
use crate::config::rubric::Rubric;
use crate::config::settings::Settings;

impl Agent {
    pub const RUBRIC_FILE: &str = "rubric.toml";

    pub fn folder(&self) -> &Path {
        self.source.folder()
    }

    pub fn prompt_file(&self) -> &'static str {
        if self.texts.contains_key("prompt.md") {
            "prompt.md"
        } else {
            "SKILL.md"
        }
    }

    /// Lists the files that a proposer may write, whether or not they exist yet.
    pub fn wording_files(&self) -> Vec<String> {
        let mut files = vec![self.prompt_file().to_owned()];
        for name in self.tool_names() {
            files.push(format!("tools/{name}.md"));
        }
        for name in self.skills.keys() {
            files.push(format!("skills/{name}/SKILL.md"));
        }
        files
    }

    pub(super) fn read_texts(&self) -> Texts {
        let mut files = vec!["prompt.md".to_owned(), Self::RUBRIC_FILE.to_owned()];
        files.extend(self.wording_files());
        let mut texts = Texts::new();
        for file in files {
            if let Ok(text) = read_text(&self.folder().join(&file)) {
                texts.insert(file, text);
            }
        }
        // `SKILL.md` is the prompt only where there is no `prompt.md`.
        if texts.contains_key("prompt.md") {
            texts.remove("SKILL.md");
        }
        texts
    }

    /// Returns the agent as it would be with `text` in `file`. Empty text stands for no such file.
    pub fn reworded(mut self, file: &str, text: &str, settings: &Settings) -> anyhow::Result<Self> {
        if file == Self::RUBRIC_FILE {
            self.replace_rubric(text, settings)?;
        } else {
            let is_editable = self.wording_files().iter().any(|known| known == file);
            ensure!(is_editable, "{file} is not one of its texts");
            self.replace_wording(file, text)?;
        }
        self.texts.insert(file.to_owned(), text.to_owned());
        self.texts.retain(|_, text| !text.is_empty());
        Ok(self)
    }

    fn replace_rubric(&mut self, text: &str, settings: &Settings) -> anyhow::Result<()> {
        let new = Rubric::from_text(&self.folder().join(Self::RUBRIC_FILE), text, settings)?;
        ensure!(
            self.rubric
                .as_ref()
                .is_some_and(|old| old.differs_only_in_wording(&new)),
            "only a judged criterion's statement and examples, and the judge's instructions, can be changed"
        );
        self.rubric = Some(new);
        Ok(())
    }

    /// Replaces a tool's description, a skill's `SKILL.md` or the prompt.
    fn replace_wording(&mut self, file: &str, text: &str) -> Result<(), Problems> {
        let path = self.folder().join(file);
        let parts: Vec<&str> = file.split('/').collect();
        match parts[..] {
            ["tools", name] => {
                let tool = name.trim_end_matches(".md");
                match text.trim() {
                    "" => self.descriptions.remove(tool),
                    description => self
                        .descriptions
                        .insert(tool.to_owned(), description.to_owned()),
                };
            }
            ["skills", name, _] => {
                let new = parse_skill(&path, text)?;
                if let Some(skill) = self.skills.get_mut(name) {
                    skill.description = new.description;
                    skill.body = new.body;
                }
            }
            _ => self.prompt = parse_prompt(&path, text)?,
        }
        Ok(())
    }
}
