//! `ratchetd backtest`: its report, its budget, how it resumes, and the set-ups in which it works.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::process::Command;

use crate::assert_has;
use crate::support::history::Fix;
use crate::support::model::{self, Answer, ModelCall, fails, held, says, writes};
use crate::support::{AGENT, Output, Signal, World, kill, output, text, wait_until};

const NO_TODO: &str = "[[criteria]]
id = 'no-todo'
command = ['sh', '-c', '! grep -q TODO *.py']
";
/// Each call of the fake model, with its 110 tokens, then costs one dollar.
const PRICE: &str = "models.main.price = { input = 0, output = 100000 }";

/// Makes a world whose repository has a case for each of `names`, and whose cases run one at a time.
async fn world_with(names: &[&str]) -> (World, Vec<Fix>) {
    let mut world = World::new().await;
    world.configure(PRICE);
    world.agent(&format!("{AGENT}improve.concurrency = 1\n"));
    world.rubric(NO_TODO);
    let mut history = world.history();
    let fixes = names.iter().map(|name| history.fix(name)).collect();
    (world, fixes)
}

/// Returns the name of the module that the call's request asks for.
fn asked_for(call: &ModelCall) -> String {
    let (_, rest) = call.user_messages[0].split_once("Add ").unwrap();
    rest.split_whitespace().next().unwrap().to_owned()
}

fn writes_module(name: &str, returned: &str) -> Answer {
    let code = format!("def {name}() -> str:\n    return \"{returned}\"\n");
    writes(&format!("{name}.py"), &code)
}

fn solves(call: &ModelCall) -> Answer {
    let name = asked_for(call);
    match call.turn {
        0 => writes_module(&name, &name),
        _ => says("Added."),
    }
}

fn calls_for(world: &World, name: &str) -> usize {
    let calls = world.model.agent_calls();
    calls.iter().filter(|call| asked_for(call) == name).count()
}

/// Runs `ratchetd` in `folder` as someone who has no configuration and no key.
async fn without_config(world: &World, folder: &str, arguments: &[&str], key: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ratchetd"));
    for (name, _) in std::env::vars() {
        if name.ends_with("_API_KEY") || name.starts_with("AWS_") || name == "RATCHETD_CONFIG" {
            command.env_remove(name);
        }
    }
    command
        .args(arguments)
        .current_dir(world.path(folder))
        .envs(&world.variables)
        .env("XDG_DATA_HOME", world.path("home"))
        .env("MODEL_API_KEY", key)
        .stdin(Stdio::null());
    output(&mut command).await
}

#[tokio::test]
async fn the_report_leads_with_how_often_passed_was_right() {
    let (world, fixes) = world_with(&["right", "wrong", "late"]).await;
    // A live run or `eval` would be refused at once under these.
    let limits = "improve.daily_tokens = 1\nlimits.daily_tokens = 1\n";
    world.agent(&format!("{AGENT}{limits}"));
    world.write("repo/notes.txt", "Not committed.");
    world
        .model
        .acts(|call| match (&*asked_for(call), call.turn) {
            ("wrong", 0) => writes_module("wrong", "something else"),
            ("late", 0) => writes_module("late", "TODO"),
            ("late", 2) => writes_module("late", "late"),
            _ => solves(call),
        });

    let first = world.cli(&["backtest", "docs"]).await;
    assert_eq!(first.code, Some(0), "{first:?}");
    assert_has!(
        first.stderr,
        "changes that are not committed",
        "current: 3 runs, 150000 to 3000000 tokens",
        "[3/3]",
        "ratchetd.toml improve docs"
    );
    let words = first
        .stdout
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    assert_has!(
        words,
        "current \"passed\" was right 2 of 3, 67% (21 to 94) solved 2 of 3",
        "solved by the first attempt 1 of 3",
        "retries 1 gained, 0 lost cost per solved case $4.00",
        format!("WHY {}", &fixes[1].commit[..12]),
        "3 cases from the last 4 commits",
        "Left out, 1 commit",
        "may have seen a public repository",
        "can demand a name"
    );

    let second = world.cli(&["backtest", "docs", "--json"]).await;
    assert_has!(second.stderr, "about $8.00", "going by 3 earlier runs");
    let essentials = |line: &str| {
        let line: Value = line.parse().unwrap();
        json!(["commit", "solved", "status", "cost_usd"].map(|field| &line[field]))
    };
    assert_eq!(
        Vec::from_iter(second.stdout.lines().map(essentials)),
        [
            json!([fixes[2].commit, true, "passed", 4.0]),
            json!([fixes[1].commit, false, "passed", 2.0]),
            json!([fixes[0].commit, true, "passed", 2.0]),
        ]
    );
}

