//! Picks out the tests that a reviewer wrote. Nothing else that it changed may have a part in a proof.

use super::split::tests_of;
use crate::run::{Changes, Edit, Edits, File, Mode};

/// Returns the files that put the reviewer's new tests on the head. `edits` are all of its changes to the head.
///
/// Code, and whatever selects or runs the tests, stays as it was. A file that exists may only gain lines of tests,
/// because an old test that is changed could be made to fail.
pub fn tests_among(edits: &Edits) -> Changes {
    let mut tests = tests_of(edits);
    tests.retain(|path, after| {
        let before = edits.get(path).and_then(|edit| edit.before.as_ref());
        match (before, after) {
            (_, None) => false,
            (_, Some(after)) if after.mode == Mode::Link => false,
            (None, Some(_)) => true,
            (Some(before), Some(after)) => only_adds_lines(before, after),
        }
    });
    tests
}

/// Returns the changes that put `tests` on another version of the files, and leave its code as it is.
///
/// `file_at` gives that version's files. A file of tests is taken whole. Of a file that holds both, only the tests are.
pub fn carry_tests_over(tests: &Changes, file_at: impl Fn(&str) -> Option<File>) -> Changes {
    let edits = tests.iter().map(|(path, after)| {
        let edit = Edit {
            before: file_at(path),
            after: after.clone(),
        };
        (path.clone(), edit)
    });
    tests_of(&edits.collect())
}

fn only_adds_lines(before: &File, after: &File) -> bool {
    let Some((before, after)) = before.text().zip(after.text()) else {
        return false;
    };
    let mut remaining = after.lines();
    before.lines().all(|old| remaining.any(|new| new == old))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(text: &str) -> Option<File> {
        Some(File {
            mode: Mode::Regular,
            content: text.to_owned().into(),
        })
    }

    #[test]
    fn only_added_tests_count_and_they_move_to_other_code() {
        let code = |sign: &str| format!("fn f() -> i32 {{\n    1 {sign} 1\n}}\n");
        let test = "#[test]\nfn two() {\n    assert_eq!(f(), 2);\n}\n";
        let edits = [
            ("tests/test_new.py", None, file("new\n")),
            ("tests/test_grown.py", file("old\n"), file("old\nnew\n")),
            ("tests/test_changed.py", file("old\n"), file("new\n")),
            ("tests/test_gone.py", file("old\n"), None),
            ("tests/conftest.py", None, file("patch\n")),
            ("json.py", None, file("shadow\n")),
            ("src/lib.rs", file(&code("-")), file(&(code("/") + test))),
        ];
        let edits = edits.map(|(path, before, after)| (path.to_owned(), Edit { before, after }));
        let tests = tests_among(&edits.into());
        let paths = Vec::from_iter(tests.keys().map(String::as_str));
        assert_eq!(
            paths,
            ["src/lib.rs", "tests/test_grown.py", "tests/test_new.py"]
        );

        let source = |changes: &Changes| {
            changes["src/lib.rs"]
                .as_ref()
                .unwrap()
                .text()
                .unwrap()
                .to_owned()
        };
        let on_base = carry_tests_over(&tests, |path| {
            file(&code("+")).filter(|_| path == "src/lib.rs")
        });
        for (changes, sign) in [(&tests, "-"), (&on_base, "+")] {
            let source = source(changes);
            assert!(
                source.starts_with(&code(sign)) && source.contains(test),
                "{source}"
            );
        }
    }
}
