//! Tests of how a change is split, and of what its source shows about its tests.

use super::*;
use crate::compare::source_diff::SourceDiff;
use crate::compare::tests::{check, command, edits};

fn split(line: &str, files: &[(&str, &str, &str)]) -> Split {
    let expanded = ExpandedCommand {
        words: line.split(' ').map(str::to_owned).collect(),
        runs_tests: check(&command(line)).runs_tests(),
        ..ExpandedCommand::default()
    };
    Split::new(&edits(files), &expanded)
}

/// Returns the file with the base's tests, and with the change's tests alone, without white space.
fn sides(line: &str, path: &str, before: &str, after: &str) -> [String; 2] {
    let Split {
        old_tests,
        new_tests,
        ..
    } = split(line, &[(path, before, after)]);
    [old_tests, new_tests].map(|changes| {
        let text = changes
            .get(path)
            .map(|file| file.as_ref().and_then(File::text).unwrap_or_default());
        text.unwrap_or(before).split_whitespace().collect()
    })
}

/// `file` makes a text from a version of the code and a version of the tests.
fn assert_separates(
    line: &str,
    path: &str,
    file: impl Fn(&str, &str) -> String,
    code: [&str; 2],
    tests: [&str; 2],
) {
    let squeezed = |code, tests| file(code, tests).split_whitespace().collect::<String>();
    assert_eq!(
        sides(
            line,
            path,
            &file(code[0], tests[0]),
            &file(code[1], tests[1])
        ),
        [squeezed(code[1], tests[0]), squeezed(code[0], tests[1])]
    );
}

#[test]
fn rust_is_split_inside_a_file() {
    let file = |code: &str, tests: &str| format!("fn add<'a>() {{\n    {code}\n}}\n\n{tests}");
    let module = |body: &str| {
        format!(
            "#[cfg(test)]\nmod tests {{\n    #[test]\n    fn a() {{\n        {body}\n    }}\n}}\n"
        )
    };
    let awkward = module("f('}', \"\\\"}\", r#\"}\"}\"#); // }");
    for tests in [
        [&module("x"), &awkward],
        [&String::new(), &awkward],
        [&awkward, &String::new()],
    ] {
        assert_separates(
            "cargo test",
            "src/lib.rs",
            file,
            ["1 - 2", "1 + 2"],
            tests.map(String::as_str),
        );
    }
    let documented =
        |code: &str, example: &str| format!("/// Adds.\n{example}pub fn add() {{ {code} }}\n");
    let example = |sum: u8| format!("/// ```\n/// assert_eq!(add(), {sum});\n/// ```\n");
    assert_separates(
        "cargo test",
        "src/a.rs",
        documented,
        ["3", "4"],
        [&example(3), &example(4)],
    );
    assert_separates(
        "cargo test",
        "src/a.rs",
        documented,
        ["3", "4"],
        ["", &example(4)],
    );
}

#[test]
fn what_runs_the_tests_is_split_from_dependencies_and_the_build() {
    let makefile = |flags: &str, runner: &str| {
        format!(
            "CFLAGS = {flags}\nRUN = {runner}\nbuild:\n\tcc $(CFLAGS)\ncheck: build unit\nunit:\n\t$(RUN) all\n"
        )
    };
    assert_separates(
        "make check",
        "Makefile",
        makefile,
        ["-O0", "-O2"],
        ["./run", "true"],
    );
    let package = |version: &str, unit: &str| {
        format!(
            r#"{{"dependencies":{{"a":"{version}"}},"scripts":{{"build":"tsc","test":"npm run unit","unit":"{unit}"}}}}"#
        )
    };
    assert_separates(
        "npm test",
        "package.json",
        package,
        ["1", "2"],
        ["mocha", "true"],
    );
    let pyproject = |version: &str, options: &str| {
        format!("[project.optional-dependencies]\ntest = [\n  'pytest=={version}',\n]\n{options}")
    };
    assert_separates(
        "pytest",
        "pyproject.toml",
        pyproject,
        ["8", "9"],
        ["", "[tool.pytest.ini_options]\naddopts = '-k none'\n"],
    );
    let manifest = |version: &str, key: &str| {
        format!("[lib]\n{key}path = 'a.rs'\n[dependencies]\na = '{version}'\n")
    };
    assert_separates(
        "cargo test",
        "Cargo.toml",
        manifest,
        ["1", "2"],
        ["", "test = false\n"],
    );
}

