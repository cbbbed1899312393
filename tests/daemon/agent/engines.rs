//! External programs that make an agent's attempts.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{fails, fails_criteria, held, in_order, says};
use crate::support::slack::{message, reply};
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

/// Makes `CALLS` model calls whatever their results, prints usage of its own, and fails if the last call did.
const CALLER: &str = r#"
import json, os, sys, urllib.error, urllib.request

answer = None
for _ in range(int(os.environ["CALLS"])):
    request = urllib.request.Request(
        os.environ["OPENAI_BASE_URL"] + "/chat/completions",
        json.dumps({"model": "any", "messages": [{"role": "user", "content": "Go on. " * 100}]}).encode(),
        {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"], "Content-Type": "application/json"},
    )
    try:
        answer = json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
    except urllib.error.HTTPError:
        answer = None
print(json.dumps({"answer": answer, "usage": {"input_tokens": 9000}}))
sys.exit(answer is None)
"#;

/// Each of the fake model's replies is 110 tokens.
fn use_metered_engine(world: &World, calls: usize, settings: &str) {
    world.write("agents/docs/engine.py", CALLER);
    world.agent(&format!(
        "repo = {{ path = '../../repo' }}\n{settings}\n{ON_SLACK}[engine]\ncommand = ['python3', 'engine.py']\n\
         model = 'main'\nenv.CALLS = '{calls}'"
    ));
}

fn tokens_of(run: &Value) -> u64 {
    let counts = run["tokens"].as_object().unwrap().values();
    counts.filter_map(Value::as_u64).sum()
}

#[tokio::test]
async fn a_limit_stops_a_metered_engine_in_the_middle_of_its_attempt() {
    for (limit, stop) in [
        ("limits.tokens = 300", "token_limit"),
        ("limits.steps = 3", "step_limit"),
        ("limits.daily_tokens = 300", "daily_limit"),
    ] {
        let world = World::new().await;
        world.model.acts(|_| says("More."));
        use_metered_engine(&world, 50, limit);
        let run = world.run_task().await;
        assert_eq!(json!([run["status"], run["stop"]]), json!(["dead", stop]));
        assert_eq!((world.model.calls().len(), tokens_of(&run)), (3, 330));
    }
}

#[tokio::test]
async fn a_metered_engine_at_its_limit_ships_its_best_attempt_and_its_model_judges() {
    let world = World::new().await;
    world.rubric(RUBRIC);
    world.model.acts(|_| says("First."));
    world.model.judges(|_| fails_criteria(&["tone"]));
    use_metered_engine(&world, 2, "limits.tokens = 400");
    let run = world.run_task().await;
    assert_eq!(
        json!([run["status"], run["stop"], tokens_of(&run)]),
        json!(["unmet", "token_limit", 440])
    );
    assert_has!(run["reply"], "First.");
}

#[tokio::test]
async fn a_metered_engine_is_retried_when_its_model_is_busy_and_not_when_its_key_is_rejected() {
    let mut world = World::new().await;
    world.configure("worker.max_retries = 1");
    use_metered_engine(&world, 1, "");
    let busy = || fails(503, json!({ "message": "Overloaded" }));
    world.model.acts(in_order([busy(), says("Done.")]));
    let run = world.run_task().await;
    assert_eq!(
        json!([run["reply"], tokens_of(&run)]),
        json!(["Done.", 110])
    );

    world.model.acts(move |_| busy());
    assert_has!(world.run_task().await["reply"], "given up after 1 retry");

    let calls_before = world.model.calls().len();
    world
        .model
        .acts(|_| fails(401, json!({ "message": "Incorrect API key" })));
    let run = world.run_task().await;
    assert_eq!(
        json!([run["status"], run["stop"]]),
        json!(["dead", "failed"])
    );
    assert_has!(run["reply"], "Incorrect API key");
    assert_eq!(world.model.calls().len(), calls_before + 1);
}

#[tokio::test]
async fn a_cancel_loses_none_of_a_metered_engines_spending() {
    let mut world = World::new().await;
    use_metered_engine(&world, 2, "");
    world
        .model
        .acts(in_order([says("One."), held(says("Too late."))]));
    world.start().await;
    world.send(message(1, "go")).await;
    world.model.until_called(2).await;
    world.send(reply(1, 2, "stop")).await;
    assert_has!(world.slack.next_reply(1).await, "cancelled");
    let run = &world.runs().await[0];
    assert!((210..400).contains(&tokens_of(run)), "{run}");
    assert_eq!(run["tokens"]["estimated"], true);
    world.finish().await;
}

#[tokio::test]
async fn a_crash_or_a_shutdown_loses_none_of_a_metered_engines_spending() {
    for signal in [Signal::KILL, Signal::TERM] {
        let mut world = World::new().await;
        world.shorten_lease();
        world.configure("worker.drain = '1s'");
        // The two calls before the stop come to about 300 tokens, so the day has room for only one more.
        use_metered_engine(&world, 2, "limits.daily_tokens = 400");
        world.model.acts(in_order([
            says("One."),
            held(says("Too late.")),
            says("Again."),
        ]));
        world.start().await;
        world.send(message(1, "go")).await;
        world.model.until_called(2).await;
        world.stop(signal).await;
        world.start().await;
        assert_has!(world.slack.next_reply(1).await, "daily limit");
        let run = &world.runs().await[0];
        assert!((400..510).contains(&tokens_of(run)), "{run}");
        assert_eq!(run["tokens"]["estimated"], true);
        assert_eq!(world.model.calls().len(), 3);
        world.finish().await;
    }
}

#[tokio::test]
async fn settings_that_do_not_suit_an_engine_are_refused() {
    let world = World::new().await;
    for (settings, complaint) in [
        ("model = 'mian'", "engine.model"),
        (
            "model = 'main'\nprice = { input = 1, output = 1 }",
            "the price of engine.model applies",
        ),
        (
            "model = 'main'\nsecrets = ['OPENAI_API_KEY']",
            "the daemon keeps the key",
        ),
        ("env.URL = '{model_url}'", "{model_url} needs engine.model"),
        ("hosted_tools = ['web_search']", "set engine.model"),
        ("protocol = 'acp'\ninput = 'prompt'", "through the protocol"),
        ("[approvals]\ncommands = ['^git']", "cannot be seen"),
    ] {
        use_engine(&world, settings, "");
        assert_has!(world.cli(&["check"]).await.stderr, complaint);
    }
}

#[tokio::test]
async fn an_adapter_with_its_own_key_is_retried_only_when_its_model_is_busy() {
    for (error, is_retried) in [
        ("openai.InternalServerError", true),
        ("langchain_openai.chat_models.base.OpenAIAPIError", true),
        ("openai.AuthenticationError", false),
    ] {
        let mut world = World::new().await;
        world.configure("worker.max_retries = 1");
        let script = format!("printf 'Traceback\\n{error}: No.\\nDuring a task\\n' >&2; exit 1");
        use_engine(&world, "", &script);
        let run = world.run_task().await;
        let was_retried = text(&run["reply"]).contains("given up after 1 retry");
        assert_eq!(was_retried, is_retried, "{run}");
    }
}
