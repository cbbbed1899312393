//! How a command is run, recorded, redacted and ended.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{self, calls, runs, says};
use crate::support::slack::message;
use crate::support::{AGENT, RUBRIC, Signal, World, is_running, wait_until, with};

#[tokio::test]
async fn a_command_is_recorded_in_the_journal_and_the_file_and_the_judge_sees_it() {
    let world = World::new().await;
    world.model.passes_rubric();
    world.rubric(RUBRIC);
    let argv = json!([
        "sh",
        "-c",
        "echo \"$0\"; echo err >&2; [ -e tried ] || { touch tried; exit 3; }",
        "$(not; expanded)"
    ]);
    let call = calls(
        "run_cmd",
        json!({ "command": argv, "note": "Why.", "cwd": "docs" }),
    );
    world.model.script([
        call.clone(),
        call,
        calls("run_cmd", json!({ "command": ["no-such-program"] })),
        runs("kill -9 $$"),
        says("Done."),
    ]);
    let records = world.run_task().await["commands"]
        .as_array()
        .unwrap()
        .clone();

    let first = json!({
        "parent_command_id": null, "command": argv, "cwd": "docs", "note": "Why.",
        "exit_code": 3, "error": null, "stdout_tail": "$(not; expanded)\n", "stderr_tail": "err\n",
    });
    assert_eq!(records[0], with(records[0].clone(), first));
    assert!(records[0]["started_at"].is_string() && records[0]["duration_ms"].is_u64());
    assert_eq!(records[1]["parent_command_id"], records[0]["command_id"]);
    assert_eq!(records[1]["exit_code"], 0);
    for (record, why) in records[2..]
        .iter()
        .zip(["could not be started", "signal 9"])
    {
        assert!(record["exit_code"].is_null());
        assert_has!(record["error"], why);
    }
    let logged = world.read("data/feedback_record.jsonl");
    assert_eq!(
        logged
            .lines()
            .map(|line| line.parse().unwrap())
            .collect::<Vec<Value>>(),
        records
    );
    let evidence: Value = world.model.judge_calls()[0]
        .last_user_message()
        .parse()
        .unwrap();
    assert_eq!(
        evidence["commands"]
            .as_array()
            .unwrap()
            .iter()
            .map(|record| &record["exit_code"])
            .collect::<Vec<_>>(),
        [&json!(3), &json!(0), &Value::Null, &Value::Null]
    );
}

#[tokio::test]
async fn the_judge_sees_tool_results_whole() {
    let world = World::new().await;
    world.model.passes_rubric();
    let page = format!(
        "{}the decisive line\n{}",
        "filler\n".repeat(3_000),
        "filler\n".repeat(3_000)
    );
    world.write("repo/long.md", &page);
    world.commit("repo");
    world.rubric(RUBRIC);
    world.model.script([model::reads("long.md"), says("Done.")]);
    world.run_task().await;
    assert!(
        world.model.judge_calls()[0]
            .last_user_message()
            .parse::<Value>()
            .unwrap()["tool_calls"][0]["result"]
            == (1..)
                .zip(page.lines())
                .map(|(number, line)| format!("{number}\t{line}\n"))
                .collect::<String>()
    );
}

#[tokio::test]
async fn a_gigabyte_of_output_costs_little_memory_and_keeps_its_last_line() {
    let mut world = World::new().await;
    world.start().await;
    let (results, _) = world
        .run_scripts(&["head -c 1000000000 /dev/zero; echo; echo the last line"])
        .await;
    assert!(
        results[0].ends_with("...truncated 1 lines...\nthe last line") && results[0].len() < 20_000
    );
    let status = std::fs::read_to_string(format!("/proc/{}/status", world.daemon().pid())).unwrap();
    let peak_kib: u64 = status
        .split("VmHWM:")
        .nth(1)
        .unwrap()
        .split_whitespace()
        .next()
        .unwrap()
        .parse()
        .unwrap();
    assert!(peak_kib < 200_000, "{peak_kib}");
    world.finish().await;
}

