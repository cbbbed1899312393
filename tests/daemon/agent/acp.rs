//! An engine that speaks the Agent Client Protocol: its session, what it is given, and how people follow and direct it.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::says;
use crate::support::slack::{message, reply, ts};
use crate::support::{Signal, World, is_running, text, wait_until};

const NEEDS_FILE: &str = "[[criteria]]\nid = 'has-page'\ncommand = ['ls', 'page.md']";

async fn shown_run(world: &World) -> Value {
    let id = world.run_id(0).await;
    world.json(&["runs", "show", &id]).await.remove(0)
}

/// Waits until the journal has the step, so that what the test does next comes after it.
async fn until_shown(world: &World, words: &str) {
    wait_until("the run", async || !world.runs().await.is_empty()).await;
    wait_until(words, async || {
        shown_run(world).await["steps"].to_string().contains(words)
    })
    .await;
}

#[tokio::test]
async fn feedback_continues_the_session_and_the_answer_is_the_last_message() {
    let world = World::new().await;
    world.rubric(NEEDS_FILE);
    world.model.script([says("From the model.")]);
    let first = json!([
        { "say": "Let me look." },
        { "run": "cat README.md" },
        { "model": "Think." },
        { "say": "{last}" },
    ]);
    let second = json!([
        { "say": "Let me fix it." },
        { "run": "echo new > page.md" },
        { "model": "Think again." },
        { "say": "Heard: {prompt}" },
        { "plan": [["Fix it", "completed"]] },
    ]);
    world.acp_agent("model = 'main'", json!({ "turns": [first, second] }));
    let run = world.run_task().await;
    assert_eq!(run["status"], "passed", "{run}");
    assert_eq!(run["attempts"][0]["answer"], "From the model.");
    let answer = text(&run["attempts"][1]["answer"]);
    assert!(answer.starts_with("Heard: "), "{answer}");
    assert_has!(answer, "has-page");
    assert!(!answer.contains("You keep the docs."), "{answer}");
    assert_has!(run["diff"], "+new");
    assert_eq!(world.model.calls().len(), 2);

    let steps = run["steps"].as_array().unwrap();
    let tools = Vec::from_iter(steps.iter().filter(|step| step["kind"] == "tool"));
    let statuses = Vec::from_iter(tools.iter().map(|step| text(&step["status"])));
    assert_eq!(statuses, ["completed"; 2]);
    assert_has!(tools[0], "cat README.md", "# Widget");
}

#[tokio::test]
async fn it_gets_the_context_git_and_environment_of_the_built_in_agent() {
    let mut world = World::new().await;
    world.configure("secrets = { ITS = 'its-secret-value' }");
    world.commit_files(&[("AGENTS.md", "Write in British English.\n")]);
    let probe = format!(
        "git log --format=%s; git status --short; echo \"$HOME\" | grep -c .; cat {} 2>/dev/null || echo closed",
        world.path("ratchetd.toml").display()
    );
    let steps = json!([
        { "run": probe },
        { "python": "agent.last += ' ' + os.environ['MODE'] + ' ' + os.environ['ITS']" },
        { "say": "{prompt}\n=====\n{last}" },
    ]);
    let built_in = world.run_scripts(&[&probe]).await.0.remove(0);
    world.acp_agent(
        "env.MODE = 'testing'\nsecrets = ['ITS']",
        json!({ "turns": [steps] }),
    );
    let run = world.run_task().await;
    let reply = text(&run["reply"]);
    let (prompt, seen) = reply.split_once("\n=====\n").expect(&reply);
    assert_has!(
        prompt,
        "You keep the docs.",
        "Fix the docs.",
        "British English",
        "<situation>"
    );
    let (probed, _) = seen.split_once(" testing ").expect(seen);
    assert!(
        probed.ends_with("closed") && !probed.contains("fatal"),
        "{probed}"
    );
    assert_has!(built_in, probed);
    assert!(!run.to_string().contains("its-secret-value"), "{run}");
}

