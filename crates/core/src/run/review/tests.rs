use super::case::Outcome;
use super::command::{as_typed, only_reads_text};
use super::wording::telling_part;
use super::*;
use crate::conversation::ToolCall;
use crate::harness::Approvals;
use crate::run::{Changes, File, Mode};

fn script(text: &str) -> Vec<String> {
    ["/bin/sh", "-c", text].map(str::to_owned).into()
}

fn file(text: &str) -> Option<File> {
    Some(File {
        mode: Mode::Regular,
        content: text.to_owned().into(),
    })
}

fn finding(suggestion: Option<&str>) -> Finding {
    Finding {
        path: "a.py".into(),
        line: 2,
        anchor: None,
        body: "It is wrong.".into(),
        suggestion: suggestion.map(str::to_owned),
        reproduce: Some(script("pytest")),
    }
}

/// Verifies one finding whose command passes on `passing`, with a judge who agrees to everything.
fn outcome(passing: &[Side], checks: &Checks) -> Outcome {
    verify(&mut with_one_finding(), passing, checks)
}

fn with_one_finding() -> Reviewing {
    let mut reviewing = Reviewing::default();
    let scope = Scope {
        base: Some("base".into()),
        ..Scope::default()
    };
    let briefing = String::new();
    let opened = Progress::Opened { scope, briefing };
    reviewing.apply(&opened, 0).unwrap();
    reviewing.report(finding(Some("right")));
    reviewing
}

fn verify(reviewing: &mut Reviewing, passing: &[Side], checks: &Checks) -> Outcome {
    loop {
        let progress = match reviewing.next_task("head") {
            Task::Open | Task::Conclude => return reviewing.decide().0.remove(0).1,
            Task::Run(subject, side) => {
                let run = CommandRun {
                    has_passed: passing.contains(&side),
                    ending: String::new(),
                    output: String::new(),
                };
                Progress::Ran { subject, side, run }
            }
            Task::CheckSuggestion(case) => Progress::SuggestionChecked {
                case,
                checks: checks.clone(),
            },
            Task::Judge(subject, criteria) => {
                let agree = |criterion| {
                    (
                        criterion,
                        Answer {
                            pass: true,
                            reason: String::new(),
                        },
                    )
                };
                let verdict = criteria.into_iter().map(agree).collect();
                Progress::Judged { subject, verdict }
            }
        };
        let stored = serde_json::to_string(&progress).unwrap();
        reviewing
            .apply(&serde_json::from_str(&stored).unwrap(), 0)
            .unwrap();
    }
}

#[test]
fn a_proof_needs_a_pass_on_the_base_or_with_a_suggestion_that_breaks_nothing() {
    let worse = Checks::Worse("a test fails".into());
    assert_eq!(outcome(&[Side::Base], &worse), Outcome::Proven);
    assert_eq!(
        outcome(&[Side::Suggestion], &Checks::NoWorse),
        Outcome::Proven
    );
    assert!(matches!(
        outcome(&[Side::Suggestion], &worse),
        Outcome::Unproven(_)
    ));
    assert!(matches!(
        outcome(&[], &Checks::NoWorse),
        Outcome::Unproven(_)
    ));
    assert!(matches!(
        outcome(&[Side::Head, Side::Base], &Checks::NoWorse),
        Outcome::Dropped(_)
    ));
}

#[test]
fn a_suggestion_that_could_not_be_checked_proves_nothing() {
    let unknown = Checks::Unknown("the tests cannot start".into());
    assert!(matches!(
        outcome(&[Side::Suggestion], &unknown),
        Outcome::Unproven(_)
    ));
    assert_eq!(outcome(&[Side::Base], &unknown), Outcome::Proven);
}

#[test]
fn a_finding_is_verified_again_once_its_test_has_changed() {
    let files = |text: &str| Changes::from([("tests/test_a.py".to_owned(), file(text))]);
    let mut reviewing = with_one_finding();
    reviewing.note_files(&files("first"));
    let first = verify(&mut reviewing, &[Side::Base], &Checks::NoWorse);
    assert_eq!(first, Outcome::Proven);

    reviewing.note_files(&files("first"));
    assert_eq!(reviewing.next_task("head"), Task::Conclude);

    reviewing.note_files(&files("second"));
    assert_eq!(reviewing.cases[0].verdict, None);
    let second = verify(&mut reviewing, &[Side::Head], &Checks::NoWorse);
    assert!(matches!(second, Outcome::Dropped(_)));
}

