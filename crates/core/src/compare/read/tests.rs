//! The outputs here have the shapes that each runner printed for a small suite.

use super::*;
use crate::compare::results::Case;
use crate::compare::tests::{check, command, record, results};
use crate::harness::{Command, RepoPath};

/// Returns a mark and a name for each case. A name is in brackets if the runner does not list its passes.
fn listing(results: &Results) -> Vec<String> {
    let line = |(name, case): (&String, &Case)| {
        let mark = ["+", "~", "-", "!"][case.status as usize];
        if case.is_listed {
            format!("{mark}{name}")
        } else {
            format!("{mark}[{name}]")
        }
    };
    results.cases.iter().map(line).collect()
}

fn assert_reads(output: &str, expected: &[&str]) {
    assert_eq!(
        listing(&results(&command("run"), Some(1), Some(output))),
        expected
    );
}

#[test]
fn cargo_names_its_tests_and_numbers_those_of_one_name() {
    let output = "running 3 tests\ntest a::works ... ok\ntest a::later ... ignored, slow\ntest a::boom - should panic ... FAILED\n\n\
        failures:\n\n---- a::boom stdout ----\ntest fake ... ok\n\ntest result: FAILED. 1 passed; 1 failed\n\
        running 1 test\ntest a::works ... ok\ntest result: ok. 1 passed; 0 failed\n\
        running 2 tests\ntest src/lib.rs - add (line 30) ... FAILED\ntest src/lib.rs - add (line 4) ... ok\ntest result: FAILED. 1 passed";
    assert_reads(
        output,
        &[
            "-a::boom",
            "~a::later",
            "+a::works",
            "+a::works (2)",
            "+src/lib.rs - add",
            "-src/lib.rs - add (2)",
        ],
    );
}

#[test]
fn go_names_subtests_and_packages_that_do_not_build() {
    let output = "=== RUN   TestA\n--- FAIL: TestA (0.00s)\n    --- PASS: TestA/one (0.00s)\n    --- SKIP: TestA/two (0.00s)\nFAIL\n\
        FAIL\tx/a\t0.002s\nFAIL\tx/b [build failed]\n?   \tx/c\t[no test files]";
    assert_reads(
        output,
        &[
            "-x/a > TestA",
            "+x/a > TestA/one",
            "~x/a > TestA/two",
            "![x/b]",
        ],
    );
}

#[test]
fn only_the_summary_of_pytest_is_read() {
    let output = "PASSED printed.py::by_a_test\n=== short test summary info ===\nFAILED t.py::test_p[a - b] - assert 'a - b' == 'c'\n\
        SUBFAILED(i=1) t.py::A::test_sub - 1 != 0\nERROR u.py\nPASSED t.py::A::test_sub\nPASSED t.py::test_a\nXFAIL t.py::test_x\n\
        2 failed, 2 passed, 1 error, 1 subtests passed in 0.06s";
    assert_reads(
        output,
        &[
            "-t.py::A::test_sub",
            "+t.py::test_a",
            "-t.py::test_p[a - b]",
            "~t.py::test_x",
            "![u.py]",
        ],
    );
}

#[test]
fn unittest_results_are_found_past_what_a_test_prints() {
    let output = "b (unittest.loader._FailedTest.b) ... ERROR\ntest_n (u.A.test_n) ... hi\nok\ntest_o (u.A.test_o)\nIt works. ... ok\n\
        test_s (u.A.test_s) ... skipped 'x'\ntest_u (u.A.test_u) ... \n  test_u (u.A.test_u) (i=1) ... FAIL\n\n\
        ERROR: b (unittest.loader._FailedTest.b)\nFAIL: test_u (u.A.test_u) (i=1)\nRan 5 tests in 0.001s\n\nFAILED";
    let tests = [
        "![b (unittest.loader._FailedTest.b)]",
        "+test_n (u.A.test_n)",
        "+test_o (u.A.test_o)",
        "~test_s (u.A.test_s)",
        "-test_u (u.A.test_u)",
    ];
    assert_reads(output, &tests);
}

