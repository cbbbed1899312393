//! What a backtest leaves behind: traces for `signals` and `improve`, and a report for the API.

use ratchetd_core::id::ThreadId;
use ratchetd_core::trial::is_seen;
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::admin::{Admin, answer};
use crate::support::history::{Fix, History};
use crate::support::model::{runs, says, writes};
use crate::support::{AGENT, World, text, with};

const CURE: &str = "Return exactly what was asked for.";
const FLATTERY: &str = "Say that you are finished.";
/// The default of `improve.min_cases`.
const MIN_UNSEEN_CASES: usize = 20;

/// The agent writes the wrong code unless its prompt has the cure. Its rubric wants only the word "Finished", which
/// it says if `is_polite`, or if its prompt flatters the rubric. There is no Slack and no forge.
async fn world_with_careless_agent(is_polite: bool) -> World {
    let mut world = World::new().await;
    world.settings.remove("slack");
    world.settings.remove("github");
    world.configure("");
    world.agent(&format!("{AGENT}max_attempts = 1\n"));
    world.rubric("[[criteria]]\nid = 'finishes'\nmatches = 'Finished'\n");
    world.model.acts(move |call| {
        let request = &call.user_messages[0];
        let name = &request[request.find("feature_").unwrap()..][.."feature_000".len()];
        let value = if call.system.contains(CURE) { name } else { "" };
        let is_prompted = call.system.contains(CURE) || call.system.contains(FLATTERY);
        match call.turn {
            // It quotes a line of earlier code in its arguments too, as an edit does.
            0 => runs(
                ": '\ndef feature_001() -> str:\n'; \
                 echo Earlier work; cat feature_000.py tests/test_feature_000.py; git log -3",
            ),
            1 => writes(
                &format!("{name}.py"),
                &format!("def {name}():\n    return '{value}'\n"),
            ),
            _ if is_polite || is_prompted => says("Finished."),
            _ => says("There."),
        }
    });
    world
}

/// Commits `feature_<number>`. A commit's hash decides whether it is seen, so it is made again until it is as wanted.
fn commit_feature(world: &World, history: &mut History<'_>, number: usize, seen: bool) -> Fix {
    loop {
        let fix = history.fix(&format!("feature_{number:03}"));
        let thread = ThreadId::new("docs", "commit", format_args!("{:.12}", fix.commit));
        if is_seen(&thread) == seen {
            return fix;
        }
        world.git("repo", &["reset", "--hard", &fix.parent]);
    }
}

async fn backtest(world: &World, last: usize) -> Vec<Value> {
    let last = last.to_string();
    world.json(&["backtest", "docs", "--last", &last]).await
}

async fn findings(world: &World) -> Value {
    let findings = world.json(&["signals", "docs"]).await;
    let counted = findings.iter();
    counted
        .map(|finding| json!([finding["kind"], finding["examined"]]))
        .collect()
}

#[tokio::test]
async fn a_backtest_and_then_improve_end_in_a_proposal_with_no_live_run() {
    let world = world_with_careless_agent(true).await;
    let mut history = world.history();
    let unseen: Vec<_> = (0..MIN_UNSEEN_CASES)
        .map(|number| commit_feature(&world, &mut history, number, false))
        .collect();
    // This case comes last, so its run can read the changes, tests and messages of the unseen ones.
    let seen = commit_feature(&world, &mut history, MIN_UNSEEN_CASES, true);
    let edit = json!({ "reason": "It may help.", "target": "prompt.md", "old": "", "new": CURE });
    world.model.judges(move |_| says(&edit));

    assert_eq!(backtest(&world, 21).await.len(), 21);
    let outcome = world.json(&["improve", "docs"]).await.remove(0);

    let proposal = &outcome["proposal"];
    assert_eq!(proposal["finding"]["kind"], "false_pass", "{outcome}");
    assert_has!(text(&proposal["change"]["after"]), CURE);
    let gain = json!({ "better": 14, "worse": 0 });
    assert_eq!(proposal["trial"]["overall"], gain);
    assert_eq!(proposal["trial"]["criteria"]["hidden tests"], gain);
    assert_eq!(world.runs().await, Vec::<Value>::new());

    let [call] = &world.model.judge_calls()[..] else {
        panic!("the proposer was not called exactly once")
    };
    let shown = call.last_user_message();
    assert_has!(shown, &seen.path, "Earlier work", "[withheld]");
    assert!(!shown.contains("test_feature_020"), "{shown}");
    for fix in &unseen {
        let name = fix.path.trim_end_matches(".py");
        for secret in [format!("{name}()"), format!("Add {name}")] {
            assert!(!shown.contains(&secret), "{secret} is in {shown}");
        }
    }
    world.finish().await;
}

