//! Cuts the journal of scripted runs at every entry, and resumes each from there.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;

use super::fixtures::{NOW, request, stored};
use super::simulation::{ACTIONS, NOT_SIMULATED, ROUNDS, STEPS, Script, calling};
use crate::conversation::{Finish, Reply, Usage};
use crate::harness::Reach;
use crate::run::{Ending, Entry, Fact, Pull, Run, Status};

const DOWNTIME: Duration = Duration::from_secs(90);

#[test]
fn a_run_that_is_cut_at_any_entry_reaches_the_same_outcome() {
    for (name, status, script) in scripts() {
        let whole = script.start().finish();
        assert_eq!(whole.run.status(), status, "{name}");
        let json = serde_json::to_string(&whole.run.entries).unwrap();
        let journal: Vec<Entry> = serde_json::from_str(&json).unwrap();
        for cut in 0..=journal.len() {
            let (thread, crashed_at) = match cut.checked_sub(1) {
                Some(last) => (&whole.thread_history[last], journal[last].at),
                None => (&script.thread, NOW),
            };
            let resumed = script.resume(&journal[..cut], thread.clone(), crashed_at + DOWNTIME);
            let resumed = resumed.finish();
            let place = format!("{name}, cut at entry {cut}");
            assert_eq!(
                Outcome::of(&resumed.run),
                Outcome::of(&whole.run),
                "{place}"
            );
            assert_eq!(resumed.thread, whole.thread, "{place}");
        }
    }
}

#[test]
fn the_scripts_cover_every_kind_of_round_step_and_action() {
    let mut unseen = BTreeSet::from_iter([ROUNDS, STEPS, ACTIONS].concat());
    for (_, _, script) in scripts() {
        unseen = &unseen - &script.start().finish().seen;
    }
    assert_eq!(
        unseen,
        BTreeSet::from(NOT_SIMULATED),
        "add a script that meets these"
    );
}

#[test]
fn a_command_whose_result_was_lost_is_not_run_again() {
    let script = chat_request_that_becomes_a_pull_request();
    let whole = script.start().finish();
    let announced = whole
        .run
        .facts()
        .position(|fact| matches!(fact, Fact::CallBegan));
    let journal = &whole.run.entries[..=announced.unwrap()];
    let resumed = script
        .resume(journal, whole.thread.clone(), whole.now)
        .finish();
    assert!(!resumed.seen.contains("Action::RunCommand"));
    let mut results = resumed.run.results();
    assert!(results.any(|result| result.output.contains("its outcome is unknown")));
}

/// All that people can see of a run that has ended, and all that it cost.
#[derive(Debug, PartialEq)]
struct Outcome {
    ending: Option<Ending>,
    best_answer_and_diff: Option<(String, String)>,
    errors: Vec<f64>,
    pull: Option<Pull>,
    goal: Vec<String>,
    questions: u32,
    commands_begun: usize,
    usage: Usage,
    subagents: Vec<Outcome>,
}

impl Outcome {
    fn of(run: &Run) -> Self {
        Self {
            ending: run.ending.clone(),
            best_answer_and_diff: run
                .best()
                .map(|best| (best.answer.clone(), best.diff.clone())),
            errors: run.errors(),
            pull: run.publishing.proposed.clone(),
            goal: run.thread_goal.criteria.clone(),
            questions: run.questions.asked,
            commands_begun: run
                .facts()
                .filter(|fact| matches!(fact, Fact::CallBegan))
                .count(),
            usage: run.usage,
            subagents: run.subagents.runs.iter().map(Self::of).collect(),
        }
    }
}

/// Each script has a name, and the status that it ends with.
fn scripts() -> Vec<(&'static str, Status, Script)> {
    let goal = Script {
        request: request("/goal Shorten the guide."),
        ..Script::default()
    };
    let never_passes = Script {
        failed_attempts: usize::MAX,
        ..Script::default()
    };
    let outage = Script {
        model_faults: usize::MAX,
        ..Script::default()
    };
    let mut fallback = Script {
        model_faults: 2,
        ..Script::default()
    };
    fallback.harness.fallback = fallback.harness.model.clone();
    vec![
        (
            "chat",
            Status::Passed,
            chat_request_that_becomes_a_pull_request(),
        ),
        ("engine", Status::Passed, engine_with_hooks_and_no_rubric()),
        ("gated engine", Status::Passed, metered_engine_with_a_gate()),
        ("sub-agents", Status::Passed, Script::with_two_subagents()),
        ("reads", Status::Passed, Script::with_two_reads()),
        ("webhook", Status::Passed, Script::with_webhook_at_cap()),
        ("goal", Status::Passed, goal),
        ("never passes", Status::Unmet, never_passes),
        ("outage", Status::Dead, outage),
        ("fallback", Status::Passed, fallback),
    ]
}

fn chat_request_that_becomes_a_pull_request() -> Script {
    let tools = [
        ("read_file", Reach::Workspace),
        ("fetch_url", Reach::Sources),
        ("run_cmd", Reach::Anywhere),
    ];
    let calls = tools.each_ref().map(|(name, _)| (*name, json!({})));
    let cut_off = Reply {
        finish: Finish::CutOff,
        ..calling(&calls[..1])
    };
    let mut script = Script {
        replies: vec![cut_off, calling(&calls)],
        model_faults: 1,
        failed_attempts: 1,
        ..Script::default()
    };
    script.request.intent = Some("It asks for a change to the docs.".into());
    script.request.origin = stored(json!({ "slack": {
        "channel": "C1", "ts": "1.0", "thread_ts": "1.0",
        "files": [{ "name": "a.txt", "media_type": "text/plain", "size": 2 }],
    }}));
    let harness = &mut script.harness;
    harness.reaches = tools.map(|(name, reach)| (name.to_owned(), reach)).into();
    harness.workspace_config.repo_choices = stored(json!(["acme/*"]));
    harness.approvals.tools = vec!["run_cmd".into()];
    harness.approvals.publish = true;
    script
}

fn metered_engine_with_a_gate() -> Script {
    let mut script = Script {
        failed_attempts: 1,
        ..Script::default()
    };
    script.harness.engine =
        stored(json!({ "command": ["engine"], "protocol": "acp", "model": "main" }));
    script.harness.engine_model = script.harness.model.clone();
    script.harness.approvals.commands = stored(json!(["^git push"]));
    script
}

fn engine_with_hooks_and_no_rubric() -> Script {
    let mut script = Script::default();
    script.harness.rubric = None;
    script.harness.engine = stored(json!({ "command": ["engine"] }));
    script.harness.extensions.hooks = stored(json!([
        { "on": "before_run", "command": ["true"] },
        { "on": "before_model", "command": ["true"] },
        { "on": "after_run", "command": ["true"] },
    ]));
    script
}
