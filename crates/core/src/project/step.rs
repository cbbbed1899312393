//! The commands that set a project up.

use serde::{Deserialize, Serialize};

/// The folder, in the home folder, for the package managers that the machine lacks.
pub const TOOLS: &str = ".tools";

/// One command of a set-up.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Step {
    pub folder: String,
    pub argv: Vec<String>,
    pub purpose: Purpose,
    /// This is empty for a step that a person wrote.
    pub(super) ecosystem: &'static str,
}

/// Identifies the steps of one ecosystem in one folder. They build on each other, and fail together.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StepGroup {
    ecosystem: String,
    folder: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Purpose {
    /// The step installs a package manager, which no change can affect.
    Tool,
    /// The step installs the project and its dependencies.
    Install,
    /// The step only fills a compiler's cache, which the compiler itself keeps up to date.
    WarmUp,
}

impl Step {
    pub fn group(&self) -> StepGroup {
        StepGroup {
            ecosystem: self.ecosystem.to_owned(),
            folder: self.folder.clone(),
        }
    }

    pub(super) fn install<T: AsRef<str>>(folder: &str, argv: &[T]) -> Self {
        Self {
            folder: folder.to_owned(),
            argv: to_strings(argv),
            purpose: Purpose::Install,
            ecosystem: "",
        }
    }

    pub(super) fn warm_up(folder: &str, argv: &[&str]) -> Self {
        Self {
            purpose: Purpose::WarmUp,
            ..Self::install(folder, argv)
        }
    }

    /// Installs a tool for the project in `folder`. The shell runs `script` in the folder for tools, which is `$tools`.
    pub(super) fn tool(folder: &str, script: &str) -> Self {
        let script =
            format!("tools=$HOME/{TOOLS}; mkdir -p \"$tools/bin\"; cd \"$tools\"; {script}");
        Self {
            purpose: Purpose::Tool,
            ..Self::install(folder, &["sh", "-ec", &script])
        }
    }
}

pub fn to_strings<T: AsRef<str>>(words: &[T]) -> Vec<String> {
    words.iter().map(|word| word.as_ref().to_owned()).collect()
}
