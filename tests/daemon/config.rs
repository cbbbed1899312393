//! `ratchetd check`, and the schemas of the configuration files.

use std::path::Path;

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::model::lenient_judge;
use crate::support::oversized::{DEEP, deep_json, nested};
use crate::support::slack::{self, message};
use crate::support::{AGENT, ON_SLACK, RUBRIC, World, output};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

async fn problems(world: &World) -> String {
    let check = world.cli(&["check"]).await;
    assert_eq!(check.code, Some(2), "{check:?}");
    check
        .stderr
        .replace(&world.path("").display().to_string(), "")
}

#[tokio::test]
async fn the_shipped_configuration_is_valid() {
    let mut check = tokio::process::Command::new(env!("CARGO_BIN_EXE_ratchetd"));
    check.arg("check").current_dir(format!("{ROOT}/config"));
    let check = output(
        check.envs(
            [
                "SLACK_SIGNING_SECRET",
                "SLACK_BOT_TOKEN",
                "GITHUB_WEBHOOK_SECRET",
                "GITHUB_TOKEN",
            ]
            .map(|name| (name, "set")),
        ),
    )
    .await;
    assert_eq!(check.code, Some(0), "{check:?}");
    assert_eq!(check.stderr, "");
    assert_has!(
        check.stdout,
        "5 agents",
        "#docs-plz",
        "/ratchet in acme/widget",
        "08:00:00"
    );
}

#[tokio::test]
async fn every_problem_names_its_file_line_and_fix() {
    let world = World::new().await;
    let agents = [
        ("a-key", "model = 'main'\n\nmax_attemps = 3"),
        ("b-tool", "model = 'main'\ntools = ['read-file']"),
        (
            "c-zone",
            "model = 'main'\n[[on.schedule]]\ncron = '0 8 * * *'\ntimezone = 'Europe/Pariss'\ntask = 'x'",
        ),
        (
            "d-cron",
            "model = 'main'\n[[on.schedule]]\ncron = '0 8 * *'\ntask = 'x'",
        ),
        (
            "e-several",
            "model = 'mian'\n[[on.slack]]\nchannel = '#a'\nusers = ['@ann']\n[[on.schedule]]\ncron = '0 8 30 2 *'\ntask = 'x'",
        ),
        ("f-number", "model = 'main'\nmax_attempts = 0"),
        ("g-syntax", "model = main"),
        ("h-table", "model = 'main'\n[on.slack]\nchannel = '#a'"),
        ("i-repo", "model = 'main'\nrepo = 'acme/docs'"),
        ("j.name", "model = 'main'"),
    ];
    for (name, toml) in agents {
        world.write(&format!("agents/{name}/agent.toml"), toml);
        world.write(&format!("agents/{name}/prompt.md"), "Work.");
    }
    world.write("agents/a-key/Rubric.toml.txt", RUBRIC);
    world.write("agents/b-tool/prompt.md", b"\xff\xfeW\0");
    world.rubric(&format!("{RUBRIC}[[criteria]]\nid = 'links'\njudge = ' '"));
    insta::assert_snapshot!(problems(&world).await);
}

#[tokio::test]
async fn a_problem_with_a_secret_never_shows_it() {
    let world = World::new().await;
    let model = "[models.main]\napi = 'anthropic'\nname = 'm'\n";
    for (line, expected) in [
        (
            "api_kye = 'hunter2-hunter2'",
            "ratchetd.toml:4: unknown key `api_kye`; the nearest is `api_key`",
        ),
        (
            "api_key = hunter2-hunter2",
            "ratchetd.toml:4: not valid TOML",
        ),
        ("api_key = ['hunter2-hunter2']", "a secret is a string"),
        (
            "api_key = { env = 'hunter2-hunter2' }",
            "a secret is a string",
        ),
        ("stream = 'hunter2-hunter2'", "must be true or false"),
        (
            "base_url = 'https://me:hunter2@example.invalid'",
            "must not hold a user or a password",
        ),
        (
            "api_key = { env = 'NOT_SET_ANYWHERE' }",
            "ratchetd.toml:4: models.main.api_key: the environment variable NOT_SET_ANYWHERE is not set",
        ),
        ("api_key = ' '", "the secret is empty"),
        (
            "api_key = { command = 'echo hunter2' }",
            "a secret is a string",
        ),
        ("api_key = { command = [] }", "a secret is a string"),
        (
            "api_key = { command = ['echo hunter2'] }",
            "the command `echo` was not found; write each argument as a string of its own",
        ),
        (
            "api_key = { command = ['./absent', 'hunter2'] }",
            "ratchetd.toml:4: models.main.api_key: the command `./absent` was not found",
        ),
        ("api_key = { command = ['true'] }", "`true` printed nothing"),
        (
            "api_key = { command = ['yes', 'hunter2'] }",
            "`yes` printed more than 64 KiB",
        ),
        (
            "api_key = { command = ['sh', '-c', 'echo hunter2-a; echo Log in: hunter2-a hunter2-hunter2-hunter2 >&2; exit 3'] }",
            "`sh` failed (exit status: 3): Log in: [redacted] [redacted]",
        ),
        (
            "[mailboxes.m]\naddress = 'a@b.test'\nimap = 'imaps://b.test'\n\
             oauth = { token_url = 'http://b.test/token', client_id = 'c', refresh_token = 'hunter2-hunter2' }",
            "mailboxes.m.oauth.token_url: start it with https://",
        ),
        (
            "[webhooks.in]\nsecret = 'hunter2-hunter2'",
            "ratchetd.toml:5: webhooks.in.secret: it must be Base64",
        ),
        (
            "[alerts]\nping_url = 'hunter2-hunter2'",
            "ratchetd.toml:5: alerts.ping_url: it is not a URL",
        ),
    ] {
        world.agent("model = 'main'");
        world.write("ratchetd.toml", format!("{model}{line}"));
        let problems = problems(&world).await;
        assert_has!(problems, expected);
        assert!(!problems.contains("hunter2"), "{problems}");
    }
}