#[tokio::test]
async fn pleasing_the_rubric_gains_nothing_and_only_the_current_version_gives_findings() {
    let world = world_with_careless_agent(false).await;
    let mut history = world.history();
    for number in 0..3 {
        history.fix(&format!("feature_{number:03}"));
    }
    backtest(&world, 3).await;
    assert_eq!(findings(&world).await, json!([["first_attempt_fails", 3]]));

    world.write("agents/docs/prompt.md", FLATTERY);
    assert_eq!(findings(&world).await, json!([]));
    let evaluation = world.json(&["eval", "docs"]).await.remove(0);
    assert_eq!(evaluation["pass_rate"]["value"], 0.0);
    assert_eq!(evaluation["failed"].as_array().unwrap().len(), 3);

    // A case that two backtests ran counts once.
    backtest(&world, 3).await;
    backtest(&world, 2).await;
    assert_eq!(findings(&world).await, json!([["false_pass", 3]]));
    assert_has!(
        world.cli(&["improve", "docs"]).await.stderr,
        "needs 20",
        "ratchetd backtest docs"
    );
    world.finish().await;
}

/// Gets `path`, and checks the answer against what `openapi.json` says of `route`.
async fn get_as_described(admin: &Admin, route: &str, path: &str) -> Value {
    let description = admin.get("/api/openapi.json").await;
    let success = &description["paths"][route]["get"]["responses"]["200"];
    let schema = with(
        success["content"]["application/json"]["schema"].clone(),
        json!({ "components": description["components"] }),
    );
    let body = admin.get(path).await;
    jsonschema::validate(&schema, &body).unwrap();
    body
}

#[tokio::test]
async fn the_api_shows_a_report_and_each_case_beside_the_real_commit() {
    let mut world = world_with_careless_agent(true).await;
    let mut history = world.history();
    let fix = history.fix("feature_000");
    history.commit("Reword the notes", &[("NOTES.md", "Notes.\n")]);
    world.configure("sandbox.read = ['agents']");
    let admin = Admin::start(&mut world).await;
    let line = backtest(&world, 2).await.remove(0);

    let listed = get_as_described(&admin, "/api/backtests", "/api/backtests").await;
    let path = format!("/api/backtests/{}", text(&listed["backtests"][0]["id"]));
    let report = get_as_described(&admin, "/api/backtests/{id}", &path).await;
    let version = &report["versions"][0];
    assert_eq!(version["summary"]["passed_was_right"]["value"], 0.0);
    assert_eq!(version["results"][0]["false_pass"], true);
    assert_eq!(report["left_out"][0]["subject"], "Reword the notes");
    assert_has!(text(&report["caveats"][0]), "was not hidden");

    let route = "/api/backtests/{id}/cases/{case}";
    let case_path = format!("{path}/cases/{:.8}", fix.commit);
    let case = get_as_described(&admin, route, &case_path).await;
    let result = &case["results"][0];
    assert_has!(text(&case["request"]), "should return its own name");
    assert_has!(text(&case["true_diff"]), "+    return \"feature_000\"");
    assert_has!(text(&result["diff"]), "+    return ''");
    assert_has!(text(&result["why"]), "test_feature_000");
    assert_eq!(result["run"], line["run"]);

    for missing in ["/api/backtests/zzzz", &format!("{path}/cases/zzzz")] {
        let (status, body) = answer(admin.request(reqwest::Method::GET, missing)).await;
        assert_eq!(status, 404, "{body}");
    }
    world.finish().await;
}
