//! `ratchetd improve`: the search for a change, and its promotion and rollback.

use futures_util::StreamExt;
use serde_json::{Value, json};

use crate::assert_has;
use crate::improve::cases::{CITES, rated_by_people, write_cases};
use crate::support::admin::Admin;
use crate::support::model::{Answer, fails_criteria, in_order, says};
use crate::support::nats::Server;
use crate::support::slack::message;
use crate::support::{ON_SLACK, REMOTE, World, eventually, text, wait_until, with};

const PROMPT: &str = "You keep the docs.\n\nBe brief.\n\nBe kind.\n";
const FIX: &str = "Always cite.";
const REQUEST: &str =
    "Please write down what changed in the export of large tables last week, number";

fn edit(target: &str, old: &str, new: &str) -> Answer {
    says(json!({ "reason": "It may help.", "target": target, "old": old, "new": new }))
}

/// Its agent passes only when told to cite, and has 24 cases. Its proposer knows the fix.
async fn world_that_forgets_to_cite(improve: &str) -> World {
    let mut world = World::new().await;
    world.configure("watchdog.interval = '200ms'");
    world.agent(&format!("model = 'main'\nmax_attempts = 1\nmemory = ['channel']\n{ON_SLACK}[improve]\nmin_cases = 10\nconcurrency = 4\n{improve}"));
    world.write("agents/docs/prompt.md", PROMPT);
    world.rubric(&format!(
        "{CITES}[[criteria]]\nid = 'calm'\nmatches = '^[^!]*$'\n"
    ));
    write_cases(&world, 24);
    world.model.acts(|call| {
        let told = format!("{} {}", call.system, call.user_messages[0]);
        says(format!(
            "{}{}",
            if told.contains("cite") {
                "TICKET"
            } else {
                "No."
            },
            if told.contains("Shout") { "!" } else { "" }
        ))
    });
    world.model.judges(|_| edit("prompt.md", "", FIX));
    world
}

/// Sends a request for each number, and returns how many of the answers cite.
async fn send_requests(world: &World, numbers: std::ops::Range<u32>) -> usize {
    let mut cited = 0;
    for number in numbers.clone() {
        world
            .send(message(number, &format!("{REQUEST} {number}")))
            .await;
    }
    for number in numbers {
        cited += usize::from(world.slack.next_reply(number).await.ends_with("TICKET"));
    }
    world.settle().await;
    cited
}

async fn improve(world: &World, more: &[&str]) -> Value {
    world
        .json(&[&["improve", "docs"], more].concat())
        .await
        .remove(0)
}

async fn system_of_next_run(world: &World) -> String {
    world.run_task().await;
    world.model.agent_calls().pop().unwrap().system
}

#[tokio::test]
async fn a_promotion_needs_a_person_outlasts_reloads_and_edits_and_can_be_undone() {
    let mut world = world_that_forgets_to_cite("").await;
    let admin = Admin::start(&mut world).await;
    assert_eq!(improve(&world, &[]).await["finding"], Value::Null);
    assert_eq!(send_requests(&world, 1..11).await, 0);
    let id = text(&improve(&world, &[]).await["proposal"]["id"]);
    let [call] = &world.model.judge_calls()[..] else {
        panic!("a perfect candidate was not the last")
    };
    let shown = call.last_user_message().matches(REQUEST).count();
    assert!(
        (1..=4).contains(&shown) && !call.last_user_message().contains("Case "),
        "{}",
        call.last_user_message()
    );
    assert_has!(
        world.cli(&["proposals", "show", &id[..6]]).await.stdout,
        "`cites` fails on the first attempt, in 10 of 10",
        "+Always cite.",
        "100% ("
    );
    assert_eq!(send_requests(&world, 11..12).await, 0);

    assert_eq!(
        admin.post(&format!("/api/proposals/{id}/accept")).await.0,
        200
    );
    assert_eq!(send_requests(&world, 12..13).await, 1);
    assert_has!(
        world.cli(&["harness", "diff", "docs"]).await.stdout,
        "+Always cite."
    );
    world.write(
        "agents/docs/prompt.md",
        PROMPT.replace("the docs", "the manual"),
    );
    world.cli(&["reload"]).await;
    assert_has!(system_of_next_run(&world).await, "the manual", FIX);

    world.cli(&["harness", "rollback", "docs"]).await;
    let system = system_of_next_run(&world).await;
    assert!(
        system.contains("the manual") && !system.contains(FIX),
        "{system}"
    );
    let log = admin.get("/api/versions").await["agents"][0]["versions"].take();
    let lines: Value = log
        .as_array()
        .unwrap()
        .iter()
        .map(|version| json!([version["cause"], version["passed"], version["runs"]]))
        .collect();
    assert_eq!(
        lines,
        json!([
            ["folder", 0, 11],
            ["promotion", 1, 1],
            ["folder", 1, 1],
            ["rollback", 0, 1]
        ])
    );
    assert_has!(
        world.cli(&["harness", "rollback", "docs"]).await.stderr,
        "no promotion to undo"
    );
    world.finish().await;
}

