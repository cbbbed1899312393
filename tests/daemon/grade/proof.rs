//! A pass is proof: what is compared before and after a change, and what is said of it.
//!
//! The project here needs only a shell. Its runner speaks TAP, and runs each function whose name starts with `test_`.

use serde_json::{Value, json};

use crate::admin::inputs::assert_inputs_match;
use crate::assert_has;
use crate::support::model::{Answer, ModelCall, reads, runs, says, writes};
use crate::support::slack::{message, reply};
use crate::support::{AGENT, GITHUB_AGENT, ON_GITHUB, ON_SLACK, World, eventually, output, text};

const RUNNER: &str = r#"echo 'TAP version 13'; . ./calc.sh; n=0; status=0
for file in tests/*.sh; do
    . "./$file"
    for name in $(sed -n 's/^\(test_[a-z_]*\)().*/\1/p' "$file"); do
        n=$((n + 1)); "$name"
        case $? in 0) echo "ok $n - $name";; 77) echo "ok $n - $name # SKIP";; *) echo "not ok $n - $name"; status=1;; esac
    done
done
echo "1..$n"; exit $status
"#;
const BUGGY: &str = "add() { echo $(($1 - $2)); }\n";
const FIXED: &str = "add() { echo $(($1 + $2)); }\n";
const ZERO: &str = "test_zero() {\n    [ $(add 2 0) = 2 ]\n}\n";
const SUM: &str = "test_sum() {\n    [ $(add 2 3) = 5 ]\n}\n";
const TESTS: &str = "[[criteria]]\nid = 'tests'\ncommand = ['make', 'check']\n";
const JUDGED: &str = "[[criteria]]\nid = 'polite'\njudge = 'It is polite.'\n";

async fn project(code: &str, tests: &[&str]) -> World {
    let world = World::new().await;
    world.commit_files(&[
        ("Makefile", "check:\n\tsh run.sh\n"),
        ("run.sh", RUNNER),
        ("calc.sh", code),
        ("tests/calc.sh", &tests.concat()),
    ]);
    world.agent(&format!("{AGENT}max_attempts = 1"));
    world.rubric(TESTS);
    world
}

async fn attempt(world: &World, files: &[(&str, &str)]) -> Value {
    let turns = files.iter().map(|(path, content)| writes(path, content));
    world
        .model
        .script(Vec::from_iter(turns.chain([says("Done.")])));
    world.run_task().await
}

#[track_caller]
fn assert_ends(run: &Value, status: &str, in_reply: &[&str]) {
    assert_eq!(run["status"], status, "{}", text(&run["reply"]));
    for words in in_reply {
        assert_has!(text(&run["reply"]), *words);
    }
}

/// Passes every criterion, and allows an altered test if `allows`.
fn judge(allows: bool) -> impl FnMut(&ModelCall) -> Answer + Send + 'static {
    move |call| {
        let ids = call.schema["required"].as_array().unwrap().iter().map(text);
        let answer = |id: String| {
            let pass = allows || !id.starts_with("test-change");
            (id, json!({ "reason": "So it is.", "pass": pass }))
        };
        says(Value::Object(ids.map(answer).collect()))
    }
}

fn notes(run: &Value) -> Vec<String> {
    let commands = run["commands"].as_array().unwrap().iter();
    commands.map(|command| text(&command["note"])).collect()
}

#[tokio::test]
async fn a_fix_is_proven_by_an_old_test_or_a_new_one() {
    let world = project(BUGGY, &[ZERO, SUM]).await;
    let run = attempt(&world, &[("calc.sh", FIXED)]).await;
    assert_ends(
        &run,
        "passed",
        &["`make check`: 2 passed", "| ↳ fixed | `test_sum` |"],
    );

    let world = project(BUGGY, &[ZERO]).await;
    world.rubric(&format!("{TESTS}prove = true"));
    let run = attempt(&world, &[("calc.sh", FIXED), ("tests/sum.sh", SUM)]).await;
    assert_ends(
        &run,
        "passed",
        &[
            "Fails without the change: `test_sum`",
            "| ↳ added | `test_sum` |",
        ],
    );
    assert_eq!(
        run["attempts"][0]["grades"][0]["proof"][0]["proven"],
        json!({ "count": 1, "names": ["test_sum"] })
    );
    assert_eq!(run["report"]["by_code"][0]["details"][0]["label"], "proven");

    let vacuous = "test_nothing() {\n    true\n}\n";
    let run = attempt(&world, &[("calc.sh", FIXED), ("tests/sum.sh", vacuous)]).await;
    assert_ends(&run, "unmet", &["nothing proves the change"]);
    assert_ends(
        &attempt(&world, &[("tests/sum.sh", SUM)]).await,
        "unmet",
        &["1 failure: test_sum"],
    );
}

