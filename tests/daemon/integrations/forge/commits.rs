//! A comment on someone's pull request becomes one checked commit there, or a patch if it cannot.

use serde_json::json;

use super::hosts::{Host, READER, WRITER};
use super::{NOTHING_BAD, writes_as_asked};
use crate::assert_has;
use crate::support::World;
use crate::support::model::{calls, held, runs, says, writes};

on_each_forge!(
    a_comment_becomes_one_checked_commit,
    the_requester_is_credited_without_their_private_address,
    a_change_follows_a_head_that_moves,
    a_change_that_conflicts_with_the_moved_head_is_not_pushed,
    a_change_that_fails_on_the_moved_head_is_not_pushed,
    a_fork_gets_a_patch_and_no_privilege,
);

const PAGE: &str = "a\nb\nc\nd\ne\nf\ng\n";

/// Starts a daemon, and returns the number of a pull request from `feature`, which adds `page.md`.
async fn with_pull<H: Host>(settings: &str) -> (World, H, u64) {
    let mut world = World::new().await;
    let forge = H::set_up(&mut world, settings).await;
    world.rubric(NOTHING_BAD);
    forge.push(&world, "main", "feature", "page.md", PAGE).await;
    let number = forge.open_pull("feature").await;
    world.start().await;
    (world, forge, number)
}

async fn a_comment_becomes_one_checked_commit<H: Host>() {
    let (world, forge, number) = with_pull::<H>("").await;
    forge
        .push(&world, "main", "main", "later.md", "Later.")
        .await;
    world.model.script([
        calls("pr_diff", "{}"),
        writes("page.md", "BAD"),
        says("First."),
        writes("page.md", "Good."),
        says("Fix the page."),
    ]);
    forge
        .comment(&world, READER, number, "/ratchet delete it")
        .await;
    forge
        .comment(&world, WRITER, number, "/ratchet fix the page")
        .await;
    assert_has!(
        forge.next_reply(number).await,
        "Fix the page.",
        "I added commit"
    );

    let diff = world.model.calls().pop().unwrap().results.remove(0);
    assert!(
        diff.contains("+++ b/page.md") && !diff.contains("later.md"),
        "{diff}"
    );
    assert_eq!(world.statuses().await, ["ignored", "passed"]);
    assert_eq!(world.runs().await[1]["errors"], json!([1.0, 0.0]));
    assert_eq!(forge.branches(&world), ["feature", "main"]);
    assert_eq!(forge.commits_on(&world, "feature"), 2);
    assert_eq!(forge.git(&world, &["show", "feature:page.md"]), "Good.");
    let head = forge.git(&world, &["rev-parse", "feature"]);
    assert_eq!(
        forge.statuses(&head).await,
        [("ratchetd".into(), "success".into())]
    );
    world.finish().await;
}

async fn the_requester_is_credited_without_their_private_address<H: Host>() {
    let (world, forge, number) = with_pull::<H>("").await;
    world.model.acts(writes_as_asked);
    forge
        .comment(&world, WRITER, number, "/ratchet page.md Good.")
        .await;
    assert_has!(forge.next_reply(number).await, "I added commit");

    let trailers = forge.git(&world, &["log", "-1", "--format=%(trailers)", "feature"]);
    let address = forge.no_reply_address(WRITER).await;
    assert_eq!(trailers, format!("Co-authored-by: {WRITER} <{address}>"));
    world.finish().await;
}

/// The agent changes the page's first line while someone pushes `theirs`. This returns the daemon's reply.
async fn move_head_during_a_run<H: Host>(theirs: &str) -> (World, H, String) {
    let (world, forge, number) = with_pull::<H>("max_attempts = 1").await;
    let ours = PAGE.replace('a', "ours");
    world
        .model
        .script([writes("page.md", &ours), held(says("Done."))]);
    forge.comment(&world, WRITER, number, "/ratchet go").await;
    world.model.until_called(2).await;
    forge
        .push(&world, "feature", "feature", "page.md", theirs)
        .await;
    world.model.release();
    let reply = forge.next_reply(number).await;
    (world, forge, reply)
}

async fn a_change_follows_a_head_that_moves<H: Host>() {
    let theirs = PAGE.replace('g', "theirs");
    let (world, forge, reply) = move_head_during_a_run::<H>(&theirs).await;
    assert_has!(reply, "I added commit");
    assert_eq!(world.runs().await[0]["errors"], json!([0.0, 0.0]));
    assert_eq!(forge.commits_on(&world, "feature"), 3);
    let page = forge.git(&world, &["show", "feature:page.md"]);
    assert_eq!(page, "ours\nb\nc\nd\ne\nf\ntheirs");
    world.finish().await;
}

async fn a_change_that_conflicts_with_the_moved_head_is_not_pushed<H: Host>() {
    let theirs = PAGE.replace('a', "theirs");
    let (world, forge, reply) = move_head_during_a_run::<H>(&theirs).await;
    assert_has!(reply, "`page.md` now conflicts");
    assert_eq!(world.runs().await[0]["errors"], json!([0.0]));
    assert_eq!(forge.commits_on(&world, "feature"), 2);
    assert_eq!(
        forge.git(&world, &["show", "feature:page.md"]),
        theirs.trim_end()
    );
    world.finish().await;
}

async fn a_change_that_fails_on_the_moved_head_is_not_pushed<H: Host>() {
    let theirs = PAGE.replace('g', "BAD");
    let (world, forge, reply) = move_head_during_a_run::<H>(&theirs).await;
    assert_has!(reply, "did not pass its checks");
    assert_eq!(world.runs().await[0]["errors"], json!([0.0, 1.0]));
    assert_eq!(forge.commits_on(&world, "feature"), 2);
    assert_eq!(
        forge.git(&world, &["show", "feature:page.md"]),
        theirs.trim_end()
    );
    world.finish().await;
}

async fn a_fork_gets_a_patch_and_no_privilege<H: Host>() {
    let mut world = World::new().await;
    world.configure("secrets.TOKEN = 'a-granted-secret'");
    let privileges = "setup = ['sh', '-c', 'echo ran > $HOME/setup']\ncommands.secrets = ['TOKEN']";
    let forge = H::set_up(&mut world, privileges).await;
    let number = forge
        .open_pull_from_fork(&world, "page.md", "From the fork.\n")
        .await;
    let main = forge.git(&world, &["rev-parse", "main"]);
    world.model.script([
        runs("echo \"[$(cat $HOME/setup 2>&-)][$TOKEN]\"; echo Ours. >> page.md"),
        says("Done."),
    ]);
    world.start().await;
    forge.comment(&world, WRITER, number, "/ratchet go").await;
    assert_has!(
        forge.next_reply(number).await,
        "comes from a fork",
        "diff --git a/page.md",
        " From the fork.\n+Ours.\n"
    );
    assert_eq!(
        world.model.calls()[1].results,
        ["exit code 0\n--- stdout ---\n[][]"]
    );
    assert_eq!(forge.branches(&world), ["main"]);
    assert_eq!(forge.git(&world, &["rev-parse", "main"]), main);
    world.finish().await;
}
