//! Builds a git history in a world's `repo`, for backtests. Its project is plain Python, and needs no install.

use std::process::Command;

use chrono::{Days, NaiveDate};

use super::World;

const CHECKS: &str = "[checks.tests]\ncommand = [\"python3\", \"-m\", \"unittest\"]\n";
const CALC: &str = "def add(a: int, b: int) -> int:\n    return a + b\n";
const CALC_TEST: &str = "import unittest\n\nimport calc\n\n\nclass Calc(unittest.TestCase):\n    \
                         def test_add(self) -> None:\n        self.assertEqual(calc.add(2, 3), 5)\n";

pub struct History<'a> {
    world: &'a World,
    /// Each commit is made a day after the one before.
    next_day: NaiveDate,
}

/// A commit that adds one module, and a test that fails without it.
pub struct Fix {
    pub commit: String,
    pub parent: String,
    pub path: String,
    pub code: String,
    pub test_path: String,
}

impl World {
    /// Starts the history of `repo` anew. It keeps its files, and gains a project with `calc.py` and a test of it.
    pub fn history(&self) -> History<'_> {
        self.write("repo/.gitignore", "__pycache__/\n");
        // This makes the start a root commit, which is never a case.
        self.git("repo", &["update-ref", "-d", "HEAD"]);
        let mut history = History {
            world: self,
            next_day: NaiveDate::from_ymd_opt(2024, 1, 1).unwrap(),
        };
        history.commit(
            "Start the project",
            &[
                (".ratchetd.toml", CHECKS),
                ("calc.py", CALC),
                ("tests/__init__.py", ""),
                ("tests/test_calc.py", CALC_TEST),
            ],
        );
        history
    }
}

impl History<'_> {
    /// Adds the module `name`, whose function of that name returns its name.
    pub fn fix(&mut self, name: &str) -> Fix {
        let message = format!("Add {name}\n\nIn {name}.py, `{name}()` should return its own name.");
        self.fix_with_message(name, &message)
    }

    pub fn fix_with_message(&mut self, name: &str, message: &str) -> Fix {
        let parent = self.head();
        let path = format!("{name}.py");
        let code = format!("def {name}() -> str:\n    return \"{name}\"\n");
        let test_path = format!("tests/test_{name}.py");
        let test = format!(
            "import unittest\n\nfrom {name} import {name}\n\n\nclass Hidden(unittest.TestCase):\n    \
             def test_{name}(self) -> None:\n        self.assertEqual({name}(), \"{name}\")\n"
        );
        let commit = self.commit(message, &[(&path, &code), (&test_path, &test)]);
        Fix {
            commit,
            parent,
            path,
            code,
            test_path,
        }
    }

    /// Writes `files`, commits everything, and returns the commit's hash.
    pub fn commit(&mut self, message: &str, files: &[(&str, &str)]) -> String {
        for (path, content) in files {
            self.world.write(&format!("repo/{path}"), content);
        }
        self.world.git("repo", &["add", "."]);
        self.record(&["commit", "--allow-empty", "-m", message])
    }

    /// Merges `branch` into the current one with a merge commit, and returns its hash.
    pub fn merge(&mut self, branch: &str, message: &str) -> String {
        self.record(&["merge", "--no-ff", "-m", message, branch])
    }

    pub fn head(&self) -> String {
        let head = self.world.git("repo", &["rev-parse", "HEAD"]);
        head.trim().to_owned()
    }

    /// Runs a git command that makes a commit, on the next day.
    fn record(&mut self, arguments: &[&str]) -> String {
        let time = format!("{}T12:00:00Z", self.next_day);
        self.next_day = self.next_day + Days::new(1);
        let output = Command::new("git")
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_AUTHOR_DATE", &time)
            .env("GIT_COMMITTER_DATE", &time)
            .args(["-c", "gc.auto=0"])
            .args(["-c", "user.name=test"])
            .args(["-c", "user.email=test@example.invalid"])
            .args(arguments)
            .current_dir(self.world.path("repo"))
            .output()
            .unwrap();
        assert!(output.status.success(), "{output:?}");
        self.head()
    }
}
