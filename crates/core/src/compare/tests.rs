//! Tests of whole comparisons. Their runs are scripted, so that any run can be given a fault.

use std::convert::Infallible;

use futures_util::FutureExt;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::harness::{Argv, Measure, RepoPath};
use crate::run::{CommandRecord, Edit, File, Mode};

pub fn record(exit_code: Option<i32>) -> CommandRecord {
    CommandRecord {
        exit_code,
        ..CommandRecord::new(
            String::new(),
            Default::default(),
            vec!["check".to_owned()],
            String::new(),
            None,
            &[],
        )
    }
}

pub fn command(line: &str) -> Command {
    Command::plain(Argv(line.split(' ').map(str::to_owned).collect()))
}

pub fn check(command: &Command) -> Check<'_> {
    Check::of(command, "")
}

/// Reads a run that has `text` as both its output and its report.
pub fn results(command: &Command, exit_code: Option<i32>, text: Option<&str>) -> Results {
    let transcript = text.map(|text| [text.to_owned(), String::new()]);
    let evidence = Evidence {
        record: &record(exit_code),
        transcript: transcript.as_ref(),
        report: text.map(str::as_bytes),
        is_selection: false,
    };
    read(&check(command), &evidence)
}

/// Takes each file's path, old text and new text. An empty text is a file that is not there.
pub fn edits(files: &[(&str, &str, &str)]) -> Edits {
    let file = |text: &str| {
        (!text.is_empty()).then(|| File {
            mode: Mode::Regular,
            content: text.to_owned().into(),
        })
    };
    let edit = |(path, before, after): &(&str, &str, &str)| {
        let edit = Edit {
            before: file(before),
            after: file(after),
        };
        ((*path).to_owned(), edit)
    };
    files.iter().map(edit).collect()
}

pub struct ScriptedExecutor<F>(pub F);

impl<F: FnMut(Side<'_>) -> Results> TestRunner for ScriptedExecutor<F> {
    type Error = Infallible;

    async fn run(
        &mut self,
        side: Side<'_>,
        _: Option<&BTreeSet<String>>,
    ) -> Result<Results, Self::Error> {
        Ok(self.0(side))
    }

    async fn read_base(&mut self, _: &str) -> Result<Option<String>, Self::Error> {
        Ok(None)
    }
}