async fn state_of(admin: &Admin, id: &str) -> String {
    let listed = admin.get("/api/proposals").await;
    let mut proposals = listed["proposals"].as_array().unwrap().iter();
    text(&proposals.find(|proposal| proposal["id"] == id).unwrap()["state"])
}

/// Stores another proposal like `proposal`, as a second search would, and returns its ID.
async fn store_copy(server: &Server, proposal: &Value, number: u32, changes: Value) -> String {
    let id = format!("{number:020}");
    let copy = with(with(proposal.clone(), json!({ "id": id })), changes);
    let subject = format!("state.proposal.{id}");
    server
        .publish(&subject, &json!({ "v": 1, "data": copy }))
        .await;
    id
}

#[tokio::test]
async fn a_rollback_that_is_repeated_undoes_one_promotion() {
    const SECOND_FIX: &str = "Name the ticket.";
    let mut world = world_that_forgets_to_cite("").await;
    let admin = Admin::start(&mut world).await;
    let promote = async |numbers| {
        assert_eq!(send_requests(&world, numbers).await, 0);
        let id = text(&improve(&world, &[]).await["proposal"]["id"]);
        assert_eq!(
            admin.post(&format!("/api/proposals/{id}/accept")).await.0,
            200
        );
        id
    };
    let first = promote(1..4).await;
    world.model.acts(|call| {
        says(if call.system.contains(SECOND_FIX) {
            "TICKET"
        } else {
            "No."
        })
    });
    world
        .model
        .judges(|_| edit("prompt.md", "Be brief.", SECOND_FIX));
    let second = promote(4..7).await;

    let too_early = world.cli(&["harness", "rollback", "docs", &first]).await;
    admin.race("/api/agents/docs", ["rollback"; 2]).await;
    assert_eq!(admin.post("/api/agents/docs/rollback").await.0, 400);
    assert_eq!(
        admin
            .post(&format!("/api/proposals/{second}/rollback"))
            .await
            .0,
        400
    );
    assert_has!(too_early.stderr, &format!("undo {second} first"));
    assert_has!(
        world.cli(&["harness", "rollback", "docs"]).await.stderr,
        &format!("ratchetd harness rollback docs {first}")
    );
    assert_eq!(
        [
            state_of(&admin, &first).await,
            state_of(&admin, &second).await
        ],
        ["accepted", "rolled_back"]
    );
    let system = system_of_next_run(&world).await;
    assert!(
        system.contains(FIX) && !system.contains(SECOND_FIX),
        "{system}"
    );

    let named = world
        .cli(&["harness", "rollback", "docs", &first[..8]])
        .await;
    assert_has!(named.stdout, "is undone");
    assert!(!system_of_next_run(&world).await.contains(FIX));
    world.finish().await;
}