#[tokio::test]
async fn models_engines_and_policies_are_compared_on_the_same_cases() {
    let (mut world, _) = world_with(&["one", "two", "three", "four", "five"]).await;
    let mut small = world.settings["models"]["main"].clone();
    small["price"]["output"] = 1000.into();
    world.configure(&format!("models.small = {small}"));
    world.agent(AGENT);
    world.model.acts(solves);
    let mut arguments = vec!["backtest", "docs", "--summary"];
    for version in ["model:small", "engine:echo Nothing.", "policy:fixed"] {
        arguments.extend(["--candidate", version]);
    }
    let report = world.json(&arguments).await.remove(0);
    let summaries = report["summaries"].as_array().unwrap();
    let solved: Vec<_> = summaries.iter().map(|one| &one["solved"]).collect();
    assert_eq!(solved, [5, 5, 0, 5], "{report}");
    assert_has!(
        text(&report["recommendation"]),
        "model:small is the cheapest that is not clearly worse: it solved 5 of 5 for $0.10.",
        "Clearly worse than current: engine:echo Nothing."
    );
    let versions = &report["versions"];
    assert_ne!(versions[0]["harness"], versions[3]["harness"]);
}

#[tokio::test]
async fn an_engine_that_reports_no_usage_is_not_called_the_cheapest() {
    let (world, fixes) = world_with(&["one", "two", "three", "four", "five"]).await;
    let write = |fix: &Fix| format!("printf '{}' > {}\n", fix.code, fix.path);
    let script: String = fixes.iter().map(write).collect();
    world.write("agents/docs/solve.sh", script + "echo Done.");
    world.agent(
        "repo = { path = '../../repo' }\n\
         engine = { command = ['sh', 'solve.sh'], price = { input = 1, output = 1 } }",
    );
    let arguments = ["backtest", "docs", "--candidate", "policy:fixed"];
    let flags = ["--budget", "5", "--summary"];
    let output = world
        .cli(&[&arguments[..], &flags, &["--json"]].concat())
        .await;

    assert_has!(output.stderr, "counts only what this engine reports");
    let report: Value = output.stdout.parse().unwrap();
    let summary = &report["summaries"][0];
    assert_eq!(summary["solved"], 5, "{report}");
    assert_eq!(summary["cost_usd_per_solved"], Value::Null);
    assert_eq!(summary["tokens_per_solved"], Value::Null);
    assert_has!(text(&report["recommendation"]), "cannot be named");
}

#[tokio::test]
async fn the_budget_stops_a_run_in_flight_and_a_higher_one_goes_on() {
    let (world, _) = world_with(&["one", "two", "three"]).await;
    world
        .model
        .acts(|call| match (&*asked_for(call), call.turn) {
            ("two", 1) => held(solves(call)),
            _ => solves(call),
        });
    let stopped = world.cli(&["backtest", "docs", "--budget", "3"]).await;
    assert_eq!(stopped.code, Some(1), "{stopped:?}");
    assert_has!(stopped.stdout, "1 of 1", "for $3.00");
    assert_has!(stopped.stderr, "It stops at $3.00", "a higher budget");
    assert_eq!(calls_for(&world, "three"), 0);

    world.model.release();
    let arguments = ["backtest", "docs", "--budget", "7", "--summary"];
    let report = world.json(&arguments).await.remove(0);
    assert_eq!(report["summaries"][0]["solved"], 3);
    assert_eq!(report["spent"]["cost_usd"], 6.0);
    assert_eq!(calls_for(&world, "one"), 2);
}

