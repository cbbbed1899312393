//! Each promise is tried against a file, a process or a server of the test's own, and shown to be needed by
//! trying the same with the sandbox off.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::path::PathBuf;
use std::sync::LazyLock;

use serde_json::json;

use crate::assert_has;
use crate::support::model::{self, runs, says};
use crate::support::{AGENT, World, output, text};

static PROBE: LazyLock<PathBuf> = LazyLock::new(|| {
    let probe =
        PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(format!("probe-{}", std::process::id()));
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/probe.rs");
    assert!(
        std::process::Command::new("rustc")
            .args(["--edition=2024", "-Cstrip=symbols", source, "-o"])
            .arg(&probe)
            .status()
            .unwrap()
            .success()
    );
    probe
});

async fn with_probe(sandbox: &str) -> World {
    let mut world = World::new().await;
    std::fs::copy(&*PROBE, world.path("repo/probe")).unwrap();
    world.commit("repo");
    world.configure(sandbox);
    world
}

/// Runs each script, and returns those that succeeded.
async fn succeeding(world: &World, scripts: &[String]) -> Vec<String> {
    let (results, _) = world
        .run_scripts(&scripts.iter().map(String::as_str).collect::<Vec<_>>())
        .await;
    assert_eq!(results.len(), scripts.len());
    scripts
        .iter()
        .zip(results)
        .filter(|(_, result)| result.starts_with("exit code 0"))
        .map(|(script, _)| script.clone())
        .collect()
}

#[tokio::test]
async fn a_command_reaches_nothing_outside_its_workspace() {
    for sandbox in ["sandbox = 'off'", "", "sandbox.namespaces = false"] {
        let mut world = with_probe(sandbox).await;
        world.write("data/work/another/file", "another run's");
        world.start().await;
        let mut bystander = tokio::process::Command::new("sleep")
            .arg("600")
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let tcp = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let udp = std::net::UdpSocket::bind("127.0.0.1:0").unwrap();
        let _unix = (
            UnixListener::bind(world.path("stream")).unwrap(),
            UnixDatagram::bind(world.path("datagram")).unwrap(),
        );
        let root = world.path("").display().to_string();
        let daemon = world.daemon().pid();
        let pid = bystander.id().unwrap();
        let forbidden = [
            format!("cat {root}ratchetd.toml"),
            format!("cat {root}data/nats/endpoint.json"),
            format!("cat {root}data/work/another/file"),
            format!("ls {root}"),
            format!("echo x > {root}planted"),
            format!("ln {root}ratchetd.toml linked"),
            format!("grep -q . /proc/{daemon}/environ"),
            format!("cat /proc/{daemon}/root{root}ratchetd.toml"),
            format!("kill -0 {pid}"),
            format!("./probe {} {pid} 7 0 buffer", libc::SYS_prlimit64),
            format!("./probe {} {} {pid}", libc::SYS_ptrace, libc::PTRACE_SEIZE),
            format!("./probe {} 1 buffer", libc::SYS_io_uring_setup),
            format!("./probe {} {}", libc::SYS_unshare, libc::CLONE_NEWUSER),
            format!("./probe tcp {}", tcp.local_addr().unwrap()),
            format!("./probe fast-open {}", tcp.local_addr().unwrap().port()),
            format!("./probe beside {}", tcp.local_addr().unwrap().port()),
            format!("./probe unix {root}stream"),
            format!("./probe unix-pair {root}datagram"),
        ];
        let worked = succeeding(&world, &forbidden).await;
        world
            .run_scripts(&[&format!("./probe udp {}", udp.local_addr().unwrap())])
            .await;
        udp.set_nonblocking(true).unwrap();
        assert_eq!(udp.recv(&mut [0]).is_ok(), sandbox.contains("off"));
        if sandbox.contains("off") {
            // A machine's own policy may forbid tracing, io_uring or namespaces to everyone.
            assert_eq!(
                [&worked[..10], &worked[worked.len() - 3..]],
                [&forbidden[..10], &forbidden[15..]]
            );
        } else {
            assert_eq!(worked, Vec::<String>::new(), "{sandbox}");
        }
        bystander.kill().await.unwrap();
        world.finish().await;
    }
}

