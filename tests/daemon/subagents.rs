use serde_json::json;

use crate::assert_has;
use crate::support::model::{self, Answer, calls, fails_criteria, held, reads, says, writes};
use crate::support::slack::{message, reply, ts};
use crate::support::{AGENT, ON_SLACK, RUBRIC, Signal, World, eventually, text};

const READER: &str = "model = 'main'\ntools = ['read_file']\n";

/// `docs`, with the sub-agent `helper`.
async fn family(parent: &str, helper: &str) -> World {
    let world = World::new().await;
    world.agent(&format!(
        "{AGENT}subagents = ['helper']\n{parent}\n{ON_SLACK}"
    ));
    world.write("agents/helper/agent.toml", helper);
    world.write("agents/helper/prompt.md", "You help.");
    world
}

fn hands(tasks: &[&str]) -> Answer {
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

fn is_helper(asked: &model::Asked) -> bool {
    asked.system.starts_with("You help.")
}

#[tokio::test]
async fn readers_work_at_once_with_a_fresh_context_and_resume_after_a_crash() {
    let mut world = family("", READER).await;
    world
        .model
        .acts(|asked| match (is_helper(asked), asked.turn) {
            (false, 0) => hands(&["Left.", "Right."]),
            (false, _) => says(asked.results.join(" ")),
            (true, 0) => reads("README.md"),
            (true, _) => held(says(format!("Did {}", asked.said[0]))),
        });
    world.start().await;
    world.send(message(1, "Fix it.")).await;
    world.model.until_asked(5).await;
    world.stop(Signal::KILL).await;
    world.model.release();
    world.start().await;
    assert_eq!(world.slack.next_reply(1).await, "Did Left. Did Right.");

    let asked = world.model.asked();
    assert_eq!(
        asked.iter().map(|asked| asked.turn).collect::<Vec<_>>(),
        [0, 0, 0, 1, 1, 1, 1, 1]
    );
    assert_has!(asked[3].results[0], "# Widget");
    assert!(
        !asked[1].body.to_string().contains("Fix it.")
            && !asked[1].body.to_string().contains("write_file")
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
    let mut world = family(gate, "model = 'main'\ntools = ['write_file']").await;
    world.write("agents/helper/rubric.toml", RUBRIC);
    world.model.judges(model::Fake::in_order([
        fails_criteria(&["tone"]),
        fails_criteria(&[]),
    ]));
    world
        .model
        .acts(|asked| match (is_helper(asked), asked.turn) {
            (false, 0) => hands(&["Write."]),
            (false, 1) => reads("a.md"),
            (false, _) => says(asked.results.join("\n")),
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
    let mut world = family(approvers, &helper).await;
    world.write(
        "agents/helper/rubric.toml",
        "[[criteria]]\nid = 'voice'\nhuman = 'It sounds like us.'",
    );
    world
        .model
        .acts(|asked| match (is_helper(asked), asked.turn) {
            (false, 0) => hands(&["Write."]),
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
async fn a_stop_reaches_them() {
    let mut world = family("", READER).await;
    world.model.acts(|asked| {
        if is_helper(asked) {
            held(says("Too late."))
        } else {
            hands(&["Left.", "Right."])
        }
    });
    world.start().await;
    world.send(message(1, "Fix it.")).await;
    world.model.until_asked(3).await;
    world.send(reply(1, 2, "stop")).await;
    assert_has!(world.slack.next_reply(1).await, "cancelled");
    world.finish().await;
}

#[tokio::test]
async fn they_spend_their_parents_budget() {
    let world = family("limits.tokens = 400", READER).await;
    world.model.acts(|asked| {
        if is_helper(asked) {
            reads(&format!("{}.md", asked.turn))
        } else {
            hands(&["Read on."])
        }
    });
    assert_has!(text(&world.run_task().await["reply"]), "token");
    assert_eq!(world.model.asked().len(), 4);
}

#[tokio::test]
async fn they_nest_two_deep_and_no_more() {
    let world = family("", &format!("{READER}subagents = ['helper']")).await;
    world.model.acts(|asked| match asked.turn {
        0 => calls("task", json!({ "agent": "helper", "task": "Pass it on." })),
        _ => says(format!("({})", asked.results[0])),
    });
    let reply = text(&world.run_task().await["reply"]);
    assert!(reply.starts_with("(((Error"), "{reply}");
}

#[tokio::test]
async fn a_quick_ones_reply_is_stored_and_charged_before_a_slow_one_ends() {
    for is_crash in [true, false] {
        let mut world = family("", READER).await;
        world
            .model
            .acts(|asked| match (is_helper(asked), asked.turn) {
                (false, 0) => hands(&["Quick.", "Slow."]),
                (false, _) => says(asked.results.join(" ")),
                (true, _) if asked.said[0] == "Quick." => says("First."),
                (true, _) => held(says("Second.")),
            });
        world.start().await;
        world.send(message(1, "Fix it.")).await;
        let id = world.run_id(0).await;
        eventually("the quick reply to be stored", async || {
            let run = world.json(&["runs", "show", &id]).await.remove(0);
            (run["tokens"]["output"] == 20).then_some(())
        })
        .await;
        if is_crash {
            world.stop(Signal::KILL).await;
            world.model.release();
            world.start().await;
            assert_eq!(world.slack.next_reply(1).await, "First. Second.");
            let asked = world.model.asked();
            assert_eq!(asked.iter().filter(|it| it.said[0] == "Quick.").count(), 1);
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
    let world = family("", "model = 'main'\ntools = ['write_file']").await;
    world.write(
        "agents/helper/rubric.toml",
        format!("{RUBRIC}[[criteria]]\nid = 'scope'\nscope = ['docs/**']\n[[criteria]]\nid = 'both'\ncommand = ['cat', 'parent.md', 'docs/a.md']"),
    );
    world
        .model
        .acts(|asked| match (is_helper(asked), asked.turn) {
            (false, 0) => writes("parent.md", "By the parent.\n"),
            (false, 1) => hands(&["Write."]),
            (false, _) => says(&asked.results[1]),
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
