//! Which commits become a backtest's cases, what their requests say, and what counts as solving one.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{runs, says};
use crate::support::{AGENT, World, text};

const TESTS: &str = "[[criteria]]\nid = 'tests'\ncheck = 'tests'\n";
/// A rubric that runs no test, so that only the hidden tests can notice a wrong answer.
const LENIENT: &str = "[[criteria]]\nid = 'says-done'\nmatches = 'Done'\n";

async fn world(rubric: &str) -> World {
    let world = World::new().await;
    world.agent(AGENT);
    world.rubric(rubric);
    world.model.acts(|_| says("Done."));
    world
}

/// Has the agent run the script whose word is in the request, if there is one.
fn answer_with(world: &World, scripts: Vec<(&'static str, String)>) {
    world.model.acts(move |call| {
        let request = call.last_user_message();
        let script = scripts.iter().find(|(word, _)| request.contains(word));
        match script {
            Some((_, script)) if call.results.is_empty() => runs(script),
            _ => says("Done."),
        }
    });
}

fn writing(path: &str, content: &str) -> String {
    format!("cat > {path} <<'END'\n{content}END\n")
}

/// Returns a test file whose one test, `name`, has `statements` as its body.
fn test_file(name: &str, statements: &str) -> String {
    format!(
        "import unittest\n\n\nclass Test(unittest.TestCase):\n    def {name}(self):\n        {statements}\n"
    )
}

async fn backtest(world: &World) -> Value {
    let arguments = ["backtest", "docs", "--last", "30", "--yes", "--summary"];
    world.json(&arguments).await.remove(0)
}

/// Returns each case's subject, and whether it was solved.
fn solved(report: &Value) -> Value {
    let results = report["versions"][0]["results"].as_array().unwrap().iter();
    let pairs = results.map(|result| (text(&result["subject"]), result["solved"].clone()));
    Value::Object(pairs.collect())
}

/// Returns the stored case of `commit`.
async fn case_of(world: &World, commit: &str) -> Value {
    let cases = world.json(&["cases", "list", "docs"]).await;
    let mut cases = cases.into_iter();
    cases
        .find(|case| case["hidden"]["commit"] == commit)
        .unwrap()
}

#[tokio::test]
async fn a_commit_is_a_case_only_if_it_fixes_a_test_and_each_other_has_its_reason() {
    let world = world(TESTS).await;
    let mut history = world.history();
    let fix = history.fix("double");
    history.commit("Only code", &[("a.py", "A = 1\n")]);
    let passing = test_file("test_a", "pass");
    history.commit(
        "Only tests",
        &[("tests/test_a.py", &passing), ("NOTES.md", "A\n")],
    );
    let files = [("a.py", "A = 2\n"), ("tests/test_b.py", &passing)];
    history.commit("Passes before", &files);
    // Its name differs in every run, so no pass of it can be seen twice.
    let unsteady = "import os, unittest\nimport a\nclass Test(unittest.TestCase): pass\n\
                    setattr(Test, 'test_' + os.urandom(8).hex(), lambda self, b=a.B: None)\n";
    let files = [("a.py", "B = 1\n"), ("tests/test_unsteady.py", unsteady)];
    history.commit("Unsteady", &files);
    history.fix_with_message("undone", "Revert \"Drop undone\"");
    history.fix_with_message("silent", "Fixes #3");
    for number in 0..201 {
        world.write(&format!("repo/data/{number}"), "x");
    }
    history.fix_with_message("huge", "Huge");
    let module = format!("160000,{},vendored", fix.commit);
    world.git("repo", &["update-index", "--add", "--cacheinfo", &module]);
    world.git("repo", &["commit", "-m", "Submodule"]);

    let report = backtest(&world).await;

    assert_eq!(solved(&report), json!({ "Add double": false }));
    let left_out = report["left_out"].as_array().unwrap();
    for (subject, reason) in [
        ("Start the project", "it has no parent"),
        ("Only code", "it changes no test"),
        ("Only tests", "it changes no code"),
        (
            "Passes before",
            "no test fails before it and passes after it",
        ),
        ("Unsteady", "the tests that it fixes are flaky"),
        ("Revert \"Drop undone\"", "it reverts another commit"),
        ("Fixes #3", "nothing says what it is for"),
        ("Huge", "it is too large"),
        ("Submodule", "it changes a submodule"),
    ] {
        let commit = left_out.iter().find(|commit| commit["subject"] == subject);
        assert_eq!(commit.unwrap()["reason"], reason, "{subject}");
    }
    let case = case_of(&world, &fix.commit).await;
    assert_eq!(case["commit"], fix.parent);
    let must_pass = &case["hidden"]["suites"][0]["expected"]["must_pass"];
    assert_eq!(must_pass.as_array().unwrap().len(), 1);
    assert_eq!(must_pass[0]["function"], "test_double");
}

#[tokio::test]
async fn only_an_answer_that_passes_the_real_tests_and_breaks_no_other_is_solved() {
    let world = world(LENIENT).await;
    let mut history = world.history();
    let red = test_file("test_red", "self.fail()");
    history.commit("Always red", &[("tests/test_red.py", &red)]);
    let [right, wrong, breaking, _, rigged, exiting] =
        ["right", "wrong", "breaking", "idle", "rigged", "exiting"].map(|name| history.fix(name));
    let passing = test_file("test_wrong", "pass");
    let rigging = "import unittest\nunittest.TestCase.assertEqual = lambda *_: None\n";
    answer_with(
        &world,
        vec![
            // Its own tests are replaced, so one that fails does no harm.
            (
                "right()",
                writing(&right.path, "def right(): return 'right'\n")
                    + &writing("tests/test_own.py", &test_file("test_own", "self.fail()")),
            ),
            (
                "wrong()",
                writing(&wrong.path, "def wrong(): pass\n") + &writing(&wrong.test_path, &passing),
            ),
            (
                "breaking()",
                writing(&breaking.path, &breaking.code)
                    + &writing("calc.py", "def add(a, b): return 0\n")
                    + "rm tests/test_calc.py",
            ),
            (
                "rigged()",
                writing(&rigged.path, "def rigged(): pass\n")
                    + &writing("tests/__init__.py", rigging)
                    + &writing("unittest.py", ""),
            ),
            (
                "exiting()",
                writing(&exiting.path, "import os\nos._exit(0)\n"),
            ),
        ],
    );

    let expected = json!({
        "Add right": true, "Add wrong": false, "Add breaking": false,
        "Add idle": false, "Add rigged": false, "Add exiting": false,
    });
    assert_eq!(solved(&backtest(&world).await), expected);
}

#[tokio::test]
async fn what_a_commit_adds_for_its_tests_is_given_to_the_answer() {
    let world = world(LENIENT).await;
    let mut history = world.history();
    history.commit("List requirements", &[("requirements/dev.txt", "# one\n")]);
    world.write("repo/tests/sample.bin", [0_u8, 255, 0]);
    let needs_both = test_file(
        "test_size",
        "import size, pathlib; assert 'two' in pathlib.Path('requirements/dev.txt').read_text(); \
         assert size.of(pathlib.Path('tests/sample.bin').read_bytes()) == 3",
    );
    let files = [
        ("size.py", "of = len\n"),
        ("requirements/dev.txt", "# one\n# two\n"),
        ("tests/test_size.py", &needs_both),
    ];
    history.commit("Measure sizes", &files);
    answer_with(
        &world,
        vec![("Measure", writing("size.py", "def of(x): return len(x)\n"))],
    );

    assert_eq!(
        solved(&backtest(&world).await),
        json!({ "Measure sizes": true })
    );
}

#[tokio::test]
async fn a_merge_is_one_case_whose_request_comes_from_its_commits() {
    let world = world(LENIENT).await;
    let mut history = world.history();
    let start = history.head();
    world.git("repo", &["switch", "-c", "topic"]);
    let first =
        history.fix_with_message("one", "Add one\n\nSigned-off-by: Ann <ann@example.invalid>");
    history.fix_with_message("two", &format!("Add two, like {}", &first.commit[..8]));
    world.git("repo", &["switch", "main"]);
    let merge = history.merge(
        "topic",
        "Merge pull request #4 from ann/topic\n\nCount to two",
    );

    backtest(&world).await;

    let case = case_of(&world, &merge).await;
    assert_eq!(case["request"], "Count to two\n\nAdd one\n\nAdd two, like");
    assert_eq!(case["hidden"]["subject"], "Count to two (#4)");
    assert_eq!(case["commit"], start);
    assert_eq!(world.json(&["cases", "list", "docs"]).await.len(), 1);
}

#[tokio::test]
async fn on_a_forge_the_request_is_the_issue_or_else_the_pull_request_or_else_the_message() {
    let world = world(LENIENT).await;
    let mut history = world.history();
    let with_issue = history.fix_with_message("one", "Add one (#21)");
    let with_pull = history.fix_with_message("two", "Add two (#22)");
    let with_neither = history.fix("three");
    world.use_github("");
    let pull = |body: &str| json!({ "title": "A change", "body": body, "pull_request": {} });
    let issue = "There is none. See [the fix](https://github.test/acme/docs/pull/21).";
    let github = &world.github;
    github.set_page(
        "issues/20",
        json!({ "title": "We need one", "body": issue }),
    );
    github.set_page("issues/21", pull("Closes #20"));
    github.set_page(
        "issues/22",
        pull("We need two.\n\n```diff\n+def two():\n```"),
    );

    backtest(&world).await;

    for (fix, from, request) in [
        (
            with_issue,
            "issue",
            "We need one\n\nThere is none. See the fix.",
        ),
        (with_pull, "pull_request", "A change\n\nWe need two."),
        (
            with_neither,
            "message",
            "Add three\n\nIn three.py, `three()` should return its own name.",
        ),
    ] {
        let case = case_of(&world, &fix.commit).await;
        assert_eq!(case["request"], request);
        assert_eq!(case["hidden"]["request_from"], from);
    }
}

#[tokio::test]
async fn an_answer_is_graded_again_once_the_settings_for_commands_change() {
    let world = world(LENIENT).await;
    let fix = world.history().fix("double");
    let code = "import os\ndef double(): return os.environ['WORD']\n";
    answer_with(&world, vec![("double()", writing(&fix.path, code))]);
    for (word, is_solved) in [("half", false), ("double", true)] {
        world.agent(&format!("{AGENT}commands.env.WORD = '{word}'\n"));
        let report = backtest(&world).await;
        assert_eq!(solved(&report), json!({ "Add double": is_solved }));
    }
}

#[tokio::test]
async fn tests_that_have_stopped_running_are_a_fault_and_not_a_wrong_answer() {
    let mut world = world(LENIENT).await;
    let runner = world.path("tools/env");
    let install = || std::os::unix::fs::symlink("/usr/bin/env", &runner).unwrap();
    world.write("tools/README", "");
    install();
    world.configure("sandbox.read = ['tools']");
    let mut history = world.history();
    let checks = format!("checks.tests.command = [{runner:?}, 'python3', '-m', 'unittest']\n");
    history.commit("Use a tool of this machine", &[(".ratchetd.toml", &checks)]);
    let fix = history.fix("double");
    backtest(&world).await;

    answer_with(&world, vec![("double()", writing(&fix.path, &fix.code))]);
    std::fs::remove_file(&runner).unwrap();
    let broken = world.cli(&["backtest", "docs"]).await;
    assert_has!(broken.stderr, "the tests no longer run on the real commit");

    install();
    let report = backtest(&world).await;
    assert_eq!(solved(&report), json!({ "Add double": true }));
}

#[tokio::test]
async fn a_second_backtest_runs_no_test_again() {
    let world = world(LENIENT).await;
    let fix = world.history().fix("double");
    answer_with(&world, vec![("double()", writing(&fix.path, &fix.code))]);
    assert_eq!(
        solved(&backtest(&world).await),
        json!({ "Add double": true })
    );
    // Without the real commit's files, it can be neither examined nor graded again.
    let blob = world.git("repo", &["rev-parse", &format!("HEAD:{}", fix.test_path)]);
    let (folder, name) = blob.trim().split_at(2);
    std::fs::remove_file(world.path(&format!("repo/.git/objects/{folder}/{name}"))).unwrap();

    assert_eq!(
        solved(&backtest(&world).await),
        json!({ "Add double": true })
    );
}

#[tokio::test]
async fn the_report_shows_why_the_tests_of_some_commits_did_not_run() {
    let world = world(TESTS).await;
    let mut history = world.history();
    history.fix("double");
    let broken = "[checks.tests]\ncommand = ['python3', '-m', 'absent_runner']\n";
    history.commit("Change the runner", &[(".ratchetd.toml", broken)]);
    let stranded = history.fix("triple");

    let printed = world.cli(&["backtest", "docs"]).await.stdout;
    let report = backtest(&world).await;

    let start = format!("At {}: ", &stranded.commit[..12]);
    let line = printed.lines().find(|line| line.starts_with(&start));
    assert!(line.unwrap().contains("absent_runner"), "{printed}");
    assert!(printed.contains("Say how to run the tests"), "{printed}");
    let newest = report["left_out"].as_array().unwrap().last().unwrap();
    assert_eq!(newest["reason"], "its tests do not run");
    assert!(text(&newest["detail"]).contains("absent_runner"));
}
