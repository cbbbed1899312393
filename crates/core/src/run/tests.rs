use serde_json::json;

use super::*;
use crate::controller::{Policy, Weighing};
use crate::conversation::{Finish, Reply, ToolResult};
use crate::event::Origin;
use crate::harness::{Api, Harness, Limits, ModelSettings, Rubric};
use crate::id::{EventId, ThreadId};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

pub(super) fn harness() -> Harness {
    let model = ModelSettings {
        alias: "main".into(),
        api: Api::Anthropic,
        name: "m".into(),
        base_url: Api::Anthropic.vendor_url(),
        price: None,
        timeout: Duration::from_secs(600),
        stream: false,
        images: true,
        context_tokens: None,
        max_output_tokens: None,
        max_tokens_field: Default::default(),
        temperature: None,
        extra: Default::default(),
    };
    Harness {
        agent: "docs".into(),
        rubric: Some(Rubric {
            judge_model: Some(model.clone()),
            judge_prompt: String::new(),
            skip_judge_on_failure: false,
            ..Rubric::default()
        }),
        model: Some(model),
        engine: None,
        fallback: None,
        system: String::new(),
        tools: Vec::new(),
        reaches: Default::default(),
        extensions: Default::default(),
        descriptions: Default::default(),
        skills: Default::default(),
        subagents: Default::default(),
        memory: Vec::new(),
        approvals: Default::default(),
        follow_up: Default::default(),
        progress_after: Duration::MAX,
        github_command: None,
        texts: Default::default(),
        sources: Default::default(),
        workplace: Default::default(),
        policy: Policy::Fixed,
        max_attempts: 3.try_into().unwrap(),
        limits: Limits::default(),
    }
}

pub(super) fn run(facts: impl IntoIterator<Item = Fact>) -> Run {
    let mut run = Run::new(Request {
        past_limit: None,
        event: EventId::new("terminal", "run", format_args!("1")),
        thread: ThreadId::new("docs", "terminal", format_args!("1")),
        received_at: NOW,
        origin: Origin::Terminal,
        said: None,
        text: "task".into(),
        context: None,
        intent: None,
        is_dry: false,
        post: None,
    });
    let start = [
        Fact::Started {
            repo: None,
            harness: HarnessId::of(""),
            earlier: Vec::new(),
            pull: None,
            goal: Vec::new(),
            is_tainted: false,
        },
        Fact::Authorized,
        Fact::Admitted,
    ];
    for fact in start.into_iter().chain(facts) {
        run.record(&[], fact, NOW, Duration::ZERO).unwrap();
    }
    run
}

fn reply(text: &str, calls: usize, finish: Finish) -> Fact {
    let call = |index| ToolCall {
        id: Some(format!("c{index}")),
        name: "f".into(),
        arguments: json!([index]).to_string(),
    };
    Fact::Replied(Reply {
        raw: Vec::new(),
        text: text.into(),
        calls: (0..calls).map(call).collect(),
        finish,
        usage: Usage::default(),
    })
}

fn returned() -> Fact {
    Fact::ToolReturned {
        memory: None,
        result: ToolResult {
            call_id: None,
            tool: "f".into(),
            output: "same".into(),
            is_error: false,
            gaps: Vec::new(),
            whole: None,
        },
        changes: Changes::new(),
        commands: Vec::new(),
    }
}

fn told() -> Fact {
    Fact::Told {
        text: "hint".into(),
        restored: None,
    }
}

fn go_on() -> [Fact; 2] {
    [Fact::Weighed(Weighing::default()), told()]
}

fn attempt(answer: &str, failures: usize) -> [Fact; 3] {
    let grades = vec![
        Grade {
            id: "a".into(),
            outcome: GradeOutcome::Failed,
            error: 1.0,
            reason: String::new(),
            output: String::new(),
            base_was_red: false,
            by: None,
            proof: Vec::new(),
            is_uncounted: false,
            category: None
        };
        failures
    ];
    [
        reply(answer, 0, Finish::Complete),
        Fact::Attempted {
            diff: String::new(),
        },
        Fact::Graded {
            grades,
            commands: Vec::new(),
            usage: Usage::default(),
            is_last: true,
        },
    ]
}

#[test]
fn an_attempt_that_was_not_graded_never_displaces_one_that_was() {
    let misgraded = Fact::Misgraded {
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
        Step::Do(Action::Call(_))
    ));
    assert_eq!(
        run(three_turns()).next(&harness, NOW),
        Step::Do(Action::Tell(Notice::Repeating { tool: "f".into() }))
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
            Step::Do(Action::Deny(..))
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
    let (harness, until) = (harness(), NOW + Duration::from_secs(5));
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
        Step::Do(Action::Ask { .. })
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
