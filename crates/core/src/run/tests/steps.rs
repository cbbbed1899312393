//! The step that follows a given series of facts.

use std::time::Duration;

use super::fixtures::{NOW, attempt, go_on, harness, reply, returned, run, told};
use crate::conversation::{Finish, Usage};
use crate::run::{Action, Ending, Fact, Halt, Notice, Status, Step, Stop};

#[test]
fn an_attempt_that_was_not_graded_never_displaces_one_that_was() {
    let misgraded = Fact::VerdictUnreadable {
        reply: String::new(),
        problem: "p".into(),
        usage: Usage::default(),
    };
    let second = attempt("second", 0)
        .into_iter()
        .take(2)
        .chain(vec![misgraded; 3]);
    let run = run(attempt("first", 1).into_iter().chain(go_on()).chain(second));
    assert_eq!(
        run.next(&harness(), NOW),
        Step::End(Stop::GraderFailed {
            problem: "p".into()
        })
    );
    assert_eq!(
        (run.errors(), run.best().unwrap().answer.as_str()),
        (vec![1.0], "first")
    );
}

#[test]
fn every_call_is_answered_before_a_warning_or_a_stop() {
    let harness = harness();
    let turn = || [reply("", 2, Finish::Complete), returned(), returned()];
    let three_turns = || [turn(), turn(), turn()].into_iter().flatten();
    assert!(matches!(
        run(three_turns().take(8)).next(&harness, NOW),
        Step::Do(Action::CallTool(_))
    ));
    assert_eq!(
        run(three_turns()).next(&harness, NOW),
        Step::Do(Action::TellModel(Notice::Repeating { tool: "f".into() }))
    );
    let stuck = run(three_turns().chain([told()]).chain(turn()));
    assert_eq!(
        stuck.next(&harness, NOW),
        Step::End(Stop::Halted(Halt::RepeatedCall { tool: "f".into() }))
    );
}

#[test]
fn calls_in_a_cut_off_or_declined_reply_do_not_run() {
    let harness = harness();
    for finish in [Finish::CutOff, Finish::Declined] {
        assert!(matches!(
            run([reply("", 1, finish)]).next(&harness, NOW),
            Step::Do(Action::DenyCall(..))
        ));
    }
    let declined = run([reply("", 1, Finish::Declined), returned()]);
    assert_eq!(
        declined.next(&harness, NOW),
        Step::End(Stop::Halted(Halt::ModelDeclined))
    );
}

#[test]
fn three_unusable_replies_in_a_row_stop_the_run() {
    let facts = [
        reply("half", 0, Finish::CutOff),
        told(),
        reply(" ", 0, Finish::Complete),
        told(),
        reply("half", 0, Finish::CutOff),
    ];
    assert_eq!(
        run(facts).next(&harness(), NOW),
        Step::End(Stop::Halted(Halt::UnusableReplies))
    );
}

#[test]
fn a_fault_waits_until_its_time_and_then_repeats_the_step() {
    let harness = harness();
    let until = NOW + Duration::from_secs(5);
    let run = run([Fact::Faulted {
        cause: String::new(),
        retry_at: until,
        usage: Usage::default(),
    }]);
    assert_eq!(
        (run.status(), run.next(&harness, NOW)),
        (Status::Waiting, Step::Wait { until })
    );
    assert!(matches!(
        run.next(&harness, until),
        Step::Do(Action::ReadDiscussion)
    ));
}

#[test]
fn entries_name_their_attempt_and_model_call() {
    let run = run([reply("", 1, Finish::Complete), returned()]
        .into_iter()
        .chain(attempt("a", 1))
        .chain(go_on())
        .chain(attempt("b", 0)));
    let paths: Vec<_> = run
        .entries
        .iter()
        .map(|entry| entry.path.as_slice())
        .skip(2)
        .collect();
    assert_eq!(
        paths,
        [
            &[][..],
            &[1, 1],
            &[1, 1],
            &[1, 2],
            &[1],
            &[1],
            &[1],
            &[1],
            &[2, 1],
            &[2],
            &[2]
        ]
    );
}

#[test]
fn an_entry_out_of_place_is_an_error() {
    let ended = Fact::Ended(Ending {
        status: Status::Done,
        stop: Stop::Answered,
        reply: None,
    });
    assert!(
        run([])
            .record(&[], returned(), NOW, Duration::ZERO)
            .is_err()
    );
    assert!(
        run([])
            .record(
                &[],
                Fact::Reopened { by: String::new() },
                NOW,
                Duration::ZERO
            )
            .is_err()
    );
    assert!(
        run([ended.clone()])
            .record(&[], ended, NOW, Duration::ZERO)
            .is_err()
    );
}