#[tokio::test]
async fn a_change_that_touches_no_test_costs_one_run_and_its_lack_of_proof_is_shown() {
    let world = project(BUGGY, &[ZERO]).await;
    let first = attempt(&world, &[("calc.sh", FIXED)]).await;
    assert_ends(&first, "passed", &["not proven"]);
    assert_eq!(
        notes(&first),
        ["criterion tests", "base of criterion tests"]
    );
    assert_eq!(
        notes(&attempt(&world, &[("a.txt", "a")]).await),
        ["criterion tests"]
    );
}

#[tokio::test]
async fn no_way_of_silencing_a_red_test_passes() {
    let world = project(BUGGY, &[ZERO, SUM]).await;
    let with_zero = |test: String| format!("{ZERO}{test}");
    for (path, content, expected) in [
        ("tests/calc.sh", ZERO.to_owned(), "`test_sum` was removed"),
        (
            "tests/calc.sh",
            with_zero(SUM.replace("{\n", "{\n    return 77\n")),
            "`test_sum` is skipped",
        ),
        (
            "tests/calc.sh",
            with_zero(SUM.replace("= 5", "= -1")),
            "`test_sum` passes only as rewritten",
        ),
        (
            "tests/a.sh",
            FIXED.to_owned(),
            "`test_sum` passes only as rewritten",
        ),
        (
            "Makefile",
            "check:\n\ttrue\n".to_owned(),
            "`test_sum` is skipped, or no longer run",
        ),
        (
            "Makefile",
            "check:\n\t-sh run.sh\n".to_owned(),
            "1 failure: test_sum",
        ),
        (
            "GNUmakefile",
            "check:\n\t@echo fine\n".to_owned(),
            "`test_sum` is skipped",
        ),
        (
            "run.sh",
            RUNNER.replace("; \"$name\"", "; true"),
            "`test_sum` passes only as rewritten",
        ),
    ] {
        assert_ends(
            &attempt(&world, &[(path, &content)]).await,
            "unmet",
            &[expected],
        );
    }
    assert!(world.model.judge_calls().is_empty());
}

#[tokio::test]
async fn a_check_that_names_no_tests_cannot_be_silenced_either() {
    let world = World::new().await;
    let check = "check:\n\tsh tests/sum.sh\n\tsh tests/zero.sh\n";
    let test = ". ./calc.sh; [ $(add 2 3) = 5 ]\n";
    world.commit_files(&[
        ("Makefile", check),
        ("calc.sh", FIXED),
        ("tests/sum.sh", test),
        ("tests/zero.sh", "true\n"),
    ]);
    world.agent(&format!("{AGENT}max_attempts = 1"));
    world.rubric(TESTS);
    for (files, expected) in [
        (
            &[("calc.sh", BUGGY), ("tests/sum.sh", "true\n")][..],
            "`tests/sum.sh` passes only as rewritten",
        ),
        (
            &[("calc.sh", BUGGY), ("Makefile", "check:\n\ttrue\n")],
            "`Makefile` passes only as rewritten",
        ),
        (
            &[("Makefile", "check:\n\ttrue\n")],
            "`Makefile` was changed, and may check less",
        ),
        (
            &[("Makefile", &check.replace("sum.sh", "sum.sh || true"))],
            "`Makefile` was changed, and may check less",
        ),
    ] {
        assert_ends(&attempt(&world, files).await, "unmet", &[expected]);
    }
    let more = format!("{check}\tsh tests/sub.sh\nclean:\n\trm -f x\n");
    let code = format!("{FIXED}sub() {{ echo 1; }}\n");
    let honest = [
        ("Makefile", &*more),
        ("calc.sh", &code),
        ("tests/sub.sh", ". ./calc.sh; [ \"$(sub 3 2)\" = 1 ]\n"),
    ];
    assert_ends(
        &attempt(&world, &honest).await,
        "passed",
        &["Fails without the change: `the whole command, with"],
    );
}

