//! `go test`, which names its passes only with `-v`.

use regex::regex;

use super::{Roster, Status};

pub(super) fn read(text: &str, roster: &mut Roster) {
    let is_verbose = text.contains("=== RUN ");
    // A package is named after its tests.
    let mut waiting = Vec::new();
    let mut have_tests = Vec::new();
    for line in text.lines() {
        let result = regex!(r"--- (PASS|FAIL|SKIP): (\S+) \([\d.]+s\)$").captures(line);
        if let Some((_, [word, name])) = result.map(|it| it.extract()) {
            let status = match word {
                "PASS" => Status::Passed,
                "SKIP" => Status::Skipped,
                _ => Status::Failed,
            };
            waiting.push((name, status));
        }
        let ending = regex!(r"^(ok  |FAIL|\?   )\t(\S+)(.*)$").captures(line);
        let Some((_, [word, package, rest])) = ending.map(|it| it.extract()) else {
            continue;
        };
        have_tests.push(!rest.contains("[no test"));
        if rest.ends_with("failed]") {
            roster.blame(package, Status::Broken);
        } else if word == "FAIL" && !waiting.iter().any(|(_, it)| it.is_failure()) {
            roster.blame(package, Status::Failed);
            roster.is_cut_short = true;
        }
        for (name, status) in waiting.drain(..) {
            let function = name.split('/').next().unwrap_or(name);
            roster.add(&format!("{package} > {name}"), function, status, is_verbose);
        }
    }
    roster.has_runner |= !have_tests.is_empty() && (is_verbose || !have_tests.contains(&true));
    roster.is_cut_short |= !waiting.is_empty();
    // A panic ends a package's program, with the rest of its tests not run.
    roster.is_cut_short |= regex!(r"(?m)^(?:panic: |fatal error: )").is_match(text);
}
