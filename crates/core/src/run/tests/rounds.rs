//! What a worker is told to do next: for sub-agents, at an ending, and after a fault.

use std::time::Duration;

use serde_json::json;

use super::fixtures::{NOW, attempt, harness, run, stored};
use super::simulation::{MAX_RETRIES, STEP_TIME, Script};
use crate::conversation::{ToolCall, Usage};
use crate::fault::Fault;
use crate::harness::{Check, Command, Criterion, Harness, Rubric};
use crate::run::{Action, Fact, FailedTry, Halt, Head, Job, Round, Run, Status, Stop, Subject};

const SECOND: Duration = Duration::from_secs(1);
const CALL_MODEL: Action<'_> = Action::CallModel { within: SECOND };

fn record(run: &mut Run, lineage: &[usize], fact: Fact) {
    run.record(lineage, fact, NOW, Duration::ZERO).unwrap();
}

fn with_open_subagents(script: &Script) -> Run {
    let whole = script.start().finish().run;
    let spawned = whole
        .facts()
        .position(|fact| matches!(fact, Fact::Spawned(_)));
    Run::fold(whole.request.clone(), &whole.entries[..=spawned.unwrap()]).unwrap()
}

fn fail(
    run: &Run,
    harness: &Harness,
    action: Action<'_>,
    fault: Fault,
    usage: Usage,
) -> Result<Fact, Stop> {
    let job = Job {
        lineage: Vec::new(),
        harness,
        action,
    };
    let at = NOW;
    run.after_fault(&job, FailedTry { fault, usage, at }, MAX_RETRIES, 1.0)
}

fn bad_key() -> Fault {
    Fault::permanent("the key was refused", "Replace it.")
}

#[test]
fn a_run_parks_only_when_all_of_its_subagents_wait_and_until_the_first_wakes() {
    let script = Script::with_two_subagents();
    let mut run = with_open_subagents(&script);
    let round_at = |run: &Run, now| run.next_round(&script.harness, &Head::default(), now);
    let at_work = |run: &Run, now| match round_at(run, now) {
        Round::Perform(jobs) => Vec::from_iter(jobs.into_iter().map(|job| job.lineage)),
        other => panic!("{other:?}"),
    };
    let waits = |seconds| Fact::Waiting {
        until: NOW + SECOND * seconds,
        why: String::new(),
    };
    assert_eq!(at_work(&run, NOW), [[0], [1]]);
    record(&mut run, &[0], waits(9));
    assert_eq!(at_work(&run, NOW), [[1]]);
    record(&mut run, &[1], waits(5));
    assert!(matches!(round_at(&run, NOW), Round::Park { until } if until == NOW + SECOND * 5));
    assert_eq!(at_work(&run, NOW + SECOND * 5), [[1]]);
    assert_eq!(at_work(&run, NOW + SECOND * 9), [[0], [1]]);
}

#[test]
fn subagents_halt_when_their_parents_allowance_is_used_up() {
    let mut few_tokens = Script::with_two_subagents();
    few_tokens.harness.limits.tokens = 10.try_into().unwrap();
    let mut little_time = Script::with_two_subagents();
    little_time.harness.limits.time = STEP_TIME * 3;
    for (script, halt) in [
        (few_tokens, Halt::TokenLimit),
        (little_time, Halt::TimeLimit),
    ] {
        let children = script.start().finish().run.subagents.runs;
        let stops = Vec::from_iter(children.into_iter().map(|child| child.ending.unwrap().stop));
        assert_eq!(stops, vec![Stop::Halted(halt); 2]);
    }
}

#[test]
fn a_change_is_approved_and_published_before_its_run_ends() {
    let mut script = Script::default();
    script.harness.workspace_config.repo = stored(json!({ "github": "acme/docs" }));
    script.harness.engine = stored(json!({ "command": ["engine"] }));
    script.harness.approvals.publish = true;
    let run = script.start().finish().run;
    let facts = Vec::from_iter(run.facts());
    let [
        ..,
        Fact::Asked(question),
        Fact::Answered { .. },
        Fact::PublishingDecided(Stop::Passed),
        Fact::Pushed(_),
        Fact::Proposed(_),
        Fact::Ended(_),
    ] = facts[..]
    else {
        panic!("{facts:#?}");
    };
    assert!(matches!(question.subject, Subject::Publishing { .. }));

    let graded = Run::fold(run.request.clone(), &run.entries[..facts.len() - 6]).unwrap();
    let cancel = Stop::Cancelled { by: "lead".into() };
    assert!(matches!(
        graded.ending_round(cancel, &script.harness),
        Round::End(_)
    ));

    script.request.is_dry = true;
    let dry = script.start().finish().run;
    assert_eq!((dry.questions.asked, dry.publishing.pushed), (0, None));
}

