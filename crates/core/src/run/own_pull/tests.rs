use super::*;

fn at(minutes: i64) -> Timestamp {
    Timestamp::UNIX_EPOCH + TimeDelta::minutes(minutes)
}

fn opened() -> OwnPull {
    let request = Request::direct("docs", "test", "1", "Private words.".into(), false, at(0));
    let pull = Pull {
        repo: "acme/docs".to_owned().try_into().unwrap(),
        number: 7,
        url: String::new(),
        branch: "ratchetd/docs/1".into(),
        base: "main".into(),
        is_fork: false,
        is_draft: false,
    };
    OwnPull::opened_by(&Run::new(request), &pull, "h0", at(0))
}

/// Each name starts with `-` if it failed, `?` if it is pending and `+` if it passed.
fn results(checks: &[&str]) -> CheckResults {
    let named = |sign| {
        let names = checks.iter().filter_map(|check| check.strip_prefix(sign));
        names.map(str::to_owned).collect()
    };
    CheckResults {
        failed: named('-'),
        pending: named('?'),
        passed: named('+'),
        failures_id: String::new(),
    }
}

fn sighting(head: &str, condition: Condition) -> Sighting {
    Sighting {
        state: PullState::Open,
        base: "main".into(),
        head: head.into(),
        condition: Some(condition),
    }
}

fn ci(head: &str, checks: &[&str], on_base: &[&str]) -> Sighting {
    let checks = results(checks);
    let on_base = results(on_base);
    sighting(head, Condition::Mergeable { checks, on_base })
}

/// Looks as a watcher does on a forge that runs nothing again, and takes the chores.
fn look(pull: &mut OwnPull, seen: &Sighting, minute: i64) -> Vec<Chore> {
    if !pull.see(seen, at(minute)).is_empty() {
        pull.note_rerun_refused();
        pull.see(seen, at(minute));
    }
    std::mem::take(&mut pull.chores)
}

fn count_fixes(chores: &[Chore]) -> usize {
    let is_fix = |chore: &&Chore| matches!(chore, Chore::Fix { .. });
    chores.iter().filter(is_fix).count()
}

#[test]
fn a_quick_check_that_passes_first_does_not_prolong_a_row_of_fixes() {
    let mut pull = opened();
    let mut chores = Vec::new();
    for round in 0..20 {
        let head = format!("h{round}");
        chores.extend(look(&mut pull, &ci(&head, &["+lint"], &[]), round));
        chores.extend(look(&mut pull, &ci(&head, &["+lint", "-test"], &[]), round));
    }
    assert_eq!((count_fixes(&chores), chores.len()), (3, 4));
}

#[test]
fn fixes_end_even_if_ci_passes_between_them() {
    let mut pull = opened();
    let mut chores = Vec::new();
    for round in 0..40 {
        let check = if round % 2 == 0 { "-test" } else { "+test" };
        let seen = ci(&format!("h{round}"), &[check], &[]);
        chores.extend(look(&mut pull, &seen, round));
    }
    assert_eq!((count_fixes(&chores), chores.len()), (10, 11));
}

#[test]
fn a_check_that_never_ends_holds_a_fix_up_for_half_an_hour() {
    let mut pull = opened();
    let seen = ci("h0", &["-test", "?approval"], &[]);
    assert_eq!(look(&mut pull, &seen, 1), []);
    assert_eq!(look(&mut pull, &seen, 30), []);
    assert_eq!(count_fixes(&look(&mut pull, &seen, 31)), 1);
}

#[test]
fn a_failure_stays_the_bases_after_the_base_is_fixed() {
    let mut pull = opened();
    let failed = ["-CI / test (pull_request)"];
    let on_base = |check| ci("h0", &failed, &[check]);
    assert_eq!(look(&mut pull, &on_base("?CI / test (push)"), 1), []);
    let checks = vec!["CI / test (pull_request)".to_owned()];
    assert_eq!(
        look(&mut pull, &on_base("-CI / test (push)"), 2),
        [Chore::Tell(PullNews::FailsOnBaseToo { checks })]
    );
    assert_eq!(look(&mut pull, &on_base("+CI / test (push)"), 3), []);
}

#[test]
fn merges_of_the_base_are_bounded() {
    let mut pull = opened();
    let mut chores = Vec::new();
    for round in 0..20 {
        let conflicts = Condition::Conflicts {
            is_resolvable: true,
        };
        let seen = sighting(&format!("h{round}"), conflicts);
        chores.extend(look(&mut pull, &seen, round));
    }
    assert_eq!(chores[5..], [Chore::Tell(PullNews::StillConflicts)]);
}

#[test]
fn looks_become_rarer_while_nothing_changes() {
    let mut pull = opened();
    for (minute, next) in [(1, 2), (100, 110), (10_000, 10_030)] {
        look(&mut pull, &ci("h0", &[], &[]), minute);
        assert_eq!(pull.next_look(TimeDelta::minutes(1)), Some(at(next)));
    }
}

#[test]
fn giving_up_on_ci_a_second_time_is_told_too() {
    let mut pull = opened();
    let mut chores = Vec::new();
    for round in 0..12 {
        let check = if round == 5 { "+test" } else { "-test" };
        let seen = ci(&format!("h{round}"), &[check], &[]);
        chores.extend(look(&mut pull, &seen, round));
    }
    chores.retain(|chore| matches!(chore, Chore::Tell(_)));
    let gave_up = |tries| {
        let checks = vec!["test".to_owned()];
        Chore::Tell(PullNews::StillFails { checks, tries })
    };
    assert_eq!(chores, [gave_up(3), gave_up(6)]);
}

#[test]
fn each_conflict_that_is_given_up_on_is_told_once() {
    let mut pull = opened();
    let conflicts = Condition::Conflicts {
        is_resolvable: false,
    };
    let seen = sighting("h0", conflicts);
    let again = PullNews::ConflictsAgain { episode: 1 };
    for news in [PullNews::StillConflicts, again] {
        assert_eq!(look(&mut pull, &seen, 1), [Chore::Tell(news)]);
        assert_eq!(look(&mut pull, &seen, 1), []);
        assert_eq!(look(&mut pull, &ci("h0", &[], &[]), 1), []);
    }
}