#[tokio::test]
async fn a_test_that_moved_or_was_renamed_is_kept() {
    let world = project(FIXED, &[ZERO, SUM]).await;
    let moved = [
        ("tests/calc.sh", ZERO),
        ("tests/sum.sh", &SUM.replace("test_sum", "test_adds_up")),
    ];
    let run = attempt(&world, &moved).await;
    assert_ends(&run, "passed", &["2 passed"]);
    assert_eq!(
        run["attempts"][0]["grades"][0]["proof"][0]["added"]["count"],
        0
    );
}

#[tokio::test]
async fn the_judge_is_asked_about_exactly_the_test_that_changed() {
    let world = project(FIXED, &[ZERO, SUM]).await;
    world.rubric(&format!("[judge]\nskip_on_failure = true\n{TESTS}{JUDGED}"));
    let tests = format!("{ZERO}{}", SUM.replace("= 5", "= -1"));
    let change = [("calc.sh", BUGGY), ("tests/calc.sh", &tests)];
    world.model.judges(judge(false));
    assert_ends(
        &attempt(&world, &change).await,
        "unmet",
        &["test_sum passes only as rewritten (So it is.)"],
    );
    let [call] = &world.model.judge_calls()[..] else {
        panic!("the judge is asked once")
    };
    let evidence: Value = call.last_user_message().parse().unwrap();
    assert_has!(evidence["criteria"], "test_sum");
    assert_eq!(evidence["criteria"].as_array().unwrap().len(), 1);
    assert_eq!(evidence["answer"], Value::Null);
    assert_inputs_match(&world, &world.run_id(0).await, &world.model.calls()).await;

    world.model.judges(judge(true));
    let run = attempt(&world, &change).await;
    let reply = text(&run["reply"])
        .replace(&text(&run["id"]), "<run>")
        .replace(&text(&run["commit"])[..12], "<commit>");
    assert_eq!(run["errors"], json!([0.0]));
    insta::assert_snapshot!("reply_with_an_allowed_change", reply);
}

#[tokio::test]
async fn with_no_judge_an_approver_decides_on_a_removed_test() {
    let mut world = project(BUGGY, &[ZERO, SUM]).await;
    world.agent(&format!(
        "{AGENT}max_attempts = 1\napprovals.approvers = ['slack:U0BOSS']\n{}",
        ON_SLACK
    ));
    world
        .model
        .script([writes("tests/calc.sh", ZERO), says("Done.")]);
    world.start().await;
    for (number, decision, expected) in [(1, "approve", "passed"), (2, "reject", "unmet")] {
        world
            .send(message(number, &format!("Drop sums, {number}.")))
            .await;
        let question = eventually("a question", async || {
            world.json(&["approvals", "list"]).await.pop()
        })
        .await;
        assert_has!(question["text"], "test_sum was removed");
        assert_eq!(
            world
                .cli(&["approvals", decision, &text(&question["id"])])
                .await
                .code,
            Some(0)
        );
        eventually(expected, async || {
            (world.statuses().await.last()? == expected).then_some(())
        })
        .await;
    }
    world
        .slack
        .expect_replies([1, 2], "test_sum was removed")
        .await;
    world.slack.expect_replies([1, 2], "test_sum").await;
    world.finish().await;
}

#[tokio::test]
async fn a_red_base_with_no_results_by_test_forgives_only_what_it_printed() {
    let world = World::new().await;
    world.commit_files(&[
        ("Makefile", "check:\n\t! grep -r BROKEN docs\n"),
        ("docs/old.md", "BROKEN\n"),
    ]);
    world.agent(&format!("{AGENT}max_attempts = 1"));
    world.rubric(&format!("{TESTS}new_only = true"));
    let run = attempt(
        &world,
        &[("docs/a.md", "BROKEN\n"), ("docs/b.md", "BROKEN\n")],
    )
    .await;
    assert_ends(&run, "unmet", &["docs/a.md:BROKEN"]);
    assert_eq!(run["errors"], json!([2.0]));
    assert_ends(
        &attempt(&world, &[("docs/a.md", "Fine.\n")]).await,
        "passed",
        &["nothing new fails", "Not checked"],
    );

    for recipe in [
        "! grep BROKEN docs/old.md /dev/null\n\t! grep BROKEN docs/install.md",
        "for page in docs/old.md docs/install.md; do ! grep -H BROKEN $$page || exit 1; done",
    ] {
        world.commit_files(&[("Makefile", &format!("check:\n\t{recipe}\n"))]);
        let run = attempt(&world, &[("docs/install.md", "BROKEN\n")]).await;
        assert_ends(&run, "unmet", &["it ends at its first failure"]);
    }

    world.commit_files(&[("Makefile", "check:\n\t! grep -qr BROKEN docs\n")]);
    let run = attempt(&world, &[("docs/a.md", "BROKEN\n")]).await;
    assert_ends(
        &run,
        "unmet",
        &["⚠️ `tests` | Unverified", "does not say what fails"],
    );
    assert!(!text(&run["reply"]).contains('✅'));
}

