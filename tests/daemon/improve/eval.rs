//! `ratchetd eval`, and the cases that it replays.

use serde_json::{Value, json};

use crate::assert_has;
use crate::improve::cases::{CITES, rated_by_people, write_cases};
use crate::support::model::{self, calls, fails, fails_criteria, held, reads, runs, says, writes};
use crate::support::slack::message;
use crate::support::{AGENT, ON_SLACK, REMOTE, World, eventually, text};

#[tokio::test]
async fn a_case_replays_its_commit_and_its_recorded_results_and_has_no_effect() {
    let mut world = World::new().await;
    world.write("team.ics", "BEGIN:VCALENDAR\nBEGIN:VEVENT\nSUMMARY:Launch\nDTSTART:20270105T090000Z\nEND:VEVENT\nEND:VCALENDAR\n");
    world.configure("calendars.team.path = 'team.ics'\nsecrets.DEPLOY_KEY = 'deploy-0123456789'");
    let deploy = "[[custom_tools]]\nname = 'deploy'\ndescription = 'Deploys.'\ncommand = ['sh', '-c', 'echo deployed $$ $(date +%N)']\n\
        [[hooks]]\non = 'before_run'\nsecrets = ['DEPLOY_KEY']\ncommand = ['echo', '{\"context\": \"Hooked.\"}']";
    world.use_github(&format!(
        "calendars = ['team']\nmemory = ['channel']\ncommands.secrets = ['DEPLOY_KEY']\n{deploy}"
    ));
    world.agent(
        &world
            .read("agents/docs/agent.toml")
            .replace("'search'", "'calendar_events'"),
    );
    world.rubric(CITES);
    let script = |to: &str, fact: &str| {
        [
            calls(
                "remember",
                json!({ "scope": "channel", "key": fact, "text": fact }),
            ),
            reads("README.md"),
            calls(
                "calendar_events",
                json!({ "from": "2027-01-01T00:00:00Z", "to": to }),
            ),
            calls("deploy", "{}"),
            runs("echo key=${DEPLOY_KEY:+set}"),
            writes("a.md", "A"),
            says("TICKET"),
        ]
    };
    world.model.script(script("2027-02-01T00:00:00Z", "live"));
    world.start().await;
    world.send(message(1, "Fix it.")).await;
    world.slack.next_reply(1).await;
    let live = world.model.agent_calls().pop().unwrap().results;
    let id = world.run_id(0).await;
    assert_has!(
        world.cli(&["cases", "add", &id[..8]]).await.stdout,
        "is now a case"
    );

    world.push("main", "main", "README.md", "Rewritten.");
    std::fs::remove_file(world.path("team.ics")).unwrap();
    world.model.script(script("2027-01-31T00:00:00Z", "tried"));
    let branches = world.git(REMOTE, &["for-each-ref"]);
    let report = world.json(&["eval", "docs"]).await.remove(0);
    assert_eq!(
        [&report["cases"], &report["pass_rate"]["value"]],
        [&json!(1), &json!(1.0)]
    );
    let tried = world.model.agent_calls().pop().unwrap().results;
    assert_eq!(
        world
            .model
            .agent_calls()
            .iter()
            .filter(|call| call.turn == 0 && call.user_messages[0].contains("Hooked."))
            .count(),
        1
    );
    assert_eq!([&tried[1], &tried[3]], [&live[1], &live[3]]);
    assert_has!(tried[2], live[2], "which is the nearest to yours");
    assert_eq!(
        [live[4].contains("key=set"), tried[4].contains("key=set")],
        [true, false]
    );
    assert_eq!(world.git(REMOTE, &["for-each-ref"]), branches);
    assert_eq!(world.json(&["memory", "history"]).await.len(), 1);
    assert_eq!(world.runs().await.len(), 1);
    let spent = world.json(&["spend", "--by", "agent"]).await.remove(0);
    assert_eq!(
        [
            &spent["by_agent"]["tokens"],
            &spent["by_improvement"]["tokens"]
        ],
        [770, 770]
    );
    world.finish().await;
}

