//! How a thread admits runs, orders them, and applies signals to them.

use std::time::Duration;

use serde_json::json;

use super::fixtures::{NOW, request, run, stored};
use super::simulation::Script;
use crate::event::{Origin, Signal, SignalKind};
use crate::run::{Ending, Fact, Head, Run, RunRef, SignalEffect, Status, Stop};

const HOUR: Duration = Duration::from_secs(3600);

fn ended(stop: Stop) -> Run {
    let status = stop.status(&run([]));
    let reply = None;
    run([Fact::Ended(Ending {
        status,
        stop,
        reply,
    })])
}

fn stored_at(run: &Run, request: u64) -> RunRef {
    RunRef {
        id: run.id.clone(),
        request,
        after: 0,
    }
}

#[test]
fn a_webhook_waits_for_room_before_it_is_authorized_and_a_person_after() {
    let mut script = Script::with_webhook_at_cap();
    let webhook = script.start().finish().run;
    assert!(matches!(webhook.entries[1].fact, Fact::Waiting { until, .. } if until == NOW + HOUR));

    script.request.origin = Origin::Terminal;
    let person = script.start().finish().run;
    assert!(matches!(person.entries[1].fact, Fact::Authorized));
    assert!(person.was_delayed());
    assert_eq!(person.entries[3].at, NOW + HOUR);

    let later = script.resume(&[], script.thread.clone(), NOW + HOUR);
    assert!(!later.finish().run.was_delayed());
}

#[test]
fn a_bot_past_the_cap_is_refused_until_an_operator_retries_it() {
    let mut script = Script::with_webhook_at_cap();
    script.request.origin = stored(json!({ "slack": {
        "channel": "C1", "ts": "1.0", "thread_ts": "1.0", "files": [],
    }}));
    let mut refused = script.start().finish();
    let stop = refused.run.ending.clone().unwrap().stop;
    assert_eq!(stop, Stop::ThreadCapped { per_hour: 1 });
    let is_told = [NOW, NOW + HOUR / 2, NOW + HOUR]
        .map(|now| refused.thread.may_tell_ending(&refused.run, &stop, now));
    assert_eq!(is_told, [true, false, true]);

    let retry = Fact::Reopened { by: "lead".into() };
    refused.run.record(&[], retry, NOW, Duration::ZERO).unwrap();
    let retried = refused.finish();
    assert_eq!(retried.run.status(), Status::Passed);
    assert_eq!(retried.thread.admitted, [NOW]);
}

#[test]
fn a_request_that_was_cancelled_while_it_waited_is_skipped() {
    let run = run([]);
    let mut thread = Head::default();
    thread.dequeue(&stored_at(&run, 5));
    assert!(!thread.take_request(stored_at(&run, 5)));
    assert_eq!((thread.cursor, &thread.current), (5, &None));
    assert!(thread.take_request(stored_at(&run, 6)));
}

#[test]
fn a_retried_run_does_not_displace_a_later_one_as_the_previous_turn() {
    let run = ended(Stop::Answered);
    let mut thread = Head::default();
    thread.take_request(stored_at(&run, 9));
    assert_eq!(thread.finish(&run), Some(9));
    thread.queue_reopened(&run, stored_at(&run, 5));
    thread.take_reopened();
    assert_eq!(thread.finish(&run), Some(5));
    assert_eq!(thread.previous, Some(stored_at(&run, 9)));
}

#[test]
fn a_signal_applies_only_to_its_own_generation_and_to_a_run_in_the_right_state() {
    let effect = |thread: &Head, kind, generation, run: &Run| {
        let signal = Signal {
            run: run.id.clone(),
            request: 5,
            generation,
            kind,
            by: "lead".into(),
        };
        thread.effect_of(&signal, run, &stored_at(run, 5))
    };
    let waiting = Run::new(request("task"));
    let dead = ended(Stop::Damaged);
    let done = ended(Stop::Answered);
    let mut thread = Head::default();
    for (kind, generation, run, expected) in [
        (SignalKind::Cancel, 0, &waiting, SignalEffect::Cancel),
        (SignalKind::Cancel, 1, &waiting, SignalEffect::Ignore),
        (SignalKind::Cancel, 0, &dead, SignalEffect::Ignore),
        (SignalKind::Retry, 0, &dead, SignalEffect::Reopen),
        (SignalKind::Retry, 1, &dead, SignalEffect::Ignore),
        (SignalKind::Retry, 0, &done, SignalEffect::Ignore),
    ] {
        assert_eq!(effect(&thread, kind, generation, run), expected);
    }

    let text = String::new();
    thread.note_fact(&done.id, &Fact::Steered { request: 5, text });
    assert_eq!(
        effect(&thread, SignalKind::Cancel, 0, &waiting),
        SignalEffect::Ignore
    );
}
