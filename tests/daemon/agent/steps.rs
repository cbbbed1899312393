//! The loop of model calls and tool calls, and the limits that end it.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{
    Answer, ModelCall, calls, fails, fails_criteria, held, in_order, reads, says,
};
use crate::support::slack::message;
use crate::support::{AGENT, RUBRIC, World, text};

fn ending(run: &Value) -> [String; 2] {
    [text(&run["status"]), text(&run["stop"])]
}

#[tokio::test]
async fn a_bad_call_goes_back_to_the_model() {
    let world = World::new().await;
    world.agent("model = 'main'\nrepo = { path = '../../repo' }");
    let cases = [
        ("read_file", "{\"path", "not valid JSON"),
        ("read_file", "[]", "must be a JSON object"),
        ("read_file", "{}", "missing field `path`"),
        ("read_file", r#"{"path":7}"#, "path: invalid type"),
        (
            "read_file",
            r#"{"path":"a","lines":2}"#,
            "unknown field `lines`",
        ),
        (
            "read_file",
            r#"{"path":"a","start_line":0}"#,
            "start_line: invalid value",
        ),
        (
            "shell",
            "{}",
            "unknown tool `shell`; you have list_files, read_file, search",
        ),
        (
            "write_file",
            r#"{"path":"a","content":"b"}"#,
            "unknown tool `write_file`",
        ),
    ];
    world.model.script([
        Answer::Calls(
            cases
                .map(|(tool, arguments, _)| (tool.into(), arguments.into()))
                .into(),
        ),
        says("Sorry."),
    ]);
    assert_eq!(ending(&world.run_task().await), ["done", "answered"]);
    let results = world.model.calls().remove(1).results;
    assert_eq!(results.len(), cases.len());
    for (result, (_, _, expected)) in results.iter().zip(cases) {
        assert_has!(result, "Error: ", expected);
    }
}

#[tokio::test]
async fn a_repeated_call_gets_one_warning_and_then_a_named_stop() {
    let mut world = World::new().await;
    world.model.acts(|_| reads("README.md"));
    world.start().await;
    world.send(message(1, "work")).await;
    assert_has!(
        world.slack.next_reply(1).await,
        "repeated the same `read_file` call"
    );
    let warnings = |call: &ModelCall| {
        call.user_messages
            .iter()
            .filter(|said| said.starts_with("Warning"))
            .count()
    };
    assert_eq!(
        world.model.calls().iter().map(warnings).collect::<Vec<_>>(),
        [0, 0, 0, 1]
    );
    assert_eq!(ending(&world.runs().await[0]), ["dead", "repeated_call"]);
    world.finish().await;
}

#[tokio::test]
async fn each_limit_stops_a_run_by_name() {
    for (limit, stop, model_calls) in [
        ("steps = 3", "step_limit", 3),
        ("tokens = 200", "token_limit", 2),
        ("time = '3s'", "time_limit", 5),
    ] {
        let world = World::new().await;
        world.agent(&format!("{AGENT}[limits]\n{limit}"));
        world.model.acts(|call| {
            if call.turn < 4 {
                reads(&call.turn.to_string())
            } else {
                held(says("Too late."))
            }
        });
        let run = world.run_task().await;
        assert_eq!(ending(&run), ["dead", stop]);
        assert_eq!(world.model.calls().len(), model_calls);
        if stop == "time_limit" {
            // The call that was cut off took nearly all of the time.
            let steps = run["steps"].as_array().unwrap().iter();
            let worked_ms: u64 = steps.filter_map(|step| step["duration_ms"].as_u64()).sum();
            assert!(worked_ms >= 2_500, "{run:#}");
        }
    }
}

#[tokio::test]
async fn the_limit_on_steps_is_on_by_default() {
    let world = World::new().await;
    world
        .model
        .acts(|call| calls("list_files", json!({ "glob": call.turn.to_string() })));
    assert_eq!(ending(&world.run_task().await), ["dead", "step_limit"]);
    assert_eq!(world.model.calls().len(), 200);
}

#[tokio::test]
async fn a_run_that_is_stopped_still_answers_with_its_best_attempt() {
    let world = World::new().await;
    world.rubric(RUBRIC);
    let is_full = fails(400, json!({ "code": "context_length_exceeded" }));
    world.model.acts(in_order(
        [vec![says("A fair try.")], vec![is_full; 9]].concat(),
    ));
    world.model.judges(|_| fails_criteria(&["tone"]));
    let run = world.run_task().await;
    assert_eq!(ending(&run), ["unmet", "context_full"]);
    assert_has!(
        run["reply"],
        "A fair try.",
        "`tone`",
        "outgrew the model's context"
    );
}
