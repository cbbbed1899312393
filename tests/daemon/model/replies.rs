//! Replies that are not a plain, whole answer.

use serde_json::json;

use crate::assert_has;
use crate::support::model::{calls, fails, in_order, says, sends};
use crate::support::slack::message;
use crate::support::{World, with};

#[tokio::test]
async fn a_reply_that_is_all_thinking_is_not_sent_back() {
    let thinking = json!({ "type": "thinking", "thinking": "Hm.", "signature": "s" });
    let text = json!({ "type": "text", "text": "Half" });
    for content in [json!([thinking]), json!([text, thinking])] {
        let mut world = World::new().await;
        world.configure("models.main.api = 'anthropic'");
        let cut_off = sends(json!({ "content": content, "stop_reason": "max_tokens" }));
        world.model.acts(in_order([cut_off, says("Whole.")]));
        assert_eq!(world.run_task().await["reply"], "Whole.");
    }
}

#[tokio::test]
async fn reasoning_that_was_not_stored_is_not_referred_to() {
    let mut world = World::new().await;
    world.configure("models.main.api = 'openai-responses'");
    let reasoning = json!({ "type": "reasoning", "id": "rs_1", "summary": [] });
    let call = json!({ "type": "function_call", "id": "fc_1", "call_id": "c", "name": "list_files", "arguments": "{}" });
    let first = sends(json!({ "status": "completed", "output": [reasoning, call] }));
    world.model.acts(in_order([first, says("Done.")]));
    assert_eq!(world.run_task().await["reply"], "Done.");
    assert!(!world.model.calls()[1].body.to_string().contains("fc_1"));
}

#[tokio::test]
async fn an_answer_that_was_broken_off_is_not_the_answer() {
    let ending = |reason| {
        sends(
            json!({ "choices": [{ "message": { "content": "Half of" }, "finish_reason": reason }] }),
        )
    };
    let bad_call = json!({ "type": "invalid_request_error", "code": "tool_use_failed", "message": "Failed to call a function." });
    for first in [
        ending("model_length"),
        ending("insufficient_system_resource"),
        fails(400, bad_call),
    ] {
        let world = World::new().await;
        world.model.acts(in_order([first, says("Whole.")]));
        assert_eq!(world.run_task().await["reply"], "Whole.");
    }
}

#[tokio::test]
async fn reasoning_and_call_markup_are_never_the_answer() {
    for api in ["openai-chat", "openai-responses", "anthropic"] {
        let mut world = World::new().await;
        world.configure(&format!("models.main.api = '{api}'"));
        world.model.script([
            says("I will look.\n<tool_call>\n<function=read_file>\n<parameter=path>\nREADME.md\n</parameter>\n</function>\n</tool_call>"),
            says("The user wants a fix, so I say so.\n</think>\n\nIt is fixed."),
        ]);
        assert_eq!(world.run_task().await["reply"], "It is fixed.", "{api}");
        assert_has!(
            world.model.calls()[1].last_user_message(),
            "Result of your read_file call"
        );
    }
}

#[tokio::test]
async fn an_image_that_would_be_refused_is_left_out_and_the_model_is_told() {
    for api in ["anthropic", "openai-responses", "openai-chat"] {
        let mut world = World::new().await;
        world.configure(&format!("models.main = {{ api = '{api}', images = true }}"));
        world.model.acts(|call| match call.images.len() {
            0 => says("I cannot see them."),
            _ => fails(400, json!({ "message": "Could not process image" })),
        });
        world.start().await;
        let file = |name| json!({ "name": name, "mimetype": "image/png", "size": 9, "url_private": format!("{}/slack/files/{name}", world.fakes_url) });
        let files =
            json!({ "subtype": "file_share", "files": [file("tall.png"), file("shot.png")] });
        world.send(with(message(1, "See."), files)).await;
        assert_eq!(world.slack.next_reply(1).await, "I cannot see them.");
        let calls = world.model.calls();
        assert_eq!(calls[0].images.len(), 1);
        assert_has!(calls[0].body, "it is 1024 by 9000 pixels");
        assert_has!(calls[1].body, "the model's server refused the images");
        world.finish().await;
    }
}

#[tokio::test]
async fn a_summary_that_is_all_reasoning_is_asked_for_again() {
    let world = World::new().await;
    world.model.acts(in_order([
        calls("list_files", "{}"),
        fails(400, json!({ "code": "context_length_exceeded" })),
        says("<think>Let me think"),
        fails(400, json!({ "code": "context_length_exceeded" })),
        says("I listed the files."),
        says("Done."),
    ]));
    assert_eq!(world.run_task().await["reply"], "Done.");
    assert_has!(
        world.model.calls()[5].last_user_message(),
        "I listed the files."
    );
}

#[tokio::test]
async fn a_first_request_that_is_over_the_accounts_limit_says_so() {
    let world = World::new().await;
    let message = "Request too large for m on tokens per min (TPM): Limit 300, Requested 900.";
    world
        .model
        .script([fails(429, json!({ "message": message }))]);
    assert_has!(world.run_task().await["stop_reason"], "Limit 300");
    assert_eq!(world.model.calls().len(), 1);
}
