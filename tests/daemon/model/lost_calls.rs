//! Calls that are cut off: by the server, by silence or by a person. Each is paid for, so each is counted.

use std::time::Duration;

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::streams::as_text;
use crate::support::model::{Answer, fails, held, in_order, says, sends};
use crate::support::slack::{message, reply};
use crate::support::{AGENT, World};

fn chunk(content: &str) -> String {
    as_text(&[json!({ "choices": [{ "delta": { "content": content } }] })])
}

#[tokio::test]
async fn a_stream_that_is_cut_off_counts_against_the_budget() {
    let mut world = World::new().await;
    world.configure("models.main = { api = 'anthropic', price = { input = 1, output = 10 } }");
    world.agent(&format!("{AGENT}limits.usd = 1.5"));
    let usage = json!({ "input_tokens": 1_000_000, "output_tokens": 1 });
    let events = [
        json!({ "type": "message_start", "message": { "usage": usage } }),
        json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "text", "text": "" } }),
        json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "text_delta", "text": "four".repeat(1_000) } }),
    ];
    world.model.acts(move |_| sends(as_text(&events)));
    let run = world.run_task().await;
    assert_eq!(
        run["tokens"],
        json!({ "input": 2_000_000, "cached_input": 0, "cache_write": 0, "output": 2_000, "estimated": true })
    );
    assert_eq!(run["cost_usd"], 2.02);
    assert_eq!(world.model.calls().len(), 2);
}

#[tokio::test]
async fn a_refusal_costs_nothing() {
    let world = World::new().await;
    let overloaded = json!({ "type": "overloaded_error" });
    let in_stream = sends(as_text(&[json!({ "error": overloaded })]));
    world
        .model
        .acts(in_order([fails(529, overloaded), in_stream, says("Done.")]));
    assert_eq!(
        world.run_task().await["tokens"],
        json!({ "input": 60, "cached_input": 40, "cache_write": 0, "output": 10, "estimated": false })
    );
}

#[tokio::test]
async fn a_cancelled_call_is_counted() {
    let mut world = World::new().await;
    world.model.script([held(says("Too late."))]);
    world.start().await;
    world.send(message(1, "Think.")).await;
    world.model.until_called(1).await;
    world.send(reply(1, 2, "stop")).await;
    assert_has!(world.slack.next_reply(1).await, "cancelled");
    let tokens = world.runs().await[0]["tokens"].take();
    let sent_bytes = world.model.calls()[0].body.to_string().len() as u64;
    assert!(
        (sent_bytes / 8..sent_bytes / 4).contains(&tokens["input"].as_u64().unwrap()),
        "{tokens}"
    );
    assert_eq!(tokens["estimated"], true);
    world.finish().await;
}

#[tokio::test]
async fn the_time_out_is_on_silence_and_comments_do_not_break_it() {
    let mut world = World::new().await;
    world.configure("models.main.timeout = '3s'\nworker.max_retries = 0");
    let gap = Duration::from_millis(200);
    let mut chunks = vec![chunk("a"); 20];
    chunks.push(as_text(&[Value::Null]));
    world.model.script([Answer::Trickle {
        chunks,
        gap,
        then_hangs: false,
    }]);
    assert_eq!(world.run_task().await["reply"], "a".repeat(20));

    let mut chunks = vec![": still there\n\n".to_owned(); 10_000];
    chunks.insert(0, chunk("Half of it"));
    world.model.script([Answer::Trickle {
        chunks,
        gap,
        then_hangs: true,
    }]);
    let dead = world.run_task().await;
    assert_has!(dead["stop_reason"], "it was silent for 3s");
    assert_eq!(dead["tokens"]["output"], 3);
}
