//! The criteria that code checks.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{Answer, fails_criteria, runs, says, writes};
use crate::support::slack::message;
use crate::support::{AGENT, RUBRIC, World, text};

fn rubric(criteria: &[&str]) -> String {
    criteria
        .iter()
        .enumerate()
        .map(|(index, criterion)| format!("[[criteria]]\nid = 'c{index}'\n{criterion}\n"))
        .collect()
}

/// Each criterion's error in one attempt, in the rubric's order. A skipped one is null.
async fn errors(world: &World, criteria: &[&str], turns: impl Into<Vec<Answer>>) -> (Value, Value) {
    world.agent(&format!("{AGENT}max_attempts = 1"));
    world.rubric(&rubric(criteria));
    world.model.script(turns);
    let run = world.run_task().await;
    let mut grades = run["attempts"][0]["grades"].as_array().unwrap().clone();
    grades.sort_by_key(|grade| text(&grade["id"])[1..].parse::<u32>().unwrap());
    (
        grades
            .iter()
            .map(|grade| {
                if grade["outcome"] == "skipped" {
                    Value::Null
                } else {
                    grade["error"].clone()
                }
            })
            .collect(),
        run,
    )
}

#[tokio::test]
async fn a_command_is_measured_in_each_way() {
    let world = World::new().await;
    let report = "<testsuites><testsuite><testcase name='a'><failure/></testcase><testcase name='b'><error/></testcase><testcase name='c'/></testsuite></testsuites>";
    world.write("repo/docs/saved.xml", report);
    world.commit("repo");
    let criteria = [
        "command = ['true']",
        "command = ['false']\nweight = 2.5",
        "command = ['cp', 'saved.xml', 'report.xml']\njunit = 'report.xml'\ncwd = 'docs'",
        "command = ['true']\njunit = 'docs/saved.xml'",
        "command = ['sh', '-c', 'seq 5000 | sed s/^/FAIL:/ | grep 000; exit 1']\nfailures = '^FAIL:(.*)'",
        "command = ['sh', '-c', 'echo 4 failed; echo 5 failed >&2; exit 1']\nfailure_count = '(\\d+) failed'",
        "command = ['sh', '-c', 'echo 0 failed; exit 1']\nfailure_count = '(\\d+) failed'",
        "command = ['echo', 'coverage: 79.5%']\nnumber = 'coverage: ([\\d.]+)'\nat_least = 80",
        "command = ['echo', 'coverage: 80%']\nnumber = 'coverage: ([\\d.]+)'\nat_least = 80",
        "command = ['true']\nnumber = '\\d+'\nat_most = 1",
        "command = ['sleep', '600']\ntimeout = '100ms'\nnew_only = true",
    ];
    let (errors, run) = errors(&world, &criteria, [says("Done.")]).await;
    assert_eq!(
        errors,
        json!([0.0, 2.5, 2.0, 1.0, 5.0, 9.0, 1.0, 1.0, 0.0, 1.0, 1.0])
    );
    assert_eq!(run["errors"], json!([23.5]));
    assert_eq!(run["diff"], "");
}

#[tokio::test]
async fn scope_matches_and_schema() {
    let world = World::new().await;
    world.write(
        "agents/docs/shape.json",
        "\u{feff}{\"required\": [\"size\"]}\r\n",
    );
    let criteria = [
        "scope = ['docs/**']",
        "scope = ['docs', '*.json', '*.md']\nmax_lines = 3",
        "scope = ['**']\nmax_lines = 2",
        "matches = '\"ok\"'",
        "matches = 'TODO'\nabsent = true\nfile = 'notes.md'",
        "matches = '^# Install$'\nfile = 'install.md'\ncwd = 'docs'",
        "matches = '.'\nfile = 'missing'",
        "schema = { type = 'object', required = ['ok'] }",
        "schema = 'shape.json'\nfile = 'a.json'",
        "schema = { type = 'object' }\nfile = 'notes.md'",
    ];
    let turns = [
        writes("a.json", "{}"),
        writes("notes.md", "TODO"),
        writes("docs/a.md", "-- a\n"),
        says("```json\n{\"ok\": true}\n```"),
    ];
    assert_eq!(
        errors(&world, &criteria, turns).await.0,
        json!([2.0, 0.0, 1.0, 0.0, 1.0, 0.0, 1.0, 0.0, 1.0, 1.0])
    );
}

