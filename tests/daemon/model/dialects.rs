//! Servers that refuse a part of the API that they speak.

use serde_json::json;

use crate::assert_has;
use crate::support::model::{Server, fails, fails_criteria, held, in_order, reads, says};
use crate::support::slack::{message, reply};
use crate::support::{AGENT, ON_SLACK, RUBRIC, World};

#[tokio::test]
async fn each_server_carries_a_graded_conversation_and_refuses_each_thing_once() {
    for (server, settings, refusals) in [
        (Server::DeepSeek, "api = 'openai-chat'", 2),
        (Server::Mistral, "api = 'openai-chat'", 1),
        (
            Server::OpenAiWithoutReasoning,
            "api = 'openai-responses'",
            1,
        ),
        (Server::OpenAiUnverified, "max_output_tokens = 900", 2),
        (
            Server::OlderClaude,
            "api = 'anthropic', reasoning_effort = 'low'",
            3,
        ),
    ] {
        let mut world = World::new().await;
        world.configure(&format!("models.main = {{ {settings} }}"));
        world.rubric(RUBRIC);
        world.model.behave_as(server);
        world.model.script([reads("README.md"), says("Done.")]);
        world.model.passes_rubric();
        world.start().await;
        for number in 1..=2 {
            world.send(reply(1, number, "Look.")).await;
            assert_eq!(world.slack.next_reply(1).await, "Done.", "{server:?}");
        }
        assert_eq!(world.statuses().await, ["passed"; 2], "{server:?}");
        assert_eq!(world.model.refusals(), refusals, "{server:?}");
        world.finish().await;
    }
}

#[tokio::test]
async fn an_answer_in_json_mode_is_held_to_its_schema() {
    let mut world = World::new().await;
    world.agent(&format!(
        "{AGENT}{ON_SLACK}intent = 'A request for documentation.'"
    ));
    world.model.behave_as(Server::DeepSeek);
    world.model.echoes();
    world.model.judges(in_order([
        says(json!({ "reason": "It asks.", "request": "yes" })),
        says(json!({ "reason": "It asks.", "is_request": true })),
    ]));
    world.start().await;
    world.send(message(1, "Document it.")).await;
    assert_eq!(world.slack.next_reply(1).await, "Answer to: Document it.");
    let again = world.model.judge_calls().pop().unwrap();
    assert_eq!(
        again.body["response_format"],
        json!({ "type": "json_object" })
    );
    assert_has!(again.last_user_message(), "did not follow the schema");
    assert_eq!(world.runs().await[0]["tokens"]["output"], 30);
    world.finish().await;
}

#[tokio::test]
async fn mistral_takes_a_steering_message_after_a_result() {
    let mut world = World::new().await;
    world.model.behave_as(Server::Mistral);
    world
        .model
        .script([held(reads("README.md")), says("Done.")]);
    world.start().await;
    world.send(message(1, "Look.")).await;
    world.model.until_called(1).await;
    world.send(reply(1, 2, "In French.")).await;
    // The reply to `status` shows that the worker has been nudged about the message before it.
    world.send(reply(1, 3, "status")).await;
    world.slack.next_reply(1).await;
    world.model.release();
    assert_eq!(world.slack.next_reply(1).await, "Done.");
    assert_has!(world.model.calls()[1].last_user_message(), "In French.");
    assert_eq!(world.model.refusals(), 2);
    world.finish().await;
}

#[tokio::test]
async fn a_refusal_that_no_form_cures_ends_the_run_and_teaches_nothing() {
    let mut world = World::new().await;
    world.rubric(RUBRIC);
    world.model.judges(|_| fails_criteria(&[]));
    world.model.acts(|call| match call.last_user_message() {
        "Fail." => fails(400, json!({ "message": "Streaming is not supported." })),
        _ => says("Done."),
    });
    world.start().await;
    world.send(message(1, "Fail.")).await;
    world.slack.next_reply(1).await;
    world.send(message(2, "Work.")).await;
    world.slack.next_reply(2).await;
    let calls = world.model.agent_calls();
    let streams = Vec::from_iter(calls.iter().map(|call| call.body["stream"] == true));
    assert_eq!(streams, [true, false, true]);
    assert_eq!(world.statuses().await, ["dead", "passed"]);
    world.finish().await;
}

#[tokio::test]
async fn reasoning_effort_is_sent_as_each_api_takes_it() {
    for (api, place) in [
        ("openai-chat", "/reasoning_effort"),
        ("openai-responses", "/reasoning/effort"),
        ("anthropic", "/output_config/effort"),
    ] {
        let mut world = World::new().await;
        world.configure(&format!(
            "models.main = {{ api = '{api}', reasoning_effort = 'high' }}"
        ));
        world.model.echoes();
        assert_eq!(world.run_task().await["status"], "done");
        assert_eq!(world.model.calls()[0].body.pointer(place).unwrap(), "high");
    }
}
