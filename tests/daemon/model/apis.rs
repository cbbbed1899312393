//! The model APIs, the fallback model, and replies that are too deep or too large.

use serde_json::json;

use crate::assert_has;
use crate::support::model::{
    self, Answer, calls, fails, fails_criteria, in_order, reads, says, writes,
};
use crate::support::oversized::{DEEP, deep_json, deep_markdown};
use crate::support::slack::{message, reply};
use crate::support::{AGENT, ON_GITHUB, ON_SLACK, RUBRIC, World};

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
        world.model.judges(|call| {
            fails_criteria(
                if call.last_user_message().contains(r#""answer": "First.""#) {
                    &["tone"]
                } else {
                    &[]
                },
            )
        });
        world.start().await;
        for number in 1..=2 {
            world.send(reply(1, number, "Look.")).await;
            assert_eq!(world.slack.next_reply(1).await, "Second.", "{api}");
        }

        let run = world.runs().await.remove(0);
        let model_calls = world.model.agent_calls();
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
            model_calls[1].results,
            ["README.md\ndocs/install.md", "Error: there is no file none"]
        );
        assert_has!(model_calls[3].body, "Second.");
        assert!(
            model_calls
                .iter()
                .all(|call| (&call.system, &call.body["tools"])
                    == (&model_calls[0].system, &model_calls[0].body["tools"]))
        );
        assert_eq!(
            model_calls[0].body["cache_control"].is_object(),
            api == "anthropic"
        );
        assert_eq!(
            model_calls[0].body["store"] == false,
            api == "openai-responses"
        );
        world.finish().await;
    }
}

#[tokio::test]
async fn the_fallback_starts_the_attempt_again_and_judges_too() {
    let mut world = World::new().await;
    world.configure(&format!(
        "models.spare = {{ api = 'anthropic', name = 'spare', base_url = '{}/model/v1', api_key = '{}' }}",
        world.fakes_url,
        model::KEY
    ));
    world.agent(&format!("{AGENT}fallback = 'spare'"));
    world.rubric(RUBRIC);
    world
        .model
        .acts(|call| match (call.body["model"] == "spare", call.turn) {
            (false, 0) => writes("a.md", "From the first attempt."),
            (false, 1) => says("First."),
            (false, 2) => writes("a.md", "Half done."),
            (false, _) => fails(503, json!("down")),
            (true, 0) => reads("a.md"),
            (true, _) => says("Second."),
        });
    world.model.judges(|call| {
        fails_criteria(if call.body["model"] == "spare" {
            &[]
        } else {
            &["tone"]
        })
    });
    assert_eq!(world.run_task().await["errors"], json!([1.0, 0.0]));
    let last = world.model.agent_calls().pop().unwrap();
    assert_eq!(
        last.results[..],
        ["1\tFrom the first attempt.".to_owned()][..]
    );
    assert_eq!(last.body["messages"][1]["content"], "First.");
    assert_has!(last.last_user_message(), "About tone.");
}

#[tokio::test]
async fn replies_of_a_model_that_are_too_deep_or_too_large() {
    let mut world = World::new().await;
    world.configure("worker.max_retries = 0");
    world.agent(&format!("{AGENT}{ON_SLACK}{ON_GITHUB}"));
    world.rubric(RUBRIC);
    world.start_capped().await;
    let raw = |body: String| Answer::Http {
        status: 200,
        headers: Vec::new(),
        body,
    };
    for (body, why) in [
        (deep_json(), "no chat completion"),
        (" ".repeat((64 << 20) + 1), "sent more than"),
    ] {
        let dead = world.run_capped([raw(body)]).await;
        assert_eq!(dead["status"], "dead");
        assert_has!(dead["stop_reason"], why);
    }

    world
        .model
        .judges(in_order([says(deep_json()), fails_criteria(&[])]));
    let passed = world
        .run_capped([calls("read_file", deep_json()), says("Done.")])
        .await;
    assert_has!(
        world.model.agent_calls().pop().unwrap().results[0],
        "recursion limit"
    );
    assert_eq!(passed["status"], "passed");
    assert_eq!(world.model.judge_calls().len(), 2);

    world.model.judges(|_| says("{}"));
    world.send(message(1, "/goal Be done.")).await;
    world.slack.next_reply(1).await;
    assert_eq!(world.runs().await.pop().unwrap()["stop"], "no_goal");
    assert_eq!(world.model.judge_calls().len(), 2 + 6);

    world.model.judges(|_| fails_criteria(&[]));
    for (number, markdown) in (2..).zip(deep_markdown(DEEP / 5)) {
        world
            .model
            .script([says(format!("{markdown}\n\nThe end."))]);
        world
            .send(message(number, &format!("Nest {number}.")))
            .await;
        while !world.slack.next_reply(number).await.contains("The end.") {}
    }
    world.finish().await;
}