#[tokio::test]
async fn it_goes_on_after_an_interrupt_or_a_kill_without_paying_twice() {
    let (mut world, _) = world_with(&["one", "two"]).await;
    world.shorten_lease();
    world
        .model
        .acts(|call| match (&*asked_for(call), call.turn) {
            ("two", 1) => held(solves(call)),
            _ => solves(call),
        });
    for (signal, calls) in [(Signal::INT, 2), (Signal::KILL, 3)] {
        let child = world.command(&["backtest", "docs"]).spawn().unwrap();
        wait_until("the held call", async || calls_for(&world, "two") == calls).await;
        kill(child.id().unwrap(), signal);
        let ended = child.wait_with_output().await.unwrap();
        if signal == Signal::INT {
            assert_has!(String::from_utf8_lossy(&ended.stderr), "the same command");
        }
    }
    world.model.release();
    let lines = world.json(&["backtest", "docs"]).await;
    let solved: Vec<_> = lines.iter().map(|line| &line["solved"]).collect();
    assert_eq!(solved, [true, true]);
    // Only the call that never got its answer was made again.
    assert_eq!([calls_for(&world, "one"), calls_for(&world, "two")], [2, 4]);
}

#[tokio::test]
async fn runs_that_a_fault_ended_are_made_again_once_it_is_fixed() {
    let (world, _) = world_with(&["one"]).await;
    world.model.acts(|_| fails(401, json!("bad key")));
    let refused = world.cli(&["backtest", "docs"]).await;
    assert_eq!(refused.code, Some(2), "{refused:?}");
    assert_has!(refused.stderr, "keep ending in a fault");
    world.model.acts(solves);
    assert_eq!(world.json(&["backtest", "docs"]).await[0]["solved"], true);
}