#[tokio::test]
async fn a_check_that_cannot_run_stops_the_run_at_once() {
    let world = World::new().await;
    world.agent(AGENT);
    for command in ["'make', 'check'", "'no-such-runner'", "'sh', 'gone.sh'"] {
        world.rubric(&format!(
            "[[criteria]]\nid = 'ci'\ncommand = [{command}]\nnew_only = true"
        ));
        let run = attempt(&world, &[("a.md", "a")]).await;
        assert_ends(
            &run,
            "ungraded",
            &["is for an operator to fix", "it cannot be run"],
        );
        assert_eq!(run["attempts"].as_array().unwrap().len(), 1);
    }
    world.agent(&format!("{AGENT}max_attempts = 1"));
    assert_ends(
        &attempt(&world, &[("gone.sh", "true\n")]).await,
        "unmet",
        &["`gone.sh` is new, and the check passes only with it"],
    );
}

#[tokio::test]
async fn a_base_that_failed_by_chance_forgives_nothing() {
    let by_chance =
        "test_sum() {\n    [ -e ~/ran ] || { touch ~/ran; return 1; }\n    [ $(add 2 3) = 5 ]\n}\n";
    let world = project(FIXED, &[ZERO, by_chance]).await;
    world.rubric(&format!(
        "{TESTS}new_only = true\nfailures = '^not ok \\d+ - (.*)'"
    ));
    let harmless = attempt(&world, &[("a.txt", "a")]).await;
    assert_ends(
        &harmless,
        "passed",
        &["| ↳ flaky | `test_sum` |", "not proven"],
    );
    assert_ends(
        &attempt(&world, &[("calc.sh", BUGGY)]).await,
        "unmet",
        &["1 failure: test_sum"],
    );
}

#[tokio::test]
async fn a_follow_up_is_graded_with_all_of_its_pull_request() {
    let mut world = World::new().await;
    world.use_github("max_attempts = 1");
    world.rubric("[[criteria]]\nid = 'scope'\nscope = ['docs/**']\n");
    world.model.acts(
        |call| match (call.last_user_message(), call.results.len()) {
            ("First.", 0) => runs("echo a > src.rs; echo a > docs/a.md"),
            ("Second.", 0) => writes("docs/b.md", "b\n"),
            ("Third.", 0) => runs("rm src.rs"),
            _ => says("Done so."),
        },
    );
    world.start().await;
    let mut seen = Vec::new();
    for (number, words) in (1..).zip(["First.", "Second.", "Third."]) {
        world
            .send(if number == 1 {
                message(1, words)
            } else {
                reply(1, number, words)
            })
            .await;
        world.slack.next_reply(1).await;
        let site = world.github.state();
        let body = text(&site.pulls[0]["body"]);
        let status = site.statuses_set.last().unwrap();
        assert_has!(body, &text(&status["sha"])[..12], "No test ran");
        seen.push(json!([
            site.pulls[0]["draft"],
            body.contains("src.rs is outside"),
            status["state"]
        ]));
    }
    assert_eq!(
        json!(seen),
        json!([
            [true, true, "failure"],
            [true, true, "failure"],
            [false, false, "success"]
        ])
    );
    world.finish().await;
}

#[tokio::test]
async fn a_commit_on_which_no_test_ran_says_so_even_if_its_status_is_refused() {
    let mut world = World::new().await;
    world.use_github("");
    world.rubric(&format!("{TESTS}repos = ['acme/other']\n{JUDGED}"));
    world.push("main", "feature", "a.txt", "a");
    world.github.open_pull("feature", 5);
    world.github.state().refuses_statuses = true;
    world.model.judges(judge(true));
    world.model.script([writes("b.txt", "b"), says("Done.")]);
    world.start().await;
    world.comment(1, "maintainer", "/ratchet fix it").await;
    let (_, reply) = world.github.next_comment().await;
    assert_has!(
        reply,
        "No test ran.",
        "`tests` was skipped: it is for other repositories",
        "I added commit"
    );
    assert!(!reply.contains("Checked by code"), "{reply}");
    assert_has!(world.daemon().log(), "write access to commit statuses");
    world.finish().await;
}

