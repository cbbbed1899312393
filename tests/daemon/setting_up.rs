use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::assert_has;
use crate::support::model::{reads, says};
use crate::support::{AGENT, Daemon, ON_GITHUB, ON_SLACK, World, output, text};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn ratchetd(folder: &Path, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ratchetd"));
    command
        .args(arguments.split_whitespace())
        .current_dir(folder)
        .env_remove("GITHUB_TOKEN")
        .kill_on_drop(true);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

#[tokio::test]
async fn the_guide_reaches_a_first_reply_in_an_empty_folder() {
    let (folder, guide) = (
        tempfile::tempdir().unwrap(),
        include_str!("../../docs/getting-started.md"),
    );
    let practice = guide.split("\n## ").nth(1).unwrap();
    let lines = practice
        .lines()
        .filter_map(|line| line.strip_prefix("ratchetd "));
    let ports = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let [stand_ins, listen] = ports.map(|listener| listener.local_addr().unwrap());
    let (mut posts, mut running, mut daemon, mut last) = (None, None, None, String::new());
    for line in lines.map(|line| line.split('#').next().unwrap().trim()) {
        let free_ports =
            format!("--stand-ins {stand_ins} --listen {listen} --admin-listen 127.0.0.1:0");
        let mut command = ratchetd(folder.path(), &line.replace("--stand-ins", &free_ports));
        match line {
            "serve" => daemon = Some(Daemon::start(command).await),
            "stand-ins" => {
                let stdout = running
                    .insert(command.spawn().unwrap())
                    .stdout
                    .take()
                    .unwrap();
                posts
                    .insert(BufReader::new(stdout).lines())
                    .next_line()
                    .await
                    .unwrap()
                    .unwrap();
            }
            _ => {
                let done = output(&mut command).await;
                assert_eq!(done.code, Some(0), "{line}: {done:?}");
                last = done.stdout;
            }
        }
    }
    assert_has!(last, "/?token=");
    let reply = async {
        while !posts
            .as_mut()
            .unwrap()
            .next_line()
            .await
            .unwrap()
            .unwrap()
            .contains("Pull request: https://")
        {}
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), reply)
        .await
        .unwrap_or_else(|_| panic!("{}", daemon.unwrap().log()));
}

#[tokio::test]
async fn init_asks_for_no_more_rights_than_its_agents_need_and_never_overwrites() {
    let (all, reader) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let init = async |folder: &Path, flags: &str| {
        output(&mut ratchetd(folder, &format!("init {flags}"))).await
    };
    let read = |folder: &Path, name: &str| std::fs::read_to_string(folder.join(name)).unwrap();
    for (flags, complaint) in [
        ("--agents doc", "not one of docs"),
        ("--repo site", "owner/name"),
        ("--channel ##", "channel"),
    ] {
        assert_has!(init(all.path(), flags).await.stderr, complaint);
        assert_eq!(all.path().read_dir().unwrap().count(), 0);
    }
    let done = init(
        all.path(),
        "--agents Docs,pr-helper,briefing,loop-audit --repo team/site --check a\"$b",
    )
    .await;
    assert_eq!(done.code, Some(0), "{done:?}");
    assert_eq!(
        all.path().join("ratchetd.env").metadata().unwrap().mode() & 0o777,
        0o600
    );
    assert_has!(
        read(all.path(), "agents/pr-helper/agent.toml"),
        r#"["sh", "-c", "a\"$b"]"#
    );
    assert_has!(
        output(&mut ratchetd(all.path(), "check")).await.stderr,
        "SLACK_BOT_TOKEN is not set"
    );
    let filled = read(all.path(), "ratchetd.env")
        .replace("=\n", "=https://filled.in\n")
        .replace('\n', "\r\n");
    std::fs::write(all.path().join("ratchetd.env"), format!("\u{feff}{filled}")).unwrap();
    let checked = output(&mut ratchetd(all.path(), "check")).await;
    assert_eq!((checked.code, checked.stderr.as_str()), (Some(0), ""));
    assert_has!(checked.stdout, "/ratchet in team/site");
    assert_has!(
        read(all.path(), "github-app-manifest.json"),
        r#""contents": "write""#,
        "issue_comment"
    );

    init(reader.path(), "--agents briefing").await;
    let manifest = |name| read(reader.path(), name).parse::<Value>().unwrap();
    assert_eq!(
        manifest("github-app-manifest.json")["default_permissions"],
        json!({ "metadata": "read", "contents": "read", "pull_requests": "read", "issues": "read", "checks": "read", "statuses": "read" })
    );
    let slack = manifest("slack-manifest.json");
    assert!(
        slack["settings"].is_object() && !slack.to_string().contains("im:"),
        "{slack}"
    );
    std::fs::remove_file(reader.path().join("ratchetd.toml")).unwrap();
    assert_has!(
        init(reader.path(), "").await.stderr,
        "nothing was written",
        "ratchetd.env"
    );
    assert!(!reader.path().join("agents/docs").exists());
}

