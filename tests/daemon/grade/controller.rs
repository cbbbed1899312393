//! The policies that decide whether another attempt is worth making.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::assert_has;
use crate::support::model::{fails_criteria, held, says, writes};
use crate::support::slack::message;
use crate::support::{AGENT, ON_SLACK, RUBRIC, Signal, World, text};

#[tokio::test]
async fn a_policy_stops_a_stuck_run_and_the_reply_and_the_trace_say_why() {
    let mut world = World::new().await;
    world.agent(&format!(
        "{AGENT}policy = {{ name = 'Patience', attempts = 1 }}\n{ON_SLACK}"
    ));
    world.rubric("[[criteria]]\nid = 'links'\nlinks = ['**/*.md']");
    let attempts = ["[a](x.md) [b](y.md)", "[a](x.md)", "[c](z.md)"]
        .into_iter()
        .enumerate();
    let turns = attempts
        .flat_map(|(index, page)| [writes("new.md", page), says(format!("Answer {index}."))]);
    world.model.script(turns.collect::<Vec<_>>());
    world.start().await;
    world.send(message(1, "go")).await;
    let story = "stopped after 3 attempts: 2, 1, 1 links broken, no longer improving";
    assert_has!(world.slack.next_reply(1).await, story, "Answer 1.");
    assert_has!(
        world
            .cli(&["runs", "show", &world.run_id(0).await])
            .await
            .stdout,
        format!("unmet: {story}")
    );
    let run = &world.runs().await[0];
    assert_eq!(
        json!([run["stop"], run["best_index"], run["stop_reason"]]),
        json!(["stalled", 1, story])
    );
    world.finish().await;
}

#[tokio::test]
async fn adaptive_learns_from_finished_runs_and_a_resumed_run_keeps_its_decision() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.agent(&format!(
        "{AGENT}max_attempts = 3\npolicy = {{ name = 'adaptive', explore = 0 }}\n{ON_SLACK}"
    ));
    world.rubric(RUBRIC);
    world.model.judges(|_| fails_criteria(&["tone"]));
    world.model.acts(|call| {
        if call.user_messages[0] == "slow" && call.turn == 1 {
            held(says("No."))
        } else {
            says("No.")
        }
    });
    world.start().await;
    world.send(message(1, "slow")).await;
    world.model.until_called(3).await;
    for number in 2..=10 {
        world.send(message(number, &format!("task {number}"))).await;
        world.slack.next_reply(number).await;
    }
    world.stop(Signal::KILL).await;
    world.model.release();
    world.start().await;
    world.slack.next_reply(1).await;
    let runs = world.runs().await;
    let attempts: Vec<_> = runs
        .iter()
        .map(|run| run["errors"].as_array().unwrap().len())
        .collect();
    assert_eq!(attempts, [2, 3, 3, 3, 3, 3, 3, 3, 3, 1]);
    assert_has!(
        world
            .cli(&["runs", "show", &text(&runs[9]["id"])])
            .await
            .stdout,
        "is not worth its cost"
    );

    let scores = world
        .json(&["controller", "replay", "--summary", "--agent", "docs"])
        .await;
    let fixed = scores
        .iter()
        .find(|score| score["policy"] == "fixed")
        .unwrap();
    assert_eq!(
        json!([fixed["cases"], fixed["attempts"], fixed["cost"]]),
        json!([10, 27, 27.0 * 220.0])
    );
    assert_eq!(
        world.json(&["spend", "--by", "agent"]).await[0]["attempts_saved_by_policy"],
        3
    );
    world.finish().await;
}

#[tokio::test]
async fn replay_answers_each_line_at_once_and_a_bad_one_too() {
    let world = World::new().await;
    let mut command = world.command(&["controller", "replay", "--policy", "LoopGain", "-"]);
    let mut replay = command.stdin(Stdio::piped()).spawn().unwrap();
    let mut input = replay.stdin.take().unwrap();
    let mut answers = BufReader::new(replay.stdout.take().unwrap()).lines();
    let mut ask = async |line: &str| {
        input
            .write_all(format!("{line}\r\n\r\n").as_bytes())
            .await
            .unwrap();
        answers
            .next_line()
            .await
            .unwrap()
            .unwrap()
            .parse::<Value>()
            .unwrap()
    };
    assert_eq!(
        ask("\u{feff}{\"errors\": [[\"a\", \"b\"], 3, -1]}").await,
        json!({
            "states": ["FAST_CONVERGE", "DIVERGING"], "outcome": "diverged", "iterations_used": 2, "best_index": 0,
            "best_error": 2.0, "reason": "stopped after 2 attempts: 2, 3, getting worse", "savings_vs_fixed_cap": 8,
        })
    );
    assert_has!(
        ask(r#"{"errors": [2, -1]}"#).await["error"],
        "line 3",
        "0 or above"
    );
    assert_has!(ask("errors").await["error"], "not JSON");
    assert_has!(
        ask(r#"{"errors": [1], "max_iterations": 0}"#).await["error"],
        "1 or more"
    );
    assert_eq!(ask(r#"{"errors": []}"#).await["best_index"], -1);
    assert_eq!(
        ask(r#"{"errors": [true, false]}"#).await["outcome"],
        "converged"
    );
    assert_eq!(
        ask(r#"{"errors": [0], "target_error": null}"#).await["outcome"],
        "in_progress"
    );
    drop(input);
    assert_eq!(replay.wait().await.unwrap().code(), Some(2));
}

#[tokio::test]
async fn replay_learns_each_workload_from_its_own_history_and_scores_every_policy() {
    let world = World::new().await;
    world.write(
        "history",
        "{\"workload\": \"stuck\", \"errors\": [2, 2, 2, 2]}\n".repeat(10),
    );
    let case = |workload| json!({ "workload": workload, "errors": [2, 2, 2, 0, 5], "costs": [1, 1, 1, 2, 5] });
    world.write("cases", format!("{}\n{}", case("stuck"), case("new")));
    let [history, cases] = ["history", "cases"].map(|name| world.path(name).display().to_string());
    let played = world
        .json(&["controller", "replay", "--history", &history, &cases])
        .await;
    assert_eq!(
        [&played[0]["iterations_used"], &played[1]["iterations_used"]],
        [1, 4]
    );
    insta::assert_snapshot!(
        world
            .cli(&[
                "controller",
                "replay",
                "--summary",
                "--history",
                &history,
                &cases
            ])
            .await
            .stdout
    );
    for (policy, complaint) in [
        ("patiense", "nearest is `patience`"),
        ("{ name = 'adaptive', explore = 2 }", "from 0 to 1"),
    ] {
        assert_has!(
            world
                .cli(&["controller", "replay", "--policy", policy, &cases])
                .await
                .stderr,
            complaint
        );
    }
}