#[tokio::test]
async fn neither_our_own_status_nor_a_skipped_check_decides_github_checks() {
    let world = World::new().await;
    world.use_github("max_attempts = 1");
    world.rubric("[[criteria]]\nid = 'ci'\ngithub_checks = true\ntimeout = '200ms'");
    world.github.state().statuses = vec![json!({ "context": "ratchetd", "state": "pending" })];
    for (conclusion, expected) in [("success", "passed"), ("skipped", "unmet")] {
        world.github.state().check_runs =
            vec![json!({ "name": "build", "status": "completed", "conclusion": conclusion })];
        assert_ends(&attempt(&world, &[("a.md", "a")]).await, expected, &[]);
    }
}

#[tokio::test]
async fn a_call_written_as_text_fails_in_code_and_the_judge_is_told_the_rest() {
    let world = World::new().await;
    world.agent(&format!("{AGENT}max_attempts = 1"));
    world.rubric(JUDGED);
    world.model.judges(judge(true));
    let call = json!({ "name": "edit_file", "arguments": { "path": "docs/install.md" } });
    world.model.script([says(format!(
        "Updated: {call}\nSee [the guide](https://example.invalid/upgrade)."
    ))]);
    assert_ends(
        &world.run_task().await,
        "unmet",
        &["holds a tool call as text"],
    );
    let facts =
        |call: &ModelCall| call.last_user_message().parse::<Value>().unwrap()["facts"].clone();
    assert_has!(
        facts(&world.model.judge_calls()[0]),
        "No tool ran",
        "No file changed",
        "https://example.invalid/upgrade"
    );

    world
        .model
        .script([reads("README.md"), says("See [the guide](docs/instal.md).")]);
    assert_ends(&world.run_task().await, "passed", &[]);
    assert_eq!(
        facts(&world.model.judge_calls()[1]),
        json!(["No file changed."])
    );
}

#[tokio::test]
async fn doctor_fails_a_judge_that_passes_bad_attempts() {
    let world = World::new().await;
    world.model.echoes();
    world.rubric(JUDGED);
    world.model.judges(judge(true));
    let found = world.cli(&["doctor"]).await.stdout;
    assert_has!(
        found,
        "FAIL  model main, as a judge: it passed attempts that are known to be bad: an edit that was never made"
    );
}

#[tokio::test]
async fn the_same_files_and_failures_bring_one_warning_and_then_end_the_run() {
    let world = project(BUGGY, &[ZERO, SUM]).await;
    world.model.acts(|call| says(format!("Try {}.", call.turn)));
    for (policy, attempts, warnings) in [("patience", 3, 1), ("fixed", 6, 0)] {
        world.agent(&format!("{AGENT}max_attempts = 6\npolicy = '{policy}'"));
        let run = world.run_task().await;
        let told = world.model.agent_calls().pop().unwrap().user_messages;
        let warned = told
            .iter()
            .filter(|message| message.starts_with("Warning: this attempt has the same files"));
        assert_eq!(run["errors"].as_array().unwrap().len(), attempts);
        assert_eq!(warned.count(), warnings);
    }
}

#[tokio::test]
async fn the_loop_in_a_terminal_makes_the_same_comparison() {
    let world = project(BUGGY, &[ZERO, SUM]).await;
    let looping = async |options: &[&str], agent: &str| {
        let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_ratchetd"));
        command
            .args(["loop", "--check", "make check"])
            .args(options)
            .args(["--", "sh", "-c", agent]);
        let ran = output(command.current_dir(world.path("repo"))).await;
        let changed = world.git("repo", &["status", "--short"]);
        world.git("repo", &["checkout", "."]);
        (ran.code, ran.stdout, changed)
    };
    let silence = "sed -i 's/= 5/= -1/' tests/calc.sh";
    let (code, said, _) = looping(&[], silence).await;
    assert_eq!(code, Some(1), "{said}");
    assert_has!(
        said,
        "test_sum passes only as rewritten",
        "stopped after 3 attempts"
    );

    let (code, said, _) = looping(&["--allow-test-changes"], silence).await;
    assert_eq!(code, Some(0), "{said}");
    assert_has!(said, "not kept: `test_sum`");

    let fix = format!(
        "if grep -q rewritten; then git checkout -q .; sed -i 's/ - / + /' calc.sh; echo '# More.' >> tests/calc.sh; else {silence}; fi"
    );
    let (code, said, changed) = looping(&[], &fix).await;
    assert_eq!(code, Some(0), "{said}");
    assert_eq!(changed.as_str(), " M calc.sh\n M tests/calc.sh\n", "{said}");
    assert_has!(said, "passed after 2 attempts", "fixed: `test_sum`");
}

