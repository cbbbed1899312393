//! `ratchetd loop`, which works in a person's own checkout and must lose none of their work.

use std::process::Stdio;

use tokio::process::Command;

use crate::assert_has;
use crate::support::{Signal, World, is_running, kill, output, wait_until};

const CHECK: &str = "n=$(cat count); echo \"$n failed\"; test $n = 0";
const UNCOMMITTED: [(&str, &str); 4] = [
    ("README.md", "mine\r\n"),
    ("notes [1].txt", "untracked"),
    (".env", "ignored"),
    (".gitignore", ".env\n"),
];

async fn dirty_repository() -> World {
    let world = World::new().await;
    world.write("repo/README.md", "staged");
    world.git("repo", &["add", "README.md"]);
    world.write("repo/count", "5");
    for (name, content) in UNCOMMITTED {
        world.write(&format!("repo/{name}"), content);
    }
    world
}

fn read(world: &World, name: &str) -> String {
    std::fs::read_to_string(world.path(&format!("repo/{name}"))).unwrap_or_default()
}

fn assert_nothing_lost(world: &World) {
    assert_eq!(
        UNCOMMITTED.map(|(name, _)| read(world, name)),
        UNCOMMITTED.map(|(_, content)| content)
    );
    assert_eq!(world.git("repo", &["show", ":README.md"]), "staged");
}

/// The agent runs one of `attempts` each time, and keeps what it was told beside the repository.
fn loop_command(world: &World, options: &[&str], attempts: &[&str]) -> Command {
    let cases: String = (1..)
        .zip(attempts)
        .map(|(number, script)| format!("{number}) {script} ;;\n"))
        .collect();
    let agent = format!(
        "echo >> ../tally; n=$(wc -l < ../tally); cat > ../told$n; echo Answer $n.; case $n in {cases} esac"
    );
    let mut command = Command::new(env!("CARGO_BIN_EXE_ratchetd"));
    command
        .args(["loop", "--check", CHECK])
        .args(options)
        .args(["--", "sh", "-c", &agent]);
    command
        .current_dir(world.path("repo"))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true);
    command
}

#[tokio::test]
async fn the_best_attempt_is_left_in_the_tree_beside_uncommitted_work() {
    let world = dirty_repository().await;
    let wreck = "rm notes* .gitignore docs/install.md; echo x > README.md; touch litter";
    let attempts = [
        "echo 2 > count",
        &format!("echo broken > count; {wreck}"),
        "echo 2 > count; touch later",
    ];
    let ran = output(&mut loop_command(
        &world,
        &["--policy", "{ name = 'patience', attempts = 2 }"],
        &attempts,
    ))
    .await;
    assert_eq!(ran.code, Some(1), "{ran:?}");
    assert_has!(
        ran.stdout,
        "attempt 1: 2 failing\nattempt 2: the check fails",
        "stopped after 3 attempts: 2, ?, 2 failing, no longer improving; the files are those of attempt 1\n\nAnswer 1."
    );
    assert_has!(read(&world, "../told1"), CHECK, "5 failed");
    assert_has!(
        read(&world, "../told3"),
        "broken failed",
        "worse than attempt 1"
    );
    assert_nothing_lost(&world);
    let status = world.git("repo", &["status", "--short"]);
    assert_eq!(
        status,
        "MM README.md\n?? .gitignore\n?? count\n?? \"notes [1].txt\"\n"
    );
    assert_eq!(read(&world, "count"), "2\n");
}

#[tokio::test]
async fn a_pass_ends_it_and_attempts_that_only_do_harm_are_undone() {
    let world = dirty_repository().await;
    let harm = output(&mut loop_command(
        &world,
        &["--max-attempts", "1"],
        &["echo 9 > count"],
    ))
    .await;
    assert_has!(
        harm.stdout,
        "no attempts left; the files are those of the start"
    );
    assert_eq!(read(&world, "count"), "5");
    let failed = output(&mut loop_command(
        &world,
        &[],
        &["", "echo no key >&2; exit 3"],
    ))
    .await;
    assert_eq!(failed.code, Some(2));
    assert_has!(failed.stderr, "exit code 3: no key");
    let passed = output(&mut loop_command(
        &world,
        &["--input", "json"],
        &["", "", "echo 0 > count"],
    ))
    .await;
    assert_eq!(passed.code, Some(0));
    assert_eq!(read(&world, "count").as_str(), "0\n");
    assert_eq!(
        read(&world, "../told3")
            .parse::<serde_json::Value>()
            .unwrap()["attempt"],
        1
    );

    let outside = output(loop_command(&world, &[], &[]).current_dir(world.path("agents"))).await;
    assert_has!(outside.stderr, "run this in a git repository");
}

#[tokio::test]
async fn ctrl_c_leaves_the_best_attempt_and_a_crash_loses_nothing() {
    for (signal, marker) in [
        (Signal::INT, "6081"),
        (Signal::HUP, "6083"),
        (Signal::KILL, "6082"),
    ] {
        let world = dirty_repository().await;
        let wreck = format!("rm notes* README.md; echo 7 > count; sleep {marker}");
        let running = loop_command(&world, &[], &["echo 3 > count", &wreck])
            .spawn()
            .unwrap();
        wait_until("the second attempt", async || is_running(marker)).await;
        assert_has!(
            output(&mut loop_command(&world, &[], &[])).await.stderr,
            "another `ratchetd loop`"
        );
        kill(running.id().unwrap(), signal);
        let ended = running.wait_with_output().await.unwrap();
        wait_until("the agent's end", async || !is_running(marker)).await;
        if signal == Signal::KILL {
            let said = String::from_utf8(ended.stderr).unwrap();
            let advice = said.lines().next().unwrap().split_once("ones: ").unwrap().1;
            output(
                Command::new("sh")
                    .args(["-c", advice])
                    .current_dir(world.path("repo")),
            )
            .await;
        } else {
            assert_eq!(ended.status.code(), Some(130));
            assert_eq!(read(&world, "count").as_str(), "3\n");
        }
        assert_nothing_lost(&world);
    }
}

#[tokio::test]
async fn no_setting_of_git_makes_a_restore_lose_a_byte() {
    use std::os::unix::fs::PermissionsExt;
    let world = dirty_repository().await;
    world.write("repo/.gitattributes", "* text=auto\n*.txt filter=strip\n");
    for (key, value) in [
        ("filter.strip.clean", "head -c 2"),
        ("core.ignoreStat", "true"),
        ("core.autocrlf", "true"),
        ("core.sparseCheckout", "true"),
    ] {
        world.git("repo", &["config", key, value]);
    }
    world.write("repo/.git/info/sparse-checkout", "/count\n");
    world.write("repo/docs/install.md", "outside the cone");
    std::fs::set_permissions(
        world.path("repo/README.md"),
        PermissionsExt::from_mode(0o600),
    )
    .unwrap();
    let ran = output(&mut loop_command(
        &world,
        &["--max-attempts", "1"],
        &["rm notes* README.md; echo 9 > count; git init -q inner"],
    ))
    .await;
    assert_eq!(ran.code, Some(1), "{ran:?}");
    assert_nothing_lost(&world);
    assert_eq!(read(&world, "docs/install.md"), "outside the cone");
    assert_eq!(
        world
            .path("repo/README.md")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
}
