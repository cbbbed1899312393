//! External programs that make an agent's attempts.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::slack::message;
use crate::support::{
    GITHUB_AGENT, ON_SLACK, REMOTE, RUBRIC, Signal, World, is_running, text, wait_until,
};

fn use_engine(world: &World, settings: &str, script: &str) {
    world.write("agents/docs/engine.sh", script);
    world.agent(&format!(
        "repo = {{ path = '../../repo' }}\n{ON_SLACK}[engine]\ncommand = ['sh', 'engine.sh']\n{settings}"
    ));
}

#[tokio::test]
async fn an_engines_attempts_are_graded_restored_and_published() {
    let mut world = World::new().await;
    world.use_github("");
    let repo = GITHUB_AGENT
        .lines()
        .find(|line| line.starts_with("repo"))
        .unwrap();
    world.agent(&format!("{repo}\nengine = {{ command = ['sh', './engine.sh'], price = {{ input = 0, output = 1e6 }} }}\n{ON_SLACK}"));
    world.write(
        "agents/docs/engine.sh",
        r#"input=$(cat)
        case $input in
            *'"attempt":1'*) echo '[a](x.md)' > new.md ;;
            *'"attempt":2'*) echo '[a](x.md) [b](y.md)' > new.md; touch litter ;;
            *) printf '%s' "$input" > input.json; cp new.md found.txt; echo fine > new.md ;;
        esac
        mkdir -p .github/workflows; echo x > .github/workflows/x.yml
        echo working; echo '{"answer": "Set password=example.", "usage": {"input_tokens": 7, "output_tokens": 2}}'"#,
    );
    world.rubric("[[criteria]]\nid = 'links'\nlinks = ['**/*.md']");
    world.start().await;
    world.send(message(1, "add a page")).await;
    assert_has!(
        world.slack.next_reply(1).await,
        "Set password=example.",
        "Pull request"
    );
    let run = &world.runs().await[0];
    assert_eq!(
        json!([run["errors"], run["cost_usd"], run["tokens"]["input"]]),
        json!([[1.0, 2.0, 0.0], 6.0, 21])
    );

    let branch = world.branches().pop().unwrap();
    assert_eq!(
        world.git(REMOTE, &["diff", "--name-only", "main", &branch]),
        "found.txt\ninput.json\nnew.md\n"
    );
    assert_eq!(
        world.git(REMOTE, &["show", &format!("{branch}:found.txt")]),
        "[a](x.md)\n"
    );
    let input: Value = world
        .git(REMOTE, &["show", &format!("{branch}:input.json")])
        .parse()
        .unwrap();
    assert!(
        input["task"]
            .as_str()
            .unwrap()
            .starts_with("add a page\n\n<situation>\nIt is ")
    );
    assert_eq!(input["previous_answer"], "Set password=example.");
    assert_has!(input["feedback"], "y.md", "restored");
    assert_has!(input["instructions"], "You keep the docs.");
    assert!(world.model.calls().is_empty());
    assert_eq!(world.json(&["spend"]).await[0]["model"], "engine");
    world.finish().await;
}

#[tokio::test]
async fn an_engine_gets_a_plain_prompt_and_only_its_own_grants() {
    let mut world = World::new().await;
    world.configure("secrets = { ITS = 'its-secret-value', OTHERS = 'others-secret-value' }");
    let script = format!(
        "cat; echo \"[$ITS|${{#OTHERS}}|$MODE]\"; cat {} 2>/dev/null || echo closed",
        world.path("agents/docs/prompt.md").display()
    );
    use_engine(
        &world,
        "input = 'prompt'\nsecrets = ['ITS']\nenv.MODE = 'test'\n[commands]\nsecrets = ['OTHERS']",
        &script,
    );
    let run = world.run_task().await;
    let reply = text(&run["reply"]);
    assert!(
        reply.starts_with("You keep the docs.") && !reply.contains("its-secret-value"),
        "{reply}"
    );
    assert_has!(reply, "Fix the docs.", "]|0|test]\nclosed");
    assert_eq!(run["tokens"]["estimated"], true);
}

#[tokio::test]
async fn an_engine_that_fails_leaves_the_best_attempt_or_a_dead_letter() {
    let mut world = World::new().await;
    world.configure("worker.max_retries = 1");
    world.rubric("[[criteria]]\nid = 'never'\ncommand = ['false']");
    for (script, status, complaint) in [
        ("grep -q '\"attempt\":1' && echo First.", "unmet", "First."),
        (
            "echo not logged in >&2; exit 3",
            "dead",
            "exit code 3: not logged in",
        ),
        ("sleep 600", "dead", "timed out"),
        ("yes | head -c 300000", "dead", "over 256 KiB"),
        (
            r#"echo '{"type":"result","result":"Overloaded","api_error_status":529}'; exit 1"#,
            "dead",
            "later try: Overloaded",
        ),
        ("exit 75", "dead", "asks for a later try"),
    ] {
        use_engine(&world, "timeout = '3s'", script);
        let run = world.run_task().await;
        assert_eq!(run["status"], status, "{run}");
        assert_has!(run["reply"], complaint);
    }
    assert_has!(
        world.cli(&["run", "docs", "Again."]).await.stderr,
        "docs is paused"
    );
}

#[tokio::test]
async fn an_attempt_that_a_crash_cuts_off_is_made_again() {
    let mut world = World::new().await;
    world.shorten_lease();
    use_engine(&world, "", "touch half; sleep 6071");
    world.start().await;
    world.send(message(1, "go")).await;
    wait_until("the engine", async || is_running("6071")).await;
    world.stop(Signal::KILL).await;
    wait_until("its end", async || !is_running("6071")).await;
    world.write("agents/docs/engine.sh", "ls");
    world.start().await;
    assert_eq!(world.slack.next_reply(1).await, "README.md\ndocs");
    world.finish().await;
}

#[tokio::test]
async fn what_an_engine_cannot_use_is_refused_and_a_skill_can_be_the_prompt() {
    let world = World::new().await;
    world.model.echoes();
    world.model.passes_rubric();
    world.rubric(RUBRIC);
    world.agent("engine = { command = ['x'], secrets = ['NONE'] }\ntools = ['search']\nlimits.daily_usd = 1");
    let complaints = world.cli(&["check"]).await.stderr;
    assert_has!(
        complaints,
        "judged criteria need one",
        "brings its own",
        "`price` under [engine]",
        "NONE is not under"
    );

    world.agent("model = 'main'");
    std::fs::remove_file(world.path("agents/docs/prompt.md")).unwrap();
    world.write(
        "agents/docs/SKILL.md",
        "\u{feff}---\r\nname: docs\r\n---\r\n\r\nBe brief.\r\n",
    );
    world.run_task().await;
    assert!(world.model.calls()[0].system.starts_with("Be brief.\n"));
}