#[tokio::test]
async fn its_plan_and_tool_call_are_shown_live_and_stop_leaves_no_process() {
    let mut world = World::new().await;
    let steps = json!([
        { "plan": [["Read", "completed"], ["Write", "in_progress"]] },
        { "say": "Half way." },
        { "run": "sleep 7101" },
    ]);
    world.acp_agent("", json!({ "turns": [steps] }));
    world.agent(&world.read("agents/docs/agent.toml").replace("1h", "50ms"));
    world.start().await;
    world.send(message(1, "Fix it.")).await;
    let progress = world.slack.next_post(json!(ts(1))).await;
    for words in [
        "- [x] Read\n- [ ] Write (now)",
        "now in `execute`",
        "Half way.",
    ] {
        world.slack.until_edited(&progress, words).await;
    }
    assert_eq!(shown_run(&world).await["answer_so_far"], "Half way.");

    // The agent is deaf while its command runs, so it has to be killed.
    wait_until("the command", async || is_running("7101")).await;
    world.send(reply(1, 2, "stop")).await;
    assert_has!(world.slack.next_reply(1).await, "cancelled");
    wait_until("the command to end", async || !is_running("7101")).await;
    assert_eq!(world.statuses().await, ["cancelled"]);
    world.finish().await;
}

#[tokio::test]
async fn a_steering_message_interrupts_the_turn_and_reaches_the_same_session() {
    let mut world = World::new().await;
    let first = json!([{ "run": "echo draft > page.md" }, { "wait": "cancel" }]);
    let second = json!([{ "run": "cat page.md" }, { "say": "Found {last}. Heard: {prompt}" }]);
    world.acp_agent("", json!({ "turns": [first, second] }));
    world.start().await;
    world.send(message(1, "Fix it.")).await;
    until_shown(&world, "echo draft").await;
    world.send(reply(1, 2, "In French.")).await;
    assert_has!(
        world.slack.next_reply(1).await,
        "Found draft.",
        "In French."
    );
    let run = shown_run(&world).await;
    assert_eq!(run["attempts"].as_array().unwrap().len(), 1, "{run}");
    world.finish().await;
}

#[tokio::test]
async fn after_a_crash_a_new_session_is_told_the_story_so_far() {
    let mut world = World::new().await;
    world.shorten_lease();
    world.rubric(NEEDS_FILE);
    let first = json!([{ "run": "echo kept > first.md" }, { "say": "My first answer." }]);
    let second = json!([{ "run": "echo a-later-step" }, { "run": "sleep 7102" }]);
    world.acp_agent("", json!({ "turns": [first, second] }));
    world.start().await;
    world.send(message(1, "Fix it.")).await;
    until_shown(&world, "sleep 7102").await;
    wait_until("the command", async || is_running("7102")).await;
    world.stop(Signal::KILL).await;
    wait_until("the command to end", async || !is_running("7102")).await;

    let resumed =
        json!([{ "run": "cp first.md page.md; cat page.md" }, { "say": "Found {last}. {prompt}" }]);
    crate::support::acp::script(&world, json!({ "turns": [resumed] }));
    world.start().await;
    assert_has!(
        world.slack.next_reply(1).await,
        "Found kept.",
        "You keep the docs.",
        "Fix it.",
        "My first answer.",
        "has-page",
        "a-later-step"
    );
    assert_eq!(world.statuses().await, ["passed"]);
    world.finish().await;
}

#[tokio::test]
async fn it_is_signed_in_with_its_key_and_what_we_do_not_know_does_no_harm() {
    let world = World::new().await;
    let steps = json!([
        { "python": "print('a log line'); print('{\"level\": 30}'); sys.stdout.flush(); os.write(1, b'\\xff\\n')" },
        { "python": "send(method='_vendor/notice', params={})" },
        { "update": { "sessionUpdate": "from_the_future" } },
        { "update": { "sessionUpdate": "agent_thought_chunk", "content": { "type": "text", "text": "Hmm." } } },
        { "request": "fs/read_text_file", "params": { "path": "README.md" } },
        { "say": "{last}" },
        { "request": "terminal/create", "params": { "command": "ls" } },
        { "say": "{last}" },
        { "request": "_vendor/ask" },
        { "say": "{last}" },
    ]);
    let start = json!([{ "python": "print('Welcome!')" }]);
    let initialize = json!({ "agentCapabilities": { "sessionCapabilities": { "title": {} } } });
    let script =
        json!({ "initialize": initialize, "login": "ITS_KEY", "start": start, "turns": [steps] });
    world.acp_agent("env.ITS_KEY = 'x'", script);
    let run = world.run_task().await;
    let not_found = r#"{"code": -32601, "message": "Method not found"}"#;
    assert_eq!(run["reply"], not_found.repeat(3), "{run}");
}