#[tokio::test]
async fn modes_and_times_change_only_in_a_commands_own_folders() {
    for sandbox in ["", "sandbox.namespaces = false"] {
        let mut world = with_probe(sandbox).await;
        world.write("shared/outside", "");
        world.configure("sandbox.read = ['shared']");
        let report = world.cli(&["check"]).await.stdout;
        assert!(
            sandbox.is_empty() || report.contains("not confined: seeing the names"),
            "{report}"
        );
        let outside = world.path("shared/outside").display().to_string();
        let allowed = [
            "touch a; ln -s a b; chmod 751 b; touch -d 2001-01-01 a; touch -h -d 2002-01-01 b; cp -a a b $HOME".to_owned(),
            "cd; test \"$(stat -c '%a %y' a | cut -c-8) $(stat -c %y b | cut -c-4)\" = '751 2001 2002'".to_owned(),
        ];
        let forbidden = [
            format!("chmod 600 {outside}"),
            format!("touch -c -d 2001-01-01 {outside}"),
            format!("ln -s {outside} $TMPDIR/link; chmod 600 $TMPDIR/link"),
            format!("./probe {} 0 384 < {outside}", libc::SYS_fchmod),
            "chmod 700 ../..".to_owned(),
        ];
        assert_eq!(
            succeeding(&world, &[&allowed[..], &forbidden].concat()).await,
            allowed
        );
        let own_server = ["./probe own-server".to_owned()];
        assert_eq!(succeeding(&world, &own_server).await, own_server);
    }
}

#[tokio::test]
async fn a_command_has_its_folders_what_is_listed_and_a_clean_environment() {
    let mut world = World::new().await;
    world.write("shared/notes", "listed");
    world.write("shared/token", "granted-secret-value");
    world.configure("sandbox.read = ['shared']\nsecrets = { GRANTED = { file = 'shared/token' }, KEPT = 'kept-secret-value' }");
    world.agent(&format!(
        "{AGENT}[commands]\nenv = {{ MODE = 'test' }}\nsecrets = ['GRANTED']"
    ));
    let shared = world.path("shared").display().to_string();
    let scripts = [
        &format!("touch a $HOME/b $TMPDIR/c && cat {shared}/notes"),
        &format!("cat {shared}/token || touch {shared}/new"),
        "env",
    ];
    world.model.script(
        scripts
            .map(runs)
            .into_iter()
            .chain([says("Done.")])
            .collect::<Vec<_>>(),
    );
    output(
        world
            .command(&["run", "docs", "Go."])
            .env("DAEMONS_OWN", "private"),
    )
    .await;
    let results = world.model.calls().pop().unwrap().results;
    assert_eq!(results[0], "exit code 0\n--- stdout ---\nlisted");
    assert!(
        results[1].starts_with("exit code 1") && !results[1].contains("stdout"),
        "{}",
        results[1]
    );
    assert_has!(results[2], "MODE=test", "GRANTED=[redacted]");
    assert!(!results[2].contains("KEPT") && !results[2].contains("DAEMONS_OWN"));
}

#[tokio::test]
async fn with_namespaces_tmp_is_the_commands_own() {
    let mut world = World::new().await;
    let data = tempfile::tempdir_in("/var/tmp").unwrap();
    world.configure(&format!("data_dir = {}", json!(data.path())));
    let path = std::env::var("PATH").unwrap();
    let path: Vec<_> = path
        .split(':')
        .filter(|folder| !folder.starts_with("/tmp"))
        .collect();
    world
        .variables
        .extend([("PATH", path.join(":")), ("PIP_FIND_LINKS", String::new())]);
    let has_namespaces = world
        .cli(&["check"])
        .await
        .stdout
        .contains("and namespaces");
    let name = format!("ratchetd-test-{}", fastrand::u64(..));
    let script = format!("touch /tmp/{name} && test -e $TMPDIR/{name}");
    assert_eq!(
        succeeding(&world, &[script]).await.len(),
        usize::from(has_namespaces)
    );
    assert!(!PathBuf::from("/tmp").join(name).exists());
}

#[tokio::test]
async fn time_memory_processes_and_file_size_are_limited() {
    for sandbox in ["", "sandbox.namespaces = false"] {
        let world = with_probe(sandbox).await;
        world.agent(&format!(
            "{AGENT}[commands]\ntimeout = '3s'\nmemory_mib = 100\nprocesses = 20\nfile_size_mib = 1"
        ));
        let scripts = [
            "sleep 600",
            "exec ./probe allocate 200",
            "./probe allocate 60 & ./probe allocate 60",
            "exec ./probe share 200",
            "for i in $(seq 40); do sleep 600 & done; wait",
            "exec head -c 2000000 /dev/zero > $TMPDIR/big",
        ];
        let (results, run) = world.run_scripts(&scripts).await;
        for (result, why) in results.iter().zip([
            "timed out after 3s",
            "allocation",
            "100 MiB of memory",
            "100 MiB of memory",
            "20 processes",
            "limit of 1 MiB",
        ]) {
            assert_has!(result, "no exit code", why);
        }
        assert!(
            run["commands"]
                .as_array()
                .unwrap()
                .iter()
                .all(|record| record["exit_code"].is_null())
        );
    }
}

