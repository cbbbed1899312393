//! What `run_cmd` takes, and how much of its output the model can read.

use serde_json::json;

use crate::assert_has;
use crate::support::model::{self, Answer, calls, reads, says};
use crate::support::slack::{message, ts};
use crate::support::{AGENT, ON_SLACK, World, text};

fn shell(script: &str) -> Answer {
    calls("run_cmd", json!({ "command": script }))
}

async fn results(world: &World, script: impl Into<Vec<Answer>>) -> Vec<String> {
    let mut script = script.into();
    script.push(says("Done."));
    world.model.script(script);
    world.run_task().await;
    world.model.agent_calls().pop().unwrap().results
}

#[tokio::test]
async fn a_string_goes_to_the_shell_and_its_record_and_hooks_have_a_list() {
    let world = World::new().await;
    let hook = r#"grep -qF '"command":["sh","-c",'"#;
    world.agent(&format!(
        "{AGENT}[[hooks]]\non = 'before_tool'\ncommand = ['sh', '-c', {}]",
        json!(hook)
    ));
    let script = "cd docs && seq 500 | cat";
    world
        .model
        .script([shell(script), shell(" "), says("Done.")]);
    let run = world.run_task().await;
    let results = world.model.agent_calls().pop().unwrap().results;
    let numbers: String = (1..=500).map(|number| format!("\n{number}")).collect();
    assert_eq!(results[0], format!("exit code 0\n--- stdout ---{numbers}"));
    assert_has!(results[1], "must name a program");
    assert_eq!(
        run["commands"][0]["command"].as_array().unwrap()[1..],
        ["-c", script]
    );
    assert_has!(
        run["commands"][0]["stdout_tail"],
        "...truncated 400 lines..."
    );
}

#[tokio::test]
async fn a_gated_command_in_the_middle_of_a_string_waits() {
    let mut world = World::new().await;
    world.agent(&format!(
        "{AGENT}{ON_SLACK}[approvals]\napprovers = ['slack:U0LEAD']\ncommands = ['^touch deployed']"
    ));
    world
        .model
        .script([shell("cd docs && touch deployed"), says("Done.")]);
    world.start().await;
    world.send(message(1, "Go.")).await;
    let question = world.slack.next_post(json!(ts(1))).await;
    assert_has!(
        question["blocks"][0]["text"],
        "Approval needed",
        "touch deployed"
    );
    world.press(&question, "U0LEAD", "reject").await;
    assert_eq!(world.slack.next_reply(1).await, "Done.");
    assert_has!(world.model.calls()[1].results[0], "rejected");
    world.finish().await;
}

#[tokio::test]
async fn long_output_is_redacted_whole_and_can_be_paged_and_searched() {
    let world = World::new().await;
    world.commit_files(&[("leak", &format!("middle {} password=hunter2\n", model::KEY))]);
    let read = |arguments| calls("read_result", arguments);
    let results = results(
        &world,
        [
            shell("seq 30000; cat leak; seq 30001 60000"),
            read(json!({ "number": 1, "pattern": "^middle", "context": 1 })),
            read(json!({ "number": 1, "offset": 168_921 })),
            read(json!({ "number": 1, "pattern": "(" })),
            shell("seq 1000000"),
            read(json!({ "number": 5, "pattern": "not kept|^500000$" })),
            read(json!({ "number": 5, "offset": 2_000_000 })),
        ],
    )
    .await;
    assert!(results[0].len() < 30_200 && results[0].ends_with("\n60000"));
    assert_has!(
        results[0],
        "\n1\n2\n",
        "read_result, number 1, with offset 10000"
    );
    let line = "middle [redacted] password=[redacted]";
    assert_eq!(
        results[1],
        format!("168915- 30000\n168921: {line}\n168959- 30001")
    );
    assert!(results[2].starts_with(line));
    assert_has!(results[3], "the pattern is not valid");
    assert!(results[5].contains("bytes were not kept") && !results[5].contains("500000"));
    assert_has!(results[6], "that result has only 1048");
}

#[tokio::test]
async fn an_absolute_path_that_a_command_printed_works() {
    for sandbox in ["", "sandbox.namespaces = false"] {
        let mut world = World::new().await;
        world.configure(sandbox);
        world.model.acts(|call| {
            let top = call
                .results
                .first()
                .and_then(|result| result.lines().last());
            match (call.turn, top.unwrap_or_default()) {
                (0, _) => shell("pwd"),
                (1, top) => reads(&format!("{top}/README.md")),
                (2, top) => calls(
                    "run_cmd",
                    json!({ "command": "ls", "cwd": format!("{top}/docs") }),
                ),
                (3, top) => reads(&format!("{top}/../certificates.pem")),
                _ => says("Done."),
            }
        });
        world.run_task().await;
        let results = world.model.agent_calls().pop().unwrap().results;
        assert_has!(results[0], "\n/");
        assert_has!(results[1], "1\t# Widget");
        assert_has!(results[2], "install.md");
        assert_has!(results[3], "is outside the workspace");
    }
}

#[tokio::test]
async fn a_skills_script_runs_and_stays_out_of_the_change() {
    let world = World::new().await;
    let skill = "agents/docs/skills/greet";
    world.write(
        &format!("{skill}/SKILL.md"),
        "---\ndescription: Greets.\n---\nRun scripts/greet.sh.",
    );
    world.write(
        &format!("{skill}/scripts/greet.sh"),
        "#!/bin/sh\ncat $(dirname $0)/../*.txt > greeting\n",
    );
    world.write(&format!("{skill}/words.txt"), "Hello.\n");
    world.model.script([
        shell("$SKILLS/greet/scripts/greet.sh"),
        shell("echo changed > $SKILLS/greet/words.txt"),
        says("Done."),
    ]);
    let diff = text(&world.run_task().await["diff"]);
    let last = world.model.agent_calls().pop().unwrap();
    assert_has!(last.system, "$SKILLS/<name>/");
    assert_eq!(last.results[0], "exit code 0");
    assert_has!(last.results[1], "exit code 1", "words.txt");
    assert!(
        diff.contains("+Hello.") && !diff.contains("greet.sh"),
        "{diff}"
    );
}
