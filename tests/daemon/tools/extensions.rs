//! The tools that an operator adds: custom commands and MCP servers.

use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::assert_has;
use crate::support::model::{calls, says};
use crate::support::slack::{message, ts};
use crate::support::{AGENT, ON_SLACK, Signal, World, text};

const MCP_SERVER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/mcp_server.py");

#[tokio::test]
async fn a_command_with_a_schema_is_a_tool() {
    let world = World::new().await;
    world.write(
        "agents/docs/keep.sh",
        "cat > kept.json; echo kept; head -1 README.md",
    );
    let schema = "{ type = 'object', required = ['n'], properties = { n = { type = 'integer' } } }";
    world.agent(&format!("{AGENT}[[custom_tools]]\nname = 'keep'\ndescription = 'Keeps.'\nparameters = {schema}\ncommand = ['sh', 'keep.sh']"));
    world.model.script([
        calls("keep", json!({ "n": "$(id)" })),
        calls("keep", json!({ "n": 3 })),
        says("Done."),
    ]);
    let run = world.run_task().await;
    let results = world.model.agent_calls().pop().unwrap().results;
    assert_has!(results[0], "do not fit the schema", "integer");
    assert_has!(results[1], "kept\n# Widget");
    assert_has!(text(&run["diff"]), "+{\"n\":3}");
}

async fn use_mcp_server(world: &World, transport: &str) -> Vec<String> {
    world.agent(&format!(
        "model = 'main'\n[mcp.calc]\n{transport}\ntools = ['add', 'environment']"
    ));
    let sum = |b: Value| calls("calc_add", json!({ "a": 2, "b": b }));
    world.model.script([
        sum(json!(3)),
        sum(json!("x")),
        calls("calc_unlisted", "{}"),
        calls("calc_environment", "{}"),
        says("Done."),
    ]);
    let run = world.run_task().await;
    assert_eq!(run["status"], "done", "{}", run["reply"]);
    let last = world.model.agent_calls().pop().unwrap();
    assert!(
        last.body["tools"].to_string().contains("Adds two numbers.")
            && !last.body["tools"].to_string().contains("unlisted")
    );
    assert_eq!(last.results[0], "5");
    assert_has!(last.results[1], "Error");
    assert!(last.results[2].starts_with("Error") && !last.results[2].contains("reached"));
    last.results
}

#[tokio::test]
#[ignore = "needs Python's mcp package"]
async fn a_real_mcp_server_works_over_stdio_in_the_sandbox_with_only_its_secret() {
    let mut world = World::new().await;
    let found = Command::new("python")
        .args([
            "-c",
            "import sys; print(sys.prefix); print(sys.base_prefix)",
        ])
        .output()
        .await
        .unwrap();
    let folders: Vec<_> = str::from_utf8(&found.stdout).unwrap().lines().collect();
    world.configure(&format!("sandbox.read = {folders:?}\nsecrets = {{ CALC_KEY = 'calc-0123456789', OTHER_KEY = 'other-0123456789' }}"));
    let command = format!(
        "command = ['{}/bin/python', '{MCP_SERVER}']\nsecrets = ['CALC_KEY']",
        folders[0]
    );
    let environment = &use_mcp_server(&world, &command).await[3];
    assert_has!(environment, "CALC_KEY");
    assert!(
        !environment.contains("OTHER_KEY") && !environment.contains("0123456789"),
        "{environment}"
    );
}

#[tokio::test]
#[ignore = "needs Python's mcp package"]
async fn a_real_mcp_server_works_over_http_and_a_call_of_unknown_outcome_is_not_repeated() {
    let mut server = Command::new("python")
        .args([MCP_SERVER, "0"])
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut log = BufReader::new(server.stderr.take().unwrap()).lines();
    let mut until_logged = async |words: &str| loop {
        if let Some((_, rest)) = log.next_line().await.unwrap().unwrap().split_once(words) {
            break rest.split(' ').next().unwrap().to_owned();
        }
    };
    let mut world = World::new().await;
    let url = format!("url = '{}/mcp'", until_logged("running on ").await);
    world.shorten_lease();
    use_mcp_server(&world, &url).await;

    let gate = "approvals = { tools = ['calc_hang'], approvers = ['slack:U0LEAD'] }";
    world.agent(&format!(
        "model = 'main'\n{gate}\n{ON_SLACK}[mcp.calc]\n{url}\ntools = ['hang']"
    ));
    world
        .model
        .script([calls("calc_hang", "{}"), says("Done.")]);
    world.start().await;
    world.send(message(1, "Call it.")).await;
    world
        .press(
            &world.slack.next_post(json!(ts(1))).await,
            "U0LEAD",
            "approve",
        )
        .await;
    until_logged("hanging").await;
    world.stop(Signal::KILL).await;
    world.start().await;
    assert_eq!(world.slack.next_reply(1).await, "Done.");
    assert_has!(
        world.model.agent_calls().pop().unwrap().results[0],
        "the worker was lost",
        "outcome is unknown"
    );

    world.stop(Signal::TERM).await;
    world.agent(&format!(
        "model = 'main'\n[mcp.calc]\n{url}\ntools = ['hang']\ntimeout = '3s'"
    ));
    world.run_task().await;
    assert_has!(
        world.model.agent_calls().pop().unwrap().results[0],
        "did not answer in time"
    );
}