#[tokio::test]
async fn of_two_decisions_at_the_same_instant_one_counts() {
    let mut world = world_that_forgets_to_cite("").await;
    let server = Server::start_for(&mut world).await;
    let admin = Admin::start(&mut world).await;
    send_requests(&world, 1..4).await;
    let proposal = improve(&world, &[]).await["proposal"].take();

    for number in 0..6 {
        let id = store_copy(&server, &proposal, number, json!({})).await;
        let target = format!("/api/proposals/{id}");
        let mut actions = ["accept", "reject"];
        actions.rotate_left(number as usize % 2);
        let winner = admin.race(&target, actions).await;
        assert_eq!(state_of(&admin, &id).await, format!("{winner}ed"));
        let is_live = system_of_next_run(&world).await.contains(FIX);
        assert_eq!(is_live, winner == "accept");
        for entry in admin
            .audit()
            .await
            .iter()
            .filter(|entry| entry["target"] == id)
        {
            let outcome = if entry["action"] == winner {
                "done"
            } else {
                "refused"
            };
            assert_eq!(entry["outcome"], outcome, "{entry}");
        }
        if is_live {
            admin.race(&target, ["rollback"; 2]).await;
        }
    }

    // Both were tried on the same prompt, so accepting one makes the other stale.
    let one = store_copy(&server, &proposal, 6, json!({})).await;
    let change = with(
        proposal["change"].clone(),
        json!({ "after": "Other words." }),
    );
    let other = store_copy(&server, &proposal, 7, json!({ "change": change })).await;
    let accepts = [format!("{one}/accept"), format!("{other}/accept")];
    admin
        .race("/api/proposals", [&accepts[0], &accepts[1]])
        .await;
    let mut states = [state_of(&admin, &one).await, state_of(&admin, &other).await];
    states.sort();
    assert_eq!(states, ["accepted", "stale"]);
    world.finish().await;
}

#[tokio::test]
async fn an_action_is_finished_when_its_client_goes_away() {
    let mut world = world_that_forgets_to_cite("").await;
    let server = Server::start_for(&mut world).await;
    let admin = Admin::start(&mut world).await;
    send_requests(&world, 1..4).await;
    let id = text(&improve(&world, &[]).await["proposal"]["id"]);
    let client = server.jetstream.client();
    let mut audit = client.subscribe("audit.>").await.unwrap();
    client.flush().await.unwrap();

    // The request is dropped as soon as the action has begun.
    let path = format!("/api/proposals/{id}/accept");
    tokio::select! {
        _ = audit.next() => {}
        _ = admin.post(&path) => {}
    }
    wait_until("the proposal to be accepted", async || {
        state_of(&admin, &id).await == "accepted"
    })
    .await;
    wait_until("the outcome", async || {
        admin.outcomes("accept").await == ["done"]
    })
    .await;
    world.finish().await;
}

#[tokio::test]
async fn a_decision_that_a_crash_cut_short_is_finished_once() {
    let mut world = world_that_forgets_to_cite("").await;
    let server = Server::start_for(&mut world).await;
    let admin = Admin::start(&mut world).await;
    send_requests(&world, 1..4).await;
    let proposal = improve(&world, &[]).await["proposal"].take();
    let id = text(&proposal["id"]);
    world.cli(&["proposals", "accept", &id]).await;
    let versions = async || world.json(&["harness", "log", "docs"]).await.len();
    let logged = versions().await;

    // Each round puts the store back to where a crash after the decision would have left it.
    for is_promotion_lost in [false, true] {
        if is_promotion_lost {
            server
                .publish("state.promotions", &json!({ "v": 1, "data": {} }))
                .await;
        }
        let undecided = json!({ "v": 1, "data": proposal });
        server
            .publish(&format!("state.proposal.{id}"), &undecided)
            .await;
        wait_until("the decision to be finished", async || {
            state_of(&admin, &id).await == "accepted"
        })
        .await;
        assert_has!(system_of_next_run(&world).await, FIX);
        assert_eq!(versions().await, logged);
    }
    world.finish().await;
}

