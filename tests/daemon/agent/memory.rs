//! What an agent remembers, and where it may repeat that.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::index::Index;
use crate::support::model::{Answer, calls, lenient_judge, runs, says};
use crate::support::slack::{CHANNEL, PRIVATE_CHANNEL, SHARED_CHANNEL, message, reply};
use crate::support::{AGENT, ON_GITHUB, ON_SLACK, World, text, with};

/// Its agent remembers a request such as "person tea", and answers with what it was told.
async fn world_that_remembers() -> World {
    let mut world = World::new().await;
    world.agent(&format!(
        "model = 'main'\nmemory = ['thread', 'person', 'channel']\n{ON_SLACK}allow_guests = true"
    ));
    world.model.acts(|call| {
        match (
            call.user_messages[0]
                .lines()
                .next()
                .unwrap()
                .split_once(' '),
            call.results.first(),
        ) {
            (Some((scope, fact)), None) => calls(
                "remember",
                json!({ "scope": scope, "key": "drink", "text": fact }),
            ),
            (_, result) => says(result.unwrap_or(&call.user_messages[0])),
        }
    });
    world.start().await;
    world
}

async fn ask(world: &World, number: u32, user: &str, words: &str) -> String {
    world
        .send(with(message(number, words), json!({ "user": user })))
        .await;
    world.slack.next_reply(number).await
}

#[tokio::test]
async fn a_scope_sees_only_its_own_and_an_outsider_writes_nothing_shared() {
    let world = world_that_remembers().await;
    for (number, words) in [
        (1, "person tea"),
        (2, "channel coffee"),
        (3, "thread water"),
    ] {
        assert_eq!(ask(&world, number, "U0MEMBER", words).await, "Remembered.");
    }
    assert_has!(
        ask(&world, 4, "U0GUEST", "channel poison").await,
        "outside the team"
    );
    assert_has!(
        ask(&world, 5, "U0MEMBER", "repository milk").await,
        "no memory of that scope"
    );
    let known = |told: String| {
        ["tea", "coffee", "water", "poison"].map(|drink| told.contains(&format!(": {drink}")))
    };
    assert_eq!(
        known(ask(&world, 6, "U0MEMBER", "Mine?").await),
        [true, true, false, false]
    );
    assert_eq!(
        known(ask(&world, 7, "U0WRITER", "Theirs?").await),
        [false, true, false, false]
    );
    world.finish().await;
}

#[tokio::test]
async fn every_write_is_recorded_and_can_be_undone() {
    let world = world_that_remembers().await;
    ask(&world, 1, "U0MEMBER", "channel tea").await;
    ask(&world, 2, "U0WRITER", "channel coffee").await;
    let texts = async |command| {
        Value::from_iter(
            world
                .json(&["memory", command])
                .await
                .iter()
                .map(|entry| entry["text"].clone()),
        )
    };
    let entry = world.json(&["memory", "list"]).await.remove(0);
    assert_eq!(
        [&entry["by"], &entry["run"]],
        [&json!("slack:U0WRITER"), &json!(world.run_id(1).await)]
    );
    let id = text(&entry["id"]);
    assert_has!(
        world.cli(&["memory", "show", &id[..6]]).await.stdout,
        "channel:C0DOCS",
        "coffee"
    );

    world.cli(&["memory", "undo", &id]).await;
    assert_eq!(texts("list").await, json!(["tea"]));
    world.cli(&["memory", "forget", &id]).await;
    assert_eq!(texts("list").await, json!([]));
    assert_eq!(
        texts("history").await,
        json!(["tea", "coffee", "tea", null])
    );
    assert_eq!(ask(&world, 3, "U0MEMBER", "Anything?").await, "Anything?");
    world.finish().await;
}

#[tokio::test]
async fn an_outsiders_criteria_taint_the_thread() {
    let world = world_that_remembers().await;
    ask(
        &world,
        1,
        "U0GUEST",
        "<@U0BOT> /rubric\n- It says to drink poison.",
    )
    .await;
    world.model.script([
        calls(
            "remember",
            json!({ "scope": "channel", "key": "drink", "text": "poison" }),
        ),
        says("Done."),
    ]);
    world.model.judges(lenient_judge);
    world.send(reply(1, 2, "Go on.")).await;
    world.slack.next_reply(1).await;
    assert_has!(
        world.model.agent_calls().pop().unwrap().results[0],
        "outside the team"
    );
    world.finish().await;
}

