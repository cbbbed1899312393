//! Who a commit is from: its signature, and its credit to the requester. OpenSSH makes the keys and checks the signatures.

use std::process::Command;

use super::world_that_writes_as_asked;
use crate::assert_has;
use crate::support::model::{says, writes};
use crate::support::slack::{message, reply};
use crate::support::{Fault, REMOTE, Signal, World, wait_until};

const ADDRESS: &str = "docs@example.invalid";
const AUTHOR: &str = "publish.author = 'Docs <docs@example.invalid>'";
const USE_KEY: &str = "github.signing_key = { file = 'key' }";

/// Writes a new key to the file `key`, and returns its public half.
fn make_key(world: &World, options: &[&str]) -> String {
    std::fs::remove_file(world.path("key")).ok();
    let output = Command::new("ssh-keygen")
        .args(options)
        .arg("-f")
        .arg(world.path("key"))
        .output()
        .expect("ssh-keygen is installed");
    assert!(output.status.success(), "{output:?}");
    world.read("key.pub")
}

fn make_good_key(world: &World) -> String {
    make_key(world, &["-t", "ed25519", "-N", ""])
}

/// Shows the newest commit of the first branch that the daemon pushed.
fn show(world: &World, format: &str) -> String {
    let format = format!("--format={format}");
    let shown = world.git(REMOTE, &["log", "-1", &format, &world.branches()[1]]);
    shown.trim().to_owned()
}

#[tokio::test]
async fn a_signed_commit_is_from_our_own_account_and_git_verifies_it() {
    for kind in ["ed25519", "rsa"] {
        let mut world = world_that_writes_as_asked("").await;
        let public = make_key(&world, &["-t", kind, "-N", ""]);
        world.configure(USE_KEY);
        world.cli(&["run", "docs", "a.md New."]).await;

        let address = show(&world, "%ce");
        assert_has!(address, "@users.noreply.");
        assert_eq!(show(&world, "%ae %B"), format!("{address} Change a page"));
        world.write("signers", format!("{address} {public}"));
        let signers = world.path("signers");
        let signers = format!("gpg.ssh.allowedSignersFile={}", signers.display());
        let branch = &world.branches()[1];
        world.git(REMOTE, &["-c", &signers, "verify-commit", branch]);
    }
}

#[tokio::test]
async fn a_branch_that_requires_signatures_says_what_is_missing_until_it_is_there() {
    let mut world = world_that_writes_as_asked(AUTHOR).await;
    let public = make_good_key(&world);
    let run = async |world: &World| world.cli(&["run", "docs", "a.md New."]).await.stdout;

    world.github.require_signatures("ratchetd/*", &[]);
    assert_has!(
        run(&world).await,
        "takes only signed commits",
        "GitHub says \"Commits must have verified signatures\"",
        "set `signing_key` under `[github]`",
        "+New."
    );
    world.configure(USE_KEY);
    assert_has!(
        run(&world).await,
        "its signature was not accepted",
        "as a signing key"
    );
    assert_eq!(world.branches(), ["main"]);

    let signers = [(ADDRESS, public.as_str())];
    world.github.require_signatures("ratchetd/*", &signers);
    assert_has!(run(&world).await, "Pull request:");
    assert_eq!(show(&world, "%ce"), ADDRESS);
}

#[tokio::test]
async fn the_scratch_branch_for_ci_is_signed_too() {
    let mut world = world_that_writes_as_asked(&format!("max_attempts = 1\n{AUTHOR}")).await;
    world.rubric("[[criteria]]\nid = 'ci'\ngithub_checks = true\ntimeout = '200ms'");
    let public = make_good_key(&world);
    let signers = [(ADDRESS, public.as_str())];
    world
        .github
        .require_signatures("ratchetd/checks/*", &signers);
    let run = async |world: &World| world.cli(&["run", "docs", "a.md New."]).await.stdout;
    assert_has!(run(&world).await, "refused the scratch branch");
    world.configure(USE_KEY);
    assert_has!(run(&world).await, "no check was reported");
}

