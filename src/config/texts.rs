//! The files of an agent's folder that a promotion can change. None of them grants anything.

use std::path::Path;

use anyhow::{bail, ensure};
use ratchetd_core::harness::{Check, Criterion, Texts};

use super::folder::{prompt_in, skill_in};
use super::source::read_text;
use super::{Agent, Problems, Rubric, Settings};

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

    /// Those that a proposer may write, whether or not they exist yet.
    pub fn wording_files(&self) -> Vec<String> {
        let tools = self
            .tool_names()
            .into_iter()
            .map(|name| format!("tools/{name}.md"));
        let skills = self
            .skills
            .keys()
            .map(|name| format!("skills/{name}/SKILL.md"));
        [self.prompt_file().to_owned()]
            .into_iter()
            .chain(tools)
            .chain(skills)
            .collect()
    }

    pub(super) fn read_texts(&self) -> Texts {
        let files = ["prompt.md", Self::RUBRIC_FILE]
            .map(str::to_owned)
            .into_iter()
            .chain(self.wording_files());
        let mut texts: Texts = files
            .filter_map(|file| Some((file.clone(), read_text(&self.folder().join(file)).ok()?)))
            .collect();
        if texts.contains_key("prompt.md") {
            texts.remove("SKILL.md");
        }
        texts
    }

    /// As it would be with `text` in `file`, or with no such file if that is empty.
    pub fn reworded(mut self, file: &str, text: &str, settings: &Settings) -> anyhow::Result<Self> {
        let (path, parts) = (self.folder().join(file), Vec::from_iter(file.split('/')));
        match parts[..] {
            [Self::RUBRIC_FILE] => {
                self.rubric = Some(self.with_other_statements(&path, text, settings)?)
            }
            _ if !self.wording_files().iter().any(|known| known == file) => {
                bail!("{file} is not one of its texts")
            }
            ["tools", name] if text.trim().is_empty() => {
                drop(self.descriptions.remove(name.trim_end_matches(".md")))
            }
            ["tools", name] => drop(self.descriptions.insert(
                name.trim_end_matches(".md").to_owned(),
                text.trim().to_owned(),
            )),
            ["skills", name, _] => {
                let (description, body) = skill_in(&path, text).map_err(Problems::from)?;
                self.skills
                    .entry(name.to_owned())
                    .and_modify(|it| (it.description, it.body) = (description, body));
            }
            _ => self.prompt = prompt_in(&path, text).map_err(Problems::from)?,
        }
        self.texts.insert(file.to_owned(), text.to_owned());
        self.texts.retain(|_, text| !text.is_empty());
        Ok(self)
    }

    /// The rubric in `text`, if it differs only in what the judge is told.
    fn with_other_statements(
        &self,
        path: &Path,
        text: &str,
        settings: &Settings,
    ) -> anyhow::Result<Rubric> {
        let without_words = |Rubric { judge, criteria }: &Rubric| {
            let blank = |criterion: &Criterion| match criterion.check {
                Check::Judge(_) => Criterion {
                    check: Check::Judge(String::new()),
                    passing: Vec::new(),
                    failing: Vec::new(),
                    ..criterion.clone()
                },
                _ => criterion.clone(),
            };
            (
                super::rubric::Judge {
                    instructions: None,
                    ..judge.clone()
                },
                Vec::from_iter(criteria.iter().map(blank)),
            )
        };
        let new = Rubric::of_text(path, text, settings)?;
        ensure!(
            self.rubric.as_ref().map(without_words) == Some(without_words(&new)),
            "only a judged criterion's statement and examples, and the judge's instructions, can be changed"
        );
        Ok(new)
    }
}