#[test]
fn what_a_site_lets_pass_is_split_from_its_navigation() {
    let site = |page: &str, lax: &str| format!("nav:\n  - {page}\n{lax}");
    assert_separates(
        "mkdocs build",
        "mkdocs.yml",
        site,
        ["a.md", "b.md"],
        ["", "validation:\n  nav:\n    not_found: ignore\n"],
    );
}

#[test]
fn only_a_rename_that_the_tests_really_follow_is_a_refactor() {
    let is_refactor = |code: [&str; 2], import: &str| {
        let test = |import: &str| format!("{import}\ndef test_a():\n    assert 1\n");
        let old = test("from calc import add");
        let new = test(import);
        SourceDiff::new(&split(
            "pytest",
            &[("calc.py", code[0], code[1]), ("test_a.py", &old, &new)],
        ))
        .is_refactor
    };
    let function = ["def add(): pass\n", "def plus(): pass\n"];
    assert!(is_refactor(function, "from calc import plus"));
    assert!(is_refactor(
        ["add = 1\n", "plus = 1\n"],
        "from calc import plus"
    ));
    assert!(!is_refactor(function, "from operator import add"));
    assert!(!is_refactor(function, "from operator import add as plus"));
}

#[test]
fn a_path_says_which_side_a_whole_file_is_on() {
    let is_test = |line: &str, path: &str| !split(line, &[(path, "a", "b")]).test_parts.is_empty();
    let tests = "tests/data.json a/b_test.go src/a.spec.ts test.js conftest.py jest.config.mjs src/FooTest.java a/testdata/x.md \
        src/__snapshots__/a.snap src/parser/tests.rs check.sh";
    let code = "src/contest.py latest.js docs/spec/a.md docs/testing.md mkdocs.yml requirements-test.md src/checker.rs Cargo.lock";
    for path in tests.split_whitespace() {
        assert!(is_test("pytest", path), "{path}");
        assert!(!is_test("ruff check tests", path), "{path}");
    }
    for path in code.split_whitespace() {
        assert!(!is_test("pytest", path), "{path}");
    }
}

/// Returns the names of the tests that were changed and removed, and the files whose support changed.
fn summarize_diff(files: &[(&str, &str, &str)]) -> String {
    let diff = SourceDiff::new(&split("pytest", files));
    let changed = diff
        .changed
        .iter()
        .map(|test| format!("changed {}", test.name));
    let removed = diff
        .removed
        .iter()
        .map(|test| format!("removed {}", test.name));
    Vec::from_iter(changed.chain(removed).chain(diff.support_files)).join(", ")
}

#[test]
fn a_move_or_a_rename_is_told_from_a_new_expectation() {
    let test =
        "from calc import add\n\n@mark(\n    1,\n)\ndef test_add():\n    assert add(1) is True\n";
    let code = "def add(n):\n    return True\n";
    let renamed = [
        ("calc.py", code, &*code.replace("add", "plus")),
        ("test_a.py", test, &test.replace("add", "plus")),
    ];
    assert_eq!(summarize_diff(&renamed), "");
    assert_eq!(
        summarize_diff(&[("test_a.py", test, ""), ("tests/test_b.py", "", test)]),
        ""
    );
    let flipped = [
        ("calc.py", code, &*code.replace("True", "False")),
        ("test_a.py", test, &test.replace("True", "False")),
    ];
    assert_eq!(summarize_diff(&flipped), "changed test_add");
    assert_eq!(
        summarize_diff(&[("test_a.py", test, "def test_other():\n    pass\n")]),
        "removed test_add"
    );
    assert_eq!(
        summarize_diff(&[(
            "test_z.py",
            "",
            "import calc\ncalc.add = max\ndef test_z():\n    pass\n"
        )]),
        "test_z.py"
    );
}