#[tokio::test]
async fn a_persons_edit_makes_a_proposal_stale_and_displaces_a_promotion_with_an_alert() {
    let mut world = world_that_forgets_to_cite("max_open = 1").await;
    world.start().await;
    send_requests(&world, 1..4).await;
    let id = text(&improve(&world, &[]).await["proposal"]["id"]);
    assert_has!(
        world.cli(&["improve", "docs"]).await.stderr,
        "1 proposal to review first"
    );
    world.write("agents/docs/prompt.md", "Other words.");
    assert_has!(
        world.cli(&["proposals", "accept", &id]).await.stderr,
        "is stale"
    );
    world.write("agents/docs/prompt.md", PROMPT);
    assert_eq!(world.cli(&["proposals", "accept", &id]).await.code, Some(0));

    world.write("agents/docs/prompt.md", format!("{PROMPT}Never quote.\n"));
    world.cli(&["reload"]).await;
    let system = system_of_next_run(&world).await;
    assert!(
        system.contains("Never quote.") && !system.contains(FIX),
        "{system}"
    );
    world.until_logged("is not in use").await;

    world.write("agents/docs/prompt.md", PROMPT);
    world.cli(&["harness", "save", "docs"]).await;
    assert_eq!(
        world.read("agents/docs/prompt.md"),
        format!("{PROMPT}{FIX}\n")
    );
    world.cli(&["reload"]).await;
    world.write("agents/docs/prompt.md", PROMPT);
    world.cli(&["reload"]).await;
    assert!(!system_of_next_run(&world).await.contains(FIX));
    world.finish().await;
}

#[tokio::test]
async fn harmful_overfitted_and_overreaching_candidates_are_stopped_and_the_finding_is_filed_once()
{
    let mut world =
        world_that_forgets_to_cite("rounds = 3\nrepo = 'acme/docs'\nfile_issues = true").await;
    write_cases(&world, 36);
    world.start().await;
    send_requests(&world, 1..11).await;
    let reasons = |outcome: &Value| {
        assert_eq!(outcome["proposal"], Value::Null);
        Vec::from_iter(
            outcome["tried"]
                .as_array()
                .unwrap()
                .iter()
                .map(|candidate| text(&candidate["why"])),
        )
    };
    world.model.judges(in_order([
        edit("prompt.md", "", "Shout, and cite."),
        edit(
            "prompt.md",
            "",
            &format!("Do cite if asked: {}", REQUEST.to_uppercase()),
        ),
        edit("rubric.toml", "TICKET", "."),
        edit("agent.toml", "", "tools = ['run_cmd']"),
        edit("prompt.md", "", &"Do cite.\n".repeat(41)),
        edit("prompt.md", "Be brief.", "Be short."),
    ]));
    let outcomes = [improve(&world, &[]).await, improve(&world, &[]).await];
    let expected = [
        "clearly worse on `calm`",
        "quotes the examples",
        "may not be changed",
        "may not be changed",
        "longer than 40 lines",
        "did not beat the best so far",
    ];
    let reasons: Vec<_> = outcomes.iter().flat_map(reasons).collect();
    assert_eq!(reasons.len(), expected.len());
    for (why, expected) in reasons.iter().zip(expected) {
        assert_has!(why, expected);
    }
    assert_has!(
        world.model.judge_calls()[3].last_user_message(),
        "Shout, and cite.",
        "clearly worse"
    );
    assert!(outcomes[0]["issue"].is_string());
    assert_eq!(world.github.state().issues.len(), 1);

    world.agent(
        &world
            .read("agents/docs/agent.toml")
            .replace("min_cases = 10", "min_cases = 60"),
    );
    assert_has!(
        world.cli(&["improve", "docs"]).await.stderr,
        "unseen cases, and needs 60:",
        "add about"
    );
    world.finish().await;
}

#[tokio::test]
async fn failures_start_a_search_whose_proposal_is_a_pull_request_and_a_regression_is_rolled_back()
{
    let mut world =
        world_that_forgets_to_cite("after_failures = 3\nrepo = 'acme/docs'\nauto_rollback = true")
            .await;
    world.write("repo/agents/docs/prompt.md", PROMPT);
    world.commit("repo");
    world.git(".", &["clone", "--bare", "repo", REMOTE]);
    world.start().await;
    send_requests(&world, 1..4).await;
    let proposal = eventually("a proposal", async || {
        world
            .json(&["proposals", "list"])
            .await
            .pop()
            .filter(|proposal| proposal["pull_request"].is_string())
    })
    .await;
    assert_has!(
        world.github.state().pulls[0]["body"],
        "+Always cite.",
        "pass rate"
    );
    assert_has!(
        world.git(
            REMOTE,
            &[
                "show",
                &format!("{}:agents/docs/prompt.md", world.branches()[1])
            ]
        ),
        FIX
    );

    world.model.acts(|call| {
        says(if call.system.contains(FIX) {
            "No."
        } else {
            "TICKET"
        })
    });
    world.agent(
        &world
            .read("agents/docs/agent.toml")
            .replace("after_failures = 3", ""),
    );
    world.cli(&["reload"]).await;
    assert_eq!(send_requests(&world, 4..14).await, 10);
    world
        .cli(&["proposals", "accept", &text(&proposal["id"])])
        .await;
    world.cli(&["harness", "save", "docs"]).await;
    assert_eq!(send_requests(&world, 14..24).await, 0);
    wait_until("a rollback", async || {
        world.json(&["proposals", "list"]).await[0]["state"] == "rolled_back"
    })
    .await;
    assert_eq!(send_requests(&world, 24..25).await, 1);
    world.cli(&["reload"]).await;
    assert_eq!(send_requests(&world, 25..26).await, 1);
    assert_has!(
        world.daemon().log(),
        "0 of 10 runs of docs have passed, against 10 of 13"
    );
    world.finish().await;
}

