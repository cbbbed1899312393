//! `init --engine`, and what `check` and `doctor` say of engines.

use std::path::Path;

use serde_json::{Value, json};

use super::init::ratchetd;
use crate::assert_has;
use crate::support::model::{fails, says};
use crate::support::{World, output, text};

fn read_toml(folder: &Path, name: &str) -> toml::Table {
    let text = std::fs::read_to_string(folder.join(name)).unwrap();
    text.parse().unwrap()
}

/// Runs `doctor`, and returns each of its findings about the engine as a label and a text.
async fn engine_findings(world: &World) -> String {
    let printed = world.cli(&["doctor", "--json"]).await;
    let lines = printed.stdout.lines();
    let findings = lines.map(|line| line.parse::<Value>().unwrap());
    let mut described = String::new();
    for finding in findings.filter(|finding| finding["check"] == "docs: engine") {
        let label = match (finding["ok"] == true, finding["warning"] == true) {
            (_, true) => "warn",
            (true, _) => "ok",
            (false, _) => "FAIL",
        };
        described += &format!("{label}: {}\n", text(&finding["detail"]));
    }
    assert!(!described.is_empty(), "{printed:?}");
    described
}

#[tokio::test]
async fn init_writes_each_recipe_with_a_model_of_its_api() {
    let recipes = Path::new(env!("CARGO_MANIFEST_DIR")).join("config/engines");
    for (name, flags, api) in [
        ("opencode", "", "openai-chat"),
        ("claude-code", "", "anthropic"),
        ("claude-code", "--provider litellm", "anthropic"),
        ("codex", "", "openai-responses"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        let arguments = format!("init --agents docs,pr-helper,reviewer --engine {name} {flags}");
        let done = output(&mut ratchetd(folder, &arguments)).await;
        assert_eq!(done.code, Some(0), "{done:?}");
        assert_has!(done.stdout, "npm install --global");
        let settings = read_toml(folder, "ratchetd.toml");
        assert_eq!(settings["models"]["main"]["api"].as_str(), Some(api));
        let recipe = read_toml(&recipes, &format!("{}.toml", name.replace('-', "_")));
        for agent in ["docs", "pr-helper"] {
            let agent = read_toml(folder, &format!("agents/{agent}/agent.toml"));
            assert_eq!(agent["engine"], recipe["engine"]);
        }
        assert!(!read_toml(folder, "agents/reviewer/agent.toml").contains_key("engine"));
    }
}

#[tokio::test]
async fn init_refuses_an_engine_that_could_not_work() {
    let folder = tempfile::tempdir().unwrap();
    for (flags, complaint) in [
        ("--engine vim", "not one of opencode, claude-code, codex"),
        (
            "--engine codex --agents briefing",
            "only docs and pr-helper",
        ),
        ("--engine codex --provider anthropic", "openai-responses"),
    ] {
        let done = output(&mut ratchetd(folder.path(), &format!("init {flags}"))).await;
        assert_has!(done.stderr, complaint);
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

#[tokio::test]
async fn an_added_agent_gets_the_model_that_its_engine_speaks_to() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    output(&mut ratchetd(folder, "init")).await;
    let path = folder.join("ratchetd.toml");
    let settings = std::fs::read_to_string(&path).unwrap();
    let model =
        "\n[models.other]\napi = 'anthropic'\nname = 'fake'\nbase_url = 'http://127.0.0.1:9/v1'\n";
    std::fs::write(&path, settings + model).unwrap();
    let arguments = "init --agents pr-helper --engine claude-code";
    let done = output(&mut ratchetd(folder, arguments)).await;
    assert_eq!(done.code, Some(0), "{done:?}");
    let agent = read_toml(folder, "agents/pr-helper/agent.toml");
    assert_eq!(agent["engine"]["model"].as_str(), Some("other"));
}

#[tokio::test]
async fn a_gate_that_codex_would_ignore_is_refused() {
    let world = World::new().await;
    world.agent(
        "approvals = { commands = ['^git push'], tools = ['write_file'] }\n\
         engine = { command = ['codex-acp'], protocol = 'acp' }",
    );
    assert_has!(
        world.cli(&["check"]).await.stderr,
        "approvals.commands",
        "approvals.tools",
        "Codex does not ask"
    );
}

#[tokio::test]
async fn check_refuses_a_known_command_that_disagrees_with_the_protocol() {
    let world = World::new().await;
    let add_protocol = r#"add protocol = "acp""#;
    for (engine, expected) in [
        ("command = ['opencode', 'acp']", add_protocol),
        ("command = ['/opt/bin/claude-agent-acp']", add_protocol),
        (
            "command = ['opencode'], protocol = 'acp'",
            r#"write command = ["opencode", "acp"]"#,
        ),
        ("command = ['opencode', 'run']", "is valid"),
        ("command = ['acp-client', 'codex-acp']", "is valid"),
    ] {
        world.agent(&format!("engine = {{ {engine} }}"));
        let printed = world.cli(&["check"]).await;
        assert_has!(printed.stdout + &printed.stderr, expected);
    }
}

#[tokio::test]
async fn doctor_prompts_an_engine_through_the_gateway() {
    let world = World::new().await;
    world.model.passes_rubric();
    let turn = json!([{ "model": "Hello." }, { "say": "{last}" }]);
    world.acp_agent("model = 'main'", json!({ "turns": [turn] }));
    world.model.script([says("OK")]);
    assert_has!(
        engine_findings(&world).await,
        "ok: ",
        "opened a session and answered \"OK\", through the model main"
    );

    let refusal = json!({ "message": "This key is not valid." });
    world.model.script([fails(401, refusal)]);
    assert_has!(
        engine_findings(&world).await,
        "FAIL: it started, and its call of the model main failed"
    );

    world.acp_agent("model = 'main'", json!({ "turns": [[{ "say": "OK" }]] }));
    assert_has!(
        engine_findings(&world).await,
        "warn: It made no call of the model main",
        "{model_url}"
    );
}

#[tokio::test]
async fn doctor_says_why_an_engine_does_not_start() {
    let world = World::new().await;
    for (engine, finding) in [
        (
            "command = ['no-such-program', 'opencode-ai'], protocol = 'acp'",
            "FAIL: the program `no-such-program` is not found; install it with `npm install --global opencode-ai`",
        ),
        (
            "command = ['sh', '-c', 'echo Node is too old >&2; exit 3'], protocol = 'acp'",
            "Node is too old",
        ),
        (
            "command = ['sh', '-c', 'echo No module >&2; exit 1']",
            "No module",
        ),
        ("command = ['echo', 'OK']", "ok: it answered \"OK\""),
    ] {
        world.agent(&format!("engine = {{ {engine} }}"));
        assert_has!(engine_findings(&world).await, finding);
    }
}