#[tokio::test]
async fn a_criterion_that_does_not_apply_is_skipped_and_not_passed() {
    let world = World::new().await;
    let criteria = [
        "command = ['false']\nwhen = 'changed'",
        "command = ['false']\npaths = ['src/**']",
        "judge = 'Never asked.'\nrepos = ['acme/other']",
    ];
    let (skipped, run) = errors(&world, &criteria, [says("An answer.")]).await;
    assert_eq!(skipped, json!([null, null, null]));
    assert_eq!(run["status"], "done");
    assert_eq!(run["commands"], json!([]));
    assert_eq!(
        errors(&world, &criteria, [writes("a.md", ""), says("Done.")])
            .await
            .0,
        json!([1.0, null, null])
    );
    assert_eq!(
        errors(&world, &criteria, [writes("src/a.rs", ""), says("Done.")])
            .await
            .0,
        json!([1.0, 1.0, null])
    );
    assert!(world.model.judge_calls().is_empty());
}

#[tokio::test]
async fn skipping_the_judge_never_makes_an_attempt_look_better() {
    let world = World::new().await;
    world.agent(&format!("{AGENT}max_attempts = 2"));
    world.rubric(&format!(
        "[judge]\nskip_on_failure = true\n{RUBRIC}{}",
        rubric(&["matches = 'First'"])
    ));
    world.model.script([says("First."), says("Second.")]);
    world.model.judges(|_| fails_criteria(&["links", "tone"]));
    let run = world.run_task().await;
    assert_eq!(run["errors"], json!([2.0, 3.0]));
    assert_eq!(run["best_index"], 0);
    assert_eq!(world.model.judge_calls().len(), 1);
}

#[tokio::test]
async fn a_broken_build_does_not_look_better_than_failing_tests() {
    let world = World::new().await;
    world.agent(&format!("{AGENT}max_attempts = 3"));
    world.rubric(&rubric(&[
        "command = ['sh', 'test.sh']\nfailure_count = '(\\d+) failed'",
    ]));
    let attempt = |script: &str| {
        [
            writes("test.sh", &format!("{script}; exit 1")),
            says("Done."),
        ]
    };
    world.model.script(
        ["echo syntax error", "echo 9 failed", "echo 2 failed"]
            .map(attempt)
            .concat(),
    );
    assert_eq!(world.run_task().await["errors"], json!([10.0, 9.0, 2.0]));
    assert_has!(world.model.calls()[2].last_user_message(), "syntax error");
}

#[tokio::test]
async fn with_new_only_the_bases_failures_do_not_count() {
    let world = World::new().await;
    world.write("repo/failing", "FAIL old\nFAIL older\n");
    world.commit("repo");
    let criteria = [
        "command = ['sh', '-c', '! grep FAIL failing']\nfailures = 'FAIL (.*)'\nnew_only = true",
        "command = ['sh', '-c', 'echo page one is broken; false']\nnew_only = true",
    ];
    let (unchanged, run) = errors(&world, &criteria, [writes("a.md", ""), says("Done.")]).await;
    assert_eq!(unchanged, json!([0.0, 0.0]));
    assert_eq!(run["status"], "passed");
    assert_eq!(run["commands"].as_array().unwrap().len(), 8);
    assert_has!(run["reply"], "The base was already red on `c0`, `c1`");

    let (swapped, run) = errors(
        &world,
        &criteria,
        [writes("failing", "FAIL old\nFAIL new\n"), says("Done.")],
    )
    .await;
    assert_eq!(swapped, json!([1.0, 0.0]));
    assert_eq!(run["commands"].as_array().unwrap().len(), 5);
}

