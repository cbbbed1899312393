//! The `read_skill` tool.

use ratchetd_core::text::join;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Context, Output, Tool, tool};
use crate::workspace::{Error, refuse};

/// Reads a skill's instructions, or one of its other files.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    name: String,
    /// A file that the skill's instructions name.
    file: Option<String>,
}

impl Tool for tool::ReadSkill {
    type Arguments = Arguments;

    async fn run(arguments: Arguments, context: &Context<'_>) -> Result<Output, Error> {
        let skills = &context.harness.skills;
        let Some(skill) = skills.get(arguments.name.trim()) else {
            return refuse(format!("you have the skills {}", join(skills.keys(), ", ")));
        };
        let files = join(skill.files.keys(), ", ");
        let file = arguments.file.unwrap_or_default();
        let text = match file.trim().trim_start_matches("./") {
            "" | "SKILL.md" if files.is_empty() => skill.body.clone(),
            "" | "SKILL.md" => format!("{}\n\n[its other files: {files}]", skill.body),
            file => match skill.files.get(file) {
                Some(text) => text.clone(),
                None => return refuse(format!("its files are: {files}")),
            },
        };
        Ok(text.into())
    }
}
