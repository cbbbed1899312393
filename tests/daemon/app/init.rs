//! `ratchetd init`, and the getting-started guide that is built on it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::assert_has;
use crate::support::{Daemon, output};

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
    let folder = tempfile::tempdir().unwrap();
    let guide = include_str!("../../../docs/getting-started.md");
    let practice = guide.split("\n## ").nth(1).unwrap();
    let lines = practice
        .lines()
        .filter_map(|line| line.strip_prefix("ratchetd "));
    let ports = [(); 2].map(|()| std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let [stand_ins, listen] = ports.map(|listener| listener.local_addr().unwrap());
    let mut posts = None;
    let mut running = None;
    let mut daemon = None;
    let mut last = String::new();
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
    let all = tempfile::tempdir().unwrap();
    let reader = tempfile::tempdir().unwrap();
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
    assert_eq!(checked.code, Some(0));
    assert_eq!(checked.stderr.as_str(), "");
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
        json!({ "metadata": "read", "contents": "read", "pull_requests": "read", "issues": "read", "checks": "read", "statuses": "read", "actions": "read" })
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
