//! A request in Slack or on an issue becomes a pull request of our own.

use super::hosts::{Host, OWNER, WRITER};
use super::{NOTHING_BAD, writes_as_asked};
use crate::assert_has;
use crate::support::World;
use crate::support::slack::{message, reply};

on_each_forge!(
    a_slack_message_becomes_a_pull_request,
    work_that_falls_short_is_a_draft_until_a_follow_up_passes,
    a_command_on_an_issue_opens_a_pull_request,
    a_follow_up_after_the_merge_opens_another,
);

async fn started<H: Host>(settings: &str) -> (World, H) {
    let mut world = World::new().await;
    let forge = H::set_up(&mut world, settings).await;
    world.rubric(NOTHING_BAD);
    world.model.acts(writes_as_asked);
    world.start().await;
    (world, forge)
}

async fn a_slack_message_becomes_a_pull_request<H: Host>() {
    let publish = format!("publish = {{ labels = ['docs'], reviewers = ['{OWNER}'] }}");
    let (world, forge) = started::<H>(&publish).await;
    world.send(message(1, "a.md A private remark.")).await;
    let answer = world.slack.next_reply(1).await;

    let [pull] = forge.pulls().await.try_into().unwrap();
    assert_has!(answer, format!("Pull request: {}", pull.url));
    assert_eq!(pull.title, "Change a page");
    assert!(!pull.is_draft);
    assert_eq!(pull.labels, ["docs"]);
    assert_eq!(pull.reviewers, [OWNER]);
    assert_has!(
        pull.body,
        "That is all.",
        "Asked for in Slack",
        "### Checks"
    );
    assert!(!pull.body.contains("private remark"), "{}", pull.body);

    assert_eq!(
        pull.branch,
        format!("ratchetd/docs/{}", world.run_id(0).await)
    );
    assert_eq!(forge.branches(&world), ["main", &pull.branch]);
    let changes = forge.git(&world, &["diff", "--numstat", "main", &pull.branch]);
    assert_eq!(changes, "1\t0\ta.md");
    let head = forge.git(&world, &["rev-parse", &pull.branch]);
    assert_eq!(
        forge.statuses(&head).await,
        [("ratchetd".into(), "success".into())]
    );
    world.finish().await;
}

async fn work_that_falls_short_is_a_draft_until_a_follow_up_passes<H: Host>() {
    let (world, forge) = started::<H>("max_attempts = 1").await;
    world.send(message(1, "a.md BAD")).await;
    let answer = world.slack.next_reply(1).await;
    let [draft] = forge.pulls().await.try_into().unwrap();
    assert_has!(
        answer,
        "fell short",
        format!("Draft pull request: {}", draft.url)
    );
    assert!(draft.is_draft);
    assert_has!(draft.body, "This fell short");
    let head = forge.git(&world, &["rev-parse", &draft.branch]);
    assert_eq!(
        forge.statuses(&head).await,
        [("ratchetd".into(), "failure".into())]
    );

    world.send(reply(1, 2, "a.md Good.")).await;
    assert_has!(world.slack.next_reply(1).await, "I added commit", draft.url);
    let [ready] = forge.pulls().await.try_into().unwrap();
    assert!(!ready.is_draft);
    assert_eq!(ready.title, "Change a page");
    assert!(!ready.body.contains("fell short"), "{}", ready.body);
    assert_eq!(forge.commits_on(&world, &ready.branch), 2);
    world.finish().await;
}

async fn a_command_on_an_issue_opens_a_pull_request<H: Host>() {
    let (world, forge) = started::<H>("").await;
    let issue = forge.open_issue().await;
    forge
        .comment(&world, WRITER, issue, "/ratchet a.md New.")
        .await;
    let answer = forge.next_reply(issue).await;
    let [pull] = forge.pulls().await.try_into().unwrap();
    assert_has!(answer, format!("Pull request: {}", pull.url));
    assert_has!(pull.body, format!("Asked for in #{issue}."));
    world.finish().await;
}

async fn a_follow_up_after_the_merge_opens_another<H: Host>() {
    let (world, forge) = started::<H>("").await;
    world.send(message(1, "one.md 1")).await;
    world.slack.next_reply(1).await;
    forge.merge(&world, forge.pulls().await[0].number).await;
    assert_has!(world.slack.next_reply(1).await, "was merged");
    let run = world.json(&["runs", "show", &world.run_id(0).await]).await;
    assert_eq!(run[0]["pull_request"]["state"], "merged");

    world.send(reply(1, 2, "two.md 2")).await;
    let answer = world.slack.next_reply(1).await;
    let [_, second] = forge.pulls().await.try_into().unwrap();
    assert_has!(answer, format!("Pull request: {}", second.url));
    let changed = forge.git(&world, &["diff", "--name-only", "main", &second.branch]);
    assert_eq!(changed, "two.md");
    world.finish().await;
}
