//! Feeds mutated output and source files to the readers, none of which may panic.

use ratchetd_fuzzing::fuzz;

use super::tests::{command, compared, edits, results};
use crate::harness::{Command, Measure, RepoPath};

#[test]
fn test_results() {
    let seeds = [
        "<testsuite errors='1'><testcase name='a&amp;'><failure/></testcase></testsuite>",
        "running 1 test\ntest a.rs - b (line 1) ... ok\ntest result: ok. 1 passed; 0 failed\n--- FAIL: A/b (0.0s)\nFAIL\tp\t1s",
        "= short test summary info =\nFAILED a.py::b[c] - d\n1 failed in 1s\na (b.c) ... ok\nRan 1 test in 1s",
        "TAP version 13\n# Subtest: a\n  ok 1 - b # SKIP\nnot ok 1 - a\n1..1\n  a\n    ✔ b (1ms)\n  1 passing (1ms)",
        "FAIL a.js\n  ✕ b (2 ms)\n  ● c\nTest Suites: 1 failed\n ✓ a > b 1ms\n  ✘ [fail]: a b\n  ─\n  a\n  1 test failed",
    ];
    fuzz(&seeds, |input| {
        let text = String::from_utf8_lossy(input);
        for measure in [Measure::ExitCode, Measure::Junit(RepoPath::default())] {
            let command = Command {
                measure,
                ..command("run")
            };
            assert!(!results(&command, Some(1), Some(&text)).is_clean());
        }
    });
}

#[test]
fn changed_tests() {
    const SEEDS: [&str; 4] = [
        "/// ```\n/// a\n/// ```\nfn a() {}\n#[cfg(test)]\nmod tests {\n    #[test]\n    fn b() { '}'; }\n}\n",
        "A = b\ncheck: c ; d\n\t$(A) \\\n  e\n[tool.pytest]\ntest = false\n",
        "def a():\n    >>> a()\n@b(\n)\ndef test_c():\n    d\nit('é', () => {\n})\n",
        r#"{"scripts": {"check": "npm run a", "a": "b"}, "jest": {}}"#,
    ];
    fuzz(&SEEDS, |input| {
        let text = String::from_utf8_lossy(input);
        let paths = [
            "a.rs",
            "Makefile",
            "Cargo.toml",
            "a.py",
            "test_a.py",
            "a.test.js",
            "package.json",
        ];
        let before = SEEDS[input.len() % SEEDS.len()];
        let command = command("npm make check");
        compared(
            &command,
            &edits(&paths.map(|path| (path, before, &*text))),
            |_| results(&command, Some(0), Some("")),
        );
    });
}
