use serde_json::json;

use super::*;

/// Each letter is a case. `S` passed and was solved, `F` passed falsely, `s` was solved without passing, `-` was
/// neither, `R` was solved by a retry, `L` was lost by one, and `!` ended in a fault.
fn version(label: &str, cases: &str, tokens: u64, cost_usd: Option<f64>) -> VersionResults {
    let result = |(index, letter): (usize, char)| {
        json!({
            "case": format!("c{index}"), "commit": "abc", "subject": "Fix", "run": "r1",
            "status": if "SFRL".contains(letter) { "passed" } else { "unmet" },
            "solved": "SsR".contains(letter), "first_attempt_solved": "SsL".contains(letter),
            "attempts": 1, "tokens": tokens, "cost_usd": cost_usd, "seconds": 10.0, "why": "",
            "fault": (letter == '!').then_some("an outage"),
        })
    };
    let results: Vec<_> = cases.chars().enumerate().map(result).collect();
    serde_json::from_value(json!({ "label": label, "harness": "h1", "results": results })).unwrap()
}

fn recommendation(versions: Vec<VersionResults>) -> String {
    let report = Report {
        id: "b1".to_owned(),
        agent: "docs".to_owned(),
        repo: "acme/docs".to_owned(),
        ended_at: Timestamp::default(),
        commits: 0,
        cases: 0,
        left_out: Vec::new(),
        versions,
        spent: Usage::default(),
        is_complete: true,
        warnings: Vec::new(),
    };
    report.recommendation().unwrap_or_default()
}

#[test]
fn failures_are_paid_for_and_faults_are_in_no_rate() {
    let rows = version("a", "SSFs-RL!", 100, Some(1.0)).summary().rows();
    let values: Vec<_> = rows.iter().map(|[_, value]| value.as_str()).collect();
    let expected = [
        "3 of 5, 60% (23 to 88)",
        "4 of 7, 57% (25 to 84)",
        "1",
        "4 of 7, 57% (25 to 84)",
        "1 gained, 1 lost",
        "$1.75",
        "175",
        "18 s",
    ];
    assert_eq!(values, expected);
}

#[test]
fn a_cost_that_is_only_partly_known_is_unknown() {
    let mut partly_priced = version("a", "SS", 100, Some(1.0));
    partly_priced.results[1].cost_usd = None;
    assert_eq!(partly_priced.summary().cost_usd_per_solved, None);
    let nothing_solved = version("a", "--", 100, Some(1.0)).summary();
    assert_eq!(nothing_solved.cost_usd_per_solved, None);
    assert_eq!(nothing_solved.passed_was_right, None);
}

#[test]
fn the_cheapest_is_chosen_among_those_not_clearly_worse_than_the_best() {
    let said = recommendation(vec![
        version("tiny", "FFFFFFSS", 100, Some(0.1)),
        version("large", "SSSSSSSS", 100, Some(2.0)),
        version("small", "SSSSSSS-", 100, Some(0.5)),
    ]);
    assert_eq!(
        said,
        "small is the cheapest that is not clearly worse: it solved 7 of 8, against 8 by large, for $4.00. Clearly \
         worse than large: tiny. 8 cases are too few to show any but a large difference; a higher --last gives more."
    );
}

#[test]
fn no_version_is_called_the_cheapest_without_grounds() {
    let beside = |first: &str, second: VersionResults| {
        recommendation(vec![version("a", first, 100, Some(1.0)), second])
    };
    for (said, expected) in [
        (
            beside("SSSSSS", version("b", "SSSS!", 1, Some(0.1))),
            "all of them finished 4 cases",
        ),
        (
            beside("-----", version("b", "FFFFF", 1, Some(0.1))),
            "No version solved",
        ),
        (
            beside("SSSSS", version("b", "SSSSS", 1, None)),
            "b used the fewest tokens",
        ),
        (
            beside("SSSSS", version("b", "SSSSS", 0, None)),
            "not all of them report",
        ),
        (
            beside("SSSSS", version("b", "-----", 0, None)),
            "a is the only version",
        ),
    ] {
        assert!(said.contains(expected), "{said}");
        assert!(!said.contains("is the cheapest"), "{said}");
    }
    assert_eq!(recommendation(vec![version("a", "S", 1, None)]), "");
}
