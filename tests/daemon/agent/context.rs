//! What goes into a prompt, and how a long run stays within its context.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{calls, fails, fails_criteria, in_order, reads, says, writes};
use crate::support::oversized::longest_run;
use crate::support::slack::{message, reply, ts};
use crate::support::{AGENT, ON_SLACK, RUBRIC, World, text};

const CONTEXT_TOKENS: usize = 16_000;

/// Returns how often the model refused a request as too long.
async fn three_hundred_steps(model_settings: &str) -> usize {
    let mut world = World::new().await;
    world.configure(model_settings);
    for page in 0..300 {
        world.write(
            &format!("repo/{page}.md"),
            format!("line of page {page}\n").repeat(60),
        );
    }
    world.commit("repo");
    world.agent(&format!(
        "{}limits.steps = 400",
        AGENT.replace("'search'", "'todo'")
    ));
    world.rubric(RUBRIC);
    world
        .model
        .judges(in_order([fails_criteria(&["tone"]), fails_criteria(&[])]));
    let is_too_long = |body: &Value| body.to_string().len() / 4 > CONTEXT_TOKENS;
    let mut step = 0;
    world.model.acts(move |call| {
        if is_too_long(&call.body) {
            return fails(
                400,
                json!({ "code": "context_length_exceeded", "message": "The context is too long." }),
            );
        }
        if call.body["tools"].is_null() {
            return says(format!("I have made {step} steps."));
        }
        step += 1;
        match step {
            1 => calls(
                "todo",
                json!({ "items": [{ "text": "Read every page", "status": "pending" }] }),
            ),
            2 => says("Too soon."),
            ..300 => reads(&format!("{step}.md")),
            _ => says("Done."),
        }
    });
    let run = world.run_task().await;
    assert_eq!(run["status"], "passed", "{}", run["reply"]);

    let (refused, taken): (Vec<_>, Vec<_>) = world
        .model
        .agent_calls()
        .into_iter()
        .partition(|call| is_too_long(&call.body));
    let turns: Vec<_> = taken
        .iter()
        .filter(|call| !call.body["tools"].is_null())
        .collect();
    assert_eq!(turns.len(), 300);
    for pair in turns.windows(2) {
        let [before, after] =
            [pair[0], pair[1]].map(|call| call.body["messages"].as_array().unwrap());
        assert!(
            after.starts_with(before) || after.len() == 2,
            "an earlier turn was edited"
        );
    }
    assert_has!(
        turns[299].user_messages[0],
        "I have made",
        "Fix the docs.",
        "It is polite.",
        "Read every page",
        "About tone."
    );
    assert!(
        !world
            .model
            .judge_calls()
            .iter()
            .any(|call| is_too_long(&call.body))
    );
    refused.len()
}

#[tokio::test]
async fn three_hundred_steps_fit_a_small_context_that_is_stated() {
    assert_eq!(
        three_hundred_steps(&format!("models.main.context_tokens = {CONTEXT_TOKENS}")).await,
        0
    );
}

#[tokio::test]
async fn three_hundred_steps_fit_a_small_context_that_is_learned_from_one_refusal() {
    assert_eq!(three_hundred_steps("").await, 1);
}

#[tokio::test]
async fn a_bulky_result_is_paged() {
    let mut world = World::new().await;
    world.configure("models.main.context_tokens = 16000");
    world.write(
        "repo/long.md",
        (0..1_500)
            .map(|line| format!("line {line}\n"))
            .collect::<String>(),
    );
    world.commit("repo");
    world.model.script([
        reads("long.md"),
        calls("read_result", json!({ "number": 1, "offset": 12_000 })),
        says("Done."),
    ]);
    world.run_task().await;
    let results = world.model.agent_calls().pop().unwrap().results;
    assert!(
        results[0].len() < 8_000 && results[0].contains("read_result"),
        "{}",
        results[0]
    );
    assert!(
        results[1].contains("line ") && !results[1].contains("line 1\n"),
        "{}",
        results[1]
    );
}

