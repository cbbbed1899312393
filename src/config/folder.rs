//! The text in an agent's folder: its prompt, its skills, and its own descriptions of tools.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ratchetd_core::harness::Skill;
use ratchetd_core::text::suggest;
use serde::Deserialize;

use super::source::read_text;
use super::{Problem, Problems, Source};

const FILES: [&str; 3] = ["agent.toml", "prompt.md", "rubric.toml"];
const WRITE_PROMPT: &str = "write the agent's instructions there";
/// All of it is stored with each harness.
const LARGEST_SKILL: usize = 2 << 20;
/// The parser's time grows with the square of the depth.
const LONGEST_FRONT_MATTER: usize = 16_000;

pub(super) fn visible_entries(folder: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let visible = entries.filter(|entry| !entry.file_name().to_string_lossy().starts_with('.'));
    let mut paths: Vec<PathBuf> = visible.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub(super) fn file_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

/// The YAML between two lines of `---`, and what follows.
fn front_matter(text: &str) -> Option<(&str, &str)> {
    let (yaml, rest) = text.trim_start().strip_prefix("---")?.split_once("\n---")?;
    Some((yaml, rest.trim()))
}

/// A folder that is also a skill has its instructions in `SKILL.md`, under the front matter.
pub(super) fn read_prompt(folder: &Path) -> Result<String, Problem> {
    let is_skill = !folder.join("prompt.md").exists() && folder.join("SKILL.md").exists();
    let path = &folder.join(if is_skill { "SKILL.md" } else { "prompt.md" });
    prompt_in(path, &Source::read(path, WRITE_PROMPT)?.text)
}

pub(super) fn prompt_in(path: &Path, text: &str) -> Result<String, Problem> {
    match front_matter(text)
        .filter(|_| path.ends_with("SKILL.md"))
        .map_or(text.trim(), |(_, body)| body)
    {
        "" => Err(Problem::in_file(
            path,
            format!("it is empty; {WRITE_PROMPT}"),
        )),
        prompt => Ok(prompt.to_owned()),
    }
}

/// `skills/<name>/SKILL.md`, by name.
pub(super) fn read_skills(folder: &Path, problems: &mut Problems) -> BTreeMap<String, Skill> {
    let folders = visible_entries(&folder.join("skills"))
        .into_iter()
        .filter(|path| path.is_dir());
    folders
        .filter_map(|skill| Some((file_name(&skill), problems.note(read_skill(&skill))?)))
        .collect()
}

/// Its description and its body.
pub(super) fn skill_in(path: &Path, text: &str) -> Result<(String, String), Problem> {
    #[derive(Deserialize)]
    struct About {
        description: String,
    }
    const CURE: &str = "start it with `name` and `description` between two lines of ---";
    let (yaml, body) = front_matter(text).ok_or_else(|| Problem::in_file(path, CURE))?;
    if yaml.len() > LONGEST_FRONT_MATTER {
        return Err(Problem::in_file(
            path,
            "its front matter is over the limit of 16 kB; shorten it",
        ));
    }
    let About { description } = yaml_serde::from_str(yaml).map_err(|error| {
        Problem::in_file(
            path,
            format!("{error}; {CURE}, and quote a value that holds a colon"),
        )
    })?;
    Ok((description.trim().to_owned(), body.to_owned()))
}

fn read_skill(folder: &Path) -> Result<Skill, Problem> {
    let path = folder.join("SKILL.md");
    let (description, body) = skill_in(
        &path,
        &Source::read(&path, "each skill needs one, by exactly that name")?.text,
    )?;
    let (mut files, mut size) = (BTreeMap::new(), 0);
    for file in ignore::WalkBuilder::new(folder)
        .standard_filters(false)
        .hidden(true)
        .build()
        .flatten()
    {
        // What is not text, such as a picture, is of no use to a model.
        if let (Ok(name), Ok(text)) = (file.path().strip_prefix(folder), read_text(file.path())) {
            size += text.len();
            files.extend((file.path() != path).then(|| (name.display().to_string(), text)));
        }
        if size > LARGEST_SKILL {
            return Err(Problem::in_file(
                folder,
                "its text is over the limit of 2 MiB; remove some",
            ));
        }
    }
    Ok(Skill {
        description,
        body,
        files,
    })
}

/// `tools/<name>.md`, for each of the agent's `tools` that has one.
pub(super) fn read_descriptions(
    folder: &Path,
    tools: &[String],
    problems: &mut Problems,
) -> BTreeMap<String, String> {
    let read = |path: &Path| match file_name(&path.with_extension("")) {
        name if tools.contains(&name) => Ok((
            name,
            Source::read(path, "mend the link")?.text.trim().to_owned(),
        )),
        name => {
            let choices = suggest(&name, tools.iter().map(String::as_str));
            Err(Problem::in_file(
                path,
                format!("it is named after none of the agent's tools; {choices}"),
            ))
        }
    };
    let mut files = visible_entries(&folder.join("tools"));
    files.retain(|path| {
        path.extension()
            .is_some_and(|end| end.eq_ignore_ascii_case("md"))
    });
    files
        .iter()
        .filter_map(|path| problems.note(read(path)))
        .collect()
}

/// A rubric saved as `Rubric.toml` or `rubric.toml.txt` would otherwise turn grading off in silence.
pub(super) fn refuse_near_misses(folder: &Path, problems: &mut Problems) {
    for path in visible_entries(folder) {
        let name = file_name(&path).to_lowercase();
        let is_near =
            |file: &str| strsim::damerau_levenshtein(name.trim_end_matches(".txt"), file) <= 2;
        if let Some(file) = FILES
            .into_iter()
            .find(|file| is_near(file) && !folder.join(file).exists())
        {
            problems.push(Problem::in_file(
                &path,
                format!("this file is not read; rename it to {file}"),
            ));
        }
    }
}
