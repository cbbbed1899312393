//! Reads the text in an agent's folder: its prompt, its skills, and its own descriptions of tools.

use std::collections::BTreeMap;
use std::path::Path;

use ratchetd_core::harness::Skill;
use ratchetd_core::text::suggest;
use serde::Deserialize;

use crate::config::read::{
    BROKEN_LINK_HINT, Problem, Problems, SourceFile, file_name, file_stem, files_with_extension,
    read_text, visible_entries,
};

const MAIN_FILES: [&str; 3] = ["agent.toml", "prompt.md", "rubric.toml"];
const PROMPT_HINT: &str = "write the agent's instructions there";
const FRONT_MATTER_HINT: &str = "start it with `name` and `description` between two lines of ---";
/// A skill's whole text is stored with each harness.
const MAX_SKILL_BYTES: usize = 2 << 20;
/// The YAML parser's time grows with the square of the nesting depth.
const MAX_FRONT_MATTER_BYTES: usize = 16_000;

/// Reads `prompt.md`. A folder that is also a skill may have its instructions in `SKILL.md` instead.
pub(super) fn read_prompt(folder: &Path) -> Result<String, Problem> {
    let is_skill = !folder.join("prompt.md").exists() && folder.join("SKILL.md").exists();
    let path = folder.join(if is_skill { "SKILL.md" } else { "prompt.md" });
    parse_prompt(&path, &SourceFile::read(&path, PROMPT_HINT)?.text)
}

pub(super) fn parse_prompt(path: &Path, text: &str) -> Result<String, Problem> {
    let prompt = match split_front_matter(text) {
        Some((_, body)) if path.ends_with("SKILL.md") => body,
        _ => text.trim(),
    };
    if prompt.is_empty() {
        return Err(Problem::in_file(
            path,
            format!("it is empty; {PROMPT_HINT}"),
        ));
    }
    Ok(prompt.to_owned())
}

/// Reads each `skills/<name>/`, and returns the skills by name.
pub(super) fn read_skills(folder: &Path, problems: &mut Problems) -> BTreeMap<String, Skill> {
    visible_entries(&folder.join("skills"))
        .iter()
        .filter(|path| path.is_dir())
        .filter_map(|path| Some((file_name(path), problems.record(read_skill(path))?)))
        .collect()
}

fn read_skill(folder: &Path) -> Result<Skill, Problem> {
    let path = folder.join("SKILL.md");
    let source = SourceFile::read(&path, "each skill needs one, by exactly that name")?;
    let mut skill = parse_skill(&path, &source.text)?;
    let mut total_bytes = 0;
    let walk = ignore::WalkBuilder::new(folder)
        .standard_filters(false)
        .hidden(true)
        .build();
    for entry in walk.flatten() {
        // A file that is not text, such as a picture, is of no use to a model.
        let Ok(text) = read_text(entry.path()) else {
            continue;
        };
        total_bytes += text.len();
        if total_bytes > MAX_SKILL_BYTES {
            return Err(Problem::in_file(
                folder,
                "its text is over the limit of 2 MiB; remove some",
            ));
        }
        if entry.path() != path
            && let Ok(name) = entry.path().strip_prefix(folder)
        {
            skill.files.insert(name.display().to_string(), text);
        }
    }
    Ok(skill)
}

/// Parses a `SKILL.md`. The skill that it returns has none of its other files yet.
pub(super) fn parse_skill(path: &Path, text: &str) -> Result<Skill, Problem> {
    #[derive(Deserialize)]
    #[serde(expecting = "keys and values")]
    struct FrontMatter {
        description: String,
    }

    let Some((yaml, body)) = split_front_matter(text) else {
        return Err(Problem::in_file(path, FRONT_MATTER_HINT));
    };
    if yaml.len() > MAX_FRONT_MATTER_BYTES {
        return Err(Problem::in_file(
            path,
            "its front matter is over the limit of 16 kB; shorten it",
        ));
    }
    let front_matter: FrontMatter = yaml_serde::from_str(yaml).map_err(|error| {
        let message = format!("{error}; {FRONT_MATTER_HINT}, and quote a value that holds a colon");
        Problem::in_file(path, message)
    })?;
    Ok(Skill {
        description: front_matter.description.trim().to_owned(),
        body: body.to_owned(),
        files: BTreeMap::new(),
    })
}

/// Splits `text` into the YAML between two lines of `---`, and what follows.
fn split_front_matter(text: &str) -> Option<(&str, &str)> {
    let (yaml, rest) = text.trim_start().strip_prefix("---")?.split_once("\n---")?;
    Some((yaml, rest.trim()))
}

/// Reads each `tools/<name>.md`, and returns the descriptions by name. Each must be for one of `tools`.
pub(super) fn read_tool_descriptions(
    folder: &Path,
    tools: &[String],
    problems: &mut Problems,
) -> BTreeMap<String, String> {
    let mut descriptions = BTreeMap::new();
    for path in files_with_extension(&folder.join("tools"), "md") {
        let name = file_stem(&path);
        if !tools.contains(&name) {
            let suggestion = suggest(&name, tools.iter().map(String::as_str));
            let message = format!("it is named after none of the agent's tools; {suggestion}");
            problems.push(Problem::in_file(&path, message));
        } else if let Some(source) = problems.record(SourceFile::read(&path, BROKEN_LINK_HINT)) {
            descriptions.insert(name, source.text.trim().to_owned());
        }
    }
    descriptions
}

/// A rubric saved as `Rubric.toml` or `rubric.toml.txt` would otherwise turn grading off silently.
pub(super) fn reject_misnamed_files(folder: &Path, problems: &mut Problems) {
    for path in visible_entries(folder) {
        let name = file_name(&path).to_lowercase();
        let is_similar =
            |file: &str| strsim::damerau_levenshtein(name.trim_end_matches(".txt"), file) <= 2;
        let intended = MAIN_FILES
            .into_iter()
            .find(|file| is_similar(file) && !folder.join(file).exists());
        if let Some(intended) = intended {
            let message = format!("this file is not read; rename it to {intended}");
            problems.push(Problem::in_file(&path, message));
        }
    }
}