#[test]
fn long_tests_are_shown_from_the_one_that_is_named() {
    let header = "--- /dev/null\n+++ b/tests/test_1.py\n";
    let mut patch = format!("{header}@@ -0,0 +1,600 @@\n");
    for number in 1..=200 {
        patch += &format!("+def test_{number}():\n+    assert f({number})\n+\n");
    }
    let patches = [("tests/test_1.py".to_owned(), patch)];
    for (command, output, wanted) in [
        ("pytest tests/test_1.py::test_150", "", 150),
        ("pytest -v", "test_2 PASSED\ntest_160 FAILED", 160),
        ("pytest", "tests/test_1.py:509: AssertionError", 170),
        ("pytest", "___ test_180 ___", 180),
        ("pytest", "no name", 1),
    ] {
        let mut case = Case::new(finding(None));
        case.finding.reproduce = Some(script(command));
        let run = CommandRun {
            has_passed: false,
            ending: String::new(),
            output: output.to_owned(),
        };
        case.runs.insert(Side::Head, run);
        let shown = excerpt_of_tests(&case, &patches, 400);
        let test = format!("+def test_{wanted}():\n+    assert f({wanted})\n");
        assert!(
            shown.starts_with(header) && shown.contains(&test),
            "{shown}"
        );
        assert!(shown.len() < 410, "{shown}");
    }
}

#[test]
fn a_command_that_only_reads_text_is_told_from_one_that_runs_code() {
    for text in [
        "false",
        "exit 1",
        "! /usr/bin/grep -E 'a|b(c)' src/a.py 2>&1",
        "cd src && if grep -q \"x; y\" a.py; then echo bad; exit 1; fi",
        "test \"$(git rev-parse HEAD)\" = abc",
    ] {
        assert!(only_reads_text(&script(text)), "{text}");
    }
    for text in [
        "pytest tests/test_a.py | tail",
        "A=1 ./test",
        "[ \"$(./add 2 3)\" = 5 ]",
        "grep -q 5 <(python a.py)",
    ] {
        assert!(!only_reads_text(&script(text)), "{text}");
    }
    let words = ["grep", "it's", "a.py"].map(str::to_owned);
    assert!(only_reads_text(&words));
    assert_eq!(as_typed(&words), r"grep 'it'\''s' a.py");
}

#[test]
fn a_suggestion_replaces_one_line_and_keeps_its_ending() {
    let apply = |suggestion, text| finding(Some(suggestion)).apply_suggestion(text);
    assert_eq!(apply("x\ny", "a\r\nb\r\nc\r\n"), "a\r\nx\r\ny\r\nc\r\n");
    assert_eq!(apply("x", "a\nb"), "a\nx");
    assert_eq!(apply("", "a\nb\nc\n"), "a\nc\n");
}

#[test]
fn a_line_that_the_file_has_twice_identifies_no_place() {
    let anchors = [0, 1, 2, 9].map(|line| Finding::anchor_in("}\n  one\n}\n", line));
    assert_eq!(anchors, [None, None, Some("one".to_owned()), None]);
}

#[test]
fn long_output_is_shown_from_just_before_its_failure() {
    let output = format!(
        "{}E   assert 6 == 5\n{}",
        "before\n".repeat(50),
        "after\n".repeat(50)
    );
    let expected = format!(
        "…\n{}E   assert 6 == 5\n{}",
        "before\n".repeat(3),
        "after\n".repeat(21)
    );
    assert_eq!(telling_part(&output), expected);
}

#[test]
fn a_gate_on_commands_covers_the_command_of_a_finding() {
    let is_gated = |approvals: &str, arguments: &str| {
        let call =
            serde_json::json!({ "id": "1", "name": "report_finding", "arguments": arguments });
        let call: ToolCall = serde_json::from_value(call).unwrap();
        toml::from_str::<Approvals>(approvals).unwrap().gate(&call)
    };
    assert!(is_gated("tools = ['run_cmd']", r#"{"reproduce": "make"}"#));
    assert!(!is_gated("tools = ['run_cmd']", r#"{"body": "make"}"#));
    assert!(is_gated(
        "commands = ['^make']",
        r#"{"reproduce": "cd a && make"}"#
    ));
    assert!(!is_gated(
        "commands = ['^make']",
        r#"{"reproduce": ["pytest"]}"#
    ));
}