#[tokio::test]
async fn state_is_kept_for_the_thread_and_stays_out_of_the_change() {
    let world = World::new().await;
    world.agent(&AGENT.replace("'search'", "'update_state'"));
    world.model.script([
        calls("update_state", json!({ "content": "Page 3 is next." })),
        writes("a.md", "A"),
        says("Done."),
    ]);
    let first = world
        .json(&["run", "docs", "Begin.", "--thread", "one"])
        .await
        .remove(0);
    assert!(!text(&first["diff"]).contains("STATE"));
    world.model.script([says("Done.")]);
    for (thread, is_told) in [("one", true), ("two", false)] {
        world
            .json(&["run", "docs", "Go on.", "--thread", thread])
            .await;
        assert_eq!(
            world
                .model
                .agent_calls()
                .pop()
                .unwrap()
                .last_user_message()
                .contains("Page 3 is next."),
            is_told
        );
    }
}

#[tokio::test]
async fn a_skills_body_comes_on_demand_and_conventions_come_from_the_repository() {
    let world = World::new().await;
    let skill = "\u{feff}---\r\nname: release\r\ndescription: >\r\n  How to cut\r\n  a release.\r\n---\r\nTag it first.\r\n";
    world.write("agents/docs/skills/release/SKILL.md", skill);
    world.write(
        "agents/docs/skills/release/references/tags.md",
        "Tags start with v.",
    );
    world.write("agents/docs/tools/search.md", "Our own words.\n");
    world.write("repo/AGENTS.md", "Use British spelling.");
    world.commit("repo");
    let read = |file: Value| calls("read_skill", json!({ "name": "release", "file": file }));
    world.model.script([
        read(Value::Null),
        read(json!("references/tags.md")),
        read(json!("../../agent.toml")),
        says("Done."),
    ]);
    world.run_task().await;
    let last = world.model.agent_calls().pop().unwrap();
    assert!(
        last.system.contains("- release: How to cut a release.") && !last.system.contains("Tag it")
    );
    assert_has!(last.repository, "Use British spelling.");
    assert_has!(last.body["tools"], "\"Our own words.\"");
    assert_has!(last.results[0], "Tag it first.");
    assert_eq!(
        last.results[1..],
        [
            "Tags start with v.",
            "Error: its files are: references/tags.md"
        ]
    );
}

#[tokio::test]
async fn what_goes_into_a_prompt_is_cut() {
    let mut world = World::new().await;
    let hook = r#"printf '{"context": "%s"}' $(head -c 21000 /dev/zero | tr '\0' H)"#;
    world.agent(&format!(
        "{AGENT}subagents = ['helper']\n{ON_SLACK}[[hooks]]\non = 'after_tool'\ncommand = ['sh', '-c', {}]",
        json!(hook)
    ));
    world.write("agents/helper/agent.toml", "model = 'main'");
    world.write("agents/helper/prompt.md", "P".repeat(400));
    world.write(
        "agents/docs/skills/long/SKILL.md",
        format!("---\ndescription: {}\n---\nA.", "S".repeat(2_000)),
    );
    world.write("repo/AGENTS.md", "C".repeat(33_000));
    world.commit("repo");
    world.start_capped().await;

    world.model.acts(
        |call| match (call.user_messages[0].contains("Talk."), call.turn) {
            (true, _) => says("R".repeat(21_000)),
            (false, 0) => calls("task", json!({ "agent": "helper", "task": "Talk." })),
            (false, _) => says("Done."),
        },
    );
    world.send(message(100, "Delegate.")).await;
    world.slack.next_reply(100).await;
    let prompt = world.model.calls().pop().unwrap().body;
    let lengths = ['P', 'S', 'C', 'R', 'H'].map(|letter| longest_run(letter, &prompt));
    assert_eq!(lengths, [300, 1_024, 32_000, 20_000, 20_000]);

    // Twenty-one short turns are too many, and eight long ones too large.
    world.model.script([says("Done.")]);
    for (thread, turns, length, kept) in [(200, 21, 10, 20), (300, 8, 9_000, 7)] {
        for number in thread..=thread + turns {
            world
                .send(reply(
                    thread,
                    number,
                    &format!("{number} {}", "Q".repeat(length)),
                ))
                .await;
            world.slack.next_post(json!(ts(thread))).await;
        }
        let said = world.model.calls().pop().unwrap().user_messages;
        assert_eq!(said.len(), kept + 1);
        assert!(
            said[0].starts_with(&(thread + 1).to_string()) && longest_run('Q', &said[0]) <= 8_000
        );
    }
    world.finish().await;
}
