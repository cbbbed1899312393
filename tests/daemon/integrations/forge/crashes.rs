//! `kill -9` at each write of publishing, both before the forge gets it and after the forge has applied it.

use super::hosts::{Host, OWNER, WRITER};
use super::{NOTHING_BAD, writes_as_asked};
use crate::assert_has;
use crate::support::{Fault, Signal, World};

on_each_forge!(
    a_crash_before_any_write_leaves_one_branch_one_pull_request_and_one_reply,
    a_crash_after_any_write_leaves_one_branch_one_pull_request_and_one_reply,
    a_crash_around_a_push_to_a_pull_request_leaves_one_commit_and_one_reply,
);

/// A part of the path of each `POST` that it takes to publish, in order. `{issue}` is where the request was made.
const WRITES: [&str; 6] = [
    "/git-receive-pack",
    "/pulls",
    "/labels",
    "/requested_reviewers",
    "/statuses/",
    "/issues/{issue}/comments",
];

async fn a_crash_before_any_write_leaves_one_branch_one_pull_request_and_one_reply<H: Host>() {
    crash_at_each_write::<H>(Fault::Hang).await;
}

async fn a_crash_after_any_write_leaves_one_branch_one_pull_request_and_one_reply<H: Host>() {
    crash_at_each_write::<H>(Fault::ApplyAndHang).await;
}

async fn crash_at_each_write<H: Host>(fault: Fault) {
    let publish = format!("publish = {{ labels = ['docs'], reviewers = ['{OWNER}'] }}");
    let (mut world, forge) = started::<H>(&publish).await;
    for (count, write) in (1..).zip(WRITES) {
        let issue = forge.open_issue().await;
        let path = write.replace("{issue}", &issue.to_string());
        forge.interceptor().fail_next("POST", &path, fault.clone());
        forge
            .comment(&world, WRITER, issue, &format!("/ratchet {count}.md New."))
            .await;
        crash_at_the_fault(&mut world, &forge).await;

        // A second reply would be the next that is taken, or be left over at the end.
        let reply = forge.next_reply(issue).await;
        let pulls = forge.pulls().await;
        assert_eq!(pulls.len(), count, "{write}");
        assert_eq!(forge.branches(&world).len(), 1 + count, "{write}");
        assert_eq!(world.model.calls().len(), 2 * count, "{write}");
        let pull = pulls.last().unwrap();
        assert_has!(reply, format!("Pull request: {}", pull.url));
        assert_eq!(forge.commits_on(&world, &pull.branch), 1, "{write}");
        assert_eq!(pull.labels, ["docs"], "{write}");
        assert_eq!(pull.reviewers, [OWNER], "{write}");
        let head = forge.git(&world, &["rev-parse", &pull.branch]);
        let statuses = forge.statuses(&head).await;
        assert_eq!(statuses, [("ratchetd".into(), "success".into())], "{write}");
    }
    world.finish().await;
}

async fn a_crash_around_a_push_to_a_pull_request_leaves_one_commit_and_one_reply<H: Host>() {
    let (mut world, forge) = started::<H>("").await;
    forge
        .push(&world, "main", "feature", "page.md", "Theirs.")
        .await;
    let number = forge.open_pull("feature").await;
    for (count, fault) in (1..).zip([Fault::Hang, Fault::ApplyAndHang]) {
        forge
            .interceptor()
            .fail_next("POST", "/git-receive-pack", fault);
        forge
            .comment(&world, WRITER, number, &format!("/ratchet {count}.md New."))
            .await;
        crash_at_the_fault(&mut world, &forge).await;

        let head = forge.git(&world, &["rev-parse", "--short=7", "feature"]);
        assert_has!(forge.next_reply(number).await, "I added commit", head);
        assert_eq!(forge.commits_on(&world, "feature"), 1 + count);
        assert_eq!(world.model.calls().len(), 2 * count);
    }
    world.finish().await;
}

async fn started<H: Host>(settings: &str) -> (World, H) {
    let mut world = World::new().await;
    world.shorten_lease();
    let forge = H::set_up(&mut world, settings).await;
    world.rubric(NOTHING_BAD);
    world.model.acts(writes_as_asked);
    world.start().await;
    (world, forge)
}

/// Kills the daemon while it waits for the answer to the write, and lets a new one finish its work.
async fn crash_at_the_fault(world: &mut World, forge: &impl Host) {
    forge.interceptor().until_faults_met().await;
    world.stop(Signal::KILL).await;
    world.start().await;
    world.settle().await;
}
