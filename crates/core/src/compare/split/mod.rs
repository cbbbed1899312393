//! Splits a change in two: its tests, with what selects and runs them, and the rest.

pub mod make;
pub mod package;
mod part;
mod paths;
mod python;
mod regions;
mod rust;
mod settings;
#[cfg(test)]
mod tests;

pub use part::{ChangedPart, Role};
use part::{MixedFile, Versions};
use regions::SplitFile;

use super::expanded::ExpandedCommand;
use crate::project::name_of;
use crate::run::{Changes, Edit, Edits, File, Mode};

#[derive(Default)]
pub struct Split {
    /// The changes to the base that give the change's code with the base's tests.
    pub old_tests: Changes,
    /// The changes to the base that give the change's tests with the base's code.
    pub new_tests: Changes,
    /// What changed in the tests, and in what selects and runs them.
    pub test_parts: Vec<ChangedPart>,
    /// What changed in everything else.
    pub code_parts: Vec<ChangedPart>,
}

impl Split {
    pub fn new(edits: &Edits, command: &ExpandedCommand) -> Self {
        let mut split = Self::default();
        for (path, edit) in edits.iter().filter(|(_, edit)| edit.before != edit.after) {
            if edit.after.as_ref().is_some_and(is_built_program) {
                split.add_whole(path, edit, Role::Code);
                continue;
            }
            match paths::role(path, command) {
                Role::Code => split.add_mixed(path, edit, command),
                role @ (Role::Tests | Role::Runner) => split.add_whole(path, edit, role),
            }
        }
        split
    }

    pub fn changes_code(&self) -> bool {
        !self.old_tests.is_empty()
    }

    pub fn changes_tests(&self) -> bool {
        !self.test_parts.is_empty()
    }

    pub fn changes_runner(&self) -> bool {
        self.runners().next().is_some()
    }

    /// Returns the changed parts that select or run the tests.
    pub fn runners(&self) -> impl Iterator<Item = &ChangedPart> {
        self.test_parts
            .iter()
            .filter(|part| part.role == Role::Runner)
    }

    fn add_whole(&mut self, path: &str, edit: &Edit, role: Role) {
        let (changes, parts) = match role {
            Role::Code => (&mut self.old_tests, &mut self.code_parts),
            Role::Tests | Role::Runner => (&mut self.new_tests, &mut self.test_parts),
        };
        changes.insert(path.to_owned(), edit.after.clone());
        let text = |file: &File| String::from_utf8_lossy(&file.content).into_owned();
        parts.push(ChangedPart {
            path: path.to_owned(),
            role,
            before: edit.before.as_ref().map(text),
            after: edit.after.as_ref().map(text),
        });
    }

    /// Adds a file that counts as code by its path, and may hold tests or their settings too.
    fn add_mixed(&mut self, path: &str, edit: &Edit, command: &ExpandedCommand) {
        let mixed = match separate(path, edit, command) {
            Some(mixed) if mixed.tests.differ() => mixed,
            _ => return self.add_whole(path, edit, Role::Code),
        };
        // A Makefile that has come or gone has nothing to be separated from.
        let is_added_or_removed = edit.before.is_none() || edit.after.is_none();
        let is_always_separated =
            name_of(path) == package::FILE_NAME || settings::holds_site_settings(path);
        if mixed.test_role == Role::Runner && is_added_or_removed && !is_always_separated {
            return self.add_whole(path, edit, Role::Runner);
        }
        let part = |role, texts: Versions| ChangedPart {
            path: path.to_owned(),
            role,
            before: edit.before.is_some().then_some(texts.before),
            after: edit.after.is_some().then_some(texts.after),
        };
        if mixed.code.differ() {
            let with_old_tests = with_text(&edit.after, mixed.new_code_with_old_tests);
            self.old_tests.insert(path.to_owned(), with_old_tests);
            self.code_parts.push(part(Role::Code, mixed.code));
        }
        let with_new_tests = with_text(&edit.before, mixed.old_code_with_new_tests);
        if with_new_tests != edit.before {
            self.new_tests.insert(path.to_owned(), with_new_tests);
        }
        self.test_parts.push(part(mixed.test_role, mixed.tests));
    }
}

/// Returns the changes that make only the edits to tests. Edits to code, and to what runs the tests, are left out.
pub fn tests_of(edits: &Edits) -> Changes {
    let command = ExpandedCommand {
        runs_tests: true,
        ..ExpandedCommand::default()
    };
    let mut split = Split::new(edits, &command);
    for part in &split.test_parts {
        if part.role == Role::Runner {
            split.new_tests.remove(&part.path);
        }
    }
    split.new_tests
}

/// A test run can build a program among the tests, where nothing ignores it. That is not a test.
fn is_built_program(file: &File) -> bool {
    file.mode == Mode::Executable && file.content.starts_with(b"\x7fELF")
}

fn with_text(file: &Option<File>, text: String) -> Option<File> {
    Some(File {
        mode: file.as_ref()?.mode,
        content: text.into(),
    })
}

/// Separates a file's tests from its code. Returns `None` for a binary file, or a kind of file that never holds both.
fn separate(path: &str, edit: &Edit, command: &ExpandedCommand) -> Option<MixedFile> {
    let before = edit.before.as_ref().map_or(Some(""), File::text)?;
    let after = edit.after.as_ref().map_or(Some(""), File::text)?;
    let name = name_of(path);
    let (test_role, find): (_, regions::Finder<'_>) = match name {
        package::FILE_NAME => return package::separate(before, after, command),
        _ if make::FILE_NAMES.contains(&name) || name.ends_with(".mk") => {
            (Role::Runner, &|lines| make::regions(lines, command))
        }
        _ if settings::holds_site_settings(path) => (Role::Runner, &settings::site_regions),
        _ if !command.runs_tests => return None,
        _ if settings::holds_test_settings(path) => (Role::Runner, &settings::test_regions),
        _ if name.ends_with(".rs") => (Role::Tests, &rust::regions),
        _ if name.ends_with(".py") => (Role::Tests, &python::regions),
        _ => return None,
    };
    let old = SplitFile::new(before, find);
    let new = SplitFile::new(after, find);
    Some(MixedFile {
        test_role,
        tests: Versions {
            before: old.tests(),
            after: new.tests(),
        },
        code: Versions {
            before: old.code(),
            after: new.code(),
        },
        new_code_with_old_tests: new.with_tests_of(&old),
        old_code_with_new_tests: old.with_tests_of(&new),
    })
}