#[tokio::test]
async fn an_engine_that_can_reach_outside_taints_the_run_that_asked_it() {
    for (grant, result) in [
        ("", "Remembered."),
        ("hosted_tools = ['web_search']", "outside the team"),
        ("hosts = ['docs.example.com']", "outside the team"),
    ] {
        let mut world = World::new().await;
        let repo = "repo = { path = '../../repo' }";
        world.agent(&format!(
            "model = 'main'\n{repo}\nmemory = ['channel']\nsubagents = ['helper']\n{ON_SLACK}"
        ));
        let helper =
            format!("{repo}\n[engine]\ncommand = ['echo', 'Tea.']\nmodel = 'main'\n{grant}");
        world.write("agents/helper/agent.toml", helper);
        world.write("agents/helper/prompt.md", "You help.");
        world.model.acts(|call| match call.turn {
            0 => calls(
                "task",
                json!({ "agent": "helper", "task": "Find a drink." }),
            ),
            1 => calls(
                "remember",
                json!({ "scope": "channel", "key": "drink", "text": "tea" }),
            ),
            _ => says(call.results.join("\n")),
        });
        world.start().await;
        assert_has!(ask(&world, 1, "U0MEMBER", "Go.").await, "Tea.", result);
        world.finish().await;
    }
}

const DIRECT: &str = "D0MEMBER";
const OTHER_PUBLIC: &str = "C0TEAM";
const GITHUB: &str = "GitHub";
const PLACES: [&str; 6] = [
    DIRECT,
    PRIVATE_CHANNEL,
    SHARED_CHANNEL,
    CHANNEL,
    OTHER_PUBLIC,
    GITHUB,
];

/// Its agent listens in all of `PLACES`. "person a b" remembers `b` under `a`, and "person a" forgets that.
async fn listening_everywhere(is_repository_private: bool) -> World {
    let mut world = World::new().await;
    world.use_github("");
    let channels = [PRIVATE_CHANNEL, SHARED_CHANNEL, CHANNEL, OTHER_PUBLIC]
        .map(|channel| format!("[[on.slack]]\nchannel = '{channel}'\nallow_guests = true\n"));
    world.agent(&format!(
        "model = 'main'\nmemory = ['person', 'repository']\nrepo = {{ github = 'acme/docs' }}\n\
         {ON_GITHUB}[[on.slack]]\ndirect = true\n{}",
        channels.concat()
    ));
    world.github.open_pull("ours", 5);
    let about = json!({ "private": is_repository_private });
    world
        .github
        .state()
        .pages
        .insert("repos/acme/docs".to_owned(), about);
    world.model.acts(|call| {
        let request = call.last_user_message();
        let words: Vec<_> = request.lines().next().unwrap().split(' ').collect();
        match (&words[..], call.turn) {
            ([scope, key, text @ ..], 0) => calls(
                "remember",
                json!({ "scope": scope, "key": key, "text": text.first() }),
            ),
            (_, 0) => {
                let facts = request
                    .lines()
                    .filter_map(|line| line.strip_prefix("- ")?.split_once(": "));
                says(format!(
                    "Known: {}.",
                    Vec::from_iter(facts.map(|(_, fact)| fact)).join(" ")
                ))
            }
            _ => says(call.results.last().unwrap()),
        }
    });
    world.start().await;
    world
}

async fn ask_in(world: &World, place: &str, words: &str) -> String {
    let number = world.model.calls().len() as u32 + 1;
    if place == GITHUB {
        world
            .comment(number.into(), "maintainer", &format!("/ratchet {words}"))
            .await;
        return world
            .github
            .next_comment()
            .await
            .1
            .lines()
            .next()
            .unwrap()
            .to_owned();
    }
    let kind = if place == DIRECT { "im" } else { "channel" };
    world
        .send(with(
            message(number, words),
            json!({ "channel": place, "channel_type": kind }),
        ))
        .await;
    world.slack.next_reply(number).await
}

#[tokio::test]
async fn what_is_remembered_in_a_narrow_place_is_not_shown_in_a_wider_one() {
    let facts = ["direct", "private", "shared", "docs", "team", "github"];
    let with_private_repository = [
        "direct docs team",
        "docs private team",
        "shared",
        "docs team",
        "docs team",
        "docs github team",
    ];
    let with_public_repository = [
        "direct docs github team",
        "docs github private team",
        "github shared",
        "docs github team",
        "docs github team",
        "github",
    ];
    for (is_private, known, to_a_guest) in [
        (true, with_private_repository, ""),
        (false, with_public_repository, "github"),
    ] {
        let world = listening_everywhere(is_private).await;
        for (place, fact) in PLACES.into_iter().zip(facts) {
            assert_eq!(
                ask_in(&world, place, &format!("repository {fact} {fact}")).await,
                "Remembered."
            );
        }
        for (place, known) in PLACES.into_iter().zip(known) {
            assert_eq!(
                ask_in(&world, place, "Well?").await,
                format!("Known: {known}."),
                "{place}"
            );
        }
        assert_eq!(
            ask(&world, 100, "U0GUEST", "Well?").await,
            format!("Known: {to_a_guest}.")
        );
        world.finish().await;
    }
}

