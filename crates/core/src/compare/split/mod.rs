//! Splits a change in two: its tests, with what selects and runs them, and the rest.

pub mod make;
pub mod package;
mod paths;
mod regions;
mod rust;
mod settings;
#[cfg(test)]
mod tests;

use regions::Parts;

use super::launch::Launch;
use crate::project::name_of;
use crate::run::{Changes, Edit, Edits, File, Mode};

#[derive(Default)]
pub struct Split {
    /// On top of the base: the rest of the change, under the base's tests.
    pub old_tests: Changes,
    /// On top of the base: the change's tests alone.
    pub new_tests: Changes,
    /// What changed on the side of the tests.
    pub pieces: Vec<Piece>,
    /// The texts of the files that changed on the other side, before and after.
    pub code: Vec<Piece>,
}

/// A file, or the parts of one that are on the same side.
pub struct Piece {
    pub path: String,
    pub role: Role,
    pub before: Option<String>,
    pub after: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Code,
    /// Tests, and their helpers and data.
    Tests,
    /// It selects or runs the tests.
    Runner,
}

impl Split {
    pub fn of(edits: &Edits, launch: &Launch) -> Self {
        let mut split = Self::default();
        for (path, edit) in edits.iter().filter(|(_, it)| it.before != it.after) {
            match paths::role(path, launch) {
                // A program that a test run has built, where nothing ignores it.
                _ if edit.after.as_ref().is_some_and(|it| {
                    it.content.starts_with(b"\x7fELF") && it.mode == Mode::Executable
                }) =>
                {
                    split.add_whole(path, edit, Role::Code)
                }
                Role::Code => split.add_mixed(path, edit, launch),
                role => split.add_whole(path, edit, role),
            }
        }
        split
    }

    fn add_whole(&mut self, path: &str, edit: &Edit, role: Role) {
        let (changes, pieces) = match role {
            Role::Code => (&mut self.old_tests, &mut self.code),
            Role::Tests | Role::Runner => (&mut self.new_tests, &mut self.pieces),
        };
        changes.insert(path.to_owned(), edit.after.clone());
        let text = |file: &File| String::from_utf8_lossy(&file.content).into_owned();
        pieces.push(Piece {
            path: path.to_owned(),
            role,
            before: edit.before.as_ref().map(text),
            after: edit.after.as_ref().map(text),
        });
    }

    /// For a file that can hold both sides.
    fn add_mixed(&mut self, path: &str, edit: &Edit, launch: &Launch) {
        let [before, after] = [&edit.before, &edit.after].map(|file| match file {
            Some(file) => file.text(),
            None => Some(""),
        });
        let mixed = before.zip(after);
        let mixed = mixed.and_then(|(before, after)| Mixed::of(path, before, after, launch));
        let Some(mixed) = mixed.filter(|it| it.tests[0] != it.tests[1]) else {
            return self.add_whole(path, edit, Role::Code);
        };
        // A Makefile that has come or gone has nothing to be separated from.
        if mixed.role == Role::Runner
            && name_of(path) != package::NAME
            && !settings::holds_site_settings(path)
            && (edit.before.is_none() || edit.after.is_none())
        {
            return self.add_whole(path, edit, Role::Runner);
        }
        let with_text = |file: &Option<File>, text: String| {
            let mode = file.as_ref()?.mode;
            Some(File {
                mode,
                content: text.into(),
            })
        };
        let old_tests = with_text(&edit.after, mixed.new_code_with_old_tests);
        let new_tests = with_text(&edit.before, mixed.old_code_with_new_tests);
        let piece = |role, [before, after]: [String; 2]| Piece {
            path: path.to_owned(),
            role,
            before: edit.before.as_ref().map(|_| before),
            after: edit.after.as_ref().map(|_| after),
        };
        if mixed.code[0] != mixed.code[1] {
            self.old_tests.insert(path.to_owned(), old_tests);
            self.code.push(piece(Role::Code, mixed.code));
        }
        if new_tests != edit.before {
            self.new_tests.insert(path.to_owned(), new_tests);
        }
        self.pieces.push(piece(mixed.role, mixed.tests));
    }
}

/// A file that holds both sides, before and after.
struct Mixed {
    role: Role,
    tests: [String; 2],
    code: [String; 2],
    new_code_with_old_tests: String,
    old_code_with_new_tests: String,
}

impl Mixed {
    /// `None` for a kind of file that never holds both.
    fn of(path: &str, before: &str, after: &str, launch: &Launch) -> Option<Self> {
        let name = name_of(path);
        let (role, find): (_, regions::Finder<'_>) = match name {
            package::NAME => return package::mixed(before, after, launch),
            _ if make::NAMES.contains(&name) || name.ends_with(".mk") => {
                (Role::Runner, &|lines| make::regions(lines, launch))
            }
            _ if settings::holds_site_settings(path) => (Role::Runner, &settings::strictness),
            _ if !launch.runs_tests => return None,
            _ if settings::holds_test_settings(path) => (Role::Runner, &settings::regions),
            _ if name.ends_with(".rs") => (Role::Tests, &rust::regions),
            _ if name.ends_with(".py") => (Role::Tests, &regions::python_doctests),
            _ => return None,
        };
        let [old, new] = [before, after].map(|text| Parts::of(text, find));
        Some(Self {
            role,
            tests: [old.tests(), new.tests()],
            code: [old.code(), new.code()],
            new_code_with_old_tests: new.with_tests_of(&old),
            old_code_with_new_tests: old.with_tests_of(&new),
        })
    }
}
