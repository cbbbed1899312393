use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{self, Answer, calls, fails, fails_criteria, held, reads, says};
use crate::support::slack::{message, reply};
use crate::support::{AGENT, RUBRIC, World, text};

fn ending(run: &Value) -> [String; 2] {
    [text(&run["status"]), text(&run["stop"])]
}

#[tokio::test]
async fn each_api_carries_a_graded_conversation_and_its_cost() {
    for api in ["openai-chat", "openai-responses", "anthropic"] {
        let mut world = World::new().await;
        world.configure(&format!(
            "models.main = {{ api = '{api}', price = {{ input = 3.0, cached_input = 0.5, output = 15 }} }}"
        ));
        world.rubric(RUBRIC);
        let both = Answer::Calls(vec![
            ("list_files".into(), "{}".into()),
            ("read_file".into(), r#"{"path":"none"}"#.into()),
        ]);
        world.model.script([both, says("First."), says("Second.")]);
        world.model.judges(|asked| {
            fails_criteria(if asked.last_said().contains(r#""answer": "First.""#) {
                &["tone"]
            } else {
                &[]
            })
        });
        world.start().await;
        for number in 1..=2 {
            world.send(reply(1, number, "Look.")).await;
            assert_eq!(world.slack.next_reply(1).await, "Second.", "{api}");
        }

        let (run, asked) = (world.runs().await.remove(0), world.model.agent_calls());
        assert_eq!(
            run["tokens"],
            json!({ "input": 300, "cached_input": 200, "cache_write": 0, "output": 50, "estimated": false })
        );
        assert!(
            (run["cost_usd"].as_f64().unwrap() - (300.0 * 3.0 + 200.0 * 0.5 + 50.0 * 15.0) / 1e6)
                .abs()
                < 1e-12
        );
        assert_eq!(
            asked[1].results,
            ["README.md\ndocs/install.md", "Error: there is no file none"]
        );
        assert_has!(asked[3].body, "Second.");
        assert!(asked.iter().all(|call| (&call.system, &call.body["tools"])
            == (&asked[0].system, &asked[0].body["tools"])));
        assert_eq!(
            asked[0].body["cache_control"].is_object(),
            api == "anthropic"
        );
        assert_eq!(asked[0].body["store"] == false, api == "openai-responses");
    }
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
    let results = world.model.asked().remove(1).results;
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
    let warnings = |asked: &model::Asked| {
        asked
            .said
            .iter()
            .filter(|said| said.starts_with("Warning"))
            .count()
    };
    assert_eq!(
        world.model.asked().iter().map(warnings).collect::<Vec<_>>(),
        [0, 0, 0, 1]
    );
    assert_eq!(ending(&world.runs().await[0]), ["dead", "repeated_call"]);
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
        world.model.acts(|asked| {
            if asked.turn < 4 {
                reads(&asked.turn.to_string())
            } else {
                held(says("Too late."))
            }
        });
        assert_eq!(ending(&world.run_task().await), ["dead", stop]);
        assert_eq!(world.model.asked().len(), model_calls);
    }
}

#[tokio::test]
async fn the_limit_on_steps_is_on_by_default() {
    let world = World::new().await;
    world
        .model
        .acts(|asked| calls("list_files", json!({ "glob": asked.turn.to_string() })));
    assert_eq!(ending(&world.run_task().await), ["dead", "step_limit"]);
    assert_eq!(world.model.asked().len(), 200);
}

#[tokio::test]
async fn a_run_that_is_stopped_still_answers_with_its_best_attempt() {
    let world = World::new().await;
    world.rubric(RUBRIC);
    let is_full = fails(400, json!({ "code": "context_length_exceeded" }));
    world.model.acts(crate::support::model::Fake::in_order(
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