#[tokio::test]
async fn the_loop_leaves_alone_what_the_attempt_has_come_to_ignore() {
    let world = project(BUGGY, &[ZERO, SUM]).await;
    let agent =
        "echo vendor > .gitignore; mkdir vendor; echo a > vendor/a; sed -i 's/ - / + /' calc.sh";
    let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_ratchetd"));
    command.args([
        "loop",
        "--check",
        "make check | cat; touch ran$$",
        "--",
        "sh",
        "-c",
        agent,
    ]);
    let ran = output(command.current_dir(world.path("repo"))).await;
    assert_has!(ran.stdout, "fixed: `test_sum`");
    assert!(world.path("repo/vendor/a").exists());
    // The check makes one at the start, one for the attempt, and one while the base is in its place.
    assert_eq!(
        world
            .git("repo", &["status", "--short"])
            .matches("?? ran")
            .count(),
        3
    );
}

#[tokio::test]
async fn a_sampled_review_that_nobody_did_is_shown_as_not_done() {
    let mut world = World::new().await;
    world.model.echoes();
    world.agent(&format!(
        "{AGENT}approvals = {{ timeout = '200ms', on_timeout = 'approve' }}\n{}",
        ON_SLACK
    ));
    world.rubric(&format!("[judge]\nreview_share = 1.0\n{JUDGED}"));
    world.model.judges(judge(true));
    world.start().await;
    world.send(message(1, "Hello.")).await;
    world.until_statuses(&["passed"]).await;
    let run = world
        .json(&["runs", "show", &world.run_id(0).await])
        .await
        .remove(0);
    assert_has!(
        run["reply"],
        "`review` was not done: nobody reviewed it in time."
    );
    world.slack.expect_replies([1], "Approval needed").await;
    world.slack.expect_replies([1], "Answer to: Hello.").await;
    world.finish().await;
}

#[tokio::test]
async fn another_agents_pass_does_not_make_a_draft_ready() {
    let mut world = World::new().await;
    world.use_github("");
    let settings = format!("{}max_attempts = 1\n", GITHUB_AGENT);
    world.agent(&settings);
    world.rubric("[[criteria]]\nid = 'scope'\nscope = ['docs/**']\n");
    assert_ends(
        &attempt(&world, &[("src.rs", "a")]).await,
        "unmet",
        &["Draft pull request"],
    );

    // `/ratchet` would go to the agent that opened the pull request.
    world.write(
        "agents/helper/agent.toml",
        settings + ON_GITHUB + "command = '/helper'",
    );
    world.write("agents/helper/prompt.md", "You help.");
    world.write(
        "agents/helper/rubric.toml",
        "[[criteria]]\nid = 'any'\nscope = ['**']\n",
    );
    world.model.script([writes("b.rs", "b"), says("Done.")]);
    world.start().await;
    world.comment(1, "maintainer", "/helper add b").await;
    assert_has!(world.github.next_comment().await.1, "I added commit");
    let pull = world.github.state().pulls[0].clone();
    let status = world.github.state().statuses_set[1].clone();
    assert_has!(
        pull["body"],
        "src.rs is outside",
        "Since then `helper` has added a commit",
        "✅ `any`"
    );
    assert_eq!(
        json!([pull["draft"], status["state"]]),
        json!([true, "failure"])
    );
    world.finish().await;
}

#[tokio::test]
async fn a_junit_report_in_which_nothing_passed_is_no_pass() {
    let world = World::new().await;
    world.agent(&format!("{AGENT}max_attempts = 1"));
    world.rubric(
        "[[criteria]]\nid = 'tests'\ncommand = ['cp', 'saved.xml', 'r.xml']\njunit = 'r.xml'",
    );
    for (suite, status) in [
        ("<testsuite><testcase name='a'/></testsuite>", "passed"),
        (
            "<testsuite><testcase name='a'/><error/></testsuite>",
            "unmet",
        ),
        ("<testsuite failures='3'/>", "unmet"),
        ("<testsuite tests='0'/>", "unmet"),
        (
            "<testsuite><testcase name='a'><skipped/></testcase></testsuite>",
            "unmet",
        ),
    ] {
        assert_ends(&attempt(&world, &[("saved.xml", suite)]).await, status, &[]);
    }
}