#[tokio::test]
async fn github_checks_wait_without_a_worker_and_feed_logs_back() {
    let mut world = World::new().await;
    world.configure("worker.concurrency = 1");
    world.use_github("");
    world.rubric(&rubric(&["github_checks = ['build', 'deploy']"]));
    world
        .model
        .acts(|call| match (call.user_messages[0].as_str(), call.turn) {
            ("change", 0 | 2) => writes("a.md", &call.turn.to_string()),
            _ => says("Done."),
        });
    world.github.state().statuses = vec![
        json!({ "context": "deploy", "state": "success" }),
        json!({ "context": "unlisted", "state": "failure" }),
    ];
    world.start().await;
    world.send(message(1, "change")).await;
    world.send(message(2, "question")).await;
    assert_eq!(world.slack.next_reply(2).await, "Done.");
    world.until_statuses(&["waiting", "done"]).await;
    assert!(world.branches()[1].starts_with("ratchetd/checks/"));

    let build = |conclusion| {
        vec![json!({ "id": 1, "name": "build", "status": "completed", "conclusion": conclusion })]
    };
    world.github.state().check_runs = build("failure");
    world.model.until_called(4).await;
    world.github.state().check_runs = build("neutral");
    assert_has!(
        world.model.calls()[3].last_user_message(),
        "build failed",
        "assertion failed with [redacted]"
    );
    assert_has!(world.slack.next_reply(1).await, "Pull request");
    assert_eq!(world.runs().await[0]["errors"], json!([1.0, 0.0]));
    assert_eq!(world.branches().len(), 2);
    world.finish().await;
}

#[tokio::test]
async fn checks_that_github_never_reports_are_not_a_pass() {
    let world = World::new().await;
    world.use_github("max_attempts = 1");
    world.rubric(&rubric(&["github_checks = true\ntimeout = '200ms'"]));
    world.model.script([writes("a.md", ""), says("Done.")]);
    assert_has!(
        world.run_task().await["reply"],
        "no check was reported",
        "Draft pull request"
    );
}

#[tokio::test]
async fn a_criterion_with_keys_that_do_not_fit_is_refused() {
    let world = World::new().await;
    world.rubric(&rubric(&[
        "when = 'changed'",
        "judge = 'x'\ncommand = ['true']",
        "scope = []\njunit = 'a'",
        "command = ['true']\nnumber = '.'",
        "schema = { type = 7 }",
        "links = ['*']\nweight = 0",
    ]));
    insta::assert_snapshot!(
        world
            .cli(&["check"])
            .await
            .stderr
            .replace(&world.path("").display().to_string(), "")
    );
}

#[tokio::test]
async fn new_only_forgives_no_crash_and_no_missing_report_but_does_a_lesser_shortfall() {
    let world = World::new().await;
    world.write("repo/test.sh", ". ./code.sh");
    world.write("repo/code.sh", "echo FAIL old 70; exit 1");
    world.commit("repo");
    let criteria = [
        "command = ['sh', 'test.sh']\nfailures = 'FAIL (old)'\nnew_only = true",
        "command = ['false']\njunit = 'report.xml'\nnew_only = true",
        "command = ['cat', 'code.sh']\nnumber = 'old (\\d+)'\nat_least = 80\nnew_only = true",
    ];
    for (script, expected) in [
        ("echo FAIL old 75; exit 2", [1.0, 1.0, 0.0]),
        ("echo FAIL old 65; exit 1", [0.0, 1.0, 1.0]),
    ] {
        assert_eq!(
            errors(
                &world,
                &criteria,
                [writes("code.sh", script), says("Done.")]
            )
            .await
            .0,
            json!(expected)
        );
    }
}

#[tokio::test]
async fn criteria_do_not_see_files_that_would_not_be_published() {
    let world = World::new().await;
    let turns = [
        runs("echo lib/ > .gitignore; mkdir lib; touch lib/needed"),
        says("Done."),
    ];
    assert_eq!(
        errors(&world, &["command = ['cat', 'lib/needed']"], turns)
            .await
            .0,
        json!([1.0])
    );
}
