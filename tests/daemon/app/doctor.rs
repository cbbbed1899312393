//! `ratchetd doctor`, and what `check` says of models. Checks of one subject, such as mail, are tested with that subject.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::{fails, lenient_judge, reads, says};
use crate::support::{AGENT, ON_GITHUB, ON_SLACK, World, text};

#[tokio::test]
async fn doctor_gives_each_failure_its_fix() {
    let world = World::new().await;
    world.model.passes_rubric();
    world.agent(&format!(
        "{AGENT}{ON_SLACK}[[on.slack]]\nchannel = '#team'\n{ON_GITHUB}"
    ));
    world.slack.state().clock_ahead = chrono::TimeDelta::minutes(9);
    world.model.script([says("I cannot.")]);
    let failures = async || {
        let examined = world.cli(&["doctor", "--json"]).await;
        assert_eq!(examined.code, Some(1));
        let findings = examined
            .stdout
            .lines()
            .map(|line| line.parse::<Value>().unwrap());
        findings
            .filter(|finding| finding["ok"] == false)
            .map(|finding| (text(&finding["check"]), text(&finding["detail"])))
            .collect::<Vec<_>>()
    };
    let (names, fixes): (Vec<_>, String) = failures().await.into_iter().unzip();
    assert_eq!(
        names,
        [
            "model main, tools",
            "model main, verdict",
            "slack scopes",
            "slack #team",
            "clock"
        ]
    );
    assert_has!(
        fixes,
        "Turn tool calls on",
        "[judge]",
        "lacks app_mentions:read, files:read",
        "/invite",
        "set-ntp"
    );

    world.model.script([reads("README.md"), says("A widget.")]);
    world
        .model
        .judges(|_| says(json!({ "sum": { "reason": "It is.", "pass": true } })));
    assert_eq!(failures().await.len(), 3);
    assert!(world.slack.untaken().is_empty());
}

#[tokio::test]
async fn doctor_tries_a_steered_second_turn_and_offers_a_judge_no_tools() {
    let mut world = World::new().await;
    let settings: toml::Table = world.read("ratchetd.toml").parse().unwrap();
    world.configure(&format!("models.judge = {}", settings["models"]["main"]));
    world.configure("models.judge = { context_tokens = 32000, price = { input = 0, output = 0 } }");
    world.agent("model = 'main'");
    world.rubric("judge.model = 'judge'\n[[criteria]]\nid = 'clear'\njudge = 'It is clear.'");
    world.model.judges(lenient_judge);
    let refusal = json!({ "message": "This template takes no second turn." });
    world
        .model
        .script([reads("README.md"), fails(400, refusal)]);
    let printed = world.cli(&["doctor"]).await.stdout;
    assert_has!(
        printed,
        "ok    model judge, verdict",
        "warn  model main, window: the window of fake is not known",
        "warn  model main, price",
        "ok    model main, tools",
        "FAIL  model main, second turn",
        "This template takes no second turn."
    );
    for unwanted in ["model judge, tools", "warn  model judge"] {
        assert!(!printed.contains(unwanted), "{printed}");
    }
    let second_turn = &world.model.agent_calls()[1];
    assert_has!(second_turn.results[0], "counts parcels");
    assert_has!(second_turn.last_user_message(), "one sentence");

    world.model.script([reads("README.md"), says("A widget.")]);
    assert_has!(
        world.cli(&["doctor"]).await.stdout,
        "ok    model main, second turn"
    );
}

