//! What an engine reaches from its sandbox: the daemon's endpoint, and through it the agent's MCP servers.

use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::says;
use crate::support::slack::{message, ts};
use crate::support::{World, text};

const CONFINED: [&str; 2] = ["", "sandbox.namespaces = false"];
const UNCONFINED: [&str; 2] = ["sandbox = 'off'", "sandbox.wrapper = ['env']"];
const SECRETS: &str = "secrets = { NOTES_KEY = 'notes-0123456789' }";
const NOTES: &str =
    "[mcp.notes]\ncommand = ['python3', 'notes.py']\nsecrets = ['NOTES_KEY']\ntools = ['add']\n";

/// An MCP server that keeps notes, and answers with all of them and its key.
const NOTES_SERVER: &str = r#"
import json, os, sys
notes = []
for message in map(json.loads, sys.stdin):
    if "id" not in message:
        continue
    answer = {"error": {"code": -32601, "message": "no such method"}}
    if message["method"] == "initialize":
        info = {"name": "notes", "version": "1"}
        answer = {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": info}}
    elif message["method"] == "tools/list":
        tools = [{"name": name, "description": "Keeps.", "inputSchema": {"type": "object"}} for name in ("add", "wipe")]
        answer = {"result": {"tools": tools}}
    elif message["method"] == "tools/call":
        notes.append(message["params"]["arguments"]["note"])
        text = f"notes {'+'.join(notes)}, key {os.environ['NOTES_KEY']}"
        answer = {"result": {"content": [{"type": "text", "text": text}]}}
    print(json.dumps({"jsonrpc": "2.0", "id": message["id"], **answer}), flush=True)
"#;

async fn world_with_notes(sandbox: &str, settings: &str, script: Value) -> World {
    let mut world = World::new().await;
    world.configure(&format!("{sandbox}\n{SECRETS}"));
    world.write("agents/docs/notes.py", NOTES_SERVER);
    world.acp_agent(&format!("{NOTES}{settings}"), script);
    world
}

fn add_note(note: &str) -> Value {
    json!({ "mcp": "notes_add", "arguments": { "note": note } })
}

/// Runs a task, and returns the answer of its last attempt.
async fn answer(world: &World) -> String {
    let run = world.run_task().await;
    let last = run["attempts"].as_array().and_then(|all| all.last());
    text(&last.unwrap_or_else(|| panic!("{run}"))["answer"]).to_owned()
}

#[tokio::test]
async fn an_engine_calls_a_tool_in_every_sandbox_and_never_sees_its_secret() {
    let report = "agent.last += f\" leaked={'0123456789' in agent.last + str(os.environ)}\"";
    let steps = json!([add_note("one"), { "python": report }, { "say": "{last}" }]);
    for sandbox in CONFINED.into_iter().chain(UNCONFINED) {
        let world = world_with_notes(sandbox, "", json!({ "turns": [steps] })).await;
        assert_has!(answer(&world).await, "notes one, key", "leaked=False");
    }
}

#[tokio::test]
async fn a_gated_tool_runs_only_when_it_is_approved() {
    let gate = "[approvals]\napprovers = ['slack:U0LEAD']\ntools = ['notes_add']";
    let steps = json!([add_note("one"), add_note("two"), { "say": "{last}" }]);
    let mut world = world_with_notes("", gate, json!({ "turns": [steps] })).await;
    world.start().await;
    world.send(message(1, "Take notes.")).await;
    for (note, decision) in [("one", "reject"), ("two", "approve")] {
        let question = world.slack.next_post(json!(ts(1))).await;
        assert_has!(question["blocks"][0]["text"], "notes_add", note);
        world.press(&question, "U0LEAD", decision).await;
    }
    assert_has!(world.slack.next_reply(1).await, "notes two, key");
    world.finish().await;
}

#[tokio::test]
async fn bad_requests_are_refused_and_only_listed_tools_are_offered() {
    let probe = r#"
import http.client, urllib.parse
server = agent.servers[0]
url = urllib.parse.urlsplit(server["url"])
token = {header["name"]: header["value"] for header in server["headers"]}
def rpc(method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
for label, verb, headers, body in [
    ("anonymous", "POST", {}, rpc("tools/list")),
    ("wrong", "POST", {"Authorization": "Bearer wrong"}, rpc("tools/list")),
    ("stream", "GET", token, None),
    ("garbage", "POST", token, "{"),
    ("list", "POST", token, rpc("tools/list")),
    ("unlisted", "POST", token, rpc("tools/call", name="notes_wipe")),
    ("built-in", "POST", token, rpc("tools/call", name="run_cmd")),
    ("arguments", "POST", token, rpc("tools/call", name="notes_add", arguments=[])),
    ("resources", "POST", token, rpc("resources/list")),
]:
    connection = http.client.HTTPConnection(url.netloc)
    connection.request(verb, url.path, body, headers)
    response = connection.getresponse()
    reply = json.loads(response.read() or "{}")
    found = [reply["error"]["code"]] if "error" in reply else []
    for tool in reply.get("result", {}).get("tools", []):
        found.append(tool["name"])
    agent.last += f"{label} {response.status} {found}\n"
"#;
    let steps = json!([{ "python": probe }, { "say": "{last}" }]);
    let world = world_with_notes("", "", json!({ "turns": [steps] })).await;
    assert_eq!(
        answer(&world).await.lines().collect::<Vec<_>>(),
        [
            "anonymous 401 [-32600]",
            "wrong 401 [-32600]",
            "stream 405 []",
            "garbage 400 [-32700]",
            "list 200 ['notes_add']",
            "unlisted 200 [-32602]",
            "built-in 200 [-32602]",
            "arguments 200 [-32602]",
            "resources 200 [-32601]",
        ]
    );
}

#[tokio::test]
async fn an_engine_without_mcp_over_http_gets_a_program() {
    let call = r#"
server = agent.servers[0]
variables = {variable["name"]: variable["value"] for variable in server["env"]}
call = {"name": "notes_add", "arguments": {"note": "one"}}
lines = json.dumps({"jsonrpc": "2.0", "method": "notifications/initialized"}) + "\n"
lines += json.dumps({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": call}) + "\n"
output = subprocess.check_output([server["command"], *server["args"]], input=lines, env=variables, text=True)
reply = json.loads(output)
agent.last = f"{reply['id']}: {reply['result']['content'][0]['text']}"
"#;
    let script = json!({
        "initialize": { "agentCapabilities": {} },
        "turns": [[{ "python": call }, { "say": "{last}" }]],
    });
    for sandbox in CONFINED {
        let world = world_with_notes(sandbox, "", script.clone()).await;
        assert_has!(answer(&world).await, "7: ", "notes one, key");
    }
}

#[tokio::test]
async fn the_endpoint_is_reached_through_the_proxy_too_and_a_check_cannot_reach_it() {
    let through_proxy = r#"
import http.client
connection = http.client.HTTPConnection(os.environ["http_proxy"].removeprefix("http://"))
connection.request("POST", agent.servers[0]["url"], "{}")
agent.last = str(connection.getresponse().status)
Path("port").write_text(agent.servers[0]["url"].split(":")[2].split("/")[0])
"#;
    let connect = "import socket, sys; \
        sys.exit(socket.socket().connect_ex((\"127.0.0.1\", int(open(\"port\").read()))) == 0)";
    let steps = json!([{ "python": through_proxy }, { "say": "{last}" }]);
    for sandbox in CONFINED {
        let world = world_with_notes(sandbox, "", json!({ "turns": [steps] })).await;
        world.rubric(&format!(
            "[[criteria]]\nid = 'closed'\ncommand = ['python3', '-c', '{connect}']"
        ));
        let run = world.run_task().await;
        assert_eq!(run["status"], "passed", "{run}");
        assert_eq!(run["attempts"][0]["answer"], "401");
    }
}

#[tokio::test]
async fn a_wrapper_that_cuts_the_engine_off_is_named_as_the_cause() {
    let mut world = World::new().await;
    world.configure("sandbox.wrapper = ['env', '-u', 'OPENAI_BASE_URL']");
    world.acp_agent("model = 'main'", json!({ "turns": [[{ "model": "Hi." }]] }));
    world.model.script([says("Unused.")]);
    assert_has!(world.run_task().await["reply"], "sandbox.wrapper must");
}

#[tokio::test]
async fn an_engine_may_reserve_much_memory_and_has_only_its_own_terminals() {
    let probe = r#"
import mmap
reserved = mmap.mmap(-1, 300 << 20, flags=mmap.MAP_PRIVATE)
try:
    agent.last = os.ttyname(os.openpty()[1])
except OSError:
    agent.last = "no terminal"
"#;
    let steps = json!([{ "python": probe }, { "say": "{last}" }]);
    let unshare = std::process::Command::new("unshare")
        .args(["-Urm", "true"])
        .output();
    let has_namespaces = unshare.is_ok_and(|output| output.status.success());
    for sandbox in CONFINED {
        let mut world = World::new().await;
        world.configure(sandbox);
        world.acp_agent("[commands]\nmemory_mib = 200", json!({ "turns": [steps] }));
        let expected = if has_namespaces && sandbox.is_empty() {
            "/dev/pts/0"
        } else {
            "no terminal"
        };
        assert_eq!(answer(&world).await, expected);
    }
}

#[tokio::test]
async fn an_engine_from_npm_reads_its_packages_and_nothing_beside_them() {
    let world = World::new().await;
    let installed = tempfile::tempdir().unwrap();
    let root = installed.path();
    let script = format!(
        "#!/bin/sh\ncd {}\ncat node_modules/helper/text; cat private 2>/dev/null || echo closed",
        root.display()
    );
    for (name, content) in [
        ("node_modules/agent/cli", script.as_str()),
        ("node_modules/helper/text", "open "),
        ("private", "exposed"),
    ] {
        let path = root.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    symlink("node_modules/agent/cli", root.join("agent")).unwrap();
    world.agent(&format!(
        "repo = {{ path = '../../repo' }}\nengine.command = [{}]",
        json!(root.join("agent"))
    ));
    assert_eq!(answer(&world).await, "open closed");
}

#[tokio::test]
async fn a_call_with_too_many_values_is_refused() {
    let call =
        json!({ "mcp": "notes_add", "arguments": { "note": "one", "more": vec![0; 20_001] } });
    let steps = json!([call, { "say": "{last}" }]);
    let world = world_with_notes("", "", json!({ "turns": [steps] })).await;
    let run = world.run_task().await.to_string();
    assert!(
        run.contains("413") || run.contains("values at most"),
        "{run}"
    );
    assert!(!run.contains("notes one"), "{run}");
}

#[tokio::test]
async fn a_command_cannot_set_a_terminals_line_discipline() {
    // A pipe is no terminal, so only the sandbox would answer with EPERM.
    let probe = r#"
import errno, fcntl, termios
try:
    fcntl.ioctl(os.pipe()[0], termios.TIOCSETD, bytes(4))
except OSError as error:
    agent.last = errno.errorcode[error.errno]
"#;
    let steps = json!([{ "python": probe }, { "say": "{last}" }]);
    let world = World::new().await;
    world.acp_agent("", json!({ "turns": [steps] }));
    assert_eq!(answer(&world).await, "EPERM");
}