#[tokio::test]
async fn a_secrets_command_runs_once_in_the_configurations_folder_and_only_when_it_is_needed() {
    let mut world = World::new().await;
    world.model.echoes();
    world.write(
        "print-token",
        format!("echo ran >> runs; echo {}", slack::TOKEN),
    );
    world.configure("slack.bot_token = { command = ['sh', 'print-token'] }");
    world.start().await;
    world
        .send(message(1, &format!("Is {} ours?", slack::TOKEN)))
        .await;
    world.slack.expect_replies([1], "Is [redacted] ours?").await;
    assert_eq!(world.runs().await.len(), 1);
    assert_eq!(world.read("runs"), "ran\n");
    world.finish().await;
}

#[tokio::test]
async fn an_agent_cannot_name_a_secrets_command() {
    let world = World::new().await;
    let secret = "{ command = ['touch', 'ran'] }";
    for line in [
        format!("commands.secrets = [{secret}]"),
        format!("commands.env.KEY = {secret}"),
        format!("secrets.KEY = {secret}"),
    ] {
        world.agent(&format!("{AGENT}{line}"));
        assert_has!(problems(&world).await, "agents/docs/agent.toml:");
        assert!(!world.path("ran").exists() && !world.path("agents/docs/ran").exists());
    }
}

#[tokio::test]
async fn files_saved_on_windows_give_the_same_harness() {
    let mut world = World::new().await;
    world.model.echoes();
    world.model.judges(lenient_judge);
    let mut harnesses = Vec::new();
    let savers = [
        |text: &str| text.to_owned(),
        |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n")),
    ];
    for (number, save) in (1..).zip(savers) {
        world.agent(&save(&format!("{AGENT}{ON_SLACK}")));
        world.rubric(&save(
            "[[criteria]]\nid = 'links'\njudge = '''\nTwo\nlines.'''\n",
        ));
        world.write("agents/docs/prompt.md", save("Two\nlines.\n"));
        world.write("secret", save(&format!("{}\n", slack::SECRET)));
        world.configure("slack.signing_secret = { file = 'secret' }");
        world.write("ratchetd.toml", save(&world.settings.to_string()));
        world.start().await;
        world.send(message(number, "hello")).await;
        world
            .slack
            .expect_replies([number], "Answer to: hello")
            .await;
        harnesses.push(
            world.json(&["status"]).await[0]["agents"][0]["harness"]
                .as_str()
                .unwrap()
                .to_owned(),
        );
        world.stop(crate::support::Signal::TERM).await;
    }
    assert_eq!(harnesses[0], harnesses[1]);
}

#[tokio::test]
async fn check_uses_no_network_and_no_store() {
    let world = World::new().await;
    assert_eq!(world.cli(&["check"]).await.code, Some(0));
    assert!(
        world.slack.state().methods.is_empty()
            && world.github.state().calls.is_empty()
            && !world.path("data").exists()
    );
}

#[tokio::test]
async fn check_reports_every_mistake_of_every_file_at_once() {
    let world = World::new().await;
    world.write(
        "ratchetd.toml",
        "lissen = 'x'\n[slack]\nbot_tokn = 'xoxb-hidden-value'\nsigning_secret = 7\n[worker]\nlease = 30",
    );
    world.agent("model = 'main'\ntools = ['serch', 'read_file', 'reed']\n[[on.slack]]\nchanel = '#a'\n[[on.slack]]\nchannel = '#b'\nmention = 'yes'");
    let complaints = world.cli(&["check"]).await.stderr;
    let mut places: Vec<_> = complaints
        .lines()
        .map(|line| {
            line.split(": ")
                .find(|part| part.contains(".toml:"))
                .unwrap()
                .rsplit('/')
                .next()
                .unwrap()
        })
        .collect();
    places.sort();
    let expected = "agent.toml:2 agent.toml:2 agent.toml:4 agent.toml:7 ratchetd.toml:1 ratchetd.toml:3 ratchetd.toml:4 ratchetd.toml:6";
    assert_eq!(places.join(" "), expected, "{complaints}");
    assert!(!complaints.contains("hidden"));

    world.write(
        "ratchetd.toml",
        "admin_token = 'short'\nsecrets.A = { env = '8f742231b10e8888abcd' }",
    );
    let complaints = world.cli(&["check"]).await.stderr;
    assert_has!(
        complaints,
        "agent.toml:4",
        "ratchetd.toml:1: admin_token",
        "ratchetd.toml:2: secrets.A"
    );
    assert!(!complaints.contains("8f74"));
}

