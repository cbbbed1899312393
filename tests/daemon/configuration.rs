use crate::assert_has;
use crate::support::slack::{self, message};
use crate::support::{AGENT, ON_SLACK, RUBRIC, World, output};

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
    check
        .arg("check")
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/config"));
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
        "4 agents",
        "#docs-plz",
        "/ratchet in acme/widget",
        "08:00:00"
    );
}

#[tokio::test]
async fn every_problem_names_its_file_line_and_cure() {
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
async fn files_saved_on_windows_give_the_same_harness() {
    let mut world = World::new().await;
    let mut harnesses = Vec::new();
    for save in [
        |text: &str| text.to_owned(),
        |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n")),
    ] {
        world.agent(&save(&format!("{AGENT}{ON_SLACK}")));
        world.rubric(&save(
            "[[criteria]]\nid = 'links'\njudge = '''\nTwo\nlines.'''\n",
        ));
        world.write("agents/docs/prompt.md", save("Two\nlines.\n"));
        world.write("secret", save(&format!("{}\n", slack::SECRET)));
        world.configure("slack.signing_secret = { file = 'secret' }");
        world.write("ratchetd.toml", save(&world.settings.to_string()));
        world.start().await;
        world.send(message(1, "hello")).await;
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
