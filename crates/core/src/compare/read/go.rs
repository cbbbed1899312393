//! Reads the output of `go test`, which names its passes only with `-v`.

use regex::regex;

use super::collector::CaseCollector;
use crate::compare::results::Status;

pub(super) fn read(text: &str, collector: &mut CaseCollector) {
    let is_verbose = text.contains("=== RUN ");
    // A package's line follows those of its tests, so they wait here for its name.
    let mut waiting = Vec::new();
    let mut packages_have_tests = Vec::new();
    for line in text.lines() {
        let result = regex!(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$").captures(line);
        if let Some((_, [word, name])) = result.map(|found| found.extract()) {
            let status = match word {
                "PASS" => Status::Passed,
                "SKIP" => Status::Skipped,
                _ => Status::Failed,
            };
            waiting.push((name, status));
        }
        let ending = regex!(r"^(ok  |FAIL|\?   )\t(\S+)(.*)$").captures(line);
        let Some((_, [word, package, rest])) = ending.map(|found| found.extract()) else {
            continue;
        };
        packages_have_tests.push(!rest.contains("[no test"));
        if rest.ends_with("failed]") {
            collector.add_unlisted(package, Status::Broken);
        } else if word == "FAIL" && !waiting.iter().any(|(_, status)| status.is_failure()) {
            collector.add_unlisted(package, Status::Failed);
            collector.is_cut_short = true;
        }
        for (name, status) in waiting.drain(..) {
            let function = name.split('/').next().unwrap_or(name);
            collector.add(&format!("{package} > {name}"), function, status, is_verbose);
        }
    }
    collector.saw_runner |=
        !packages_have_tests.is_empty() && (is_verbose || !packages_have_tests.contains(&true));
    collector.is_cut_short |= !waiting.is_empty();
    // A panic ends a package's program, with the rest of its tests not run.
    collector.is_cut_short |= regex!(r"(?m)^(?:panic: |fatal error: )").is_match(text);
}