#[tokio::test]
async fn eval_resumes_after_a_crash_and_its_exit_code_follows_the_result() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.agent("model = 'main'\nmax_attempts = 1\nimprove.concurrency = 1");
    world.rubric(CITES);
    write_cases(&world, 8);
    let url = format!("{}/model/v1", world.fakes_url);
    world.configure(&format!(
        "models.weak = {{ api = 'openai-chat', name = 'weak', base_url = '{url}', api_key = '{}' }}",
        model::KEY
    ));
    world.model.acts(|call| match call.last_user_message() {
        _ if call.body["model"] == "weak" => says("No."),
        "Case 4." => held(says("No.")),
        _ => says("TICKET"),
    });
    let mut cut_short = world.command(&["eval", "docs"]).spawn().unwrap();
    world.model.until_called(5).await;
    cut_short.kill().await.unwrap();
    world.model.release();
    let resumed = world.cli(&["eval", "docs", "--min-pass-rate", "0.9"]).await;
    assert_has!(
        resumed.stdout,
        "88% (53 to 98)",
        "first-attempt pass rate",
        "Not passed: c4"
    );
    assert_has!(resumed.stderr, "going on", "8 of 8 done");
    assert_eq!(resumed.code, Some(1));
    assert_eq!(world.model.calls().len(), 9);

    let worse = world
        .cli(&[
            "eval",
            "docs",
            "--baseline",
            "current",
            "--candidate",
            "model:weak",
        ])
        .await;
    assert_has!(worse.stdout, "better on 0 and worse on 7 of 8");
    assert_eq!(worse.code, Some(1));
    assert_eq!(world.model.calls().len(), 25);
    assert_eq!(
        world
            .cli(&["eval", "docs", "--baseline", "model:weak"])
            .await
            .code,
        Some(0)
    );

    world.model.acts(|call| {
        if call.last_user_message() == "Case 0." {
            fails(400, json!("no"))
        } else {
            says("TICKET")
        }
    });
    assert_eq!(
        world
            .cli(&["eval", "docs", "--min-pass-rate", "1"])
            .await
            .code,
        Some(1)
    );
}

#[tokio::test]
async fn a_rubric_that_only_people_can_grade_is_refused() {
    let world = World::new().await;
    world.agent("model = 'main'");
    world.rubric("[[criteria]]\nid = 'voice'\nhuman = 'It sounds like us.'");
    write_cases(&world, 2);
    let refused = world.cli(&["eval", "docs"]).await;
    assert_has!(
        refused.stderr,
        "the cases of docs cannot pass",
        "skips `human`"
    );
    assert_eq!(refused.code, Some(2));
    assert_eq!(world.model.calls().len(), 0);
}

#[tokio::test]
async fn a_model_error_is_not_a_failed_case_and_eval_has_its_own_budget() {
    let world = World::new().await;
    world.agent(
        "model = 'main'\nlimits.daily_tokens = 200\nimprove = { concurrency = 1, daily_tokens = 500 }",
    );
    world.rubric(CITES);
    write_cases(&world, 10);
    world.model.acts(|_| fails(402, json!("no credit")));
    let refused = world.cli(&["eval", "docs"]).await;
    assert_has!(
        refused.stderr,
        "too many cases ended in a fault",
        "no credit"
    );
    assert_eq!(refused.code, Some(2));
    assert_eq!(world.model.calls().len(), 3);
    assert_eq!(world.json(&["dlq", "list"]).await.len(), 0);

    world.model.script([says("TICKET")]);
    assert_has!(
        world.cli(&["eval", "docs"]).await.stderr,
        "500 tokens for improving docs are spent"
    );
    assert_eq!(world.model.calls().len(), 8);
    assert_eq!(world.run_task().await["status"], "passed");
}

#[tokio::test]
async fn a_failure_becomes_a_case_by_itself_and_outlasts_retention() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.model.echoes();
    world.configure("watchdog.interval = '100ms'\nretention = { runs = '3s', keys = '3s' }\nmissed_events.look_back = '0s'");
    world.agent(&format!(
        "{AGENT}max_attempts = 1\nimprove.add_cases = 'failures'\n{ON_SLACK}"
    ));
    world.rubric(CITES);
    world.start().await;
    world.send(message(1, "Fails.")).await;
    world.slack.next_reply(1).await;
    eventually("a case", async || {
        world.json(&["cases", "list", "docs"]).await.pop()
    })
    .await;
    world.send(message(2, "TICKET")).await;
    world.slack.next_reply(2).await;
    world.until_statuses(&["unmet"]).await;
    let [case] = &world.json(&["cases", "list", "docs"]).await[..] else {
        panic!("not one case")
    };
    assert_eq!(case["request"], "Fails.");
    world
        .cli(&["cases", "remove", "docs", &text(&case["id"])])
        .await;
    world.until_statuses(&[]).await;
    world.finish().await;
}

#[tokio::test]
async fn the_judge_is_scored_against_people() {
    let world = rated_by_people(4).await;
    let agreement = async || -> Value {
        world.json(&["eval", "docs", "--judge"]).await.remove(0)["pass_rate"]["value"].take()
    };
    assert_eq!(agreement().await, 0.5);
    world.model.judges(|call| {
        fails_criteria(if call.last_user_message().contains("Rude.") {
            &["tone"]
        } else {
            &[]
        })
    });
    assert_eq!(agreement().await, json!(1.0));
    assert_eq!(world.model.agent_calls().len(), 4);
    world.finish().await;
}