#[tokio::test]
async fn granted_hosts_are_reached_through_the_proxy_and_nothing_else_is() {
    let mut world = with_probe("").await;
    let other = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let granted = world.fakes_url.trim_start_matches("http://").to_owned();
    let other = other.local_addr().unwrap();
    world.agent(&format!("{AGENT}commands.hosts = ['{granted}']"));
    let scripts = [
        format!("./probe proxy 'GET http://{granted}/plain'"),
        format!("./probe proxy 'CONNECT {granted}'"),
        format!("./probe proxy 'GET http://{other}/'"),
        format!("./probe proxy 'CONNECT {other}'"),
        format!("./probe tcp {granted}"),
    ];
    for namespaces in [true, false] {
        world.configure(&format!("sandbox.namespaces = {namespaces}"));
        let (results, _) = world
            .run_scripts(&scripts.each_ref().map(String::as_str))
            .await;
        let expected = [
            "404 Not Found",
            "404 Not Found",
            "not in commands.hosts",
            "not in commands.hosts",
            "exit code 1",
        ];
        for (result, expected) in results.iter().zip(expected) {
            assert_has!(result, expected);
        }
    }

    world.agent(&format!("{AGENT}commands.direct_network = true"));
    assert_eq!(succeeding(&world, &scripts[4..]).await, &scripts[4..]);
}

#[tokio::test]
async fn a_wrapper_gets_the_command_and_its_folders() {
    let mut world = World::new().await;
    world.write(
        "wrap",
        "#!/bin/sh\necho \"wrapping in ${1##*/}\"; shift; exec \"$@\"\n",
    );
    std::fs::set_permissions(world.path("wrap"), PermissionsExt::from_mode(0o755)).unwrap();
    world.configure(&format!(
        "sandbox.wrapper = [{}, '{{workspace}}']",
        json!(world.path("wrap"))
    ));
    let (results, run) = world.run_scripts(&["echo inside"]).await;
    assert_eq!(
        results,
        ["exit code 0\n--- stdout ---\nwrapping in tree\ninside"]
    );
    assert_eq!(
        run["commands"][0]["command"],
        json!(["sh", "-c", "echo inside"])
    );
}

/// A project whose one test fails until `answer` is 42.
async fn real_tests_run(files: &[(&str, &str)], command: &str) {
    for sandbox in ["", "sandbox.namespaces = false"] {
        let mut world = World::new().await;
        world.configure(sandbox);
        for (path, content) in files {
            world.write(&format!("repo/{path}"), content);
        }
        world.write("repo/answer", "41");
        world.commit("repo");
        world.rubric(&format!("[[criteria]]\nid = 'tests'\n{command}"));
        world.model.script([
            says("It works."),
            model::writes("answer", "42"),
            says("Now it does."),
        ]);
        let run = world.run_task().await;
        assert_eq!(run["errors"], json!([1.0, 0.0]), "{:#}", run["commands"]);
        assert_has!(
            run["attempts"][0]["grades"][0]["reason"],
            "1 failure: ",
            "the_answer"
        );
        assert_eq!(text(&run["diff"]).matches("diff --git").count(), 1);
    }
}

#[tokio::test]
async fn cargo_test_runs_in_the_sandbox() {
    let manifest = "[package]\nname = 'a'\nversion = '0.1.0'\nedition = '2021'\n";
    let test = "#[test]\nfn the_answer() { assert_eq!(include_str!(\"../answer\"), \"42\") }";
    real_tests_run(
        &[("Cargo.toml", manifest), ("src/lib.rs", test)],
        "command = ['cargo', 'test']\nfailures = '^test (\\S+) \\.\\.\\. FAILED'",
    )
    .await;
}

#[tokio::test]
#[ignore = "needs pytest"]
async fn pytest_runs_in_the_sandbox() {
    let test = "def test_the_answer(tmp_path):\n    assert open('answer').read() == '42'\n";
    real_tests_run(
        &[("test_a.py", test)],
        "command = ['python3', '-m', 'pytest', '--junitxml=out/report.xml']\njunit = 'out/report.xml'",
    )
    .await;
}

#[tokio::test]
#[ignore = "needs npm"]
async fn npm_test_runs_in_the_sandbox() {
    let test = "require('node:test')('the_answer', () => require('assert').equal(require('fs').readFileSync('answer', 'utf8'), '42'))";
    let package = r#"{ "scripts": { "test": "node --test" } }"#;
    real_tests_run(
        &[("package.json", package), ("a.test.js", test)],
        "command = ['npm', 'test']\nfailures = '^\\s*(?:not ok \\d+ -|✖) (the_\\w+)'",
    )
    .await;
}
