//! The check of one project, whether a person wrote it or detection found it.

use super::paths::is_within;
use super::step::{Step, StepGroup, to_strings};
use crate::harness::{Argv, Check, Command, Measure, Pattern, RepoCheck, RepoPath};

#[derive(Clone, Debug)]
pub struct ProjectCheck {
    pub check: RepoCheck,
    /// This is `None` if a person wrote the check.
    pub detected: Option<Detected>,
}

/// What detection knows about a check, besides its command.
#[derive(Clone, Debug, Default)]
pub struct Detected {
    /// The groups of the set-up's steps that the check needs.
    pub needs: Vec<StepGroup>,
    /// The folders of the other projects that this one uses.
    pub depends_on: Vec<String>,
    /// Whether the command installs things itself. Other commands run with no proxy, which would confuse tests of HTTP.
    pub needs_packages: bool,
    /// What the command prints when it has run to its end. If that is missing, its list of failures may be cut short.
    pub last_words: Option<Pattern>,
}

/// What detection finds in one folder, for the tests or for the docs.
pub struct Project {
    pub steps: Vec<Step>,
    pub check: Option<ProjectCheck>,
}

impl ProjectCheck {
    pub(super) fn detected<T: AsRef<str>>(
        folder: &str,
        argv: &[T],
        measure: Measure,
        detected: Detected,
    ) -> Self {
        let command = Command {
            measure,
            ..Command::plain(Argv(to_strings(argv)))
        };
        Self {
            check: RepoCheck {
                command,
                cwd: RepoPath(folder.to_owned()),
                paths: Default::default(),
            },
            detected: Some(detected),
        }
    }

    /// Whether `path` is in this project, or in one that it uses.
    pub(super) fn covers(&self, path: &str) -> bool {
        let others = self
            .detected
            .iter()
            .flat_map(|detected| &detected.depends_on);
        let mut folders = others.chain([&self.check.cwd.0]);
        folders.any(|folder| is_within(path, folder))
    }

    /// Returns the check's command, with any settings that `criterion` overrides.
    pub fn command_for(&self, criterion: &Check) -> Command {
        let mut command = self.check.command.clone();
        if let Check::Repository {
            new_only,
            timeout,
            prove,
            ..
        } = criterion
        {
            command.new_only = new_only.unwrap_or(command.new_only);
            command.timeout = timeout.or(command.timeout);
            command.prove = prove.unwrap_or(command.prove);
        }
        command
    }
}