#[tokio::test]
async fn it_needs_no_secret_of_slack_or_the_forge() {
    let (mut world, _) = world_with(&["one"]).await;
    world.configure("slack.bot_token = { env = 'UNSET' }\ngithub.token = { env = 'UNSET' }");
    world.model.acts(solves);
    let agent_with = |repo: &str| AGENT.replace("repo = { path = '../../repo' }", repo);
    let in_checkout = async |arguments: &[&str]| {
        output(world.command(arguments).current_dir(world.path("repo"))).await
    };

    world.agent(&agent_with("repos = ['acme/docs']"));
    let tried = in_checkout(&["backtest", "docs", "--json"]).await;
    assert_has!(format!("{tried:?}"), r#"\"solved\":true"#);
    // The case remembers its checkout, so it can be tried again from anywhere.
    let evaluated = world.json(&["eval", "docs", "--candidate", "policy:fixed"]);
    assert_eq!(evaluated.await[0]["pass_rate"]["value"], 1.0);

    world.agent(&agent_with("repo = { github = 'acme/docs' }"));
    let refused = in_checkout(&["backtest", "docs"]).await;
    assert_has!(refused.stderr, "acme/docs cannot be fetched", "--repo");
    let url = "git@example.invalid:Acme/docs.git";
    world.git("repo", &["remote", "add", "origin", url]);
    let tried = in_checkout(&["backtest", "docs", "--json"]).await;
    assert_has!(format!("{tried:?}"), r#"\"solved\":true"#);
}

#[tokio::test]
async fn an_agents_repository_on_a_forge_is_fetched() {
    let (world, _) = world_with(&["one"]).await;
    world.use_github("");
    world.model.acts(solves);
    let arguments = ["backtest", "docs", "--summary"];
    let report = world.json(&arguments).await.remove(0);
    assert_eq!(report["repo"], "acme/docs");
    assert_eq!(report["summaries"][0]["solved"], 1, "{report}");
}

#[tokio::test]
async fn a_checkout_with_no_configuration_needs_only_a_model_and_is_left_alone() {
    let (world, _) = world_with(&["one"]).await;
    world.model.acts(solves);
    // These are the criteria that the shipped `pr-helper` has a judge for.
    let pass = json!({ "reason": "It does.", "pass": true });
    let verdict = json!({ "on-request": pass, "grounded": pass, "tests-kept": pass });
    world.model.judges(move |_| says(&verdict));
    let no_model = without_config(&world, "repo", &["backtest"], "").await;
    assert_has!(no_model.stderr, "so name a model", "--model-url");
    assert!(!world.path("home").exists());

    let url = format!("{}/model/v1", world.fakes_url);
    let arguments = ["backtest", "--model-url", &url, "--model", "fake", "--json"];
    let first = without_config(&world, "repo/tests", &arguments, model::KEY).await;
    assert_eq!(first.code, Some(0), "{first:?}");
    assert_eq!(first.stdout.parse::<Value>().unwrap()["solved"], true);
    assert_eq!(
        world.git("repo", &["status", "--porcelain", "--ignored"]),
        ""
    );

    // The model is remembered, and the commands that it names work.
    let again = without_config(&world, "repo", &["backtest", "--budget", "5"], model::KEY).await;
    assert_has!(again.stderr, "the price of fake is not known");
    let (_, rest) = first.stderr.split_once("ratchetd -c ").unwrap();
    let config = rest.split_whitespace().next().unwrap();
    assert!(config.starts_with(world.path("home").to_str().unwrap()));
    for command in [&["check"][..], &["signals", "pr-helper"]] {
        let arguments = [&["-c", config], command].concat();
        let next = without_config(&world, ".", &arguments, model::KEY).await;
        assert_eq!(next.code, Some(0), "{next:?}");
    }
}

#[tokio::test]
async fn a_written_set_up_is_pointed_to_and_keeps_its_price_while_the_model_is_the_same() {
    let (world, _) = world_with(&[]).await;
    let url = format!("{}/model/v1", world.fakes_url);
    let backtest = async |flags: &[&str]| {
        let arguments = [&["backtest", "--model-url", &url, "--budget", "5"], flags].concat();
        let output = without_config(&world, "repo", &arguments, model::KEY).await;
        output.stderr
    };
    let same = ["--model", "fake"];
    assert_has!(backtest(&same).await, "set `price`");
    let lost = without_config(&world, "repo", &["signals", "pr-helper"], "").await;
    let (_, config) = lost.stderr.trim().split_once("add: -c ").unwrap();
    let read = || std::fs::read_to_string(config).unwrap();

    let priced = read() + "[models.main.price] # agreed\ninput = 1.5\noutput = 2.5\n";
    std::fs::write(config, &priced).unwrap();
    assert_has!(backtest(&same).await, "gave no case");
    assert_eq!(read(), priced);

    let wider = ["--model", "fake", "--context-tokens", "64000"];
    assert_has!(backtest(&wider).await, "gave no case");
    assert_has!(read(), "context_tokens = 64000", "price = {");
    assert_has!(backtest(&same).await, "gave no case");
    assert_has!(read(), "context_tokens = 64000");

    std::fs::write(config, &priced).unwrap();
    assert_has!(backtest(&["--model", "other"]).await, "set `price`");
}

#[tokio::test]
async fn bad_input_gets_its_cause_and_its_cure() {
    let (world, _) = world_with(&[]).await;
    world.write("plain/file", "");
    world.write("empty/file", "");
    world.git("empty", &["init"]);
    let [plain, empty] = ["plain", "empty"].map(|name| world.path(name).display().to_string());
    let refusal = async |flags: &[&str]| {
        let output = world.cli(&[&["backtest", "docs"], flags].concat()).await;
        assert_eq!(output.code, Some(2), "{output:?}");
        output.stderr
    };
    for (flags, expected) in [
        (["--last", "0"], "from 1 up"),
        (["--budget", "nan"], "dollars above zero"),
        (["--budget", "-1"], "dollars above zero"),
        (["--candidate", "model:mian"], "`main`"),
        (
            ["--repo", &plain],
            "is not in a git repository; run this in",
        ),
        (["--repo", &empty], "has no commits"),
        (["--repo", "no/such"], "is not a folder"),
        (["--candidate", "engine:opencdoe"], "name one of opencode"),
        (["--candidate", "policy:hasty"], "policy:hasty: "),
        (["--model", "other"], "--candidate model:<name>"),
        (["--last", "1"], "gave no case"),
    ] {
        assert_has!(refusal(&flags).await, expected);
    }
    let mut without_git = world.command(&["backtest", "docs"]);
    without_git.env("PATH", &plain);
    assert_has!(
        output(&mut without_git).await.stderr,
        "git is not on the PATH"
    );
    std::fs::remove_file(world.path("agents/docs/rubric.toml")).unwrap();
    assert_has!(refusal(&[]).await, "add a rubric.toml");
}
