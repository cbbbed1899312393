//! Tasks that an agent hands to other agents.

use serde_json::json;

use crate::assert_has;
use crate::support::model::{
    Answer, ModelCall, calls, fails_criteria, held, in_order, reads, says, writes,
};
use crate::support::slack::{message, reply, ts};
use crate::support::{AGENT, ON_SLACK, RUBRIC, Signal, World, text, wait_until};

const READER: &str = "model = 'main'\ntools = ['read_file']\n";

/// The agent `docs` gets the sub-agent `helper`. Each argument has settings for one of them.
async fn world_with_helper(parent: &str, helper: &str) -> World {
    let world = World::new().await;
    world.agent(&format!(
        "{AGENT}subagents = ['helper']\n{parent}\n{ON_SLACK}"
    ));
    world.write("agents/helper/agent.toml", helper);
    world.write("agents/helper/prompt.md", "You help.");
    world
}

fn delegates(tasks: &[&str]) -> Answer {
    Answer::Calls(
        tasks
            .iter()
            .map(|task| {
                (
                    "task".into(),
                    json!({ "agent": "helper", "task": task }).to_string(),
                )
            })
            .collect(),
    )
}

fn is_helper(call: &ModelCall) -> bool {
    call.system.starts_with("You help.")
}

#[tokio::test]
async fn readers_work_at_once_with_a_fresh_context_and_resume_after_a_crash() {
    let mut world = world_with_helper("", READER).await;
    world.shorten_lease();
    world.model.acts(|call| match (is_helper(call), call.turn) {
        (false, 0) => delegates(&["Left.", "Right."]),
        (false, _) => says(call.results.join(" ")),
        (true, 0) => reads("README.md"),
        (true, _) => held(says(format!("Did {}", call.user_messages[0]))),
    });
    world.start().await;
    world.send(message(1, "Fix it.")).await;
    world.model.until_called(5).await;
    world.stop(Signal::KILL).await;
    world.model.release();
    world.start().await;
    assert_eq!(world.slack.next_reply(1).await, "Did Left. Did Right.");

    let model_calls = world.model.calls();
    assert_eq!(
        model_calls.iter().map(|call| call.turn).collect::<Vec<_>>(),
        [0, 0, 0, 1, 1, 1, 1, 1]
    );
    assert_has!(model_calls[3].results[0], "# Widget");
    assert!(
        !model_calls[1].body.to_string().contains("Fix it.")
            && !model_calls[1].body.to_string().contains("write_file")
    );
    assert_has!(
        world
            .cli(&["runs", "show", &world.run_id(0).await])
            .await
            .stdout,
        "helper",
        "read_file"
    );
    world.finish().await;
}

#[tokio::test]
async fn a_writer_meets_its_own_rubric_and_its_parents_gate() {
    let gate = "approvals = { tools = ['write_file'], approvers = ['slack:U0LEAD'] }";
    let mut world = world_with_helper(gate, "model = 'main'\ntools = ['write_file']").await;
    world.write("agents/helper/rubric.toml", RUBRIC);
    world
        .model
        .judges(in_order([fails_criteria(&["tone"]), fails_criteria(&[])]));
    world.model.acts(|call| match (is_helper(call), call.turn) {
        (false, 0) => delegates(&["Write."]),
        (false, 1) => reads("a.md"),
        (false, _) => says(call.results.join("\n")),
        (true, 0) => writes("a.md", "By the helper."),
        (true, turn) => says(format!("Summary {turn}.")),
    });
    world.start().await;
    world.send(message(1, "Fix it.")).await;
    let question = world.slack.next_post(json!(ts(1))).await;
    assert_has!(
        question["blocks"][0]["text"],
        "`helper` wants to call `write_file`"
    );
    world.press(&question, "U0LEAD", "approve").await;
    assert_has!(
        world.slack.next_reply(1).await,
        "Summary 2.",
        "it changed a.md",
        "By the helper."
    );
    world.finish().await;
}

#[tokio::test]
async fn a_change_that_a_person_rejected_does_not_reach_the_parent() {
    let approvers = "approvals.approvers = ['slack:U0LEAD']";
    let helper = format!("model = 'main'\ntools = ['write_file']\nmax_attempts = 1\n{approvers}");
    let mut world = world_with_helper(approvers, &helper).await;
    world.write(
        "agents/helper/rubric.toml",
        "[[criteria]]\nid = 'voice'\nhuman = 'It sounds like us.'",
    );
    world.model.acts(|call| match (is_helper(call), call.turn) {
        (false, 0) => delegates(&["Write."]),
        (true, 0) => writes("a.md", "Yo."),
        _ => says("Done."),
    });
    world.start().await;
    world.send(message(1, "Fix it.")).await;
    let question = world.slack.next_post(json!(ts(1))).await;
    world.press(&question, "U0LEAD", "reject").await;
    // A reply would go on to say which files were changed.
    assert_eq!(world.slack.next_reply(1).await, "Done.");
    world.finish().await;
}

