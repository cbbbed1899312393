use ratchetd_core::text::join;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Context;
use crate::workspace::{Error, refuse};

/// Reads a skill's instructions, or one of its other files.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadSkill {
    name: String,
    /// As the instructions name it.
    file: Option<String>,
}

impl ReadSkill {
    pub(super) fn run(self, context: &Context<'_>) -> Result<String, Error> {
        let skills = &context.harness.skills;
        let Some(skill) = skills.get(self.name.trim()) else {
            return refuse(format!("you have the skills {}", join(skills.keys(), ", ")));
        };
        let files = join(skill.files.keys(), ", ");
        match self
            .file
            .as_deref()
            .map(|file| file.trim().trim_start_matches("./"))
            .filter(|file| !matches!(*file, "" | "SKILL.md"))
        {
            Some(file) => skill
                .files
                .get(file)
                .cloned()
                .map_or_else(|| refuse(format!("its files are: {files}")), Ok),
            None if files.is_empty() => Ok(skill.body.clone()),
            None => Ok(format!("{}\n\n[its other files: {files}]", skill.body)),
        }
    }
}
