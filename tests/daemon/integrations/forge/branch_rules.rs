//! Branches that refuse our pushes, or take only signed commits.

use serde_json::Value;
use tokio::process::Command;

use super::hosts::{Host, WRITER};
use super::writes_as_asked;
use crate::assert_has;
use crate::support::slack::message;
use crate::support::{Signal, World, output};

on_each_forge!(
    a_protected_branch_is_left_alone_and_the_reply_says_why,
    a_required_signature_needs_a_key_that_the_forge_knows,
);

async fn a_protected_branch_is_left_alone_and_the_reply_says_why<H: Host>() {
    let mut world = World::new().await;
    let forge = H::set_up(&mut world, "").await;
    forge
        .push(&world, "main", "release", "page.md", "Old.\n")
        .await;
    let number = forge.open_pull("release").await;
    forge.protect("release").await;
    world.model.acts(writes_as_asked);
    world.start().await;
    forge
        .comment(&world, WRITER, number, "/ratchet page.md New.")
        .await;
    assert_has!(
        forge.next_reply(number).await,
        "the branch is protected",
        "An operator can",
        "-Old.\n+New."
    );
    assert_eq!(forge.branches(&world), ["main", "release"]);
    assert_eq!(forge.commits_on(&world, "release"), 1);
    let calls = forge.interceptor().calls();
    let pushes = calls
        .iter()
        .filter(|call| call.ends_with("/git-receive-pack"));
    assert_eq!(pushes.count(), 1, "a refusal for good was tried again");
    world.finish().await;
}

async fn a_required_signature_needs_a_key_that_the_forge_knows<H: Host>() {
    let mut world = World::new().await;
    let forge = H::set_up(&mut world, "").await;
    forge.require_signatures("ratchetd/**").await;
    world.model.acts(writes_as_asked);
    world.start().await;
    world.send(message(1, "a.md Unsigned.")).await;
    assert_has!(
        world.slack.next_reply(1).await,
        "takes only signed commits",
        format!("set `signing_key` under `[{}]`", H::ID)
    );

    let key_file = world.path("signing-key");
    let mut generate = Command::new("ssh-keygen");
    generate.args(["-q", "-t", "ed25519", "-N", "", "-f"]);
    assert_eq!(output(generate.arg(&key_file)).await.code, Some(0));
    let key = Value::from(world.read("signing-key"));
    world.settle().await;
    world.stop(Signal::TERM).await;
    world.configure(&format!("{}.signing_key = {key}", H::ID));
    world.start().await;
    world
        .send(message(2, "a.md Signed by an unknown key."))
        .await;
    assert_has!(
        world.slack.next_reply(2).await,
        "its signature was not accepted"
    );
    assert_eq!(forge.branches(&world), ["main"]);

    forge.add_signing_key(&key_file).await;
    world.send(message(3, "a.md Signed.")).await;
    assert_has!(world.slack.next_reply(3).await, "Pull request: ");
    let [pull] = forge.pulls().await.try_into().unwrap();
    let head = forge.git(&world, &["rev-parse", &pull.branch]);
    assert!(forge.is_verified(&world, &head).await);
    world.finish().await;
}