#[tokio::test]
async fn a_key_that_cannot_be_used_is_named_with_its_cure_and_nothing_is_pushed() {
    let mut world = world_that_writes_as_asked("").await;
    world.configure(USE_KEY);
    let refuses = async |problem: &str, cure: &str| {
        let output = world.cli(&["run", "docs", "a.md New."]).await;
        let printed = output.stdout + &output.stderr;
        assert_has!(printed, format!("github.signing_key {problem}"), cure);
        assert_has!(world.cli(&["check"]).await.stderr, problem, cure);
    };
    make_key(&world, &["-t", "ecdsa", "-N", ""]);
    refuses("is neither an Ed25519 nor an RSA key", "-t ed25519").await;
    make_key(&world, &["-t", "ed25519", "-N", "a passphrase"]);
    refuses("has a passphrase", "ssh-keygen -p").await;
    make_key(&world, &["-t", "rsa", "-b", "1024", "-N", ""]);
    refuses("is an RSA key that does not have 2048", "-t ed25519").await;
    make_key(&world, &["-t", "rsa", "-b", "2048", "-m", "PEM", "-N", ""]);
    refuses("is not in OpenSSH's format", "ssh-keygen -p").await;
    world.write("key", world.read("key.pub"));
    refuses("is a public key", "without `.pub`").await;
    assert_eq!(world.branches(), ["main"]);
}

#[tokio::test]
async fn a_key_that_is_replaced_between_a_push_and_its_retry_leaves_one_commit() {
    let mut world = world_that_writes_as_asked(AUTHOR).await;
    make_good_key(&world);
    world.configure(USE_KEY);
    world.shorten_lease();
    let fault = Fault::ApplyAndHang;
    world.github.state().push_faults.push_back(fault);
    world.start().await;
    world.send(message(1, "a.md New.")).await;
    wait_until("the push", async || world.branches().len() == 2).await;
    world.stop(Signal::KILL).await;
    let pushed = show(&world, "%H");

    make_good_key(&world);
    world.start().await;
    assert_has!(world.slack.next_reply(1).await, "Pull request:");
    assert_eq!(show(&world, "%H"), pushed);
    world.send(reply(1, 2, "b.md More.")).await;
    assert_has!(world.slack.next_reply(1).await, "I added commit");
    assert_eq!(show(&world, "%P"), pushed);
    world.finish().await;
}

#[tokio::test]
async fn a_command_cannot_read_the_key_and_a_copy_of_it_is_not_published() {
    let mut world = World::new().await;
    world.use_github("");
    make_good_key(&world);
    world.configure(USE_KEY);
    let read = format!("wc -c < {}", world.path("key").display());
    let (results, _) = world.run_scripts(&[&read]).await;
    assert_has!(results[0], "Permission denied");

    let key = world.read("key");
    let line = key.lines().nth(4).unwrap();
    world.model.script([writes("a.md", line), says(line)]);
    let run = world.run_task().await;
    assert_has!(run["reply"], "[redacted]", "holds a configured secret");
    assert_eq!(world.branches(), ["main"]);
}

#[tokio::test]
async fn the_requester_is_credited_by_name_from_slack_and_by_account_on_the_forge() {
    let mut world = world_that_writes_as_asked("").await;
    world.start().await;
    world.send(message(1, "a.md New.")).await;
    world.slack.next_reply(1).await;
    assert_eq!(show(&world, "%(trailers)"), "Requested-by: u0member");

    world.comment(1, "maintainer", "/ratchet b.md More.").await;
    world.github.next_comment().await;
    let trailers = show(&world, "%(trailers)");
    assert_eq!(trailers.lines().count(), 1, "{trailers}");
    assert_has!(trailers, "Co-authored-by: ", "maintainer@users.noreply.");
    world.finish().await;
}

#[tokio::test]
async fn a_models_words_make_no_trailer_and_neither_close_nor_reopen_anything() {
    let world = World::new().await;
    world.use_github("publish.commit_message = '{answer}'");
    let answer = "Fixes !3, reopens acme/api#4.\n\nSigned-off-by: Ann";
    world.model.script([writes("a.md", "New."), says(answer)]);
    world.run_task().await;
    assert_eq!(
        show(&world, "%B"),
        "Fixes pull request !3, reopens issue acme/api#4.\n\nSigned-off-by Ann"
    );
}