#[tokio::test]
async fn the_published_schemas_are_current_and_suit_the_shipped_files() {
    let world = World::new().await;
    let as_json = |toml: &str| json!(toml.parse::<toml::Table>().unwrap());
    for (kind, wrong) in [
        ("ratchetd", "worker.lease = 30"),
        ("agent", "policy = { name = 'fixed', worth = 1 }"),
        ("repository", "setup = 'uv sync'"),
        ("rubric", "criteria = [{ idd = 'x' }]"),
    ] {
        let printed = world.cli(&["schema", kind]).await.stdout;
        let published =
            std::fs::read_to_string(format!("{ROOT}/config/schemas/{kind}.json")).unwrap();
        assert!(
            printed == published,
            "run: ratchetd schema {kind} > config/schemas/{kind}.json"
        );
        let schema: Value = printed.parse().unwrap();
        let folders = std::fs::read_dir(format!("{ROOT}/config/agents"))
            .unwrap()
            .map(|agent| agent.unwrap().path());
        let files = folders
            .chain([Path::new(ROOT).join("config")])
            .map(|folder| folder.join(format!("{kind}.toml")));
        let shipped: Vec<_> = files
            .filter_map(|file| std::fs::read_to_string(file).ok())
            .collect();
        for file in &shipped {
            jsonschema::validate(&schema, &as_json(file)).unwrap();
        }
        assert_eq!(shipped.is_empty(), kind == "repository");
        assert!(!jsonschema::is_valid(&schema, &as_json(wrong)));
    }
}

#[tokio::test]
async fn files_of_the_operators_that_are_too_deep_or_too_large() {
    let world = World::new().await;
    let agent = "agents/docs/agent.toml";
    let skill = "agents/docs/skills/one/SKILL.md";
    let front = |yaml: String| format!("---\n{yaml}\n---\nBody.");
    let aliases =
        (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1));
    for (file, content, complaint) in [
        (
            agent,
            format!("a = {}", nested("[", "", "]", DEEP)),
            "recursion",
        ),
        (
            agent,
            format!("a = {}", nested("{a=", "0", "}", DEEP)),
            "recursion",
        ),
        (agent, format!("{}a = 0", "a.".repeat(DEEP)), "recursion"),
        (
            skill,
            front(format!("other: {}", nested("[", "", "]", DEEP))),
            "limit of 16 kB",
        ),
        (agent, "#".repeat((1 << 20) + 1), "limit of 1 MiB"),
        (agent, format!("{AGENT}limits.time = '2y'"), "under a year"),
        (
            agent,
            format!(
                "{AGENT}publish.protected = ['{}']",
                nested("{a,", "b", "}", DEEP)
            ),
            "protected",
        ),
        (
            skill,
            front(format!("description: {}", nested("[", "", "]", DEEP / 25))),
            "expected a string",
        ),
        (
            skill,
            front(format!(
                "a0: &a0 x\n{}description: *a29",
                aliases.collect::<String>()
            )),
            "expected a string",
        ),
    ] {
        world.write(file, content);
        let checked = world.cli_capped(&["check"]).await;
        assert_eq!(
            checked.code,
            Some(2),
            "{complaint}: {:.300}",
            checked.stderr
        );
        assert!(
            checked.stderr.contains(complaint),
            "{complaint}: {:.300}",
            checked.stderr
        );
        world.agent(AGENT);
    }

    world.write(skill, front("description: One.".into()));
    for part in 0..3 {
        world.write(
            &format!("agents/docs/skills/one/{part}"),
            "x".repeat(1 << 20),
        );
    }
    world.write(&format!("agents/{}/agent.toml", "n".repeat(65)), AGENT);
    world.write(
        "agents/wrong/agent.toml",
        (0..60)
            .map(|key| format!("wrong{key} = 0\n"))
            .collect::<String>(),
    );
    let complaints = world.cli_capped(&["check"]).await.stderr;
    assert_has!(complaints, "limit of 2 MiB", "1 to 64 letters");
    assert_eq!(complaints.matches("wrong/agent.toml").count(), 50);

    let many = json!({ "errors": vec![1; 1_001] }).to_string();
    world.write("cases", [deep_json(), "x".repeat(2 << 20), many].join("\n"));
    let replayed = world
        .cli_capped(&[
            "controller",
            "replay",
            world.path("cases").to_str().unwrap(),
        ])
        .await;
    assert_has!(
        replayed.stdout,
        "recursion limit",
        "limit of 1 MiB",
        "limit of 1000 errors"
    );

    world.write("backup", b"ratchetd backup\n\xff\xff\xff\xff");
    assert_has!(
        world
            .cli_capped(&["restore", world.path("backup").to_str().unwrap()])
            .await
            .stderr,
        "damaged"
    );
}