#[test]
fn the_javascript_runners_agree() {
    let mocha = "  calc\n    ✔ top\n    add\n      ✔ sums (92ms)\nhello\n      1) breaks\n      - later\n\n  2 passing (99ms)\n  1 failing\n\n  1) calc\n       add";
    let tap = "TAP version 13\n# hello\n# Subtest: calc\n    # Subtest: add\n        # Subtest: sums\n        ok 1 - sums\n        # Subtest: breaks\n\
        \x20       not ok 2 - breaks\n        # Subtest: later\n        ok 3 - later # SKIP\n        1..3\n    not ok 1 - add\n    # Subtest: top\n    ok 2 - top\n    1..2\nnot ok 1 - calc\n1..1";
    let spec = "▶ calc\n  ▶ add\n    ✔ sums (1.7ms)\n    ✖ breaks (2.2ms)\n    ﹣ later (0.2ms) # SKIP\n  ✖ add (9.9ms)\n  ✔ top (0.2ms)\n✖ calc (10.1ms)\nℹ tests 4\n✖ failing tests:\n✖ breaks (2.2ms)";
    let expected = [
        "-calc > add > breaks",
        "~calc > add > later",
        "+calc > add > sums",
        "+calc > top",
    ];
    for output in [mocha, tap, spec] {
        assert_reads(output, &expected);
    }
    let jest = "FAIL a.js\n  add\n    ✓ sums (2 ms)\n    ✕ breaks (21 ms)\n    ○ skipped later\n\n  ● add › breaks\n\nFAIL b.js\n  ● Test suite failed to run\nTest Suites: 2 failed";
    let vitest = " ✓ a.js > add > sums 1ms\n × a.js > add > breaks 7ms\n ↓ a.js > add > later\n FAIL  b.js [ b.js ]\n FAIL  a.js > add > breaks\n Test Files  2 failed (2)\n Tests  1 passed";
    let in_file = [
        "-a.js > add > breaks",
        "~a.js > add > later",
        "+a.js > add > sums",
    ];
    assert_reads(
        jest,
        &[&in_file[..], &["![b.js > Test suite failed to run]"]].concat(),
    );
    assert_reads(vitest, &[&in_file[..], &["![b.js [ b.js ]]"]].concat());
    let ava = "  - [skip] later\n  ✔ sums (191ms)\n  ✘ [fail]: breaks Test failed via `t.fail()`\n  ─\n\n  breaks\n\n  a.js:1\n  ─\n\n  1 test failed";
    let tape = "TAP version 13\n# breaks\nok 1 equal\nnot ok 2 equal\n# later\nok 3 x # SKIP\n# sums\nok 4 truthy\n\n1..4\n# tests 4\n# fail  1";
    for output in [ava, tape] {
        assert_reads(output, &["-breaks", "~later", "+sums"]);
    }
}

fn junit_complaint(report: &[u8]) -> Option<String> {
    let command = Command {
        measure: Measure::Junit(RepoPath("r.xml".to_owned())),
        ..command("run")
    };
    let evidence = Evidence {
        record: &record(Some(0)),
        transcript: None,
        report: Some(report),
        is_selection: false,
    };
    read(&check(&command), &evidence).failure_summary()
}

#[test]
fn a_junit_report_that_shows_no_pass_does_not_pass_whatever_the_exit_code() {
    for (report, expected) in [
        (
            "<testsuite name='a'><testcase name='t'/><error message='setUp'/></testsuite>",
            "the suite a, outside its tests",
        ),
        (
            "<testsuites><testsuite name='a' tests='3' failures='3'/></testsuites>",
            "1 failure: the suite a,",
        ),
        (
            "<testsuites errors='1'><testsuite><testcase name='t'/></testsuite></testsuites>",
            "1 failure: the suite,",
        ),
        (
            "<testsuites><testsuite tests='0'/></testsuites>",
            "it found no test",
        ),
        (
            "<testsuite><testcase name='t'><skipped/></testcase></testsuite>",
            "every test was skipped",
        ),
        (
            "<testsuite><testcase name='t' status='notrun'/></testsuite>",
            "every test was skipped",
        ),
        ("<testsuite><testcase name='t'/>", "r.xml is cut short"),
        (
            "<testsuite><testcase name='t'></testsuite>",
            "r.xml is not XML",
        ),
        ("<html/>", "starts with <html>"),
        ("", "holds no XML"),
    ] {
        let complaint = junit_complaint(report.as_bytes()).unwrap_or_default();
        assert!(complaint.contains(expected), "{report}: {complaint}");
    }
}

#[test]
fn a_green_junit_report_is_read_however_it_was_saved() {
    let report = "<testsuite><testcase name='caf\u{e9}'><system-out>\x1b[32mok&#27;[0m</system-out></testcase></testsuite>";
    let declared =
        |encoding: &str| format!("<?xml version='1.0' encoding='{encoding}'?>\r\n{report}");
    let utf16 = format!("\u{feff}{}", declared("UTF-16"));
    for bytes in [
        format!("\u{feff}<!DOCTYPE testsuite [<!ELEMENT testsuite ANY>]>{report}").into_bytes(),
        declared("ISO-8859-1")
            .chars()
            .map(|letter| letter as u8)
            .collect(),
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ] {
        assert_eq!(junit_complaint(&bytes), None);
    }
}

#[test]
fn a_runner_that_ran_nothing_has_passed_nothing() {
    for output in [
        "running 0 tests\n\ntest result: ok. 0 passed; 0 failed; 0 ignored",
        "Ran 0 tests in 0.000s\n\nOK",
        "== 3 skipped in 0.01s ==",
        "TAP version 13\n1..0\n# tests 0\n# pass 0",
        "  0 passing (1ms)",
        "ok  \tx/a\t0.002s [no tests to run]",
        "?   \tx/a\t[no test files]",
    ] {
        assert_eq!(
            results(&command("run"), Some(0), Some(output)).problem,
            Some(Problem::NoTests),
            "{output}"
        );
    }
    let quiet = "running 2 tests\n..\ntest result: ok. 2 passed; 0 failed\nrunning 0 tests\ntest result: ok. 0 passed; 0 failed";
    assert!(results(&command("run"), Some(0), Some(quiet)).is_clean());
}

#[test]
fn node_counts_a_file_of_bare_assertions_as_one_test() {
    let output = |word: &str, error: &str| {
        format!("TAP version 13\n# {error}\n# Subtest: a.js\n{word} 1 - a.js\n1..1")
    };
    assert!(results(&command("run"), Some(0), Some(&output("ok", ""))).is_clean());
    assert_reads(&output("not ok", "AssertionError"), &["-[a.js]"]);
    assert_reads(&output("not ok", "Error: Cannot find module"), &["![a.js]"]);
}