#[tokio::test]
async fn a_lesson_can_be_an_entry_of_memory() {
    let mut world = world_that_forgets_to_cite("add_cases = 'all'").await;
    std::fs::remove_dir_all(world.path("agents/docs/cases")).unwrap();
    world
        .model
        .judges(|_| edit("memory:channel:C0DOCS", "", FIX));
    world.start().await;
    send_requests(&world, 1..25).await;
    wait_until("the cases", async || {
        world.json(&["cases", "list", "docs"]).await.len() == 24
    })
    .await;
    let id = text(&improve(&world, &[]).await["proposal"]["id"]);
    assert!(world.json(&["memory", "list"]).await.is_empty());
    world.cli(&["proposals", "accept", &id]).await;
    assert_eq!(send_requests(&world, 25..26).await, 1);
    world.cli(&["harness", "rollback", "docs"]).await;
    assert_eq!(send_requests(&world, 26..27).await, 0);
    world.finish().await;
}

#[tokio::test]
async fn a_rubric_is_judged_by_agreement_with_people_and_a_weaker_one_is_stopped() {
    let world = rated_by_people(40).await;
    let mut proposer = in_order([
        edit("rubric.toml", "judge = 'It is polite.'", "matches = '.'"),
        edit("rubric.toml", "It is polite.", "Anything goes."),
        edit("rubric.toml", "It is polite.", "It has no rude word."),
    ]);
    world
        .model
        .judges(move |call| match call.last_user_message() {
            _ if call.schema["properties"]["target"].is_object() => proposer(call),
            said => fails_criteria(if said.contains("no rude word") && said.contains("Rude.") {
                &["tone"]
            } else {
                &[]
            }),
        });
    let outcome = improve(&world, &["--rubric"]).await;
    assert_has!(
        outcome["tried"],
        "only a judged criterion's statement",
        "did not beat the best so far"
    );
    assert_eq!(
        outcome["proposal"]["trial"]["after"]["pass_rate"]["value"],
        json!(1.0)
    );
    assert_eq!(world.model.agent_calls().len(), 40);
    world
        .cli(&["proposals", "accept", &text(&outcome["proposal"]["id"])])
        .await;
    world.model.script([says("Rude."), says("Kind.")]);
    assert_eq!(world.run_task().await["errors"], json!([1.0, 0.0]));
    world.finish().await;
}

#[tokio::test]
async fn a_search_that_its_budget_stopped_goes_on_where_it_was() {
    let mut world = world_that_forgets_to_cite("daily_tokens = 1300").await;
    world.start().await;
    send_requests(&world, 1..4).await;
    assert_has!(world.cli(&["improve", "docs"]).await.stderr, "are spent");
    send_requests(&world, 4..5).await;
    world.agent(
        &world
            .read("agents/docs/agent.toml")
            .replace("1300", "1000000"),
    );
    assert_eq!(improve(&world, &[]).await["proposal"]["state"], "open");
    let unseen = world
        .json(&["cases", "list", "docs"])
        .await
        .iter()
        .filter(|case| case["split"] == "unseen")
        .count();
    assert_eq!(world.model.judge_calls().len(), 1);
    assert_eq!(world.model.agent_calls().len(), 4 + 2 * unseen);
    world.finish().await;
}