#[test]
fn an_attempt_that_a_hook_failed_is_never_delivered() {
    let mut facts = attempt("rude", 1);
    if let Fact::Graded { grades, .. } = &mut facts[2] {
        grades[0].id = Criterion::HOOK.into();
    }
    let run = run(facts);
    let harness = harness();
    let Round::End(stop) = run.ending_round(Stop::Halted(Halt::StepLimit), &harness) else {
        panic!("the run does not end");
    };
    assert!(matches!(stop, Stop::Halted(Halt::Hook { .. })));
    assert_eq!(stop.status(&run), Status::Dead);
}

#[test]
fn a_fault_is_retried_after_growing_waits_and_then_stops_the_run() {
    let script = Script {
        model_faults: usize::MAX,
        ..Script::default()
    };
    let run = script.start().finish().run;
    let waits = run.entries.iter().filter_map(|entry| match entry.fact {
        Fact::Faulted { retry_at, .. } => Some((retry_at - entry.at).num_seconds()),
        _ => None,
    });
    assert_eq!(Vec::from_iter(waits), [1, 2, 4]);
    assert!(matches!(run.ending.unwrap().stop, Stop::Failed(_)));
}

#[test]
fn the_fallback_takes_over_once_and_only_from_the_agents_model() {
    let mut harness = harness();
    harness.fallback = harness.model.clone();
    let fail = |run: &Run, action, fault| fail(run, &harness, action, fault, Usage::default());
    let mut run = run([]);
    assert!(matches!(
        fail(&run, CALL_MODEL, bad_key()),
        Ok(Fact::FellBack { .. })
    ));
    assert!(matches!(
        fail(&run, Action::PinCommit, bad_key()),
        Err(Stop::Failed(_))
    ));

    let first = fail(&run, CALL_MODEL, Fault::transient("down")).unwrap();
    let with_jitter = NOW + Duration::from_millis(1250);
    assert!(matches!(first, Fact::Faulted { retry_at, .. } if retry_at == with_jitter));
    record(&mut run, &[], first);
    let second = fail(&run, CALL_MODEL, Fault::transient("down")).unwrap();
    assert!(matches!(second, Fact::FellBack { .. }));
    record(&mut run, &[], second);
    assert!(matches!(
        fail(&run, CALL_MODEL, bad_key()),
        Err(Stop::Failed(_))
    ));
}

#[test]
fn a_final_fault_loses_nothing_that_was_paid_for() {
    let harness = harness();
    let grade = Action::Grade {
        rubric: &Rubric::default(),
        last_problem: None,
    };
    let outcome = fail(&run([]), &harness, grade, bad_key(), Usage::default());
    assert!(matches!(outcome, Err(Stop::GraderFailed { .. })));

    let engine = Action::RunEngine {
        engine: &stored(json!({ "command": ["engine"] })),
        within: SECOND,
    };
    let used = Usage {
        output: 10,
        ..Usage::default()
    };
    let outcome = fail(&run([]), &harness, engine, bad_key(), used);
    assert!(matches!(outcome, Ok(Fact::EngineRan { answer: Err(_), usage, .. }) if usage == used));
}

#[test]
fn a_deadline_leaves_room_for_commands() {
    let mut rubric = Rubric::default();
    let grading_deadline = |rubric: &Rubric| {
        let last_problem = None;
        Action::Grade {
            rubric,
            last_problem,
        }
        .deadline(SECOND)
    };
    assert_eq!(grading_deadline(&rubric), SECOND);
    let check = Check::Command(Command::plain(stored(json!(["true"]))));
    rubric
        .criteria
        .push(Criterion::plain("tests".into(), check));
    assert_eq!(grading_deadline(&rubric), SECOND * 12);

    let call = ToolCall {
        id: None,
        name: "run_cmd".into(),
        arguments: String::new(),
    };
    assert_eq!(Action::RunCommand(call).deadline(SECOND), Duration::MAX);
    assert_eq!(CALL_MODEL.deadline(SECOND), SECOND);
}