/// `check` is offline, so none of these hosts is contacted.
#[tokio::test]
async fn a_model_is_known_by_its_provider_and_its_name() {
    const ANTHROPIC: &str = "https://api.anthropic.com";
    const OPENAI: &str = "https://api.openai.com/v1";
    const GATEWAY: &str = "https://llm.acme.test/v1";
    const BEDROCK: &str = "https://bedrock-runtime.sa-east-1.amazonaws.com";
    let vertex =
        |location| format!("https://aiplatform.googleapis.com/v1/projects/p/locations/{location}");
    let (global, regional) = (vertex("global"), vertex("us-east5"));
    #[rustfmt::skip]
    let cases = [
        (ANTHROPIC, "claude-sonnet-4-6", "known as anthropic's claude-sonnet-4-6: a window of 1000000 tokens; $3 in and $15 out per million tokens; reads images."),
        (ANTHROPIC, "claude-sonnet-4-6-20991231", "known as anthropic's claude-sonnet-4-6:"),
        (ANTHROPIC, "claude-sonnet-4", ""),
        (OPENAI, "gpt-4o-2024-05-13", "$5 in and $15 out"),
        (OPENAI, "gpt-4o-2099-01-01", "$2.5 in and $10 out"),
        (OPENAI, "gpt-5.1-codex", "a window of 272000 tokens"),
        (OPENAI, "gpt-5.4", "($5 and $22.5 above 272000 of input)"),
        (OPENAI, "ft:gpt-4.1-2025-04-14:acme::a1", "openai's ft:gpt-4.1-2025-04-14:"),
        (OPENAI, "o3-mini", "reads no images"),
        ("https://acme.openai.azure.com/openai/v1", "GPT-5", "azure's gpt-5:"),
        ("https://api.groq.com/openai/v1", "openai/gpt-oss-120b", "groq's openai/gpt-oss-120b:"),
        (BEDROCK, "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "$3.3 in and $16.5 out"),
        (BEDROCK, "meta.llama3-8b-instruct-v1:0", "$0.5 in and $1.01 out"),
        (&global, "claude-sonnet-4-5@20250929", "$3 in and $15 out"),
        (&regional, "claude-sonnet-4-5@20250929", "$3.3 in and $16.5 out"),
        (&global, "claude-3-haiku@20240307", "replies of up to 4096 tokens"),
        (&global, "google/gemini-2.5-pro", "vertex's gemini-2.5-pro:"),
        (GATEWAY, "anthropic/claude-sonnet-4.6", "assumed to be a gateway to anthropic's claude-sonnet-4-6:"),
        (GATEWAY, "azure/gpt-5", "a gateway to azure's gpt-5:"),
        ("http://localhost:4000", "gpt-5", "a gateway to openai's gpt-5:"),
        (GATEWAY, "openai/gpt-oss-120b", ""),
        (GATEWAY, "deepseek-chat", ""),
        (GATEWAY, "gpt-3.5-turbo", ""),
        (GATEWAY, "gpt-\u{e9}\u{e9}\u{e9}\u{e9}\u{e9}\u{e9}", ""),
        ("http://localhost:8080/v1", "gpt-4o", "a gateway to openai's gpt-4o:"),
        ("http://gpu.acme.test:11434", "mistral-large-latest", ""),
    ];
    let mut world = World::new().await;
    for (index, (url, name, _)) in cases.iter().enumerate() {
        world.configure(&format!(
            "models.m{index} = {{ api = 'anthropic', name = '{name}', base_url = '{url}' }}"
        ));
    }
    let checked = world.cli(&["check"]).await;
    assert_eq!(checked.code, Some(0), "{checked:?}");
    for (index, (_, name, expected)) in cases.iter().enumerate() {
        let start = format!("models.m{index} is ");
        let line = checked.stdout.lines().find(|line| line.starts_with(&start));
        assert_eq!(line.is_none(), expected.is_empty(), "{name}: {line:?}");
        assert_has!(line.unwrap_or_default(), expected);
    }
}

#[tokio::test]
async fn a_known_price_allows_a_limit_in_dollars_and_settings_override_what_is_known() {
    let mut world = World::new().await;
    world.agent("model = 'main'\nlimits.usd = 5");
    assert_has!(
        world.cli(&["check"]).await.stderr,
        "needs a `price` under [models.main]"
    );
    world.configure("models.main.name = 'gpt-5'");

    world.configure("models.main = { cloud = 'azure', context_tokens = 9000, images = false }");
    assert_has!(
        world.cli(&["check"]).await.stdout,
        "models.main is known as azure's gpt-5: $1.25 in and $10 out per million tokens.\n"
    );
    world.configure("models.main.price = { input = 1, output = 2, long_context = { above_tokens = 9, input = -1, output = 4 } }");
    assert_has!(world.cli(&["check"]).await.stderr, "zero or more");
}

#[tokio::test]
async fn check_refuses_headers_and_clouds_that_cannot_work() {
    let mut world = World::new().await;
    world.configure(
        r#"models.main.headers = { "X Title" = "a", Host = "a", X-Line = "a\nb", X-Empty = "", X-Twice = "a", x-twice = "b" }
        models.nowhere = { api = "anthropic", name = "a", cloud = "bedrock" }
        models.mixed = { api = "anthropic", name = "a", cloud = "bedrock", base_url = "https://acme.openai.azure.com" }"#,
    );
    assert_has!(
        world.cli(&["check"]).await.stderr,
        "X Title: this is not a header's name",
        "Host: ratchetd sets this header itself",
        "X-Line: the value holds a line break",
        "X-Empty: the value is empty",
        "x-twice: this header is set twice",
        "nowhere.cloud: a cloud has no default address",
        "mixed.cloud: `base_url` belongs to another cloud"
    );
}

#[tokio::test]
async fn only_a_header_that_is_a_credential_is_masked() {
    let mut world = World::new().await;
    world.write("tenant", "from-a-file-0123456789");
    world.configure(
        "models.main.headers = { X-Title = 'the-docs-helper', Helicone-Auth = 'Bearer gate-0123456789', X-Tenant = { file = 'tenant' } }",
    );
    world.agent("model = 'main'");
    world.model.judges(lenient_judge);
    world.model.script([says(
        "the-docs-helper gate-0123456789 from-a-file-0123456789",
    )]);
    let printed = world.cli(&["doctor"]).await.stdout;
    assert_has!(printed, "and said \"the-docs-helper ");
    assert!(!printed.contains("0123456789"), "{printed}");
}