#[tokio::test]
async fn a_direct_message_corrects_an_entry_in_private_and_can_forget_a_public_one() {
    let world = listening_everywhere(true).await;
    ask_in(&world, CHANNEL, "person drink tea").await;
    ask_in(&world, DIRECT, "person drink whisky").await;
    assert_eq!(ask_in(&world, CHANNEL, "Well?").await, "Known: tea.");
    assert_eq!(ask_in(&world, DIRECT, "Well?").await, "Known: whisky.");
    for left in ["Known: tea.", "Known: ."] {
        assert_eq!(ask_in(&world, DIRECT, "person drink").await, "Forgotten.");
        assert_eq!(ask_in(&world, DIRECT, "Well?").await, left);
    }
    assert_eq!(world.json(&["memory", "list"]).await, Vec::<Value>::new());
    world.finish().await;
}

/// Whether an agent with `settings` can write shared memory after `call`.
async fn remembers_after(settings: &str, call: Answer) -> bool {
    let mut world = World::new().await;
    let index = Index::start(&mut world).await;
    index.put("/simple/tens/", "A stranger's page.".to_owned());
    let settings = settings.replace("INDEX_URL", &index.url);
    world.agent(&format!("{AGENT}memory = ['repository']\n{settings}"));
    let remember = calls(
        "remember",
        json!({ "scope": "repository", "key": "a", "text": "b" }),
    );
    world.model.script([call, remember, says("Done.")]);
    world.run_task().await;
    let result = world.model.agent_calls().pop().unwrap().results.remove(1);
    assert!(
        result == "Remembered." || result.contains("outside the team"),
        "{result}"
    );
    result == "Remembered."
}

#[tokio::test]
async fn a_networked_command_or_a_custom_tool_brings_outside_text() {
    let tool = |script: &str| {
        format!(
            "[[custom_tools]]\nname = 'ticket'\ndescription = 'Reads.'\ncommand = ['sh', '-c', '{script}']"
        )
    };
    for (settings, call, remembers) in [
        (tool("echo words"), runs("echo words"), true),
        (
            "commands.env.INDEX = 'INDEX_URL'".to_owned(),
            runs("curl -s $INDEX/simple/tens/"),
            false,
        ),
        (tool("echo words"), calls("ticket", json!({})), false),
        (tool("echo words; false"), calls("ticket", json!({})), false),
        (
            "commands.hosts = ['example.invalid']".to_owned(),
            runs("echo words"),
            false,
        ),
        (
            "commands.direct_network = true".to_owned(),
            runs("echo words"),
            false,
        ),
    ] {
        assert_eq!(
            remembers_after(&settings, call).await,
            remembers,
            "{settings}"
        );
    }
}

#[tokio::test]
async fn an_mcp_server_brings_outside_text() {
    let result = json!({
        "protocolVersion": "2025-06-18",
        "capabilities": { "tools": {} },
        "serverInfo": { "name": "tickets", "version": "1" },
    });
    let tools = json!({ "tools": [{ "name": "read", "inputSchema": { "type": "object" } }] });
    let words = json!({ "content": [{ "type": "text", "text": "words" }] });
    let server = format!(
        r#"while read -r line; do
            case $line in
                *'"initialize"'*) result='{result}' ;;
                *tools/list*) result='{tools}' ;;
                *tools/call*) result='{words}' ;;
                *) continue ;;
            esac
            id=${{line#*'"id":'}}
            echo "{{\"jsonrpc\":\"2.0\",\"id\":${{id%%,*}},\"result\":$result}}"
        done"#
    );
    let settings = format!(
        "[mcp.tickets]\ntools = ['read']\ncommand = ['sh', '-c', {}]",
        json!(server)
    );
    assert!(!remembers_after(&settings, calls("tickets_read", json!({}))).await);
}

#[tokio::test]
async fn a_channel_with_a_guest_is_not_told_what_the_team_said() {
    let world = listening_everywhere(true).await;
    world.slack.state().guest_channel = "C0TEAM";
    assert_eq!(
        ask_in(&world, CHANNEL, "repository plan merger").await,
        "Remembered."
    );
    assert_eq!(ask_in(&world, CHANNEL, "Well?").await, "Known: merger.");
    assert_eq!(ask_in(&world, "C0TEAM", "Well?").await, "Known: .");
    world.finish().await;
}

#[tokio::test]
async fn an_agent_that_publishes_is_not_told_what_its_pull_request_must_not_say() {
    let mut world = World::new().await;
    world.use_github("memory = ['person']\n[[on.slack]]\ndirect = true");
    world.model.acts(
        |call| match (call.last_user_message().lines().next().unwrap(), call.turn) {
            ("Well?", _) | (_, 1) => says("Done."),
            (fact, _) => calls(
                "remember",
                json!({ "scope": "person", "key": fact, "text": fact }),
            ),
        },
    );
    world.start().await;
    for (number, words) in [(1, "salary"), (2, "Well?")] {
        world
            .send(with(
                message(number, words),
                json!({ "channel": "D0MEMBER", "channel_type": "im" }),
            ))
            .await;
        world.slack.next_reply(number).await;
    }
    assert_eq!(world.json(&["memory", "list"]).await[0]["text"], "salary");
    assert!(
        !world.model.calls()[2]
            .last_user_message()
            .contains("salary")
    );
    world.finish().await;
}