#[tokio::test]
async fn output_is_redacted_before_anything_keeps_it() {
    let mut world = World::new().await;
    world.configure(
        "redact = ['ACME-\\d+']\nsecrets.MULTI = \"first-secret-line\\nsecond-secret-line\"",
    );
    world.write(
        "repo/leak",
        format!(
            "first-secret-line\nsecond-secret-line {} ACME-4711 password=hunter2 AKIA{}\n",
            model::KEY,
            "A".repeat(16)
        ),
    );
    world.commit("repo");
    let (results, _) = world
        .run_scripts(&["head -c 5 leak; sleep 0.1; tail -c +6 leak; tail -n 1 leak >&2"])
        .await;
    let line = "[redacted] [redacted] [redacted] password=[redacted] [redacted]";
    assert_eq!(
        results[0],
        format!("exit code 0\n--- stdout ---\n{line}\n--- stderr ---\n{line}")
    );
    let found = std::process::Command::new("grep")
        .args(["-rlE", "--exclude=leak", "secret-line|ACME-4711|hunter2"])
        .arg(world.path("data"))
        .output()
        .unwrap();
    assert_eq!(String::from_utf8(found.stdout).unwrap(), "");
}

#[tokio::test]
async fn a_commands_whole_process_tree_ends_however_the_run_does() {
    for sandbox in ["", "sandbox.namespaces = false", "sandbox = 'off'"] {
        let mut world = World::new().await;
        world.shorten_lease();
        world.configure(sandbox);
        world.start().await;
        for (thread, ending) in (1..).zip(["exit", "cancel", "kill"]) {
            let mark = format!("600.{}", fastrand::u32(..));
            let detached = format!(
                "(setsid sh -c 'trap \"\" TERM HUP; touch $TMPDIR/{thread}; exec sleep {mark}' &); until [ -e $TMPDIR/{thread} ]; do :; done"
            );
            world.model.script([
                runs(&format!(
                    "{detached}; {}",
                    if ending == "exit" {
                        "true"
                    } else {
                        "sleep 600"
                    }
                )),
                says("Done."),
            ]);
            world.send(message(thread, "go")).await;
            if ending != "exit" {
                wait_until("the command", async || is_running(&mark)).await;
            }
            match ending {
                "exit" => assert_eq!(
                    (world.slack.next_reply(thread).await, is_running(&mark)),
                    ("Done.".to_owned(), false)
                ),
                "cancel" => {
                    world.cli(&["runs", "cancel", &world.run_id(1).await]).await;
                    world.slack.expect_replies([thread], "cancelled").await;
                }
                _ => drop(world.stop(Signal::KILL).await),
            }
            wait_until("the tree to end", async || !is_running(&mark)).await;
        }
    }
}

#[tokio::test]
async fn a_command_cut_off_by_a_crash_is_not_repeated_and_the_model_is_told() {
    let mut world = World::new().await;
    world.shorten_lease();
    let mark = format!("600.{}", fastrand::u32(..));
    world.model.script([
        runs("echo kept > before"),
        runs(&format!("echo lost > during; sleep {mark}")),
        runs("cat before during"),
        says("Done."),
    ]);
    world.start().await;
    world.send(message(1, "go")).await;
    wait_until("the command", async || is_running(&mark)).await;
    world.stop(Signal::KILL).await;
    wait_until("the helper to end", async || !is_running(&mark)).await;
    world.start().await;
    assert_has!(world.slack.next_reply(1).await, "Done.", "1 file");
    let results = world.model.calls().pop().unwrap().results;
    assert_has!(results[1], "its outcome is unknown");
    assert_has!(results[2], "kept", "during: No such file");
    world.finish().await;
}

#[tokio::test]
async fn a_granted_secret_is_masked_in_everyday_encodings() {
    let mut world = World::new().await;
    world.configure("secrets.TOKEN = 'a/granted+secret?>~of-some-length'");
    world.agent(&format!("{AGENT}commands.secrets = ['TOKEN']"));
    let scripts = [
        "printf $TOKEN | base64",
        "printf u$TOKEN | base64 -w 10",
        "printf u:$TOKEN | base64 | tr +/ -_",
        "printf $TOKEN | od -An -tx1",
        "printf $TOKEN | sed 's,/,%2F,; s,+,%2b,'",
    ];
    for result in world.run_scripts(&scripts).await.0 {
        let (before, after) = result.split_once("[redacted]").expect(&result);
        let before = before.trim_start_matches("exit code 0\n--- stdout ---\n");
        assert!(before.len() <= 3 && after.len() <= 3, "{result}");
    }
}

#[tokio::test]
async fn a_secret_that_is_too_short_to_mask_is_never_granted() {
    let mut world = World::new().await;
    world.configure("secrets.PIN = '4711abc'");
    world.agent(&format!("{AGENT}commands.secrets = ['PIN']"));
    assert_has!(
        world.cli(&["check"]).await.stderr,
        "secrets.PIN",
        "too short to be masked"
    );
    world.model.script([runs("echo $PIN"), says("Done.")]);
    let run = world.run_task().await;
    assert_has!(run["reply"], "too short to be masked");
    assert!(!run.to_string().contains("4711abc"), "{run}");
}