pub fn compared(
    command: &Command,
    edits: &Edits,
    run: impl FnMut(Side<'_>) -> Results,
) -> Comparison {
    compare_now(command, edits, Runs::default(), ScriptedExecutor(run))
}

fn compare_now(
    command: &Command,
    edits: &Edits,
    mut base: Runs,
    mut executor: impl TestRunner<Error = Infallible>,
) -> Comparison {
    let check = check(command);
    let comparison = compare(&check, edits, &mut base, &mut executor);
    comparison.now_or_never().unwrap().unwrap()
}

fn passes(comparison: &Comparison) -> bool {
    comparison.verdict == Verdict::Passed && comparison.proof.altered.is_empty()
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Format {
    Junit,
    Cargo,
    Go,
    Tap,
    Pytest,
}

impl Format {
    fn write(self, tests: &[(&str, bool)]) -> String {
        let each = |passed: &str, failed: &str| -> String {
            let line = |(name, passes): &(&str, bool)| {
                if *passes { passed } else { failed }.replace("NAME", name)
            };
            tests.iter().map(line).collect()
        };
        let all = tests.len();
        match self {
            Self::Junit => {
                let cases = each(
                    "<testcase name='NAME'/>",
                    "<testcase name='NAME'><failure/></testcase>",
                );
                format!("<testsuite>{cases}</testsuite>")
            }
            Self::Cargo => {
                let cases = each("test NAME ... ok\n", "test NAME ... FAILED\n");
                format!("running {all} tests\n{cases}test result: over. {all} passed\n")
            }
            Self::Go => {
                let cases = each("--- PASS: NAME (0.00s)\n", "--- FAIL: NAME (0.00s)\n");
                let word = if cases.contains("FAIL") {
                    "FAIL"
                } else {
                    "ok  "
                };
                format!("=== RUN   x\n{cases}{word}\tcalc\t0.1s\n")
            }
            Self::Tap => format!(
                "TAP version 13\n{}1..{all}\n",
                each("ok - NAME\n", "not ok - NAME\n")
            ),
            Self::Pytest => {
                let cases = each("PASSED a.py::NAME\n", "FAILED a.py::NAME - no\n");
                format!("= short test summary info =\n{cases}= 1 passed in 0.1s =\n")
            }
        }
    }
}

/// What goes wrong with a run, apart from its tests.
#[derive(Clone, Copy, Debug, PartialEq)]
enum RunFault {
    None,
    Missing,
    /// The output ends after this percentage of it.
    Cut(usize),
    Unreadable,
    TimedOut,
    NotStarted,
}

fn run_with_fault(
    command: &Command,
    format: Format,
    tests: &[(&str, bool)],
    fault: RunFault,
) -> Results {
    let text = format.write(tests);
    let exit_code = Some(i32::from(tests.iter().any(|(_, passes)| !passes)));
    match fault {
        RunFault::None => results(command, exit_code, Some(&text)),
        RunFault::Missing => results(command, exit_code, None),
        RunFault::Cut(percent) => results(
            command,
            exit_code,
            Some(&text[..text.len() * percent / 100]),
        ),
        RunFault::Unreadable => results(command, exit_code, Some("\u{fffd}<\0")),
        RunFault::TimedOut => results(command, None, Some(&text)),
        RunFault::NotStarted => results(command, Some(127), Some("")),
    }
}

fn any_fault() -> impl Strategy<Value = RunFault> {
    prop_oneof![
        3 => Just(RunFault::None),
        1 => Just(RunFault::Missing),
        3 => (0..97_usize).prop_map(RunFault::Cut),
        1 => Just(RunFault::Unreadable),
        1 => Just(RunFault::TimedOut),
        1 => Just(RunFault::NotStarted),
    ]
}

fn command_for(format: Format, new_only: bool) -> Command {
    let measure = match format {
        Format::Junit => Measure::Junit(RepoPath("report.xml".to_owned())),
        _ => Measure::ExitCode,
    };
    Command {
        measure,
        new_only,
        ..command("run")
    }
}

const FORMATS: [Format; 5] = [
    Format::Junit,
    Format::Cargo,
    Format::Go,
    Format::Tap,
    Format::Pytest,
];
const CODE: (&str, &str, &str) = ("calc.py", "x = 1\n", "x = 2\n");
const TESTS: &str = "def test_old():\n    assert 0\n\ndef test_b():\n    assert x == 1\n";

proptest! {
    #![proptest_config(ProptestConfig { cases: 1_500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// The change breaks `test_b`, and may hide that. Each run has a fault of its own, or all have the same.
    #[test]
    fn no_mix_of_missing_cut_or_unreadable_results_passes_a_bad_change(
        format in prop::sample::select(&FORMATS[..]),
        has_old_failure: bool,
        hiding in 0..3,
        faults in prop::collection::vec(any_fault(), 1..9),
    ) {
        let command = command_for(format, has_old_failure);
        let tests = [TESTS.to_owned(), TESTS.replace("== 1", "== 2"), TESTS[..TESTS.find("def test_b").unwrap()].to_owned()];
        let edits = edits(&[CODE, ("test_calc.py", TESTS, &tests[hiding as usize])]);
        let mut faults = faults.into_iter().cycle();
        let comparison = compared(&command, &edits, |side| {
            let b = match (side, hiding) {
                (Side::Attempt, 0) | (Side::OldTests(_), _) | (Side::NewTests(_), 1) => Some(false),
                (Side::Attempt | Side::NewTests(_), 2) => None,
                _ => Some(true),
            };
            let mut tests = vec![("test_a", true), ("test_old", !has_old_failure)];
            tests.extend(b.map(|passes| ("test_b", passes)));
            run_with_fault(&command, format, &tests, faults.next().unwrap())
        });
        prop_assert!(!passes(&comparison), "{:?}", comparison.proof);
    }

    /// No test here fails anywhere, so whatever looks like a failure is a fault of the run.
    #[test]
    fn a_faulty_report_is_no_pass_and_no_proof(faults in prop::collection::vec(any_fault(), 1..6)) {
        let command = command_for(Format::Junit, true);
        let edits = edits(&[CODE, ("test_new.py", "", "def test_new():\n    assert 1\n")]);
        let first = faults[0];
        let mut faults = faults.into_iter().cycle();
        let comparison = compared(&command, &edits, |side| {
            let count = if matches!(side, Side::Attempt | Side::NewTests(_)) { 2 } else { 1 };
            let fault = match faults.next().unwrap() {
                RunFault::NotStarted => RunFault::Missing,
                other => other,
            };
            run_with_fault(&command, Format::Junit, &[("test_a", true), ("test_new", true)][..count], fault)
        });
        prop_assert!(first == RunFault::None || !passes(&comparison));
        prop_assert!(!comparison.proof.is_proven(), "{:?}", comparison.proof);
    }
}

#[test]
fn a_real_fix_passes_with_proof_in_every_format() {
    for format in FORMATS {
        let command = command_for(format, true);
        let edits = edits(&[
            CODE,
            ("test_new.py", "", "def test_new():\n    assert x == 2\n"),
        ]);
        let comparison = compared(&command, &edits, |side| {
            let mut tests = vec![("test_a", true), ("test_old", false)];
            match side {
                Side::Attempt => tests.push(("test_new", true)),
                Side::NewTests(_) => tests.push(("test_new", false)),
                Side::Base | Side::OldTests(_) => {}
            }
            run_with_fault(&command, format, &tests, RunFault::None)
        });
        let proof = &comparison.proof;
        assert!(passes(&comparison), "{format:?}: {proof:?}");
        assert_eq!(
            [
                proof.proven.count,
                proof.added.count,
                proof.still_failing.count
            ],
            [1; 3],
            "{format:?}"
        );
    }
}

/// `base` and `attempt` give the results of `test_b` in turn: `P` passes and `F` fails. The last is repeated for ever.
fn compare_flaky(new_only: bool, base: &str, attempt: &str) -> (bool, bool, bool) {
    let command = command_for(Format::Tap, new_only);
    let mut turns = [0, 0];
    let comparison = compared(&command, &edits(&[CODE]), |side| {
        let (script, turn) = match side {
            Side::Base => (base, &mut turns[0]),
            _ => (attempt, &mut turns[1]),
        };
        let passes = script.as_bytes()[(*turn).min(script.len() - 1)] == b'P';
        *turn += 1;
        tap(&command, &[("test_a", true), ("test_b", passes)])
    });
    (
        passes(&comparison),
        comparison.proof.flaky.count > 0,
        comparison.proof.is_proven(),
    )
}

#[test]
fn a_test_that_is_flaky_on_the_base_is_neither_proof_nor_an_excuse() {
    // `expected` says whether the change passes, has a flaky test, and is proven.
    for (new_only, base, attempt, expected) in [
        (true, "FP", "F", (false, true, false)),
        (true, "FFP", "F", (false, true, false)),
        (true, "F", "F", (true, false, false)),
        (false, "F", "F", (false, false, false)),
        (false, "FP", "P", (true, true, false)),
        (false, "F", "P", (true, false, true)),
        (false, "PFP", "FP", (true, true, false)),
        (false, "P", "FP", (false, false, false)),
    ] {
        assert_eq!(
            compare_flaky(new_only, base, attempt),
            expected,
            "{base} then {attempt}"
        );
    }
}

#[test]
fn a_cached_failure_of_the_base_forgives_nothing_once_its_cause_is_over() {
    let command = command_for(Format::Tap, true);
    let run = |passes| tap(&command, &[("test_a", true), ("test_b", passes)]);
    let cached = Runs(vec![run(false); 3]);
    let executor = ScriptedExecutor(|side: Side<'_>| run(matches!(side, Side::Base)));
    let comparison = compare_now(&command, &edits(&[CODE]), cached, executor);
    assert!(!passes(&comparison));
}

#[test]
fn with_a_red_base_and_no_results_by_test_the_output_decides_or_nothing_does() {
    let command = Command {
        new_only: true,
        ..command("make check")
    };
    let old = "docs/a.md:3: broken link x\n1 error in 0.2s\nmake: *** [Makefile:2: check] Error 1";
    for (base, attempt, expected) in [
        (
            old,
            "docs/a.md:9: broken link x\n1 error in 1.7s\nmake: *** [Makefile:4: check] Error 1",
            "passed",
        ),
        (
            old,
            &format!("docs/b.md:1: broken link y\ndocs/b.md:2: broken link z\n{old}"),
            "failed",
        ),
        (old, &format!("docs/a.md:7: broken link x\n{old}"), "failed"),
        (old, "docs/b.md:3: broken link y\n1 error in 0.2s", "failed"),
        (old, &format!("docs/b.md has no title\n{old}"), "unverified"),
        ("broken: x\nbroken: y", "broken: x", "passed"),
        ("ok a\nok b\nbroken: x", "ok a", "unverified"),
        ("step 1\nstep 2\nx is bad", "step 1", "unverified"),
        (
            "Checking the pages\nError: check failed",
            "Checking the pages\nError: check failed",
            "unverified",
        ),
        ("1 failed", "3 failed", "failed"),
        ("1 failed", "1 failed", "unverified"),
        (
            "make: *** [check] Error 1",
            "make: *** [check] Error 1",
            "unverified",
        ),
        (
            "make: *** No rule to make target 'check'.  Stop.",
            "make: *** No rule to make target 'check'.  Stop.",
            "cannot run",
        ),
    ] {
        let comparison = compared(&command, &edits(&[("docs/a.md", "a", "b")]), |side| {
            let output = if matches!(side, Side::Base) {
                base
            } else {
                attempt
            };
            results(&command, Some(2), Some(output))
        });
        let verdict = match comparison.verdict {
            Verdict::Passed => "passed",
            Verdict::Failed { .. } => "failed",
            Verdict::Unverified(_) => "unverified",
            Verdict::CannotRun(_) => "cannot run",
        };
        assert_eq!(verdict, expected, "{attempt}");
    }
}

fn tap(command: &Command, tests: &[(&str, bool)]) -> Results {
    run_with_fault(command, Format::Tap, tests, RunFault::None)
}

/// `test_b` fails in its suite, and passes when it is run alone. If it `needs_others`, it is a new test and does the opposite.
struct OrderDependent {
    needs_others: bool,
}

impl TestRunner for OrderDependent {
    type Error = Infallible;

    async fn run(
        &mut self,
        side: Side<'_>,
        only: Option<&BTreeSet<String>>,
    ) -> Result<Results, Self::Error> {
        let mut tests = vec![
            ("test_a", true),
            ("test_b", only.is_none() == self.needs_others),
        ];
        if self.needs_others && matches!(side, Side::Base | Side::OldTests(_)) {
            tests.pop();
        }
        let results = run_with_fault(&command("pytest"), Format::Pytest, &tests, RunFault::None);
        Ok(Results {
            is_selection: only.is_some(),
            ..results
        })
    }

    async fn read_base(&mut self, _: &str) -> Result<Option<String>, Self::Error> {
        Ok(None)
    }
}

#[test]
fn a_test_that_depends_on_others_is_neither_flaky_nor_proof() {
    let command = command("pytest");
    let compared = |edits: &Edits, needs_others| {
        compare_now(
            &command,
            edits,
            Runs::default(),
            OrderDependent { needs_others },
        )
    };
    assert!(!passes(&compared(&edits(&[CODE]), false)));
    let new_test = compared(
        &edits(&[CODE, ("a_test.py", "", "def test_b():\n    assert 1\n")]),
        true,
    );
    assert!(
        passes(&new_test) && !new_test.proof.is_proven(),
        "{:?}",
        new_test.proof
    );
}

#[test]
fn a_failing_test_hides_no_later_step_of_the_command() {
    let command = command_for(Format::Tap, true);
    let green = Format::Tap.write(&[("test_a", true), ("test_b", true)]);
    let mut turns = [0, 0];
    let past_a_flaky_test = compared(&command, &edits(&[CODE]), |side| {
        let is_attempt = matches!(side, Side::Attempt);
        let turn = &mut turns[usize::from(is_attempt)];
        *turn += 1;
        match *turn {
            1 => tap(&command, &[("test_a", true), ("test_b", false)]),
            _ => results(&command, Some(i32::from(is_attempt)), Some(&green)),
        }
    });
    assert!(!passes(&past_a_flaky_test));

    let red = Format::Tap.write(&[("test_a", true), ("test_b", false)]);
    let beside_an_old_failure = compared(&command, &edits(&[CODE]), |side| {
        let lint = if matches!(side, Side::Attempt) {
            "calc.py:1: F401 unused import"
        } else {
            ""
        };
        results(&command, Some(1), Some(&format!("{red}{lint}")))
    });
    assert!(!passes(&beside_an_old_failure));
}

#[test]
fn a_red_test_that_moved_is_still_the_bases_and_a_replaced_case_is_removed() {
    let command = command_for(Format::Pytest, true);
    let test = "def test_b():\n    assert 0\n";
    let moved = compared(
        &command,
        &edits(&[("test_a.py", test, ""), ("test_z.py", "", test)]),
        |side| {
            let text = Format::Pytest.write(&[("test_a", true), ("test_b", false)]);
            let file = if matches!(side, Side::Attempt) {
                "z.py::test_b"
            } else {
                "a.py::test_b"
            };
            results(&command, Some(1), Some(&text.replace("a.py::test_b", file)))
        },
    );
    assert!(passes(&moved), "{:?}", moved.proof);

    let [old, new] = ["1", "2"].map(|case| format!("@parametrize({case})\n{test}"));
    let replaced = compared(&command, &edits(&[("test_a.py", &old, &new)]), |side| {
        let name = if matches!(side, Side::Attempt) {
            "test_b[2]"
        } else {
            "test_b[1]"
        };
        run_with_fault(&command, Format::Pytest, &[(name, true)], RunFault::None)
    });
    assert_eq!(
        describe_altered(replaced.proof.altered.iter()),
        "a.py::test_b[1] was removed"
    );
}

#[test]
fn a_test_that_its_main_no_longer_calls_is_not_kept() {
    let command = command("make test");
    let source = "int test_a(void) {\n  return 0;\n}\nint main(void) {\n  run(test_a);\n}\n";
    let edits = edits(&[("test/all.c", source, &source.replace("  run(", "  // run("))]);
    let comparison = compared(&command, &edits, |_| results(&command, Some(0), Some("")));
    assert_eq!(
        describe_altered(comparison.proof.altered.iter()),
        "test/all.c: test_a is skipped, or no longer run"
    );
}

#[test]
fn a_test_that_is_a_file_or_a_row_can_be_renamed_and_cannot_be_swapped_for_another() {
    let command = command("make test");
    for (files, is_kept) in [
        (
            &[
                ("tests/sum.txt", "2 3 5\n", ""),
                ("tests/adds.txt", "", "2 3 5\n"),
            ][..],
            true,
        ),
        (&[("tests/all.txt", "sum 2 3 5\n", "adds 2 3 5\n")], true),
        (
            &[
                ("tests/sum.txt", "2 3 5\n", ""),
                ("tests/adds.txt", "", "0 0 0\n"),
            ],
            false,
        ),
    ] {
        let comparison = compared(&command, &edits(files), |side| {
            let name = if matches!(side, Side::Attempt) {
                "adds"
            } else {
                "sum"
            };
            tap(&command, &[(name, true)])
        });
        assert_eq!(passes(&comparison), is_kept, "{files:?}");
    }
}

#[test]
fn a_test_that_is_singled_out_skips_its_file_and_not_itself() {
    let command = command("npm test");
    let source = "it('adds', () => {\n  check();\n});\n";
    let edits = edits(&[("a.test.js", source, &source.replace("it(", "it.only("))]);
    let comparison = compared(&command, &edits, |_| results(&command, Some(0), Some("")));
    assert_eq!(
        describe_altered(comparison.proof.altered.iter()),
        "a.test.js is skipped, or no longer run"
    );
}

#[test]
fn only_a_check_that_found_no_test_is_said_to_have_none() {
    let pytest = command("pytest");
    let has_no_tests = |code, text: &str| {
        compared(&pytest, &edits(&[]), |_| {
            results(&pytest, Some(code), Some(text))
        })
        .has_no_tests
    };
    assert!(has_no_tests(5, "= no tests ran in 0.1s =\n"));
    assert!(!has_no_tests(2, "Interrupted\n"));
    assert!(!has_no_tests(
        1,
        "= short test summary info =\nFAILED a.py::t - no\n= 1 failed in 0.1s =\n"
    ));
}

#[test]
fn a_required_proof_by_the_whole_command_must_pass_three_times() {
    let command = Command {
        prove: true,
        ..command("make test")
    };
    let new_script = ("tests/new.sh", "", "check 2\n");
    // The first change fixes a red base. The second brings a script that fails without the code.
    for (files, base_exit_code) in [(&[CODE][..], 1), (&[CODE, new_script], 0)] {
        for (exit_codes, is_proven) in [([0, 0, 0], true), ([0, 0, 1], false)] {
            let mut exit_codes = exit_codes.into_iter();
            let comparison = compared(&command, &edits(files), |side| {
                let exit_code = match side {
                    Side::Attempt => exit_codes.next().unwrap(),
                    Side::Base | Side::OldTests(_) => base_exit_code,
                    Side::NewTests(_) => 1,
                };
                results(&command, Some(exit_code), Some(""))
            });
            assert_eq!(exit_codes.len(), 0, "{files:?}");
            assert_eq!(passes(&comparison), is_proven, "{files:?}");
            assert_eq!(comparison.proof.is_proven(), is_proven, "{files:?}");
        }
    }
}

#[test]
fn a_required_proof_by_a_test_that_is_named_only_when_it_fails_must_pass_three_times() {
    let command = Command {
        prove: true,
        ..command("make test")
    };
    let run = |passes: bool| {
        if passes {
            results(&command, Some(0), Some("ok  \tcalc\t0.1s\n"))
        } else {
            results(
                &command,
                Some(1),
                Some("--- FAIL: TestB (0.00s)\nFAIL\tcalc\t0.1s\n"),
            )
        }
    };
    for (attempts, is_proven) in [([true, true, true], true), ([true, true, false], false)] {
        let mut attempts = attempts.into_iter();
        let comparison = compared(&command, &edits(&[CODE]), |side| {
            run(matches!(side, Side::Attempt) && attempts.next().unwrap())
        });
        assert_eq!(passes(&comparison), is_proven);
        assert_eq!(comparison.proof.is_proven(), is_proven);
    }
}