#[tokio::test]
async fn init_adds_an_agent_to_a_set_up_and_keeps_what_is_there() {
    for (first, second, secret) in [
        ("docs", "pr-helper", "GITHUB_WEBHOOK_SECRET"),
        ("pr-helper", "docs", "SLACK_BOT_TOKEN"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let run = async |line: &str| output(&mut ratchetd(folder.path(), line)).await;
        let read = |name: &str| std::fs::read_to_string(folder.path().join(name)).unwrap();
        let write =
            |name: &str, text: String| std::fs::write(folder.path().join(name), text).unwrap();
        run(&format!("init --agents {first}")).await;
        write(
            "ratchetd.toml",
            format!("{}# Mine.", read("ratchetd.toml").replace('\n', "\r\n")),
        );
        let before = [read("ratchetd.toml"), read("ratchetd.env")];

        for (flags, complaint) in [
            ("", "name one with --agents"),
            (&format!("--agents {first}"), "exists already"),
            ("--agents briefing --repo team/*", "github_repos"),
        ] {
            assert_has!(
                run(&format!("init {flags}")).await.stderr,
                "nothing was written",
                complaint
            );
            assert_eq!([read("ratchetd.toml"), read("ratchetd.env")], before);
        }
        assert!(!folder.path().join("agents/briefing").exists());

        assert_has!(
            run(&format!("init --agents {second} --repo team/*"))
                .await
                .stdout,
            secret
        );
        assert_has!(read("ratchetd.toml"), "# Mine.");
        assert_has!(read("slack-manifest.json"), "chat:write");
        assert_has!(
            read(&format!("agents/{second}/agent.toml")),
            "repos = [\"team/*\"]"
        );
        write(
            "ratchetd.env",
            read("ratchetd.env").replace("=\n", "=filled-in\n"),
        );
        assert_has!(run("check").await.stdout, "is valid, with 2 agents");
    }
}

#[tokio::test]
async fn doctor_gives_each_failure_its_fix() {
    let world = World::new().await;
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

    world.model.script([reads("README.md")]);
    world
        .model
        .judges(|_| says(json!({ "sum": { "reason": "It is.", "pass": true } })));
    assert_eq!(failures().await.len(), 3);
    assert!(world.slack.untaken().is_empty());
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
    let as_json = |toml: &str| json!(toml.parse::<toml::Table>().unwrap());
    for (kind, wrong) in [
        ("ratchetd", "worker.lease = 30"),
        ("agent", "policy = { name = 'fixed', worth = 1 }"),
        ("repository", "setup = 'uv sync'"),
        ("rubric", "criteria = [{ idd = 'x' }]"),
    ] {
        let printed = output(&mut ratchetd(Path::new(ROOT), &format!("schema {kind}")))
            .await
            .stdout;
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
        shipped
            .iter()
            .for_each(|file| jsonschema::validate(&schema, &as_json(file)).unwrap());
        assert_eq!(shipped.is_empty(), kind == "repository");
        assert!(!jsonschema::is_valid(&schema, &as_json(wrong)));
    }
}