#[tokio::test]
async fn a_stop_reaches_the_subagents() {
    let mut world = world_with_helper("", READER).await;
    world.model.acts(|call| {
        if is_helper(call) {
            held(says("Too late."))
        } else {
            delegates(&["Left.", "Right."])
        }
    });
    world.start().await;
    world.send(message(1, "Fix it.")).await;
    world.model.until_called(3).await;
    world.send(reply(1, 2, "stop")).await;
    assert_has!(world.slack.next_reply(1).await, "cancelled");
    world.finish().await;
}

#[tokio::test]
async fn subagents_spend_their_parents_budget() {
    let world = world_with_helper("limits.tokens = 400", READER).await;
    world.model.acts(|call| {
        if is_helper(call) {
            reads(&format!("{}.md", call.turn))
        } else {
            delegates(&["Read on."])
        }
    });
    assert_has!(text(&world.run_task().await["reply"]), "token");
    assert_eq!(world.model.calls().len(), 4);
}

#[tokio::test]
async fn subagents_nest_two_deep_and_no_more() {
    let world = world_with_helper("", &format!("{READER}subagents = ['helper']")).await;
    world.model.acts(|call| match call.turn {
        0 => calls("task", json!({ "agent": "helper", "task": "Pass it on." })),
        _ => says(format!("({})", call.results[0])),
    });
    let reply = text(&world.run_task().await["reply"]);
    assert!(reply.starts_with("(((Error"), "{reply}");
}

#[tokio::test]
async fn a_quick_subagents_reply_is_stored_and_charged_before_a_slow_one_ends() {
    for is_crash in [true, false] {
        let mut world = world_with_helper("", READER).await;
        world.shorten_lease();
        world.model.acts(|call| match (is_helper(call), call.turn) {
            (false, 0) => delegates(&["Quick.", "Slow."]),
            (false, _) => says(call.results.join(" ")),
            (true, _) if call.user_messages[0] == "Quick." => says("First."),
            (true, _) => held(says("Second.")),
        });
        world.start().await;
        world.send(message(1, "Fix it.")).await;
        let id = world.run_id(0).await;
        wait_until("the quick reply to be stored", async || {
            let run = world.json(&["runs", "show", &id]).await.remove(0);
            run["tokens"]["output"] == 20
        })
        .await;
        if is_crash {
            world.stop(Signal::KILL).await;
            world.model.release();
            world.start().await;
            assert_eq!(world.slack.next_reply(1).await, "First. Second.");
            let model_calls = world.model.calls();
            assert_eq!(
                model_calls
                    .iter()
                    .filter(|call| call.user_messages[0] == "Quick.")
                    .count(),
                1
            );
        } else {
            world.send(reply(1, 2, "stop")).await;
            assert_has!(world.slack.next_reply(1).await, "cancelled");
            assert_eq!(world.runs().await[0]["tokens"]["output"], 20);
        }
        world.finish().await;
    }
}

#[tokio::test]
async fn a_writer_is_graded_on_its_own_changes_alone() {
    let world = world_with_helper("", "model = 'main'\ntools = ['write_file']").await;
    world.model.passes_rubric();
    world.write(
        "agents/helper/rubric.toml",
        format!("{RUBRIC}[[criteria]]\nid = 'scope'\nscope = ['docs/**']\n[[criteria]]\nid = 'both'\ncommand = ['cat', 'parent.md', 'docs/a.md']"),
    );
    world.model.acts(|call| match (is_helper(call), call.turn) {
        (false, 0) => writes("parent.md", "By the parent.\n"),
        (false, 1) => delegates(&["Write."]),
        (false, _) => says(&call.results[1]),
        (true, 0) => writes("docs/a.md", "By the helper.\n"),
        (true, _) => says("Written."),
    });
    let reply = text(&world.run_task().await["reply"]);
    assert!(
        reply.starts_with("Written.\n[it changed docs/a.md]"),
        "{reply}"
    );
    let judged = world.model.judge_calls()[0].body.to_string();
    assert!(
        judged.contains("+By the helper.") && !judged.contains("+By the parent."),
        "{judged}"
    );
}
